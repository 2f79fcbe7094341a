"""The installed distributions that bear on TensorFlow. importlib.metadata would take ten times as long."""

from __future__ import annotations

import os
import re
import sys
from typing import Iterable

from ..model import Package
from . import files

_FOLDER = re.compile(r"(?P<name>[\w.]+?)-(?P<version>\d[^-]*)(?:-py[\d.]+)?\.(?:dist|egg)-info$")
_RELEVANT = re.compile(r"tensorflow|tf-|keras$|numpy$|protobuf$|ml-dtypes$|nvidia-|torch$|jax$|ipykernel$|ipywidgets$")


def read(folders: Iterable[str] | None = None, only: re.Pattern[str] = _RELEVANT) -> dict[str, Package]:
    found: dict[str, Package] = {}
    for folder in sys.path if folders is None else folders:
        for path in files.children(folder or "."):
            parts = _FOLDER.match(os.path.basename(path))
            name = re.sub(r"[_.]+", "-", parts["name"].lower()) if parts else ""
            if parts and name not in found and only.match(name):
                headers = files.read(path, "METADATA").partition("\n\n")[0]
                requires = tuple(re.findall(r"(?m)^Requires-Dist: (.*)", headers))
                found[name] = Package(
                    name, parts["version"], requires, files.read(path, "INSTALLER").strip(), os.path.abspath(folder)
                )
    return found
