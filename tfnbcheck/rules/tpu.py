"""A TPU is asked for, and this build or this runtime cannot reach one."""

from __future__ import annotations

from .advice.tailoring import in_step, is_jax
from .base import Evidence, NextStep, Rule
from .wording import pip, pip_command

_TPU_WHEELS = "https://storage.googleapis.com/libtpu-tf-releases/index.html"


def _tpu_build(seen: Evidence) -> NextStep:
    if seen.says("in use|busy|lockfile"):
        steps = (
            "Stop the other program or notebook that uses the TPU. Only one process, and one framework, can use it at "
            "a time."
        )
        return NextStep(steps, "Another process holds the TPU")
    if is_jax(seen.machine) or seen.says("backend"):
        steps = f"On a TPU runtime, run {pip('jax[tpu]', upgrade=True)}. On any other machine, unset `JAX_PLATFORMS`."
        return NextStep(steps)
    return NextStep(
        "On a TPU runtime, replace `tensorflow` with its TPU build: "
        f"`{pip_command([in_step('tensorflow-tpu', seen.machine)], '-f', _TPU_WHEELS)}`. Then restart the kernel, and "
        'connect with `TPUClusterResolver(tpu="local")`.'
    )


RULES = (
    Rule(
        "tpu-unavailable",
        "The TPU cannot be used",
        "A TPU needs a special build of the framework. The machine must also have a TPU that no other process is "
        "using.",
        "Choose a TPU runtime, and install the TPU build: `tensorflow-tpu`, or `jax[tpu]`.",
        link="none",
        broken="""
            {No OpKernel was registered to support Op|Op type not registered} {ConfigureDistributedTPU|TPUReplicate*}
            Please provide a TPU Name to connect to
            {TPU not found in the cluster|No TPU devices found|TPU initialization failed}
            Failed to get global TPU topology
            The TPU is already in use by
            {libtpu.so|TPU} ... {already in use by process|multi-process lockfile}
            RuntimeError: {Unable to initialize backend|Backend|Unknown backend|Unknown backend:} tpu
            Unable to initialize backend tpu: ... set JAX_PLATFORMS
        """,
        degraded="A Google TPU may be present on this machine",
        unless="INFO: ... Unable to initialize backend",
        explains=("no-device", "driver-missing", "driver-init-failed", "cuda-library-missing"),
        advise=_tpu_build,
    ),
)
