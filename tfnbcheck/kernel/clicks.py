"""Takes a click from the thread that it arrives on to the screen's, and a fix from there to the main thread."""

from __future__ import annotations

import threading
import time
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Callable, Protocol, Sequence

from ..diagnose.report import past_incidents
from ..model.findings import Report
from ..model.fixes import Outcome
from ..model.machine import Gpu
from ..state import STATE
from ..store import remembered
from ..views import markdown
from . import ipython
from .cell import Cell
from .meters import busy_time
from .notebook import Notebook
from .screen import Screen
from .surveyor import Surveyor

if TYPE_CHECKING:
    from ..views.controls import Answer, Then

_PART = "buttons"
BUSY_AFTER = 0.3  # seconds that a cell runs before the buttons say that a click would wait
DRAINED_AFTER = 2.0  # seconds without a cell, after which no click is still queued
SHUTDOWN_WITHIN = 0.5  # seconds from the interrupt with which Jupyter begins a restart, to its request to shut down


class Host(Protocol):
    """The presenter. These run on the screen's thread."""

    @property
    def has_lab(self) -> bool: ...
    def draw(self) -> None: ...
    def note_click(self, cause: str, outcomes: Sequence[Outcome]) -> None: ...
    def announce(self, outcomes: Sequence[Outcome]) -> None: ...
    def restart(self, cause: str, page: str | None) -> bool: ...


