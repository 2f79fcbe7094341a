"""PyTorch. Its CUDA builds are on an index of its own, so each cure is a step for the user."""

from __future__ import annotations

from typing import Iterator

from ...model.facts import Facts
from ...model.fixes import Fix
from ...model.versions import numbers
from ..base import Note
from ..shared import no_gpu
from ..wording import NEW_TERMINAL, PYTORCH_BUILDS, RESTART, pip
from . import cuda
from .base import Treatment, no_fix

_REPLACE = f"Run `%pip uninstall -y torch`, and then the command from that page. {RESTART}"


def _cpu_build(facts: Facts) -> Note | None:
    if not cuda.is_cpu_build(facts):
        return None
    usual = " On Windows, the `torch` package from PyPI is such a build." if facts.system.os == "windows" else ""
    return Note("broken", no_gpu(facts), f"It was built without GPU support.{usual} Installing CUDA will not help.")


def _build_for_the_driver(facts: Facts) -> Fix:
    major = numbers(facts.driver.cuda)[:1]
    which = f"a build for CUDA {major[0]} or an earlier one" if major else "a CUDA build"
    steps = f"You do not need an administrator for this. At {PYTORCH_BUILDS} choose {which}. {_REPLACE}"
    return Fix("other-build", "Install a PyTorch that this driver can run", steps=steps)


def _for_cpu_build(facts: Facts) -> Iterator[Fix]:
    if cuda.is_cpu_build(facts):
        yield _build_for_the_driver(facts)


def _for_old_driver(facts: Facts) -> Iterator[Fix]:
    if cuda.driver_too_old(facts):
        yield _build_for_the_driver(facts)
        yield from cuda.newer_driver(facts)


def _for_this_card(facts: Facts) -> Iterator[Fix]:
    if gpu := cuda.unsupported_card(facts):
        which = "the oldest CUDA, or an earlier release of PyTorch" if cuda.is_too_old(gpu, facts) else "a newer CUDA"
        yield Fix(
            "other-build", "Install a PyTorch for this card", steps=f"At {PYTORCH_BUILDS} choose {which}. {_REPLACE}"
        )


def _no_room(own: Note | None, facts: Facts) -> Note | None:
    return cuda.found_no_room(cuda.unless_another_is_free(own, facts), facts)


_LIBRARY = Treatment(
    remedy=no_fix,
    steps="Remove any CUDA folder from `LD_LIBRARY_PATH`. If a file is missing or was overwritten, run "
    f"{pip('torch==VERSION', again=True)}, with your version in place of VERSION. {NEW_TERMINAL}",
)
TREATMENTS = {
    "cpu-only-build": Treatment(_cpu_build, _for_cpu_build),
    "driver-too-old": Treatment(cuda.driver_too_old, _for_old_driver),
    "gpu-arch-unsupported": Treatment(cuda.no_code_for_the_card, _for_this_card, _LIBRARY.steps),
    "driver-init-failed": Treatment(adjust=cuda.unless_another_is_free),
    "cuda-library-conflict": _LIBRARY,
    "cuda-library-missing": _LIBRARY,
    "gpu-memory-at-init": Treatment(
        remedy=no_fix, steps="Stop other notebooks and programs that use the GPU.", adjust=_no_room
    ),
}
