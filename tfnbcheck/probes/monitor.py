"""The GPUs' figures, once a second, for as long as anyone wants them."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Callable

from ..model import Facts, Gpu
from .driver import gpus
from .trial import child_command, environment, parse_step, spawn

INTERVAL = 1.0
HISTORY = 60  # samples


class Monitor:
    """One child asks NVML, so a stuck driver stops only the figures. `notify` is called from another thread."""

    def __init__(self, facts: Facts, notify: Callable[[], None]) -> None:
        nvml = facts.library("nvml")
        request = child_command(nvml=nvml and (nvml.spare or nvml.path), interval=INTERVAL)
        self.history: tuple[tuple[Gpu, ...], ...] = ()
        self.heard_at = time.monotonic()
        self._foreign = facts.system.container or facts.system.wsl
        self._child = spawn(request, environment(facts.process))
        self._thread = threading.Thread(target=self._follow, args=(notify,), name="tfnbcheck-monitor", daemon=True)
        self._thread.start()

    def _follow(self, notify: Callable[[], None]) -> None:
        names: dict[int, str] = {}
        with self._child as child:
            for line in child.stdout or ():
                step = parse_step(line.decode("utf-8", "replace"))
                if step and "gpus" in step:
                    sample = gpus(step["gpus"])
                    pids = {holder.pid for gpu in sample for holder in gpu.holders if not holder.own}
                    names = {pid: names[pid] if pid in names else _describe(pid, self._foreign) for pid in pids}
                    self.history = (*self.history[1 - HISTORY :], tuple(_named(gpu, names) for gpu in sample))
                    self.heard_at = time.monotonic()
                    notify()

    def stop(self, patience: float = 0.0) -> bool:
        """Whether the child has gone. One that is stuck inside the driver cannot be killed."""
        self._child.kill()
        self._thread.join(patience)
        return not self._thread.is_alive()


def _named(gpu: Gpu, names: dict[int, str]) -> Gpu:
    return replace(gpu, holders=tuple(replace(holder, name=names.get(holder.pid, "")) for holder in gpu.holders))


def _describe(pid: int, foreign: bool) -> str:
    """A notebook's file name, or a program's. In a container or WSL, NVML's ids are the host's, not ours."""
    import psutil

    with suppress(psutil.Error, ValueError):
        process = psutil.Process(pid)
        try:
            if psutil.LINUX and not any(
                "libcuda" in part.path or "libnvidia" in part.path for part in process.memory_maps()
            ):
                return ""  # the id belongs to another process in this namespace
            if notebook := process.environ().get("JPY_SESSION_NAME"):
                return os.path.basename(notebook)
        except psutil.AccessDenied:
            if foreign:
                return ""
        return str(process.name())
    return ""
