"""What to do about each of the driver's faults here. Each list has a way that needs no administrator."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from typing import Iterator

from ..model.facts import Facts
from ..model.fixes import Fix
from ..model.machine import CudaStatus, NvmlStatus
from . import administration as admin
from .distributions import has_last_driver
from .library_remedies import preload
from .occupancy import held_by_others, is_locked, use_free_gpu
from .recommendation import working_release
from .wording import NEW_TERMINAL, RESTART

_ON_A_CLUSTER = "On a cluster, ask the scheduler for a GPU (`--gres=gpu:1` in Slurm)."


def lacks_mig_instance(facts: Facts) -> bool:
    return facts.driver.init == CudaStatus.NO_DEVICE and any(gpu.mig_instances == 0 for gpu in facts.driver.gpus)


def _reach_driver(facts: Facts) -> Iterator[Fix]:
    if any(library.spare for library in facts.libraries if library.is_drivers):
        yield from preload(facts)


def for_missing(facts: Facts) -> Iterator[Fix]:
    yield from _reach_driver(facts)
    if facts.driver.init == CudaStatus.STUB_LIBRARY:
        steps = f"Remove the `stubs` folder from `LD_LIBRARY_PATH`. {NEW_TERMINAL}"
        yield Fix("remove-stub", "Remove the stub from the search path", steps=steps)
        return
    if facts.driver.nvml == NvmlStatus.DRIVER_NOT_LOADED and not admin.is_windows_driver(facts):
        yield admin.load_module(facts)
    else:
        yield admin.install_driver(facts)
    yield admin.without_root()


def _stray_folder(facts: Facts) -> str | None:
    """The folder on LD_LIBRARY_PATH from which a copy of the driver's library came that is not the system's."""
    cuda = facts.library("driver")
    if cuda is None or cuda.path is None or not facts.driver.is_mismatched:
        return None
    folder, entries = posixpath.dirname(cuda.path), facts.process.starting_env.get("LD_LIBRARY_PATH", "").split(":")
    is_stray = bool(cuda.spare) or "compat" in folder
    return folder if is_stray and folder in map(posixpath.normpath, entries) else None


def for_mismatch(facts: Facts) -> Iterator[Fix]:
    yield from _reach_driver(facts)
    if folder := _stray_folder(facts):
        steps = f"Remove `{folder}` from `LD_LIBRARY_PATH`. {NEW_TERMINAL}"
        yield Fix("remove-stray-driver", "Remove that copy from the search path", steps=steps)
        return
    if facts.system.container:
        steps = "Remove the `cuda-compat` package and any NVIDIA driver from the image. Then start the container again."
        yield Fix(
            "host-driver-only",
            "Use the host's driver only",
            steps=f"{steps} If the image has neither, reboot the host.",
        )
    elif facts.system.wsl:
        steps = "Remove every `nvidia-driver` and `libnvidia` package from WSL."
        yield Fix("host-driver-only", "Use the Windows driver only", steps=steps)
    elif facts.system.os == "windows":
        yield admin.replace_driver(facts, "Reinstall")
    else:
        yield admin.reboot()
    yield admin.without_root()


def _for_locked(facts: Facts) -> Iterator[Fix]:
    yield from use_free_gpu(facts, is_locked)
    if all(gpu.mode == "prohibited" for gpu in held_by_others(facts, is_locked)):
        yield admin.allow_computing(facts)
        yield admin.without_root(_ON_A_CLUSTER)
    else:
        steps = "`%tfcheck` shows which process has the card. If it is a notebook or a program of yours, stop it."
        yield Fix("await-gpu", "Wait until the card is free", steps=f"{steps} {RESTART}")


def for_failed_start(facts: Facts) -> Iterator[Fix]:
    if held_by_others(facts, is_locked):
        yield from _for_locked(facts)
    elif admin.is_windows_driver(facts):
        yield admin.replace_driver(facts, "Update")
        yield admin.without_root("Restarting Windows may be enough.")
    elif facts.driver.init == CudaStatus.SYSTEM_NOT_READY:
        yield admin.start_fabric_manager(facts)
        yield admin.without_root()
    else:
        where = " on the host" if facts.system.container else ""
        yield admin.reload_uvm(facts)
        yield admin.without_root(f"Try `nvidia-modprobe -u -c=0`{where}. Any user may run it, and it loads the module.")


def for_slow(facts: Facts) -> Iterator[Fix]:
    steps = "Run `%tfcheck verify`, which waits for three minutes."
    yield Fix(
        "wait-longer",
        "Give it more time",
        steps=f"{steps} If the driver still does not answer, it is stuck, and the machine needs a reboot.",
    )
    if not admin.is_windows_driver(facts):
        yield admin.keep_driver_awake(facts)


def for_no_device(facts: Facts) -> Iterator[Fix]:
    if lacks_mig_instance(facts):
        if facts.system.container:
            steps = (
                "Give the container one of the card's MIG instances. If it is given the whole card, CUDA finds no GPU "
                "in it."
            )
            yield Fix("give-container-an-instance", "Start the container with an instance", steps=steps)
        yield admin.make_mig_instance(facts)
        yield admin.without_root("On a cluster, ask the scheduler for a MIG instance.")
    elif facts.system.container and not facts.driver.gpus:
        yield admin.give_container_the_gpu(facts)
        yield admin.without_root(_ON_A_CLUSTER)


def _older_release(facts: Facts) -> Fix:
    if advice := working_release(facts):
        return replace(
            advice.fix,
            id="older-release",
            steps=f"{advice.sentence} You do not need an administrator for this. {advice.fix.steps}",
        )
    return admin.without_root()


def for_too_old(facts: Facts) -> Iterator[Fix]:
    if not has_last_driver(facts):
        yield admin.replace_driver(facts, "Update")
    yield _older_release(facts)
