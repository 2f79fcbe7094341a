"""What the main thread tells our other threads about the notebook."""

from __future__ import annotations

import os
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

from ..capture.log import Log
from ..state import STATE
from . import ipython
from .cell import Cell
from .settings import Settings

if TYPE_CHECKING:
    from ..model.facts import Facts

RUNS = "watching of runs"  # a part that can fail
MAX_UNSEEN_STARTS = 10_000


class Activity(NamedTuple):
    """It is replaced whole, so a reader never sees half of a change."""

    cell: Cell | None = None  # running, or the last to run
    first_cell: Cell | None = None
    is_busy: bool = False
    ended_at: float = 0.0  # when the last cell ended

    @property
    def idle_time(self) -> float:
        return 0.0 if self.is_busy else time.monotonic() - self.ended_at


class Notebook:
    """The main thread alone sets `activity` and `was_asked`, and adds to `started`. Any thread may use the rest."""

    def __init__(self, shell: Any, settings: Settings) -> None:
        self.shell, self.settings = shell, settings
        self.log = Log(lambda: settings.log_limit)
        self.in_terminal = ipython.is_terminal(shell)
        self.activity = Activity(ended_at=time.monotonic())
        self.started: deque[Cell] = deque(maxlen=MAX_UNSEEN_STARTS)  # cells, until the presenter takes them
        self.was_asked = False  # a cell or a page has loaded the extension or used the magic, so it wants the forecast
        self._pid = os.getpid()
        self._failed_parts: dict[str, Exception] = {}

    @property
    def is_forked(self) -> bool:
        """Whether this is a copy of the kernel, in which none of our threads exists."""
        return os.getpid() != self._pid

    def wants_forecast(self, facts: Facts | None) -> bool:
        """Where the extension has loaded by itself, a notebook that uses no framework hears nothing of one."""
        return self.was_asked or (facts is not None and facts.is_in_use)

    def write(self, text: str) -> None:
        cell = self.activity.cell
        if cell and not self.in_terminal:
            cell.write(text)
        else:
            ipython.real_stderr(self.shell).write(text)

    def has_failed(self, part: str) -> bool:
        return part in self._failed_parts

    def fail(self, part: str, error: Exception, effect: str = "") -> None:
        """Say once that a part of ours has failed, and keep the traceback."""
        STATE.keep_fault(part, error)
        if self._failed_parts.setdefault(part, error) is error:
            with suppress(Exception):
                self.write(
                    f"tfnbcheck had a fault of its own in its {part} ({type(error).__name__}). "
                    f"{effect or 'The rest goes on.'} `%tfcheck report` has the details.\n"
                )

    def guard(self, part: str, function: Callable[..., object]) -> Callable[..., None]:
        """No fault of ours reaches the user's code. In a forked child, the function does nothing at all."""

        def guarded(*arguments: Any, **options: Any) -> None:
            try:
                if os.getpid() == self._pid:  # `is_forked`, written out: every cell comes here several times
                    function(*arguments, **options)
            except Exception as error:
                self.fail(part, error)

        return guarded
