"""For each CUDA library: the copy that TensorFlow would get, whether it works, and a copy that does if not."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any, Mapping

from ..model import Install, Library, Process, numbers
from .loader import LOADER
from .trial import Question, environment

_ROUNDS = 6  # of trying other copies
# TensorFlow's own order. A library that an earlier one links to is found through that one's search path.
_OPENED = ("cudart", "cublas", "cublasLt", "cufft", "curand", "cusolver", "cusparse", "cudnn", "cupti", "zlibwapi")


class Probe:
    def __init__(self, tensorflow: Install, process: Process, loaded: Mapping[str, str], driver: str | None) -> None:
        self._tensorflow, self._process, self._driver = tensorflow, process, driver
        self._libraries = _resolve(tensorflow, process, loaded)
        self._untried: dict[str, list[str]] = {}
        self._chosen = {library.file: library.path or self._next(library) for library in self._libraries}
        self._start()

    def _next(self, library: Library) -> str | None:
        if library.file not in self._untried:
            own = library.path and os.path.realpath(library.path)
            copies = LOADER.copies(library.file, self._process)
            self._untried[library.file] = [path for path in copies if os.path.realpath(path) != own]
        return self._untried[library.file].pop(0) if self._untried[library.file] else None

    def _start(self) -> None:
        paths = [path for path in (self._driver, *self._chosen.values()) if path]
        self._question = Question(environment(self._process), True, load=paths)

    def _fault(self, library: Library, answer: dict[str, Any]) -> tuple[Library, str]:
        """Which library is to blame for this one's answer, and why."""
        path = self._chosen[library.file] or ""
        if error := answer.get("error", "").replace(f"{path}: ", "", 1):
            # "undefined symbol: f, version libnvJitLink.so.12" and "libnvJitLink.so.12: cannot open" name another.
            culprit = next(
                (other for other in self._libraries if other is not library and other.file in error), library
            )
            return culprit, error if self._chosen[culprit.file] else ""
        has, wants = numbers(answer.get("version", ""))[:2], numbers(self._tensorflow.cudnn)[:2]
        fits = not has or (has[:1] == wants[:1] and has >= wants)
        return library, "" if fits else f"TensorFlow was built with cuDNN {self._tensorflow.cudnn}"

    def result(self) -> tuple[Library, ...]:
        found = {library.file: library for library in self._libraries}
        for remaining in reversed(range(_ROUNDS)):
            answers = {step["path"]: step for step in self._question.answer()[0] if "path" in step}
            blamed: dict[str, str] = {}
            for library in self._libraries:
                answer = answers.get(self._chosen[library.file] or "", {})
                if answer.get("version") and answer["path"] == library.path:
                    found[library.file] = replace(found[library.file], version=answer["version"])
                culprit, fault = self._fault(library, answer)
                if fault and not (answer.get("error") and blamed):  # one that fails drags down those after it
                    blamed[culprit.file] = fault
            for file, fault in blamed.items():
                if self._chosen[file] == found[file].path:
                    found[file] = replace(found[file], fault=fault)
                self._chosen[file] = self._next(found[file]) if remaining else None
            if not blamed or not remaining:
                break
            self._start()
        return tuple(
            library if library.ok else replace(library, spare=self._chosen[file]) for file, library in found.items()
        )


def toolkits(process: Process) -> tuple[str, ...]:
    """The versions of the installed toolkits, which NVIDIA's installers put in the folder's name."""
    names = (
        re.search(r"[/\\](?:cuda-|v)(\d+\.\d+)$", root) for root in LOADER.toolkits(process) if os.path.isdir(root)
    )
    return tuple(sorted({name[1] for name in names if name}, key=numbers))


def _resolve(tensorflow: Install, process: Process, loaded: Mapping[str, str]) -> list[Library]:
    """What the loader will do, in an order that is safe to preload."""
    wanted, asker = dict(tensorflow.files), LOADER.asker(tensorflow)
    if tensorflow.release >= (2, 13):
        wanted.pop("curand", None)
    if wanted.get("cudnn") == "cudnn64_8.dll":
        wanted["zlibwapi"] = "zlibwapi.dll"
    bound = dict(loaded)

    def bind(file: str, by: str | None) -> None:
        if file not in bound and (path := LOADER.find(file, process, by)):
            bound[file] = path
            for needed in filter(re.compile("lib(?:cu|nvJit)").match, LOADER.needs(path)):
                bind(needed, path)

    for file in filter(None, map(wanted.get, _OPENED)):
        bind(file, asker)
    order = list(wanted.items())
    # From CUDA 12, cusparse and cusolver link to nvJitLink, which TensorFlow never names.
    linkers = [wanted[name] for name in ("cusparse", "cusolver") if name in wanted]
    paths = [bound.get(file) or next(iter(LOADER.copies(file, process)), None) for file in linkers]
    links = [needed for path in filter(None, paths) for needed in LOADER.needs(path) if "nvJitLink" in needed]
    if links:
        order.insert(1, ("nvJitLink", links[0]))
        for path in paths:
            bind(links[0], path)
    return [
        Library(name, file, name not in ("cupti", "zlibwapi"), bound.get(file), file in loaded) for name, file in order
    ]
