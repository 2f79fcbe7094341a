"""Native output: read from the spool, sorted, and what no rule knows handed on to the cell."""

from __future__ import annotations

import codecs
import os
import shutil
import sys
import threading
from collections import deque
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Iterator, TextIO

from .settings import Settings
from .spool import Spool

if TYPE_CHECKING:
    from ..diagnose.sieve import Sieve

LOW_DISK = 4 << 20
_VERBOSE = ("TF_CPP_MAX_VLOG_LEVEL", "TF_CPP_MIN_VLOG_LEVEL", "TF_CPP_VMODULE")
_TRUNCATED = "tfnbcheck: a subprocess reopened stderr, which may have cost lines. Use `>&2`, not `>/dev/stderr`.\n"


class Log:
    """The newest native output, and a count of the lines that no longer fit."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._blocks: deque[bytes] = deque()
        self.size = self.dropped = 0

    def add(self, block: bytes) -> None:
        self._blocks.append(block)
        self.size += len(block)
        while (excess := self.size - self._settings.log_limit) > 0:
            oldest = self._blocks.popleft()
            cut = oldest.find(b"\n", excess - 1) + 1 or len(oldest)
            self.dropped += oldest.count(b"\n", 0, cut)
            self.size -= cut
            if cut < len(oldest):
                self._blocks.appendleft(oldest[cut:])

    def text(self) -> str:
        note = f"[{self.dropped:,} earlier lines dropped, past TFCheck.log_limit]\n" if self.dropped else ""
        return note + b"".join(list(self._blocks)).decode("utf-8", "replace")


@contextmanager
def _wurlitzer_paused() -> Iterator[None]:
    """It waits for every copy of its pipe to close, so it would hang on the one that the spool saves."""
    wurlitzer = sys.modules.get("wurlitzer")
    active = wurlitzer if getattr(wurlitzer, "_mighty_wurlitzer", None) else None
    if active:
        active.stop_sys_pipes()
    try:
        yield
    finally:
        if active:
            active.sys_pipes_forever()


class Capture:
    def __init__(
        self,
        path: Path,
        log: Log,
        settings: Settings,
        stream: TextIO,
        write: Callable[[str], None],
        terminal: bool,
        make_sieve: Callable[[], Sieve],
    ) -> None:
        self.spool = Spool(path)
        self._folder, self._log, self._settings, self._write, self._terminal = (
            path.parent,
            log,
            settings,
            write,
            terminal,
        )
        self._make_sieve = make_sieve
        self._sieve: Sieve | None = None
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._lock = threading.Lock()
        self._owner: int | None = None  # the thread that is draining
        self._warned = self._closed = False
        self._python_stderr: TextIO | None = None
        # Under ipykernel, descriptor 2 is its own pipe, and the server's log is behind `sys.stderr.fileno()`.
        try:
            self._echo = os.dup(stream.fileno())
        except (OSError, ValueError):
            with _wurlitzer_paused():
                self._echo = os.dup(2)
        if not terminal:
            with _wurlitzer_paused():
                self.spool.attach()

    def begin(self) -> None:
        """A cell starts."""
        if self._terminal:
            # The prompt needs the real terminal, and Python's own stderr stays on it throughout.
            self.spool.attach()
            self._python_stderr = sys.stderr
            sys.stderr = open(os.dup(self._echo), "w", 1, self._python_stderr.encoding, "backslashreplace")  # noqa: SIM115
        elif getattr(sys.modules.get("wurlitzer"), "_mighty_wurlitzer", None):
            self.spool.attach()  # it takes the descriptor before each cell, and gives it back after

    def end(self) -> None:
        if self._python_stderr:
            sys.stderr.flush()
            sys.stderr, self._python_stderr = self._python_stderr, None
            self.spool.detach()
        self.drain(finish=True)

    def drain(self, finish: bool = False, tick: bool = False) -> None:
        """Handle all that has been written so far. `finish` and `tick` also deal with a line that has no end yet."""
        if self._closed or self._owner == threading.get_ident():
            return
        sieve, end = self._sieve, self.spool.size()
        if end == self.spool.offset and self._owner is None and not tick and not (finish and sieve and sieve.waiting):
            return
        if sieve is None and end != self.spool.offset:
            self._sieve = self._make_sieve()  # it imports, so not under a lock that an importing thread may want
        with self._lock:
            try:
                self._owner = threading.get_ident()
                if not self._closed:
                    self._drain(end, finish, tick)
            finally:
                self._owner = None

    def _drain(self, end: int, finish: bool, tick: bool) -> None:
        while block := self.spool.read():
            self._log.add(block)
            self._sort(block)
            self.spool.reclaim(idle=False)
            if self.spool.offset >= end:  # a writer that never stops must not hold up the cell
                break
        if self._sieve and (finish or tick):
            self._pass(self._sieve.finish() if finish else self._sieve.release())
        if self.spool.truncated and not self._warned:
            self._warned = True
            self._pass(_TRUNCATED.encode())
        if finish:
            self.spool.reclaim(idle=True)

    def _sort(self, block: bytes) -> None:
        if not self._terminal:
            self._echo_out(block)
        try:
            sieve = self._sieve = self._sieve or self._make_sieve()
            sieve.fold = self._settings.fold and all(os.environ.get(name, "0") in ("", "0") for name in _VERBOSE)
            passed = sieve.feed(block)
        except BaseException:  # a fault of ours, or an interrupt: better twice than never
            self._pass(block)
            raise
        self._pass(passed)

    def _pass(self, data: bytes) -> None:
        if data and self._terminal:
            self._echo_out(data)
        elif data:
            self._write(self._decode(data))

    def _echo_out(self, data: bytes) -> None:
        with suppress(OSError):
            while data:
                data = data[os.write(self._echo, data) :]

    def is_disk_full(self) -> bool:
        """Writers get no second try, so it is time to step aside a little before it is."""
        with suppress(OSError):
            return shutil.disk_usage(self._folder).free < LOW_DISK
        return False

    def close(self) -> None:
        """Give descriptor 2 back, and hand on what is left even if sorting it fails."""
        with _wurlitzer_paused():
            self.spool.detach()
        try:
            self.end()
        finally:
            with self._lock:
                self._closed = True
                while block := self.spool.read():
                    self._pass(block)
                self.spool.close()
                os.close(self._echo)
