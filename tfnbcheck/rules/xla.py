"""XLA compiles for the GPU at run time, and needs two files of the CUDA toolkit for it: libdevice and ptxas."""

from __future__ import annotations

import ntpath
import re
from typing import Iterable, Iterator, NamedTuple

from ..frameworks.tensorflow.names import NAME
from ..model.facts import Deadline, Facts
from ..model.fixes import Change, Fix
from ..model.machine import Gpu, Toolkit, Xla
from ..model.messages import Lifetime
from ..model.requirements import name_in
from ..model.versions import numbers
from ..probes.cuda import NVCC_WHEEL, XLA_FOLDER_FLAG
from .advice import libraries as advice
from .architecture import working_gpus
from .base import Evidence, Note, Rule
from .releases import BLACKWELL
from .shared import cuda_wheels, install, set_variable
from .wording import FIX, pip

# The list of folders that follows a complaint about either file.
_SEARCHED = r"(?:.{0,200}\.cc:\d+\] )?(?:Searched for CUDA in|You can choose the search directory|  \S{0,999}\s?$)"
# From this ptxas on, cards below that compute capability are gone; or cards from that one on are known.
_DROPPED = (((11,), (3, 5)), ((12,), (5, 0)), ((13,), (7, 5)))
_ADDED = (((11,), (8, 0)), ((11, 8), (9, 0)), ((12, 8), BLACKWELL))
_OLDEST_PTXAS = (((2, 13), (11, 8)), ((2, 5), (11, 1)))  # from this TensorFlow on, XLA needs that ptxas


def _release(facts: Facts) -> tuple[int, ...]:
    return facts.install.release if facts.install else ()


class _Shortfall(NamedTuple):
    """Why a ptxas cannot serve this TensorFlow and these cards."""

    reason: str
    predates_card: bool = False


def _card_shortfall(version: tuple[int, ...], gpu: Gpu) -> _Shortfall | None:
    if not (card := gpu.capability):
        return None
    target = "your {} (compute capability {}.{})".format(gpu.name, *card)
    if any(version >= since and card < oldest for since, oldest in _DROPPED):
        return _Shortfall(f"is too new to compile for {target}")
    if any(version < since and card >= first for since, first in _ADDED):
        return _Shortfall(f"is too old to compile for {target}", predates_card=True)
    return None


def _driver_shortfall(version: tuple[int, ...], facts: Facts) -> _Shortfall | None:
    """XLA never compares the two. A driver that is too old for the build itself is another rule's."""
    offered, built = numbers(facts.driver.cuda)[:1], numbers(facts.install.cuda if facts.install else "")[:1]
    if not offered or version[:1] <= max(offered, built):
        return None
    driver = f"driver {facts.driver.version}".strip()
    effect = (
        f"That driver supports CUDA only up to {facts.driver.cuda}, and may not be able to load the code that this "
        "ptxas makes"
    )
    return _Shortfall(f"is too new for {driver}. {effect}")


def _shortfall(toolkit: Toolkit, facts: Facts) -> _Shortfall | None:
    version, release = numbers(toolkit.version), _release(facts)
    if not version:
        return None
    for since, oldest in _OLDEST_PTXAS:
        if release >= since and version < oldest:
            return _Shortfall("is older than the {}.{} that XLA needs".format(*oldest))
    if toolkit.version == "12.3.103" and release >= (2, 16):
        return _Shortfall("has a known bug, so XLA refuses to use it")
    for_cards = (_card_shortfall(version, gpu) for gpu in working_gpus(facts))
    return next(filter(None, for_cards), None) or _driver_shortfall(version, facts)


def _serves(toolkit: Toolkit | None, facts: Facts) -> bool:
    return bool(toolkit and toolkit.ptxas and not _shortfall(toolkit, facts))


def _serving_spares(xla: Xla, facts: Facts) -> list[Toolkit]:
    return [spare for spare in xla.spares if _serves(spare, facts)]


def _folder_flag(xla: Xla, facts: Facts) -> Change | None:
    """The flag, if libdevice is missing or only the flag can get ahead of a bad ptxas."""
    if (xla.libdevice and xla.path_leads) or not xla.obeys_flag:
        return None
    candidates = _serving_spares(xla, facts)
    if not xla.libdevice:
        # The flag brings its folder's ptxas along, which must not displace one that serves.
        candidates += [spare for spare in xla.spares if not (spare.ptxas and _serves(xla.ptxas, facts))]
    root = next((spare.root for spare in candidates if spare.libdevice), None)
    if root is None:
        return None
    quoted = f'"{root}"' if " " in root else root
    others = XLA_FOLDER_FLAG.sub("", facts.process.env.get("XLA_FLAGS", "")).strip()
    return set_variable(facts, "XLA_FLAGS", f"{others} --xla_gpu_cuda_data_dir={quoted}".strip())


