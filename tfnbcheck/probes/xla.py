"""Where XLA will find libdevice and ptxas, and where else they are installed."""

from __future__ import annotations

import os
import re
import shutil
from functools import lru_cache

from ..model import Install, Process, Toolkit, Xla, numbers
from . import files
from .loader import LOADER
from .trial import Trial

_FLAG = re.compile(r"""--xla_gpu_cuda_data_dir=(?:"([^"]*)"|'([^']*)'|(\S*))""")


def _roots(tensorflow: Install, process: Process) -> list[str]:
    """XLA's CandidateCudaRoots, by release."""
    release, built_with = tensorflow.release, ".".join(tensorflow.cuda.split(".")[:2])
    roots = [
        (release >= (2, 22), process.env.get("CUDA_HOME", "")),
        (release <= (2, 17), f"/usr/local/cuda-{built_with}"),
        (True, "/usr/local/cuda"),
        (release >= (2, 19), "/opt/cuda"),
        (release >= (2, 13), os.path.join(os.path.dirname(tensorflow.path), "nvidia", "cuda_nvcc")),
        (release >= (2, 18), os.path.join(tensorflow.path, "cuda")),
        (release >= (2, 19), process.prefix),
        (True, "."),
    ]
    return [root for applies, root in roots if applies and root]


def _libdevice(root: str) -> str | None:
    path = os.path.join(root, "nvvm", "libdevice", "libdevice.10.bc")
    return path if os.path.isfile(path) else None


def _ptxas(folders: str) -> str | None:
    return shutil.which("ptxas", path=folders)


@lru_cache(maxsize=32)
def _ask(ptxas: str, _modified: int) -> tuple[str, tuple[int, ...]]:
    try:
        trials = [Trial([ptxas, option], os.environ.copy(), limit=5) for option in ("--version", "--help")]
    except OSError:
        return "", ()
    version = re.search(r"\bV(\d+\.[\d.]+)", trials[0].output())
    targets = {int(target) for target in re.findall(r"'sm_(\d+)'", trials[1].output())}
    return version[1] if version else "", tuple(sorted(targets))


def _toolkit(root: str, ptxas: str | None) -> Toolkit:
    version, targets = _ask(ptxas, files.modified(ptxas)) if ptxas else ("", ())
    return Toolkit(os.path.abspath(root), _libdevice(root), ptxas, version, targets)


def read(tensorflow: Install, process: Process) -> Xla:
    flagged = ["".join(parts) for parts in _FLAG.findall(process.env.get("XLA_FLAGS", ""))][-1:]
    roots = [*flagged, *_roots(tensorflow, process)]
    bins, path = [os.path.join(root, "bin") for root in roots], process.env.get("PATH", "")
    bins.insert(len(flagged) if tensorflow.release >= (2, 16) else len(bins), path)
    ptxas = _ptxas(os.pathsep.join(bins))
    # XLA settles on the first root that has the folder, and falls back on the working directory.
    root = next((root for root in roots if os.path.isdir(os.path.join(root, "nvvm", "libdevice"))), None)
    libdevice = _libdevice(root) if root else "libdevice.10.bc" if os.path.isfile("libdevice.10.bc") else None
    others = {os.path.realpath(other): other for other in reversed(LOADER.toolkits(process))}
    spares = [_toolkit(other, _ptxas(os.path.join(other, "bin"))) for other in reversed(list(others.values()))]
    # A toolkit of the major version that TensorFlow was built with is the safest.
    spares.sort(key=lambda spare: numbers(spare.version)[:1] not in ((), numbers(tensorflow.cuda)[:1]))
    return Xla(
        libdevice,
        _toolkit(os.path.dirname(os.path.dirname(ptxas)), ptxas) if ptxas else None,
        tuple(spare for spare in spares if spare.libdevice or spare.ptxas),
    )
