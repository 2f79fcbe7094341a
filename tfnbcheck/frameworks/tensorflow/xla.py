"""Where each release's XLA looks for its tools. Each order was read from a trace of that release's system calls."""

from __future__ import annotations

import os
import sys

from ...model.facts import Install, Process
from ...probes.xla import Search


def _roots(install: Install, process: Process) -> list[str]:
    """XLA's CandidateCudaRoots."""
    release, built_with = install.release, ".".join(install.cuda.split(".")[:2])
    if sys.platform == "win32":
        fixed = f"C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v{built_with}"
    else:
        fixed = f"/usr/local/cuda-{built_with}"
    roots = [
        (release >= (2, 21), process.env.get("CUDA_HOME", "")),
        (release <= (2, 17), fixed),
        (release >= (2, 5), "/usr/local/cuda"),
        (release >= (2, 19), "/opt/cuda"),
        (release >= (2, 13), os.path.join(os.path.dirname(install.path), "nvidia", "cuda_nvcc")),
        (release >= (2, 18), os.path.join(install.path, "cuda")),
        (release >= (2, 19), os.path.normpath(os.path.join(install.path, "../../../.."))),  # as a rule, the prefix
    ]
    return [root for applies, root in roots if applies and root]


def search(install: Install, process: Process) -> Search:
    release, roots = install.release, _roots(install, process)
    if release < (2, 5):
        return Search(roots, "last", tries_working_folder=True, passes_over_bad_ptxas=False)
    if release < (2, 16):
        return Search(roots, "first", tries_working_folder=True, passes_over_bad_ptxas=False)
    return Search(roots, "after the flag", tries_working_folder=False, passes_over_bad_ptxas=release >= (2, 17))
