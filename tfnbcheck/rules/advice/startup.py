"""Next steps for a framework that cannot be installed or imported."""

from __future__ import annotations

from ...frameworks.tensorflow.names import DISTRIBUTIONS
from ...model.versions import numbers
from ..backend import choose_or_install
from ..base import Evidence, NextStep
from ..neighbours import distribution
from ..reasons import pythons
from ..releases import CONDA_WITHOUT_AVX, LAST_ON_WINDOWS_GPUS, LAST_WITH_METAL, NEWEST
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
        "These packages exist only for Linux, and old releases only for x86-64. On Windows, install them inside WSL2. "
        "To use the CPU, leave out the part of the name that is in square brackets.",
    ),
    (
        r"tensorflow.gpu|python_version ?> ?\W?3\.7",
        "`tensorflow-gpu` has been withdrawn",
        f"Install `tensorflow` in its place. On Linux, run {pip('tensorflow[and-cuda]')}. For a GPU on Windows "
        f"without WSL2, use Python 3.10 and run {pip(f'tensorflow=={LAST_ON_WINDOWS_GPUS.version}')}.",
    ),
    (
        r"tensorflow.(?:metal|macos)",
        "There is no tensorflow-metal or tensorflow-macos for this Python or this machine",
        f"They need a Mac with an arm64 build of {pythons(LAST_WITH_METAL)}. Make an environment with Python 3.12 or "
        f"3.11, and run {pip(f'tensorflow=={LAST_WITH_METAL.version}', 'tensorflow-metal')}. `tensorflow-macos` is no "
        "longer needed.",
    ),
    (
        r"tensorflow.io.gcs",
        "There is no tensorflow-io-gcs-filesystem for this system or this Python",
        "Its last release for Windows is 0.31.0, which needs Python 3.11 or earlier. Install "
        f"`tensorflow-io-gcs-filesystem==0.31.0`. Or use `{newest_tensorflow()}`, which does not need that package.",
    ),
    (
        r"tensorflow.addons",
        "There is no tensorflow-addons for this Python",
        "tensorflow-addons is no longer developed. Use Python 3.11 with TensorFlow 2.15 or earlier, or remove it from "
        "your requirements.",
    ),
    (
        r"tensorflow.(?:text|decision.forests)",
        "That package has no wheel for this system or this Python",
        "After version 2.10 it has no wheel for Windows, so on Windows use WSL2. On other systems, use Python 3.12 or "
        "3.11.",
    ),
    (
        r"tflite.runtime",
        "There is no tflite-runtime for this system or this Python",
        f"LiteRT has replaced it, so run {pip('ai-edge-litert')}. Or use Python 3.11 on Linux.",
    ),
    (
        r"jaxlib",
        "That jaxlib has no wheel for this system or this Python",
        "Old releases, and those with `+cuda` in the version, are not on PyPI. Do not ask for that version, and run "
        f"{pip('jax', upgrade=True)}. For a GPU on Linux, write `jax[cuda12]` in place of `jax`. Or use the Python "
        "that the old version was made for.",
    ),
)


def no_wheel(seen: Evidence) -> NextStep:
    if seen.shows(_NO_INDEX):
        steps = "Check the network, the proxy and the address of the index. Then run the same command again."
        detail = "When pip cannot reach the index, it reports that there is no release, even if there is one."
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
            f"Run {pip(f'tensorflow=={offered[2]}')}, which is the newest release that pip finds here. A later "
            "release needs a newer Python. On a Mac it also needs an arm64 Python, because 2.16.2 is the last release "
            "for Intel."
        )
        return NextStep(steps, f"TensorFlow {pinned[2]} has no wheel for {here} on this system")
    if pinned and numbers(pinned[2]) > NEWEST.series:
        steps = (
            "Check the version number. To install the newest release that tfnbcheck knows, run "
            f"{pip(newest_tensorflow())}."
        )
        return NextStep(steps, f"pip finds no TensorFlow {pinned[2]}")
    if pinned:
        release = numbers(pinned[2])
        if pinned[1] == "<" and not pinned[3]:
            release = (release[0], release[1] - 1) if release[1] else (1, 15)
        newest = next((one for last, one in _NEWEST_PYTHON if release <= last), dotted(NEWEST.pythons[1]))
        other_release = f"ask for TensorFlow {offered[1]} or later" if offered else "do not ask for that version"
        steps = (
            f"Make an environment with Python {newest}, and install it there. That is the newest Python that "
            f"TensorFlow {dotted(release)} supports. Or {other_release}."
        )
        return NextStep(steps, f"TensorFlow {dotted(release)} has no wheel for {here} on this system")
    steps = sentences(
        "Make an environment with a 64-bit Python 3.12, which most releases support, and install TensorFlow there.",
        f"{NEWEST.name} needs {pythons(NEWEST)}. Python 3.13 needs TensorFlow 2.20 or later.",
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
        f"Run {pip('tensorflow')} with the Python that runs the program, or use a Python that already has TensorFlow. "
        f"{NEWEST.name} needs a 64-bit {pythons(NEWEST)}."
    )


def no_avx(seen: Evidence) -> NextStep | None:
    machine = seen.machine
    if machine.system.os == "macos" or seen.says("ARM build of Python"):
        steps = (
            "On a Mac with an Apple chip, this means that Python was built for Intel and runs under Rosetta. Install "
            "an arm64 Python, such as Miniforge's. Make a new environment with it, and install the packages there."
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
            "Use a machine whose processor has AVX, or use Colab. In a virtual machine, set the CPU type to that of "
            "the host."
        )
    if machine.system.os == "linux" and seen.shows("qemu|rosetta"):
        return NextStep(
            f"Use an arm64 image, or install a build that does not need AVX: `%conda install {CONDA_WITHOUT_AVX}`."
        )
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
        steps = "Install the latest x64 Visual C++ Redistributable from Microsoft, and restart the kernel."
        return NextStep(steps, "Windows cannot load JAX's own DLL")
    if seen.machine.system.os not in ("linux", "macos"):
        return None
    steps = (
        "Look for an `ImportError` earlier in the output, which names the file. Then install TensorFlow again in a "
        "new environment."
    )
    return NextStep(steps, "TensorFlow cannot load its own library", "These lines do not say why.")


def system_library(seen: Evidence) -> NextStep | None:
    if found := seen.says(r"(?:GLIBCXX|CXXABI)_[\d.]{1,12}\d"):
        steps = (
            "Run `%conda install -c conda-forge libstdcxx-ng`, and put the environment's `lib` folder first on "
            "`LD_LIBRARY_PATH`. If you do not use conda, use a newer system or a container."
        )
        return NextStep(steps, f"The C++ library that was loaded is too old: it lacks {found[0]}")
    if seen.machine.system.os == "macos":
        return NextStep("Update macOS, or install an older release of the package that the message names.")
    return None
