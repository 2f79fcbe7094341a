"""Next steps for CUDA's libraries and XLA's tools."""

from __future__ import annotations

import re

from ...frameworks.names import PYTORCH
from ...model.facts import Facts
from ...model.versions import numbers
from ...probes.cuda import CUPTI_FILE
from ..base import Evidence, NextStep
from ..releases import FIRST_WITH_CUDA_EXTRA, NEW_CUDNN
from ..stack import has_old_card
from ..wording import FIX, RESTART, TESTED_BUILDS, lower_first, pip, sentences
from .tailoring import (
    cuda_major,
    is_jax,
    is_tensorflow,
    is_windows,
    newest_wheel,
    search_path,
    subject,
    tensorflow_release,
    toolkit,
    wheel,
    with_cuda,
)

_UNSET = (
    "Run `unset LD_LIBRARY_PATH` in the terminal before you start Python or Jupyter. A CUDA folder in that variable "
    "is searched before the libraries that pip installed."
)
_CONDA_PTXAS = "`%conda install -c nvidia cuda-nvcc=11.8`"  # a later one makes code that CUDA 11 cannot load
# These list no GPU although their wheels are installed.
_BLIND_RELEASES = {(2, 16): ("2.16.1", "2.16.2"), (2, 21): ("2.21.0", "2.22.1")}


def _install_toolkit(machine: Facts) -> str:
    cuda, cudnn = toolkit(machine)
    if not cudnn:
        return (
            f"Install the releases of CUDA and cuDNN that {TESTED_BUILDS} lists for your TensorFlow. Add their "
            f"folders to {search_path(machine)} before Python starts."
        )
    folder = "`bin` folders" if is_windows(machine) else "library folders"
    return (
        f"Install CUDA {cuda} and cuDNN {cudnn}, for example with `%conda install -c conda-forge cudatoolkit={cuda} "
        f"cudnn={cudnn}`. Add their {folder} to {search_path(machine)} before Python starts."
    )


def missing(seen: Evidence) -> NextStep:
    machine = seen.machine
    title = f"{subject(machine)} cannot load a CUDA library that it needs"
    if is_jax(machine) or machine.framework == PYTORCH:
        steps = f"{_UNSET} If the library is still not found, run {with_cuda(machine)}, which installs it."
        return NextStep(steps, title, "It is not installed, or a copy of another version was loaded first.")
    release = tensorflow_release(machine)
    if not release and seen.says("undefined symbol: cudnn"):
        steps = (
            f"Install the cuDNN that {TESTED_BUILDS} lists for your TensorFlow. Add the folder of its `libcudnn.so` "
            "to `LD_LIBRARY_PATH` before Python starts."
        )
        return NextStep(steps, title)
    if (
        is_windows(machine)
        or cuda_major(machine) < 11
        or (cuda_major(machine) == 11 and release < FIRST_WITH_CUDA_EXTRA)
    ):
        return NextStep(_install_toolkit(machine), title)
    reach = f"add the `lib` folders under `site-packages/nvidia` to {search_path(machine)}"
    if release in _BLIND_RELEASES:
        blind, next_release = _BLIND_RELEASES[release]
        steps = (
            f"TensorFlow {blind} does not find its own CUDA wheels. Run "
            f"{pip(f'tensorflow[and-cuda]=={next_release}')}. To keep {blind}, run {FIX} before TensorFlow is "
            f"imported, or {reach}."
        )
        return NextStep(steps, title)
    steps = sentences(
        f"Run {with_cuda(machine)}, which installs the libraries.",
        f"If they are already installed, run {FIX} before TensorFlow is imported, or {reach}.",
    )
    return NextStep(steps, title)


def conflict(seen: Evidence) -> NextStep:
    machine = seen.machine
    detail = (
        "Files of two CUDA or cuDNN installations are mixed. The system's copy, or one that another package has "
        "loaded, is used before the copy that was installed with the framework."
    )
    if is_windows(machine):
        steps = "Keep only one CUDA and one cuDNN on `PATH`: the releases that your framework was built for."
        return NextStep(f"{steps} {RESTART}", detail=detail)
    if seen.says("cuSolver internal"):
        packages = (wheel(part, machine) for part in ("cublas", "cusolver"))
        steps = (
            f"cuSOLVER needs a cuBLAS of the same CUDA release. Run {pip(*packages, upgrade=True)}. If the error "
            f"remains, {lower_first(_UNSET)}"
        )
        return NextStep(steps, "cuSOLVER does not start", f"{detail} A card with no free memory gives this error too.")
    if found := seen.says(r"(?:Found|Outdated) (CUDA|cu[A-Za-z]{3,6}) (?:version|installation)"):
        steps = (
            f"Run {with_cuda(machine)}, which installs the release that it needs. If the old one is still loaded, "
            f"{lower_first(_UNSET)}"
        )
        return NextStep(steps, f"The {found[1]} that was loaded is older than this build needs", detail)
    part = next((name for name in ("nvjitlink", "cudnn", "nccl") if seen.says(name)), "")
    again = pip(newest_wheel(part, machine), upgrade=True, again=True) if part else with_cuda(machine)
    return NextStep(
        f"{_UNSET} If the error remains, run {again}, so that all the parts have the same version.", detail=detail
    )


