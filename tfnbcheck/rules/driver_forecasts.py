"""What the driver's own answers foretell, for the rules in `driver`."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from ..model.facts import Facts, Library
from ..model.machine import CudaStatus, Gpu, NvmlStatus
from ..model.versions import numbers
from . import driver_remedies as remedies
from .base import Note
from .occupancy import in_the_way, is_locked, named, why_one_is_enough
from .releases import FIRST_DRIVER
from .shared import awaits_gpu, driver_predates, how_it_ended, no_gpu, wants_cuda, why_it_fails


class _Trouble(NamedTuple):
    cause: str
    detail: str


def _awaits_answer(facts: Facts) -> bool:
    """Whether a time limit ran out, and CUDA had not already named a fault."""
    is_open = facts.driver.init in (None, CudaStatus.SUCCESS, CudaStatus.NO_DEVICE, CudaStatus.INVALID_DEVICE)
    return facts.driver.is_slow and is_open


def _library_trouble(facts: Facts, cuda: Library) -> _Trouble | None:
    """The driver's library is absent, is not the real one, or does not get as far as an answer."""
    driver = facts.driver
    if driver.failure and not driver.is_slow:
        return _Trouble("driver-init-failed", f"The driver {how_it_ended(driver.failure)}.")
    if cuda.path is None:
        where = f"is installed (`{cuda.spare}`) in a folder that is not searched" if cuda.spare else "is not installed"
        return _Trouble("driver-missing", f"The machine has an NVIDIA card, but the driver's `{cuda.file}` {where}.")
    if driver.init == CudaStatus.STUB_LIBRARY:
        detail = (
            f"`{cuda.path}` is not the driver. It is the CUDA toolkit's stub: an empty library that is only for "
            "building programs."
        )
        return _Trouble("driver-missing", detail)
    if driver.init is None:
        return _Trouble("driver-missing", f"The driver's library does not load: {why_it_fails(cuda)}.")
    return None


def _module_trouble(facts: Facts, cuda: Library, nvml: Library) -> _Trouble | None:
    """The driver's kernel module is not loaded, or is of another version."""
    driver = facts.driver
    stops_listing = driver.init != CudaStatus.SUCCESS or nvml.needed
    if driver.is_mismatched or (driver.nvml == NvmlStatus.VERSION_MISMATCH and stops_listing):
        module = f" ({driver.module_version})" if driver.module_version else ""
        detail = f"The driver's kernel module{module} and its library, `{cuda.path}`, have different versions."
        return _Trouble("driver-version-mismatch", detail)
    if driver.nvml == NvmlStatus.DRIVER_NOT_LOADED and stops_listing:
        return _Trouble("driver-missing", "The driver's files are installed, but its kernel module is not loaded.")
    return None


def _no_device(facts: Facts, cuda: Library, nvml: Library) -> _Trouble:
    # NVIDIA's library also gives this error where there is no kernel module.
    if not (facts.driver.gpus or nvml.path or nvml.spare):
        detail = (
            f"`{cuda.path}` loads, but finds no GPU. The rest of the driver, such as `{nvml.file}`, is not installed "
            "here."
        )
        return _Trouble("driver-missing", detail)
    if remedies.lacks_mig_instance(facts):
        detail = (
            "The card is in MIG mode, which divides it into instances. CUDA can then use only an instance, and this "
            "process can see none."
        )
        return _Trouble("no-device", detail)
    return _Trouble("no-device", "The driver runs, but gives this process no GPU (`CUDA_ERROR_NO_DEVICE`).")


def _start_trouble(facts: Facts, cuda: Library, nvml: Library) -> _Trouble | None:
    """The driver answers, but CUDA or NVML does not start."""
    driver = facts.driver
    if driver.hidden:
        return None
    if driver.init == CudaStatus.NO_DEVICE:
        return _no_device(facts, cuda, nvml)
    if driver.init:
        detail = f"The driver is installed but does not start: `cuInit` returns {driver.init}."
        return _Trouble("driver-init-failed", detail)
    silent = f"{facts.release_name} then lists no GPU and prints no error."
    if nvml.needed and not nvml.ok:
        return _Trouble("driver-missing", f"`{nvml.file}`, a part of the driver, does not load. {silent}")
    if nvml.needed and driver.nvml:
        detail = f"NVML, a part of the driver, does not start (error {driver.nvml}). {silent}"
        return _Trouble("driver-init-failed", detail)
    return None


def no_listing(cause: str, facts: Facts) -> Note | None:
    """Only one of this file's causes keeps the GPU from being listed."""
    cuda, nvml = facts.library("driver"), facts.library("nvml")
    if not awaits_gpu(facts) or cuda is None or nvml is None or _awaits_answer(facts):
        return None
    trouble = _library_trouble(facts, cuda) or _module_trouble(facts, cuda, nvml) or _start_trouble(facts, cuda, nvml)
    return Note("broken", no_gpu(facts), trouble.detail) if trouble and trouble.cause == cause else None


def slow(facts: Facts) -> Note | None:
    failure = facts.driver.failure
    if not awaits_gpu(facts) or failure is None or not _awaits_answer(facts):
        return None
    detail = (
        f"It {how_it_ended(failure)}. A working driver can need more time to start idle cards, so "
        f"{facts.release_name} may only be slow to start. The checks that need the driver's answer were not made."
    )
    return Note("degraded", detail=detail)


def locked(facts: Facts, gpus: Sequence[Gpu]) -> Note | None:
    if not gpus:
        return None
    subject = named(gpus) if len(facts.driver.gpus) > 1 else f"your {gpus[0].name}"
    if all(gpu.mode == "prohibited" for gpu in gpus):
        title, why = f"Computing is turned off on {subject}", "The compute mode is set to Prohibited."
    else:
        title = f"Another process has reserved {subject}"
        why = "In exclusive compute mode, only one process at a time can use a card."
    if way_out := why_one_is_enough(facts):
        return Note("degraded", title, f"{why} {way_out}", blocks=False, link="gpu")
    detail = f"{why} {facts.release_name} lists the GPU, but its first operation fails."
    return Note("broken", title, detail, blocks=False, link="gpu")


def will_not_start(facts: Facts) -> Note | None:
    return no_listing("driver-init-failed", facts) or locked(facts, in_the_way(facts, is_locked))


def too_old(facts: Facts, effect: str = "the GPU is listed, but the first operation fails") -> Note | None:
    if facts.install is None or not wants_cuda(facts) or facts.driver.init != CudaStatus.SUCCESS:
        return None
    if not driver_predates(facts, facts.install.cuda):
        return None
    built = numbers(facts.install.cuda)[0]
    needs = f"driver {FIRST_DRIVER[built]} or later" if built in FIRST_DRIVER else "a newer driver"
    return Note(
        "broken",
        f"The NVIDIA driver is too old for {facts.release_name}",
        f"This build uses CUDA {built}, which needs {needs}. Driver {facts.driver.version} supports CUDA only up to "
        f"{facts.driver.cuda}, so {effect}. Another cuDNN will not help.",
    )
