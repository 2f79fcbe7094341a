"""The hooks into a running shell. `stop` undoes exactly what `start` did, and no fault in here reaches a cell."""

from __future__ import annotations

import atexit
import faulthandler
import logging
import os
import sys
import threading
import time
import warnings
from collections import deque
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Callable

from .capture import Capture, Log
from .cell import Cell, real_stderr, release_thread
from .journal import Journal
from .settings import Settings

if TYPE_CHECKING:
    from .presenter import Presenter

POLL = 0.1
PATIENCE = 1.5  # seconds that the end of a cell waits for facts, and only to explain a fault that it has just seen


class Watcher:
    def __init__(self, shell: Any, settings: Settings) -> None:
        self.shell, self.settings, self.log = shell, settings, Log(settings)
        self.cell: Cell | None = None  # running, or the last to run
        self.first_cell: Cell | None = None
        self.journal: Journal | None = None
        self.running = self.saw_import = False
        self.active_at = time.monotonic()
        self._capture: Capture | None = None
        self._presenter: Presenter | None = None
        self._reserved: tuple[str, str] | None = None
        self._messages: deque[str] = deque(maxlen=200)  # from logging and warnings, not yet diagnosed
        self._reruns: dict[str | None, Cell] = {}
        self._info: object = None  # of the running cell; `%%capture` runs another inside it
        self._number = 0  # of the last cell that had one
        self._pid, self._failed = os.getpid(), False
        self._wake, self._undo, self._making = threading.Event(), ExitStack(), threading.Lock()

    @property
    def busy(self) -> bool:
        return self._info is not None

    @property
    def presenter(self) -> Presenter:
        """The one way in to the slow imports. Threads that enter a package by different doors see it half made."""
        if self._presenter is None:
            from .presenter import Presenter

            with self._making:
                self._presenter = self._presenter or Presenter(self, self._reserved)
        return self._presenter

    def start(self) -> None:
        self.running = True
        in_cell = getattr(self.shell.displayhook, "exec_result", None)  # not so when loaded by a start-up file
        if in_cell is not None:
            self.cell = self.first_cell = Cell(self.shell, getattr(in_cell.info, "cell_id", None))
            self._info = in_cell.info
            waiting = {} if self.cell.in_terminal else {"text/plain": "tfnbcheck is looking at this environment…"}
            self._reserved = self.cell.show(waiting), self.cell.show({})
        self._start_capture()
        for event, hook in (("pre_run_cell", self.guard(self._begin)), ("post_run_cell", self.guard(self._end))):
            self.shell.events.register(event, hook)
            self._undo.callback(self.shell.events.unregister, event, hook)
        self._listen_to_python()
        if kernel := getattr(self.shell, "kernel", None):
            self._before(kernel, "do_shutdown", lambda *_, **__: self.stop())
        atexit.register(self.stop)
        self._undo.callback(atexit.unregister, self.stop)
        self.saw_import = "tensorflow" not in sys.modules and self._capture is not None
        if in_cell is not None:
            self._number = (in_cell.execution_count or 1) - 1
            self._mark(in_cell.info)
        self._thread = threading.Thread(target=self.guard(self._follow), name="tfnbcheck", daemon=True)
        self._thread.start()

    def _start_capture(self) -> None:
        terminal, stream = not hasattr(self.shell, "kernel"), real_stderr(self.shell)
        try:
            self.journal = Journal(self.shell)
            self._undo.callback(self.journal.discard)
            self._capture = capture = Capture(
                self.journal.spool, self.log, self.settings, stream, self._write, terminal, lambda: self.presenter.sieve
            )
        except OSError as error:
            self._write(f"tfnbcheck cannot make its spool file ({error}), so native output will flow as before.\n")
            return
        self._undo.callback(self._stop_capture)
        self.journal.mark(None, "", capture.spool.offset)
        if not terminal:
            # ipykernel flushes before it sends a traceback or a display, so native lines land ahead of those.
            self._before(stream, "flush", capture.drain)
        if not faulthandler.is_enabled():  # the only trace that a segfault or an illegal instruction leaves
            faulthandler.enable(2, all_threads=False)
            self._undo.callback(faulthandler.disable)

    def _stop_capture(self) -> None:
        capture, self._capture = self._capture, None
        if capture:
            capture.close()

    def _before(self, owner: Any, name: str, hook: Callable[..., object]) -> None:
        """Call `hook` before each call of an object's function."""
        original, own, guarded = getattr(owner, name), name in vars(owner), self.guard(hook)

        def wrapper(*arguments: Any, **options: Any) -> Any:
            guarded(*arguments, **options)
            return original(*arguments, **options)

        def restore() -> None:
            if vars(owner).get(name) is wrapper:  # if another has wrapped it since, ours stays in and does nothing
                setattr(owner, name, original) if own else delattr(owner, name)

        setattr(owner, name, wrapper)
        self._undo.callback(restore)

    def _listen_to_python(self) -> None:
        """TensorFlow's Python side bypasses the descriptor. Its messages are only read, and show as they always do."""

        def read(record: logging.LogRecord) -> bool:
            if record.levelno >= logging.WARNING:
                with suppress(Exception):
                    self._messages.append(record.getMessage()[:4000])
            return True

        for logger in (logging.getLogger("tensorflow"), logging.getLogger()):
            logger.addFilter(read)
            self._undo.callback(logger.removeFilter, read)
        self._before(warnings, "showwarning", lambda message, *_, **__: self._messages.append(str(message)[:4000]))

    def stop(self) -> None:
        if os.getpid() != self._pid or not self.running:
            return
        self.running = False
        self._wake.set()
        if self._thread is not threading.current_thread():
            self._thread.join(5)
        with suppress(Exception):
            if self._presenter:
                self._presenter.close()
        with suppress(Exception):  # each step is still taken
            self._undo.close()

    def guard(self, function: Callable[..., object]) -> Callable[..., None]:
        """After a fault of ours: say so once, and get out of the way. A forked child does nothing at all."""

        def guarded(*arguments: Any, **options: Any) -> None:
            try:
                if self.running and not self._failed and os.getpid() == self._pid:
                    function(*arguments, **options)
            except Exception as error:
                self._fail(f"tfnbcheck has stopped watching after a fault of its own: {error!r}.")

        return guarded

    def _fail(self, message: str) -> None:
        if not self._failed:
            self._failed = True
            with suppress(Exception):
                self._stop_capture()
            with suppress(Exception):
                self._write(f"{message} Output flows as before; `%reload_ext tfnbcheck` starts it again.\n")

    def catch_up(self) -> None:
        """Take in all that the running cell has printed so far."""
        if self._capture:
            self.guard(self._capture.drain)()
        self.guard(self._read_messages)()

    def wake(self) -> None:
        self._wake.set()

    def take_reruns(self) -> list[Cell]:
        reruns, self._reruns = self._reruns, {}
        return list(reruns.values())

    def _write(self, text: str) -> None:
        self.cell.write(text) if self.cell else sys.stderr.write(text)

    def _mark(self, info: Any) -> None:
        if self._capture and self.journal:
            self._capture.begin()
            self.journal.mark(self._number + 1, info.raw_cell, self._capture.spool.offset)

    def _begin(self, info: Any) -> None:
        if self._info is None:
            self._info = info
            self.cell = Cell(self.shell, getattr(info, "cell_id", None))
            self.first_cell = self.first_cell or self.cell
            self._reruns[self.cell.identity] = self.cell
            self._mark(info)

    def _end(self, result: Any) -> None:
        outermost = result is None or result.info is self._info
        try:
            self._number = (result and result.execution_count) or self._number
            if isinstance(error := result and result.error_in_exec, Exception):
                from ..logs import exceptions

                self.presenter.observe(exceptions.describe(error), exceptions.is_tensorflows(error))
            if outermost and self.cell:
                self._finish(self.cell)
        finally:
            if outermost:
                self._info = None

    def _finish(self, cell: Cell) -> None:
        self.active_at = time.monotonic()
        if self._capture and self.journal:
            self._capture.end()
            self.journal.mark(None, "", self._capture.spool.offset)
        if not cell.attended:  # what comes after the cell's end would be dropped, or land in the prompt
            self._read_messages()
            self.presenter.update(None, ended=True)
        elif self._presenter or self._messages or self.log.size:
            self._read_messages()
            self.presenter.update(PATIENCE, ended=True)

    def _read_messages(self) -> None:
        with suppress(IndexError):
            while self._messages:
                self.presenter.observe(self._messages.popleft())

    def _follow(self) -> None:
        while self.running and not self._failed:
            if capture := self._capture:
                capture.drain(tick=True)
                if self.busy and capture.is_disk_full():
                    self._stop_capture()
                    self._write("tfnbcheck: the disk is full, so native output will flow as before.\n")
            self._read_messages()
            self.presenter.tick()
            self._wake.wait(POLL)
            self._wake.clear()
        release_thread(self.shell)
