"""Why a process died, from its last output."""

from __future__ import annotations

import re
from dataclasses import replace

from ..logs import formats
from ..model.events import Snapshot
from ..model.facts import Facts
from ..model.findings import Crash
from ..model.messages import Sighting
from ..rules.catalog import BY_ID
from .judge import roles_of
from .report import diagnose, read_log

LAST_LINES = 12
FATAL_WITHIN = 100  # lines from the end: a native stack can follow it
# faulthandler's stack follows the fatal line, and would push it out of view.
_STACK = re.compile(
    r"Current thread|Thread 0x|Stack \(most recent|Extension modules:|\s*$"
    r"|\s+(?:File \"|Binary file |\.\.\.$|<no Python frame|<truncated|<cannot get|Garbage-collecting)"
)


def examine(cell: int | None, output: bytes, facts: Facts | None) -> Crash:
    lines = [line[:500] for line in formats.clean(output).splitlines() if not _STACK.match(line)]
    crashed = any(map(_is_fatal, lines[-FATAL_WITHIN:]))
    earlier, last = lines[-FATAL_WITHIN:-LAST_LINES], lines[-LAST_LINES:]
    last = [line for line in earlier if _is_fatal(line)][-1:] + last
    seen = read_log([(None, output if crashed else output + b"\nKilled\n")])
    sightings = tuple(sighting for sighting in seen if not _was_survived(sighting))
    if crashed and not roles_of(sightings) & {"fatal", "broken", "indirect"}:
        sightings += read_log([(None, b"Aborted\n")])
    report = diagnose(Snapshot(sightings, facts and replace(facts, process=replace(facts.process, ended=True))))
    causes = [one for one in report.problems if one.count and one.severity == "broken"]
    # A cause that the framework's own fatal line names comes before one that is only in the lines above it.
    cause = min(causes, key=lambda one: not any(_is_fatal(line, "N") for line in one.evidence), default=None)
    return Crash(cell, tuple(last), crashed, cause and replace(cause, evidence=(), blocks=False))


def _was_survived(sighting: Sighting) -> bool:
    """The framework goes on after it has logged that it has no GPU, so that is not what killed it."""
    lines = [formats.parse(record.text) for record in sighting.records]
    is_logged = all(line.kind == "N" and line.level != "F" for line in lines)
    return is_logged and sighting.id in BY_ID and BY_ID[sighting.id].blocks


def _is_fatal(text: str, kinds: str = "NDX") -> bool:
    line = formats.parse(text)
    return line.level == "F" and line.kind in kinds
