"""Which fixes to apply, and what came of each. Every decision rests on facts that are read at that moment."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Iterable, Sequence

from ..diagnose import fixes_for
from ..model import Finding, Fix, Outcome, Report, Stage
from ..rules import BY_ID
from ..session import Session
from . import live, memory

Progress = Callable[[str], None]


def _offer(report: Report, cause: str) -> Finding:
    """The finding for a cause. A cause that is named and not found can still have a fix, as memory growth does."""
    rule = BY_ID[cause]
    unseen = Finding(cause, "harmless", rule.title, fixes=fixes_for(rule, report.facts))
    return next((finding for finding in report.problems if finding.id == cause), unseen)


def fix(
    session: Session,
    causes: Sequence[str] = (),
    *,
    remember: bool = False,
    install: bool = False,
    dry_run: bool = False,
    progress: Progress = print,
) -> list[Outcome]:
    """With no cause named, every finding is tried, but only fixes that touch nothing but this process are applied."""
    if unknown := [cause for cause in causes if cause not in BY_ID]:
        raise ValueError(f"There is no cause called {unknown[0]!r}. The causes are: {', '.join(sorted(BY_ID))}")
    outcomes: dict[str, Outcome] = {}
    report = session.check()
    try:
        while pending := [cause for cause in causes or _causes(report) if cause not in outcomes]:
            finding = _offer(report, pending[0])
            outcome = _decline(finding, bool(causes), install) or _preview(session, finding, install, dry_run)
            outcomes[finding.id] = outcome or _carry_out(session, finding, progress)
            before, report = report, session.report()
            if outcomes[finding.id].status == "fixed":  # one fix can clear several findings
                for other in before.problems:
                    if other.automatic == finding.automatic and other.id != finding.id and _confirm(session, other):
                        report = session.report()
        results = [outcome for outcome in outcomes.values() if causes or outcome.status != "nothing"]
        if remember and not dry_run:
            results = _remember(session, causes, results)
        return results or [Outcome("", "nothing", "Nothing needs fixing.")]
    finally:
        session.changed()


def _causes(report: Report) -> list[str]:
    return [finding.id for finding in report.problems]


def _decline(finding: Finding, named: bool, install: bool) -> Outcome | None:
    cause, fix = finding.id, finding.automatic
    if fix is None:
        if finding.severity == "harmless" or (finding.quiet and not named):
            return Outcome(cause, "nothing", "Nothing needs changing for this.")
        return Outcome(cause, "manual", f"{finding.title}. This cannot be fixed from here.", finding.fixes[0])
    if not named and fix.consent != "process" and not (install and fix.consent == "install"):
        command = f"%tfcheck fix {cause}{' --install' * (fix.consent == 'install')}"
        status = "nothing" if finding.quiet else "manual"
        return Outcome(cause, status, f"{fix.title}: this needs your say-so. Run `{command}`.", fix)  # type: ignore[arg-type]
    if fix.when == "restart" and fix.consent != "install":
        step = f"Run `%tfcheck fix {cause} --remember`, then restart the kernel."
        return Outcome(cause, "restart", f"Too late for this kernel: TensorFlow has already looked. {step}", fix)
    return None


def _preview(session: Session, finding: Finding, install: bool, dry_run: bool) -> Outcome | None:
    fix = finding.automatic
    if fix and fix.install and (dry_run or not install):
        from .install import InstallError, preview

        try:
            plan = preview(session.facts(), fix)
        except InstallError as error:
            return Outcome(finding.id, "failed", str(error), fix)
        return Outcome(finding.id, "planned", f"{plan}\nNothing was changed. To go ahead, add `--install`.", fix)
    return Outcome(finding.id, "planned", "Nothing was changed.", fix) if dry_run else None


def _carry_out(session: Session, finding: Finding, progress: Progress) -> Outcome:
    cause, fix = finding.id, finding.automatic or finding.fixes[0]
    try:
        if fix.install:
            _install(session, finding, fix, progress)
            if fix.when == "restart":
                return Outcome(cause, "restart", "Installed. Restart the kernel to use it.", fix)
        else:
            live.apply(session, cause, fix)
    except OSError as error:
        return Outcome(cause, "failed", str(error), fix)
    if _confirm(session, finding):
        return Outcome(cause, "fixed", "Checked again, and the fault is gone.", fix)
    return Outcome(cause, "failed", f"Applied, but the fault remains: {_offer(session.report(), cause).detail}", fix)


def _install(session: Session, finding: Finding, fix: Fix, progress: Progress) -> None:
    from .install import run

    run(session.facts(), fix, progress)
    facts = session.facts(fresh=True)
    if fix.when != "now":
        return
    # What was installed may still have to be put in reach.
    follow = next((one for one in fixes_for(BY_ID[finding.id], facts) if one.when == "now" and not one.install), None)
    if follow is None and finding.blocks and facts.process.stage == Stage.IMPORTED:
        # glibc remembers which of TensorFlow's search folders were absent, and will not look in them again.
        paths = [one.path for one in facts.libraries[2:] if one.needed and one.path and not one.loaded]
        follow = Fix("Load the new libraries", "now", preload=tuple(paths))
    if follow:
        live.apply(session, finding.id, follow)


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


def _remember(session: Session, named: Iterable[str], outcomes: list[Outcome]) -> list[Outcome]:
    done = {outcome.cause for outcome in outcomes if outcome.status in ("fixed", "restart")}
    idle = {outcome.cause for outcome in outcomes if outcome.status == "nothing"} if named else set(session.fixed)
    causes = sorted(cause for cause in done | idle if BY_ID[cause].remedy)
    try:
        for cause in causes:
            memory.remember(cause)
    except OSError as error:
        return [*outcomes, Outcome("", "failed", f"The fix could not be remembered: {error}")]
    results = {outcome.cause: outcome for outcome in outcomes}
    for cause in causes:
        outcome = results.get(cause) or Outcome(cause, "nothing", "", session.fixed[cause])
        late = outcome.status == "restart"
        after = "Restart the kernel to use it; its variables will be lost." if late else outcome.message
        results[cause] = replace(outcome, message=f"Remembered for this environment. {after}".strip())
    return list(results.values())


def replay(session: Session, causes: Iterable[str]) -> list[Outcome]:
    """Work out remembered fixes afresh. A variable that the notebook has set is added to, never overridden."""
    outcomes = []
    for cause in (cause for cause in BY_ID if cause in causes):
        finding, env = _offer(session.report(), cause), session.facts().process.env
        fix = finding.automatic
        if fix and fix.when == "now" and not fix.install:
            ours = {name: value for applied in session.applied for name, value in applied.fix.env.items()}
            chosen = [name for name in fix.env if env.get(name) != {**session.starting_env, **ours}.get(name)]
            if all(name in env and env[name] in (fix.env[name] or "") and fix.consent == "process" for name in chosen):
                outcomes.append(_carry_out(session, finding, print))
        elif fix and finding.severity != "harmless":
            why = "needs an install" if fix.install else "came too late: another package has loaded its own copy"
            outcomes.append(Outcome(cause, "failed", f"The remembered fix {why}.", fix))
    session.changed()
    return outcomes


def undo(session: Session, cause: str | None = None) -> list[Outcome]:
    """Take back what can be, newest first, and forget what was remembered."""
    outcomes = []
    for applied in reversed(session.applied[:]):
        if cause in (None, applied.cause):
            session.applied.remove(applied)
            session.fixed.pop(applied.cause, None)
            outcomes.append(live.take_back(applied))
    outcomes += [Outcome(one, "undone", "No longer remembered.") for one in memory.forget(cause)]
    outcomes += [Outcome("", "manual", message) for message in memory.read().damaged]
    session.changed()
    return outcomes or [Outcome("", "nothing", "There is nothing to undo.")]
