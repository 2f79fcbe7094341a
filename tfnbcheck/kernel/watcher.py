"""Follows a running shell, cell by cell. `stop` undoes what `start` did, and no fault in here reaches a cell."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable

from ..capture.hooks import Hooks
from ..store.crashes import Journal, vs_code_notebook
from . import messages
from .capture import Capture
from .cell import Cell, real_stderr, release_thread
from .log import Log
from .settings import Settings

if TYPE_CHECKING:
    from .presenter import Presenter

POLL, DOZE = 0.1, 0.5  # seconds between looks: in and just after a cell, and otherwise
HEAD_START = 0.02  # for the load cell, which would otherwise share the GIL with the slow imports
PATIENCE = 1.5  # seconds that the end of a cell waits for facts, and only to explain a fault that it has just seen


class Watcher:
    def __init__(self, shell: Any, settings: Settings) -> None:
        self.shell, self.settings, self.log = shell, settings, Log(settings)
        self.in_terminal = not hasattr(shell, "kernel")
        self.cell: Cell | None = None  # running, or the last to run
        self.first_cell: Cell | None = None
        self.journal: Journal | None = None
        self.running = self.saw_import = self._dozing = False
        self.active_at = time.monotonic()
        self._capture: Capture | None = None
        self._presenter: Presenter | None = None
        self._reserved: tuple[str, str] | None = None
        self._messages: deque[str] = deque()  # from logging and warnings, not yet diagnosed
        self._reruns: dict[str | None, Cell] = {}
        self._info: object = None  # of the running cell; `%%capture` runs another inside it
        self._number = 0  # of the last cell that had one
        self._pid, self._failed = os.getpid(), False
        self._wake, self._hooks, self._lock = threading.Event(), Hooks(), threading.RLock()
        self._thread = threading.Thread(target=self._follow, name="tfnbcheck", daemon=True)

    @property
    def busy(self) -> bool:
        return self._info is not None

    @property
    def presenter(self) -> Presenter:
        """The one way in to the slow imports. Threads that enter a package by different doors see it half made."""
        if self._presenter is None:
            from .presenter import Presenter

            with self._lock:
                self._presenter = self._presenter or Presenter(self, self._reserved)
        return self._presenter

    def start(self) -> None:
        self.running = True
        result: Any = getattr(self.shell.displayhook, "exec_result", None)  # there is none in a start-up file
        info = result.info if result and not result.info.silent else None
        if info:
            self.cell = self.first_cell = Cell(self.shell, getattr(info, "cell_id", None))
            self._info, self._number = info, (result.execution_count or 1) - 1
            waiting = {} if self.in_terminal else {"text/plain": "tfnbcheck is looking at this environment…"}
            self._reserved = self.cell.show(waiting), self.cell.show({})
        try:
            self.journal = Journal(self.shell)
            self._capture = Capture(self, self.journal.spool)
        except OSError as error:
            reason = error.strerror or error
            self.write(f"tfnbcheck cannot make its spool file ({reason}), so native output will flow as before.\n")
        for event, hook in (("pre_run_cell", self.guard(self._begin)), ("post_run_cell", self.guard(self._end))):
            self.shell.events.register(event, hook)
            self._hooks.callback(self.shell.events.unregister, event, hook)
        self._messages = messages.listen(self._hooks)
        if hasattr(getattr(self.shell, "kernel", None), "do_shutdown"):
            self._hooks.before(self.shell.kernel, "do_shutdown", lambda *_, **__: self.stop())
        atexit.register(self.stop)
        self._hooks.callback(atexit.unregister, self.stop)
        self.saw_import = "tensorflow" not in sys.modules and self._capture is not None
        if info:
            self._enter(info)
        self._thread.start()

    def unload(self) -> None:
        """Stop, after accounting for the lines that this cell has held back."""
        try:
            capture = self._stop_capture(for_good=True)
            if capture and capture.reader.held:
                self.guard(self.presenter.update)(0.0, ended=True)
        finally:
            self.stop()

    def stop(self) -> None:
        if os.getpid() != self._pid or not self.running:
            return
        self.running = False
        try:
            self._stop_capture(for_good=True)
            self._wake.set()
            if self._thread.is_alive() and self._thread is not threading.current_thread():
                self._thread.join(5)
            with suppress(Exception):
                if self._presenter:
                    self._presenter.close()
        finally:
            with suppress(Exception):  # each step is still taken
                self._hooks.close()

    def _stop_capture(self, for_good: bool) -> Capture | None:
        with self._lock:
            capture, self._capture = self._capture, None
        if for_good and self.journal:
            self.journal.discard()  # first, since a restart allows only seconds
        if capture:
            with suppress(Exception):
                capture.close()
        if for_good and self.journal:
            self.journal.discard()
        return capture

    def guard(self, function: Callable[..., object]) -> Callable[..., None]:
        """After a fault of ours: say so once, and get out of the way. A forked child does nothing at all."""

        def guarded(*arguments: Any, **options: Any) -> None:
            try:
                if self.running and not self._failed and os.getpid() == self._pid:
                    function(*arguments, **options)
            except Exception as error:
                self._fail(error)

        return guarded

    def _fail(self, error: Exception) -> None:
        with self._lock:
            first, self._failed = self.running and not self._failed, True
        if first:
            capture = self._stop_capture(for_good=True)
            held = capture.reader.held if capture else 0
            with suppress(Exception):
                self.write(
                    f"tfnbcheck has stopped watching after a fault of its own: {error!r}. "
                    + f"Native lines held back until now: {held:,}; `%tfcheck log` shows them. " * bool(held)
                    + "Output flows as before; `%reload_ext tfnbcheck` starts it again.\n"
                )

    def catch_up(self) -> None:
        """Take in all that the running cell has printed so far."""
        if capture := self._capture:
            self.guard(capture.drain)()
        self.guard(self._read_messages)()

    def wake(self) -> None:
        self._wake.set()

    def take_reruns(self) -> list[Cell]:
        reruns, self._reruns = self._reruns, {}
        return list(reruns.values())

    def write(self, text: str) -> None:
        self.cell.write(text) if self.cell and not self.in_terminal else real_stderr(self.shell).write(text)

    def _mark(self, number: int | None, source: str) -> None:
        capture = self._capture
        if self.journal:
            self.journal.mark(number, source, capture.spool.offset if capture else 0)

    def _enter(self, info: Any) -> None:
        if capture := self._capture:
            capture.begin()
        self._mark(self._number + 1, info.raw_cell)

    def _begin(self, info: Any) -> None:
        if not info.store_history:  # it is inside another cell, or it is VS Code's own and nobody sees its output
            hidden = not self.in_terminal and (self.cell is None or vs_code_notebook(self.shell))
            if self.busy or hidden:
                return
        self._info = info
        if self._dozing:
            self._wake.set()
        self.cell = Cell(self.shell, getattr(info, "cell_id", None))
        self.first_cell = self.first_cell or self.cell
        self._reruns[self.cell.identity] = self.cell
        self._enter(info)

    def _end(self, result: Any) -> None:
        if not self.busy:
            return
        # After an interrupt outside the user's code, IPython makes up a result with another `info`, or has none.
        outermost = result is None or result.info is self._info or result.info.store_history
        try:
            self._number = (result and result.execution_count) or self._number
            if isinstance(error := result and result.error_in_exec, Exception):
                self._observe(error)
            if outermost and self.cell:
                self._finish(self.cell)
        except KeyboardInterrupt:  # the cell has ended, so this only says not to wait; the threads catch up
            pass
        finally:
            if outermost:
                self._info = None

    def _observe(self, error: Exception) -> None:
        presenter = self.presenter
        from ..logs import exceptions

        try:
            text = exceptions.describe(error)
        except Exception:  # its `__str__` is broken, which is no fault of ours
            return
        presenter.observe(text, exceptions.is_tensorflows(error))

    def _finish(self, cell: Cell) -> None:
        self.active_at = time.monotonic()
        try:
            if capture := self._capture:
                capture.end()
                if capture.reader.full:
                    self._step_aside()
        finally:
            self._mark(None, "")
        if not cell.attended:  # what comes after the cell's end would be dropped, or land in the prompt
            self._read_messages()
            with self.presenter.lock:  # also waits for what the other thread is in the middle of showing
                self.presenter.update(None, ended=True)
        elif self._presenter or self._messages or self.log.size:
            self._read_messages()
            self.presenter.update(PATIENCE, ended=True)

    def _step_aside(self) -> None:
        if self._stop_capture(for_good=False):
            self.write(
                "tfnbcheck: the disk that holds its spool file is full, so native output will flow as before. "
                "Lines written just now may be missing.\n"
            )

    def _read_messages(self) -> None:
        while self._messages:
            try:
                message = self._messages.popleft()
            except IndexError:  # another thread took it
                return
            self.presenter.observe(message)

    def _tick(self) -> None:
        if capture := self._capture:
            capture.drain("tick")
            if capture.reader.full or (self.busy and capture.spool.is_full()):
                self._step_aside()
        if self.journal:
            self.journal.touch()
        self._read_messages()
        self.presenter.tick()

    def _follow(self) -> None:
        tick = self.guard(self._tick)
        self._wake.wait(HEAD_START)
        while self.running and not self._failed:
            self._wake.clear()
            tick()
            self._dozing = True  # first, so that a cell which starts just now wakes this thread
            self._dozing = not self.busy and time.monotonic() - self.active_at > 2
            if self.running:
                self._wake.wait(DOZE if self._dozing else POLL)
        release_thread(self.shell)
