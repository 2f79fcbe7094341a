"""Which TensorFlow would be imported, and what it was built for, from its files alone."""

from __future__ import annotations

import os
import re
import sys
from typing import Mapping

from ..model import DISTRIBUTIONS, Install, Package
from . import files
from .loader import LOADER

_NAMES = ("cudart", "cublasLt", "cublas", "cufft", "curand", "cusparse", "cusolver", "cudnn", "cupti")
# Releases that ship no cudnn_version.h were built with these, for each CUDA.
_CUDNN = {"10.1": "7.6", "11.0": "8.0", "11.2": "8.1", "11.8": "8.6"}


def locate() -> str:
    """The file that `import tensorflow` runs, or nothing."""
    imported = getattr(sys.modules.get("tensorflow"), "__dict__", {}).get("__file__")
    names = (os.path.join("tensorflow", "__init__.py"), "tensorflow.py")
    paths = [imported] if imported else [os.path.join(entry, name) for entry in sys.path for name in names]
    return next(map(os.path.abspath, filter(os.path.isfile, paths)), "")


def read(module: str, packages: Mapping[str, Package]) -> Install | None:
    path, name = os.path.split(module)
    if name != "__init__.py":
        return None
    header = files.read(path, "include/external/local_config_cuda/cuda/cuda/cuda_config.h")
    config = dict(re.findall(r'(?m)^#define TF_(\w+?)(?:_VERSION)? "?([^"\n]*)', header))
    info = files.read(path, "python/platform/build_info.py")
    runtime = tuple(re.findall(r"msvcp\w+\.dll", info))
    if re.search(r"is_rocm_build\W{1,6}True", info):
        return Install(path, _owner(path, packages, "rocm"), "rocm")
    if not config.get("CUDA") and not re.search(r"is_cuda_build\W{1,6}True", info):
        return Install(path, _owner(path, packages, "cpu"), "cpu", runtime=runtime)
    # Before 2.3 one version names most files, and until 2.13 CUPTI goes by the toolkit's.
    suffixes = {name: config.get(name.upper(), config.get("CUDA_LIB")) for name in _NAMES}
    suffixes.update(
        cublasLt=config.get("CUBLAS"),
        cudart=config.get("CUDART", config.get("CUDA")),
        cupti=config.get("CUPTI", config.get("CUDA")),
    )
    cuda = re.search(r"cuda_version\W{1,6}(\d+\.[\d.]+)", info)
    cudnn = files.read(path, "include/third_party/gpus/cudnn/include/cudnn_version.h")
    targets = re.findall(r"(?:sm|compute)_(\d+)", info) or re.findall(
        r"\d\d+", config.get("CUDA_COMPUTE_CAPABILITIES", "")
    )
    version = cuda[1] if cuda else LOADER.version(config.get("CUDA", ""))
    major = LOADER.version(config.get("CUDNN", ""))
    usual = _CUDNN.get(version, "") if _CUDNN.get(version, "").startswith(f"{major}.") else major
    return Install(
        path,
        _owner(path, packages, "cuda"),
        "cuda",
        version,
        ".".join(re.findall(r"#define CUDNN_(?:MAJOR|MINOR) (\d+)", cudnn)) or usual,
        tuple(divmod(int(target), 10) for target in targets),
        {name: LOADER.file(name, suffix) for name, suffix in suffixes.items() if suffix},
        runtime,
    )


def _owner(path: str, packages: Mapping[str, Package], build: str) -> Package:
    """The distribution whose files these are. With several in one folder, the files themselves say which came last."""
    owners = [packages[name] for name in DISTRIBUTIONS if name in packages]
    owners = [package for package in owners if package.folder == os.path.dirname(path)]
    if len(owners) == 1:
        return owners[0]
    stated = re.search(r"(?m)^_VERSION = '([\d.]+)", files.read(path, "tools/pip_package/setup.py"))
    version = stated[1] if stated else ""
    return min(
        owners,
        key=lambda package: (
            not package.version.startswith(version),
            not any(line.startswith("numpy") for line in package.requires),  # a shim for another distribution
            package.name.endswith("-cpu") != (build == "cpu"),
        ),
        default=Package("tensorflow", version),
    )
