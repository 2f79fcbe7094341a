"""What the packages' own metadata says is wrong. Whether that matters, only a trial can tell."""

from __future__ import annotations

import os
import sys
from typing import Iterable, Iterator, Mapping, Sequence

from ..model.facts import Conflict, Package, Replaced
from ..model.requirements import fits, needs
from ..model.versions import numbers
from . import files
from .packages import modules_of


def _unmet(package: Package, versions: Mapping[str, str]) -> Iterator[Conflict]:
    for name, limits in needs(package):
        found = versions.get(name)
        if found is None or (limits and not fits(found, limits)):
            yield Conflict(package, name, limits, found)


def read(packages: Mapping[str, Package], versions: Mapping[str, str], builds: Sequence[str]) -> tuple[Conflict, ...]:
    """`builds` are distributions that stand in for one another. conda's own solver keeps its packages in step."""
    build = next((versions[name] for name in builds if name in versions), None)
    known = {**dict.fromkeys(builds, build), **versions} if build else versions
    checked = (package for package in packages.values() if package.installer != "conda")
    return tuple(conflict for package in checked for conflict in _unmet(package, known))


def _is_newer_than_this_process(path: str) -> bool:
    import psutil

    return files.modified(path) / 1e9 > psutil.Process().create_time()


def replaced(packages: Iterable[Package]) -> tuple[Replaced, ...]:
    """Those that have been imported, and have since been installed in another version."""
    found = []
    for package in packages:
        for module in modules_of(package):
            loaded = getattr(sys.modules.get(module), "__dict__", {})
            version, file = loaded.get("__version__"), loaded.get("__file__")
            if isinstance(version, str) and isinstance(file, str) and file.startswith(package.folder + os.sep):
                differs = numbers(version)[:3] != numbers(package.version)[:3]
                # protobuf's module and some others have a version of their own, which a restart does not change.
                if differs and _is_newer_than_this_process(package.metadata):
                    found.append(Replaced(package, version))
    return tuple(found)
