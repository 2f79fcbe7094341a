"""Where XLA will find libdevice and ptxas, and where else they are installed."""

from __future__ import annotations

import os
import re
import sys
from functools import lru_cache

from ..model import XLA_FOLDER_FLAG, Install, Process, Toolkit, Xla, numbers
from . import files
from .loader import LOADER
from .trial import Trial


def _roots(tensorflow: Install, process: Process) -> list[str]:
    """XLA's CandidateCudaRoots, by release. Each order was read from a trace of that release's system calls."""
    release, built_with = tensorflow.release, ".".join(tensorflow.cuda.split(".")[:2])
    if sys.platform == "win32":
        fixed = f"C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v{built_with}"
    else:
        fixed = f"/usr/local/cuda-{built_with}"
    roots = [
        (release >= (2, 21), process.env.get("CUDA_HOME", "")),
        (release <= (2, 17), fixed),
        (release >= (2, 5), "/usr/local/cuda"),
        (release >= (2, 19), "/opt/cuda"),
        (release >= (2, 13), os.path.join(os.path.dirname(tensorflow.path), "nvidia", "cuda_nvcc")),
        (release >= (2, 18), os.path.join(tensorflow.path, "cuda")),
        (release >= (2, 19), os.path.normpath(os.path.join(tensorflow.path, *[".."] * 4))),  # as a rule, the prefix
    ]
    return [root for applies, root in roots if applies and root]


def _libdevice(root: str) -> str | None:
    path = os.path.join(root, "nvvm", "libdevice", "libdevice.10.bc")
    return path if os.path.isfile(path) else None


@lru_cache(maxsize=32)
def _version(ptxas: str, _modified: int) -> str | None:
    """None if it does not run. XLA then goes on to the next."""
    try:
        trial = Trial([ptxas, "--version"], os.environ.copy(), limit=5)
    except OSError:
        return None
    version = re.search(r"\bV(\d+\.[\d.]+)", trial.output())
    return None if "crashed" in trial.failure else version[1] if version else ""


def _toolkit(root: str, folder: str, release: tuple[int, ...]) -> Toolkit:
    """With the ptxas in `folder`, if XLA would take it. From 2.17 it passes over old ones, and one with a bug."""
    ptxas = os.path.join(folder, "ptxas.exe" if sys.platform == "win32" else "ptxas")
    version = _version(ptxas, files.modified(ptxas)) if os.path.isfile(ptxas) else None
    if version is None or (release >= (2, 17) and (() < numbers(version) < (11, 8) or version == "12.3.103")):
        return Toolkit(os.path.abspath(root), _libdevice(root))
    return Toolkit(os.path.abspath(root), _libdevice(root), os.path.abspath(ptxas), version)


def read(tensorflow: Install, process: Process) -> Xla:
    release = tensorflow.release
    flagged = ["".join(parts) for parts in XLA_FOLDER_FLAG.findall(process.env.get("XLA_FLAGS", ""))][-1:]
    roots = [*flagged, *_roots(tensorflow, process)]
    bins = [os.path.join(root, "bin") for root in (*roots, *["."] * (release < (2, 16)))]
    # PATH comes last up to 2.4, first up to 2.15, and then after the flag's folder.
    place = len(bins) if release < (2, 5) else 0 if release < (2, 16) else len(flagged)
    folders = [*bins[:place], *filter(None, process.env.get("PATH", "").split(os.pathsep)), *bins[place:]]
    found = enumerate(_toolkit(os.path.dirname(folder), folder, release) for folder in folders)
    rank, ptxas = next((pair for pair in found if pair[1].ptxas), (place, None))
    # XLA settles on the first root that has the folder, and falls back on the working directory.
    root = next((root for root in (*roots, ".") if os.path.isdir(os.path.join(root, "nvvm", "libdevice"))), None)
    libdevice = _libdevice(root) if root else "libdevice.10.bc" if os.path.isfile("libdevice.10.bc") else None
    others = {os.path.realpath(other): other for other in reversed(LOADER.toolkits(process))}
    spares = [_toolkit(other, os.path.join(other, "bin"), release) for other in reversed(list(others.values()))]
    # A toolkit of the major version that TensorFlow was built with is the safest.
    spares.sort(key=lambda spare: numbers(spare.version)[:1] not in ((), numbers(tensorflow.cuda)[:1]))
    return Xla(libdevice, ptxas, tuple(spare for spare in spares if spare.libdevice or spare.ptxas), rank >= place)
