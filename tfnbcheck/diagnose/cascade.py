"""Folds each symptom into its cause, so that a cascade is one finding."""

from __future__ import annotations

from dataclasses import replace
from typing import Container

from ..model.findings import RANK, Finding
from ..rules.catalog import RULES

_ORDER = {rule.id: position for position, rule in enumerate(RULES)}


def _merged(cause: Finding, symptom: Finding) -> Finding:
    times = [finding.seen_at for finding in (cause, symptom) if finding.seen_at is not None]
    return replace(
        cause,
        severity=min(cause.severity, symptom.severity, key=RANK.__getitem__),
        evidence=tuple(dict.fromkeys(cause.evidence + symptom.evidence)),
        count=cause.count + symptom.count,
        cells=tuple(sorted({*cause.cells, *symptom.cells})),
        quiet=cause.quiet and cause.severity == "broken",
        incident=cause.incident and symptom.incident,
        seen_at=max(times, default=None),
        covers=(*cause.covers, symptom.id, *symptom.covers),
    )


def _accounts_for(cause: Finding, symptom: Finding, guesses: Container[str]) -> bool:
    if "harmless" in (cause.severity, symptom.severity):
        return False
    if cause.quiet and cause.severity == "degraded" and not cause.count:
        return False  # a fault in a feature that is not yet used explains nothing
    follows = _ORDER[cause.id] < _ORDER[symptom.id] and RANK[cause.severity] <= RANK[symptom.severity]
    return symptom.id in guesses or (follows and cause.id not in guesses)


def absorb(findings: list[Finding], guesses: Container[str], foreseen: Container[str]) -> list[Finding]:
    """`guesses` are the causes of which only symptoms were seen. What the facts show is a fault of its own."""
    found = {finding.id: finding for finding in findings}
    for rule in RULES:
        for symptom in rule.explains:
            both_found = rule.id in found and symptom in found
            if both_found and symptom not in foreseen and _accounts_for(found[rule.id], found[symptom], guesses):
                found[rule.id] = _merged(found[rule.id], found.pop(symptom))
    broken = [cause for cause, finding in found.items() if finding.severity == "broken"]
    root = min(broken, key=guesses.__contains__, default="")
    for symptom in broken:
        if symptom in guesses and symptom != root:
            found[root] = _merged(found[root], found.pop(symptom))
    return list(found.values())
