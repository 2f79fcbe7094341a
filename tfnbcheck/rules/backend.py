"""Keras cannot import the back end that it was told to use."""

from __future__ import annotations

from .base import Evidence, NextStep, Rule, saved_only
from .structure import KERAS_BACKEND
from .wording import pip

_CHOOSE = "set `KERAS_BACKEND` to `tensorflow`, `jax` or `torch` before Keras is imported"
_FILE = "If that variable is not set, Keras takes the name from `~/.keras/keras.json`. The default is TensorFlow."


def choose_or_install(seen: Evidence) -> NextStep:
    absent = seen.says(r"No module named\W{1,3}(tensorflow|jax|torch|openvino)\b")
    if seen.says("backend is not installed"):
        return NextStep(f"Install the package that the message names, or {_CHOOSE}. {_FILE}")
    if not absent:
        return NextStep(f"Correct the name of the back end: {_CHOOSE}. {_FILE}", "Keras does not know this back end")
    name = absent[1].lower()
    steps = f"Run {pip(name)}. To use another back end that is installed, {_CHOOSE}. {_FILE}"
    return NextStep(steps, f"Keras's back end, {name}, is not installed")


RULES = (
    Rule(
        KERAS_BACKEND,
        "Keras cannot use its back end",
        "Keras 3 needs TensorFlow, JAX or PyTorch to compute. That package is called its back end, and it is not "
        "installed together with Keras.",
        f"Install the back end, or {_CHOOSE}. {_FILE}",
        blocks=True,
        reads=saved_only,
        broken="""
            Unable to import backend
            ValueError: Unsupported backend :
            backend is not installed. You can install it via pip install keras-
        """,
        explains=("tensorflow-missing",),
        advise=choose_or_install,
    ),
)
