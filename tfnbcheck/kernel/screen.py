"""The thread that draws. It owns every output and widget, and other threads hand it jobs."""

from __future__ import annotations

from typing import Callable

from .. import forks
from ..workers import Job, Worker
from . import ipython
from .notebook import Notebook

POLL, DOZE = 0.1, 0.5  # seconds between looks: in and just after a cell, and otherwise
ALERT_FOR = 2.0
HEAD_START = 0.02  # for the load cell, which would otherwise share the GIL with the slow imports
PATIENCE = 10.0  # seconds that another thread waits for a job


class Screen:
    """Any thread may call it. Forks wait for each job, because drawing imports modules and takes others' locks."""

    def __init__(self, notebook: Notebook, tick: Callable[[], None]) -> None:
        self._notebook, self._draw = notebook, tick
        self._is_dozing = self._is_stuck = False
        self._worker = Worker("screen", self._tick, at_end=lambda: ipython.release_thread(notebook.shell))

    def start(self) -> None:
        self._worker.start(first_tick=HEAD_START)

    @property
    def has_stopped(self) -> bool:
        return self._worker.is_stopping

    def submit(self, part: str, function: Callable[[], object]) -> Job:
        return self._worker.submit(lambda: self._run(part, function))

    def call(self, part: str, function: Callable[[], object]) -> None:
        """Wait until it is done. Once a wait has run out, none is made until the thread has moved again."""
        if self._worker.is_current:  # a job has changed a widget, whose observer calls back
            function()
        elif not self.has_stopped and not self.submit(part, function).wait(0 if self._is_stuck else PATIENCE):
            self._is_stuck = True

    def wake(self) -> None:
        self._worker.wake()

    def wake_if_dozing(self) -> None:
        if self._is_dozing:
            self._worker.wake()

    def stop(self) -> None:
        self._worker.stop(1)

    def _run(self, part: str, function: Callable[[], object]) -> None:
        with forks.held_off():
            self._notebook.guard(part, function)()
        self._is_stuck = False

    def _tick(self) -> float:
        self._run("display", self._draw)
        self._is_dozing = True  # first, so that a cell which starts just now wakes this thread
        self._is_dozing = self._notebook.activity.idle_time > ALERT_FOR
        return DOZE if self._is_dozing else POLL
