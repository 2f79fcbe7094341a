"""JAX: its CUDA plug-in, that plug-in's fit with jaxlib, and its memory."""

from __future__ import annotations

import re
from typing import Iterator

from ...model.facts import Facts
from ...model.fixes import Fix
from ...model.versions import numbers
from ...probes.cuda import CUDNN_WHEELS
from ..base import Note
from ..library_remedies import provide
from ..occupancy import make_room
from ..releases import FIRST_DRIVER, OLD_CARDS_CUDNN
from ..shared import install, no_gpu, wants_cuda
from ..stack import has_old_card
from ..wording import NEW_TERMINAL, RESTART, RUN_THEN_RESTART, dotted, env, listed, pip, pip_command
from . import cuda
from .base import Treatment

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_OLDEST_CARD = {12: (5, 2), 13: (7, 5)}  # from JAX's guide to installing it
_WSL = (
    'Run `wsl --install` in PowerShell, and then `pip install "jax[cuda12]"` in WSL\'s terminal. WSL uses the '
    "Windows driver, so do not install another."
)


def cuda_for(facts: Facts, offered: tuple[int, ...] = tuple(_OLDEST_CARD)) -> int | None:
    """The plug-in to install. The wheels of two CUDAs write over each other, so the one that is here comes first."""
    newest = numbers(facts.driver.cuda)[:1] or (12,)
    cards = [gpu.capability for gpu in facts.driver.visible[:1] if gpu.capability]
    fitting = [one for one in offered if (one,) <= newest and all(card >= _OLDEST_CARD[one] for card in cards)]
    return min(fitting, key=lambda major: CUDNN_WHEELS[major] not in facts.versions, default=None)


def with_plug_in(facts: Facts, major: int, version: str = "") -> list[str]:
    cudnn = [OLD_CARDS_CUDNN] if has_old_card(facts) else []
    return [f"jax[cuda{major}]{version}", *cudnn]


def _plug_in_for_this_jax(facts: Facts) -> list[str]:
    """Nothing if this release has none that suits the card and the driver."""
    if facts.install is None:
        return []
    extras = " ".join(facts.install.package.requires)
    major = cuda_for(facts, tuple(one for one in _OLDEST_CARD if re.search(rf"jax.cuda{one}.plugin", extras)))
    return with_plug_in(facts, major, f"=={facts.install.version}") if major else []


def _cpu_build(facts: Facts) -> Note | None:
    if not cuda.is_cpu_build(facts):
        return None
    if facts.system.os == "windows":
        return Note("broken", no_gpu(facts), "JAX has no GPU support on native Windows. Installing CUDA will not help.")
    detail = "`jaxlib` alone computes on the CPU. The GPU needs JAX's CUDA plug-in, which is not installed."
    return Note("broken", no_gpu(facts), detail)


def _get_plug_in(facts: Facts) -> Iterator[Fix]:
    if not (facts.install and facts.install.build == "cpu" and facts.has_card):
        return
    steps = RUN_THEN_RESTART
    if facts.system.os == "windows":
        yield Fix("use-wsl", "Use WSL2", steps=_WSL)
    elif facts.install.package.installer == "conda":
        command = '%conda install -c conda-forge "jaxlib=*=*cuda*" jax'
        yield Fix("conda-cuda-build", "Install conda's CUDA build", steps=steps, commands=(command,))
    elif wanted := _plug_in_for_this_jax(facts):
        yield install("install-plug-in", "Install JAX's CUDA plug-in", wanted)
        yield Fix("by-hand", "Install it yourself", steps=steps, commands=(pip_command(wanted),))
    elif major := cuda_for(facts):
        command = pip_command(with_plug_in(facts, major), "--upgrade")
        yield Fix("upgrade-jax", "Install a JAX that has a CUDA plug-in", steps=steps, commands=(command,))
    else:
        needs = (
            f"JAX needs driver {FIRST_DRIVER[12]} or later, and a card of compute capability "
            f"{dotted(_OLDEST_CARD[12])} or higher."
        )
        yield Fix("no-plug-in", "No plug-in suits this card and driver", steps=needs)


def _installed_plug_ins(facts: Facts) -> list[str]:
    return sorted(name for name in facts.versions if re.fullmatch(r"jax-cuda\d+-(?:plugin|pjrt)", name))


def _has_two_plug_ins(facts: Facts) -> bool:
    return sum(name.endswith("-pjrt") for name in _installed_plug_ins(facts)) > 1


