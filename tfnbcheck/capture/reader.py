"""Reads the spool and the children's pipe, and hands on what no rule knows.

One thread does all of it, and others wait for that thread. So an interrupt, which only the main thread gets, can
neither lose a block nor double one, and no lock is held while a caller has locks of its own.
"""

from __future__ import annotations

import codecs
import os
import time
from itertools import groupby
from typing import Callable, NamedTuple

from ..model.events import CaptureStopped
from ..state import STATE
from ..workers import Worker
from .children import Block, Children
from .log import Log
from .spool import Spool, write_all
from .stream import Step, Stream

POLL, DOZE = 0.1, 0.5  # seconds between looks: while output is expected, and otherwise
HURRY, FLOOD = 0.005, 1 << 14  # and after a block of more bytes than this, so that little is left at the end of a cell
ALERT_FOR = 2.0  # seconds after the last output for which more is expected
STALL = 10.0  # seconds without progress, after which nobody waits for the thread
_TRUNCATED = b"tfnbcheck: something reopened stderr, which may have cost lines. Use `>&2`, not `>/dev/stderr`.\n"
_FULL = (
    b"tfnbcheck: the disk that holds its spool file is full, so native output will flow as before. "
    b"Lines written just now may be missing.\n"
)


class Outlet(NamedTuple):
    """Where the lines go. The reader's thread calls these."""

    echo: int  # the descriptor of the server's log or the terminal. The reader closes it as it ends
    write: Callable[[str], None] | None  # gets the lines that pass, and `echo` then gets all. With None, `echo` does
    log: Log
    folds: Callable[[], bool]  # whether harmless records are held back
    on_fault: Callable[[Exception], None]
    at_end: Callable[[], None]


