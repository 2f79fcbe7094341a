"""Reads the spool, sorts it, and hands on what no rule knows.

One thread does all of it, and others wait for that thread. So an interrupt, which only the main thread gets, can
neither lose a block nor double one, and no lock is held while a caller has locks of its own.
"""

from __future__ import annotations

import codecs
import os
import queue
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Callable, Literal

from ..capture.children import Children
from ..capture.spool import Spool, write_all
from .cell import release_thread

if TYPE_CHECKING:
    from ..diagnose.sieve import Sieve
    from .watcher import Watcher

# They differ in what becomes of a line with no end yet: it waits, it goes if it has waited, or it counts as whole.
Step = Literal["flush", "tick", "finish", "close"]

STALL = 10.0  # seconds without progress, after which nobody waits for the thread
_VERBOSE = ("TF_CPP_MAX_VLOG_LEVEL", "TF_CPP_MIN_VLOG_LEVEL", "TF_CPP_VMODULE")
_TRUNCATED = b"tfnbcheck: something reopened stderr, which may have cost lines. Use `>&2`, not `>/dev/stderr`.\n"


class Reader:
    def __init__(self, watcher: Watcher, spool: Spool, children: Children, echo: int) -> None:
        """`echo` is the server's log or the terminal. The reader closes it, the spool and `children` as it ends."""
        self._watcher, self._spool, self._children, self._echo = watcher, spool, children, echo
        self.held = 0  # lines that were not passed on
        self.full = False  # the disk was, or nearly
        self.fault: Exception | None = None  # after one, everything passes unsorted
        self._sieve: Sieve | None = None
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._handled, self._modified = spool.offset, spool.modified()
        self._unfinished = self._stalled = self._warned = self._closed = False
        self._requests: queue.SimpleQueue[tuple[Step, threading.Lock]] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="tfnbcheck-reader", daemon=True)
        self._thread.start()

    def _is_due(self, step: Step) -> bool:
        with suppress(OSError):  # it has just been closed
            return (
                step == "close"
                or self._children.pending
                or self._spool.size() != self._handled
                or (step == "finish" and self._unfinished)
                or (step == "tick" and (self._modified != self._spool.modified() or self._has_partial()))
            )
        return False

    def _has_partial(self) -> bool:
        return bool(self._sieve and self._sieve.partial)

    def catch_up(self, step: Step) -> None:
        """Return once all that has been written so far is handled."""
        if not self._is_due(step) or (self._stalled and step != "close"):
            return
        # An interrupt can leave an Event locked, and makes `Thread.is_alive` say no for good. A bare lock is safe.
        done = threading.Lock()
        done.acquire()
        self._requests.put((step, done))
        if threading.current_thread() is self._thread:
            return
        offset, since = self._spool.offset, time.monotonic()
        while not self._stalled and not self._closed and not done.acquire(timeout=0.1):
            if offset != self._spool.offset:
                offset, since = self._spool.offset, time.monotonic()
            elif time.monotonic() - since > STALL:
                self._stalled = True
        if step == "close" and not self._stalled:
            self._thread.join(1)

    def _serve(self) -> None:
        self._spool.reclaim(idle=False)
        step: Step = "flush"
        while step != "close":
            self._stalled = False
            step, done = self._requests.get()
            try:
                self._drain(step)
            except Exception as error:
                self.fault = self.fault or error
            done.release()
        self._closed = True
        self._spool.close()
        os.close(self._echo)
        release_thread(self._watcher.shell)

    def _drain(self, step: Step) -> None:
        spool = self._spool
        self._children.close() if step == "close" else self._children.pump()
        self._modified = spool.modified()
        end = spool.size()  # a writer that never stops must not hold up the cell
        self.full = self.full or (end != spool.offset and spool.is_full(end))  # now, before reading makes room
        while block := spool.read(end):
            self._unfinished, self._stalled = True, False
            self._watcher.log.add(block)
            if not self._watcher.in_terminal:
                write_all(self._echo, block)
            self._sort(lambda sieve: sieve.feed(block), block)
            spool.reclaim(idle=False)
        if step != "flush" and self._sieve:
            self._sort(lambda sieve: sieve.release() if step == "tick" else sieve.finish())
        if spool.truncated and not self._warned:
            self._unfinished = self._warned = True
            self._pass(_TRUNCATED)
        spool.truncated = False
        if step in ("finish", "close"):
            self._pass(b"", final=True)
            self._unfinished = self._warned = False
            spool.reclaim(idle=True)
        self._handled = spool.offset

    def _sort(self, operation: Callable[[Sieve], bytes], block: bytes = b"") -> None:
        passed = self._sieve.partial + block if self._sieve else block
        try:
            if not self.fault:
                sieve = self._sieve = self._sieve or self._watcher.presenter.sieve
                verbose = any(os.environ.get(name, "0") not in ("", "0") for name in _VERBOSE)
                sieve.fold = self._watcher.settings.fold and not verbose
                passed, self.held = operation(sieve), sieve.held
        except Exception as error:
            self.fault = error
        if self.fault:
            self._sieve = None
        self._pass(passed)

    def _pass(self, data: bytes, final: bool = False) -> None:
        if self._watcher.in_terminal:
            write_all(self._echo, data)
        elif text := self._decode(data, final):
            self._watcher.write(text)
