"""CUDA's libraries and tools: the one table of what they are called."""

from __future__ import annotations

import re
from typing import NamedTuple


class Part(NamedTuple):
    wheel: str  # NVIDIA's wheel is `nvidia-WHEEL-cuNN`
    needed: bool = True  # for a GPU to be listed


# In an order that is safe to load: each comes after those that it links to.
LIBRARIES = {
    "cudart": Part("cuda-runtime"),
    "nvJitLink": Part("nvjitlink"),
    "cublasLt": Part("cublas"),
    "cublas": Part("cublas"),
    "cufft": Part("cufft"),
    "curand": Part("curand"),
    "cusparse": Part("cusparse"),
    "cusolver": Part("cusolver"),
    "cudnn": Part("cudnn"),
    "cupti": Part("cuda-cupti", needed=False),
    "zlibwapi": Part("", needed=False),  # cuDNN 8 for Windows loads it
}
NVCC_WHEEL = "cuda-nvcc"  # it has ptxas and libdevice
XLA_FOLDER_FLAG = re.compile(r"""--xla_gpu_cuda_data_dir=(?:"([^"]*)"|'([^']*)'|(\S*))""")