def _dotted(number: str) -> str:
    """cuDNN gives 8.9.6 as 8906, and 9.1.0 as 90100. JAX writes the second as 9100 too."""
    if "." in number or len(number) < 4:
        return number
    minor = number[1:3] if len(number) == 5 else number[1]
    return f"{number[0]}.{int(minor)}.{int(number[-2:])}"


def cudnn_versions(seen: Evidence) -> tuple[str, str]:
    """The one that was loaded and the one that is needed. Both are empty if the messages do not say."""
    version = r"(\d{1,6}(?:\.\d{1,2}){0,2})"  # no more: without white space, the next line's date can follow it
    if found := re.search(rf"library:{version}.{{0,60}}?compiled(?:with|against):?{version}", seen.flat):
        return _dotted(found[1]), _dotted(found[2])
    if found := seen.says(rf"Found cuDNN version {version}, but JAX was built against version {version}"):
        return _dotted(found[1]), _dotted(found[2])
    if found := seen.shows(rf"Outdated cuDNN.{{0,99}}?supported: {version} Installed version: {version}"):
        return _dotted(found[2]), _dotted(found[1])
    return "", ""


def _named_cudnn(machine: Facts, loaded: str, needed: str) -> NextStep:
    major, minor, *_ = (*numbers(needed), 0)
    title = f"{subject(machine)} needs cuDNN {needed}, and got {loaded}"
    if is_windows(machine) or major < 8 or (major, minor) < (8, 5):
        steps = (
            f"Install cuDNN {needed} or a later {major}.x, with `%conda install -c conda-forge cudnn={major}.{minor}` "
            f"or from NVIDIA's archive. Remove the folder of cuDNN {loaded} from {search_path(machine)}."
        )
        return NextStep(f"{steps} {RESTART}", title)
    name = "nvidia-cudnn-cu11" if (major, minor) < (8, 9) else wheel("cudnn", machine)
    limit = NEW_CUDNN if (9,) <= (major, minor) < numbers(NEW_CUDNN) and has_old_card(machine) else major + 1
    steps = (
        f"Run {pip(f'{name}>={major}.{minor},<{limit}')}. If PyTorch needs cuDNN {loaded}, upgrade PyTorch or give it "
        f"its own environment. If {loaded} is still loaded after that, it is the system's copy: remove its folder "
        "from `LD_LIBRARY_PATH`."
    )
    return NextStep(steps, title)


def cudnn(seen: Evidence) -> NextStep:
    machine, (loaded, needed) = seen.machine, cudnn_versions(seen)
    if needed:
        return _named_cudnn(machine, loaded, needed)
    title = "cuDNN does not start, or does not fit this build"
    detail = "Usually cuDNN is missing, or is older than this build needs. PyTorch often pins an older one."
    may_be_full = not seen.says("bytes free")
    if not may_be_full:
        detail = f"The card has free memory, so that is not the reason. {detail}"
    if is_windows(machine) or (is_tensorflow(machine) and cuda_major(machine) < 12):
        return NextStep(_install_toolkit(machine), title, detail)
    command = pip(newest_wheel("cudnn", machine), upgrade=True)
    if seen.says("Autotun"):
        title = "XLA found no way to run a convolution with this cuDNN"
        detail = "TensorFlow 2.21 accepts cuDNN 9.3 and 9.5, but then cannot use them. Later releases of cuDNN work."
        return NextStep(f"Run {command}, and remove any older cuDNN from `LD_LIBRARY_PATH`. {RESTART}", title, detail)
    first = f"Run {with_cuda(machine)}, which installs the cuDNN that it was built for" if machine.framework else ""
    steps = sentences(
        f"{first} (`{wheel('cudnn', machine)}`)." if first else f"Run {command}.",
        "Remove any other cuDNN from `LD_LIBRARY_PATH`, and keep PyTorch in another environment.",
        "If the card's memory is full, set `XLA_PYTHON_CLIENT_PREALLOCATE=false`."
        if may_be_full and is_jax(machine)
        else "",
    )
    return NextStep(steps, title, detail)


