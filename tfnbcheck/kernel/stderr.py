"""Takes descriptor 2 for the spool, and gives it back: among the others who want it, in a kernel or a terminal."""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator, TextIO

from ..capture.children import Children
from ..capture.hooks import Hooks
from ..capture.reader import Outlet, Reader
from ..capture.spool import Spool
from ..frameworks.tensorflow.names import is_verbose
from ..model.events import CaptureStarted, CaptureStopped
from ..state import STATE
from . import ipython, shell_commands
from .notebook import Notebook


@contextmanager
def _wurlitzer_paused() -> Iterator[None]:
    """Its pipe lasts for one cell, so the spool must save and restore the descriptor that is behind that."""
    wurlitzer = sys.modules["wurlitzer"] if ipython.is_wurlitzer_active() else None
    if wurlitzer:
        wurlitzer.stop_sys_pipes()
    try:
        yield
    finally:
        if wurlitzer:
            wurlitzer.sys_pipes_forever()


def _fileno(stream: object) -> int | None:
    with suppress(OSError, ValueError, AttributeError):
        return int(stream.fileno())  # type: ignore[attr-defined]
    return None


def _bypass(descriptor: int, like: TextIO) -> TextIO:
    """It is never closed by us, because logging handlers keep the stream that they were made with."""
    return open(os.dup(descriptor), "w", 1, like.encoding, "backslashreplace")


class Capture:
    """The capture of one shell. The main thread calls it, and any thread may `flush`."""

    def __init__(self, notebook: Notebook, path: Path) -> None:
        self._notebook, self._hooks, self._in_cell = notebook, Hooks(), Hooks()
        self._stream = ipython.real_stderr(notebook.shell)
        self._terminal: TextIO | None = None
        self.spool = Spool(path)
        with _wurlitzer_paused():
            # Under ipykernel, descriptor 2 is its own pipe, and the server's log is behind `sys.stderr.fileno()`.
            self._echo = os.dup(_fileno(self._stream) or 2)
        self._children = Children(self.spool, self._echo if notebook.in_terminal else None)
        outlet = Outlet(
            self._echo,
            None if notebook.in_terminal else notebook.write,
            notebook.log,
            self._folds,
            on_fault=lambda error: notebook.fail("capture", error, "Native lines now pass as they are."),
            at_end=lambda: ipython.release_thread(notebook.shell),
        )
        self.reader = Reader(self.spool, self._children, outlet)

    def _folds(self) -> bool:
        return self._notebook.settings.fold and not is_verbose()

    def start(self) -> None:
        flush, stream = self._notebook.guard("capture", self.flush), self._stream
        STATE.post(CaptureStarted(imported_before=frozenset(sys.modules)))
        self._children.divert(self._hooks, flush)
        if self._notebook.in_terminal:
            self._terminal = _bypass(self._echo, stream)
            return
        shell_commands.follow(self._notebook, self._hooks, self.reader, self._folds)
        with _wurlitzer_paused():
            self.spool.attach()
        # ipykernel flushes before it sends a traceback or a display, so native lines land ahead of those.
        self._hooks.before(stream, "flush", flush)
        self._hooks.in_forked_child(lambda: ipython.forget_unsent(stream))
        if _fileno(getattr(stream, "echo", None)) == 2:  # with `quiet = False`, each line would go round for ever
            self._hooks.replace(stream, "echo", _bypass(self._echo, stream))

    def begin_cell(self) -> None:
        self.reader.expect_output(True)
        if self._terminal:
            # The prompt needs the real terminal, and Python's own stderr stays on it throughout.
            self._in_cell.callback(self.spool.detach)
            self.spool.attach()
            if _fileno(sys.stderr) == 2:
                self._in_cell.callback(self._terminal.flush)
                self._in_cell.replace(sys, "stderr", self._terminal)
        elif ipython.is_wurlitzer_active():
            self.spool.attach()  # it takes the descriptor before each cell, and gives it back after

    def end_cell(self) -> None:
        self.reader.expect_output(False)
        if self._terminal:
            self._in_cell.close()
        self.reader.catch_up("finish")

    def flush(self) -> None:
        self.reader.catch_up("flush")

    def close(self) -> None:
        """Give descriptor 2 back, and hand on what is left."""
        try:
            STATE.post(CaptureStopped())
            self._hooks.close()
            self._in_cell.close()
            with _wurlitzer_paused():
                self.spool.detach()
        finally:
            self.reader.close()
