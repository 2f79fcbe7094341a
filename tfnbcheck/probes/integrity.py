"""Whether an installed package is whole. An interrupted installer leaves files out, or cut short."""

from __future__ import annotations

import csv
import json
import os
import re
import sys
from functools import lru_cache

from ..model.facts import Damage, Package, Process
from . import files
from .child import Child, environment

TIME_LIMIT = 60.0  # seconds for an import
_NATIVE = re.compile(r"\.(?:so[.\d]*|pyd|dll|dylib)$")
_IMPORT = "import json, sys; sys.path[:] = json.loads(sys.argv[2]); __import__(sys.argv[1])"


def _recorded(package: Package, module: str) -> list[list[str]] | None:
    """The RECORD's rows for the module's code, or None if there is no RECORD. Most rows are unused headers."""
    lines = files.read(package.metadata, "RECORD").splitlines() if package.metadata else []
    own, headers = f"{module}/", f"{module}/include/"
    wanted = (line for line in lines if line.startswith(own) and not line.startswith(headers) and ".pyc," not in line)
    return [row for row in csv.reader(wanted) if len(row) == 3] if lines else None


def _lost_files(folder: str, rows: list[list[str]]) -> tuple[str, ...]:
    """One listing for each folder is several times quicker than asking for each file."""
    listings: dict[str, set[str]] = {}
    lost = []
    for path, _, size in rows:
        parent, _, name = path.rpartition("/")
        is_python = name.endswith(".py")
        if is_python:
            if parent not in listings:
                listings[parent] = set(files.names(f"{folder}/{parent}"))
            if name not in listings[parent]:
                lost.append(path)
        elif _NATIVE.search(name) and files.size(f"{folder}/{path}") < (int(size) if size.isdecimal() else 0):
            lost.append(path)
    return tuple(lost)


def _import_error(module: str, process: Process) -> str | None:
    """The last line that a failed import printed in a child, or None if it worked or gave no answer."""
    env = frozenset({**environment(process), "CUDA_VISIBLE_DEVICES": "-1"}.items())
    folders = tuple(
        (folder, files.modified(folder) if files.is_site(folder) else 0) for folder in files.import_folders()
    )
    return _try_import(module, env, folders)


@lru_cache(maxsize=4)
def _try_import(module: str, env: frozenset[tuple[str, str]], folders: tuple[tuple[str, int], ...]) -> str | None:
    path = json.dumps([folder for folder, _ in folders])
    child = Child([sys.executable, "-c", _IMPORT, module, path], dict(env), TIME_LIMIT)
    lines = [line for line in child.lines() if line]
    if child.failure is None or child.failure.limit is not None:
        return None
    errors = [line for line in lines if re.match(r"[\w.]+Error: ", line)]
    return "".join((errors or lines)[-1:])


def read(package: Package, module: str, process: Process) -> Damage | None:
    """Files can be absent on purpose, as in a slimmed image, so only an import in a child says that they matter."""
    rows = _recorded(package, module)
    lost = _lost_files(package.folder, rows or [])
    if rows is not None and not lost:
        return None
    if not package.metadata and not files.is_site(package.folder):
        return None  # a copy of the user's own, which no installer has made and we do not run
    if not os.path.isfile(os.path.join(package.folder, module, "__init__.py")):
        return Damage(package, lost)  # the import may even work, and give an empty module
    error = None if module in process.modules else _import_error(module, process)
    if error is not None:
        return Damage(package, lost, last_line=error)
    return Damage(package, lost, stops_import=False) if lost else None