def _cupti_dll(machine: Facts) -> str:
    if tensorflow_release(machine) or (machine.install and machine.install.cuda):
        return f"`cupti64_{toolkit(machine)[0].replace('.', '')}.dll`"
    return "`cupti64_110.dll` for TensorFlow 2.4, or `cupti64_112.dll` from 2.5"


def cupti(seen: Evidence) -> NextStep:
    machine = seen.machine
    named = seen.says(CUPTI_FILE)
    wanted = f"`{named[0]}`" if named else _cupti_dll(machine)
    if is_jax(machine):
        return NextStep(
            f"Run {pip(wheel('cuda-cupti', machine), upgrade=True)}. If the error remains, {lower_first(_UNSET)}"
        )
    if is_windows(machine):
        steps = (
            "Add the CUDA toolkit's `extras\\CUPTI\\lib64` folder to `PATH`. If the file there has another name, such "
            f"as `cupti64_2020.1.1.dll`, copy it to the name that TensorFlow asks for: {wanted}."
        )
    elif machine.system.os == "unknown":
        steps = (
            f"Add the CUDA toolkit's `extras/CUPTI/lib64` folder to {search_path(machine)} before Python starts. On "
            f"Windows, also copy its `cupti64_20*.dll` to the name that TensorFlow asks for: {wanted}."
        )
    elif cuda_major(machine) < 12:
        folder = f"/usr/local/cuda-{toolkit(machine)[0]}/extras/CUPTI/lib64"
        steps = f"Add the toolkit's CUPTI folder, usually `{folder}`, to `LD_LIBRARY_PATH` before Python starts."
    else:
        steps = f"Run {pip(wheel('cuda-cupti', machine))}. Then run {FIX} before TensorFlow is imported."
    return NextStep(f"{steps} If you do not need a profile, pass `profile_batch=0` to `TensorBoard`.")


def cupti_permission(seen: Evidence) -> NextStep | None:
    if not (is_windows(seen.machine) or seen.machine.system.wsl):
        return None
    return NextStep(
        "In Windows, open NVIDIA Control Panel > Developer > Manage GPU Performance Counters, and allow access for all "
        "users. That needs an administrator. If you do not need a profile, pass `profile_batch=0` to `TensorBoard`."
    )


def libdevice(seen: Evidence) -> NextStep:
    machine = seen.machine
    flag = "set `XLA_FLAGS=--xla_gpu_cuda_data_dir=FOLDER` before Python starts"
    if is_windows(machine):
        return NextStep(
            f"Install the full CUDA {toolkit(machine)[0]} toolkit, and {flag}. FOLDER is the toolkit's folder, which "
            "contains `nvvm\\libdevice`. If its path has a space, put it in double quotes."
        )
    steps = sentences(
        f"Run {pip(wheel('cuda-nvcc', machine))}, and {flag}.",
        "FOLDER is the full path of `site-packages/nvidia/cuda_nvcc`, which contains `nvvm/libdevice`.",
        "" if is_jax(machine) else f"{FIX} finds the folder and sets the variable for you.",
    )
    return NextStep(steps)


def ptxas_missing(seen: Evidence) -> NextStep:
    machine = seen.machine
    title = f"{subject(machine)} cannot find ptxas"
    detail = (
        "`ptxas` is NVIDIA's assembler. It is a part of the CUDA toolkit, but conda's `cudatoolkit` does not have it. "
        "Without it, the driver compiles, which starts more slowly and gives the same results. But a function that is "
        "compiled with XLA fails."
    )
    if is_windows(machine):
        cuda = toolkit(machine)[0]
        steps = sentences(
            f"Add the `bin` folder of the CUDA {cuda} toolkit to `PATH`. It has `ptxas.exe`.",
            f"With conda, {_CONDA_PTXAS} installs one." if cuda_major(machine) == 11 else "",
        )
        return NextStep(steps, title, detail)
    steps = (
        f"Run {pip(wheel('cuda-nvcc', machine))}, and add its folder, `site-packages/nvidia/cuda_nvcc/bin`, to `PATH`."
    )
    return NextStep(steps if is_jax(machine) else f"{steps} {FIX} adds the folder for you.", title, detail)


def ptxas_too_old(seen: Evidence) -> NextStep:
    machine = seen.machine
    if is_windows(machine):
        return NextStep(
            f"Install a newer `ptxas.exe`, for example with {_CONDA_PTXAS}, and put its folder first on `PATH`."
        )
    return NextStep(
        sentences(
            f"Run {pip(wheel('cuda-nvcc', machine), upgrade=True)} (an RTX 50 card needs version 12.8 or later).",
            "Put its `bin` folder first on `PATH`, ahead of the system's toolkit.",
            f"If the error remains, this JAX is too old for the card: run {with_cuda(machine)}."
            if is_jax(machine)
            else f"{FIX} changes `PATH` for you.",
        )
    )
