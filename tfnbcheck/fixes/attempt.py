"""Applies one fix, and checks again. "Fixed" is said only if the facts then show that the cause is gone."""

from __future__ import annotations

from dataclasses import replace

from .. import survey
from ..changes import Packages, Preload, name_moves
from ..diagnose.judge import fixes_for
from ..model.events import FixConfirmed
from ..model.facts import Deadline, Facts, Stage
from ..model.findings import Finding
from ..model.fixes import Fix, Move, Outcome
from ..rules.catalog import BY_ID
from ..state import STATE
from . import installers
from .applying import apply
from .install import Installer
from .programs import InstallError
from .request import Request


def attempt(finding: Finding, fix: Fix, request: Request) -> Outcome:
    """For a rule's own fix, which no trial has proved."""
    cause, before = finding.id, survey.report()
    installer = Installer(survey.read_facts(), request.progress)
    warnings: tuple[str, ...] = ()
    try:
        if fix.installs:
            resolved = _with_moves(fix, installer.plan(fix.export().install))
            warnings = installer.warnings(resolved.moves)
            if unfinished := _install(finding, resolved, installer, request):
                return replace(unfinished, warnings=warnings)
        elif request.dry_run:
            return Outcome(cause, "planned", "Nothing was changed.", fix)
        else:
            apply(cause, fix, installer.run)
    except InstallError as error:
        return Outcome(cause, "failed", str(error), fix, output=error.output)
    except OSError as error:
        return Outcome(cause, "failed", str(error), fix)
    is_gone = _confirm(finding, fix)
    if is_gone:
        for other in before.problems:  # one fix can clear several findings
            if other.automatic == fix and other.id != cause:
                _confirm(other, fix)
    result = f"{installed(resolved)} {_result(cause, is_gone)}" if fix.installs else _result(cause, is_gone)
    return Outcome(cause, "fixed" if is_gone else "failed", result, fix, warnings=warnings)


def _result(cause: str, is_gone: bool) -> str:
    left = survey.report().problem(cause)
    if not is_gone:
        return f"The fix was applied, but the fault remains. {left.detail if left else ''}".strip()
    if left:
        return f"The setting has been changed, but this problem remains: {left.title}."
    return "A new check shows that the fault is gone."


def _with_moves(fix: Fix, moves: tuple[Move, ...]) -> Fix:
    others = (change for change in fix.changes if not change.outlasts_process)
    return replace(fix, changes=(Packages(tuple(fix.export().install), moves), *others))


def install_packages(cause: str, fix: Fix, installer: Installer, facts: Facts) -> Outcome | None:
    """The part of a fix that outlasts this process. If the environment is not ours to change, says what to do."""
    if by_hand := installers.by_hand(facts, fix.moves):
        return Outcome(cause, "manual", "Nothing was installed.", by_hand)
    apply(cause, replace(fix, changes=tuple(one for one in fix.changes if one.outlasts_process)), installer.run)
    return None


def _install(finding: Finding, fix: Fix, installer: Installer, request: Request) -> Outcome | None:
    """Install, and put what was installed in reach. Returns an outcome unless all that is left is to check again."""
    cause = finding.id
    if not fix.moves:
        return Outcome(cause, "failed", "These packages are already installed, so this fix cannot help.", fix)
    if request.dry_run or not request.install:
        step = f"Nothing was changed. To go ahead, run {request.command(cause, install=True)}."
        return Outcome(cause, "planned", f"{installer.preview(fix.moves)} It has not been tried.", fix, step)
    if left_to_the_user := install_packages(cause, fix, installer, survey.read_facts()):
        return left_to_the_user
    facts = survey.read_facts(fresh=True)
    # Consent to an install is not consent to a choice that it did not name.
    offers = [one for one in fixes_for(BY_ID[finding.id], facts) if one.changes and not one.installs]
    follow = next((one for one in offers if one.consent == "process" or set(one.changes) <= set(fix.changes)), None)
    if fix.late or (follow and follow.late):
        step = request.restart_with_fix(cause, facts.framework) if follow else request.restart()
        return Outcome(cause, "restart", installed(fix), fix, step)
    if follow is None and finding.blocks and facts.process.stage == Stage.IMPORTED:
        follow = _load_new_libraries(facts)
    if follow and follow.changes:
        apply(finding.id, follow, installer.run)
    return None


def installed(fix: Fix) -> str:
    return f"Installed: {name_moves(fix.moves)}. This fix lasts until you change these packages."


def _load_new_libraries(facts: Facts) -> Fix:
    """glibc remembers which of the framework's search folders were absent, and will not look in them again."""
    paths = [one.path for one in facts.cuda_libraries if one.needed and one.path and not one.loaded]
    return Fix("load-new-libraries", "Load the new libraries", tuple(map(Preload, paths)), Deadline.LISTING)


def _confirm(finding: Finding, fix: Fix) -> bool:
    """Check again. What the log showed before the fix no longer counts if the facts say that the cause is gone."""
    rule, facts = BY_ID[finding.id], survey.read_facts()
    foreseen = rule.forecast(facts) if rule.forecast else None
    # A setting such as memory growth is done once it is set; it does not empty a card that others have filled.
    is_settled = foreseen is None or (fix.consent == "choice" and foreseen.severity != "broken")
    if not is_settled or any(offer.id == fix.id for offer in fixes_for(rule, facts)):
        return False
    STATE.post(FixConfirmed(finding.id, fix, finding.covers))
    return True
