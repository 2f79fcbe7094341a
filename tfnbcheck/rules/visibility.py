"""The card works, but this TensorFlow or this process is not allowed to see it."""

from __future__ import annotations

from typing import Iterator

from ..model.facts import Deadline, Facts
from ..model.fixes import Fix
from ..model.machine import CudaStatus
from ..model.messages import Lifetime
from .advice import driver as advice
from .architecture import is_ignored
from .base import Evidence, Note, Rule
from .foreseen.base import set_in_notebook
from .occupancy import VARIABLE
from .overlap import overlapping, reinstall
from .recommendation import working_release
from .shared import awaits_gpu, cpu_machine, no_gpu, set_variable, wants_cuda

_SCHEDULERS = (
    "SLURM_JOB_ID",
    "SLURM_JOBID",
    "PBS_JOBID",
    "LSB_JOBID",
    "JOB_ID",
    "_CONDOR_SLOT",
    "RAY_JOB_ID",
    "RAY_RAYLET_PID",
    "KUBERNETES_SERVICE_HOST",
    "NVIDIA_VISIBLE_DEVICES",
)


def _cpu_build(facts: Facts) -> Note | None:
    tf = facts.install
    if tf is None or tf.build != "cpu" or not facts.has_card or "tensorflow-directml-plugin" in facts.packages:
        return None
    if is_ignored(facts):  # no build would use that card
        return None
    if facts.system.os == "windows" and tf.release >= (2, 11):
        why = "From 2.11, TensorFlow for native Windows has no GPU support."
    elif owners := overlapping(facts):
        why = f"{' and '.join(owner.name for owner in owners)} share one folder, and the CPU-only files came last."
    else:
        why = f"The installed package, {tf.package.name} {tf.version}, was built without GPU support."
    return Note("broken", no_gpu(facts), f"{why} Installing CUDA will not help.")


def _gpu_build(facts: Facts) -> Iterator[Fix]:
    tf = facts.install
    if tf is None or tf.build != "cpu":
        return
    other = working_release(facts)
    if facts.system.os == "windows" and tf.release >= (2, 11):
        yield Fix("use-wsl", "Use WSL2, or TensorFlow 2.10", steps=advice.WINDOWS)
        yield from [other.fix] if other else []
    elif tf.package.installer == "conda":
        command = f'%conda install -c conda-forge "tensorflow={tf.version}=cuda*"'
        yield Fix(
            "conda-cuda-build",
            "Install conda's CUDA build",
            steps="Run this, then restart the kernel.",
            commands=(command,),
        )
    elif other and not overlapping(facts):
        yield other.fix
    elif facts.system.machine == "x86_64" or facts.system.os == "windows":
        yield reinstall(facts, tf.version)
    else:
        yield Fix(
            "nvidia-build",
            "Use NVIDIA's build",
            steps="PyPI has no GPU build for this processor. Use NVIDIA's container.",
        )


def _is_cpu_build(seen: Evidence, facts: Facts | None) -> Note | None:
    """A build for the GPU gives the same errors for a device that does not exist, such as `/GPU:7`."""
    if seen.says("Falling back") and seen.shows("plugin configuration error|backend failed to init|call to cuInit"):
        return Note("harmless", "JAX went on with the CPU", "It says so after any failure to start the GPU.")
    if seen.severity is None:  # on Windows, a build that can use a GPU says which library it lacks
        is_silent = facts is None and seen.shows(r"port\.cc:1[15]3") and not seen.shows("dso_loader")
        return Note("broken") if is_silent and seen.machine.system.os == "windows" else None
    if facts and facts.install and facts.install.build != "cpu":
        return Note("harmless", "A device was asked for that is not there", "This build does support GPUs.")
    return cpu_machine(seen, facts)


def _hidden(facts: Facts) -> Note | None:
    if not awaits_gpu(facts) or not facts.driver.hidden:
        return None
    value = facts.process.env.get(VARIABLE, "")
    setting = f'`{VARIABLE}="{value}"`'
    if value.strip() == "-1" or not (value.strip() or _scheduled(facts)):
        title = f"{facts.release_name} runs on the CPU because {VARIABLE} hides the GPU"
        return Note("broken", title, f"{setting} hides every GPU. People usually set this on purpose.", quiet=True)
    valid = ", ".join(str(gpu.index) for gpu in facts.driver.gpus) or "0"
    detail = f"{setting} selects no GPU. The valid numbers here are: {valid}, each at most once and without quotes."
    if any(gpu.mig_instances for gpu in facts.driver.gpus):
        detail += " To choose a MIG instance, give its name, which starts with `MIG-`; `nvidia-smi -L` lists them."
    return Note("broken", no_gpu(facts), detail)


def _scheduled(facts: Facts) -> bool:
    """Whether the value came from whoever hands out the GPUs."""
    return not set_in_notebook(facts, VARIABLE) and any(name in facts.process.env for name in _SCHEDULERS)


