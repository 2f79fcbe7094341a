"""What a log has shown so far, in bounded memory: a count and a few examples for each cause and harmless kind."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..logs import formats
from ..model import Record
from . import matcher

EXAMPLES = 8  # kept for each role of each cause
EXAMPLE_LENGTH = 1500
CACHE_BYTES = 2 << 20
_OURS = re.compile(
    r"(?i)tensorflow|cu(?:da|dnn|blas|fft|solver|sparse|pti)|nccl|ptx|libdevice|zlibwapi|GPU dev|XLA|\[Op:"
)
_PROBLEMS = ("broken", "degraded")


class Seen:
    __slots__ = ("count", "examples", "folded", "roles")

    def __init__(self) -> None:
        self.count = 0
        self.folded = 0  # how many of them a notebook has accounted for
        self.roles: dict[str, int] = {}
        self.examples: dict[bytes, Record] = {}

    def keep(self, role: str, key: bytes, record: Record) -> None:
        if self.roles.get(role, 0) < EXAMPLES:
            known = key in self.examples
            self.examples.setdefault(key, record)
            self.roles[role] = self.roles.get(role, 0) + (not known)

    def absorb(self, other: Seen) -> None:
        """Take another's examples, but not its count."""
        for role in other.roles:
            self.roles.setdefault(role, 0)
        if len(self.examples) < 4 * EXAMPLES:
            self.examples.update(other.examples)

    @property
    def records(self) -> list[Record]:
        return list(self.examples.values())


class Reading(NamedTuple):
    """What one record turned out to be."""

    line: formats.Line
    kind: str  # the cause or the harmless kind, or ""
    seen: Seen | None  # where it is counted
    problem: bool


class Tally:
    def __init__(self) -> None:
        self.causes: dict[str, Seen] = {}
        self.harmless: dict[str, Seen] = {}
        self.errors = Seen()
        self.live = False  # the lines come from a running process, and not from a log that someone chose
        self.cell: int | None = None
        self.readings: dict[bytes, Reading] = {}
        self._codes: dict[bytes, tuple[bytes, ...]] = {}  # for shapes whose numbers matter, such as an error code
        self._cached = 0

    def unfolded(self, settle: bool = False) -> dict[str, int]:
        """How many records of each kind and cause a notebook has yet to account for."""
        counts = {}
        for name, seen in (*list(self.harmless.items()), *list(self.causes.items())):
            if (count := seen.count - seen.folded) > 0:
                counts[name] = count
                seen.folded += count * settle
        return counts

    def forget(self, cause: str) -> None:
        self.causes.pop(cause, None)
        self.readings.clear()

    def add(self, data: bytes, shape: bytes, count: int = 1) -> Reading:
        """Count `count` records like `data`, which is one line or a line and those that may continue it."""
        reading = self.readings.get(shape)
        if reading is None and (pieces := self._codes.get(shape)):
            reading = self.readings.get(shape + matcher.which(data, pieces))
        if reading is None:
            reading, pieces = self._read(data)
            self._cached += len(shape) + 200
            if self._cached > CACHE_BYTES:
                self.readings.clear()
                self._codes.clear()
                self._cached = 0
            if pieces:
                self._codes[shape] = pieces
            self.readings[shape + matcher.which(data, pieces)] = reading
        if reading.seen:
            reading.seen.count += count
        return reading

    def _read(self, data: bytes) -> tuple[Reading, tuple[bytes, ...]]:
        text = formats.clean(data)
        line = formats.parse(text.partition("\n")[0])
        # Before a header stands only a prefix or a progress bar; before "Aborted" can stand the reason.
        signs, pieces = matcher.match(text[line.body :] + f"\n{text[: line.body]}" * (line.kind == "X"))
        if self.live and line.kind in "PX":
            # Any program can write to the descriptor. With no header, a line has to say that it is about the GPU.
            ours = bool(_OURS.search(text))
            signs = [sign for sign in signs if sign.phrase[0] == ">" or (ours and sign.role != "harmless")]
            line = line if ours else line._replace(level="")
        vetoed = {sign.owner for sign in signs if sign.role == "unless"}
        signs = [sign for sign in signs if sign.owner not in vetoed]
        # Any program can start a line with "hostname:"; only after a header is it TensorFlow's.
        harmless = [sign for sign in signs if sign.role == "harmless" and (line.body or sign.phrase[0] != "^")]
        problems = [sign for sign in signs if sign.role in _PROBLEMS]
        problems = problems or [sign for sign in signs if sign.role == "symptoms"]
        if line.kind != "P":  # each example would start with the same first line
            problems = list({sign[:2]: sign for sign in problems}.values())

        def keep(seen: Seen, sign: matcher.Sign | None) -> Seen:
            role = sign.role if sign else "failure"
            if seen.roles.get(role, 0) < EXAMPLES:
                lines = text[line.start :].split("\n")
                part = matcher.span(lines, sign) if sign else slice(1)
                # A clue's value can be wrapped on to the next line.
                lines = lines[part.start if line.kind == "P" else 0 : part.stop + (role == "clues")]
                example = "\n".join(map(str.rstrip, lines)).strip()[:EXAMPLE_LENGTH]
                key = example[line.body - line.start :].encode("utf-8", "replace")
                seen.keep(role, key if pieces else formats.shape(key), Record(example, self.cell))
            return seen

        clues = [sign for sign in signs if sign.role == "clues"]
        causes = [keep(self.causes.setdefault(sign.owner, Seen()), sign) for sign in problems + clues]
        if problems:
            return Reading(line, problems[0].owner, causes[0], True), pieces
        if harmless and line.level != "F" and len(formats.separate(text.partition("\n")[0])) == 1:
            kind = harmless[0].owner
            return Reading(line, kind, keep(self.harmless.setdefault(kind, Seen()), harmless[0]), False), pieces
        failure = next((sign for sign in signs if sign.role == "failure"), None)
        failed = failure is not None or line.level in ("E", "F")
        return Reading(line, "", keep(self.errors, failure) if failed else None, False), pieces
