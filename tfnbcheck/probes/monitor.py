"""The GPUs' figures, once a second, for as long as anyone wants them."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Callable

from ..model import Facts, Gpu, Holder
from .driver import gpus
from .trial import child_command, environment, parse_step, spawn

INTERVAL = 1.0


class Monitor:
    """One child asks NVML, so a stuck driver stops only the figures. `deliver` is called from another thread."""

    def __init__(self, facts: Facts, deliver: Callable[[tuple[Gpu, ...]], None]) -> None:
        nvml = facts.library("nvml")
        request = child_command(nvml=nvml and (nvml.spare or nvml.path), interval=INTERVAL)
        self._child = spawn(request, environment(facts.process))
        self._names: dict[int, str] = {}
        self._thread = threading.Thread(target=self._follow, args=(deliver,), name="tfnbcheck-monitor", daemon=True)
        self._thread.start()

    def _follow(self, deliver: Callable[[tuple[Gpu, ...]], None]) -> None:
        with self._child as child:
            for line in child.stdout or ():
                step = parse_step(line.decode("utf-8", "replace"))
                if step and "gpus" in step:
                    deliver(
                        tuple(replace(gpu, holders=tuple(map(self._name, gpu.holders))) for gpu in gpus(step["gpus"]))
                    )

    def _name(self, holder: Holder) -> Holder:
        if holder.pid not in self._names:
            self._names[holder.pid] = "" if holder.own else _describe(holder.pid)
        return replace(holder, name=self._names[holder.pid])

    def stop(self) -> None:
        self._child.kill()
        if threading.current_thread() is not self._thread:
            self._thread.join(1)


def _describe(pid: int) -> str:
    """A notebook's file name, or a program's. In a container or WSL, NVML's ids are the host's, not ours."""
    import psutil

    with suppress(psutil.Error, ValueError):
        process = psutil.Process(pid)
        with suppress(psutil.Error):
            if psutil.LINUX and not any(
                "libcuda" in part.path or "libnvidia" in part.path for part in process.memory_maps()
            ):
                return ""  # the id belongs to another process in this namespace
            if notebook := process.environ().get("JPY_SESSION_NAME"):
                return os.path.basename(notebook)
        return str(process.name())
    return ""
