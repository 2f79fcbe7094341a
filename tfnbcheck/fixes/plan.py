"""Which fixes to apply, and what came of each. Every decision rests on facts that are read at that moment."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Iterator, NamedTuple, Sequence

from ..diagnose.report import fixes_for, is_replayable
from ..model import Finding, Fix, Outcome, Report, Stage
from ..probes import loader  # by the package: the watcher's thread may be half way through importing it
from ..rules.catalog import BY_ID
from ..session import Session
from ..store import remembered
from . import copies, live

Progress = Callable[[str], None]


class _Request(NamedTuple):
    named: bool = True
    install: bool = False
    dry_run: bool = False
    script: bool = False  # next steps are given as Python, not as magics
    progress: Progress = print

    def command(self, cause: str, install: bool = False) -> str:
        if self.script:
            return f'`tfnbcheck.fix("{cause}"{", install=True" * install})`'
        return f"`%tfcheck fix {cause}{' --install' * install}`"

    def restart(self, cause: str) -> str:
        if self.script:
            return f"Start Python again, and call {self.command(cause)} before importing TensorFlow."
        return f"Run `%tfcheck fix {cause} --remember`, then restart the kernel."


def check_causes(causes: Sequence[str]) -> None:
    if unknown := [cause for cause in causes if cause not in BY_ID]:
        raise ValueError(f"There is no cause called {unknown[0]!r}. The causes are: {', '.join(sorted(BY_ID))}")


def fix(
    session: Session,
    causes: Sequence[str] = (),
    *,
    remember: bool = False,
    install: bool = False,
    dry_run: bool = False,
    script: bool = False,
    progress: Progress = print,
) -> list[Outcome]:
    """With no cause named: the remembered fixes, and of every finding's fixes those that touch only this process."""
    check_causes(causes)
    request = _Request(bool(causes), install, dry_run, script, progress)
    try:
        process = session.facts(fresh=True).process
        stored = remembered.Memory((), False, ()) if causes else remembered.read()
        due = stored.causes if process.stage == Stage.FRESH else ()
        outcomes = [Outcome("", "failed", message) for message in stored.damaged]
        for finding in _offers(session, causes or due, found=not causes):
            agreed = finding.id in due and _can_replay(session, finding)
            outcomes.append((not agreed and _decline(finding, request)) or _attempt(session, finding, request))
        outcomes = [outcome for outcome in outcomes if causes or outcome.status != "nothing"]
        if remember and not dry_run:
            outcomes = _remember(session, bool(causes), outcomes)
        return outcomes or [Outcome("", "nothing", "Nothing needs fixing.")]
    finally:
        session.changed()


def replay(session: Session) -> list[Outcome]:
    """Work out the remembered fixes afresh, and no others."""
    stored = remembered.read()
    outcomes = [Outcome("", "failed", message) for message in stored.damaged]
    for finding in _offers(session, stored.causes):
        fix = finding.automatic
        if _can_replay(session, finding):
            outcomes.append(_attempt(session, finding, _Request()))
        elif fix and (fix.when == "restart" or (fix.install and finding.severity != "harmless")):
            why = "needs an install" if fix.install else "comes too late: an earlier import has settled it"
            outcomes.append(Outcome(finding.id, "failed", f"The remembered fix {why}.", fix))
    session.changed()
    return outcomes


def _can_replay(session: Session, finding: Finding) -> bool:
    return finding.automatic is not None and is_replayable(finding.automatic, session.facts().process)


def _offer(report: Report, cause: str) -> Finding:
    """The finding for a cause. A cause that is named and not found can still have a fix, as memory growth does."""
    rule = BY_ID[cause]
    unseen = Finding(cause, "harmless", rule.title, fixes=fixes_for(rule, report.facts))
    return next((finding for finding in report.problems if finding.id == cause), unseen)


def _offers(session: Session, causes: Sequence[str], found: bool = False) -> Iterator[Finding]:
    """Each cause once, as it stands after the fixes before it. One with no fix waits: another fault may hide it."""
    given = set()
    while True:
        report = session.report()
        wanted = [*(finding.id for finding in report.problems if found), *causes]
        # A later release may have remembered a cause that this one does not know.
        findings = [_offer(report, cause) for cause in wanted if cause in BY_ID and cause not in given]
        if not findings:
            return
        finding = min(findings, key=_urgency)
        given.add(finding.id)
        yield finding


def _urgency(finding: Finding) -> tuple[bool, bool]:
    """Variables before libraries: after a preload, only a watched kernel can tell that nothing was listed."""
    fix = finding.automatic
    return fix is None, bool(fix and (fix.preload or fix.install))


def _decline(finding: Finding, request: _Request) -> Outcome | None:
    cause, fix, idle = finding.id, finding.automatic, finding.quiet and not request.named
    agreed = fix and (request.named or fix.consent == "process" or (request.install and fix.install and not idle))
    if not agreed and (idle or finding.severity == "harmless"):
        return Outcome(cause, "nothing", "Nothing needs changing for this.")
    if fix is None:
        return Outcome(cause, "manual", f"{finding.title}. This cannot be fixed from here.", finding.fixes[0])
    if fix.when == "restart" and not fix.install:
        return Outcome(cause, "restart", f"Too late: TensorFlow has already looked. {request.restart(cause)}", fix)
    if not agreed:
        step = f"Run {request.command(cause)}{' to see what it would change' * bool(fix.install)}."
        return Outcome(cause, "manual", f"{fix.title}: this needs your say-so. {step}", fix)
    return None


