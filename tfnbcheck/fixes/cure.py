"""Fixes a fault among the packages with a cure that a trial has proved, and proves it again once it is in."""

from __future__ import annotations

import sys
from dataclasses import replace

from .. import survey, trials
from ..model.events import FixConfirmed, Searched, Tried
from ..model.facts import Facts
from ..model.findings import Finding
from ..model.fixes import Fix, Outcome
from ..model.repairs import Reproduction, Search
from ..probes.packages import Installed, modules_of
from ..state import STATE
from . import installers
from .applying import apply
from .attempt import install_packages, installed
from .install import Installer
from .programs import InstallError
from .request import Request
from .search import Searcher, setting_for

_TRIED = "Tried in a copy, and it works."
_CHECKED = "In a copy with this cure, the imports work and the missing part is there. Your call itself was not tried."


def reproduce(finding: Finding, request: Request) -> Reproduction | None:
    """None if there is nothing that a trial could prove a cure by."""
    repair, facts = STATE.snapshot.repair, survey.read_facts()
    if repair.reproduction:
        return repair.reproduction
    failures = [repair.failure] if repair.failure else []
    is_foreseen = finding.severity == "broken" and finding.seen_at is None
    has_files = facts.install is not None or facts.damage is not None
    if has_files and (is_foreseen or finding.automatic is None or finding.automatic.searches):
        failures.append(trials.usual_work(thorough=not is_foreseen))
    for failure in failures:
        request.progress("Repeating the failure in a test process…")
        if reproduction := trials.reproduce(failure, facts, on_request=True):
            return reproduction
    return None


def cure(finding: Finding, reproduction: Reproduction, request: Request) -> Outcome:
    facts = survey.read_facts()
    search = STATE.snapshot.repair.search
    if search is None or search.cure is None:
        from_rules = [fix for fix in finding.fixes if fix.changes]
        may_download_much = request.install and not request.dry_run
        search = Searcher(reproduction, facts, may_download_much, request.progress).search(from_rules)
        STATE.post(Searched(search))
    if search.cure is None:
        return _without_a_cure(finding, search, request)
    fix = replace(search.cure, late=facts.has_passed(search.cure.deadline) or _is_in_use(search.cure))
    proof = f"{search.remark} {_TRIED if reproduction.is_of_the_call else _CHECKED}".strip()
    if fix.needs_name and not request.causes:
        step = f"This cure is applied only if you ask for it. Run {request.command(finding.id, install=fix.installs)}."
        return Outcome(finding.id, "planned", proof, fix, step)
    if request.dry_run or (fix.installs and not request.install):
        if fix.installs and (by_hand := installers.by_hand(facts, fix.moves)):
            return Outcome(finding.id, "manual", proof, by_hand)
        step = f"Nothing was changed. To go ahead, run {request.command(finding.id, install=fix.installs)}."
        installer = Installer(facts, request.progress)
        preview = installer.preview(fix.moves) if fix.installs else ""
        return Outcome(finding.id, "planned", f"{proof}\n{preview}".strip(), fix, step, installer.warnings(fix.moves))
    try:
        return _carry_out(finding, fix, reproduction, proof, request)
    except InstallError as error:
        _offer_again(reproduction, search, facts)
        return Outcome(finding.id, "failed", str(error), fix, output=error.output)
    except KeyboardInterrupt:
        _offer_again(reproduction, search, facts)
        raise


def _offer_again(reproduction: Reproduction, search: Search, before: Facts) -> None:
    """Starting an install makes the state forget its trials. They still hold if it was taken back."""
    if survey.read_facts(fresh=True).versions == before.versions:
        STATE.post(Tried(reproduction.failure, reproduction, works=False))
        STATE.post(Searched(search))


def _is_in_use(fix: Fix) -> bool:
    """Whether this process has imported a package that would move, as a kernel has typing_extensions."""
    packages = Installed()
    moving = [packages[move.name] for move in fix.moves if move.name in packages]
    return any(module in sys.modules for package in moving for module in modules_of(package))


def _without_a_cure(finding: Finding, search: Search, request: Request) -> Outcome:
    tried = [f"  {attempt.candidate}: {attempt.result}." for attempt in search.attempts]
    listing = ["These were tried:", *tried] if tried else []
    if search.needs_consent:
        result = "\n".join([*listing, f"Nothing was changed. {search.remark}"])
        step = f"To download it, and to install it if it works, run {request.command(finding.id, install=True)}."
        return Outcome(finding.id, "paused", result, next_step=step)
    result = f"No cure was found, and nothing was changed. {search.remark}".strip()
    return Outcome(finding.id, "failed", "\n".join([result, *listing]))


def _carry_out(finding: Finding, fix: Fix, reproduction: Reproduction, proof: str, request: Request) -> Outcome:
    cause, facts = finding.id, survey.read_facts()
    installer, result = Installer(facts, request.progress), proof
    if fix.installs:
        if left_to_the_user := install_packages(cause, fix, installer, facts):
            return replace(left_to_the_user, result=f"{proof} {left_to_the_user.result}")
        request.progress("Checking the environment itself…")
        if trials.run(reproduction.failure, facts, setting_for(fix.changes)):
            state = installer.take_back() or "The old versions have been put back."
            return Outcome(cause, "failed", f"The cure worked in a copy, but not in the environment. {state}", fix)
        result = f"{proof} {installed(fix)}"
    in_process = tuple(change for change in fix.changes if not change.outlasts_process)
    if fix.late:
        step = request.restart_with_fix(cause, facts.framework) if in_process else request.restart()
        return Outcome(cause, "restart", result, fix, step)
    if in_process:
        apply(cause, replace(fix, changes=in_process), installer.run)
        result += " The setting lasts as long as this process."
    STATE.post(FixConfirmed(cause, fix, finding.covers))
    return Outcome(cause, "fixed", result, fix)
