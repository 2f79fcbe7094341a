"""The NVIDIA driver is absent, broken, slow or too old."""

from __future__ import annotations

import re

from ..model.facts import Facts
from ..model.messages import Lifetime
from ..model.versions import numbers
from . import driver_forecasts as forecasts
from . import driver_remedies as remedies
from .advice import driver as advice
from .base import Evidence, Note, Rule
from .occupancy import held_by_others, is_locked
from .recommendation import newest_for
from .releases import FIRST_DRIVER
from .shared import cpu_machine


def _did_not_start(seen: Evidence, facts: Facts | None) -> Note | None:
    if facts and (note := forecasts.locked(facts, held_by_others(facts, is_locked))):
        return note._replace(severity=seen.severity)
    return cpu_machine(seen, facts)


def _compare_versions(seen: Evidence, facts: Facts | None) -> Note | None:
    library, module = (re.search(rf"{name}reportedversionis:(\d+\.\d+)", seen.flat) for name in ("libcuda", "kernel"))
    if not library or not module or numbers(library[1]) == numbers(module[1]):
        return None
    detail = (
        f"The kernel module has version {module[1]} and the library has version {library[1]}, so CUDA does not start."
    )
    return Note("broken", detail=detail)


def _answers(seen: Evidence, facts: Facts | None) -> Note | None:
    """After any failed cuInit, TensorFlow looks for /proc/driver/nvidia, which WSL and some containers never have."""
    if facts and facts.driver.gpus and all("/proc/driver/nvidia" in line for line in seen.text.splitlines()):
        return Note("harmless", "No /proc/driver/nvidia", "The driver works without that folder.")
    return cpu_machine(seen, facts)


