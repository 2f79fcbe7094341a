"""XLA compiles for the GPU at run time, and needs two files of the CUDA toolkit for it: libdevice and ptxas."""

from __future__ import annotations

import ntpath
import re
from typing import Iterator

from ..model import XLA_FOLDER_FLAG, Facts, Fix, Toolkit, Xla, numbers
from .architecture import working_gpus
from .base import Note, Rule, Sighting, before_devices, cuda_wheels, tensorflow

# The list of folders that follows a complaint about either file.
_SEARCHED = r"(?:.{0,200}\.cc:\d+\] )?(?:Searched for CUDA in|You can choose the search directory|  \S{0,999}\s?$)"
# From this ptxas on, cards below that compute capability are gone; or cards from that one on are known.
_DROPPED = (((11,), (3, 5)), ((12,), (5, 0)), ((13,), (7, 5)))
_ADDED = (((11,), (8, 0)), ((11, 8), (9, 0)), ((12, 8), (10, 0)))
_USES = "Keras compiles with XLA by default, so `fit` on the GPU can fail."


def _release(facts: Facts) -> tuple[int, ...]:
    return facts.tensorflow.release if facts.tensorflow else ()


def _shortfall(toolkit: Toolkit, facts: Facts) -> str:
    """Why this ptxas cannot serve this TensorFlow and these cards."""
    oldest = (11, 8) if _release(facts) >= (2, 13) else (11, 1) if _release(facts) >= (2, 5) else ()
    if toolkit.version and numbers(toolkit.version) < oldest:
        return "is older than the {}.{} that XLA needs".format(*oldest)
    if toolkit.version == "12.3.103" and _release(facts) >= (2, 16):
        return "has a bug, for which XLA refuses it"
    version = numbers(toolkit.version)
    for gpu in working_gpus(facts):
        if (card := gpu.capability) and version:
            dropped = any(version >= since and card < oldest for since, oldest in _DROPPED)
            if dropped or any(version < since and card >= first for since, first in _ADDED):
                target = "your {} (compute capability {}.{})".format(gpu.name, *card)
                return f"is {'too new' if dropped else 'too old'} to compile for {target}"
    return ""


def _serves(toolkit: Toolkit | None, facts: Facts) -> bool:
    return bool(toolkit and toolkit.ptxas and not _shortfall(toolkit, facts))


def _better_ptxas(xla: Xla, facts: Facts) -> list[Toolkit]:
    """A driver cannot load what a later major version of CUDA has assembled."""
    newest = numbers(facts.driver.cuda)[:1]
    return [one for one in xla.spares if _serves(one, facts) and (not newest or numbers(one.version)[:1] <= newest)]


def _point_xla(facts: Facts) -> Iterator[Fix]:
    """One fix serves libdevice and ptxas, because one flag names the folder of both."""
    xla, env = facts.xla, facts.process.env
    if xla is None or (xla.libdevice and _serves(xla.ptxas, facts)):
        return
    good, served = _better_ptxas(xla, facts), _serves(xla.ptxas, facts)
    # The flag brings its folder's ptxas along, which must not displace one that serves.
    harmless = [spare for spare in xla.spares if not (spare.ptxas and served) and not xla.libdevice]
    root = next((spare.root for spare in (*good, *harmless) if spare.libdevice), None)
    changes = {}
    if root and not (xla.libdevice and xla.path_leads):
        quoted = f'"{root}"' if " " in root else root
        others = XLA_FOLDER_FLAG.sub("", env.get("XLA_FLAGS", "")).strip()
        changes["XLA_FLAGS"] = f"{others} --xla_gpu_cuda_data_dir={quoted}".strip()
    if good and not served and (changes or xla.path_leads):
        # Where there is no ptxas to get ahead of, the folder goes last, so that it hides no other program.
        folders = [ntpath.dirname(good[0].ptxas or ""), env.get("PATH")][:: 1 if xla.ptxas else -1]
        changes["PATH"] = (";" if facts.system.os == "windows" else ":").join(filter(None, folders))
    # XLA reads its flags once, 2.21 as it creates the devices, and keeps the first ptxas that it finds.
    when = before_devices(facts) if "XLA_FLAGS" in changes or xla.ptxas else "now"
    if changes:
        title = (
            "Point XLA at the right CUDA folder" if "XLA_FLAGS" in changes else f"Put ptxas {good[0].version} on PATH"
        )
        yield Fix(title, when, env=changes)
    elif wheels := cuda_wheels(facts, "nvcc"):
        if not (xla.ptxas and "too old" in _shortfall(xla.ptxas, facts)):
            yield Fix("Install NVIDIA's nvcc wheel", before_devices(facts), "install", install=tuple(wheels))
        elif any(gpu.capability and gpu.capability >= (10, 0) for gpu in facts.driver.visible) and "cu12" in wheels[0]:
            # The wheel that this TensorFlow asks for is what falls short.
            yield Fix("Install a newer ptxas", when, "install", install=("nvidia-cuda-nvcc-cu12>=12.8",))


def _optional(facts: Facts) -> bool:
    return _release(facts) < (2, 11)  # until then, Keras did not use XLA unless asked to


def _no_libdevice(facts: Facts) -> Note | None:
    if facts.xla is None or facts.xla.libdevice:
        return None
    spare = next((spare.libdevice for spare in facts.xla.spares if spare.libdevice), None)
    where = f"It is installed (`{spare}`), but XLA does not look there." if spare else "It is not installed."
    detail = f"XLA needs `libdevice.10.bc` to compile maths functions. {where} {_USES * (not _optional(facts))}"
    return Note("degraded", f"{tensorflow(facts)} will not find libdevice", detail.strip(), quiet=_optional(facts))


