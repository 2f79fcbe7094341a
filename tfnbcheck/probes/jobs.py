"""What a scheduler says of this process, in the variables that it was started with."""

from __future__ import annotations

import os
import re
from typing import Mapping

from ..model.machine import Job
from . import files

_NAMES_A_GPU = r"(?:\d|GPU-|MIG-).*"
_COUNTS_GPUS = r"[1-9]\d*"
# For each scheduler: the variable that shows a job, the command that submits one, and what shows that it has a GPU.
# Images set NVIDIA_VISIBLE_DEVICES=all for every pod, so only a device plug-in's own values count.
_SCHEDULERS = (
    (
        "Slurm",
        "SLURM_JOB_ID",
        "sbatch",
        {"SLURM_STEP_GPUS": _NAMES_A_GPU, "SLURM_JOB_GPUS": _NAMES_A_GPU, "SLURM_GPUS_ON_NODE": _COUNTS_GPUS},
    ),
    (
        "PBS",
        "PBS_JOBID",
        "qsub",
        {"PBS_NGPUS": _COUNTS_GPUS, "PBS_GPUFILE": ".+", "CUDA_VISIBLE_DEVICES": _NAMES_A_GPU},
    ),
    ("LSF", "LSB_JOBID", "bsub", {"CUDA_VISIBLE_DEVICES_ORIG": _NAMES_A_GPU, "CUDA_VISIBLE_DEVICES": _NAMES_A_GPU}),
    (
        "Kubernetes",
        "KUBERNETES_SERVICE_HOST",
        "",
        {"NVIDIA_VISIBLE_DEVICES": rf"{_NAMES_A_GPU}|/var/run/nvidia-container-devices"},
    ),
)


def _grant(env: Mapping[str, str], signs: Mapping[str, str], is_job: bool) -> str:
    for name, pattern in signs.items():
        counts = is_job or not name.endswith("_VISIBLE_DEVICES")  # outside a job, anyone may have set those
        value = env.get(name, "")
        if name == "PBS_GPUFILE" and value:  # Torque lists one GPU a line there
            value = files.read(value, limit=100).partition("\n")[0]
        if counts and re.fullmatch(pattern, value):
            return name
    return ""


def _is_on_path(program: str, env: Mapping[str, str]) -> bool:
    return any(os.path.isfile(os.path.join(folder, program)) for folder in env.get("PATH", "").split(os.pathsep))


def read(env: Mapping[str, str]) -> Job | None:
    """None on a machine that has no scheduler."""
    for scheduler, variable, _, signs in _SCHEDULERS:
        if grant := _grant(env, signs, variable in env):
            return Job(scheduler, grant)
    # `salloc` starts a shell on the login node that has the job's id, and not the name of a node.
    is_on_node = "SLURMD_NODENAME" in env or "PBS_JOBID" in env or "LSB_JOBID" in env
    for scheduler, _, program, _ in _SCHEDULERS:
        if program and not is_on_node and _is_on_path(program, env):
            return Job(scheduler, is_login_node=True)
    return None