RULES = (
    Rule(
        "driver-version-mismatch",
        "The two parts of the NVIDIA driver have different versions",
        "The driver's kernel module and its library must have the same version. They differ if the driver was "
        "upgraded without a reboot, or if a container or `LD_LIBRARY_PATH` has another copy of libcuda.",
        "Reboot the machine. In a container, remove the `cuda-compat` libraries instead. If the error remains, "
        "uninstall every version of the driver except one.",
        link="driver",
        blocks=True,
        lifetime=Lifetime.PROCESS,
        broken="""
            kernel version ... does not match DSO version
            {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH|CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE}
            forward compatibility was attempted on non supported HW
            system has unsupported display driver / cuda driver combination
            cuInit: UNKNOWN ERROR ({803|804})
            Driver/library version mismatch
            NVRM: API mismatch
            cannot find working devices in this configuration
        """,
        clues="{libcuda|kernel} reported version is",
        explains=("no-device", "driver-init-failed", "driver-missing"),
        forecast=lambda facts: forecasts.no_listing("driver-version-mismatch", facts),
        refine=_compare_versions,
        remedy=remedies.for_mismatch,
        advise=advice.mismatch,
    ),
    Rule(
        "driver-missing",
        "The NVIDIA driver was not found",
        "TensorFlow could not load the driver (`libcuda.so.1`, `nvcuda.dll`), or it loaded the CUDA toolkit's empty "
        "stub instead. So it runs on the CPU. On a machine with no NVIDIA card, this is normal.",
        "Run `nvidia-smi`. If it fails, install the driver (for WSL, only in Windows). A container must be started "
        "with the GPU: `--gpus all` in Docker, `--device nvidia.com/gpu=all` in Podman, `--nv` in Apptainer. In Colab "
        "or Kaggle, choose a GPU runtime. If `LD_LIBRARY_PATH` has a `stubs` folder, remove it.",
        link="driver",
        blocks=True,
        lifetime=Lifetime.PROCESS,
        broken="""
            {Could not load dynamic library|Could not dlopen library|Couldn't open CUDA library} {libcuda.|nvcuda.dll}
            {libcuda.so.1|libcuda.so}: cannot open shared object file
            Could not find nvcuda.dll
            cuInit: UNKNOWN ERROR ({303|34|-1})
            {CUDA_ERROR_STUB_LIBRARY|CUDA driver is a stub library|CUDA_ERROR_SHARED_OBJECT_INIT_FAILED}
            kernel driver does not appear to be running on this host
            was unable to find libcuda.so DSO loaded into this program
            failed to find libcuda.so on this system
            NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver
            The NVIDIA Driver was not detected
            /proc/driver/nvidia/version does not exist
            ensure that you have a CUDA-capable GPU with the correct driver installed
            nvcuda.dll not found
            nvidia-container-cli ... {driver not loaded|libnvidia-ml.so.1|driver error}
            could not select device driver ... capabilities: [[gpu]]
            cuInit(0) failed: Unknown CUDA error {303|34}
            libcuda.so: NOT_FOUND
        """,
        unless="Could not load library libcudnn",
        explains=("no-device", "driver-init-failed", "cuda-library-missing", "native-dll-load-failed"),
        forecast=lambda facts: forecasts.no_listing("driver-missing", facts),
        refine=_answers,
        remedy=remedies.for_missing,
        advise=advice.missing,
    ),
    Rule(
        "driver-init-failed",
        "The NVIDIA driver is installed but does not start",
        "CUDA could not start. This often happens after the machine has been suspended. Other reasons are that "
        "`nvidia_uvm` is not loaded, that Fabric Manager is not running (error 802), or that another process has "
        "reserved the card.",
        "Close every program that uses the GPU. Then run `sudo modprobe -r nvidia_uvm && sudo modprobe nvidia_uvm` in "
        "a terminal, or reboot. Without administrator rights, try `nvidia-modprobe -u -c=0`. For error 802, start the "
        "`nvidia-fabricmanager` service. If the card is reserved, choose another with `CUDA_VISIBLE_DEVICES`. In WSL, "
        "update the Windows driver and run `wsl --shutdown`.",
        link="driver",
        blocks=True,
        lifetime=Lifetime.PROCESS,
        broken="""
            cuInit: {CUDA_ERROR_UNKNOWN|CUDA_ERROR_NOT_FOUND|CUDA_ERROR_OPERATING_SYSTEM|CUDA_ERROR_OUT_OF_MEMORY}
            cuInit: UNKNOWN ERROR ({999|802|304|500})
            {CUDA_ERROR_SYSTEM_NOT_READY|system not yet initialized|CUDA_ERROR_DEVICE_UNAVAILABLE}
            {device(s) is/are|devices are} busy or unavailable
            cuDevicePrimaryCtxRetain: {CUDA_ERROR_INVALID_DEVICE|CUDA_ERROR_UNKNOWN}
            {cudaGetDevice() failed.|initialization on GPU ... failed.} Status: unknown error
            could not insert nvidia ... uvm
            cuDevicePrimaryCtxRetain: CUDA_ERROR_{NOT_PERMITTED|OPERATING_SYSTEM|NOT_SUPPORTED}
            cuInit(0) failed: CUDA_ERROR_{UNKNOWN|NOT_FOUND|OPERATING_SYSTEM|OUT_OF_MEMORY}
        """,
        symptoms="""
            failed call to cuInit
            Failed to get device properties, error code
            {no supported devices found for platform CUDA|unable to create StreamExecutor for CUDA}
        """,
        forecast=forecasts.will_not_start,
        refine=_did_not_start,
        remedy=remedies.for_failed_start,
        advise=advice.failed_start,
    ),
    Rule(
        "driver-slow",
        "The NVIDIA driver is slow to answer",
        "It did not answer in time. A working driver can be slow to start idle cards, so this may not be a fault.",
        "Run `%tfcheck verify`, which waits longer. If the driver still does not answer, it is stuck, and the machine "
        "needs a reboot.",
        link="driver",
        forecast=forecasts.slow,
        remedy=remedies.for_slow,
    ),
    Rule(
        "no-device",
        "CUDA finds no GPU",
        "The driver works, but it gave this process no GPU. The job or the container may have none, or "
        "`CUDA_VISIBLE_DEVICES` may hide it. A card in MIG mode also cannot be used until it has an instance.",
        "Where the program runs, check that `nvidia-smi` lists a GPU and that `CUDA_VISIBLE_DEVICES` does not hide "
        "it. If there is none, ask for one: `--gres=gpu:1` in Slurm, `num_gpus=1` in Ray, `--gpus all` in Docker, "
        "`--nv` in Apptainer, `nvidia.com/gpu: 1` in Kubernetes, or a GPU runtime in Colab.",
        link="gpu",
        blocks=True,
        lifetime=Lifetime.PROCESS,
        broken="""
            {CUDA_ERROR_NO_DEVICE|cudaErrorNoDevice|no CUDA-capable device is detected}
            cuInit: UNKNOWN ERROR (100)
            no NVIDIA GPU device is present
        """,
        symptoms="""
            No GPU devices available on machine
            No visible GPU devices
        """,
        forecast=lambda facts: forecasts.no_listing("no-device", facts),
        refine=cpu_machine,
        remedy=remedies.for_no_device,
        advise=advice.no_device,
    ),
    Rule(
        "driver-too-old",
        "The NVIDIA driver is older than this TensorFlow's CUDA",
        f"CUDA 11 needs driver {FIRST_DRIVER[11]} or later, CUDA 12 needs {FIRST_DRIVER[12]}, and CUDA 13 needs "
        f"{FIRST_DRIVER[13]}. A driver for an earlier minor version of the same CUDA works, but XLA then compiles "
        "more slowly. Another cuDNN will not help.",
        "Update the driver (for WSL, in Windows). If you cannot, run `nvidia-smi`, which shows the newest CUDA that "
        f"the driver supports. If that is CUDA 11, {newest_for((8, 0), cuda=11)} works with your driver, and "
        "`%tfcheck recommend` gives the command to install it.",
        link="driver",
        lifetime=Lifetime.PROCESS,
        broken="""
            CUDA driver version is insufficient for CUDA runtime version
            {cudaErrorInsufficientDriver|CUDA_ERROR_INSUFFICIENT_DRIVER|CUDA_ERROR_UNSUPPORTED_PTX_VERSION}
            {cudaErrorCallRequiresNewerDriver|API call is not supported in the installed CUDA driver}
            the provided PTX was compiled with an unsupported toolchain
            cuLinkAddData fails. This is usually caused by stale driver version
            update your CUDA driver to a version
            unsatisfied condition: cuda>=
        """,
        degraded="""
            The NVIDIA driver's CUDA version is ... which is older than the {ptxas|PTX compiler}
            Invoking the PTX->SASS JIT from driver version
            XLA is disabling parallel compilation, which may slow down compilation
        """,
        forecast=forecasts.too_old,
        remedy=remedies.for_too_old,
        advise=advice.too_old,
    ),
)
