"""What tfnbcheck knows about this process: the facts, what TensorFlow has printed, and the fixes applied so far."""

from __future__ import annotations

import os
import sys
import threading
from dataclasses import replace
from typing import Callable, NamedTuple

from .diagnose.report import diagnose
from .diagnose.tally import Tally
from .model import Facts, Fix, Process, Report, Stage
from .probes import files, process
from .probes.gather import gather
from .rules.catalog import BY_ID


class Applied(NamedTuple):
    cause: str
    fix: Fix
    previous: dict[str, str | None]  # what its variables were


def _remembered() -> tuple[str, ...]:
    """The causes that the start-up file's import hook has yet to fix."""
    hooks = (getattr(finder, "tfnbcheck_remembered", None) for finder in sys.meta_path)
    return next((hook() for hook in hooks if hook), ())


class Session:
    def __init__(self) -> None:
        self.tally = Tally()
        self.applied: list[Applied] = []
        self.fixed: dict[str, Fix] = {}  # the causes that a re-check found gone
        self.starting_env = process.starting_environment()
        self.watched = False
        self.mapped_driver = False  # by a fix, and not by a listing
        self.listeners: list[Callable[[], None]] = []  # told when a fix is applied or undone
        self._known: tuple[object, Facts] | None = None
        self._lock = threading.RLock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.RLock()))

    def _state(self) -> object:
        """Cheap to read, and different whenever the facts may be."""
        sites = [files.modified(entry) for entry in sys.path if entry.endswith("-packages")]
        stage = process.python_stage(), self._made_devices(), self._failed_listing()
        return os.environ.copy(), sys.path[:], sites, stage, len(self.applied), _remembered()

    def _made_devices(self) -> bool:
        """`tf.test.is_gpu_available()` creates the devices unknown to Python, but the log shows it."""
        return "gpu-created" in self.tally.harmless

    def _stage(self, here: Process) -> Stage:
        """What looks like a listing, judged by the log. A listing that Python does not know of always prints."""
        if self._made_devices():
            return Stage.RUNNING
        heard = here.watched and here.env.get("TF_CPP_MIN_LOG_LEVEL", "0") == "0"
        unlisted = self.mapped_driver and heard and here.listed is None and not self._failed_listing()
        return Stage.IMPORTED if unlisted else Stage.LISTED

    def _failed_listing(self) -> bool:
        return any(BY_ID[cause].blocks for cause in list(self.tally.causes))

    def _gather(self, fresh: bool) -> Facts:
        facts = gather(self.starting_env, self.watched, reuse=not fresh)
        stage = self._stage(facts.process) if facts.process.stage == Stage.LISTED else facts.process.stage
        touched = facts.process.driver_touched and not self.mapped_driver
        here = replace(facts.process, stage=stage, driver_touched=touched, remembered=_remembered())
        return replace(facts, process=here)

    @property
    def last_facts(self) -> Facts | None:
        return self._known[1] if self._known else None

    def is_stale(self) -> bool:
        return self._known is None or self._known[0] != self._state()

    def facts(self, fresh: bool = False) -> Facts:
        with self._lock:
            state = self._state()
            if fresh or self._known is None or self._known[0] != state:
                self._known = state, self._gather(fresh)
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
