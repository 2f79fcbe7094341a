"""How far TensorFlow has come in this process, read without moving it any further."""

from __future__ import annotations

import os
import sys
from typing import Any, Mapping

from ..model import Process, Stage
from . import files
from .loader import LOADER

_MODULES = ("numpy", "google.protobuf", "keras", "torch")


def starting_environment() -> dict[str, str]:
    """The variables that this process was started with, which are the ones that the loader obeys."""
    entries = [entry.partition("=") for entry in files.read("/proc/self/environ").split("\0")]
    return {name: value for name, equals, value in entries if equals} or dict(os.environ)


def _peek(module: str, name: str) -> Any:
    """A module's own global. Attribute access could set off one of TensorFlow's lazy imports."""
    return getattr(sys.modules.get(module), "__dict__", {}).get(name)


def python_stage() -> tuple[Stage, int | None]:
    """The stage as TensorFlow's Python side has it, and the number of GPUs that it has listed."""
    context = _peek("tensorflow.python.eager.context", "_context")
    devices = getattr(context, "_physical_devices", None)
    listed = None if devices is None else sum(device.device_type == "GPU" for device in devices)
    sessions = _peek("tensorflow.python.client.session", "_python_session_create_counter")
    if getattr(context, "_initialized", False) or (sessions and sessions.get_cell().value()):
        return Stage.RUNNING, listed
    if devices is not None:
        return Stage.LISTED, listed
    # A failed import leaves its submodules, and all that they loaded, behind.
    imported = "tensorflow" in sys.modules or "tensorflow.python.pywrap_tfe" in sys.modules
    return Stage.IMPORTED if imported else Stage.FRESH, None


def read(loaded: Mapping[str, str], starting_env: Mapping[str, str], watched: bool) -> Process:
    stage, listed = python_stage()
    order = list(loaded)
    bound = next((n for n, name in enumerate(order) if name.startswith("_pywrap_tfe.")), None)
    # `tf.test.is_gpu_available()` lists devices without telling the Python side. It does load the driver.
    if stage == Stage.IMPORTED and LOADER.driver in loaded:
        stage = Stage.LISTED
    return Process(
        sys.executable,
        sys.prefix,
        "{}.{}.{}".format(*sys.version_info),
        stage,
        listed,
        cudart_missed=bound is not None and not any("cudart" in name for name in order[:bound]),
        driver_touched=LOADER.driver in loaded,
        watched=watched and os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3",
        modules=frozenset(name for name in _MODULES if name in sys.modules),
        env=os.environ.copy(),
        starting_env=starting_env,
    )
