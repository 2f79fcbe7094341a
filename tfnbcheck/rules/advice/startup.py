"""Next steps for a framework that cannot be installed or imported."""

from __future__ import annotations

from ...frameworks.tensorflow.names import DISTRIBUTIONS
from ...model.versions import numbers
from ..backend import choose_or_install
from ..base import Evidence, NextStep
from ..neighbours import distribution
from ..reasons import pythons
from ..releases import CONDA_WITHOUT_AVX, LAST_WITH_METAL, NEWEST
from ..wording import dotted, pip, sentences
from .tailoring import is_jax, is_windows, newest_tensorflow, subject

# The last release of TensorFlow for each newest Python.
_NEWEST_PYTHON = (
    ((1, 15), "3.7"),
    ((2, 4), "3.8"),
    ((2, 7), "3.9"),
    ((2, 11), "3.10"),
    ((2, 15), "3.11"),
    ((2, 19), "3.12"),
    ((2, 21), "3.13"),
)
_NO_INDEX = r"Retrying \(Retry\(total=0|Could not fetch URL"
_NO_WHEEL_FOR = (
    (
        r"nvidia-|jax.cuda|tensorrt",
        "The CUDA packages have no wheel for this system",
        "They exist only for Linux, and old ones only for x86-64. On Windows, install inside WSL2. For the CPU, leave "
        "out the part in square brackets.",
    ),
    (
        r"tensorflow.gpu|python_version ?> ?\W?3\.7",
        "`tensorflow-gpu` has been withdrawn",
        f"Install `tensorflow` in its place: on Linux, {pip('tensorflow[and-cuda]')}. For a GPU on native Windows, use "
        f"Python 3.10 and {pip('tensorflow==2.10.1')}.",
    ),
    (
        r"tensorflow.(?:metal|macos)",
        "There is no tensorflow-metal or tensorflow-macos for this Python or this machine",
        f"They need an arm64 build of {pythons(LAST_WITH_METAL)}, on a Mac. Make an environment with Python "
        "3.12 or 3.11, "
        f"and run {pip(f'tensorflow=={LAST_WITH_METAL.version}', 'tensorflow-metal')}. `tensorflow-macos` is no "
        "longer needed.",
    ),
    (
        r"tensorflow.io.gcs",
        "There is no tensorflow-io-gcs-filesystem for this system or this Python",
        "On Windows, its last wheel is 0.31.0, for Python 3.11 at most: pin "
        "`tensorflow-io-gcs-filesystem==0.31.0`. Or "
        f"use `{newest_tensorflow()}`, which does not need it.",
    ),
    (
        r"tensorflow.addons",
        "There is no tensorflow-addons for this Python",
        "Its development has ended. Use Python 3.11 with TensorFlow 2.15 or earlier, or remove it from the "
        "requirements.",
    ),
    (
        r"tensorflow.(?:text|decision.forests)",
        "That package has no wheel for this system or this Python",
        "It has none for Windows after 2.10, so use WSL2 or Linux there. Elsewhere, use Python 3.12 or 3.11.",
    ),
    (
        r"tflite.runtime",
        "There is no tflite-runtime for this system or this Python",
        f"Its successor is LiteRT: run {pip('ai-edge-litert')}. Or use Python 3.11 on Linux.",
    ),
    (
        r"jaxlib",
        "That jaxlib has no wheel for this system or this Python",
        f"Old releases and those with `+cuda` are not on PyPI. Remove the pin and run {pip('jax', upgrade=True)}, with "
        "`jax[cuda12]` for a GPU on Linux. Or use the Python that the pin was made for.",
    ),
)


