"""What `tfnbcheck run` has added to a saved log. Only its marks and ids are read, never its words."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, NamedTuple

from .files import Block

MOST = 10_000
_START = b"tfnbcheck: "
_LONGEST = 1 << 13  # bytes of one of its messages
# The lines that it quotes are indented further, and are the program's own.
_OWN = rb"tfnbcheck: [^\n]*(?:\n(?!    \| )  [^\n]*)*"
_VERDICT = r"tfnbcheck: (?:rank (\d{1,9}) on [^\s:]*: )?([✖▲✔?–]) (?:[^\[\n]*\[([a-z0-9-]{1,60})\])?"


class Verdict(NamedTuple):
    rank: int | None
    mark: str
    cause: str  # as the log has it, so it need not be one of ours
    line: str


def _safe_cut(block: bytes) -> int:
    """Before a message near the end, or the first letters of one, since it may go on in the next block."""
    line_start = block.rfind(b"\n", 0, max(0, len(block) - _LONGEST)) + 1
    starts = (own.start() for own in re.compile(_OWN).finditer(block, line_start))
    last = max(starts, default=-1)
    return last if last >= max(0, len(block) - _LONGEST) else max(0, len(block) - len(_START))


class Verdicts:
    def __init__(self) -> None:
        self.found: list[Verdict] = []

    def take_from(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """The blocks without our own messages, whose advice would read as errors."""
        rest, last_cell = b"", None
        for cell, new in blocks:
            if rest and cell != last_cell:
                yield last_cell, self._without_own(rest)
                rest = b""
            block, last_cell = rest + new, cell
            cut = _safe_cut(block)
            rest = block[cut:]
            yield cell, self._without_own(block[:cut])
        yield last_cell, self._without_own(rest)

    def _without_own(self, data: bytes) -> bytes:
        return re.sub(_OWN, self._note, data) if _START in data else data

    def _note(self, own: re.Match[bytes]) -> bytes:
        line = own[0].partition(b"\n")[0].decode("utf-8", "replace").rstrip()
        if (found := re.match(_VERDICT, line)) and len(self.found) < MOST:
            self.found.append(Verdict(int(found[1]) if found[1] else None, found[2], found[3] or "", line))
        return b""
