"""Chooses the lines that are worth reading, where lines never repeat and so no classification can be reused.

A line can count only if a phrase touches it, or it is an error. One pass of an Aho-Corasick automaton finds the places
where either could be. It decides nothing: the lines that it chooses are read as any others are. So where the library
has no wheel, and is not installed, every line is read and the result is the same.
"""

from __future__ import annotations

from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate
from typing import Sequence

from ..logs import formats
from . import matcher

try:
    from ahocorasick_rs import AhoCorasick, Implementation

    IS_AVAILABLE = True
except ImportError:
    IS_AVAILABLE = False

REACH = 13  # lines. No record of `scan` has more
# Bytes of a phrase that are searched for. More would hardly rule out more, and would take three times the memory.
_ENDING = 16


def _automaton(patterns: set[bytes]) -> AhoCorasick:
    """Its releases for older Pythons take only text. Latin-1 gives one character for each byte."""
    return AhoCorasick(sorted(pattern.decode("latin-1") for pattern in patterns), implementation=Implementation.DFA)


@lru_cache(maxsize=None)
def _marks() -> AhoCorasick:
    return _automaton({*formats.error_marks(), *formats.UNCLEAN_MARKS, *map(str.encode, matcher.DASHES)})


@lru_cache(maxsize=None)
def _phrases() -> AhoCorasick:
    return _automaton({piece[-_ENDING:] for piece in matcher.longest_pieces()})


def _lines_with(automaton: AhoCorasick, lines: Sequence[bytes]) -> set[int]:
    """The numbers of those in which a match ends. It may begin in an earlier one."""
    matches = automaton.find_matches_as_indexes(b"".join(lines).decode("latin-1"), overlapping=True)
    ends = list(accumulate(map(len, lines))) if matches else []
    return {bisect_left(ends, end) for _, _, end in matches}


def _is_error(text: str) -> bool:
    line = formats.parse(text)
    records = map(formats.parse, formats.separate(text)) if line.kind in "ND" else ()
    return any(one.level in ("E", "F") for one in (line, *records))


def lines_to_read(data: bytes, lines: list[bytes], errors_too: bool = True) -> set[int]:
    """The numbers of those of the text's lines that hold the end of a phrase's longest piece, or are errors."""
    if not IS_AVAILABLE:
        return set(range(len(lines)))
    marked = {number: formats.clean(lines[number]) for number in _lines_with(_marks(), lines)}
    squashed = matcher.squash_lines(data)
    for number, text in marked.items():
        squashed[number] = matcher.squash(text)
    chosen = _lines_with(_phrases(), squashed)
    if errors_too:
        chosen.update(number for number in marked.keys() - chosen if _is_error(marked[number]))
    return chosen


def without_idle_lines(data: bytes) -> bytes:
    """The text without the lines that cannot belong to a record that counts.

    The last ones stay, since the text that follows can still make them count.
    """
    if not IS_AVAILABLE:
        return data
    lines = data.split(b"\n")
    kept: list[bytes] = []
    done = 0
    for number in sorted({*lines_to_read(data, lines), len(lines) - 1}):
        if number - REACH > done:
            kept += [b""] * REACH  # so that no record reaches across the gap
            done = number - REACH
        kept += lines[done : number + REACH]
        done = number + REACH
    return b"\n".join(kept)
