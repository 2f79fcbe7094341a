"""Load and memory over time. The GPUs are polled once for all who want their figures, and otherwise not at all."""

from __future__ import annotations

import time
from collections import deque
from typing import Protocol

from ..model.facts import Facts
from ..model.findings import Report
from ..model.machine import Gpu
from ..model.runs import Moment
from ..probes import host
from ..probes.monitor import INTERVAL, Monitor
from ..state import STATE
from ..views import charts, html
from .cell import Cell
from .notebook import Activity, Notebook

HISTORY = 120  # moments, about one a second
FRESH = 5.0  # seconds for which figures pass as the present ones
SILENCE = 10.0  # seconds without the figures that were asked for, after which the driver is said not to answer
ABANDONED = 600.0  # a closed browser tab says nothing, so polling also stops this long after the last cell


def busy_time(activity: Activity) -> float:
    """For how long the running cell has run."""
    return time.monotonic() - activity.cell.started_at if activity.cell and activity.is_busy else 0.0


def own_gpus(facts: Facts) -> frozenset[int] | None:
    """The driver's numbers for the GPUs that this kernel gets. None if CUDA did not say."""
    visible, chosen = facts.driver.visible, STATE.snapshot.visible
    if not visible and not facts.driver.hidden:
        return None
    if chosen and chosen.framework == facts.framework:
        return frozenset(gpu.index for place, gpu in enumerate(visible) if place in chosen.gpus)
    return frozenset(gpu.index for gpu in visible)


class Observer(Protocol):
    """A panel, or the lab extension. The screen's thread makes each call."""

    part: str  # its name, if it fails

    def show(self, report: Report, cell: Cell | None) -> None: ...
    def wants_figures(self, meters: Meters) -> bool: ...
    def tick(self, meters: Meters) -> None: ...
    def close(self) -> None: ...


class Meters:
    """Used by the screen's thread."""

    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook
        self._monitor: Monitor | None = None
        self._stopping = False
        self._history: deque[Moment] = deque(maxlen=HISTORY)
        self._clocks = time.monotonic(), time.process_time()  # at the last moment
        self._cores = host.cores()
        self._note = ""
        self._markup: str | None = ""  # None until someone asks for the latest
        self.gpus: tuple[Gpu, ...] = ()
        self.own: frozenset[int] | None = None
        self.heard_at = 0.0  # of the last sample, by the monotonic clock
        self.read_at = time.time()  # likewise by the wall's; until the first, the figures are those of the facts
        self._answering: Facts | None = None  # the latest in which the driver did not refuse

    @property
    def is_old(self) -> bool:
        return time.time() - self.read_at > FRESH

    @property
    def markup(self) -> str:
        if self._markup is None:
            note = html.line("off", self._note) if self._note else ""
            self._markup = html.page(charts.live(self.gpus, self.own, self._history, HISTORY) + note)
        return self._markup

    def tick(self, facts: Facts, is_watched: bool, is_measured: bool) -> None:
        """The figures are for someone who watches, or for a run that is measured."""
        self._note_driver(facts)
        can_poll = self._answering is not None
        wanted = can_poll and (is_watched or is_measured)
        self._start_or_stop(wanted)
        gpus, note, is_news = self.gpus or facts.driver.gpus, "", False
        if monitor := self._monitor:
            if not self._stopping:
                monitor.update()
            if monitor.gpus is not None and monitor.heard_at > self.heard_at:
                gpus, self.heard_at, self.read_at, is_news = monitor.gpus, monitor.heard_at, time.time(), True
            if time.monotonic() - monitor.heard_at > SILENCE:
                note = "The driver is not answering, so these figures are old."
        if can_poll and not wanted:
            note = "Paused. These figures move again when a cell runs."
        if gpus is not self.gpus or note != self._note:
            self.gpus, self._note, self._markup = gpus, note, None
        if is_news or (not wanted and self._is_cells_moment_due()):
            self._add_moment(gpus if is_news else ())

    def _note_driver(self, facts: Facts) -> None:
        """Facts that were read while the driver hung lack its cards, and are not read again when it recovers."""
        driver = facts.driver
        if (driver.nvml == 0 and driver.gpus) or (driver.is_slow and facts.library("nvml")):
            self._answering = facts
        if (own := own_gpus(facts)) != self.own and not (own is None and driver.failure):
            self.own, self._markup = own, None

    def _start_or_stop(self, wanted: bool) -> None:
        self._stopping = self._stopping or not wanted
        if self._stopping and (self._monitor is None or self._monitor.stop()):
            self._monitor, self._stopping = None, False
        if wanted and self._answering and self._monitor is None:
            self._monitor = Monitor(self._answering)

    def _is_cells_moment_due(self) -> bool:
        """With no figures from a GPU, the charts move only while a cell runs."""
        activity, now = self._notebook.activity, time.monotonic()
        if not (activity.cell and activity.is_busy):
            self._clocks = now, time.process_time()
        return now - self._clocks[0] >= INTERVAL

    def _add_moment(self, gpus: tuple[Gpu, ...]) -> None:
        activity, before = self._notebook.activity, self._clocks
        self._clocks = time.monotonic(), time.process_time()
        wall, processor = (end - start for start, end in zip(before, self._clocks))
        load = min(processor / wall / self._cores, 1) if wall > 0 else 0
        known = self._history[-1].footprint if self._history else host.footprint()
        cell = activity.cell.number if activity.cell and activity.is_busy else None
        self._history.append(Moment(cell, gpus, load, known._replace(used=host.resident())))
        self._markup = None

    def close(self) -> None:
        if self._monitor:
            self._monitor.stop(1)
