"""Why a process died, from its last output."""

from __future__ import annotations

import re
from dataclasses import replace

from ..logs import formats
from ..model import Crash, Facts
from ..rules.catalog import BY_ID
from .report import diagnose
from .scan import scan
from .tally import Tally

LAST_LINES = 12
FATAL_WITHIN = 100  # lines from the end: a native stack can follow it
# faulthandler's stack follows the fatal line, and would push it out of view.
_STACK = re.compile(
    r"Current thread|Thread 0x|Stack \(most recent|Extension modules:|\s*$"
    r"|\s+(?:File \"|Binary file |\.\.\.$|<no Python frame|<truncated|<cannot get|Garbage-collecting)"
)


def examine(cell: int | None, first_line: str, output: bytes, facts: Facts | None) -> Crash:
    lines = [line[:500] for line in formats.clean(output).splitlines() if not _STACK.match(line)]
    crashed = any(map(_is_fatal, lines[-FATAL_WITHIN:]))
    earlier, last = lines[-FATAL_WITHIN:-LAST_LINES], lines[-LAST_LINES:]
    last = [line for line in earlier if _is_fatal(line)][-1:] + last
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
    causes = [one for one in report.problems if one.count and one.severity == "broken"]
    causes.sort(key=lambda one: not any(_is_fatal(line, "N") for line in one.evidence))
    findings = tuple(replace(one, evidence=()) for one in causes)
    return Crash(cell, first_line, tuple(last), crashed, replace(report, findings=findings))


def _is_fatal(text: str, kinds: str = "NDX") -> bool:
    line = formats.parse(text)
    return line.level == "F" and line.kind in kinds
