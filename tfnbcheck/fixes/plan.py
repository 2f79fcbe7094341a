"""Which fixes to apply, in which order. Every decision rests on facts that are read at that moment."""

from __future__ import annotations

from typing import Iterator, Sequence

from .. import survey
from ..diagnose.judge import fixes_for, is_replayable
from ..model.facts import Stage
from ..model.findings import Finding, Report
from ..model.fixes import Outcome
from ..rules.catalog import BY_ID
from ..rules.conflicts import PACKAGE_CHANGED
from ..state import STATE
from ..store import remembered
from . import cure, handover, stored_cures
from .attempt import attempt
from .remember import remember
from .request import Request
from .search import NO_TRIAL


def check_causes(causes: Sequence[str]) -> None:
    if unknown := [cause for cause in causes if cause not in BY_ID]:
        raise ValueError(f"There is no cause called {unknown[0]!r}. The causes are: {', '.join(sorted(BY_ID))}")


def fix(request: Request) -> list[Outcome]:
    check_causes(request.causes)
    with STATE.changing():
        stage = survey.read_facts(fresh=True).process.stage
        outcomes = _fix_named(request) if request.causes else _fix_all(request, replays=stage == Stage.FRESH)
        if request.remember and not request.dry_run:
            outcomes = remember(outcomes, request)
        if not request.dry_run:
            handover.give_fixes()
    return outcomes or [Outcome("", "nothing", "Nothing needs fixing.")]


def _fix_named(request: Request) -> list[Outcome]:
    if any(BY_ID[cause].searchable for cause in request.causes):
        survey.report(with_trials=True)  # a trial that is due makes the finding, and so the card with its buttons
    return [_fix_if_agreed(finding, request) for finding in _offers(request.causes)]


def _fix_all(request: Request, replays: bool) -> list[Outcome]:
    stored = remembered.read()
    due = stored.causes if replays else ()
    outcomes = [Outcome("", "failed", message) for message in stored.damaged]
    if replays and stored.cures and not request.dry_run:
        outcomes += _replay_cures(in_its_import=False)
    if request.install:  # a declared conflict is a finding only once its trial has failed
        survey.report(with_trials=True)
    for finding in _offers(due, and_all_found=True):
        if finding.id == PACKAGE_CHANGED and any(map(_asks_to_restart_after_install, outcomes)):
            continue
        if finding.id in due and finding.automatic and _can_replay(finding):
            outcomes.append(attempt(finding, finding.automatic, request))
        else:
            outcomes.append(_fix_if_agreed(finding, request))
    return [outcome for outcome in outcomes if outcome.status != "nothing"]


def _asks_to_restart_after_install(outcome: Outcome) -> bool:
    return outcome.status == "restart" and outcome.fix is not None and outcome.fix.installs


def replay(and_what_needs_no_consent: bool = False) -> list[Outcome]:
    """Work out the remembered fixes afresh. It never installs, and never overrides what the program has set."""
    stored = remembered.read()
    outcomes = [Outcome("", "failed", message) for message in stored.damaged]
    with STATE.changing():
        if stored.cures:
            outcomes += _replay_cures(in_its_import=True)
        is_any_due = stored.causes or and_what_needs_no_consent
        for finding in _offers(stored.causes, and_all_found=and_what_needs_no_consent) if is_any_due else ():
            fix = finding.automatic
            if finding.id not in stored.causes and not (fix and fix.consent == "process"):
                continue
            if fix and _can_replay(finding):
                outcomes.append(attempt(finding, fix, Request(stored.causes)))
            elif fix and (fix.late or (fix.installs and finding.severity != "harmless")):
                why = "it needs an install" if fix.installs else "an earlier import has made it too late"
                outcomes.append(
                    Outcome(finding.id, "failed", f"The remembered fix was not applied, because {why}.", fix)
                )
        handover.give_fixes(has_replayed=True)
    return outcomes


def _replay_cures(in_its_import: bool) -> list[Outcome]:
    try:
        applied = [*stored_cures.set_variables(), *stored_cures.import_first(in_its_import)]
    except OSError as error:
        return [Outcome("", "failed", f"A remembered cure could not be applied: {error}.")]
    return [
        Outcome(cause, "fixed", "This cure worked earlier, and you asked tfnbcheck to remember it.", fix)
        for cause, fix in applied
    ]


def _can_replay(finding: Finding) -> bool:
    return finding.automatic is not None and is_replayable(finding.automatic, survey.read_facts().process)


def _offer(report: Report, cause: str) -> Finding:
    """The finding for a cause. One that is named and not found can still have a fix, as a past incident does."""
    rule = BY_ID[cause]
    return report.problem(cause) or Finding(cause, "harmless", rule.title, fixes=fixes_for(rule, report.facts))


def _offers(causes: Sequence[str], and_all_found: bool = False) -> Iterator[Finding]:
    """Each cause once, as it stands after the fixes before it. One with no fix waits: another fault may hide it."""
    given = set()
    while True:
        report = survey.report()
        found = [finding.id for finding in report.problems] if and_all_found else []
        # A later release may have remembered a cause that this one does not know.
        findings = [_offer(report, cause) for cause in (*found, *causes) if cause in BY_ID and cause not in given]
        if not findings:
            return
        finding = min(findings, key=_urgency)
        given.add(finding.id)
        yield finding


def _urgency(finding: Finding) -> tuple[bool, bool]:
    """Variables before libraries: after a preload, only a watched kernel can tell that nothing was listed."""
    fix = finding.automatic
    return fix is None, bool(fix and (fix.export().preload or fix.installs))


def _by_hand(finding: Finding, result: str) -> Outcome:
    ways = finding.manual
    return Outcome(finding.id, "manual", result, next(iter(ways), None), other_ways=tuple(ways[1:]))


def _fix_if_agreed(finding: Finding, request: Request) -> Outcome:
    cause, fix = finding.id, finding.automatic
    is_idle = finding.quiet and not request.causes
    may_install = request.install and not is_idle
    if BY_ID[cause].searchable and (request.causes or (may_install and finding.severity == "broken")):
        try:
            reproduction = cure.reproduce(finding, request)
        except OSError as error:
            return Outcome(cause, "failed", f"Nothing was changed. {NO_TRIAL}: {error}.")
        if reproduction:
            return cure.cure(finding, reproduction, request)
        if fix.searches if fix else STATE.snapshot.repair.failure:
            return _by_hand(finding, "The failure does not happen in a test process, so no cure can be tried.")
    is_agreed = fix is not None and (bool(request.causes) or fix.consent == "process" or (fix.installs and may_install))
    if not is_agreed and (is_idle or finding.severity == "harmless"):
        return Outcome(cause, "nothing", "Nothing has to be changed for this.")
    if fix is None:
        return _by_hand(finding, f"{finding.title}. tfnbcheck cannot fix this for you.")
    if fix.late and not fix.installs:
        framework = survey.read_facts().framework
        step = request.restart_with_fix(cause, framework)
        return Outcome(
            cause, "restart", f"It is too late to fix this process, because {framework} has started.", fix, step
        )
    if not is_agreed:
        purpose = " to see what it would change" if fix.installs else ""
        step = f"Run {request.command(cause)}{purpose}."
        return Outcome(cause, "manual", f"{fix.title}. This is done only if you ask for it.", fix, step)
    return attempt(finding, fix, request)
