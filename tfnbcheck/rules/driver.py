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
from .shared import cpu_machine


def _did_not_start(seen: Evidence, facts: Facts | None) -> Note | None:
    if facts and (note := forecasts.locked(facts, held_by_others(facts, is_locked))):
        return note._replace(severity=seen.severity)
    return cpu_machine(seen, facts)


def _compare_versions(seen: Evidence, facts: Facts | None) -> Note | None:
    library, module = (re.search(rf"{name}reportedversionis:(\d+\.\d+)", seen.flat) for name in ("libcuda", "kernel"))
    if not library or not module or numbers(library[1]) == numbers(module[1]):
        return None
    detail = f"The kernel module is {module[1]} and the library is {library[1]}, so CUDA does not start."
    return Note("broken", detail=detail)


def _answers(seen: Evidence, facts: Facts | None) -> Note | None:
    """After any failed cuInit, TensorFlow looks for /proc/driver/nvidia, which WSL and some containers never have."""
    if facts and facts.driver.gpus and all("/proc/driver/nvidia" in line for line in seen.text.splitlines()):
        return Note("harmless", "No /proc/driver/nvidia", "The driver answers all the same.")
    return cpu_machine(seen, facts)


RULES = (
    Rule(
        "driver-version-mismatch",
        "The driver's kernel module and library differ in version",
        "The driver was upgraded without a reboot, or a container or `LD_LIBRARY_PATH` brings a libcuda of its own.",
        "Reboot. In a container, remove the `cuda-compat` libraries. If it persists, remove all but one "
        "driver version.",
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
        "The NVIDIA driver is not there",
        "TensorFlow could not load the driver (`libcuda.so.1`, `nvcuda.dll`), or got the toolkit's stub, so it runs on "
        "the CPU. On a machine with no NVIDIA card that is as it should be.",
        "Check that `nvidia-smi` works. If not, install the driver (for WSL, in Windows only). Start a container "
        "with the GPU: `--gpus all` in Docker, `--device nvidia.com/gpu=all` in Podman, `--nv` in Apptainer. In Colab "
        "or Kaggle, choose a GPU runtime. Take any `stubs` folder off `LD_LIBRARY_PATH`.",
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
        "CUDA could not initialise. That is common after a suspend, when `nvidia_uvm` is not loaded, when Fabric "
        "Manager is not running (802), or when the card is in exclusive mode and busy.",
        "Close all that uses the GPU and run `sudo modprobe -r nvidia_uvm && sudo modprobe nvidia_uvm`, or reboot. "
        "Without root, try `nvidia-modprobe -u -c=0`. For 802, start `nvidia-fabricmanager`. For a busy card, choose "
        "another with `CUDA_VISIBLE_DEVICES`. In WSL, update the Windows driver and run `wsl --shutdown`.",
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
        "It did not answer in time. A healthy driver can be slow to wake idle cards, so this alone is no fault.",
        "Run `%tfcheck verify`, which waits longer. If that gets no answer either, the driver is stuck and the machine "
        "needs a reboot.",
        link="driver",
        forecast=forecasts.slow,
        remedy=remedies.for_slow,
    ),
    Rule(
        "no-device",
        "CUDA finds no GPU",
        "The driver answered, but gave this process no device. The job or container may have none, or "
        "`CUDA_VISIBLE_DEVICES` may hide it. A card in MIG mode gives none until it has an instance.",
        "Check `nvidia-smi` and `CUDA_VISIBLE_DEVICES` where the program runs. Ask for a GPU: `--gres=gpu:1` in Slurm, "
        "`num_gpus=1` in Ray, `--gpus all` in Docker, `--nv` in Apptainer, `nvidia.com/gpu: 1` in Kubernetes, a GPU "
        "runtime in Colab.",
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
        "CUDA 11 needs driver 450 or later, CUDA 12 needs 525, and CUDA 13 needs 580. A driver that is only a minor "
        "version behind works, but XLA then compiles more slowly. Another cuDNN will not help.",
        "Update the driver (for WSL, in Windows). `nvidia-smi` shows the newest CUDA that the driver supports. If that "
        f"is 11, {newest_for((8, 0), cuda=11)} works with the driver as it is. "
        "`tfnbcheck recommend` gives the command.",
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