class Reader:
    """Its thread owns the spool's reading end, the streams and the log. Any thread may call the public methods."""

    def __init__(self, spool: Spool, children: Children, outlet: Outlet) -> None:
        self._spool, self._children, self._outlet = spool, children, outlet
        self._own = Stream("native", outlet.folds, self._fail)
        self._theirs = Stream("child", outlet.folds, self._fail)
        self._decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in self._streams}
        self._handled, self._modified = spool.offset, spool.modified()
        self._blocks_read, self._read_at = 0, 0.0
        self._is_draining = self._is_unfinished = self._has_warned = self._is_flooded = False
        self._is_stalled = self._is_dozing = self._is_expecting = self._is_closed = False
        self.is_sorting = True
        self._worker = Worker("reader", self._tick, self._end)
        spool.reclaim(idle=False)
        self._worker.start(first_tick=POLL)

    @property
    def _streams(self) -> tuple[Stream, ...]:
        return self._own, self._theirs

    @property
    def held(self) -> int:
        return sum(stream.held for stream in self._streams)

    def expect_output(self, expected: bool) -> None:
        self._is_expecting = expected
        if expected and self._is_dozing:
            self._worker.wake()

    def catch_up(self, step: Step) -> None:
        """Return once all that has been written so far is handled, or the thread has stalled."""
        if not self._is_closed and not self._is_stalled and self._is_due(step):
            self._await(lambda: self._drain(step))

    def keep(self, block: bytes) -> None:
        """Add to the log what has come another way."""
        self._worker.submit(lambda: self._outlet.log.add(block))

    def stop_sorting(self) -> None:
        """From now on every line passes. For when held lines can no longer be accounted for."""
        self.is_sorting = False
        self._await(self._stop_sorting)

    def close(self) -> None:
        """Hand on what is left. The thread lives on for as long as a child can still write to the spool."""
        self._await(self._close)
        if self._worker.is_stopping:
            self._worker.join(1)

    def _is_due(self, step: Step) -> bool:
        try:  # every cell asks several times, and `suppress` takes longer than the rest
            if self._children.pending or self._is_draining or self._spool.size() != self._handled:
                return True
            if step == "tick":
                has_partial_line = any(stream.has_partial_line for stream in self._streams)
                return has_partial_line or self._modified != self._spool.modified()
        except (OSError, ValueError):  # it has just been closed
            pass
        return step == "finish" and self._is_unfinished

    def _await(self, function: Callable[[], None]) -> None:
        job = self._worker.submit(function)
        progress, since = self._blocks_read, time.monotonic()
        while not (self._worker.is_current or self._worker.is_stopping or job.wait(0.1)):
            if progress != self._blocks_read:
                progress, since = self._blocks_read, time.monotonic()
            elif time.monotonic() - since > STALL:
                self._is_stalled = True
                return

    # The rest runs on the reader's thread.

    def _tick(self) -> float:
        if self._is_closed:
            self._follow_stragglers()
            return POLL if time.monotonic() - self._read_at < ALERT_FOR else DOZE
        blocks_before = self._blocks_read
        if self._is_due("tick"):
            self._drain("tick")
        self._is_stalled, self._is_dozing = False, True  # first, so that a cell which starts just now wakes it
        if self._is_expecting:
            self._read_at = time.monotonic()
            if not self._spool.retired and self._spool.is_full():
                self._drain("tick", is_full=True)
        self._is_dozing = time.monotonic() - self._read_at > ALERT_FOR
        if self._is_flooded and self._blocks_read > blocks_before:
            return HURRY
        return DOZE if self._is_dozing else POLL

    def _drain(self, step: Step, is_full: bool = False) -> None:
        if self._is_closed:
            return
        self._is_draining = True
        try:
            self._take_in(self._children.take(), is_full)
            self._pause(step)
        except Exception as error:  # what cannot be read must not go on being written there
            self._step_aside()
            self._outlet.on_fault(error)
        self._is_draining = self._is_stalled = False

    def _take_in(self, blocks: list[Block], is_full: bool = False) -> None:
        spool = self._spool
        self._modified, end = spool.modified(), spool.size()  # a writer that never stops must not hold up the cell
        is_full = is_full or (end != spool.offset and spool.is_full(end))  # now, before reading makes room
        steps_aside = is_full and not spool.retired
        if steps_aside:
            self._step_aside()
            end = spool.size()
        for after, group in groupby(blocks, lambda block: block.after):
            self._read_spool(after)
            self._handle(self._theirs, b"".join(block.data for block in group))
        self._read_spool(end)
        spool.reclaim(idle=False)
        self._handled = spool.offset
        if steps_aside:
            self._pause("finish")
            self._pass(self._own, _FULL)

    def _read_spool(self, end: int) -> None:
        while block := self._spool.read(end):
            self._handle(self._own, block)
            self._spool.reclaim(idle=False)

    def _handle(self, stream: Stream, block: bytes) -> None:
        self._is_unfinished, self._is_stalled = True, False
        self._is_flooded = len(block) > FLOOD
        self._blocks_read, self._read_at = self._blocks_read + 1, time.monotonic()
        self._outlet.log.add(block)
        if self._outlet.write:
            write_all(self._outlet.echo, block)
        self._pass(stream, stream.feed(block))

    def _pause(self, step: Step) -> None:
        for stream in self._streams:
            self._pass(stream, stream.pause(step), final=step == "finish")
        if self._spool.truncated and not self._has_warned:
            self._is_unfinished = self._has_warned = True
            self._pass(self._own, _TRUNCATED)
        self._spool.truncated = False
        if step == "finish":
            self._is_unfinished = self._has_warned = False
            self._spool.reclaim(idle=True)
            self._handled = self._spool.offset

    def _pass(self, stream: Stream, data: bytes, final: bool = False) -> None:
        if self._outlet.write is None:
            write_all(self._outlet.echo, data)
        elif text := self._decoders[stream].decode(data, final):
            self._outlet.write(text)

    def _fail(self, error: Exception) -> None:
        """One stream's sorting has failed. The notice waits until its unsorted block has been passed on."""
        STATE.post(CaptureStopped())
        self._worker.submit(lambda: self._outlet.on_fault(error))

    def _stop_sorting(self) -> None:
        STATE.post(CaptureStopped())
        with STATE.guarded("capture"):
            for stream in self._streams:
                self._pass(stream, stream.stop_sorting())

    def _step_aside(self) -> None:
        STATE.post(CaptureStopped())
        self._spool.retire()

    def _close(self) -> None:
        self._is_closed = True
        with STATE.guarded("capture"):
            self._spool.retire()
            self._take_in(self._children.close())
            self._pause("finish")
        self._follow_stragglers()

    def _follow_stragglers(self) -> None:
        """What a child writes to the spool after the capture has closed goes to whatever descriptor 2 is by then."""
        has_writers = False
        with STATE.guarded("capture"):
            has_writers, end = self._spool.has_writers(), self._spool.size()
            while block := self._spool.read(end):
                self._read_at = time.monotonic()
                write_all(self._outlet.echo if self._spool.is_attached() else 2, block)
                self._spool.reclaim(idle=False)
        if not has_writers:
            self._worker.stop(0)

    def _end(self) -> None:
        self._spool.close()
        os.close(self._outlet.echo)
        self._outlet.at_end()
