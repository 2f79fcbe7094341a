"""Sorts a live stream: records that a rule knows go into the tally, and everything else comes out unchanged."""

from __future__ import annotations

import re
from collections import Counter

from ..logs import formats
from ..rules.catalog import HARMLESS, RULES
from . import skim
from .tally import Classification, Tally

LINE_LIMIT = 1 << 16  # a longer line passes through unread
MANY_SHAPES = 50  # new ones in a block, from which sifting them all at once is quicker
RECORD_PATIENCE = 10  # calls of `release` for which an unfinished record waits for its end
_FURTHER = {one.id: one.further_lines.encode() for kinds in (RULES, HARMLESS) for one in kinds if one.further_lines}
_OPENING = re.compile(rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{1,9}: [IWEF] |[IWEF]\d{4} \d\d:\d\d:\d")
# A shape leaves numbers out, so it does not show that a record broke into a line after one.
_AFTER_NUMBER = re.compile(rb"\n(?!\d{4}-)[0-9a-f]")


class Sieve:
    """Used by one thread."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.fold = True  # whether harmless records are held back
        self.held = 0  # lines held back so far
        self.partial = b""  # a line that has no end yet
        self._waited = 0  # how much of it was there at the last `release`
        self._refusals = 0  # calls of `release` that kept it, because it is a record
        self._overlong = False
        self._record: Classification | None = None  # the record before, if it was held back
        self._tracing = False  # inside that record's source trace

    def feed(self, data: bytes) -> bytes:
        """Take bytes split anywhere, and return those that pass through."""
        passed = b""
        if self._overlong:
            passed, newline, data = data.partition(b"\n")
            passed, self._overlong = passed + newline, not newline
        block, newline, self.partial = (self.partial + data).rpartition(b"\n")
        if newline:
            self._waited = self._refusals = 0
            passed += self._sort(block)
        if len(self.partial) > LINE_LIMIT:
            passed, self._overlong, self._record = passed + self._take_partial(), True, None
        return passed

    def _take_partial(self) -> bytes:
        line, self.partial, self._waited, self._refusals = self.partial, b"", 0, 0
        return line

    def release(self) -> bytes:
        """Give up an unfinished line, such as a progress bar, that was already waiting at the last call."""
        if _OPENING.search(self.partial):
            self._refusals += 1
            return self.finish() if self._refusals > RECORD_PATIENCE else b""
        passed, self.partial = self.partial[: self._waited], self.partial[self._waited :]
        self._waited = len(self.partial)
        if passed:
            self._record = None  # the rest of this line does not continue it
        return passed

    def finish(self) -> bytes:
        """Treat an unfinished line as complete."""
        line = self._take_partial()
        passed = self._line(line, formats.shape(line), b"") if line else b""
        self._record, self._overlong = None, False
        return passed

    def _sort(self, block: bytes) -> bytes:
        if len(formats.new_shapes(block[: formats.SAMPLE], self.tally.known)) > MANY_SHAPES:
            return self._sort_new_shapes(block)  # its start shows that the shapes of the rest would be of no use
        shapes = formats.shape(block).split(b"\n")
        counts = Counter(shapes)
        known = [one for one in map(self.tally.known.get, counts) if one]
        if len(known) == len(counts) and not _has_overlong(block):
            # The quick way, for a flood: every shape is known, and all go the same way.
            if all(map(self._holds, known)) and self._stand_alone(block, shapes, known):
                _count(known, counts)
                self.held += len(shapes)
                self._record, self._tracing = self.tally.known[shapes[-1]], False
                return b""
            if not self._record and not any(map(self._holds, known)):
                _count(known, counts)
                return block + b"\n"
        if len(counts) - len(known) < MANY_SHAPES:
            return b"".join(map(self._line, block.split(b"\n"), shapes))
        return self._sort_new_shapes(block)

    def _sort_new_shapes(self, block: bytes) -> bytes:
        """Lines that never repeat: read only those that could matter. Unknown errors do until there are enough."""
        lines = block.split(b"\n")
        chosen = skim.lines_to_read(block, lines, errors_too=not self.tally.has_enough_errors)
        if not chosen and not self._record:
            return block + b"\n"
        return b"".join(
            self._line(line, formats.shape(line)) if number in chosen or self._record else line + b"\n"
            for number, line in enumerate(lines)
        )

    def _stand_alone(self, block: bytes, shapes: list[bytes], known: list[Classification]) -> bool:
        """Whether each line is one whole record, with nothing before it."""
        if any(found.line.start for found in known) or _AFTER_NUMBER.search(b"\n" + block):
            return False
        kinds = {found.kind for found in (*known, self._record) if found}
        if kinds.isdisjoint(_FURTHER) and all(found.line.kind == "N" for found in known):
            return True
        examples = dict(zip(shapes, block.split(b"\n"))).values()
        return not any(_continues(kind, line) for kind in kinds for line in examples)

    def _holds(self, found: Classification, follows_record: bool = False) -> bool:
        # A child's stdout can be mixed in, so there a line with no header may be the program's own.
        if found.is_problem and found.line.kind == "P" and self.tally.origin.channel == "child":
            return follows_record
        # Python's own messages reach the descriptor only from other programs, whose output stays whole.
        return found.line.kind != "X" and (found.is_problem or (self.fold and bool(found.kind)))

    def _line(self, line: bytes, shape: bytes, end: bytes = b"\n") -> bytes:
        record, tracing = self._record, self._tracing
        self._record, self._tracing = None, False
        if len(line) > LINE_LIMIT:
            return line + end
        if record and tracing and not line.strip():  # a blank line closes a source trace
            self.held += 1
            return b""
        if record and _continues(record.kind, line):
            self._record, self._tracing = record, tracing or line.startswith(b"===")
            self.held += 1
            return b""
        found = self.tally.add(line, shape)
        if not self._holds(found, follows_record=bool(record and record.is_problem)):
            return line + end
        self._record = found
        self.held += 1
        return _lead(line) if found.line.start or _AFTER_NUMBER.match(b"\n" + line[:5]) else b""


def _count(known: list[Classification], counts: Counter[bytes]) -> None:
    for found, count in zip(known, counts.values()):
        if found.entry:
            found.entry.count += count


def _continues(kind: str, line: bytes) -> bool:
    return bool(formats.MORE.match(line) or (kind in _FURTHER and re.match(_FURTHER[kind], line)))


def _has_overlong(block: bytes) -> bool:
    """May say yes from half the limit on."""
    step = LINE_LIMIT // 2
    return any(block.find(b"\n", start, start + step) < 0 for start in range(0, len(block) - step, step))


def _lead(line: bytes) -> bytes:
    """What stood on the line before a record broke into it."""
    text = line.decode("utf-8", "surrogateescape")
    return text[: formats.parse(text).start].encode("utf-8", "surrogateescape")