def no_wheel(seen: Evidence) -> NextStep:
    if seen.shows(_NO_INDEX):
        steps = "Check the network, the proxy and the address of the index. Then run the same command again."
        detail = "pip then reports that there is no release, although there may be one."
        return NextStep(steps, "pip could not reach the package index", detail)
    for pattern, title, steps in _NO_WHEEL_FOR:
        if seen.says(pattern):
            return NextStep(steps, title)
    name = seen.says(r"(?:found for|the requirement) (tensorflow[\w-]{1,40})")
    if name and not distribution(name[1]) and name[1].lower() not in DISTRIBUTIONS:
        steps = "Check how the name is spelt. If it is right, see on the package's page which Pythons it supports."
        return NextStep(steps, "pip finds no release of that package", "The name may be wrong.")
    python = seen.machine.process.python
    here = f"Python {dotted(numbers(python)[:2])}" if python else "this Python"
    pinned = seen.says(r"tensorflow[\w\[\]-]{0,20} ?(==|~=|<=|<)(\d\.\d{1,2})(\.[1-9])?")
    offered = seen.says(r"from versions: (\d\.\d{1,2})[^)]{0,1400}?(\d\.\d{1,2}\.\d{1,2})\)")
    if pinned and offered and numbers(pinned[2]) > numbers(offered[2]):
        steps = (
            f"Run {pip(f'tensorflow=={offered[2]}')}, the newest that pip finds here. A later one needs a "
            "newer Python, "
            "and on a Mac an arm64 one: 2.16.2 is the last for Intel."
        )
        return NextStep(steps, f"TensorFlow {pinned[2]} has no wheel for {here} on this system")
    if pinned and numbers(pinned[2]) > NEWEST.series:
        steps = f"Check the version number. The newest that tfnbcheck knows is {pip(newest_tensorflow())}."
        return NextStep(steps, f"pip finds no TensorFlow {pinned[2]}")
    if pinned:
        release = numbers(pinned[2])
        if pinned[1] == "<" and not pinned[3]:
            release = (release[0], release[1] - 1) if release[1] else (1, 15)
        newest = next((one for last, one in _NEWEST_PYTHON if release <= last), dotted(NEWEST.pythons[1]))
        steps = (
            f"Make an environment with Python {newest}, the newest that TensorFlow {dotted(release)} has "
            "wheels for, and "
            f"install it there. Or {f'change the pin to {offered[1]} or later' if offered else 'remove the pin'}."
        )
        return NextStep(steps, f"TensorFlow {dotted(release)} has no wheel for {here} on this system")
    steps = sentences(
        "Make an environment with a 64-bit Python 3.12, which most releases have wheels for, and install "
        "TensorFlow there.",
        f"{NEWEST.name} needs {pythons(NEWEST)}; Python 3.13 needs 2.20 or later.",
        "" if seen.machine.system.os in ("linux", "windows") else "For an Intel Mac, the last release is 2.16.2.",
    )
    return NextStep(steps, f"TensorFlow has no wheel for {here} on this system")


def not_installed(seen: Evidence) -> NextStep | None:
    """A kernel can look for the Python that has it, and recommend a release."""
    if not seen.context.text:
        return None
    if seen.shows(r"packages[/\\]keras[/\\]"):
        return choose_or_install(seen)
    return NextStep(
        "Run `python -m pip install tensorflow` with the Python that runs the program; in a notebook, "
        f"`%pip install tensorflow`, or change to the kernel that has it. {NEWEST.name} needs a 64-bit "
        f"{pythons(NEWEST)}."
    )


def no_avx(seen: Evidence) -> NextStep | None:
    machine = seen.machine
    if machine.system.os == "macos" or seen.says("ARM build of Python"):
        steps = (
            "On an Apple Silicon Mac, this is an Intel Python under Rosetta. Install an arm64 Python, such as "
            "Miniforge's, make a new environment with it, and install the packages there."
        )
        return NextStep(steps, f"{subject(machine)} uses instructions that this Python's processor lacks")
    if is_jax(machine):
        steps = (
            "On a Mac, use an arm64 Python. In a virtual machine, set the CPU type to `host`. Or build jaxlib "
            "from source."
        )
        return NextStep(steps, "This CPU lacks the AVX instructions that JAX needs")
    if is_windows(machine):
        return NextStep(
            "Use a machine whose processor has AVX, or Colab. In a virtual machine, pass the host's CPU through."
        )
    if machine.system.os == "linux" and seen.shows("qemu|rosetta"):
        return NextStep(f"Use an arm64 image, or a build made without AVX: `conda install {CONDA_WITHOUT_AVX}`.")
    return None


def architecture(seen: Evidence) -> NextStep | None:
    if seen.says("not a supported wheel"):
        steps = (
            "Give pip the package's name in place of the file, so that it chooses a wheel that fits. Or use the "
            "Python that the file's name shows: `cp39` is Python 3.9, and the last part is the system and processor."
        )
        return NextStep(steps, "That wheel file is for another Python or another system", "pip has installed nothing.")
    if seen.machine.system.os == "macos":
        return NextStep(
            "Install an arm64 Python, such as Miniforge's, make a new environment with it, and install the packages "
            "there. `platform.machine()` must give `arm64` on an Apple Silicon Mac.",
            "The package was built for another processor than this Python",
        )
    return None


def native_library(seen: Evidence) -> NextStep | None:
    """TensorFlow ends every failure to load its library with the same words, on every system."""
    if is_jax(seen.machine):
        steps = "Install the latest x64 Visual C++ Redistributable from Microsoft, and restart Python."
        return NextStep(steps, "Windows cannot load JAX's own DLL")
    if seen.machine.system.os not in ("linux", "macos"):
        return None
    steps = (
        "Read the `ImportError` above that line, which names the file. Then install TensorFlow again in a new "
        "environment."
    )
    return NextStep(steps, "TensorFlow cannot load its own library", "These lines do not say why.")


def system_library(seen: Evidence) -> NextStep | None:
    if found := seen.says(r"(?:GLIBCXX|CXXABI)_[\d.]{1,12}\d"):
        steps = (
            "Run `conda install -c conda-forge libstdcxx-ng`, and put the environment's `lib` folder first on "
            "`LD_LIBRARY_PATH`. Without conda, use a newer system or a container."
        )
        return NextStep(steps, f"The C++ library that was loaded is too old: it lacks {found[0]}")
    if seen.machine.system.os == "macos":
        return NextStep("Update macOS, or install an older release of the package that the message names.")
    return None
