"""Words and fixes for the rules in `libraries`, where the wheels for two versions of CUDA share their files.

Installing one overwrites the other, and uninstalling it deletes both.
"""

from __future__ import annotations

import os
from typing import Iterator, Sequence

from ..model.facts import Deadline, Facts, Library, Package, SpoiltWheel
from ..model.fixes import Fix
from ..model.requirements import name_in
from ..probes import cuda
from .base import Note
from .shared import cuda_wheels, driver_predates, install, wants_cuda
from .wording import RUN_THEN_RESTART, in_backticks, listed, pip_command


def _spoilt(facts: Facts, *parts: str) -> list[SpoiltWheel]:
    """Among the wheels that this build needs."""
    needed = {*map(name_in, cuda_wheels(facts, *parts))}
    return [wheel for wheel in facts.spoilt_wheels if wheel.package.name in needed]


def of_library(facts: Facts, library: Library) -> SpoiltWheel | None:
    return next(iter(_spoilt(facts, cuda.LIBRARIES[library.name].wheel)), None)


def behind(facts: Facts, library: Library) -> SpoiltWheel | None:
    """The spoilt wheel in whose folder the loader finds this library."""
    wheel = of_library(facts, library)
    is_there = wheel and (library.path or "").startswith(os.path.join(wheel.package.folder, "nvidia", ""))
    return wheel if is_there else None


def _name(package: Package) -> str:
    return f"{'PyTorch' if package.name == 'torch' else package.name} {package.version}"


def what_happened(wheel: SpoiltWheel) -> str:
    own = wheel.package.name
    if wheel.twin is None:
        return (
            f"`{own}` is still listed as installed. Usually this means that another package with the same files was "
            "uninstalled, such as the one that PyTorch installs for another version of CUDA."
        )
    if wheel.users:
        origin = f"{_name(wheel.users[0])} installed `{wheel.twin.name}`, which"
    else:
        origin = f"`{wheel.twin.name}`, which usually comes with PyTorch,"
    return f"{origin} overwrote the files of `{own}`."


def effect_on_others(wheels: Sequence[SpoiltWheel], framework: str) -> str:
    """What putting the files of these wheels back means for the packages whose files they are now."""
    twins = [wheel.twin for wheel in wheels if wheel.twin]
    users = list(dict.fromkeys(_name(user) for wheel in wheels for user in wheel.users))
    if not users:
        return ""
    return (
        f"After the repair, {listed(users)} will get {framework}'s files in place of those of "
        f"{in_backticks(twin.name for twin in twins)}, and may stop working. To use both, give each its own "
        "environment."
    )


def install_again(facts: Facts, requirements: Sequence[str], deadline: Deadline) -> Iterator[Fix]:
    """With these requirements, every spoilt wheel: what spoilt one has usually spoilt others."""
    spoilt = _spoilt(facts)
    names = {wheel.package.name for wheel in spoilt}
    wanted = dict.fromkeys([*requirements, *(line for line in cuda_wheels(facts) if name_in(line) in names)])
    yield install("reinstall-libraries", "Install NVIDIA's wheels again", wanted, deadline)
    command = pip_command(wanted, "--force-reinstall", "--no-deps")
    steps = f"A plain install changes nothing here, because pip lists them as installed. {RUN_THEN_RESTART}"
    yield Fix("reinstall-by-hand", "Install them again yourself", steps=steps, commands=(command,))


def _nccl(facts: Facts) -> SpoiltWheel | None:
    """Only work on several GPUs uses it."""
    is_used = wants_cuda(facts) and len(facts.driver.visible) > 1
    return next(iter(_spoilt(facts, cuda.NCCL_WHEEL)), None) if is_used else None


def lost_nccl(facts: Facts) -> Note | None:
    wheel = _nccl(facts)
    if wheel is None or wheel.twin:
        return None
    detail = (
        f"`{wheel.lost[0]}` is missing. {what_happened(wheel)} Training on one GPU works, but training on several "
        "GPUs fails."
    )
    return Note("degraded", f"{facts.release_name} will not find NCCL", detail)


def overwritten_nccl(facts: Facts) -> Note | None:
    wheel = _nccl(facts)
    if wheel is None or wheel.twin is None:
        return None
    built_for = wheel.twin.name.rpartition("-cu")[2]
    if driver_predates(facts, built_for):
        effect = (
            f"Driver {facts.driver.version} supports CUDA only up to {facts.driver.cuda}, so training on several GPUs "
            "fails."
        )
    else:
        effect = "Training on several GPUs may fail."
    detail = f"{what_happened(wheel)} {effect} One GPU is not affected. {effect_on_others([wheel], facts.framework)}"
    return Note("degraded", f"{facts.release_name} gets the NCCL for CUDA {built_for}", detail.strip())
