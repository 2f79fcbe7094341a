"""The system refuses to start another thread."""

from __future__ import annotations

from .advice.tailoring import is_jax
from .base import Evidence, NextStep, Rule


def _for_jax(seen: Evidence) -> NextStep | None:
    if not is_jax(seen.machine):
        return None
    return NextStep(
        "Give the process fewer cores, for example by starting Python with `taskset -c 0-7`, and set "
        "`OMP_NUM_THREADS=1` and `OPENBLAS_NUM_THREADS=1` before it starts. Or raise the limit on threads, with "
        "`ulimit -u`, or with `--pids-limit` in Docker."
    )


RULES = (
    Rule(
        "thread-limit",
        "The system did not allow another thread",
        "The program starts several threads for each core of the machine. On a large shared machine or in a "
        "container, that can be more threads than one user or job is allowed to have.",
        "Before Python starts, set `TF_NUM_INTEROP_THREADS=2`, `TF_NUM_INTRAOP_THREADS=4` and `OMP_NUM_THREADS=4`. Or "
        "raise the limit on threads, with `ulimit -u`, or with `--pids-limit` in Docker.",
        broken="""
            creation via pthread_create() failed
            pthread_create failed
            {Thread creation failed: Resource temporarily unavailable|Can't create new thread|can't start new thread}
            OMP: Error #34: System unable to allocate necessary resources for OMP thread
            std::system_error ... what(): Resource temporarily unavailable
        """,
        explains=("kernel-crashed",),
        advise=_for_jax,
    ),
)
