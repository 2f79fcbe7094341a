"""Applies one fix, and checks again. "Fixed" is said only if the facts then show that the cause is gone."""

from __future__ import annotations

from dataclasses import replace

from .. import survey
from ..changes import Preload
from ..diagnose.judge import fixes_for
from ..frameworks.choice import active
from ..frameworks.gather import loaded_libraries
from ..model.events import FixApplied, FixConfirmed, FixTookEffect
from ..model.facts import Deadline, Facts, Stage
from ..model.findings import Finding
from ..model.fixes import Applied, Fix, Outcome
from ..probes.loader import LOADER
from ..rules.catalog import BY_ID
from ..state import STATE
from .installer import Installer, InstallError
from .request import Request


def attempt(finding: Finding, fix: Fix, request: Request) -> Outcome:
    cause, before = finding.id, survey.report()
    installer = Installer(survey.read_facts(), request.progress)
    try:
        if fix.installs and (request.dry_run or not request.install):
            step = f"Nothing was changed. To go ahead, run {request.command(cause, install=True)}."
            return Outcome(cause, "planned", installer.preview(fix.export().install), fix, step)
        if request.dry_run:
            return Outcome(cause, "planned", "Nothing was changed.", fix)
        if not fix.installs:
            _apply(cause, fix, installer)
        elif step := _install(finding, fix, installer, request):
            return Outcome(cause, "restart", "Installed.", fix, step, installer.warnings)
    except InstallError as error:
        return Outcome(cause, "failed", str(error), fix, output=error.output)
    except OSError as error:
        return Outcome(cause, "failed", str(error), fix)
    is_gone = _confirm(finding, fix)
    if is_gone:
        for other in before.problems:  # one fix can clear several findings
            if other.automatic == fix and other.id != cause:
                _confirm(other, fix)
    return Outcome(cause, "fixed" if is_gone else "failed", _result(cause, is_gone), fix, warnings=installer.warnings)


def _result(cause: str, is_gone: bool) -> str:
    left = survey.report().problem(cause)
    if not is_gone:
        return f"Applied, but the fault remains. {left.detail if left else ''}".strip()
    if left:
        return f"The setting is made, but it cannot change this: {left.title}."
    return "Checked again, and the fault is gone."


def _apply(cause: str, fix: Fix, installer: Installer) -> None:
    """Raises OSError if a change cannot be made. An interrupted fix can be run again, or undone."""
    had_driver = LOADER.driver in loaded_libraries(active())
    STATE.post(FixApplied(Applied(cause, fix)))
    try:
        for change in fix.changes:
            change.apply(installer.run)
    finally:
        # cuBLAS opens the driver as it loads, which would pass for a listing.
        STATE.post(FixTookEffect(mapped_driver=not had_driver and LOADER.driver in loaded_libraries(active())))


def _install(finding: Finding, fix: Fix, installer: Installer, request: Request) -> str:
    """Install, and put what was installed in reach. If it is too late for that, returns the next step."""
    _apply(finding.id, replace(fix, changes=tuple(one for one in fix.changes if one.outlasts_process)), installer)
    facts = survey.read_facts(fresh=True)
    # Consent to an install is not consent to a choice that it did not name.
    offers = [one for one in fixes_for(BY_ID[finding.id], facts) if one.changes and not one.installs]
    follow = next((one for one in offers if one.consent == "process" or set(one.changes) <= set(fix.changes)), None)
    if fix.late or (follow and follow.late):
        return request.restart_with_fix(finding.id, facts.framework) if follow else request.restart()
    if follow is None and finding.blocks and facts.process.stage == Stage.IMPORTED:
        follow = _load_new_libraries(facts)
    if follow and follow.changes:
        _apply(finding.id, follow, installer)
    return ""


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
