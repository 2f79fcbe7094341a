"""What tfnbcheck knows about this process: the facts, what TensorFlow has printed, and the fixes applied so far."""

from __future__ import annotations

import os
import sys
import threading
from typing import Callable, NamedTuple

from .diagnose import diagnose
from .diagnose.tally import Tally
from .model import Facts, Fix, Report
from .probes import files, gather, process


class Applied(NamedTuple):
    cause: str
    fix: Fix
    previous: dict[str, str | None]  # what its variables were


class Session:
    def __init__(self) -> None:
        self.tally = Tally()
        self.applied: list[Applied] = []
        self.fixed: dict[str, Fix] = {}  # the causes that a re-check found gone
        self.starting_env = process.starting_environment()
        self.watched = False
        self.listeners: list[Callable[[], None]] = []  # told when a fix is applied or undone
        self._known: tuple[object, Facts] | None = None
        self._lock = threading.RLock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.RLock()))

    def _state(self) -> object:
        """Cheap to read, and different whenever the facts may be."""
        sites = [files.modified(entry) for entry in sys.path if entry.endswith("-packages")]
        return os.environ.copy(), sys.path[:], sites, process.python_stage(), len(self.applied)

    @property
    def last_facts(self) -> Facts | None:
        return self._known[1] if self._known else None

    def is_stale(self) -> bool:
        return self._known is None or self._known[0] != self._state()

    def facts(self, fresh: bool = False) -> Facts:
        with self._lock:
            state = self._state()
            if fresh or self._known is None or self._known[0] != state:
                self._known = state, gather(self.starting_env, self.watched, reuse=not fresh)
            return self._known[1]

    def report(self) -> Report:
        """From the facts at hand, if nothing in this process has changed since they were read."""
        return diagnose(self.tally, self.facts())

    def check(self) -> Report:
        return diagnose(self.tally, self.facts(fresh=True))

    def changed(self) -> None:
        for listener in self.listeners[:]:
            listener()


SESSION = Session()
