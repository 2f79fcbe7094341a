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
from ..model.events import Snapshot
from ..model.facts import Facts, Stage
from ..model.findings import Finding, Report
from ..model.messages import UNKNOWN, Sighting
from ..model.scripts import Conclusion
from ..probes import host
from ..rules.jobs import GPU_NOT_THERE
from ..state import STATE
from ..store import history
from . import accounts
from .accounts import Account

# What a shell prints for each signal that a program brings on itself, or that the system sends for want of memory.
_DEATHS = {
    "SIGABRT": b"Aborted",
    "SIGSEGV": b"Segmentation fault",
    "SIGILL": b"Illegal instruction",
    "SIGBUS": b"Bus error",
    "SIGFPE": b"Floating point exception",
    "SIGKILL": b"",
}
_WINDOWS_DEATHS = {0xC0000409: "SIGABRT", 0xC0000005: "SIGSEGV", 0xC00000FD: "SIGSEGV", 0xC000001D: "SIGILL"}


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
    return diagnose(known._replace(sightings=(*known.sightings, *heard)))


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
    if account is None and not any(one.is_problem for one in STATE.snapshot.sightings):
        return []
    return [one for one in _report(account).problems if not one.quiet and not one.measured]


def _signal_name(status: int) -> str:
    """A shell that runs the program gives 128 more than the signal's number."""
    if sys.platform == "win32":
        return _WINDOWS_DEATHS.get(status, "SIGINT" if status == 0xC000013A else "")
    numbers = {int(one): one.name for one in signal.Signals}
    return numbers.get(-status if status < 0 else status - 128, "")


def _peak_memory() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _cause_of_death(name: str, tail: bytes, facts: Facts, kills: int | None) -> Finding | None:
    crash, now = examine(None, b"\n".join([tail, _DEATHS[name]]), facts), host.footprint()
    if name == "SIGKILL":
        crash = with_size(crash, now._replace(used=_peak_memory(), kills=kills), now.kills)
    return crash.cause


def conclude(folder: str, status: int, tail: bytes, kills: int | None) -> Conclusion:
    """`kills` is how many processes the system had ended for want of memory before the command began."""
    account, name = accounts.foremost(folder), _signal_name(status)
    known = account.snapshot if account else Snapshot()
    report, facts = _report(account), known.facts
    if name in _DEATHS and (cause := _cause_of_death(name, tail, facts or survey.read_facts(), kills)):
        heard = report.problem(cause.id)  # it has the lines that were held back
        cause = replace(cause, evidence=heard.evidence, count=heard.count) if heard else replace(cause, count=0)
        others = (one for one in report.findings if one.id != cause.id)
        report = replace(report, verdict="broken", findings=(cause, *others))
    has_worked = facts and facts.process.stage >= Stage.RUNNING and not (facts.faults or facts.replaced)
    if facts and has_worked and status == 0 and report.verdict != "broken":
        with STATE.guarded("last good state"):
            history.record(facts.setup)
    applied = tuple(dict.fromkeys(one.fix.title for one in known.applied))
    return Conclusion(status, name, report, applied, known.finished_run, (*known.faults, *STATE.snapshot.faults))
