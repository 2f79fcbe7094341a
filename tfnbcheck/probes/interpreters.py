"""Other Python environments that have the framework: the terminal's, Jupyter's own, and those of other kernels."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from typing import Iterator, Sequence

from ..model.facts import Interpreter, Process
from . import files, packages
from .cuda import has_cudnn_wheel

_PYTHON = "python.exe" if sys.platform == "win32" else "python"


def _executables(process: Process) -> Iterator[str]:
    import platformdirs
    import psutil

    active = [process.env[name] for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if name in process.env]
    conda = os.path.dirname(os.path.dirname(process.env.get("CONDA_EXE", "")))
    prefixes = [*active, ".venv", "venv", *(files.children(os.path.join(conda, "envs")) if conda else ())]
    folders = [os.path.join(prefix, part) for prefix in prefixes for part in ("bin", "Scripts", "")]
    folders[3 * len(active) : 3 * len(active)] = process.env.get("PATH", "").split(os.pathsep)
    yield from (os.path.join(folder, name) for folder in folders for name in (_PYTHON, "python3"))
    with suppress(psutil.Error):
        yield from psutil.Process(os.getppid()).cmdline()[:1]
    for data in (
        platformdirs.user_data_dir("jupyter", False, roaming=True),
        os.path.join(process.prefix, "share/jupyter"),
    ):
        for kernel in files.children(os.path.join(data, "kernels")):
            found = re.search(r'"argv":\s*\[\s*"([^"]+)"', files.read(kernel, "kernel.json"))
            yield from [found[1].replace("\\\\", "\\")] if found else ()


def read(process: Process, distributions: Sequence[str]) -> tuple[Interpreter, ...]:
    found, seen = [], {os.path.realpath(process.prefix)}
    for executable in filter(os.path.isfile, _executables(process)):
        folder = os.path.dirname(os.path.abspath(executable))
        prefix = os.path.dirname(folder) if os.path.basename(folder) in ("bin", "Scripts") else folder
        if os.path.realpath(prefix) in seen:
            continue
        seen.add(os.path.realpath(prefix))
        libraries = [*files.children(os.path.join(prefix, "lib"), "python"), os.path.join(prefix, "Lib")]
        installed = packages.Installed(os.path.join(library, "site-packages") for library in libraries)
        names = [name for name in distributions if name in installed]
        if names:
            cuda = has_cudnn_wheel(installed)
            cuda = cuda or bool(files.children(os.path.join(prefix, "lib"), "libcudnn.so"))
            found.append(Interpreter(os.path.abspath(executable), installed[names[0]].version, cuda))
    return tuple(found)
