"""What goes wrong with CUDA in the same way for every back end. It names none of them."""

from __future__ import annotations

from typing import Iterator

from ...model.facts import Deadline, Facts, Library, Setting
from ...model.fixes import Fix
from ...model.machine import CudaStatus, Gpu
from .. import administration, driver_forecasts, occupancy
from ..base import Note
from ..distributions import has_last_driver
from ..shared import no_gpu, wants_cuda
from ..wording import has_capability, span_of
from .base import change_variable


def kept_to_the_cpu(facts: Facts) -> Setting | None:
    return next((one for one in facts.settings if one.effect == "keeps to the CPU"), None)


def on_cpu_by_choice(own: Note | None, facts: Facts) -> Note | None:
    setting = kept_to_the_cpu(facts)
    if setting is None or not facts.has_card:
        return own
    title = f"{facts.release_name} runs on the CPU because {setting.name} is set"
    return Note(
        "broken", title, f"`{setting.name}` is `{setting.value}`. People usually set this on purpose.", quiet=True
    )


def allow_gpu(facts: Facts) -> Iterator[Fix]:
    setting = kept_to_the_cpu(facts)
    if setting and setting.name in facts.process.env:
        yield from change_variable(facts, setting.name, None, Deadline.FIRST_IMPORT)
    elif setting:
        yield Fix("correct-line", "Remove the line that sets it", steps="Then restart the kernel.")


def is_cpu_build(facts: Facts) -> bool:
    """On a machine with a card, and with no sign that the CPU is what the user wants."""
    is_wanted = kept_to_the_cpu(facts) is not None or facts.driver.hidden
    return facts.install is not None and facts.install.build == "cpu" and facts.has_card and not is_wanted


def driver_too_old(facts: Facts) -> Note | None:
    note = driver_forecasts.too_old(facts, f"{facts.framework} cannot use your {facts.gpu_name}")
    return note._replace(blocks=True) if note else None


def newer_driver(facts: Facts) -> Iterator[Fix]:
    if not has_last_driver(facts):
        yield administration.replace_driver(facts, "Update")


def unsupported_card(facts: Facts) -> Gpu | None:
    """The card that is used by default, if the framework's own code cannot run on it."""
    gpu = next(iter(facts.driver.visible), None)
    if not (wants_cuda(facts) and facts.install and gpu and gpu.capability):
        return None
    return None if facts.install.runs_on(gpu.capability) else gpu


def is_too_old(gpu: Gpu, facts: Facts) -> bool:
    return bool(facts.install and gpu.capability and gpu.capability < facts.install.code.newest)


def without_code(facts: Facts) -> list[Library]:
    """cuDNN, which matters most, comes first."""
    return [library for library in reversed(facts.cuda_libraries) if library.has_defect("no code")]


def no_code_for_the_card(facts: Facts) -> Note | None:
    effect = "The card is listed, but {} fail. Another driver will not help."
    if facts.install and (gpu := unsupported_card(facts)) and gpu.capability:
        has, span = has_capability(gpu), span_of(facts.install.code)
        title = f"Your {gpu.name} is too {'old' if is_too_old(gpu, facts) else 'new'} for {facts.release_name}"
        return Note(
            "broken", title, f"{has}, and this build has GPU code for {span}. {effect.format('operations on it')}"
        )
    library = next(iter(without_code(facts)), None)
    if library is None or not wants_cuda(facts):
        return None
    is_cudnn = library.name == "cudnn"
    name, work = (f"cuDNN {library.version}", "convolutions") if is_cudnn else (library.file, "operations that use it")
    detail = f"That copy is `{library.path}`. {effect.format(work)}"
    title = f"{name} has no code for your {facts.gpu_name}"
    return Note("broken", title, detail, link="cudnn" if is_cudnn else "libraries")


def unless_another_is_free(own: Note | None, facts: Facts) -> Note | None:
    """For a framework that starts only on the card that it is told to use."""
    return None if occupancy.freest(facts) else own


def _was_full(facts: Facts) -> bool:
    """Whether it has done without the GPU, and no card would let it start."""
    full = occupancy.held_by_others(facts, occupancy.is_full)
    return facts.process.listed == 0 and bool(full) and not occupancy.freest(facts)


def found_no_room(own: Note | None, facts: Facts) -> Note | None:
    if own or not (wants_cuda(facts) and _was_full(facts)):
        return own
    detail = (
        "Other processes hold nearly all of its memory, and `%tfcheck` shows which. When the memory is free, restart "
        "the kernel."
    )
    return Note("broken", f"{facts.release_name} could not start on your {facts.gpu_name}", detail, blocks=True)


def looked_too_early(facts: Facts) -> Note | None:
    """It has done without the GPU, and nothing that the facts show would keep a new process from it."""
    if not wants_cuda(facts) or not (facts.process.cudart_missed or facts.process.listed == 0) or facts.faults:
        return None
    if _was_full(facts):
        return None
    is_whole = facts.driver.init == CudaStatus.SUCCESS and all(one.ok for one in facts.libraries if one.needed)
    is_refused = any(one.effect in ("keeps to the CPU", "refused", "doubled") for one in facts.settings)
    if not is_whole or is_refused or (facts.install and facts.install.misfits) or driver_too_old(facts):
        return None
    detail = (
        f"{facts.framework} looks for the GPU only once, and could not use it at that time. Nothing that is installed "
        "now would prevent it."
    )
    return Note("broken", f"{no_gpu(facts)} until you restart the kernel", detail)


RESTART = "Restart the kernel. If there is still no GPU, run `%tfcheck verify`, which shows the error."
