"""Why a process died, from its last output."""

from __future__ import annotations

import re
from dataclasses import replace

from ..logs import formats
from ..model import Crash, Facts
from ..rules import BY_ID
from . import diagnose
from .scan import scan
from .tally import Tally

LAST_LINES = 12
# faulthandler's stack follows the fatal line, and would push it out of view.
_STACK = re.compile(
    r"Current thread|Thread 0x|Stack \(most recent|Extension modules:|\s*$"
    r"|\s+(?:File \"|Binary file |\.\.\.$|<no Python frame|<truncated|<cannot get|Garbage-collecting)"
)


def examine(cell: int | None, first_line: str, output: bytes, facts: Facts | None) -> Crash:
    lines = [line[:500] for line in formats.clean(output).splitlines() if not _STACK.match(line)]
    crashed = any(formats.parse(line).level == "F" for line in lines[-LAST_LINES:])
    tally = Tally()
    scan([(None, output + (b"" if crashed else b"\nKilled\n"))], tally)
    for cause, seen in list(tally.causes.items()):
        logged = [formats.parse(record.text) for record in seen.records]
        # TensorFlow goes on after it has logged that it has no GPU, so that is not what killed it.
        if BY_ID[cause].blocks and all(line.kind == "N" and line.level != "F" for line in logged):
            tally.forget(cause)
    if crashed and not any("broken" in seen.roles for seen in tally.causes.values()):
        scan([(None, b"Aborted\n")], tally)
    report = diagnose(tally, facts and replace(facts, process=replace(facts.process, ended=True)))
    causes = [replace(one, evidence=()) for one in report.problems if one.count and one.severity == "broken"]
    return Crash(cell, first_line, tuple(lines[-LAST_LINES:]), crashed, replace(report, findings=tuple(causes)))
