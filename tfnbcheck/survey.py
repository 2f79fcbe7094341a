"""Reads the facts into the state, and diagnoses this process. Any thread may call these, and two may at once.

The rules take as long to import as the driver takes to answer. So they are imported only once it has been asked.
"""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

from .frameworks.base import Framework
from .frameworks.choice import active, is_asked_for, signs
from .frameworks.gather import gather, imported_modules, save_answers
from .frameworks.names import BACK_ENDS
from .model.events import FactsHold, FactsRead, Snapshot
from .model.facts import Facts, Process, Stage
from .probes import files, process
from .probes.cuda import DRIVER_USERS
from .state import STATE
from .store import history

if TYPE_CHECKING:
    from .model.findings import Report


def _remembered() -> tuple[str, ...]:
    """The causes that the start-up file's import hook has yet to fix."""
    hooks = (getattr(type(finder), "tfnbcheck_remembered", None) for finder in list(sys.meta_path))
    return next((hook() for hook in hooks if hook), ())


def _has_made_devices(snapshot: Snapshot) -> bool:
    """Some calls create the devices unknown to the framework's Python side, but the log shows it."""
    if not snapshot.sightings:
        return False
    from .rules.harmless import GPU_CREATED

    return any(one.id == GPU_CREATED and one.origin.channel == "native" for one in snapshot.sightings)


def _has_failed_listing(snapshot: Snapshot) -> bool:
    own = [one for one in snapshot.sightings if one.origin.channel == "native" and one.is_problem]
    if not own:
        return False
    from .rules.catalog import BY_ID

    return any(BY_ID[sighting.id].blocks for sighting in own)


def _has_other_cuda_user() -> bool:
    """Once a fix has loaded the driver, nothing shows whether other code has started it. Any of these may have."""
    return any(module in sys.modules for module in DRIVER_USERS)


def _import_rules() -> None:
    from . import trials  # noqa: F401
    from .diagnose import report  # noqa: F401


def _saw_import(snapshot: Snapshot, framework: Framework) -> bool:
    missed = snapshot.imported_before_capture
    return missed is not None and framework.module not in missed


def _fingerprint(snapshot: Snapshot, framework: Framework) -> object:
    """Cheap to read, and different whenever the facts may be."""
    folders = files.import_folders()
    sites = [files.modified(folder) for folder in folders if files.is_site(folder)]
    heard = _has_made_devices(snapshot), _has_failed_listing(snapshot), _saw_import(snapshot, framework)
    progress = None
    with STATE.guarded("process probe"):
        progress = framework.progress(), signs(framework), _has_other_cuda_user()
    variables = process.variables(), framework.repairs.late_variables()
    return variables, folders, sites, heard, progress, imported_modules(framework), _remembered(), os.getpid()


def _stage_by_the_log(here: Process, snapshot: Snapshot, hears_all: bool) -> Stage:
    """What looks like a listing may be more, or less. A listing that Python does not know of always prints."""
    if _has_made_devices(snapshot):
        return Stage.RUNNING
    is_unlisted = snapshot.mapped_driver and hears_all and here.listed is None and not _has_failed_listing(snapshot)
    return Stage.IMPORTED if is_unlisted else Stage.LISTED


def _with_history(facts: Facts, snapshot: Snapshot, framework: Framework, remembered: tuple[str, ...]) -> Facts:
    """The facts, with what only the capture and the fixes know of this process."""
    here = facts.process
    saw_import, log_level = _saw_import(snapshot, framework), framework.log_level(here.env)
    if here.stage == Stage.LISTED:
        here = replace(here, stage=_stage_by_the_log(here, snapshot, hears_all=saw_import and log_level == 0))
    too_late = framework.repairs.late_variables()
    here = replace(
        here,
        env={name: value for name, value in here.env.items() if name not in too_late},
        watched=saw_import and log_level < 3,
        driver_touched=here.driver_touched and (not snapshot.mapped_driver or _has_other_cuda_user()),
        remembered=remembered if here.stage == Stage.FRESH else (),  # the hook may be waiting for another framework
    )
    variables = {name: value for name, value in facts.variables.items() if name not in too_late}
    in_use = here.stage > Stage.FRESH or is_asked_for(framework)
    return replace(facts, process=here, variables=variables, history=tuple(history.read()), is_in_use=in_use)


def _save_answers() -> None:
    with STATE.guarded("cache"):
        save_answers()


def facts_still_hold() -> bool:
    """Whether nothing has changed since the facts were read. If so, they count as read now."""
    began_at, snapshot = STATE.now(), STATE.snapshot
    if snapshot.facts is None or snapshot.fingerprint != _fingerprint(snapshot, active()):
        return False
    STATE.post(FactsHold(snapshot.facts, began_at))
    return True


def read_facts(fresh: bool = False) -> Facts:
    """Unless `fresh` is set, the facts at hand are given again while nothing in this process has changed."""
    if not fresh and facts_still_hold() and STATE.snapshot.facts:
        return STATE.snapshot.facts
    began_at, snapshot, framework = STATE.now(), STATE.snapshot, active()
    fingerprint, remembered = _fingerprint(snapshot, framework), _remembered()
    facts = gather(framework, reuse=not fresh, meanwhile=_import_rules)
    facts = _with_history(facts, STATE.snapshot, framework, remembered)
    STATE.post(FactsRead(facts, fingerprint, began_at))
    _save_answers()
    return facts


def report(fresh: bool = False, with_trials: bool = False) -> Report:
    """A trial takes seconds. One is due only after an error that no rule knows, or for a declared conflict."""
    STATE.catch_up()
    if any(module in sys.modules for module in BACK_ENDS):
        with STATE.guarded("watching of runs"):
            from .runs import visibility

            visibility.note()
    facts = read_facts(fresh)
    from . import trials
    from .diagnose.report import diagnose

    if with_trials:
        with STATE.guarded("trials"):
            trials.run_due(facts)
    found = diagnose(STATE.snapshot._replace(facts=facts))
    _save_answers()  # the rules compare versions too
    return found


def note_if_it_works(facts: Facts) -> bool:
    """Store the set-up as good if the framework has computed, the last cell ended cleanly and nothing is broken."""
    from .diagnose.report import diagnose

    snapshot = STATE.snapshot
    if facts.process.stage < Stage.RUNNING or not snapshot.ended_cleanly or facts.replaced or facts.faults:
        return False
    if snapshot.repair.reproduction or diagnose(snapshot._replace(facts=facts)).verdict == "broken":
        return False
    history.record(facts.setup)
    return True


def check() -> Report:
    """What the cards show, from fresh facts: the last kernel's death too, for as long as it counts as an incident."""
    found = report(fresh=True, with_trials=True)
    from .diagnose.report import with_last_crash

    return with_last_crash(found, STATE.snapshot)
