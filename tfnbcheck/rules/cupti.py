"""CUPTI, the library that the profiler needs to see inside the GPU."""

from __future__ import annotations

import re
from typing import Iterator

from ..model.facts import Deadline, Facts
from ..model.fixes import Fix
from ..model.messages import Lifetime
from ..probes import cuda
from ..probes.cuda import CUPTI_FILE
from .advice import libraries as advice
from .advice.tailoring import is_jax
from .base import Evidence, Note, Rule
from .shared import cuda_wheels, install, load, wants_cuda
from .wording import FIX

_OPTIONAL = (
    "Only the profiler uses CUPTI. If you do not need a profile, `TensorBoard(profile_batch=0)` is enough: older "
    "releases of that callback start the profiler by default."
)


def _absent(facts: Facts) -> Note | None:
    cupti = facts.library("cupti")
    if cupti is None or cupti.ok or not wants_cuda(facts):
        return None
    where = f"is installed (`{cupti.spare}`), but TensorFlow does not look there" if cupti.spare else "is not installed"
    detail = (
        f"`{cupti.file}` {where}. So profiles will not show what the GPU does. Training is not affected. {_OPTIONAL}"
    )
    return Note("degraded", detail=detail, quiet=True)


def _reach(facts: Facts) -> Iterator[Fix]:
    cupti = facts.library("cupti")
    if cupti is None or cupti.ok:
        return
    is_settled = cupti.loaded or facts.has_passed(Deadline.PROFILE)
    wheels = cuda_wheels(facts, cuda.LIBRARIES["cupti"].wheel)
    if cupti.spare:
        deadline = Deadline.PASSED if is_settled else Deadline.PROFILE
        yield Fix("load-cupti", f"Load {cupti.file} from the right place", load(facts, [cupti]), deadline)
    elif wheels and cupti.file not in ("libcupti.so.11.0", "libcupti.so.11.2"):
        deadline = Deadline.PASSED if is_settled else Deadline.DEVICES
        yield install("install-cupti", "Install NVIDIA's CUPTI wheel", wheels, deadline)


def _name_file(seen: Evidence, _: Facts | None) -> Note | None:
    file = re.search(CUPTI_FILE, seen.text)
    effect = "Old releases of TensorFlow then crash." if seen.severity == "broken" else "Training is not affected."
    name = f"`{file[0]}`" if file else "its library, CUPTI"
    if is_jax(seen.machine):
        return Note(
            title="JAX cannot load CUPTI",
            detail="JAX looks for this library when it starts, and uses no GPU without it.",
        )
    return Note(
        detail=f"The profiler could not load {name}, so profiles do not show what the GPU does. {effect} {_OPTIONAL}"
    )


RULES = (
    Rule(
        "cupti-permission",
        "The profiler is not allowed to read the GPU's counters",
        "By default, the driver lets only administrators read them. So profiles do not show what the GPU does. "
        f"{_OPTIONAL}",
        "Ask an administrator to allow it. On Linux, put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in a "
        "new file under `/etc/modprobe.d`, rebuild the initramfs and reboot. On Windows and for WSL, open NVIDIA "
        "Control Panel > Developer > Manage GPU Performance Counters. In Docker, `--cap-add=SYS_ADMIN` also works, "
        "but it gives the container many rights on the host. Without an administrator, you can profile only the CPU, "
        "with `tf.profiler.experimental.ProfilerOptions(device_tracer_level=0)`. NVIDIA's steps are at "
        "https://developer.nvidia.com/ERR_NVGPUCTRPERM",
        link="none",
        lifetime=Lifetime.PROCESS,
        degraded="""
            {CUPTI_ERROR_INSUFFICIENT_PRIVILEGES|ERR_NVGPUCTRPERM}
            Insufficient privilege to run libcupti
            cuptiSubscribe: error 35
        """,
        explains=("cupti-init-failed", "cupti-missing"),
        advise=advice.cupti_permission,
    ),
    Rule(
        "cupti-missing",
        "The profiler cannot load CUPTI",
        f"Profiles do not show what the GPU does. Training is not affected. {_OPTIONAL}",
        f"Run {FIX} before TensorFlow is imported. It finds an installed CUPTI and loads it. To do that yourself on "
        "Linux, install `nvidia-cuda-cupti-cu12`, or add the toolkit's `extras/CUPTI/lib64` folder to "
        "`LD_LIBRARY_PATH`. On Windows, add `extras\\CUPTI\\lib64` to `PATH`, and copy its `cupti64_20*.dll` to the "
        "name that TensorFlow asks for (`cupti64_110.dll` for 2.4, `cupti64_112.dll` from 2.5).",
        link="none",
        lifetime=Lifetime.PROCESS,
        broken="""
            Check failed ... {could not find cupti*|libcupti}
            Unable to load cuPTI. Is it installed
        """,
        degraded="""
            CUPTI could not be loaded or symbol could not be found
            {Could not load dynamic library|Could not dlopen library|Couldn't open CUDA library} {libcupti|cupti}
            libcupti.so ... cannot open shared object file
            Failed to load libcupti
            undefined symbol: cupti*
            {cuptiGetTimestamp|cuptiSubscribe}: error 999
            Unable to load CUPTI
        """,
        explains=("cupti-init-failed",),
        forecast=_absent,
        refine=_name_file,
        remedy=_reach,
        needs_restart_after_failure=True,
        advise=advice.cupti,
    ),
    Rule(
        "cupti-init-failed",
        "CUPTI loads but does not start",
        "There are three usual reasons: this CUPTI does not support the driver or the card, another profiler is "
        f"running, or this is WSL with an old driver. Profiles do not show what the GPU does. {_OPTIONAL}",
        "Use the CUPTI of the CUDA release that TensorFlow was built for, close Nsight, and update the driver. For "
        "WSL, also allow GPU performance counters for all users in the NVIDIA Control Panel.",
        link="none",
        lifetime=Lifetime.PROCESS,
        degraded="""
            CUPTI_ERROR_{NOT_INITIALIZED|NOT_SUPPORTED|NOT_COMPATIBLE|UNKNOWN|INVALID|MULTIPLE_SUBSCRIBERS|VIRTUALIZED}
            {cuptiSubscribe|cuptiGetTimestamp|cuptiFinalize|cuptiEnableCallback|cuptiGetResultString}: {error|ignored}
            {cuptiActivityEnable|cuptiActivityRegisterCallbacks|cuptiActivityFlushAll}: {error|ignored}
            CuptiErrorManager is disabling profiling automatically
            function cupti_interface_ ... failed with error
        """,
    ),
)
