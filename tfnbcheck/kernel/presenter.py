"""Keeps the notebook's outputs in step with the state. Imported off the main thread, so loading stays quick."""

from __future__ import annotations

import os
import time
from dataclasses import replace
from typing import Callable, Sequence

from ..diagnose.report import diagnose
from ..model.events import Faulted, Snapshot
from ..model.findings import Report
from ..model.fixes import Outcome
from ..rules.occupancy import VARIABLE
from ..state import STATE
from ..views import html, text
from . import ipython
from .cards import Cards, Slot
from .cell import Cell
from .clicks import Clicks
from .displays import bundle
from .lab import Lab
from .meters import Meters, Observer
from .notebook import RUNS, Notebook
from .pages import Pages
from .panel import MAX_PANELS, LivePanel
from .remarks import Remarks
from .runs import Runs
from .screen import Screen
from .surveyor import Surveyor

PATIENCE = 0.8  # seconds for which a new problem waits for the facts that may explain or excuse it
SETTLE = 0.5  # seconds between updates of the folded line after its cell has ended


class Presenter:
    """Owns the cards, the panels and the comm to JupyterLab. Only the screen's thread calls it, and it never waits."""

    def __init__(
        self,
        notebook: Notebook,
        screen: Screen,
        surveyor: Surveyor,
        at_start: Snapshot,
        reserved: tuple[str, str] | None,
    ) -> None:
        self._notebook, self._surveyor = notebook, surveyor
        self._clicks = Clicks(notebook, screen, surveyor, self)
        first_cell = notebook.activity.first_cell
        self._cards = Cards(
            notebook.settings, self._clicks, Slot.at(first_cell, *reserved) if first_cell and reserved else None
        )
        self._remarks = Remarks(at_start.totals)
        self._meters = Meters(notebook)
        self.runs = Runs(notebook, self._meters)
        self._pages = Pages()
        self._lab: Lab | None = None
        self._observers: list[Observer] = []
        if ipython.is_served(notebook.shell):
            notebook.guard(Lab.part, self._open_lab)()
        self._revision: int | None = None  # of what is on screen; None if it has to be drawn in any case
        self._has_had_cell = False
        self._asked_after: float | None = None  # the end of the last cell after which the facts were asked for
        self._waiting_since: float | None = None
        self._folded_at = 0.0
        self._chosen = os.environ.get(VARIABLE)

    def _open_lab(self) -> None:
        self._lab = Lab(self._notebook, self._clicks, self._pages)
        self._observers.append(self._lab)

    @property
    def has_lab(self) -> bool:
        return self._lab in self._observers

    def tick(self) -> None:
        if not self._notebook.has_failed(RUNS):
            self._notebook.guard(RUNS, self.runs.tick)()
        snapshot, activity = STATE.snapshot, self._notebook.activity
        are_facts_due = activity.ended_at != self._asked_after or snapshot.awaits_facts or snapshot.fingerprint is None
        if are_facts_due and not snapshot.changing:
            self._asked_after = activity.ended_at
            self._surveyor.ask()
        self._note_started_cells()
        may_fold = not activity.is_busy and time.monotonic() - self._folded_at > SETTLE
        fold = may_fold and activity.cell is not None and snapshot.totals != self._remarks.accounted
        if (fold or snapshot.revision != self._revision) and self._has_waited_for_facts(snapshot):
            self.draw(fold)
        self._notebook.guard("buttons", self._clicks.tick)()
        if snapshot.facts:
            wanted = any(observer.wants_figures(self._meters) for observer in self._observers)
            if wanted and not snapshot.changing:
                self._follow_choice_of_gpus()
            with STATE.guarded("meters"):
                self._meters.tick(snapshot.facts, wanted, self.runs.wants_figures)
            self._tell_observers(lambda observer: observer.tick(self._meters))

    def _follow_choice_of_gpus(self) -> None:
        """One cell may choose its GPUs and then train for hours, and the facts are otherwise read after it."""
        if (chosen := os.environ.get(VARIABLE)) != self._chosen:
            self._chosen = chosen
            self._surveyor.ask()

    def _has_waited_for_facts(self, snapshot: Snapshot) -> bool:
        if not snapshot.awaits_facts:
            self._waiting_since = None
            return True
        self._waiting_since = self._waiting_since or time.monotonic()
        return time.monotonic() - self._waiting_since > PATIENCE

    def _note_started_cells(self) -> None:
        started = self._notebook.started
        while started:
            if self._cards.note_start(started.popleft()) or not self._has_had_cell:
                self._revision, self._has_had_cell = None, True

    def draw(self, fold: bool = False) -> None:
        snapshot, activity = STATE.snapshot, self._notebook.activity
        if snapshot.changing or (snapshot.facts and snapshot.fingerprint is None):
            return  # the facts at hand are from before a fix, or from the middle of one
        if self._notebook.in_terminal and activity.cell and not activity.is_busy:
            return  # it would land in the prompt
        self._note_started_cells()
        self._revision = snapshot.revision
        report = diagnose(snapshot)
        for fault in report.faults:
            STATE.post(Faulted(fault))
        if cell := activity.cell:
            shown = report
            if not self._notebook.wants_forecast(report.facts):
                shown = replace(report, findings=tuple(one for one in report.findings if one.seen_at is not None))
            self._cards.show(shown, snapshot.fixed, cell)
            self._remarks.hint(report, cell)
            if fold:
                self._folded_at = time.monotonic()
                self._remarks.fold(report, snapshot.totals, self._cards, cell)
                self._remarks.tell_of_run(report, snapshot, self._cards, cell)
        self._tell_observers(lambda observer: observer.show(report, activity.cell))

    def _tell_observers(self, tell: Callable[[Observer], None]) -> None:
        """One that fails is told no more."""
        for observer in self._observers[:]:
            try:
                tell(observer)
            except Exception as error:
                self._observers.remove(observer)
                self._notebook.fail(observer.part, error)

    def open_panel(self, report: Report, cell: Cell) -> None:
        """`cell` is as the magic sees it, so that `%%capture` takes the output. The running one has the page's id."""
        home = self._notebook.activity.cell or cell
        panels = [one for one in self._observers if isinstance(one, LivePanel)]
        for old in panels:
            if old in panels[: 1 - MAX_PANELS] or old.is_cleared_by(home):
                self._observers.remove(old)
                old.close()
        self._observers.append(LivePanel(self._notebook, self._clicks, report, home, cell, self._meters, self._pages))

    def note_click(self, cause: str, outcomes: Sequence[Outcome]) -> None:
        self._cards.clicked[cause] = outcomes

    def announce(self, outcomes: Sequence[Outcome]) -> None:
        """For a click whose button has gone. A reloaded page gets no output for an earlier cell, so it is told too."""
        content = bundle(html.outcomes(outcomes), text.outcomes(outcomes))
        if cell := self._notebook.activity.cell:
            cell.show(content)
        if self._lab:
            self._lab.announce(content["text/plain"])

    def restart(self, cause: str, page: str | None) -> bool:
        """Ask the page to restart the kernel. False if it has no extension to do so."""
        if not (self._lab and page):
            return False
        if cell := self._notebook.activity.cell:
            self._cards.show_restart(cause, cell)
        self._lab.restart(page)
        return True

    def close(self) -> None:
        if STATE.snapshot.totals != self._remarks.accounted:
            self.draw(fold=True)
        self._tell_observers(lambda observer: observer.close())
        self._meters.close()
        if cell := self._notebook.activity.cell:
            self._cards.close(cell)
        self._clicks.close()
