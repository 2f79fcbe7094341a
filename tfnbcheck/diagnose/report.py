"""A Snapshot to a Report."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Dict, Iterable, List, Mapping

from ..frameworks.tensorflow.names import NAME
from ..model.events import Snapshot
from ..model.facts import Facts
from ..model.faults import Fault
from ..model.findings import RANK, Finding, Hint, Report, Verdict
from ..model.machine import System
from ..model.messages import UNKNOWN, Origin, Sighting
from ..model.repairs import CRASH
from ..rules.base import Context, Note, Rule
from ..rules.catalog import BY_ID, HARMLESS, RULES, SLIPS
from ..rules.crash import CRASHED
from ..rules.harmless import GPU_CREATED
from .cascade import absorb
from .judge import cells_of, fixes_for, from_messages, is_replayable, judge, records_of, roles_of
from .repairs import with_repair
from .runs import with_runs

if TYPE_CHECKING:  # what reads logs is imported where it is used, since a check needs none of it
    from ..logs.files import Block
    from ..logs.verdicts import Verdicts

_ById = Dict[str, List[Sighting]]
_KINDS = {kind.id: kind for kind in HARMLESS}


def read_log(blocks: Iterable[Block]) -> tuple[Sighting, ...]:
    from .scan import scan
    from .tally import Tally

    tally = Tally(Origin("file"))
    scan(blocks, tally)
    return tally.sightings()


def explain(blocks: Iterable[Block], verdicts: Verdicts | None = None, is_part: bool = False) -> Report:
    """A part of a job's log may hold no line that we know, and still be in order."""
    from ..logs.excerpt import Excerpt
    from ..logs.verdicts import Verdicts
    from . import reading

    excerpt, verdicts = Excerpt(), verdicts or Verdicts()
    sightings = read_log(excerpt.watch(verdicts.take_from(blocks)))
    lines = excerpt.lines()
    context = reading.read_context(lines)
    sightings = reading.without_own_mistakes(context, sightings)
    sightings += reading.by_structure(context, sightings)
    sightings += reading.by_verdicts(verdicts.found, sightings)
    report = diagnose(Snapshot(sightings), context)
    if report.verdict == "ok" and (
        failures := reading.unknown_failures(lines, bool(is_part or report.findings or verdicts.found))
    ):
        report = diagnose(Snapshot(sightings + failures), context)
    return replace(report, unexplained=reading.worth_quoting(report, context)) if report.unexplained else report


def diagnose(snapshot: Snapshot, context: Context | None = None) -> Report:
    """`context` is that of a saved log, for which the snapshot has no facts."""
    facts = snapshot.facts
    context = context or Context(facts or Facts(NAME, System("unknown")))
    seen: _ById = {}
    for sighting in snapshot.sightings:
        seen.setdefault(sighting.id, []).append(sighting)
    faults = list(facts.faults) if facts else []
    findings = _causes(seen, facts, context, faults)
    if facts:
        findings = [with_repair(finding, snapshot.repair, facts) for finding in findings]
    findings += _harmless(seen)
    unexplained = _unexplained(seen)
    failed_import = next((one.origin.failed_import for one in seen.get(UNKNOWN, ()) if one.origin.failed_import), "")
    report = Report(
        facts.framework if facts else NAME,
        _verdict(findings, is_in_doubt=bool(unexplained or faults)),
        _gpu_usable(findings, facts, is_in_doubt=bool(failed_import or faults)),
        tuple(findings),
        unexplained,
        failed_import,
        _hints(seen),
        tuple(faults),
        facts,
        crash=snapshot.crash,
    )
    return with_runs(report, snapshot)


def with_last_crash(report: Report, snapshot: Snapshot) -> Report:
    """The report with the cause of the last kernel's death first, as its card comes first."""
    cause = snapshot.crash and snapshot.crash.cause
    if not cause or snapshot.crash_run is None:
        return report
    reproduction = snapshot.repair.reproduction
    if cause.id == CRASHED and reproduction and reproduction.failure.error == CRASH:
        return report  # a trial has died in the same way, and its finding is the cause
    others = tuple(finding for finding in report.findings if finding.id != cause.id)
    return replace(report, verdict="broken", findings=(cause, *others))


def past_incidents(snapshot: Snapshot) -> Report:
    return diagnose(Snapshot(snapshot.past_incidents))


def folded(report: Report, counts: Mapping[str, int]) -> list[Finding]:
    """A row for each of these counts of records, also for a cause that has left the report since they were read."""
    left, rows = dict(counts), []
    for finding in report.findings:
        if count := sum(left.pop(name, 0) for name in (finding.id, *finding.covers)):
            rows.append(replace(finding, count=count))
    for name, count in left.items():
        if name in BY_ID:
            rows.append(Finding(name, "degraded", BY_ID[name].title, BY_ID[name].detail, count=count))
        else:
            rows.append(Finding(name, "harmless", _KINDS[name].title, _KINDS[name].why, count=count))
    return rows


