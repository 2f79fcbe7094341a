"""Conditions, words and fixes that several topics have in common."""

from __future__ import annotations

import ntpath
from typing import Iterable, Sequence

from ..changes import Packages, Preload, RenamedCopy, Variable
from ..model.facts import Deadline, Facts, Install, Library
from ..model.fixes import Change, Fix
from ..model.machine import Ending
from ..model.requirements import name_in
from ..model.versions import numbers
from ..probes import cuda
from .base import Evidence, Note
from .releases import FIRST_CARD_OF_NEW_CUDNN, NEW_CUDNN, is_before


def no_gpu(facts: Facts) -> str:
    return f"{facts.release_name} will not use your {facts.gpu_name}"


def how_it_ended(ending: Ending) -> str:
    if ending.limit is not None:
        return f"did not answer within {ending.limit:g} seconds"
    return f"crashed (exit status {ending.status})"


def why_it_fails(library: Library) -> str:
    if library.defect is None:
        return "it is not there"
    if library.defect.kind == "crashes":
        return "loading it crashed a test process"
    return library.defect.message or "it is the wrong copy"


def wants_cuda(facts: Facts) -> bool:
    """Whether there is a card, and a build that could use it."""
    return facts.has_card and facts.install is not None and facts.install.build == "cuda"


def awaits_gpu(facts: Facts) -> bool:
    """Whether the framework could use the card and has not listed it. Once it has, what it needed is bound for good."""
    return wants_cuda(facts) and not facts.process.listed


def driver_predates(facts: Facts, cuda_version: str) -> bool:
    """Whether the driver is known to be too old for it. Within one major version, any driver runs any runtime."""
    return is_before(numbers(facts.driver.cuda)[:1], numbers(cuda_version)[:1])


def cpu_machine(_: Evidence, facts: Facts | None) -> Note | None:
    """Complaints about the driver and CUDA are no fault where there is no card."""
    if facts is None or facts.has_card or facts.faults or (facts.install and facts.install.build == "rocm"):
        return None
    return Note("harmless", "No NVIDIA GPU found", f"This machine has none, so {facts.framework} runs on the CPU.")


def set_variable(facts: Facts, name: str, value: str | None) -> Variable:
    return Variable(name, value, previous=facts.process.env.get(name))


def load(facts: Facts, libraries: Sequence[Library]) -> tuple[Change, ...]:
    """Load each library by its path, the spare if there is one. Windows finds their own DLLs only through PATH."""
    changes: list[Change] = []
    on_windows = facts.system.os == "windows"
    if on_windows:
        folders = dict.fromkeys(ntpath.dirname(library.spare) for library in libraries if library.spare)
        changes.append(set_variable(facts, "PATH", ";".join([*folders, facts.process.env.get("PATH", "")])))
    for library in libraries:
        if not on_windows:
            changes += map(Preload, library.spare_parts)
        if path := library.spare or library.path:
            is_misnamed = on_windows and ntpath.basename(path).lower() != library.file.lower()
            changes.append(RenamedCopy(path, library.file) if is_misnamed else Preload(path))
    return tuple(changes)


def install(name: str, title: str, requirements: Iterable[str], deadline: Deadline = Deadline.IMPORT) -> Fix:
    return Fix(name, title, (Packages(tuple(requirements)),), deadline, "install")


def cuda_wheels(facts: Facts, *parts: str) -> list[str]:
    """The NVIDIA wheels that this build needs: all, or those with one of `parts` in the name."""
    build = facts.install
    if build is None or facts.system.os != "linux":
        return []
    wheels = list(build.wheels) or [
        line.partition(";")[0].translate(str.maketrans("", "", " ()"))
        for line in build.package.requires
        if line.startswith("nvidia") and "and-cuda" in line.replace("_", "-")
    ]
    if not wheels and build.files.get("cusolver") == "libcusolver.so.11" and build.cuda.startswith("11."):
        # Releases from before the `and-cuda` extra load these sonames too.
        names = dict.fromkeys(cuda.LIBRARIES[library].wheel for library in build.files if library != "cudnn")
        wheels = [*(f"nvidia-{name}-cu11" for name in (*names, cuda.NVCC_WHEEL)), "nvidia-cudnn-cu11>=8.6,<9"]
    chosen = [wheel for wheel in wheels if not parts or any(part in wheel.lower() for part in parts)]
    return [_for_these_cards(wheel, build, facts) for wheel in chosen]


def _for_these_cards(wheel: str, build: Install, facts: Facts) -> str:
    """The files of a wheel cannot be read before it is installed, so this one limit comes from NVIDIA's table."""
    if name_in(wheel) != "nvidia-cudnn-cu12" or "==" in wheel or numbers(build.cudnn) >= numbers(NEW_CUDNN):
        return wheel
    cards = (gpu.capability for gpu in facts.driver.visible if gpu.capability)
    if not any(card < FIRST_CARD_OF_NEW_CUDNN and build.runs_on(card) for card in cards):
        return wheel
    return f"{wheel},<{NEW_CUDNN}" if wheel != name_in(wheel) else f"{wheel}<{NEW_CUDNN}"


def switch_kernel(executable: str) -> Fix:
    python = f'"{executable}"' if " " in executable else executable
    return Fix(
        "switch-kernel",
        "Use the other environment",
        steps="For a script, run it with that Python. For a notebook, run these commands in a terminal, reload the "
        "page, and choose `tensorflow` under Kernel > Change Kernel.",
        commands=(f"{python} -m pip install ipykernel", f"{python} -m ipykernel install --user --name tensorflow"),
    )
