"""Next steps for memory. None means that the rule's own steps, which are TensorFlow's, fit."""

from __future__ import annotations

from ...frameworks.names import PYTORCH
from ..base import Evidence, NextStep
from ..wording import env
from .tailoring import is_jax, with_cuda

_ENOUGH = 1 << 30  # bytes. cuDNN and cuBLAS start in a third of this


def has_free_memory(seen: Evidence) -> bool:
    free = seen.says(r"Memory usage: (\d{1,15}) bytes free")
    return free is not None and int(free[1]) >= _ENOUGH


def at_start(seen: Evidence) -> NextStep | None:
    if not is_jax(seen.machine):
        return None
    detail = (
        "CUDA, cuDNN or cuBLAS could not start. By default, JAX takes three quarters of the card's memory at once. If "
        "a second process uses the card, or TensorFlow or PyTorch runs in the same process, no memory is left for "
        "them."
    )
    steps = (
        f"Run {env('XLA_PYTHON_CLIENT_PREALLOCATE', 'false')} before JAX is imported, and stop other processes that "
        "use the GPU (`nvidia-smi` lists them). If the card has free memory, the libraries have the wrong versions. "
        f"In that case, run {with_cuda(seen.machine)}."
    )
    return NextStep(steps, detail=detail)


def on_the_gpu(seen: Evidence) -> NextStep | None:
    if seen.machine.framework in ("", PYTORCH):
        steps = (
            "Lower the batch size, or use mixed precision. Stop other processes that use the GPU (`nvidia-smi` lists "
            "them)."
        )
        return NextStep(
            steps,
            detail="A request for GPU memory was refused. If the program continued, it only used a slower method that "
            "needs less memory.",
        )
    if not is_jax(seen.machine):
        return None
    steps = (
        "Lower the batch size or the size of the input. By default, JAX takes only three quarters of the card's "
        "memory. To give it more, set `XLA_PYTHON_CLIENT_MEM_FRACTION=0.95`. If another process or framework also "
        "uses the card, set `XLA_PYTHON_CLIENT_PREALLOCATE=false`. If one step needs more memory than the card has, "
        "use a larger card, or let JAX use the RAM too (`TF_FORCE_UNIFIED_MEMORY=1`, with a fraction above 1)."
    )
    return NextStep(steps, detail="JAX could not allocate an array on the GPU.")


def on_the_host(seen: Evidence) -> NextStep | None:
    if seen.shows("slurm|srun|oom_kill"):
        steps = "Ask Slurm for more memory, for example with `--mem=64G`, or keep less data in memory at one time."
        detail = "This is about ordinary memory, not the GPU's. The job used more than it had asked for."
        return NextStep(steps, "The job ran out of RAM, and the scheduler killed it", detail)
    if seen.says("paging file"):
        return NextStep("Make the Windows paging file larger, or start fewer worker processes.")
    if is_jax(seen.machine):
        return NextStep("Use smaller batches or inputs, or give the job, the container or WSL more RAM.")
    return None
