"""Which framework this process is checked for."""

from __future__ import annotations

from .base import Framework
from .tensorflow.plugin import TensorFlow

_TENSORFLOW = TensorFlow()


def active() -> Framework:
    return _TENSORFLOW
