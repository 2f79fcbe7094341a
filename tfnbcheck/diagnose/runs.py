"""Adds what was measured to a Report: where the work ran, what held it back, and why memory ran out."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator

from ..model.events import Snapshot
from ..model.faults import Fault
from ..model.findings import RANK, Finding, Report, Severity
from ..model.fixes import Fix
from ..model.runs import Run, Shortage
from ..rules import allocations, placement, runs
from ..rules.base import Rule
from ..rules.memory import OUT_OF_MEMORY
from ..rules.wording import sentences


def _finding(rule: Rule, measured: runs.Measured, severity: Severity) -> Finding:
    steps = Fix("by-hand", "What to do", steps=measured.steps or rule.steps)
    return Finding(rule.id, severity, measured.title, measured.detail or rule.detail, fixes=(steps,), link=rule.link)


def _bottlenecks(run: Run, seen_at: int, faults: list[Fault]) -> Iterator[Finding]:
    for rule in runs.RULES:
        try:
            measured = runs.MEASURES[rule.id](run)
        except Exception as error:
            faults.append(Fault.of(f"{rule.id} rule", error))
            continue
        if measured:
            finding = _finding(rule, measured, "degraded")
            yield replace(finding, detail=f"{finding.detail}\n{run}", incident=True, measured=True, seen_at=seen_at)


def _placement(report: Report, snapshot: Snapshot) -> Finding | None:
    """What the user wrote is meant, so it is quiet. A GPU that a package hid gets a card once training misses it."""
    visible, run = snapshot.visible, snapshot.placed
    if run and run.framework != report.framework:
        run = None
    if visible and visible.framework == report.framework and not visible.gpus:
        finding = _finding(placement.ON_CPU, placement.hidden(visible), "broken")
        is_missed = run is not None and run.trains and not visible.is_in_notebook
        return replace(finding, blocks=True, quiet=not is_missed, seen_at=snapshot.visible_at)
    if run and run.gpus_offered and run.scope and not run.gpus:
        return replace(_finding(placement.ON_CPU, placement.scoped(run), "broken"), quiet=True)
    if run and run.trains and run.scope is None and len(run.gpus) < run.gpus_offered:
        return replace(_finding(placement.GPUS_UNUSED, placement.unused(run), "degraded"), quiet=True)
    return None


def _gpus_in_use(report: Report, snapshot: Snapshot) -> int | None:
    if snapshot.placed and snapshot.placed.framework == report.framework and snapshot.placed.gpus:
        return len(snapshot.placed.gpus)
    return len(snapshot.visible.gpus) if snapshot.visible and snapshot.visible.framework == report.framework else None


def _with_numbers(finding: Finding, shortage: Shortage) -> Finding:
    allocation, steps = shortage.allocation, allocations.steps(shortage)
    detail = sentences(allocations.request(allocation), allocations.holders(shortage))
    return replace(
        finding,
        title=allocations.title(allocation) or finding.title,
        detail=detail or finding.detail,
        fixes=(Fix("by-hand", "What to do", steps=steps),) if steps else finding.fixes,
        evidence=allocation.evidence or finding.evidence,
        dump=allocation.dump,
    )


def with_runs(report: Report, snapshot: Snapshot) -> Report:
    findings, faults, shortage = list(report.findings), list(report.faults), snapshot.shortage
    last_seen_in = max((one.run for one in snapshot.sightings if one.id == OUT_OF_MEMORY), default=None)
    if shortage and snapshot.shortage_in == last_seen_in:
        findings = [_with_numbers(one, shortage) if one.id == OUT_OF_MEMORY else one for one in findings]
    if (run := snapshot.finished_run) and run.is_long:
        findings += _bottlenecks(run, snapshot.measured_at, faults)
    where = _placement(report, snapshot) if report.facts else None
    if where:
        findings.append(where)
    is_on_cpu = where is not None and where.id == placement.ON_CPU.id
    verdict = report.verdict
    if is_on_cpu:
        verdict = "broken"
    elif len(findings) > len(report.findings) and verdict != "broken":
        verdict = "degraded"
    return replace(
        report,
        findings=tuple(sorted(findings, key=lambda one: RANK[one.severity])),
        verdict=verdict,
        gpu_usable=False if is_on_cpu else report.gpu_usable,
        gpus_in_use=_gpus_in_use(report, snapshot),
        faults=tuple(faults),
    )
