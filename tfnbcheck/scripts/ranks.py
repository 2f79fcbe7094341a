"""Which of a job's parallel processes this is."""

from __future__ import annotations

import os

# The variable for the rank, and the one for how many there are. A launcher comes before the scheduler that it runs in.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PALS_RANKID", ""),
    ("SLURM_PROCID", "SLURM_NTASKS"),
    ("PMIX_RANK", ""),
)


def rank() -> int | None:
    """None for a process that runs alone."""
    env = os.environ
    # A batch script has Slurm's variables for the whole job, but is no step of it.
    is_batch_script = "SLURMD_NODENAME" in env and "SLURM_STEP_ID" not in env
    for name, size in _LAUNCHERS:
        if env.get(name, "").isdecimal() and not (name == "SLURM_PROCID" and is_batch_script):
            return None if env.get(size) == "1" else int(env[name])
    return None


def label() -> str:
    """Such as `rank 3 on node7`. Empty for a process that runs alone."""
    number = rank()
    if number is None:
        return ""
    import platform

    return f"rank {number} on {os.environ.get('SLURMD_NODENAME') or platform.node()}"