def _causes(seen: _ById, facts: Facts | None, context: Context, faults: list[Fault]) -> list[Finding]:
    """Root cause first. A rule that fails is added to `faults`, and its messages are then judged without it."""
    findings, guesses, foreseen = [], set(), set()
    for rule in RULES:
        sightings = seen.get(rule.id, [])
        try:
            note = _foresee(rule, facts, bool(sightings))
            finding = judge(rule, sightings, note, facts, context)
            is_sure = from_messages(rule, sightings, facts, context).is_sure
        except Exception as error:
            faults.append(Fault.of(f"{rule.id} rule", error))
            plain = replace(rule, refine=None, remedy=None, advise=None)
            note, is_sure, finding = None, False, judge(plain, sightings, None, facts, context)
        if finding:
            findings.append(finding)
        if note:
            foreseen.add(rule.id)
        elif roles_of(sightings) - {"clues"} == {"symptoms"} and not is_sure:
            guesses.add(rule.id)

    def likelihood(finding: Finding) -> tuple[int, bool, bool, bool]:
        # A package such as TensorBoard can fail by itself, in a notebook that has not asked for the framework.
        is_unasked_for = facts is not None and facts.install is None and finding.blocks and finding.seen_at is None
        # In a saved log, what ended the run comes before a GPU that it had done without.
        comes_later = not finding.blocks if facts else _is_only_logged(finding)
        return RANK[finding.severity], finding.id in guesses, is_unasked_for, comes_later

    return sorted(absorb(findings, guesses, foreseen), key=likelihood)


def _is_only_logged(finding: Finding) -> bool:
    from ..logs import formats

    lines = map(formats.parse, finding.evidence)
    return finding.blocks and all(line.kind == "N" and line.level != "F" for line in lines)


def _foresee(rule: Rule, facts: Facts | None, was_seen: bool) -> Note | None:
    # What is foreseen for this process is not what killed an earlier one.
    if facts is None or rule.forecast is None or (facts.process.ended and not was_seen):
        return None
    note = rule.forecast(facts)
    return None if note and _will_be_fixed(rule, facts) else note


def _will_be_fixed(rule: Rule, facts: Facts) -> bool:
    """Whether a remembered fix will mend it before the framework looks. One fix can serve several causes."""
    remembered = [BY_ID[cause] for cause in facts.process.remembered if cause in BY_ID]
    if not remembered:
        return False
    best, *_ = fixes_for(rule, facts)
    return is_replayable(best, facts.process) and any(best in fixes_for(other, facts)[:1] for other in remembered)


def _harmless(seen: _ById) -> list[Finding]:
    findings = []
    for kind in HARMLESS:
        if records := records_of(seen.get(kind.id, [])):
            count = sum(sighting.total for sighting in seen[kind.id])
            example = (records[0].text,)
            findings.append(
                Finding(kind.id, "harmless", kind.title, kind.why, example, count=count, cells=cells_of(records))
            )
    return findings


def _unexplained(seen: _ById) -> tuple[str, ...]:
    strays = [kind.stray_lines for kind in HARMLESS if kind.stray_lines and kind.id in seen]
    printed = [one for one in seen.get(UNKNOWN, []) if not one.origin.is_python]
    raised = [one for one in seen.get(UNKNOWN, []) if one.origin.is_python]
    errors = [record for record in records_of(printed) if not any(re.match(stray, record.text) for stray in strays)]
    return tuple(record.text for record in errors + records_of(raised))


def _hints(seen: _ById) -> tuple[Hint, ...]:
    slips = [slip for slip in SLIPS if slip.id in seen]
    return tuple(Hint(slip.id, slip.advice, max(one.changed_at for one in seen[slip.id])) for slip in slips)


def _verdict(findings: list[Finding], is_in_doubt: bool) -> Verdict:
    severities = {finding.severity for finding in findings}
    if "broken" in severities:
        return "broken"
    if "degraded" in severities:
        return "degraded"
    return "unexplained" if is_in_doubt else "ok"


def _gpu_usable(findings: list[Finding], facts: Facts | None, is_in_doubt: bool) -> bool | None:
    if facts and facts.back_end and facts.back_end.is_unchecked:
        return None
    if facts and facts.process.listed is not None:
        return facts.process.listed > 0
    if any(finding.blocks for finding in findings):
        return False
    if facts is None:
        return True if any(finding.id == GPU_CREATED for finding in findings) else None
    return None if is_in_doubt else _will_list_gpu(facts)


def _will_list_gpu(facts: Facts) -> bool | None:
    """For a machine on which no rule foresees a fault."""
    if facts.install is None:
        return False
    if facts.install.build in ("rocm", "other"):
        return None
    if facts.system.os == "macos":
        return "tensorflow-metal" in facts.packages
    if facts.install.build == "cuda" and facts.has_card:
        return True if facts.install.files and not facts.driver.is_slow else None
    return None if "tensorflow-directml-plugin" in facts.packages else False
