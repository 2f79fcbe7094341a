"""One log that many ranks have written, taken apart by the label that their launcher puts before each line."""

from __future__ import annotations

import re
from contextlib import contextmanager
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Iterable, Iterator, Mapping

from . import formats
from .files import BLOCK, Block

MOST_RANKS = 10_000
_LABELS = (
    rb" {0,5}(\d{1,5}): ",  # srun --label
    rb"\[\d{1,10},(\d{1,5})\]<std(?:out|err)>: ?",  # Open MPI's --tag-output
    rb"\[(\d{1,5})\] ",  # MPICH's -prepend-rank
    rb"\[(\d{1,5})\]<std(?:out|err)>: ?",  # horovodrun
    rb"\[(?:rank|default)(\d{1,5})\]: ?",  # torchrun
)


def _shows_a_launcher(text: bytes) -> bool:
    """A native line, a traceback or our verdict starts its line, so only a launcher puts a number before it."""
    if text.startswith((b"tfnbcheck: ", b"Traceback (most recent call last)")):
        return True
    return formats.parse(text[:500].decode("utf-8", "replace")).kind == "N"


def _label(block: bytes) -> re.Pattern[bytes] | None:
    """A job has a rank 0, and labels most of its lines.

    A listing has numbers there too, but each only once. So has a program that counts its steps, but only before its
    own words.
    """
    lines = [line for line in block.split(b"\n") if line]
    for label in map(re.compile, _LABELS):
        labels = [found for found in map(label.match, lines) if found]
        ranks = {int(found[1]) for found in labels}
        is_likely = len(ranks) > 1 and 0 in ranks and len(labels) * 2 > len(lines) and len(labels) > len(ranks)
        if is_likely and any(_shows_a_launcher(found.string[found.end() :]) for found in labels):
            return label
    return None


def _whole_lines(blocks: Iterable[Block]) -> Iterator[list[bytes]]:
    rest = b""
    for _, block in blocks:
        *lines, rest = (rest + block).split(b"\n")
        if len(rest) > BLOCK:
            lines, rest = [*lines, rest], b""
        yield lines
    yield [rest]


def _read(file: IO[bytes], spans: list[tuple[int, int]]) -> Iterator[Block]:
    for offset, size in spans:
        file.seek(offset)
        yield None, file.read(size)


def _sort(blocks: Iterable[Block], label: re.Pattern[bytes], file: IO[bytes]) -> dict[int | None, Iterator[Block]]:
    spans: dict[int | None, list[tuple[int, int]]] = {}
    for lines in _whole_lines(blocks):
        parts: dict[int | None, list[bytes]] = {}
        for line in filter(None, lines):
            found = label.match(line)
            if found and int(found[1]) < MOST_RANKS:
                parts.setdefault(int(found[1]), []).append(line[found.end() :])
            else:
                parts.setdefault(None, []).append(line)
        for rank, part in parts.items():
            spans.setdefault(rank, []).append((file.tell(), file.write(b"\n".join([*part, b""]))))
    return {rank: _read(file, spans[rank]) for rank in sorted(spans, key=lambda rank: (rank is None, rank))}


@contextmanager
def by_rank(blocks: Iterator[Block]) -> Iterator[Mapping[int | None, Iterator[Block]]]:
    """The lines with no label are under None. The parts wait in a temporary file, so any size of log will do."""
    cell, first = next(blocks)
    blocks = chain([(cell, first)], blocks)
    label = _label(first) if cell is None else None
    if label is None:
        yield {None: blocks}
        return
    with TemporaryFile() as file:
        yield _sort(blocks, label, file)
