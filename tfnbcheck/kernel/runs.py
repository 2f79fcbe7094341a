"""Follows each cell's computing from the screen's thread, and tells the state what it came to."""

from __future__ import annotations

import time

from ..frameworks.runs.backends import WITHOUT_KERAS, is_any_imported
from ..model.events import RanOutOfMemory, RunMeasured
from ..model.machine import Gpu
from ..model.runs import Run, Shortage
from ..rules import allocations
from ..runs.cards import others_memory
from ..runs.holdings import holdings
from ..runs.recorder import Recorder
from ..state import STATE
from . import ipython
from .cell import Cell
from .meters import Meters
from .notebook import Notebook

LEAST_WORK = 0.5  # of the threshold, that a long cell has spent in the framework if it gets a line
POLL_AFTER = 0.2  # of the threshold: a short cell is not worth a child process that asks the driver
INTERIM = 6  # times the threshold, between reports on a cell that is still running


class Runs:
    """Used by the screen's thread."""

    def __init__(self, notebook: Notebook, meters: Meters) -> None:
        self._notebook, self._meters = notebook, meters
        self._cell: Cell | None = None
        self._recorder: Recorder | None = None
        self._heard_at = self._reported = 0.0

    @property
    def wants_figures(self) -> bool:
        recorder, threshold = self._recorder, self._notebook.settings.run_threshold
        return recorder is not None and recorder.devices.offered > 0 and recorder.worked >= threshold * POLL_AFTER

    def tick(self) -> None:
        notebook, activity = self._notebook, self._notebook.activity
        cell = activity.cell
        if not (cell and activity.is_busy and notebook.settings.watch_runs and is_any_imported()):
            self._recorder = None
            return
        if cell is not self._cell:
            self._cell, self._reported, self._heard_at = cell, 0.0, time.monotonic()
            self._recorder = Recorder(cell.thread, cell.number, lambda file: ipython.cell_of(notebook.shell, file))
        if (recorder := self._recorder) is None:
            return
        recorder.look()
        threshold = notebook.settings.run_threshold
        cell.has_run_to_report = recorder.worked > threshold * LEAST_WORK or recorder.has_moved(STATE.snapshot.placed)
        if self.wants_figures and self._meters.heard_at > self._heard_at:
            self._heard_at = self._meters.heard_at
            recorder.devices.note_figures(self._meters.gpus)
        if cell.attended and recorder.worked - self._reported >= threshold * INTERIM:
            self._reported = recorder.worked
            self.report(is_over=False)

    def report(self, is_over: bool) -> Run | None:
        """Post what the running cell has done so far."""
        recorder, cell, facts = self._recorder, self._cell, STATE.snapshot.facts
        if recorder is None or cell is None or cell is not self._notebook.activity.cell or not recorder.worked:
            return None
        threshold = self._notebook.settings.run_threshold
        is_long = time.monotonic() - cell.started_at > threshold and recorder.worked > threshold * LEAST_WORK
        run = recorder.run(facts.driver.visible if facts else (), is_long)
        STATE.post(RunMeasured(run))
        if is_over:
            self._recorder = None
        return run

    def explain_shortage(self, error: str, namespace: dict[str, object]) -> None:
        """While the main thread waits, after a cell has run out of GPU memory."""
        run, gpus = self.report(is_over=False), WITHOUT_KERAS.gpus()
        shortage = Shortage(
            allocations.read(error, self._notebook.log.text()),
            holdings(namespace, WITHOUT_KERAS),
            max((memory.current for memory in gpus.values()), default=None),
            run.batch if run else None,
            bool(run and run.trains),
            max(map(others_memory, self._cards(run)), default=0),
        )
        STATE.post(RanOutOfMemory(shortage))

    def _cards(self, run: Run | None) -> list[Gpu]:
        """The latest figures of those that it ran on."""
        facts = STATE.snapshot.facts
        visible = facts.driver.visible if facts else ()
        used = [gpu.number for gpu in run.gpus] if run and run.gpus else [gpu.index for gpu in visible[:1]]
        return [gpu for gpu in self._meters.gpus or visible if gpu.index in used]
