"""For each CUDA library: the copy that the framework would get, whether it works, and a copy that does if not."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any, Mapping

from ..model.facts import Defect, Install, Library, Process
from ..model.versions import numbers
from . import cuda
from .child import environment
from .loader import LOADER
from .queries import Query

_ROUNDS = 6  # of trying other copies


def defect_in(step: Mapping[str, Any]) -> Defect | None:
    """What went wrong as the child loaded one file."""
    message = step.get("error", "").replace(f"{step.get('path')}: ", "", 1)
    if step.get("crashed"):
        return Defect("crashes", message)
    return Defect("does not load", message) if message else None


class LibraryProbe:
    """Starts its first child as it is made, so that it runs while the other probes do."""

    def __init__(self, install: Install, process: Process, loaded: Mapping[str, str], driver: str | None) -> None:
        self._install, self._process, self._driver = install, process, driver
        self._libraries = _resolve(install, process, loaded)
        self._untried: dict[str, list[str]] = {}
        self._chosen = {library.file: library.path or self._next_copy(library) for library in self._libraries}
        self._query = self._load_chosen()

    def _next_copy(self, library: Library) -> str | None:
        if library.file not in self._untried:
            own = library.path and os.path.realpath(library.path)
            copies = LOADER.copies(library.file, self._process)
            self._untried[library.file] = [path for path in copies if os.path.realpath(path) != own]
        return self._untried[library.file].pop(0) if self._untried[library.file] else None

    def _load_chosen(self) -> Query | None:
        paths = [path for path in (self._driver, *self._chosen.values()) if path]
        return Query(environment(self._process), True, load=paths) if paths else None

    def _fits(self, cudnn_version: str) -> bool:
        has, wants = numbers(cudnn_version)[:2], numbers(self._install.cudnn)[:2]
        return not has or (has[:1] == wants[:1] and has >= wants)

    def _blame(self, steps: Mapping[str, Mapping[str, Any]]) -> dict[str, Defect]:
        """The files whose chosen copies will not do."""
        blamed: dict[str, Defect] = {}
        for library in self._libraries:
            step = steps.get(self._chosen[library.file] or "", {})
            defect = defect_in(step)
            if defect is None and not self._fits(step.get("version", "")):
                blamed[library.file] = Defect("wrong version")
            elif defect and not blamed:  # one that fails drags down those after it
                # "undefined symbol: f, version libnvJitLink.so.12" and "libnvJitLink.so.12: cannot open" name another.
                others = (one for one in self._libraries if one is not library and one.file in defect.message)
                culprit = next(others, library)
                if self._chosen[culprit.file]:
                    blamed[culprit.file] = defect
        return blamed

    def result(self) -> tuple[Library, ...]:
        found = {library.file: library for library in self._libraries}
        for remaining in reversed(range(_ROUNDS)):
            steps = {step["path"]: step for step in self._query.answer().steps if "path" in step} if self._query else {}
            for file, library in found.items():
                if version := steps.get(library.path, {}).get("version"):
                    found[file] = replace(library, version=version)
            blamed = self._blame(steps)
            for file, defect in blamed.items():
                if self._chosen[file] == found[file].path:
                    found[file] = replace(found[file], defect=defect)
                self._chosen[file] = self._next_copy(found[file]) if remaining else None
            if not blamed or not remaining:
                break
            self._query = self._load_chosen()
        return tuple(
            library if library.ok else replace(library, spare=self._chosen[file]) for file, library in found.items()
        )


def toolkits(process: Process) -> tuple[str, ...]:
    """The versions of the installed toolkits, which NVIDIA's installers put in the folder's name."""
    names = (
        re.search(r"[/\\](?:cuda-|v)(\d+\.\d+)$", root) for root in LOADER.toolkits(process) if os.path.isdir(root)
    )
    return tuple(sorted({name[1] for name in names if name}, key=numbers))


def _resolve(install: Install, process: Process, loaded: Mapping[str, str]) -> list[Library]:
    """What the loader will do, in an order that is safe to preload."""
    wanted, bound = dict(install.files), dict(loaded)
    if wanted.get("cudnn") == "cudnn64_8.dll":
        wanted["zlibwapi"] = "zlibwapi.dll"

    def bind(file: str, opener: str | None) -> None:
        """A library that an earlier one links to is found through that one's search path."""
        if file not in bound and (path := LOADER.find(file, process, opener)):
            bound[file] = path
            for needed in filter(re.compile("lib(?:cu|nvJit)").match, LOADER.needs(path)):
                bind(needed, path)

    for file in wanted.values():
        bind(file, install.opener)
    # From CUDA 12, cusparse and cusolver link to nvJitLink, which no framework names.
    for linker in filter(None, map(wanted.get, ("cusparse", "cusolver"))):
        path = bound.get(linker) or next(iter(LOADER.copies(linker, process)), None)
        for needed in LOADER.needs(path) if path else ():
            if "nvJitLink" in needed:
                bind(wanted.setdefault("nvJitLink", needed), path)
    return [
        Library(name, wanted[name], part.needed, bound.get(wanted[name]), wanted[name] in loaded)
        for name, part in cuda.LIBRARIES.items()
        if name in wanted
    ]
