"""What a scheduler has promised, against what this node has."""

from __future__ import annotations

from typing import Iterator

from ..model.facts import Facts
from ..model.fixes import Fix
from .base import Note, Rule

GPU_NOT_THERE, LOGIN_NODE = "granted-gpu-missing", "login-node"
_ON_A_GPU_NODE = {
    "Slurm": "run `srun --gres=gpu:1 tfnbcheck check --require-gpu`",
    "PBS": "run `tfnbcheck check --require-gpu` in a job that asks for a GPU",
    "LSF": 'run `bsub -I -gpu "num=1" tfnbcheck check --require-gpu`',
}


def _is_not_there(facts: Facts) -> Note | None:
    """With a card in sight, the rules for the driver and the libraries say what keeps it from being used."""
    job, install = facts.job, facts.install
    if job is None or not job.grant or facts.has_card or facts.faults or facts.process.listed:
        return None
    if install and install.build in ("rocm", "other"):  # the scheduler's variables are the same for other makers' GPUs
        return None
    title = f"{job.scheduler} gave this job a GPU, but there is none here"
    detail = (
        f"`{job.grant}` says that the job has a GPU. This process finds no NVIDIA card and no working driver, so "
        f"{facts.framework} runs on the CPU."
    )
    return Note("broken", title, detail)


def _get_the_gpu(facts: Facts) -> Iterator[Fix]:
    container = facts.system.container
    if facts.job and facts.job.scheduler == "Kubernetes":
        steps = (
            "Check that the pod has a limit for `nvidia.com/gpu`, and NVIDIA's runtime, such as with "
            "`runtimeClassName: nvidia`. If it has both, send the node's name to your administrator."
        )
    elif container == "apptainer":
        steps = "Start the container with `--nv`, which passes the GPU and its driver in."
    elif container in ("docker", "podman"):
        steps = "Pass the GPU into the container: `--gpus all` for Docker, `--device nvidia.com/gpu=all` for Podman."
    else:
        return
    yield Fix("pass-gpu-in", "Give the container the GPU", steps=steps)


def _holds_only_here(facts: Facts) -> Note | None:
    """A node that has a working GPU may be a workstation that also submits jobs, and the answer is still its own."""
    if facts.job is None or not facts.job.is_login_node:
        return None
    detail = (
        "This looks like a login node. The nodes that run your jobs have their own GPUs and driver. To check one, "
        f"{_ON_A_GPU_NODE[facts.job.scheduler]}."
    )
    return Note("harmless", detail=detail, quiet=True)


RULES = (
    Rule(
        GPU_NOT_THERE,
        "The job was given a GPU, but there is none here",
        "The scheduler's variables say that this job has a GPU, but no NVIDIA card and no working driver is found.",
        "Run `nvidia-smi` in the same job. If it fails too, the node is at fault: send its name to your administrator, "
        "and submit the job again. If it works, load the cluster's CUDA or driver module before you start Python.",
        link="gpu",
        blocks=True,
        forecast=_is_not_there,
        remedy=_get_the_gpu,
    ),
    Rule(
        LOGIN_NODE,
        "This answer holds for this node only",
        "This machine submits jobs to a scheduler, and is not running one. Other nodes have their own GPUs and driver.",
        "Run `tfnbcheck check --require-gpu` in a job that asks for a GPU.",
        link="none",
        forecast=_holds_only_here,
    ),
)
