"""The GPUs' figures, once a second, for as long as anyone wants them."""

from __future__ import annotations

import math
import os
import re
import time
from contextlib import suppress
from dataclasses import replace

from ..model.facts import Facts
from ..model.machine import Gpu
from . import queries
from .cards import gpus
from .child import Child, environment, parse_step

INTERVAL = 1.0
PATIENCE = queries.TIME_LIMIT  # seconds without a sample, after which a new child is tried


class Monitor:
    """One child asks NVML, so a stuck driver stops only the figures. Used by one thread, which it never holds up."""

    def __init__(self, facts: Facts) -> None:
        nvml = facts.library("nvml")
        self._command = queries.command(nvml=nvml and (nvml.spare or nvml.path), interval=INTERVAL)
        self.gpus: tuple[Gpu, ...] | None = None  # the latest sample
        self.heard_at = time.monotonic()
        self._has_foreign_ids = facts.system.has_foreign_pids
        self._names: dict[int, str] = {}
        self._environment = environment(facts.process)
        self._is_replacing = False
        self._start()

    def _start(self) -> None:
        self._child = Child(self._command, self._environment, limit=math.inf)
        self._started_at = time.monotonic()

    def update(self) -> None:
        """Take in the samples that have come since the last call."""
        if not self._is_replacing:
            self._read()
            self._is_replacing = time.monotonic() - max(self.heard_at, self._started_at) > PATIENCE
        if self._is_replacing and self._child.kill():  # one that is stuck in the driver gets no company
            self._is_replacing = False
            self._start()

    def _read(self) -> None:
        for step in map(parse_step, self._child.new_lines()):
            if step and step.get("gpus"):
                self.gpus = self._named(gpus(step["gpus"]))
                self.heard_at = time.monotonic()

    def _named(self, sample: tuple[Gpu, ...]) -> tuple[Gpu, ...]:
        pids = {holder.pid for gpu in sample for holder in gpu.holders if not holder.own}
        names = self._names = {
            pid: self._names[pid] if pid in self._names else _describe(pid, self._has_foreign_ids) for pid in pids
        }
        return tuple(
            replace(gpu, holders=tuple(replace(holder, name=names.get(holder.pid, "")) for holder in gpu.holders))
            for gpu in sample
        )

    def stop(self, patience: float = 0.0) -> bool:
        """Whether the child has gone."""
        return self._child.kill(patience)


def _describe(pid: int, has_foreign_ids: bool) -> str:
    """A notebook's file name, or a program's. In a container or WSL, NVML's ids are the host's, not ours."""
    import psutil

    with suppress(psutil.Error, ValueError, FileNotFoundError, ProcessLookupError):
        process = psutil.Process(pid)
        try:
            if psutil.LINUX and not _has_driver(pid):
                return ""  # the id belongs to another process in this namespace
            if notebook := process.environ().get("JPY_SESSION_NAME"):
                return os.path.basename(notebook)
        except (psutil.AccessDenied, PermissionError):
            if has_foreign_ids:
                return ""
        return str(process.name())
    return ""


def _has_driver(pid: int) -> bool:
    """psutil's `memory_maps` also measures each mapping, which takes seconds for a large process."""
    with open(f"/proc/{pid}/maps", "rb") as maps:
        return bool(re.search(rb"libcuda|libnvidia", maps.read()))
