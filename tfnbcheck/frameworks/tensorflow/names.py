"""What TensorFlow is called. Every kernel that has a remembered fix imports this, so it imports nothing."""

NAME = "TensorFlow"
MODULE = "tensorflow"
_BUILDS = ("", "-cpu", "-gpu", "-intel", "-macos", "-rocm", "-aarch64", "-cpu-aws")
DISTRIBUTIONS = tuple(name + build for name in ("tensorflow", "tf-nightly") for build in _BUILDS)
LOGGER = "tensorflow"
VERBOSE_VARIABLES = ("TF_CPP_MAX_VLOG_LEVEL", "TF_CPP_MIN_VLOG_LEVEL", "TF_CPP_VMODULE")  # they turn its logging up
