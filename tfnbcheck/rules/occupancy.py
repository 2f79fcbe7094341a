"""Which of the visible GPUs a process can start on, and how to get one that is free.

The framework makes a context on every visible GPU, so one card that refuses stops it on all of them.
"""

from __future__ import annotations

from typing import Callable, Iterator, Sequence

from ..model.facts import Deadline, Facts, Stage
from ..model.fixes import Change, Fix
from ..model.machine import Gpu
from ..probes.cuda import VISIBLE_DEVICES
from .architecture import working_gpus
from .shared import set_variable, wants_cuda
from .wording import listed

VARIABLE = VISIBLE_DEVICES
_HEADROOM = 600 << 20  # about what a CUDA context, cuBLAS and cuDNN take before the first tensor


def is_full(gpu: Gpu) -> bool:
    return gpu.memory_free is not None and gpu.memory_free < _HEADROOM


def is_locked(gpu: Gpu) -> bool:
    """Whether its compute mode keeps a new process out."""
    return gpu.mode == "prohibited" or any(holder.locks for holder in gpu.holders)


def may_hold_gpu(facts: Facts) -> bool:
    """Whether what is taken may be this process's own. NVML's process ids do not always tell."""
    process = facts.process
    has_computed = process.stage >= Stage.RUNNING and process.listed != 0
    return facts.holds_gpu_memory or has_computed or (process.driver_touched and facts.system.has_foreign_pids)


def in_the_way(facts: Facts, refuses: Callable[[Gpu], bool]) -> list[Gpu]:
    """The cards that will stop the framework. Once it has listed them, the user's code may have chosen among them."""
    if not wants_cuda(facts) or facts.process.stage >= Stage.LISTED or may_hold_gpu(facts):
        return []
    return held_by_others(facts, refuses)


def held_by_others(facts: Facts, refuses: Callable[[Gpu], bool]) -> list[Gpu]:
    """The cards that refuse, less those on which this process is known to have started."""
    return [gpu for gpu in working_gpus(facts) if refuses(gpu) and not any(holder.own for holder in gpu.holders)]


def freest(facts: Facts) -> Gpu | None:
    usable = [gpu for gpu in working_gpus(facts) if not is_full(gpu) and not is_locked(gpu)]
    return max(usable, key=lambda gpu: gpu.memory_free or 0, default=None)


def selecting(facts: Facts, gpu: Gpu) -> str:
    """The value of the variable that leaves only this GPU. It is one of its present entries, so no set is widened."""
    position = facts.driver.visible.index(gpu)
    entries = facts.process.env.get(VARIABLE, "").split(",")
    return entries[position].strip() if VARIABLE in facts.process.env else str(position)


def named(gpus: Sequence[Gpu]) -> str:
    indices = listed([str(gpu.index) for gpu in gpus])
    return f"GPUs {indices}" if len(gpus) > 1 else f"GPU {indices}"


def why_one_is_enough(facts: Facts) -> str:
    """For a card beside which another is free."""
    gpu = freest(facts)
    if gpu is None:
        return ""
    room = "is free" if gpu.memory_free is None else f"has {gpu.memory_free / (1 << 30):.1f} GiB free"
    return (
        f"{facts.release_name} starts on every GPU that it sees, so it fails if one of them cannot be used. "
        f"{named([gpu])} {room}."
    )


def use_free_gpu(facts: Facts, refuses: Callable[[Gpu], bool], *also: Change) -> Iterator[Fix]:
    gpu = freest(facts)
    if gpu and held_by_others(facts, refuses):
        change = set_variable(facts, VARIABLE, selecting(facts, gpu))
        yield Fix("use-free-gpu", f"Use {named([gpu])}", (change, *also), Deadline.DRIVER_START, "choice")


def make_room(facts: Facts, variable: str, value: str) -> Iterator[Fix]:
    """That value makes the framework take memory only as needed.

    A cause is remembered, and not its fix. So choosing a card must not take the place of the variable.
    """
    if not wants_cuda(facts):
        return
    growth = () if facts.process.env.get(variable) == value else (set_variable(facts, variable, value),)
    yield from use_free_gpu(facts, is_full, *growth)
    if growth:
        yield Fix("memory-growth", "Take GPU memory only as needed", growth, Deadline.DEVICES, "choice")