def _unhide(facts: Facts) -> Iterator[Fix]:
    if not facts.driver.hidden:
        return
    # The first cuInit reads the variable for good, whoever calls it: `torch.cuda.is_available()` does.
    deadline = Deadline.DRIVER_START
    if _scheduled(facts):
        steps = "A scheduler or container gave this process its GPUs. Ask it for one, such as with `--gres=gpu:1`."
        yield Fix("ask-for-gpu", "Ask for a GPU", steps=steps)
    elif not set_in_notebook(facts, VARIABLE):
        yield Fix("show-gpus", f"Unset {VARIABLE}", (set_variable(facts, VARIABLE, None),), deadline, "choice")
    else:
        if not facts.has_passed(deadline):  # after a restart, the same line would set it again
            change = set_variable(facts, VARIABLE, facts.process.starting_env.get(VARIABLE))
            yield Fix("restore-gpus", f"Put {VARIABLE} back as it was", (change,), deadline, "choice")
        steps = f"Your own code sets `{VARIABLE}`. Change that line, and restart the kernel."
        yield Fix("correct-line", "Correct the line that sets it", steps=steps)


def _is_ready(facts: Facts) -> bool:
    """Whether a new process would get the GPU."""
    nvml = facts.library("nvml")
    if facts.faults or is_ignored(facts) or (nvml and nvml.needed and facts.driver.nvml):
        return False
    return facts.driver.init == CudaStatus.SUCCESS and all(library.ok for library in facts.libraries if library.needed)


def _too_late(facts: Facts) -> Note | None:
    has_missed_it = facts.process.cudart_missed or facts.process.listed == 0
    if wants_cuda(facts) and has_missed_it and _is_ready(facts):
        return Note("broken", f"{no_gpu(facts)} until the kernel restarts")
    return None


RULES = (
    Rule(
        "restart-needed",
        "TensorFlow needs a new process",
        "Everything that it needs is in place now, but was not when TensorFlow looked, and it looks only once.",
        "Restart the kernel, and make any change to libraries or `CUDA_VISIBLE_DEVICES` before importing TensorFlow.",
        blocks=True,
        explains=("gpu-hidden", "no-device", "driver-missing", "driver-init-failed", "cuda-library-missing"),
        forecast=_too_late,
    ),
    Rule(
        "config-after-init",
        "Devices were configured too late",
        "Visible devices, memory growth and thread counts cannot change after the first operation, which has run.",
        "Restart the kernel, and make the `tf.config` call right after `import tensorflow`, before any tensor or model "
        "exists. Importing another package can also run an operation.",
        broken="""
            cannot be modified after {being initialized|initialization}
            TensorFlow device ... is being mapped to multiple {CUDA|} devices
            Collective ops must be configured at program startup
        """,
    ),
    Rule(
        "cpu-only-build",
        "This TensorFlow was built without GPU support",
        "`tensorflow-cpu`, and every release for native Windows from 2.11, cannot use an NVIDIA GPU. Installing CUDA "
        "will not help.",
        f'On Linux, uninstall it and run `%pip install "tensorflow[and-cuda]"`. On Windows: {advice.WINDOWS}',
        blocks=True,
        broken="""
            GPU support is not available on native Windows
            TensorFlow was not compiled with CUDA
            Even if CUDA/cuDNN are installed, GPU will not be used
            Please use WSL2 or the TensorFlow-DirectML plugin
        """,
        symptoms="""
            {assigned to|assign a device ... /device:GPU} ... but available devices are
            Could not satisfy explicit device specification ... no devices matching
            No OpKernel was registered to support Op CudnnRNN
            {Built with CUDA|is_built_with_cuda|is_built_with_cuda()|is_cuda_build}{:|=|,|?} False
            KeyError: cuda_version
            {TensorFlow|TF} built with {CUDA|GPU support|CUDA support}{?:|?|:} False
            Built with {GPU|GPU support|CUDA support}{?:|?|:} False
            {Unknown backend|Unknown backend:} {gpu|cuda}$
            Backend cuda is not in the list of known backends
        """,
        degraded="""
            but a CUDA-enabled jaxlib is not installed
            No GPU/TPU found, falling back to CPU
            Unable to initialize backend {cuda|gpu}: module jaxlib.xla_extension has no attribute GpuAllocatorConfig
            Unable to initialize backend {cuda|gpu}: NOT_FOUND: Could not find registered platform
        """,
        clues="{Num GPUs Available|Num GPUs|Number of GPUs available|GPUs available}: {0|[]}",
        forecast=_cpu_build,
        refine=_is_cpu_build,
        remedy=_gpu_build,
        advise=advice.cpu_build,
    ),
    Rule(
        "gpu-hidden",
        "CUDA_VISIBLE_DEVICES hides the GPU",
        "The variable is empty, is -1, or names no GPU that exists, so CUDA shows TensorFlow none.",
        "Unset it, or set it to a GPU's number such as `0`, before TensorFlow lists devices. If a scheduler set it, "
        "ask the scheduler for a GPU.",
        link="gpu",
        blocks=True,
        lifetime=Lifetime.PROCESS,
        broken="""
            this hides all GPUs from CUDA
            CUDA_VISIBLE_DEVICES is set to {-1|an empty string}
            env: CUDA_VISIBLE_DEVICES={-1|NoDevFiles}
            failed call to cuInit ... {CUDA_ERROR_INVALID_DEVICE|UNKNOWN ERROR (101)}
        """,
        explains=("no-device", "driver-init-failed"),
        forecast=_hidden,
        refine=cpu_machine,
        remedy=_unhide,
    ),
)
