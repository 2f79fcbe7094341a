"""What a machine calls for: its framework, its CUDA, and the wheels and commands that suit them."""

from __future__ import annotations

from ...frameworks.names import JAX, PYTORCH, TENSORFLOW
from ...model.facts import Facts
from ...model.fixes import Fix
from ...model.requirements import name_in
from ...model.versions import numbers
from ..base import NextStep
from ..releases import FIRST_WITH_CUDA_EXTRA, NEWEST, OLD_CARDS_CUDNN, is_before
from ..stack import has_old_card
from ..wording import pip

VERSION = r"(\d{1,4}(?:\.\d{1,4}){0,3})"  # a pattern. No other text of a log goes into a command
# The first release of TensorFlow for each CUDA and cuDNN, from https://www.tensorflow.org/install/source#gpu
_BUILDS = (
    ((2, 18), "12.5", "9.3"),
    ((2, 15), "12.2", "8.9"),
    ((2, 12), "11.8", "8.6"),
    ((2, 5), "11.2", "8.1"),
    ((2, 4), "11.0", "8.0"),
    ((2, 1), "10.1", "7.6"),
    ((1, 13), "10.0", "7.4"),
    ((1, 5), "9.0", "7"),
    ((1, 0), "8.0", "6"),
)


def as_step(fix: Fix, title: str = "", detail: str = "") -> NextStep:
    return NextStep(f"{fix.title}. {fix.steps}", title, detail, fix.commands)


def subject(machine: Facts) -> str:
    return machine.release_name if machine.framework else "The program"


def is_jax(machine: Facts) -> bool:
    return machine.framework == JAX


def is_tensorflow(machine: Facts) -> bool:
    return machine.framework == TENSORFLOW


def is_windows(machine: Facts) -> bool:
    return machine.system.os == "windows"


def tensorflow_release(machine: Facts) -> tuple[int, ...]:
    """Empty if it is not known."""
    if is_tensorflow(machine) and machine.install and machine.install.release:
        return machine.install.release
    return numbers(machine.versions.get("tensorflow", ""))[:2]


def in_step(name: str, machine: Facts) -> str:
    """The requirement for a package that shares TensorFlow's version numbers."""
    release = tensorflow_release(machine)
    return "{}=={}.{}.*".format(name, *release) if len(release) == 2 else name


def pip_in_step(name: str, machine: Facts) -> str:
    """The command for such a package. With no version it would do nothing, or would replace TensorFlow."""
    if tensorflow_release(machine):
        return pip(in_step(name, machine))
    return f"{pip(f'{name}==X.Y.*')}, where X.Y is the first two numbers of your TensorFlow's version"


def toolkit(machine: Facts) -> tuple[str, str]:
    """The versions of CUDA and cuDNN that the build uses. Each is empty if it is not known."""
    release = tensorflow_release(machine) if not is_jax(machine) else ()
    shown = machine.install.cuda if machine.install else ""
    if release:
        return next(((cuda, cudnn) for first, cuda, cudnn in _BUILDS if release >= first), ("", ""))
    # The runtime of every CUDA 11 has 11.0 in its name, and the last builds for Windows use 11.2.
    if shown in ("11", "11.0") or (is_windows(machine) and not shown):
        return "11.2", "8.1"
    return shown, next((cudnn for _, cuda, cudnn in _BUILDS if cuda == shown), "")


def cuda_major(machine: Facts) -> int:
    """12 if nothing shows another."""
    return (numbers(toolkit(machine)[0]) or (12,))[0]


def wheel(part: str, machine: Facts) -> str:
    major = cuda_major(machine)
    return f"nvidia-{part}" if major > 12 and part != "cudnn" else f"nvidia-{part}-cu{max(major, 11)}"


def newest_wheel(part: str, machine: Facts) -> str:
    """The requirement for the newest that runs on the card."""
    name = wheel(part, machine)
    return OLD_CARDS_CUDNN if has_old_card(machine) and name == name_in(OLD_CARDS_CUDNN) else name


def jax_with_cuda(machine: Facts) -> str:
    """CUDA 13 has dropped the same cards as cuDNN."""
    return f"jax[cuda{12 if has_old_card(machine) else max(cuda_major(machine), 12)}]"


def with_cuda(machine: Facts) -> str:
    """The command that installs the framework with NVIDIA's libraries."""
    cudnn = [OLD_CARDS_CUDNN] if has_old_card(machine) else []
    where = " in WSL2" if is_windows(machine) else ""
    if is_jax(machine):
        return pip(jax_with_cuda(machine), *cudnn, upgrade=True) + where
    if machine.framework == PYTORCH:
        return pip("torch", again=True)
    if not machine.framework:
        return f"{pip('NAME[EXTRA]', upgrade=True)} (the extra is `and-cuda` for TensorFlow, and `cuda12` for JAX)"
    release = tensorflow_release(machine)
    if is_before(release, FIRST_WITH_CUDA_EXTRA):
        return pip("tensorflow[and-cuda]", *cudnn, upgrade=True) + where
    if release == FIRST_WITH_CUDA_EXTRA:  # it is for CUDA 11, whose cuDNN has dropped no card
        cudnn = []
    return pip(in_step("tensorflow[and-cuda]", machine), *cudnn) + where


def search_path(machine: Facts) -> str:
    if machine.system.os == "unknown":
        return "`LD_LIBRARY_PATH` (on Windows, `PATH`)"
    return "`PATH`" if is_windows(machine) else "`LD_LIBRARY_PATH`"


def newest_tensorflow() -> str:
    return f"tensorflow=={NEWEST.version}"
