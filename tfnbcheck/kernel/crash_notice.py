"""Keeps this kernel's crash note, and says how the notebook's last kernel died.

The notice is an ordinary output, of the first cell or of the lab extension's request (`labextension/src/crash.ts`).
Its `transient` part, which is never saved, tells the extension under which cell it belongs.
"""

from __future__ import annotations

import os
import sys
import time
from typing import TYPE_CHECKING, Any

from ..capture import signals
from ..capture.hooks import Hooks
from ..probes import host
from ..state import STATE
from ..store import crashes
from ..store.crashes import Journal, Remains
from . import ipython
from .cell import Cell
from .identity import identities
from .notebook import Notebook
from .screen import Screen
from .surveyor import Surveyor

if TYPE_CHECKING:
    from ..model.findings import Crash

PART = "crash notice"
SENDING = 0.1  # seconds for ZeroMQ's own thread to write a message out. It does not say when it has
LATE_TICK = 1.0  # seconds. After a longer gap, native code may have been holding up every Python thread


class CrashNote:
    """What this kernel leaves behind if it dies. The main thread calls it, and the screen's calls `tick`."""

    def __init__(self, notebook: Notebook) -> None:
        self._notebook, self._traces = notebook, Hooks()
        self.journal = Journal(identities(notebook.shell))
        self._sized_after = 0.0  # the end of the last cell after which the journal got the kernel's size
        self._ticked_at = time.monotonic()

    def trace(self) -> None:
        """Once descriptor 2 is the spool."""
        with STATE.guarded("crash traces"):
            signals.trace_crashes(self._traces)
            signals.trace_termination(self._traces, self.journal.fileno())
            self._traces.before(os, "_exit", self._notebook.guard(PART, self._note_exit))

    def _note_exit(self, status: object = None) -> None:
        if ipython.is_leaving_with_the_server():
            self.journal.discard()
        elif isinstance(status, int):
            self.journal.note_exit(status)

    def tick(self) -> None:
        self.journal.touch()
        if sys.platform == "win32":  # it has no SIGTERM, and kills nothing for want of memory
            return
        self._note_size()
        now = time.monotonic()
        is_on_time, self._ticked_at = now - self._ticked_at < LATE_TICK, now
        if is_on_time and self._notebook.activity.is_busy and ipython.is_asked_before_termination(self._notebook.shell):
            self.journal.note_pulse()

    def _note_size(self) -> None:
        """A kernel that is killed for want of RAM gets no moment to say how large it was."""
        activity = self._notebook.activity
        if activity.is_busy or self._sized_after != activity.ended_at:
            self._sized_after = activity.ended_at
            if self.journal.is_size_due(host.resident()):
                with STATE.guarded(PART):
                    self.journal.note_size(host.footprint())

    def close(self) -> None:
        try:
            self._traces.close()
        finally:
            self.journal.discard()


class CrashNotice:
    """Used by the main thread."""

    def __init__(self, notebook: Notebook, screen: Screen, surveyor: Surveyor) -> None:
        self._notebook, self._screen, self._surveyor = notebook, screen, surveyor

    def begin(self, journal: Journal, cell: Cell) -> None:
        """At the first cell. A record is removed as it is read, and until now there was nowhere to show it."""
        shell = self._notebook.shell
        names = identities(shell)  # VS Code has named the notebook by now
        journal.identify(names)
        if ipython.is_served(shell):
            ipython.send_on_comm(shell, "tfnbcheck-crash", {"tfnbcheck_watches": True})
            ipython.await_sending(shell)  # this cell may be the kernel's last
        if remains := crashes.claim(names):
            self.show(remains, cell)

    def show(self, remains: Remains, cell: Cell) -> None:
        """Waits until it has been sent, because what killed the last kernel is often the next thing to run."""

        def then(crash: Crash) -> None:
            self._screen.call(PART, lambda: _show(crash, remains, cell))

        self._surveyor.examine(remains, then)
        self._surveyor.await_examination()
        ipython.await_sending(self._notebook.shell)
        time.sleep(SENDING)


def _show(crash: Crash, remains: Remains, cell: Cell) -> None:
    from ..views import html, text
    from .displays import bundle

    place: dict[str, Any] = {"tfnbcheck_crash": {**remains.place._asdict(), "number": remains.cell}}
    cell.show(bundle(html.crash(crash), text.crash(crash)), {"tfnbcheck": {"crash": True}}, transient=place)
