"""Repeats a failure in a child process, without the user's code. If it fails there too, the environment is at fault."""

from __future__ import annotations

import os
import re
import time

from . import forks
from .frameworks.choice import active
from .model.events import Seen, Tried
from .model.facts import Facts, Package
from .model.messages import Lifetime, Origin, Record, Sighting
from .model.repairs import IMPORT, LOOK_UP, TIME_OUT, Failure, Reproduction, StepError
from .model.requirements import name_in, needs
from .probes import integrity, trial
from .probes.packages import Installed
from .rules.conflicts import PACKAGE_CONFLICT, needs_trial
from .rules.models import MODEL_TOO_NEW
from .state import STATE
from .store import history

_busy: set[int] = set()  # holds this process's id while one of its threads runs the trials that are due
_failed: dict[str, list[StepError]] = {}  # a memo: each entry is written whole, and never changed


def usual_work(thorough: bool = False) -> Failure:
    """What to try when no failure has been seen."""
    imports = active().usual_imports()
    return Failure(imports, active().repairs.exercises(imports, running=() if thorough else None))


def _only(exercise: str) -> Failure:
    return Failure((active().module,), (exercise,))


def run(failure: Failure, facts: Facts, setting: trial.Setting, go_on: bool = False) -> list[StepError]:
    return trial.run(failure, active().repairs.exercises_file, facts.process, setting, go_on)


def _key(failure: Failure, facts: Facts) -> str:
    variables = [facts.process.env.get(name) for name in active().repairs.variables]
    work = failure.imports, failure.exercises, failure.need, bool(failure.message)
    return repr((work, sorted(facts.versions.items()), variables, facts.incomplete))


def _is_the_same(error: StepError, failure: Failure) -> bool:
    """The user's own mistake can raise the same class. Names and sizes may differ, and words may be put first."""
    if error.error == TIME_OUT:
        return False
    if error.step in (LOOK_UP, failure.mix):
        return True
    if failure.error not in ("", error.error):
        return False
    if not failure.error or not failure.message:
        return True
    opening = re.findall(r"[A-Za-z_]+", error.message.partition(": ")[2])[:8]
    shared = [word for word in opening if word in failure.message]
    return len(shared) >= 0.75 * len(opening)


def _is_usual(error: StepError) -> bool:
    """Whether the step is one that every notebook needs."""
    return error.step == IMPORT or error.step in usual_work(thorough=True).exercises


def _errors(failure: Failure, facts: Facts, afresh: bool) -> list[StepError]:
    """An exercise that always fails here must not start a new trial for each of the user's own mistakes."""
    key = _key(failure, facts)
    if failure.message and key in _failed and not afresh:
        return _failed[key]
    if not afresh and history.has_passed(key):
        return []
    errors = run(failure, facts, trial.Setting())
    if not errors:
        history.note_trial(key, passed=True)
    elif not any(error.error == TIME_OUT for error in errors):
        _failed[key] = errors
    return errors


def suspects(failure: Failure, error: StepError, installed: Installed) -> tuple[Package, ...]:
    modules = [*error.modules, *reversed(failure.imports)]
    if error.step not in (IMPORT, LOOK_UP):
        modules += active().own_modules  # a crash in native code names none of those that led to it
    if error.step == LOOK_UP and failure.need:
        modules = [*error.modules, failure.need.name, failure.need.asker, *reversed(failure.imports)]
        modules += [name_in(failure.need.requirement)]
    return tuple(installed.owners(modules))


def _concerns_the_framework(reproduction: Reproduction, facts: Facts) -> bool:
    """Not if another package fails all by itself, as for want of a system library."""
    failure, error, suspects = reproduction
    if not failure.is_foreign:
        return True
    if any(map(integrity.lost_files, suspects[:1])):
        return True
    if error.step == LOOK_UP:
        return False
    if error.missing:
        return any(need.name not in facts.versions for suspect in suspects[:1] for need in needs(suspect))
    involved = Installed().owners([*error.modules, error.module])
    if len(involved) > 1 or any(one.name in facts.packages for one in involved):
        return True
    return len(failure.imports) > 1 and not run(Failure(failure.imports[-1:], ()), facts, trial.Setting())


def reproduce(failure: Failure, facts: Facts, on_request: bool = False) -> Reproduction | None:
    """None if the trial passes, or fails in another way. On request, another way will do for the usual work."""
    errors = _errors(failure, facts, afresh=on_request)
    same = [error for error in errors if _is_the_same(error, failure)]
    if on_request:
        same += [error for error in errors if error.error != TIME_OUT and _is_usual(error)]
    reproduction = None
    if error := next(iter(same), None):
        others = {other.step for other in errors if other is not error}
        narrowed = failure._replace(
            exercises=tuple(name for name in failure.exercises if name not in others),
            need=None if LOOK_UP in others else failure.need,  # a newer caller may do without it
        )
        reproduction = Reproduction(narrowed, error, suspects(failure, error, Installed()))
        if not _concerns_the_framework(reproduction, facts):
            reproduction = None
        elif error.step in usual_work(thorough=True).exercises and not failure.is_foreign:
            history.note_trial(_key(_only(error.step), facts), passed=False)
    STATE.post(Tried(failure, reproduction, works=failure == usual_work() and not errors))
    return reproduction


def _due(facts: Facts) -> list[Failure]:
    repair = STATE.snapshot.repair
    due = [repair.failure] if repair.failure and not repair.is_explained else []
    if needs_trial(facts) and repair.reproduction is None:
        due.append(usual_work())
    if facts.install and repair.reproduction is None:  # what failed in an earlier process, with the same packages
        usual = {_key(one, facts): one for one in map(_only, usual_work(thorough=True).exercises)}
        due += [usual[key] for key in history.failed_among(usual)]
    return [one for one in due if one not in repair.tried]


def are_due(facts: Facts) -> bool:
    return bool(_due(facts))


def run_due(facts: Facts) -> None:
    """For an error that no rule knows, a conflict that the metadata shows, and usual work that has failed here."""
    if not _due(facts):
        return
    # If another thread is already at it, its result will do. In a forked child, that thread does not exist.
    deadline = time.monotonic() + 2 * trial.TIME_LIMIT
    while os.getpid() in _busy and time.monotonic() < deadline:
        with forks.allowed():
            time.sleep(0.05)
    try:
        _busy.add(os.getpid())
        for failure in _due(facts):
            if reproduction := reproduce(failure, facts):
                STATE.post(Seen((_sighting(reproduction),)))
                break
    finally:
        _busy.discard(os.getpid())


def _sighting(reproduction: Reproduction) -> Sighting:
    """The user can do without another package, so its failure is an incident. The framework's own is a state."""
    error, need = reproduction.error, reproduction.failure.need
    cause = MODEL_TOO_NEW if error.step == LOOK_UP and need and need.at_least else PACKAGE_CONFLICT
    is_foreign = error.module.partition(".")[0] not in active().own_modules
    is_incident = is_foreign if error.step == IMPORT else not _is_usual(error)
    record = Record(error.message, "broken", error.message.encode("utf-8", "replace"))
    lifetime = Lifetime.CELL if is_incident else Lifetime.IMPORT
    return Sighting(cause, Origin("exception"), lifetime, 0, (record,))
