"""A cached environment with packages that share a kernel's signals and descriptors. It has no TensorFlow."""

from environments import environment


def neighbours():
    return environment("neighbours", None, ["jpype1", "wasmtime", "joblib", "numpy"])