class Clicks:
    """The widgets' `Actions`. Any thread may call `handle`, and the screen's thread calls the rest.

    A fix runs on the main thread, between cells, because a running cell may be importing the framework.
    """

    def __init__(self, notebook: Notebook, screen: Screen, surveyor: Surveyor, host: Host) -> None:
        self._notebook, self._screen, self._surveyor, self._host = notebook, screen, surveyor, host
        self._tasks: deque[Callable[[], None]] = deque()
        self._page: str | None = None  # that of the click at hand, if it has the lab extension
        self._clicked_after: Cell | None = None
        self._retired: list[Callable[[], None]] = []
        self._roots: dict[str, Any] = {}

    @property
    def roots(self) -> dict[str, Any]:
        """The open widgets that may be outputs, by their ids."""
        self._roots = {key: root for key, root in self._roots.items() if root.comm is not None}
        return self._roots

    @property
    def is_any_waiting(self) -> bool:
        return bool(self._tasks)

    def handle(self, handler: Callable[[], None]) -> None:
        def job() -> None:
            self._clicked_after = self._notebook.activity.cell
            handler()

        self._screen.call(_PART, job)
        self._screen.wake()
        if threading.current_thread() is threading.main_thread():
            self._run_tasks()

    def handle_for(self, page: str, handler: Callable[[], None]) -> None:
        """For a message from the lab extension. It never waits, because the kernel's control thread calls it."""
        self._screen.submit(_PART, lambda: self._on_behalf_of(page, handler))
        self._screen.wake()

    def _on_behalf_of(self, page: str | None, handler: Callable[[], None]) -> None:
        self._page = page
        try:
            handler()
        finally:
            self._page = None

    def adopt(self, root: Any) -> None:
        root.has_mirror = self._host.has_lab  # if not, even a page with the lab extension needs the widget itself
        self._roots[root.model_id] = root

    def retire(self, close: Callable[[], None]) -> None:
        activity = self._notebook.activity
        if activity.cell is self._clicked_after and not activity.is_busy:  # what may still come is a double click
            close()
        else:
            self._retired.append(close)

    def refuse(self, label: str) -> None:
        words = f"Your click on “{label}” came when that button no longer applied. Nothing was changed."
        self._host.announce([Outcome("", "failed", words)])

    def tick(self) -> None:
        activity = self._notebook.activity
        if self._tasks and not activity.is_busy:
            ipython.on_main_thread(self._notebook.shell, self._run_tasks)
        if activity.idle_time > DRAINED_AFTER:
            self.close()
        for root in self.roots.values():
            from ..views.controls import show_busy

            show_busy(root, busy_time(activity) > BUSY_AFTER)

    def close(self) -> None:
        while self._retired:
            self._retired.pop()()

    def _run_tasks(self) -> None:
        """The main thread also comes here while a cell awaits something."""
        while self._tasks and not (self._screen.has_stopped or self._notebook.activity.is_busy):
            if self._notebook.activity.idle_time < SHUTDOWN_WITHIN:  # or a restart would cut an install short
                time.sleep(0.02)
                continue
            try:
                task = self._tasks.popleft()
            except IndexError:
                return
            self._notebook.guard(_PART, task)()

    def _withdraw(self, task: Callable[[], None]) -> bool:
        try:
            self._tasks.remove(task)
        except ValueError:
            return False
        return True

    def _change(self, cause: str, change: Callable[[], Sequence[Outcome]], answer: Answer, then: Then) -> None:
        waits = self._notebook.activity.is_busy
        page = None if waits else self._page  # a restart hours after its click would destroy what the cell has made

        def conclude(outcomes: Sequence[Outcome]) -> None:
            answer.end()
            if not (waits and answer.is_closed):
                self._on_behalf_of(page, lambda: then(outcomes))
            elif any(outcome.status != "fixed" for outcome in outcomes):
                self._host.announce(outcomes)

        def task() -> None:
            if waits:
                self._screen.call(_PART, answer.begin)
            with STATE.changing():
                outcomes = _outcomes_of(change)
                self._screen.call(_PART, lambda: self._host.note_click(cause, outcomes))
            self._surveyor.refresh()
            self._screen.call("display", self._host.draw)
            self._screen.call(_PART, lambda: conclude(outcomes))
            self._screen.wake()

        if waits:
            answer.wait(lambda: self._withdraw(task))
        else:
            answer.begin()
        self._tasks.append(task)
        ipython.on_main_thread(self._notebook.shell, self._run_tasks)

    def fix(self, cause: str, answer: Answer, then: Then, remember: bool = False, install: bool = False) -> None:
        """With no cause, it is a plain `%tfcheck fix`."""
        from ..fixes import plan
        from ..fixes.request import Request

        def show_progress(line: str) -> None:
            self._screen.submit(_PART, lambda: answer.progress(line))

        request = Request((cause,) if cause else (), remember, install, progress=show_progress)
        self._change(cause, lambda: plan.fix(request), answer, then)

    def undo(self, cause: str, answer: Answer) -> None:
        from ..fixes.undo import undo

        self._change(cause, lambda: undo(cause), answer, answer.tell)

    def restart(self, cause: str) -> bool:
        return self._host.restart(cause, self._page)

    def applied(self) -> dict[str, str]:
        titles = {applied.cause: applied.fix.title for applied in STATE.snapshot.applied}
        for cause in remembered.read().causes:
            titles[cause] = f"{titles.get(cause, cause)} (remembered)"
        return titles

    def log(self) -> str:
        return self._notebook.log.text()

    def log_size(self) -> int:
        return self._notebook.log.total

    def bug_report(self, report: Report, gpus: tuple[Gpu, ...]) -> str:
        if report.facts and gpus:
            report = replace(report, facts=replace(report.facts, driver=replace(report.facts.driver, gpus=gpus)))
        return markdown.report(report, STATE.snapshot.faults, past_incidents(STATE.snapshot))


def _outcomes_of(change: Callable[[], Sequence[Outcome]]) -> Sequence[Outcome]:
    try:
        with ipython.interruptible():
            return change()
    except KeyboardInterrupt as interrupt:  # an install puts into it what has become of the packages
        return [Outcome("", "failed", f"It was cancelled. {interrupt}".strip())]
    except Exception as error:  # a click has no cell to show it in
        STATE.keep_fault("fixes", error)
        return [Outcome("", "failed", "tfnbcheck had a fault of its own. `%tfcheck report` has it.")]
