"""Records and facts to a Report. Pure: the same input gives the same answer in the kernel, the shell and the tests."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterable, Mapping

from ..logs.files import Block
from ..model import Facts, Finding, Fix, Process, Report, Severity, Verdict
from ..rules.base import Note, Rule, Sighting
from ..rules.catalog import HARMLESS, RULES
from .scan import scan
from .tally import Seen, Tally

_RANK = {"broken": 0, "degraded": 1, "harmless": 2}


def explain(blocks: Iterable[Block]) -> Report:
    tally = Tally()
    scan(blocks, tally)
    return diagnose(tally, None)


def diagnose(tally: Tally, facts: Facts | None) -> Report:
    found: dict[str, Finding] = {}
    guesses = set()  # causes for which the log has only symptoms
    foreseen = _foresee(facts) if facts else {}
    if facts and facts.process.ended:  # what is foreseen for this process is not what killed that one
        foreseen = {cause: note for cause, note in foreseen.items() if cause in tally.causes}
    for rule in RULES:
        seen = tally.causes.get(rule.id)
        if finding := _judge(rule, seen, foreseen.get(rule.id), facts):
            found[rule.id] = finding
            if seen and rule.id not in foreseen and {*seen.roles} - {"clues"} == {"symptoms"}:
                guesses.add(rule.id)
    _absorb(found, guesses, foreseen)
    findings = sorted(found.values(), key=lambda f: (_RANK[f.severity], f.id in guesses, bool(facts and not f.blocks)))
    findings += [
        Finding(kind.id, "harmless", kind.title, kind.why, _evidence(seen)[:1], count=seen.count, cells=_cells(seen))
        for kind in HARMLESS
        if (seen := tally.harmless.get(kind.id))
    ]
    excuses = [kind.excuses for kind in HARMLESS if kind.excuses and kind.id in tally.harmless]
    unexplained = tuple(text for text in _evidence(tally.errors) if not any(re.match(one, text) for one in excuses))
    worst = findings[0].severity if findings else "harmless"
    verdict: Verdict = worst if worst != "harmless" else "unexplained" if unexplained else "ok"
    return Report(verdict, _gpu_usable(findings, facts), tuple(findings), unexplained, facts)


def fixes_for(rule: Rule, facts: Facts | None, happened: bool = False) -> tuple[Fix, ...]:
    """The rule's fixes, best first. There are always steps to take by hand."""
    fixes = tuple(rule.remedy(facts)) if facts and rule.remedy else ()
    if happened and rule.burns:
        fixes = tuple(replace(fix, when="restart") if fix.when == "now" else fix for fix in fixes)
    return fixes if any(fix.when == "manual" for fix in fixes) else (*fixes, Fix("What to do", steps=rule.steps))


def is_replayable(fix: Fix, process: Process) -> bool:
    """Whether a remembered fix may be applied unasked. A variable that the notebook set is added to, not overridden."""
    own = [name for name in fix.env if process.env.get(name) != process.starting_env.get(name)]
    kept = fix.consent == "process" and all(process.env.get(name, "").strip() in (fix.env[name] or "") for name in own)
    return fix.when == "now" and not fix.install and (kept or not own)


def _foresee(facts: Facts) -> dict[str, Note]:
    """What the facts foretell, less what remembered fixes will mend before TensorFlow looks."""
    notes = {rule.id: note for rule in RULES if rule.forecast and (note := rule.forecast(facts))}
    offers = {rule.id: fixes_for(rule, facts)[0] for rule in RULES if facts.process.remembered}
    due = [fix for cause, fix in offers.items() if cause in facts.process.remembered]
    due = [fix for fix in due if is_replayable(fix, facts.process)]
    return {cause: note for cause, note in notes.items() if offers.get(cause) not in due}


