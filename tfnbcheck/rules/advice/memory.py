"""Next steps for memory. None means that the rule's own steps, which are TensorFlow's, fit."""

from __future__ import annotations

from ...frameworks.names import PYTORCH
from ..base import Evidence, NextStep
from .tailoring import is_jax, with_cuda

_ENOUGH = 1 << 30  # bytes. cuDNN and cuBLAS start in a third of this


def has_free_memory(seen: Evidence) -> bool:
    free = seen.says(r"Memory usage: (\d{1,15}) bytes free")
    return free is not None and int(free[1]) >= _ENOUGH


def at_start(seen: Evidence) -> NextStep | None:
    if not is_jax(seen.machine):
        return None
    detail = (
        "cuDNN, cuBLAS or the CUDA context could not start. By default JAX takes three quarters of the card at once, "
        "so a second process, or TensorFlow or PyTorch in the same one, leaves them nothing."
    )
    steps = (
        "Set `XLA_PYTHON_CLIENT_PREALLOCATE=false` before Python starts, and end other processes that hold the GPU "
        "(`nvidia-smi` lists them). If the card has free memory, the libraries do not fit: run "
        f"{with_cuda(seen.machine)}."
    )
    return NextStep(steps, detail=detail)


def on_the_gpu(seen: Evidence) -> NextStep | None:
    if seen.machine.framework in ("", PYTORCH):
        steps = (
            "Lower the batch size, or use mixed precision. End other processes that hold the GPU (`nvidia-smi` "
            "lists them)."
        )
        return NextStep(
            steps, detail="An allocation on the GPU failed. If the run went on, it only took a slower algorithm."
        )
    if not is_jax(seen.machine):
        return None
    steps = (
        "Lower the batch size or the size of the input. JAX takes only three quarters of the card: set "
        "`XLA_PYTHON_CLIENT_MEM_FRACTION=0.95` to give it more, or `XLA_PYTHON_CLIENT_PREALLOCATE=false` if another "
        "process or framework shares the card. If one step needs more than the card has, use a larger card or "
        "unified memory (`TF_FORCE_UNIFIED_MEMORY=1`, with a fraction above 1)."
    )
    return NextStep(steps, detail="JAX could not allocate an array on the GPU.")


def on_the_host(seen: Evidence) -> NextStep | None:
    if seen.shows("slurm|srun|oom_kill"):
        steps = "Ask Slurm for more memory, such as with `--mem=64G`, or hold less data in memory at one time."
        detail = "This is ordinary memory, not the GPU's. The job went over the amount that it had asked for."
        return NextStep(steps, "The job ran out of RAM, and the scheduler killed it", detail)
    if seen.says("paging file"):
        return NextStep("Make the Windows paging file larger, or start fewer worker processes.")
    if is_jax(seen.machine):
        return NextStep("Use smaller batches or inputs, or give the job, the container or WSL more RAM.")
    return None
