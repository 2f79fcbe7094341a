"""Which files a child's result depends on, as glibc's loader itself tells with `LD_DEBUG=libs`.

It names each file that it loads, each that it tried before that one, and its cache. Other loaders tell nothing, so
there such a result is not kept.
"""

from __future__ import annotations

import os
import re
import sys
import time
from typing import Mapping, Sequence

from ..model.machine import Ending
from . import cache, files
from .child import Child

# Those that the loader, the C library or NVIDIA's libraries read.
_VARIABLES = ("LD_", "GLIBC_", "MALLOC_", "CU", "NV", "__NV", "NCCL")
_TRACE = r" {0,9}\d{1,10}:\t(?:\s*(?:trying file=|search cache=|calling init: )(.+)|.*)|^ +\d+:$"
_PRELOADS = "/etc/ld.so.preload"


def _circumstances(env: Mapping[str, str]) -> object:
    """All but files that decides whether a library loads. A home folder can be shared by many machines."""
    if sys.platform != "linux":
        return None
    import resource

    machine = files.read("/proc/sys/kernel/random/boot_id") or os.uname().nodename
    limits = [resource.getrlimit(limit) for limit in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    variables = sorted(item for item in env.items() if item[0].startswith(_VARIABLES))
    return machine, os.geteuid(), limits, variables


class TracedRun:
    """A child that only loads files and tells of them. It is started at once, unless its output has been kept."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], limit: float, paths: Sequence[str] = ()) -> None:
        """`paths` are the files that it opens by their full names."""
        self.paths = [command[0], *paths]  # once it has run, also those that the loader has looked at
        self._question, self._asked_at = (list(command), _circumstances(env)), time.time()
        self._lines: list[str] | None = None
        self._is_traced = False
        self._child: Child | None = None
        if kept := cache.recall(self._question):
            self._lines, self.paths = kept.answer, kept.paths
        else:
            tracing = {"LD_DEBUG": "libs"} if sys.platform == "linux" else {}
            quiet = {name: value for name, value in env.items() if not name.startswith("LD_DEBUG")}
            self._child = Child(command, {**quiet, **tracing}, limit, says_much=True)

    @property
    def failure(self) -> Ending | None:
        return self._child.failure if self._child else None

    def lines(self) -> list[str]:
        """What it has printed, without the trace and empty lines."""
        if self._lines is None and self._child:
            self._lines, tried = _without_trace(list(self._child.lines()))
            # A name that is not UTF-8 has not come through whole.
            self._is_traced = bool(tried) and not any("\ufffd" in path for path in tried)
            self.paths += {*map(_first_absent_part, tried), _PRELOADS}
        return self._lines or []

    def keep(self) -> None:
        """For an output that shows no fault."""
        if self._is_traced and not self.failure:
            cache.keep(self._question, self._lines, self.paths, self._asked_at)


def _without_trace(lines: list[str]) -> tuple[list[str], set[str]]:
    own, paths = [], set()
    for line in lines:
        if traced := re.search(_TRACE, line):  # a library may have left a line of its own unfinished
            paths.add(traced[1])
        if text := line[: traced.start()] if traced else line:
            own.append(text)
    return own, set(filter(None, paths))


def _first_absent_part(path: str) -> str:
    """The loader looks in an absent folder only once, so it is the folder that must not appear."""
    folder = os.path.dirname(path)
    return _first_absent_part(folder) if folder not in ("", path) and not os.path.exists(folder) else path
