"""Puts together what `run` has read of the command's output, and what the command's Python has said of itself."""

from __future__ import annotations

import signal
import sys
from dataclasses import replace

from .. import survey
from ..diagnose.postmortem import examine, with_size
from ..diagnose.report import diagnose
from ..fixes import plan
from ..logs import formats
from ..model.deaths import Death
from ..model.events import Snapshot
from ..model.facts import Facts, Stage
from ..model.findings import Finding, Report
from ..model.messages import UNKNOWN, Sighting
from ..model.scripts import Conclusion
from ..probes import host
from ..rules.crash import CRASHED, unexplained_death
from ..rules.jobs import GPU_NOT_THERE
from ..state import STATE
from ..store import history, last_failure
from . import accounts
from .accounts import Account


def foresee() -> Report:
    """What a Python of this environment would get, once it has the fixes."""
    plan.replay(and_what_needs_no_consent=True)
    return survey.report()


def _is_native(sighting: Sighting) -> bool:
    return any(formats.parse(record.text).kind in "NDT" for record in sighting.records)


def _with_what_was_heard(account: Account) -> Report:
    known, heard = account.snapshot, STATE.snapshot.sightings
    if account.has_raised:
        # It has read its exception itself, and knows whose line raised it. The printed traceback does not show that.
        heard = tuple(one for one in heard if _is_native(one) or not (one.is_problem or one.id == UNKNOWN))
    facts = known.facts or foresee().facts  # it has died before it read any
    return diagnose(known._replace(sightings=(*known.sightings, *heard), facts=facts))


def _of_another_program() -> Report:
    """No Python of this environment has imported a framework. So what is foreseen for one says nothing."""
    report = diagnose(STATE.snapshot._replace(facts=survey.read_facts()))
    kept = tuple(one for one in report.findings if one.seen_at is not None or one.count or one.id == GPU_NOT_THERE)
    return replace(report, findings=kept, facts=None)


def _report(account: Account | None) -> Report:
    return _with_what_was_heard(account) if account else _of_another_program()


def so_far(folder: str) -> list[Finding]:
    """What is wrong with a command that is still running."""
    account = accounts.foremost(folder)
    if not (account.snapshot.facts if account else any(one.is_problem for one in STATE.snapshot.sightings)):
        return []
    return [one for one in _report(account).problems if not one.quiet and not one.measured]


def _death(status: int) -> Death:
    """A shell that runs the program ends with 128 more than the signal's number."""
    is_a_shells = sys.platform != "win32" and status - 128 in map(int, signal.Signals)
    return Death.from_returncode(128 - status if is_a_shells else status)


def _peak_memory() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _cause_of_death(death: Death, tail: bytes, facts: Facts, kills: int | None) -> Finding | None:
    words = b"Illegal instruction" if death.signal == "SIGILL" else b""  # as a shell would print, since it has a rule
    crash, now = examine(None, b"\n".join([tail, words]), facts, death), host.footprint()
    if death.may_be_for_ram:
        crash = with_size(crash, now._replace(used=_peak_memory(), kills=kills), now.kills)
        is_ruled_out = kills is not None and now.kills == kills  # the system counts its kills for want of RAM
        if is_ruled_out and crash.cause and crash.cause.id == CRASHED:
            return unexplained_death(death._replace(kind="terminated"))
    return crash.cause


def conclude(folder: str, status: int, tail: bytes, kills: int | None) -> Conclusion:
    """`kills` is how many processes the system had ended for want of memory before the command began."""
    account, death = accounts.foremost(folder), _death(status)
    known = account.snapshot if account else Snapshot()
    report = _report(account)
    facts = report.facts
    has_died = death.is_crash or death.may_be_for_ram
    if has_died and (cause := _cause_of_death(death, tail, facts or survey.read_facts(), kills)):
        heard = report.problem(cause.id)  # it has the lines that were held back
        cause = replace(cause, evidence=heard.evidence, count=heard.count) if heard else replace(cause, count=0)
        others = (one for one in report.findings if one.id != cause.id)
        report = replace(report, verdict="broken", findings=(cause, *others))
    repair = known.repair
    failure = repair.reproduction.failure if repair.reproduction else repair.failure if repair.is_explained else None
    if facts and failure and report.verdict == "broken":
        last_failure.record(failure, facts.versions)
    has_worked = facts and facts.process.stage >= Stage.RUNNING and not (facts.faults or facts.replaced)
    if facts and has_worked and status == 0 and report.verdict != "broken":
        with STATE.guarded("last good state"):
            history.record(facts.setup)
    applied = tuple(dict.fromkeys(one.fix.title for one in known.applied))
    return Conclusion(
        status, death.signal, report, applied, known.finished_run, (*known.faults, *STATE.snapshot.faults)
    )
