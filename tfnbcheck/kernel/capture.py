"""Takes descriptor 2 for the spool, and gives it back: among the others who want it, in a kernel or a terminal."""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Iterator, TextIO

from ..capture.children import Children
from ..capture.hooks import Hooks
from ..capture.spool import Spool
from .cell import forget_unsent, real_stderr
from .reader import Reader, Step

if TYPE_CHECKING:
    from .watcher import Watcher


def _is_wurlitzer_active() -> bool:
    return getattr(sys.modules.get("wurlitzer"), "_mighty_wurlitzer", None) is not None


@contextmanager
def _wurlitzer_paused() -> Iterator[None]:
    """Its pipe lasts for one cell, so the spool must save and restore the descriptor that is behind that."""
    wurlitzer = sys.modules["wurlitzer"] if _is_wurlitzer_active() else None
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
    def __init__(self, watcher: Watcher, path: Path) -> None:
        self._hooks, self._in_cell, self._terminal = Hooks(), Hooks(), None
        self.spool = Spool(path)
        stream = real_stderr(watcher.shell)
        with _wurlitzer_paused():
            # Under ipykernel, descriptor 2 is its own pipe, and the server's log is behind `sys.stderr.fileno()`.
            echo = os.dup(_fileno(stream) or 2)
            children = Children(self.spool, echo if watcher.in_terminal else None)
            self.reader = Reader(watcher, self.spool, children, echo)
            if watcher.in_terminal:
                self._terminal = _bypass(echo, stream)
            else:
                self.spool.attach()
        flush = watcher.guard(self.drain)
        children.divert(self._hooks, flush)
        if not watcher.in_terminal:
            # ipykernel flushes before it sends a traceback or a display, so native lines land ahead of those.
            self._hooks.before(stream, "flush", flush)
            self._hooks.in_forked_child(lambda: forget_unsent(stream))
            if _fileno(getattr(stream, "echo", None)) == 2:  # with `quiet = False`, each line would go round for ever
                self._hooks.replace(stream, "echo", _bypass(echo, stream))

    def begin(self) -> None:
        """A cell starts."""
        if self._terminal:
            # The prompt needs the real terminal, and Python's own stderr stays on it throughout.
            self.spool.attach()
            self._in_cell.callback(self.spool.detach)
            if _fileno(sys.stderr) == 2:
                self._in_cell.callback(self._terminal.flush)
                self._in_cell.replace(sys, "stderr", self._terminal)
        elif _is_wurlitzer_active():
            self.spool.attach()  # it takes the descriptor before each cell, and gives it back after

    def end(self) -> None:
        if self._terminal:
            self._in_cell.close()
        self.drain("finish")

    def drain(self, step: Step = "flush") -> None:
        self.reader.catch_up(step)
        if self.reader.fault:
            raise self.reader.fault

    def close(self) -> None:
        """Give descriptor 2 back, and hand on what is left."""
        try:
            self._hooks.close()
            self._in_cell.close()
            with _wurlitzer_paused():
                self.spool.detach()
        finally:
            self.reader.catch_up("close")
