"""CUDA's libraries and tools: the one table of what they are called."""

from __future__ import annotations

import re
from typing import Iterable, NamedTuple


class Part(NamedTuple):
    wheel: str  # NVIDIA's wheel is `nvidia-WHEEL-cuNN`
    needed: bool = True  # for a GPU to be listed
    has_code: bool = True  # for a range of cards. cuFFT builds its kernels as it runs, for any card


# In an order that is safe to load: each comes after those that it links to.
LIBRARIES = {
    "cudart": Part("cuda-runtime", has_code=False),
    "nvJitLink": Part("nvjitlink", has_code=False),
    "cublasLt": Part("cublas"),
    "cublas": Part("cublas"),
    "cufft": Part("cufft", has_code=False),
    "curand": Part("curand"),
    "cusparse": Part("cusparse"),
    "cusolver": Part("cusolver"),
    "cudnn": Part("cudnn"),
    "cupti": Part("cuda-cupti", needed=False, has_code=False),
    "zlibwapi": Part("", needed=False, has_code=False),  # cuDNN 8 for Windows loads it
}
# cuDNN's own parts, likewise in order: those of version 9, then those of version 8.
CUDNN_PARTS = (
    "graph",
    "ops",
    "cnn",
    "adv",
    "ops_infer",
    "ops_train",
    "cnn_infer",
    "cnn_train",
    "adv_infer",
    "adv_train",
)
CUDNN_ENGINES = ("heuristic", "engines_precompiled", "engines_runtime_compiled")
CUDNN_LATER_PARTS = ("engines_tensor_ir", "ext")  # only some releases have them
VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"  # the variable that chooses a process's GPUs
DRIVER_USERS = ("torch", "cupy", "numba.cuda", "pycuda", "cuda.bindings", "onnxruntime", "tensorrt")  # modules
CUDNN_WHEELS = {major: f"nvidia-cudnn-cu{major}" for major in (11, 12, 13)}  # for each major version of CUDA
NCCL_WHEEL = "nccl"
NVCC_WHEEL = "cuda-nvcc"  # it has ptxas and libdevice
# The version in each library's soname, for each major version of CUDA.
_SONAMES = {
    12: {"cudart": 12, "cublas": 12, "cublasLt": 12, "cupti": 12, "cufft": 11, "cusparse": 12, "cusolver": 11},
    13: {"cudart": 13, "cublas": 13, "cublasLt": 13, "cupti": 13, "cufft": 12, "cusparse": 12, "cusolver": 12},
}
CUPTI_FILE = r"libcupti\.so[.\d]{0,12}\d|cupti64_\w{1,12}\.dll"  # a pattern
XLA_FOLDER_FLAG = re.compile(r"""--xla_gpu_cuda_data_dir=(?:"([^"]*)"|'([^']*)'|(\S*))""")


def has_cudnn_wheel(distributions: Iterable[str]) -> bool:
    """The sign that an environment gets CUDA from NVIDIA's wheels."""
    return any(name.startswith("nvidia-cudnn") for name in distributions)


def soname(name: str, major: int) -> str | None:
    """For a build that does not say. cuDNN's version is not tied to CUDA's."""
    version = _SONAMES.get(major, {}).get(name)
    return f"lib{name}.so.{version}" if version else None
