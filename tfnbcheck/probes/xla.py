"""Where XLA will find libdevice and ptxas, and where else they are installed."""

from __future__ import annotations

import os
import re
import sys
from functools import lru_cache
from typing import Literal, NamedTuple

from ..model.facts import Install, Process
from ..model.machine import Toolkit, Xla
from ..model.versions import numbers
from . import cache, elf
from .cuda import XLA_FOLDER_FLAG
from .loader import LOADER
from .traces import TracedRun


class Search(NamedTuple):
    """How one build of XLA looks for its tools."""

    roots: list[str]  # after the folder that XLA_FLAGS names
    path_comes: Literal["first", "after the flag", "last"]  # PATH, among the roots' `bin` folders
    tries_working_folder: bool  # `./bin`, after the roots
    passes_over_bad_ptxas: bool  # one older than 11.8, and 12.3.103, which has a bug
    own_folder: str | None = None  # the framework gives it to XLA, in place of the one that XLA_FLAGS names


def _libdevice(root: str) -> str | None:
    path = os.path.join(root, "nvvm", "libdevice", "libdevice.10.bc")
    return path if os.path.isfile(path) else None


@lru_cache(maxsize=32)
def _version(ptxas: str, _stamp: str) -> str | None:
    """None if it does not run. XLA then goes on to the next."""
    try:
        child = TracedRun([ptxas, "--version"], os.environ.copy(), limit=5)
    except OSError:
        return None
    version = re.search(r"\bV(\d+\.[\d.]+)", "\n".join(child.lines()))
    if child.failure and child.failure.limit is None:
        return None
    if version and elf.read(ptxas):  # what a script goes on to run cannot be told
        child.keep()
    return version[1] if version else ""


def _toolkit(root: str, folder: str, search: Search) -> Toolkit:
    """With the ptxas in `folder`, if XLA would take it."""
    ptxas = os.path.join(folder, "ptxas.exe" if sys.platform == "win32" else "ptxas")
    version = _version(ptxas, cache.stamp([ptxas])) if os.path.isfile(ptxas) else None
    if version is None or (search.passes_over_bad_ptxas and (() < numbers(version) < (11, 8) or version == "12.3.103")):
        return Toolkit(os.path.abspath(root), _libdevice(root))
    return Toolkit(os.path.abspath(root), _libdevice(root), os.path.abspath(ptxas), version)


def _first_ptxas(folders: list[str], search: Search) -> Toolkit | None:
    toolkits = (_toolkit(os.path.dirname(folder), folder, search) for folder in folders)
    return next((toolkit for toolkit in toolkits if toolkit.ptxas), None)


def _taken_libdevice(roots: list[str]) -> str | None:
    """XLA settles on the first root that has the folder, and falls back on the working directory."""
    for root in (*roots, "."):
        if os.path.isdir(os.path.join(root, "nvvm", "libdevice")):
            return _libdevice(root)
    return "libdevice.10.bc" if os.path.isfile("libdevice.10.bc") else None


def _spares(install: Install, process: Process, search: Search) -> tuple[Toolkit, ...]:
    roots: dict[str, str] = {}
    for root in LOADER.toolkits(process):
        roots.setdefault(os.path.realpath(root), root)
    spares = [_toolkit(root, os.path.join(root, "bin"), search) for root in roots.values()]
    # A toolkit of the major version that the framework was built with is the safest.
    spares.sort(key=lambda spare: numbers(spare.version)[:1] not in ((), numbers(install.cuda)[:1]))
    return tuple(spare for spare in spares if spare.libdevice or spare.ptxas)


def read(install: Install, process: Process, search: Search) -> Xla:
    flagged = ["".join(parts) for parts in XLA_FOLDER_FLAG.findall(process.env.get("XLA_FLAGS", ""))][-1:]
    if search.own_folder:
        flagged = [search.own_folder]
    roots = [*flagged, *search.roots]
    bins = [os.path.join(root, "bin") for root in roots]
    if search.tries_working_folder:
        bins.append(os.path.join(".", "bin"))
    place = {"first": 0, "after the flag": len(flagged), "last": len(bins)}[search.path_comes]
    path = [folder for folder in process.env.get("PATH", "").split(os.pathsep) if folder]
    ahead_of_path = _first_ptxas(bins[:place], search)
    ptxas = ahead_of_path or _first_ptxas([*path, *bins[place:]], search)
    spares = _spares(install, process, search)
    return Xla(_taken_libdevice(roots), ptxas, spares, ahead_of_path is None, obeys_flag=not search.own_folder)
