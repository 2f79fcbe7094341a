"""What TensorFlow is called. Every kernel that has a remembered fix imports this, so it imports only `os`."""

import os

NAME = "TensorFlow"
MODULE = "tensorflow"
_BUILDS = ("", "-cpu", "-gpu", "-intel", "-macos", "-rocm", "-aarch64", "-cpu-aws")
DISTRIBUTIONS = tuple(name + build for name in ("tensorflow", "tf-nightly") for build in _BUILDS)
LEGACY_KERAS_VARIABLE = "TF_USE_LEGACY_KERAS"
LOGGER = "tensorflow"
_VERBOSE_VARIABLES = ("TF_CPP_MAX_VLOG_LEVEL", "TF_CPP_MIN_VLOG_LEVEL", "TF_CPP_VMODULE")


def is_verbose() -> bool:
    """Whether its logging has been turned up on purpose. That is not folded."""
    return any(os.environ.get(name, "0") not in ("", "0") for name in _VERBOSE_VARIABLES)
