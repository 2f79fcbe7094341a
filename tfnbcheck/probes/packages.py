"""The installed distributions. importlib.metadata would take ten times as long."""

from __future__ import annotations

import os
import re
from typing import Iterable

from ..model.facts import Package
from . import files

EVERY = re.compile("")
_FOLDER = re.compile(r"(?P<name>[\w.]+?)-(?P<version>\d[^-]*)(?:-py[\d.]+)?\.(?:dist|egg)-info$")


def normal_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.lower())


def read(only: re.Pattern[str], folders: Iterable[str] | None = None) -> dict[str, Package]:
    """Those whose names `only` matches. Of two with one name, the first on the path counts."""
    found: dict[str, Package] = {}
    for folder in files.import_folders() if folders is None else folders:
        for path in files.children(os.path.abspath(folder)):
            parts = _FOLDER.match(os.path.basename(path))
            name = normal_name(parts["name"]) if parts else ""
            if parts and name not in found and only.match(name):
                headers = files.read(path, "METADATA").partition("\n\n")[0]
                requires = tuple(re.findall(r"(?m)^Requires-Dist: (.*)", headers))
                installer = files.read(path, "INSTALLER").strip()
                found[name] = Package(name, parts["version"], requires, installer, os.path.dirname(path), path)
    return found