def _no_ptxas(facts: Facts) -> Note | None:
    if facts.xla is None or facts.xla.ptxas:
        return None
    spare = next((spare.ptxas for spare in facts.xla.spares if spare.ptxas), None)
    where = f"It is installed (`{spare}`), but XLA does not look there." if spare else "It is not installed."
    effect = "A function compiled with XLA then kills the kernel." if _optional(facts) else _USES
    detail = f"XLA needs NVIDIA's assembler, `ptxas`. {where} {effect}"
    return Note("degraded", f"{tensorflow(facts)} will not find ptxas", detail, quiet=_optional(facts))


def _wrong_ptxas(facts: Facts) -> Note | None:
    ptxas = facts.xla and facts.xla.ptxas
    if not ptxas or not (shortfall := _shortfall(ptxas, facts)):
        return None
    detail = f"It takes `{ptxas.ptxas}`, version {ptxas.version}, which {shortfall}. {_USES * (not _optional(facts))}"
    return Note("degraded", f"{tensorflow(facts)} will use the wrong ptxas", detail.strip(), quiet=_optional(facts))


def _flag_name(seen: Sighting, _: Facts | None) -> Note | None:
    found = re.search(r"in ((?:TF_)?XLA_FLAGS): (\S{1,80})", seen.text)
    return Note(title=f"{found[1]} holds a flag that XLA does not know: {found[2]}") if found else None


RULES = (
    Rule(
        "xla-flag-unknown",
        "XLA was given a flag that it does not know",
        "XLA ends the process when `XLA_FLAGS` or `TF_XLA_FLAGS` holds anything but its own flags. Flags come and go "
        "between releases, and a path with a space counts as two words unless it is quoted.",
        "Remove the flag from the variable, wherever it is set (a cell, the kernel's settings or your shell), and "
        "restart the kernel.",
        link="xla",
        broken="""
            Unknown {flag|flags} in {XLA_FLAGS|TF_XLA_FLAGS}
            Couldn't interpret value ... for flag {xla|tf_xla}
            Flag parsing failed in {XLA_FLAGS|TF_XLA_FLAGS}
            as specified by environment variable {XLA_FLAGS|TF_XLA_FLAGS}
        """,
        refine=_flag_name,
    ),
    Rule(
        "libdevice-missing",
        "XLA cannot find libdevice",
        "XLA needs `libdevice.10.bc`, a file of the CUDA toolkit, to compile maths functions for the GPU. The GPU "
        "itself is fine, but Keras's optimisers and compiled functions fail. Setting `CUDA_DIR` does nothing.",
        "Install the nvcc wheel for your CUDA (`nvidia-cuda-nvcc-cu12`, or `-cu11` up to TensorFlow 2.14). Before the "
        "first operation, set `XLA_FLAGS=--xla_gpu_cuda_data_dir=FOLDER`, where FOLDER contains `nvvm/libdevice`. "
        "`%tfcheck fix` (in a script, `tfnbcheck.fix()`) finds the folder for you.",
        link="xla",
        broken="""
            libdevice {not found at|is required by this HLO module}
            libdevice.10.bc ... not found
            Can't find libdevice directory ... Generating device code failed
        """,
        degraded="""
            Can't find {libdevice directory|directory containing CUDA libdevice}
        """,
        symptoms="{JIT compilation failed|Generating device code failed}",
        more=_SEARCHED,
        forecast=_no_libdevice,
        remedy=_point_xla,
        burns=True,
    ),
    Rule(
        "ptxas-too-old",
        "The ptxas that XLA found does not fit",
        "XLA takes the first `ptxas` that it finds, and a system toolkit comes before the wheel. This one is too old "
        "for XLA or the card, or so new that it has dropped the card. Compiles fail, are slow, or give wrong code.",
        "Install the nvcc wheel for your CUDA (`pip install -U nvidia-cuda-nvcc-cu12`) and put its `bin` folder first "
        "on `PATH`. `%tfcheck fix` (in a script, `tfnbcheck.fix()`) does that for you.",
        link="xla",
        broken="""
            XLA requires ptxas version
            {ptxas too old|ptxas is too old}
            Unsupported .version ... current version is
            is not defined for option gpu-name
            ptxas ... has a bug that we think can affect XLA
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
        burns=True,
    ),
    Rule(
        "ptxas-missing",
        "TensorFlow cannot find ptxas",
        "`ptxas` (`ptxas.exe`) is NVIDIA's assembler, a part of the CUDA toolkit that conda's `cudatoolkit` lacks. "
        "Without it, TensorFlow lets the driver compile, which is slower to start and gives the same results; but a "
        "function compiled with XLA fails, and up to 2.15 it kills the process.",
        "Put the `bin` folder of the CUDA toolkit that your TensorFlow was built for on `PATH`, or install ptxas "
        "alone: `pip install nvidia-cuda-nvcc-cu12` (`-cu11` up to TensorFlow 2.14), then run `%tfcheck fix` (in a "
        "script, `tfnbcheck.fix()`).",
        link="xla",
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
        more=rf"{_SEARCHED}|Relying on driver to perform|Modify \$PATH to customize|This message will be only logged",
        explains=("libdevice-missing",),
        unless="{ptxas fatal|Unsupported .version}",
        forecast=_no_ptxas,
        remedy=_point_xla,
    ),
)
