"""Next steps for a run that fails after it has started."""

from __future__ import annotations

from ..base import Evidence, NextStep
from ..wording import pip
from .tailoring import is_jax, is_windows, wheel


def nccl(seen: Evidence) -> NextStep | None:
    machine = seen.machine
    if is_windows(machine):
        steps = "Pass `cross_device_ops=tf.distribute.HierarchicalCopyAllReduce()` to the strategy."
        return NextStep(steps, detail="`MirroredStrategy` uses NCCL by default, and Windows builds do not have it.")
    if not is_jax(machine):
        return None
    steps = (
        f"Run {pip(wheel('nccl', machine), upgrade=True)}. If the error remains, set `NCCL_P2P_DISABLE=1`. In a "
        "container, also allow more shared memory (`--shm-size=1g` in Docker). With `NCCL_DEBUG=INFO` set, NCCL "
        "prints the reason."
    )
    detail = (
        "NCCL fails if there is too little shared memory, if the GPUs cannot reach each other directly "
        "(peer-to-peer), or if it is too old for the card."
    )
    return NextStep(steps, detail=detail)


def crash(seen: Evidence) -> NextStep | None:
    """A kernel has the last lines of its predecessor, and says more."""
    if not seen.context.text or is_windows(seen.machine):
        return None
    if seen.says(r"killed|\b137\b"):
        steps = (
            'Check whether the RAM ran out: watch it while you repeat the run, or look for "Killed process" in the '
            "output of `dmesg`. If it did, use smaller batches, or give the job, the container or WSL more memory."
        )
        return NextStep(
            steps,
            detail="When a process is killed with no message, the usual reason is that the system ran out of RAM.",
        )
    steps = (
        "Run the code as a script with `python -X faulthandler`, which shows where it crashes. If that is in an "
        "import, change the order of the imports. In a notebook with tfnbcheck loaded, the next kernel shows the last "
        "lines that were printed before the crash."
    )
    return NextStep(steps, detail="Compiled code crashed. Jupyter usually loses the last lines that such code printed.")