def _path_with(toolkit: Toolkit, xla: Xla, facts: Facts) -> Change:
    """Where there is no ptxas to get ahead of, the folder goes last, so that it hides no other program."""
    folder, path = ntpath.dirname(toolkit.ptxas or ""), facts.process.env.get("PATH")
    entries = [folder, path] if xla.ptxas else [path, folder]
    separator = ";" if facts.system.os == "windows" else ":"
    return set_variable(facts, "PATH", separator.join(filter(None, entries)))


def _install_tools(xla: Xla, facts: Facts) -> Iterator[Fix]:
    wheels = cuda_wheels(facts, NVCC_WHEEL)
    shortfall = _shortfall(xla.ptxas, facts) if xla.ptxas else None
    if not wheels:
        return
    if name_in(wheels[0]) not in facts.versions and not (shortfall and shortfall.predates_card):
        yield install("install-nvcc", "Install NVIDIA's nvcc wheel", wheels, Deadline.DEVICES)
    elif any(gpu.capability and gpu.capability >= BLACKWELL for gpu in facts.driver.visible) and "cu12" in wheels[0]:
        # The wheel that this TensorFlow asks for is what falls short.
        yield install("upgrade-nvcc", "Install a newer ptxas", ["nvidia-cuda-nvcc-cu12>=12.8"], Deadline.DEVICES)


def _point_xla(facts: Facts) -> Iterator[Fix]:
    """One fix serves libdevice and ptxas, because one flag names the folder of both.

    XLA reads its flags once, 2.21 as it creates the devices, and keeps the first ptxas that it finds.
    """
    xla = facts.xla
    if xla is None or (xla.libdevice and _serves(xla.ptxas, facts)):
        return
    flag = _folder_flag(xla, facts)
    better = None if _serves(xla.ptxas, facts) else next(iter(_serving_spares(xla, facts)), None)
    if flag:
        changes = (flag, _path_with(better, xla, facts)) if better else (flag,)
        yield Fix("point-xla", "Point XLA at the right CUDA folder", changes, Deadline.DEVICES)
    elif better and xla.path_leads:
        deadline = Deadline.DEVICES if xla.ptxas else Deadline.NONE
        yield Fix("ptxas-on-path", f"Put ptxas {better.version} on PATH", (_path_with(better, xla, facts),), deadline)
    else:
        yield from _install_tools(xla, facts)


def _foreseen(facts: Facts, title: str, detail: str, if_asked_for: str = "") -> Note:
    """Until 2.11, Keras did not use XLA unless it was asked to."""
    is_optional = facts.framework == NAME and _release(facts) < (2, 11)
    effect = if_asked_for if is_optional else "Keras compiles with XLA by default, so `fit` on the GPU can fail."
    return Note("degraded", f"{facts.release_name} {title}", f"{detail} {effect}".strip(), quiet=is_optional)


def _where(spares: Iterable[str | None]) -> str:
    spare = next(filter(None, spares), None)
    return f"It is installed (`{spare}`), but XLA does not look there." if spare else "It is not installed."


def _no_libdevice(facts: Facts) -> Note | None:
    if facts.xla is None or facts.xla.libdevice:
        return None
    where = _where(spare.libdevice for spare in facts.xla.spares)
    detail = f"XLA needs `libdevice.10.bc` to compile maths functions. {where}"
    return _foreseen(facts, "will not find libdevice", detail)


def _no_ptxas(facts: Facts) -> Note | None:
    if facts.xla is None or facts.xla.ptxas:
        return None
    detail = f"XLA needs NVIDIA's assembler, `ptxas`. {_where(spare.ptxas for spare in facts.xla.spares)}"
    return _foreseen(facts, "will not find ptxas", detail, "A function that is compiled with XLA then crashes Python.")


def _wrong_ptxas(facts: Facts) -> Note | None:
    ptxas = facts.xla and facts.xla.ptxas
    if not ptxas or not (shortfall := _shortfall(ptxas, facts)):
        return None
    detail = f"It finds `{ptxas.ptxas}` first. That is version {ptxas.version}, which {shortfall.reason}."
    return _foreseen(facts, "will use the wrong ptxas", detail)


def _has_flags(facts: Facts) -> bool:
    """Not if they were set by a cell of a kernel that has died, or only for a child."""
    return any(facts.process.env.get(name) for name in ("XLA_FLAGS", "TF_XLA_FLAGS"))


def _flag_name(seen: Evidence, _: Facts | None) -> Note | None:
    found = re.search(r"in ((?:TF_)?XLA_FLAGS): (-{0,2}\w{1,80})", seen.text)
    return Note(title=f"{found[1]} has a flag that XLA does not know: {found[2]}") if found else None


