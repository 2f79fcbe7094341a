"""Our messages give commands as a notebook takes them. This gives them as a terminal does."""

from __future__ import annotations

import re
import sys
from dataclasses import replace

from ..model.findings import Report
from ..model.fixes import Fix
from ..model.recommendation import quoted

_SETS = "$env:{}='{}'" if sys.platform == "win32" else "export {}={}"


def command(line: str, python: str = "python") -> str:
    magic, _, rest = line.partition(" ")
    if magic == "%tfcheck":
        return f"tfnbcheck {rest or 'check'}"
    if magic == "%pip":
        return f"{quoted(python)} -m pip {rest}"
    if magic == "%env" and "=" in rest:
        return _SETS.format(*rest.split("=", 1))
    return line.lstrip("%!")


def for_shell(prose: str) -> str:
    """Only for our own words, in which each command stands in backticks."""
    # It changes only its own process, so `tfnbcheck fix` would do nothing for the script.
    prose = prose.replace("`%tfcheck fix`", "`tfnbcheck.fix()`")
    prose = re.sub(r"`([%!][a-z][^`]*)`", lambda found: f"`{command(found[1])}`", prose)
    prose = re.sub(r"\b([Rr]estart(?:ing)?|kill(?:s|ed)?) th(?:e|is) kernel\b", r"\1 Python", prose)
    prose = re.sub(r"\bthe kernel (restarts|started)\b", r"Python \1", prose)
    return re.sub(r"\b([Tt]his) kernel\b", r"\1 process", prose)


def _fix(fix: Fix) -> Fix:
    return replace(fix, steps=for_shell(fix.steps), commands=tuple(map(command, fix.commands)))


def report_for_shell(report: Report) -> Report:
    findings = tuple(
        replace(one, title=for_shell(one.title), detail=for_shell(one.detail), fixes=tuple(map(_fix, one.fixes)))
        for one in report.findings
    )
    hints = tuple(replace(hint, advice=for_shell(hint.advice)) for hint in report.hints)
    return replace(report, findings=findings, hints=hints)
