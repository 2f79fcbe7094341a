"""Carries the command's output to our stderr, without the lines that the rules fold."""

from __future__ import annotations

import errno
import os
import select
import threading
import time
from contextlib import suppress
from typing import Callable

from .channel import CAPACITY, Channel
from .standby import Standby

LINE_PATIENCE = 0.01  # seconds for which the start of a line, such as a prompt or a progress bar, waits for its end
IDLE = 0.2
_GATHER = 0.002  # seconds between two small reads of a pipe, so that a flood is sorted in blocks
_TAIL = 32 << 10


def write_out(data: bytes) -> bool:
    """False once nobody reads our stderr any more."""
    while data:
        try:
            data = data[os.write(2, data) :]
        except BlockingIOError:
            select.select([], [2], [])
        except OSError as error:
            return error.errno not in (errno.EPIPE, errno.EIO, errno.EINVAL)  # the last is a closed pipe on Windows
    return True


class Relay:
    """Its thread owns the channel's reading end, and calls `between_lines` whenever a line of ours would fit."""

    def __init__(
        self, channel: Channel, standby: Standby | None, folds: bool, between_lines: Callable[[], None]
    ) -> None:
        self._channel, self._standby, self._folds, self._between_lines = channel, standby, folds, between_lines
        self.tail = b""  # the last of all that was read
        self.is_mid_line = False
        self._has_reader = self._has_writers = True
        self._left: int | None = None  # once the command has ended: the most that can still be its own
        self._thread = threading.Thread(target=self._serve, name="tfnbcheck-relay", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """The command has ended. What its children write later is left to the standby."""
        self._left = CAPACITY
        self._channel.wake()
        self._thread.join()
        if self._standby and not self._has_writers:
            self._standby.end()

    def _serve(self) -> None:
        try:
            self._follow()
        except Exception as error:
            write_out(f"tfnbcheck had a fault of its own ({error!r}). The command goes on.\n".encode())
            if self._standby:
                self._standby.take_over()
                return
            with suppress(OSError):
                while write_out(block := os.read(self._channel.reader, CAPACITY)) and block:
                    pass
        if not self._has_reader:  # a command that still writes then gets the broken pipe that it would have got
            if self._standby:
                self._standby.end()
            os.close(self._channel.reader)

    def _follow(self) -> None:
        from ..capture.stream import Stream
        from ..state import STATE

        stream = Stream("child", lambda: True, lambda error: STATE.keep_fault("capture", error))
        ticked_at = time.monotonic()
        while self._has_reader and (self._left is None or self._left > 0):
            has_ended = self._left is not None
            block = self._channel.read(0 if has_ended else LINE_PATIENCE if stream.has_partial_line else IDLE)
            self._has_writers = block != b""
            if not self._has_writers or (block is None and has_ended):
                break
            if block:
                self._take(block, stream.feed(block))
            if time.monotonic() - ticked_at >= LINE_PATIENCE:
                ticked_at = time.monotonic()
                self._pass_sorted(stream.pause("tick"))
                if not self.is_mid_line:
                    with STATE.guarded("early notice"):
                        self._between_lines()
        self._pass_sorted(stream.pause("finish"))

    def _take(self, block: bytes, passed: bytes) -> None:
        self.tail = (self.tail + block[-_TAIL:])[-_TAIL:]
        self._pass(passed if self._folds else block)
        if self._left is not None:
            self._left -= len(block)
        elif len(block) < 4096 and not self._channel.is_terminal:
            time.sleep(_GATHER)

    def _pass_sorted(self, data: bytes) -> None:
        if self._folds:  # otherwise it has passed already
            self._pass(data)

    def _pass(self, data: bytes) -> None:
        if data:
            self.is_mid_line = not data.endswith(b"\n")
            self._has_reader = self._has_reader and write_out(data)