def _plug_in_misfit(facts: Facts) -> Note | None:
    if facts.install is None or not wants_cuda(facts):
        return None
    if _has_two_plug_ins(facts):
        detail = (
            f"{listed(_installed_plug_ins(facts))} are installed. JAX may use either plug-in, and may mix their parts."
        )
        return Note("degraded", "JAX has plug-ins for two versions of CUDA", detail)
    if not facts.install.misfits:
        return None
    jaxlib = facts.install.misfits[0].asker
    states = [f"{one.name} is {one.found or 'not installed'}" for one in facts.install.misfits]
    detail = (
        f"They must have the same version, but jaxlib is {jaxlib.version} and {listed(states)}. Upgrading only `jax` "
        "does not upgrade the plug-in. JAX then cannot run some operations on the GPU, or cannot use the GPU at all."
    )
    return Note("broken", f"JAX's CUDA plug-in does not fit jaxlib {jaxlib.version}", detail)


def _other_plug_in(facts: Facts, title: str) -> Iterator[Fix]:
    """In place of those that are installed."""
    if wanted := _plug_in_for_this_jax(facts):
        cudnns = [name for name in facts.versions if re.fullmatch(r"nvidia-(?:cudnn|nccl|nvshmem)-cu\d+", name)]
        commands = (f"%pip uninstall -y {' '.join([*_installed_plug_ins(facts), *cudnns])}", pip_command(wanted))
        steps = "You do not need an administrator for this. Run these commands, then restart the kernel."
        yield Fix("other-plug-in", title, steps=steps, commands=commands)


def _match_plug_in(facts: Facts) -> Iterator[Fix]:
    if _has_two_plug_ins(facts):
        yield from _other_plug_in(facts, "Keep one plug-in")
    elif facts.install and facts.install.misfits:
        wanted = [f"jax-cuda{facts.install.cuda}-plugin{facts.install.misfits[0].limits}"]
        yield install("match-plug-in", "Install the plug-in of jaxlib's version", wanted)
        steps = RUN_THEN_RESTART
        yield Fix("by-hand", "Install it yourself", steps=steps, commands=(pip_command(wanted),))


def _for_old_driver(facts: Facts) -> Iterator[Fix]:
    if cuda.driver_too_old(facts):
        yield from _other_plug_in(facts, f"Use JAX's plug-in for CUDA {cuda_for(facts)}")
        yield from cuda.newer_driver(facts)


def _for_this_card(facts: Facts) -> Iterator[Fix]:
    gpu = cuda.unsupported_card(facts)
    if gpu is None:
        yield from provide(facts, cuda.without_code(facts)[:1])
    elif cuda.is_too_old(gpu, facts):
        yield from _other_plug_in(facts, f"Use JAX's plug-in for CUDA {cuda_for(facts)}")


def _make_room(facts: Facts) -> Iterator[Fix]:
    return make_room(facts, _PREALLOCATE, "false")


_PLUG_IN = f"Run {pip('jax[cuda12]')} (or `cuda13`, if your plug-in is for CUDA 13)"
_WHEELS = f"{_PLUG_IN}. Remove any CUDA folder from `LD_LIBRARY_PATH`. {NEW_TERMINAL}"
_TOOLS = (
    f"{_PLUG_IN}, which installs these tools. Or set `CUDA_ROOT` to the folder of a CUDA toolkit before `import jax`. "
    f"{RESTART}"
)
TREATMENTS = {
    "cpu-only-build": Treatment(_cpu_build, _get_plug_in),
    "plugin-abi-mismatch": Treatment(
        _plug_in_misfit,
        _match_plug_in,
        "Uninstall JAX's plug-ins, install the one for your CUDA, and restart the kernel.",
    ),
    "driver-too-old": Treatment(cuda.driver_too_old, _for_old_driver, f"JAX needs driver {FIRST_DRIVER[12]} or later."),
    "gpu-arch-unsupported": Treatment(
        cuda.no_code_for_the_card,
        _for_this_card,
        "For a new card, upgrade JAX and its plug-in. An old card must have compute capability "
        f"{dotted(_OLDEST_CARD[12])} or higher, and needs `jax[cuda12]` and `{OLD_CARDS_CUDNN}`.",
    ),
    "driver-init-failed": Treatment(),
    "cuda-library-conflict": Treatment(steps=_WHEELS),
    "cuda-library-missing": Treatment(steps=_WHEELS),
    "cudnn-version-mismatch": Treatment(steps=_WHEELS),
    "libdevice-missing": Treatment(steps=_TOOLS),
    "ptxas-missing": Treatment(steps=_TOOLS),
    "ptxas-too-old": Treatment(steps=_TOOLS),
    "gpu-memory-at-init": Treatment(
        remedy=_make_room,
        adjust=cuda.found_no_room,
        steps="Stop other notebooks and programs that use the GPU. At its first computation, JAX takes three quarters "
        f"of each card's memory. To prevent that, run {env(_PREALLOCATE, 'false')} before JAX is imported.",
    ),
}