def _attempt(session: Session, finding: Finding, request: _Request) -> Outcome:
    cause, fix, before = finding.id, finding.automatic or finding.fixes[0], session.report()
    warnings = ""
    try:
        if fix.install:
            from . import installer

            if request.dry_run or not request.install:
                go = f"Nothing was changed. To go ahead, run {request.command(cause, True)}."
                return Outcome(cause, "planned", f"{installer.preview(session.facts(), fix)}\n{go}", fix)
            warnings = "".join(f"\n{line}" for line in installer.run(session.facts(), fix, request.progress))
            if step := _after_install(session, finding, fix, request):
                return Outcome(cause, "restart", f"Installed. {step}{warnings}", fix)
        elif request.dry_run:
            return Outcome(cause, "planned", "Nothing was changed.", fix)
        else:
            _apply(session, cause, fix)
    except OSError as error:
        return Outcome(cause, "failed", str(error), fix)
    if not _confirm(session, finding):
        remains = _offer(session.report(), cause).detail
        return Outcome(cause, "failed", f"Applied, but the fault remains. {remains}{warnings}", fix)
    for other in before.problems:  # one fix can clear several findings
        if other.automatic == fix and other.id != cause:
            _confirm(session, other)
    left = next((other.title for other in session.report().problems if other.id == cause), None)
    checked = (
        f"The setting is made, but it cannot change this: {left}." if left else "Checked again, and the fault is gone."
    )
    return Outcome(cause, "fixed", checked + warnings, fix)


def _apply(session: Session, cause: str, fix: Fix) -> None:
    """cuBLAS opens the driver as it loads, which would pass for a listing."""
    before = loader.LOADER.loaded()
    live.apply(session, cause, fix)
    session.mapped_driver |= loader.LOADER.driver in loader.LOADER.loaded().keys() - before.keys()


def _after_install(session: Session, finding: Finding, fix: Fix, request: _Request) -> str:
    """Put what was installed in reach. If it is too late for that, returns the next step."""
    facts = session.facts(fresh=True)
    # Consent to an install is not consent to a choice that it did not name.
    offers = [one for one in fixes_for(BY_ID[finding.id], facts) if one.when != "manual" and not one.install]
    follow = next((one for one in offers if one.consent == "process" or one.env == fix.env), None)
    if fix.when == "restart" or (follow and follow.when == "restart"):
        plain = f"{'Start Python again' if request.script else 'Restart the kernel'} to use it."
        return request.restart(finding.id) if follow else plain
    if follow is None and finding.blocks and facts.process.stage == Stage.IMPORTED:
        # glibc remembers which of TensorFlow's search folders were absent, and will not look in them again.
        paths = [one.path for one in facts.libraries[2:] if one.needed and one.path and not one.loaded]
        follow = Fix("Load the new libraries", "now", preload=tuple(paths))
    if follow:
        _apply(session, finding.id, follow)
    return ""


def _confirm(session: Session, finding: Finding) -> bool:
    """Check again. What the log showed before the fix no longer counts if the facts say that the cause is gone."""
    rule, facts, fix = BY_ID[finding.id], session.facts(), finding.automatic
    foreseen = rule.forecast(facts) if rule.forecast else None
    # A setting such as memory growth is done once it is set; it does not empty a card that others have filled.
    settled = foreseen is None or (fix is not None and fix.consent == "choice" and foreseen.severity != "broken")
    if fix is None or not settled or any(one.title == fix.title for one in fixes_for(rule, facts)):
        return False
    session.fixed[finding.id] = fix
    for cause in (finding.id, *finding.covers):
        session.tally.forget(cause)
    return True


def _remember(session: Session, named: bool, outcomes: list[Outcome]) -> list[Outcome]:
    """Store what was fixed, now or earlier in this kernel, and what is too late to fix."""
    earlier = {} if named else {cause: Outcome(cause, "nothing", "", fix) for cause, fix in session.fixed.items()}
    results = {**earlier, **{outcome.cause or outcome.message: outcome for outcome in outcomes}}
    for cause, outcome in results.items():
        fix, late = outcome.fix or session.fixed.get(cause), outcome.status == "restart"
        if outcome.status not in ("fixed", "restart", "nothing") or not BY_ID[cause].remedy:
            continue
        if fix and fix.consent == "choice" and not named and cause not in session.fixed:
            continue
        # An install lasts by itself. Remembering its cause would turn on any choice that the cause also offers.
        if fix and fix.install and not fix.env and _offers_choice(session, cause):
            continue
        try:
            remembered.remember(cause)
        except OSError as error:
            return [*results.values(), Outcome("", "failed", f"The fix could not be remembered: {error}")]
        first, newline, warnings = outcome.message.partition("\n")
        after = "Restart the kernel to use it; its variables will be lost." if late else first
        message = f"Remembered for this environment. {after}{newline}{warnings}".strip()
        results[cause] = replace(outcome, message=message)
    return list(results.values())


def _offers_choice(session: Session, cause: str) -> bool:
    return any(fix.env and fix.consent != "process" for fix in fixes_for(BY_ID[cause], session.facts()))


def undo(session: Session, cause: str | None = None) -> list[Outcome]:
    """Take back what can be, newest first, and forget what was remembered."""
    outcomes = []
    for applied in reversed(session.applied[:]):
        if cause in (None, applied.cause):
            session.applied.remove(applied)
            session.fixed = {name: fix for name, fix in session.fixed.items() if fix != applied.fix}
            session.fixed.pop(applied.cause, None)
            outcomes.append(live.take_back(applied))
    if cause is None:
        copies.remove()
    outcomes += [Outcome(one, "undone", "No longer remembered.") for one in remembered.forget(cause)]
    outcomes += [Outcome("", "manual", message) for message in remembered.read().damaged]
    session.changed()
    return outcomes or [Outcome("", "nothing", "There is nothing to undo.")]
