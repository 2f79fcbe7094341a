"""The driver and its GPUs: cuInit and NVML, tried in children."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any, Container, Mapping

from ..model.facts import Defect, Library, Process
from ..model.machine import CudaStatus, Driver, NvmlStatus
from . import files
from .cards import gpus, visible
from .child import environment
from .cuda import VISIBLE_DEVICES
from .libraries import defect_in
from .loader import LOADER
from .queries import Query

# It did not load, is a stub, or does not match the kernel module.
_WRONG_COPY = (
    None,
    CudaStatus.STUB_LIBRARY,
    CudaStatus.SYSTEM_DRIVER_MISMATCH,
    CudaStatus.COMPAT_NOT_SUPPORTED_ON_DEVICE,
)


def _merged(query: Query | None) -> dict[str, Any]:
    """All the steps of an answer as one."""
    steps, failure = query.answer() if query else ([], None)
    return {"failure": failure, **{key: value for step in steps for key, value in step.items()}}


class DriverProbe:
    """Starts its children as it is made, so that they run while the other probes do."""

    def __init__(self, process: Process, loaded: Mapping[str, str], reuse: bool) -> None:
        self._process, self._env, self._reuse = process, environment(process), reuse
        self._cuda, self._nvml = (
            Library(name, file, path=loaded.get(file) or LOADER.find(file, process, None), loaded=file in loaded)
            for name, file in (("driver", LOADER.driver), ("nvml", LOADER.nvml))
        )
        self._cuda_query = self._ask("driver", self._cuda.path, self._env)
        self._nvml_query = self._ask("nvml", self._nvml.path, self._env)
        self.path = self._cuda.path or next(iter(LOADER.copies(LOADER.driver, process)), None)
        self.present = bool(self.path or self._nvml.path)

    def _ask(self, name: str, path: str | None, env: Mapping[str, str]) -> Query | None:
        return Query(env, self._reuse, **{name: path}) if path else None

    def _with_spare(self, library: Library, good: Container[object]) -> tuple[Library, dict[str, Any]]:
        """The library with the first other copy that starts, and what that copy reported."""
        for path in LOADER.copies(library.file, self._process):
            if not library.path or os.path.realpath(path) != os.path.realpath(library.path):
                answer = _merged(self._ask(library.name, path, self._env))
                if answer.get("status") in good:
                    return replace(library, spare=path, defect=library.defect or Defect("does not start")), answer
        return library, {}

    def _unhidden(self) -> dict[str, Any]:
        env = {name: value for name, value in self._env.items() if name != VISIBLE_DEVICES}
        return _merged(self._ask("driver", self._cuda.path, env))

    def result(self, needs_nvml: bool) -> tuple[Driver, tuple[Library, ...]]:
        cuda, nvml = _merged(self._cuda_query), _merged(self._nvml_query)
        cuda_library = replace(self._cuda, defect=defect_in(cuda))
        nvml_library = replace(self._nvml, defect=defect_in(nvml), needed=needs_nvml)
        init, devices, figures, hidden = cuda.get("status"), cuda, nvml, False
        if init in _WRONG_COPY and not cuda["failure"]:
            cuda_library, spare = self._with_spare(cuda_library, (CudaStatus.SUCCESS, CudaStatus.NO_DEVICE))
            devices = spare or cuda
        if nvml.get("status") in (None, NvmlStatus.VERSION_MISMATCH) and not nvml["failure"]:
            nvml_library, spare = self._with_spare(nvml_library, (NvmlStatus.SUCCESS,))
            figures = spare or nvml
        if init in (CudaStatus.NO_DEVICE, CudaStatus.INVALID_DEVICE) and VISIBLE_DEVICES in self._env:
            devices = self._unhidden()
            hidden = devices.get("status") == CudaStatus.SUCCESS
        module_version, newest = _module_version(), devices.get("cuda", 0)
        cards, listed = figures.get("gpus", []), devices.get("visible", [])
        driver = Driver(
            version=figures.get("driver") or module_version,
            cuda=f"{newest // 1000}.{newest % 1000 // 10}" if newest else "",
            init=init,
            nvml=nvml.get("status"),
            hidden=hidden,
            failure=cuda["failure"] or devices["failure"] or (nvml["failure"] if needs_nvml else None),
            module_version=module_version,
            gpus=gpus(cards or listed),
            visible=() if hidden else visible(listed, cards, self._env.get(VISIBLE_DEVICES)),
        )
        return driver, (cuda_library, nvml_library)


def _module_version() -> str:
    found = re.search(r"\s(\d{3}\.[\d.]+)\s", files.read("/proc/driver/nvidia/version"))
    return found[1] if found else ""
