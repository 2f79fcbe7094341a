"""Sorts a live stream: records that a rule knows go into the tally, and everything else comes out unchanged."""

from __future__ import annotations

import re
from collections import Counter

from ..logs import formats
from ..rules import HARMLESS, RULES
from .tally import Reading, Tally

LINE_LIMIT = 1 << 16  # a longer line passes through unread
_MORE = {**{rule.id: rule.more.encode() for rule in RULES}, **{kind.id: kind.more.encode() for kind in HARMLESS}}
_OPENING = re.compile(rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+: [IWEF] |[IWEF]\d{4} \d\d:\d\d:\d")


class Sieve:
    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.fold = True  # whether harmless records are held back
        self._partial = b""
        self._waited = 0  # how much of the partial line was there at the last `release`
        self._overlong = False
        self._held: Reading | None = None  # the record before, if it was held back
        self._tracing = False  # inside that record's source trace

    @property
    def waiting(self) -> bool:
        """Whether `finish` has anything to do."""
        return bool(self._partial or self._held)

    def feed(self, data: bytes) -> bytes:
        """Take bytes split anywhere, and return those that pass through."""
        passed = b""
        if self._overlong:
            passed, newline, data = data.partition(b"\n")
            passed, self._overlong = passed + newline, not newline
        block, newline, self._partial = (self._partial + data).rpartition(b"\n")
        if newline:
            self._waited = 0
            passed += self._sort(block)
        if len(self._partial) > LINE_LIMIT:
            passed, self._partial, self._overlong, self._held = passed + self._partial, b"", True, None
        return passed

    def release(self) -> bytes:
        """Give up an unfinished line, such as a progress bar, that was already waiting at the last call."""
        if _OPENING.search(self._partial):
            return b""
        passed, self._partial = self._partial[: self._waited], self._partial[self._waited :]
        self._waited = len(self._partial)
        return passed

    def finish(self) -> bytes:
        """Treat an unfinished line as complete."""
        line, self._partial, self._waited = self._partial, b"", 0
        passed = self._line(line, formats.shape(line), b"") if line else b""
        self._held = None
        return passed

    def _sort(self, block: bytes) -> bytes:
        shapes = formats.shape(block).split(b"\n")
        counts = Counter(shapes)
        readings = [reading for reading in map(self.tally.readings.get, counts) if reading]
        # The quick way, for a flood: every shape is known, and all go the same way.
        if len(readings) == len(counts) and not _has_overlong(block):
            hold = all(self._holds(reading) and not reading.line.start for reading in readings)
            if hold or not (self._held or any(map(self._holds, readings))):
                for shape, count in counts.items():
                    self.tally.add(b"", shape, count)
                self._held, self._tracing = self.tally.readings[shapes[-1]] if hold else None, False
                return b"" if hold else block + b"\n"
        return b"".join(map(self._line, block.split(b"\n"), shapes))

    def _holds(self, reading: Reading) -> bool:
        # Python's own messages reach the descriptor only from other programs, whose output stays whole.
        return reading.line.kind != "X" and (reading.problem or (self.fold and bool(reading.kind)))

    def _line(self, line: bytes, shape: bytes, end: bytes = b"\n") -> bytes:
        held, tracing = self._held, self._tracing
        self._held, self._tracing = None, False
        if len(line) > LINE_LIMIT:
            return line + end
        if held:
            if tracing and not line.strip():  # a blank line closes a source trace
                return b""
            more = _MORE.get(held.kind)
            if formats.MORE.match(line) or (more and re.match(more, line)):
                self._held, self._tracing = held, tracing or line.startswith(b"===")
                return b""
        reading = self.tally.add(line, shape)
        if not self._holds(reading):
            return line + end
        self._held = reading
        return _lead(line) if reading.line.start else b""


def _has_overlong(block: bytes) -> bool:
    """May say yes from half the limit on."""
    step = LINE_LIMIT // 2
    return any(block.find(b"\n", start, start + step) < 0 for start in range(0, len(block) - step, step))


def _lead(line: bytes) -> bytes:
    """What stood on the line before a record broke into it."""
    text = line.decode("utf-8", "surrogateescape")
    return text[: formats.parse(text).start].encode("utf-8", "surrogateescape")
