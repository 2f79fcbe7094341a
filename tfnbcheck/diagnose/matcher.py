"""Finds the rules' phrases in a record. Only `str.find` is used, so matching is linear whatever the text."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from itertools import chain, product
from operator import not_
from typing import Iterable, Iterator, NamedTuple

from ..logs import formats
from ..model.messages import UNKNOWN, Role
from ..rules.catalog import FAILURES, HARMLESS, RULES, SLIPS

DASHES = "\u2010\u2011\u2012\u2013\u2014\u2015\u2212"
_DASHES = re.compile(f"[{DASHES}]")
_FOLD = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ\\", b"abcdefghijklmnopqrstuvwxyz/")
_IGNORED = b" \t\r\n'\"`_*>#|" + bytes(range(128, 256))
_LETTERS = bytes(code | 32 if chr(code).isalpha() and code < 128 else 10 if code == 10 else 32 for code in range(256))
_LETTERS_AND_CUTS = _LETTERS[: ord("*")] + b"*" + _LETTERS[ord("*") + 1 :]
_DIGITS = b"0123456789"
_MARKED = b"tfnbcheckmark"
_ROLES: tuple[Role, ...] = ("fatal", "broken", "indirect", "degraded", "symptoms", "clues", "unless")


class Phrase(NamedTuple):
    owner: str  # the id of a rule, a harmless kind or a slip
    role: Role
    text: str  # as `rules/base.py` describes it, with its choices made
    needs_saved_log: bool = False

    @property
    def has_own_line(self) -> bool:
        return self.text.startswith(">")

    @property
    def is_anchored(self) -> bool:
        return self.text.startswith("^")


def squash(text: str) -> bytes:
    """Drop all that wrapping, quoting and typography change."""
    return (text if text.isascii() else _DASHES.sub("-", text)).encode("utf-8", "replace").translate(_FOLD, _IGNORED)


def squash_lines(data: bytes) -> list[bytes]:
    """The same for each line of a text. It is right for those that have none of the `DASHES`."""
    return data.translate(_FOLD, _IGNORED.replace(b"\n", b"")).split(b"\n")


def words(data: bytes) -> list[bytes]:
    return data.translate(_LETTERS).split()


def _choices(lines: str) -> Iterator[str]:
    for line in filter(None, map(str.strip, lines.splitlines())):
        parts = line.replace("}", "{").split("{")
        yield from map("".join, product(*[part.split("|") for part in parts]))


def _phrases() -> Iterator[Phrase]:
    fields = [(rule.id, role, getattr(rule, role)) for rule in RULES for role in _ROLES]
    fields += [(kind.id, "harmless", kind.phrases) for kind in HARMLESS]
    fields += [(slip.id, "hint", slip.phrases) for slip in SLIPS]
    fields.append((UNKNOWN, "failure", FAILURES))
    for owner, role, lines in fields:
        yield from (Phrase(owner, role, text) for text in _choices(lines))
    for rule in RULES:
        yield from (Phrase(rule.id, "broken", text, needs_saved_log=True) for text in _choices(rule.in_saved_logs))


@lru_cache(maxsize=None)
def _whole_words(phrase: str) -> frozenset[bytes]:
    found = phrase.encode().translate(_LETTERS_AND_CUTS).split()
    return frozenset(word for word in found if b"*" not in word) if "*" in phrase else frozenset(found)


@lru_cache(maxsize=None)
def _index() -> tuple[dict[bytes, list[tuple[int, Phrase]]], frozenset[bytes]]:
    """Each phrase filed under its most telling whole word, and the words that make a line worth a closer look."""
    phrases = [(phrase, _whole_words(phrase.text)) for phrase in _phrases()]
    uses = Counter(chain.from_iterable(own for _, own in phrases))
    rank = {word: (-min(len(word), 7), count, word) for word, count in uses.items()}
    index: dict[bytes, list[tuple[int, Phrase]]] = {}
    for order, (phrase, own) in enumerate(phrases):
        index.setdefault(min(own, key=rank.__getitem__), []).append((order, phrase))
    return index, frozenset(index).union(word for word in uses if len(word) > 6)


def is_telling(text: str) -> bool:
    """Whether the text could be part of a phrase."""
    return not _index()[1].isdisjoint(words(text.encode("utf-8", "replace")))


def are_telling(lines: Iterable[bytes]) -> Iterator[bool]:
    """For many raw lines at once: False if a line is surely plain text that is part of no phrase."""
    text = b"\n".join(lines)
    for mark in formats.MARKS:
        if mark[-1] in text:  # many times quicker than a search for the whole mark
            text = text.replace(mark, b" %s " % _MARKED)
    wanted = _index()[1] | formats.WORDS | {_MARKED}
    return map(not_, map(wanted.isdisjoint, map(bytes.split, text.translate(_LETTERS).split(b"\n"))))


def longest_pieces() -> Iterator[bytes]:
    """For each phrase, something that any squashed text which holds it must have."""
    return (max(_pieces(phrase.text, False), key=len) for phrase in _phrases())


@lru_cache(maxsize=None)
def _pieces(pattern: str, blind: bool) -> list[bytes]:
    pieces = map(squash, pattern.strip("^$").split("..."))
    return [piece.translate(None, _DIGITS) if blind else piece for piece in pieces]


def _holds(data: bytes, pattern: str, blind: bool = False) -> bool:
    pieces, position = _pieces(pattern, blind), 0
    if pattern[0] == "^" and not data.startswith(pieces[0]):
        return False
    for piece in pieces:
        position = data.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return True


def _ends_word(message: str, pattern: str) -> bool:
    """With `$`, "named tensorflow" is not found in "named tensorflow_hub" or "named tensorflow.contrib"."""
    if pattern[-1] != "$":
        return True
    tail = r"\W{1,8}".join(map(re.escape, pattern.strip("^$").split()[-2:]))
    return bool(re.search(rf"{tail}(?![.-]?\w)", message, re.I))


def match(message: str) -> tuple[list[Phrase], tuple[bytes, ...]]:
    """The phrases in a message, and the pieces of phrases that the same message with other numbers could hold."""
    index, raw, data = _index()[0], message.encode("utf-8", "replace"), squash(message)
    found = set(words(raw))
    if b"\n" in raw:  # a line can be wrapped in the middle of a word
        found.update(words(raw.replace(b"\n", b"")))
    blind = data.translate(None, _DIGITS)
    near = sorted(entry for word in found & index.keys() for entry in index[word] if _holds(blind, entry[1].text, True))
    phrases = [phrase for _, phrase in near if _holds(data, phrase.text) and _ends_word(message, phrase.text)]
    pieces = (piece for _, phrase in near for piece in _pieces(phrase.text, False))
    return phrases, tuple({piece: None for piece in pieces if piece.translate(None, _DIGITS) != piece})


def which(data: bytes, pieces: tuple[bytes, ...]) -> bytes:
    """A key that says which of those pieces a raw record holds."""
    return bytes(map(data.translate(_FOLD, _IGNORED).__contains__, pieces))


def has_own_line(text: str) -> bool:
    """Whether the text holds, after any prefix, a harmless message that is printed without a header."""
    index, data = _index()[0], squash(text)
    phrases = (phrase for word in index.keys() & words(text.encode("utf-8", "replace")) for _, phrase in index[word])
    return any(phrase.has_own_line and _holds(data, phrase.text) for phrase in phrases)


def span(lines: list[str], phrase: Phrase) -> slice:
    """The fewest of `lines` that hold the phrase."""
    pattern, parts = phrase.text.lstrip("^"), [squash(line) for line in lines]
    end = next((n for n in range(1, len(parts)) if _holds(b"".join(parts[:n]), pattern)), len(parts))
    start = next((n for n in range(end - 1, 0, -1) if _holds(b"".join(parts[n:end]), pattern)), 0)
    return slice(start, end)