RULES = (
    Rule(
        "xla-flag-unknown",
        "XLA was given a flag that it does not know",
        "XLA ends the process if `XLA_FLAGS` or `TF_XLA_FLAGS` contains anything that is not one of its flags. Each "
        "release adds and removes flags. A path that has a space counts as two flags, unless it is in quotes.",
        "Remove the flag from that variable, and restart the kernel. The variable may be set in your code, in your "
        "shell, or in Jupyter's `kernel.json`.",
        link="xla",
        broken="""
            Unknown {flag|flags} in {XLA_FLAGS|TF_XLA_FLAGS}
            Couldn't interpret value ... for flag {xla|tf_xla}
            Flag parsing failed in {XLA_FLAGS|TF_XLA_FLAGS}
            as specified by environment variable {XLA_FLAGS|TF_XLA_FLAGS}
        """,
        refine=_flag_name,
        searchable=True,
        can_be_repeated=_has_flags,
    ),
    Rule(
        "libdevice-missing",
        "XLA cannot find libdevice",
        "XLA needs `libdevice.10.bc`, a file of the CUDA toolkit, to compile maths functions for the GPU. The GPU "
        "itself works, but Keras's optimisers and compiled functions fail. Setting `CUDA_DIR` does not help.",
        f"Run {pip('nvidia-cuda-nvcc-cu12')} (up to TensorFlow 2.14, `-cu11` in place of `-cu12`). Then run {FIX} "
        "before the first operation. It sets `XLA_FLAGS=--xla_gpu_cuda_data_dir=FOLDER`, where FOLDER is the folder "
        "that contains `nvvm/libdevice`.",
        link="xla",
        lifetime=Lifetime.PROCESS,
        broken="""
            libdevice {not found at|is required by this HLO module}
            libdevice.10.bc ... not found
            Can't find libdevice directory ... Generating device code failed
        """,
        degraded="""
            Can't find {libdevice directory|directory containing CUDA libdevice}
        """,
        symptoms="{JIT compilation failed|Generating device code failed}",
        further_lines=_SEARCHED,
        forecast=_no_libdevice,
        remedy=_point_xla,
        needs_restart_after_failure=True,
        advise=advice.libdevice,
    ),
    Rule(
        "ptxas-too-old",
        "The ptxas that XLA found does not fit",
        "`ptxas` is NVIDIA's assembler. XLA uses the first one that it finds, and it looks in the system's CUDA "
        "toolkit before the pip packages. This one is too old for XLA or the card, or too new for the card or the "
        "driver. So compiling fails, is slow, or gives wrong code.",
        f"Run {pip('nvidia-cuda-nvcc-cu12', upgrade=True)}, or install that package for your version of CUDA. Then "
        f"run {FIX}, which puts its `bin` folder first on `PATH`.",
        link="xla",
        lifetime=Lifetime.PROCESS,
        broken="""
            XLA requires ptxas version
            {ptxas too old|ptxas is too old}
            Unsupported .version ... current version is
            is not defined for option gpu-name
            ptxas ... has a bug that we think can affect XLA
            {ptxas|nvlink} fatal ... {newer than toolkit|Unsupported .version}
        """,
        degraded="""
            You are using ptxas ... which is older than
            ptxas does not support CC
            ptxas too old. Falling back to the driver
            ^You {may|do} not need to update to CUDA
            You are using ptxas ... but TF requires ptxas
            is known to miscompile XLA code
        """,
        explains=("ptxas-missing", "libdevice-missing"),
        forecast=_wrong_ptxas,
        remedy=_point_xla,
        needs_restart_after_failure=True,
        advise=advice.ptxas_too_old,
    ),
    Rule(
        "ptxas-missing",
        "TensorFlow cannot find ptxas",
        "`ptxas` (`ptxas.exe`) is NVIDIA's assembler. It is a part of the CUDA toolkit, but conda's `cudatoolkit` "
        "does not have it. Without it, TensorFlow lets the driver compile, which starts more slowly and gives the "
        "same results. But a function that is compiled with XLA fails. Up to TensorFlow 2.15, that crashes Python.",
        f"Run {pip('nvidia-cuda-nvcc-cu12')} (up to TensorFlow 2.14, `-cu11` in place of `-cu12`), and then {FIX}. "
        "Or, if you have the CUDA toolkit that your TensorFlow was built for, add its `bin` folder to `PATH`.",
        link="xla",
        lifetime=Lifetime.XLA_TOOLS,
        broken="""
            ptxas returned an error during compilation ... Failed to launch ptxas
            No PTX compilation provider is available
            Couldn't find a suitable version of {ptxas|nvlink}
            Can't find ptxas binary ... {aborting|XLA}
            {InternalError|UnknownError} ... Failed to launch ptxas
        """,
        degraded="""
            Failed to launch ptxas
            Couldn't {invoke ... ptxas|get ptxas version|get ptxas/nvlink version}
            Invoking {ptxas|GPU asm compilation} {not supported on Windows|is supported on Cuda non-Windows}
            Can't find ptxas binary
            ptxas {not found|.exe not found}
            Not found: ./bin/ptxas
            Relying on driver to perform ptx compilation
            ptxas exited with non-zero error code {-1|4294967295}
        """,
        further_lines=rf"{_SEARCHED}|Relying on driver to perform"
        r"|Modify \$PATH to customize|This message will be only logged",
        explains=("libdevice-missing",),
        unless="{ptxas fatal|Unsupported .version}",
        forecast=_no_ptxas,
        remedy=_point_xla,
        advise=advice.ptxas_missing,
    ),
)
