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
        f"Run {pip(wheel('nccl', machine), upgrade=True)}. If it stays, set `NCCL_P2P_DISABLE=1`, and give a container "
        "more shared memory (`--shm-size=1g` in Docker). `NCCL_DEBUG=INFO` shows the reason."
    )
    detail = "It fails when shared memory is short, peer-to-peer access is broken, or it is older than the card."
    return NextStep(steps, detail=detail)


def crash(seen: Evidence) -> NextStep | None:
    """A kernel has the last lines of its predecessor, and says more."""
    if not seen.context.text or is_windows(seen.machine):
        return None
    if seen.says(r"killed|\b137\b"):
        steps = (
            'Watch RAM while you repeat the run, or look for "Killed process" in `dmesg`. If it runs out, use smaller '
            "batches, or give the job, the container or WSL more memory."
        )
        return NextStep(steps, detail="A kill with no message is most often the system running out of RAM.")
    steps = (
        "Run it again in a terminal with `python -X faulthandler`, which shows where it dies. If that is in an import, "
        "change the order of the imports. With tfnbcheck loaded, the next kernel shows the last native lines."
    )
    return NextStep(steps, detail="Native code crashed. A stock kernel loses the last lines that it printed.")