def _judge(rule: Rule, seen: Seen | None, foreseen: Note | None, facts: Facts | None) -> Finding | None:
    """Combine what the log shows with what the facts foretell. The facts know more, so their words win."""
    logged: Severity | None = None
    note = foreseen
    if seen:
        roles = {*seen.roles}
        logged = "broken" if "broken" in roles else "degraded" if "degraded" in roles else None
        logged = logged or ("broken" if "symptoms" in roles else None)
        sighting = Sighting("\n".join(record.text for record in seen.records), logged)
        refined = (rule.refine(sighting, facts) if rule.refine else None) or Note()
        logged = refined.severity or logged
        note = foreseen or refined
    severities = [severity for severity in (logged, foreseen and foreseen.severity) if severity]
    if note is None or not severities or (severities == ["harmless"] and seen and not seen.count):
        return None
    severity = min(severities, key=_RANK.__getitem__)
    happened = logged not in (None, "harmless")
    return Finding(
        rule.id,
        severity,
        note.title or rule.title,
        note.detail or rule.detail,
        _evidence(seen) if seen and logged else (),
        () if severity == "harmless" else fixes_for(rule, facts, happened),
        rule.link,
        blocks=severity == "broken" and (rule.blocks if note.blocks is None else note.blocks),
        quiet=note.quiet and not (happened and foreseen is not None and foreseen.severity == "degraded"),
        count=seen.count if seen else 0,
        cells=_cells(seen) if seen else (),
    )


def _absorb(found: dict[str, Finding], guesses: set[str], foreseen: Mapping[str, Note]) -> None:
    """Fold each symptom into its cause, so that a cascade is one finding."""

    def merge(cause: str, symptom: str) -> None:
        kept, gone = found[cause], found.pop(symptom)
        found[cause] = replace(
            kept,
            severity=min(kept.severity, gone.severity, key=_RANK.__getitem__),
            evidence=tuple(dict.fromkeys(kept.evidence + gone.evidence)),
            count=kept.count + gone.count,
            cells=tuple(sorted({*kept.cells, *gone.cells})),
            quiet=kept.quiet and kept.severity == "broken",
            covers=(*kept.covers, symptom, *gone.covers),
        )

    def is_problem(cause: str) -> bool:
        return cause in found and found[cause].severity != "harmless"

    order = list(found)
    for rule in RULES:
        for symptom in rule.explains:
            if not is_problem(rule.id) or not is_problem(symptom) or symptom in foreseen:
                continue  # what the facts show is a fault of its own
            cause, effect = found[rule.id], found[symptom]
            follows = order.index(rule.id) < order.index(symptom) and _RANK[cause.severity] <= _RANK[effect.severity]
            # A fault in a feature that is not yet used explains nothing.
            used = cause.count or cause.severity == "broken" or not cause.quiet
            if used and (symptom in guesses or (follows and rule.id not in guesses)):
                merge(rule.id, symptom)
    broken = sorted((cause for cause in found if found[cause].severity == "broken"), key=guesses.__contains__)
    for symptom in guesses.intersection(broken[1:]):
        merge(broken[0], symptom)


def _gpu_usable(findings: list[Finding], facts: Facts | None) -> bool | None:
    if facts and facts.process.listed is not None:
        return facts.process.listed > 0
    if any(finding.blocks for finding in findings):
        return False
    if facts is None:
        return True if any(finding.id == "gpu-created" for finding in findings) else None
    if facts.tensorflow is None or facts.tensorflow.build == "rocm":
        return None if facts.tensorflow else False
    if facts.system.os == "macos":
        return "tensorflow-metal" in facts.packages
    if facts.tensorflow.build == "cuda" and facts.has_card:
        return True if facts.tensorflow.files else None
    return None if "tensorflow-directml-plugin" in facts.packages else False


def _evidence(seen: Seen) -> tuple[str, ...]:
    return tuple(record.text for record in seen.records)


def _cells(seen: Seen) -> tuple[int, ...]:
    return tuple(sorted({record.cell for record in seen.records if record.cell is not None}))
