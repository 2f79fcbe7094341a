"""What a diagnosis concludes."""

from __future__ import annotations

from dataclasses import field
from typing import Any, Literal

from .deaths import Death
from .facts import Facts
from .faults import Fault
from .fixes import Fix
from .frozen import Frozen
from .repairs import Failure

Severity = Literal["broken", "degraded", "harmless"]
Verdict = Literal["broken", "degraded", "unexplained", "ok"]
# The links of the chain from the GPU to the framework. `none` is for a cause that leaves the chain whole.
Link = Literal["gpu", "driver", "libraries", "cudnn", "xla", "metal", "framework", "none"]
RANK = {"broken": 0, "degraded": 1, "harmless": 2}


class Finding(Frozen):
    id: str
    severity: Severity
    title: str
    detail: str = ""
    evidence: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()  # best first
    link: Link = "none"
    blocks: bool = False  # the framework lists no GPU because of it
    quiet: bool = False  # for the panel only: deliberate, or about a feature not yet used
    incident: bool = False  # it belongs to the cell where it happened, and leaves the verdict with it
    seen_at: int | None = None  # by the state's clock, when messages last showed it; None if it is only foreseen
    count: int = 0  # log records that it accounts for
    cells: tuple[int, ...] = ()
    covers: tuple[str, ...] = ()  # causes that are only symptoms of this one
    measured: bool = False  # one run showed it, and a later look at that run may take it back
    dump: tuple[str, ...] = ()  # the summary of its many records, which then need no line of their own

    @property
    def automatic(self) -> Fix | None:
        """The fix that a button applies."""
        return next((fix for fix in self.fixes if fix.when != "manual"), None)

    @property
    def manual(self) -> list[Fix]:
        return [fix for fix in self.fixes if fix.when == "manual"]

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "severity": self.severity,
            "title": self.title,
            "detail": self.detail,
            "evidence": list(self.evidence),
            "fixes": [fix.to_dict() for fix in self.fixes],
            "count": self.count,
            "cells": list(self.cells),
        }


class Hint(Frozen):
    """How to correct a line of the user's own. It is no fault of the environment."""

    id: str
    advice: str
    seen_at: int = 0


class Report(Frozen):
    framework: str
    verdict: Verdict
    gpu_usable: bool | None
    findings: tuple[Finding, ...] = ()  # root cause first
    unexplained: tuple[str, ...] = ()  # errors that no rule knows
    failed_import: str = ""  # the module of the framework that one of those errors keeps from being imported
    hints: tuple[Hint, ...] = ()
    faults: tuple[Fault, ...] = ()  # probes and rules that failed, so that this report may lack something
    facts: Facts | None = field(default=None, repr=False)
    gpus_in_use: int | None = None  # where code or the last run has shown that
    crash: Crash | None = None  # of the notebook's last kernel, however many cells ago that was

    @property
    def problems(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity != "harmless")

    @property
    def listed(self) -> tuple[Finding, ...]:
        """The problems, and what looked like one until a trial passed."""
        return (
            *self.problems,
            *(one for one in self.findings if one.severity == "harmless" and one.quiet and not one.count),
        )

    @property
    def root(self) -> Finding | None:
        return next(iter(self.problems), None)

    def problem(self, cause: str) -> Finding | None:
        return next((finding for finding in self.problems if finding.id == cause), None)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "verdict": self.verdict,
            "gpu_usable": self.gpu_usable,
            "findings": [finding.to_dict() for finding in self.findings],
            "unexplained": list(self.unexplained),
            "hints": [hint.advice for hint in self.hints],
            "faults": [{"part": fault.part, "error": fault.error} for fault in self.faults],
        }


class Step(Frozen):
    """One computation that `verify` ran."""

    name: str
    status: Literal["passed", "wrong", "failed", "not run"]
    detail: str = ""


class Verification(Frozen):
    device: str  # GPU, CPU, or "" if the framework did not get that far
    steps: tuple[Step, ...]
    report: Report  # on the child's log


class Crash(Frozen):
    """How the previous kernel of a notebook ended."""

    cell: int | None  # None if it ended between cells
    last_lines: tuple[str, ...]
    death: Death
    cause: Finding | None
    failure: Failure | None = None  # if it died in the import of an installed package

    @property
    def crashed(self) -> bool:
        return self.death.is_crash
