"""Reads a saved log into a tally. Its lines may be wrapped, so each record is read with the lines that follow it."""

from __future__ import annotations

import re
from collections import Counter
from itertools import chain, compress, groupby, starmap
from operator import itemgetter, not_
from typing import Dict, Iterable

from ..logs import formats
from ..logs.files import BLOCK, Block
from . import matcher
from .tally import CACHE_BYTES, Tally

# To the kinds of `formats.Line` this adds H for plain text with a telling word, S for a known message that needs no
# header, and J for several records joined. Over those letters, this finds a record and what may belong to it.
_RECORDS = re.compile(rb"(?:DT?|[NTXS]|P?H)[PH]{0,11}")
LONG_LOG = 1 << 19  # bytes. For less, making the automata of `skim` would take longer than they save


class _Kinds(Dict[bytes, int]):
    """The kind of each shape of line."""

    size = 0
    read = 0  # bytes of the log so far

    def would_not_help(self, data: bytes) -> bool:
        """Whether many lines in the middle of the text are unlike each other and all before them."""
        middle = data[len(data) // 2 : len(data) // 2 + formats.SAMPLE]
        return len(formats.new_shapes(middle, self)) > 2 + middle.count(b"\n") // 8

    def of(self, lines: list[bytes], shapes: list[bytes]) -> bytes:
        if self.size > CACHE_BYTES:
            self.clear()
            self.size = 0
        try:
            return bytes(map(self.__getitem__, shapes))
        except KeyError:
            new = dict(compress(zip(shapes, lines), map(not_, map(self.__contains__, shapes))))
            self.update(dict.fromkeys(new, ord("P")))
            self.size += sum(map(len, new)) + 100 * len(new)
            for shape, line in compress(new.items(), matcher.are_telling(new.values())):
                self[shape] = ord(_kind(line))
            return bytes(map(self.__getitem__, shapes))


def _kind(line: bytes) -> str:
    text = formats.clean(line)
    kind = formats.parse(text).kind
    if kind in "ND" and len(formats.separate(text)) > 1:
        return "J"
    if kind != "P" or not matcher.is_telling(text):
        return kind
    # A harmless line starts a record of its own, or it would vouch for an unknown error before it.
    return "S" if matcher.has_own_line(text) else "H"


def _separate(line: bytes) -> list[bytes]:
    return [part.encode("utf-8", "replace") for part in formats.separate(formats.clean(line))]


def scan(blocks: Iterable[Block], tally: Tally) -> None:
    kinds = _Kinds()
    for cell, group in groupby(blocks, itemgetter(0)):
        if cell is not None:
            tally.enter_cell(cell)
        rest = b""
        for _, block in group:
            rest = _count(rest + block, tally, kinds, last=len(rest) > BLOCK)
        _count(rest, tally, kinds, last=True)


def _count(data: bytes, tally: Tally, known: _Kinds, last: bool) -> bytes:
    """Count the records in `data`, and return its end if more text could still belong to that."""
    unfinished = b""
    if not last:
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        data, unfinished = data[:end], data[end:]
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    known.read += len(data)
    if known.read > LONG_LOG and known.would_not_help(data):
        from . import skim  # a short log has no use for its library

        data = skim.without_idle_lines(data)
    lines, shapes = data.split(b"\n"), formats.shape(data).split(b"\n")
    if not last:
        del lines[-1], shapes[-1]
    kinds = known.of(lines, shapes)
    if b"J" in kinds:
        parts = (_separate(line) if kind == ord("J") else [line] for line, kind in zip(lines, kinds))
        lines = list(chain.from_iterable(parts))
        shapes = list(map(formats.shape, lines))
        kinds = known.of(lines, shapes).replace(b"J", b"N")
    # No Python code runs for each line, or for a record whose shape is known.
    records = list(starmap(slice, map(re.Match.span, _RECORDS.finditer(kinds))))
    done = records.pop().start if records and records[-1].stop == len(lines) and not last else len(lines) - 1
    keys = list(map(b"\n".join, map(shapes.__getitem__, records)))
    counts = Counter(keys)
    for key in counts.keys() & tally.known.keys():
        tally.add(b"", key, counts.pop(key))
    for key, record in compress(zip(keys, records), map(counts.__contains__, keys)) if counts else ():
        tally.add(b"\n".join(lines[record]), key)
    return b"" if last else b"".join(line + b"\n" for line in lines[done:]) + unfinished
