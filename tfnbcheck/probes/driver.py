"""The driver and its GPUs: cuInit and NVML, tried in children."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any, Mapping

from ..model import Driver, Gpu, Holder, Install, Library, Process
from . import files
from .loader import LOADER
from .trial import Question, environment

_WRONG_COPY = (None, 34, 803, 804)  # it did not load, is a stub, or does not match the kernel module
_VISIBLE = "CUDA_VISIBLE_DEVICES"


def gpus(described: list[dict[str, Any]]) -> tuple[Gpu, ...]:
    def gpu(capability: list[int] | None = None, holders: dict[str, int] | None = None, **figures: Any) -> Gpu:
        held = (Holder(int(pid), memory, own=int(pid) == os.getpid()) for pid, memory in (holders or {}).items())
        return Gpu(capability=(capability[0], capability[1]) if capability else None, holders=tuple(held), **figures)

    return tuple(gpu(**one) for one in described)


def _merged(question: Question | None) -> dict[str, Any]:
    steps, failure = question.answer() if question else ([], "")
    return {"failure": failure, **{key: value for step in steps for key, value in step.items()}}


class Probe:
    def __init__(self, process: Process, loaded: Mapping[str, str], reuse: bool) -> None:
        self._process, self._env, self._reuse = process, environment(process), reuse
        self._cuda, self._nvml = (
            Library(name, file, path=loaded.get(file) or LOADER.find(file, process, None), loaded=file in loaded)
            for name, file in (("driver", LOADER.driver), ("nvml", LOADER.nvml))
        )
        self._trials = self._try(cuda=self._cuda.path), self._try(nvml=self._nvml.path)
        copies = [] if self._cuda.path else LOADER.copies(LOADER.driver, process)
        self.path = self._cuda.path or next(iter(copies), None)
        self.present = bool(self.path or self._nvml.path)

    def _try(self, env: Mapping[str, str] | None = None, **request: str | None) -> Question | None:
        paths = {name: path for name, path in request.items() if path}
        return Question(env or self._env, self._reuse, **paths) if paths else None

    def _spare(self, library: Library, request: str, status: str, good: tuple[int, ...]) -> tuple[Library, Any]:
        """The library with the first other copy that starts, and what that copy reported."""
        for path in LOADER.copies(library.file, self._process):
            if not library.path or os.path.realpath(path) != os.path.realpath(library.path):
                answer = _merged(self._try(None, **{request: path}))
                if answer.get(status) in good:
                    return replace(library, spare=path, fault=library.fault or "is the wrong copy"), answer
        return library, {}

    def result(self, tensorflow: Install | None) -> tuple[Driver, tuple[Library, ...]]:
        cuda, nvml = map(_merged, self._trials)
        # From 2.21, TensorFlow drops every GPU, silently, if NVML does not start.
        needs_nvml = tensorflow is not None and tensorflow.release >= (2, 21)
        driver = replace(self._cuda, fault=cuda.get("error", ""))
        manager = replace(self._nvml, fault=nvml.get("error", ""), needed=needs_nvml)
        failures = cuda["failure"], nvml["failure"]
        init, figures, devices = cuda.get("init"), nvml, cuda
        if init in _WRONG_COPY and not failures[0]:
            driver, spare = self._spare(driver, "cuda", "init", (0, 100))
            devices = spare or cuda
        if nvml.get("nvml") in (None, 18) and not failures[1]:
            manager, spare = self._spare(manager, "nvml", "nvml", (0,))
            figures = spare or nvml
        hidden = False
        if init in (100, 101) and _VISIBLE in self._env:
            unhidden = {name: value for name, value in self._env.items() if name != _VISIBLE}
            devices = _merged(self._try(unhidden, cuda=driver.path))
            hidden = devices.get("init") == 0
        module = re.search(r"\s(\d{3}\.[\d.]+)\s", files.read("/proc/driver/nvidia/version"))
        version = devices.get("cuda", 0)
        state = Driver(
            figures.get("driver") or (module[1] if module else ""),
            f"{version // 1000}.{version % 1000 // 10}" if version else "",
            init,
            nvml.get("nvml"),
            hidden,
            failures[0] or (failures[1] if needs_nvml else ""),
            module[1] if module else "",
            gpus(figures.get("gpus") or devices.get("visible", [])),
            gpus([] if hidden else devices.get("visible", [])),
        )
        return state, (driver, manager)
