"""Takes a click from the thread that it arrives on to the screen's, and a fix from there to the main thread."""

from __future__ import annotations

import threading
from collections import deque
from typing import TYPE_CHECKING, Callable, Protocol, Sequence

from ..diagnose.report import past_incidents
from ..model.findings import Report
from ..model.fixes import Outcome
from ..state import STATE
from ..store import remembered
from ..views import markdown
from . import ipython
from .notebook import Notebook
from .screen import Screen
from .surveyor import Surveyor

if TYPE_CHECKING:
    from ..views.widgets import Then

_PART = "buttons"


class Host(Protocol):
    """The presenter. These run on the screen's thread."""

    def draw(self) -> None: ...
    def note_click(self, cause: str, outcomes: Sequence[Outcome]) -> None: ...
    def restart(self, cause: str, page: str | None) -> bool: ...


class Clicks:
    """The widgets' `Actions`. Any thread may call `handle`, and the screen's thread calls the rest.

    A fix runs on the main thread, between cells, because a running cell may be importing the framework.
    """

    def __init__(self, notebook: Notebook, screen: Screen, surveyor: Surveyor, host: Host) -> None:
        self._notebook, self._screen, self._surveyor, self._host = notebook, screen, surveyor, host
        self._tasks: deque[Callable[[], None]] = deque()
        self._page: str | None = None  # that of the last click

    def handle(self, handler: Callable[[], None]) -> None:
        page = ipython.requesting_page(self._notebook.shell)

        def job() -> None:
            self._page = page
            handler()

        self._screen.call(_PART, job)
        self._screen.wake()
        if threading.current_thread() is threading.main_thread():
            self._run_tasks()

    def between_cells(self, task: Callable[[], None]) -> None:
        self._tasks.append(task)
        ipython.on_main_thread(self._notebook.shell, self._run_tasks)

    def _run_tasks(self) -> None:
        while self._tasks and not self._screen.has_stopped:
            self._notebook.guard(_PART, self._tasks.popleft())()

    def _change(self, cause: str, change: Callable[[], Sequence[Outcome]], then: Then) -> None:
        def task() -> None:
            with STATE.changing():
                try:
                    with ipython.interruptible():
                        outcomes = change()
                except KeyboardInterrupt as interrupt:  # an install puts into it what has become of the packages
                    outcomes = [Outcome("", "failed", f"It was cancelled. {interrupt}".strip())]
                except Exception as error:  # a click has no cell to show it in
                    STATE.keep_fault("fixes", error)
                    outcomes = [Outcome("", "failed", "tfnbcheck had a fault of its own. `%tfcheck report` has it.")]
                self._screen.call(_PART, lambda: self._host.note_click(cause, outcomes))
            self._surveyor.refresh()
            self._screen.call("display", self._host.draw)
            self._screen.call(_PART, lambda: then(outcomes))
            self._screen.wake()

        self.between_cells(task)

    def fix(
        self, cause: str, then: Then, progress: Callable[[str], None], remember: bool = False, install: bool = False
    ) -> None:
        """With no cause, it is a plain `%tfcheck fix`."""
        from ..fixes import plan
        from ..fixes.request import Request

        def show_progress(line: str) -> None:
            self._screen.submit(_PART, lambda: progress(line))

        request = Request((cause,) if cause else (), remember, install, progress=show_progress)
        self._change(cause, lambda: plan.fix(request), then)

    def undo(self, cause: str, then: Then) -> None:
        from ..fixes.undo import undo

        self._change(cause, lambda: undo(cause), then)

    def restart(self, cause: str) -> bool:
        return self._host.restart(cause, self._page)

    def applied(self) -> dict[str, str]:
        titles = {applied.cause: applied.fix.title for applied in STATE.snapshot.applied}
        for cause in remembered.read().causes:
            titles[cause] = f"{titles.get(cause, cause)} (remembered)"
        return titles

    def log(self) -> str:
        return self._notebook.log.text()

    def bug_report(self, report: Report) -> str:
        return markdown.report(report, STATE.snapshot.faults, past_incidents(STATE.snapshot))
