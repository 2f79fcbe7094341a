"""What came of a command that `tfnbcheck run` started."""

from __future__ import annotations

from typing import NamedTuple

from .faults import Fault
from .findings import Report
from .runs import Run


class Conclusion(NamedTuple):
    status: int  # negative if a signal ended it
    signal: str  # such as SIGTERM, also if a shell's status tells of one
    report: Report  # it has no facts unless a Python of this environment has imported a framework
    applied: tuple[str, ...] = ()  # the titles of the fixes that it got
    run: Run | None = None
    faults: tuple[Fault, ...] = ()
