"""The one owner of what is known about this process. Events go in, and frozen snapshots come out."""

from __future__ import annotations

import itertools
import os
import threading
from contextlib import contextmanager
from typing import Any, Callable, Iterator

from .model import events
from .model.events import Event, Snapshot
from .model.faults import Fault
from .model.messages import UNKNOWN, Lifetime, Sighting
from .model.repairs import Repair

MAX_RECORDS = 32  # examples kept for one sighting
MAX_FAULTS = 20


class State:
    """Any thread may post an event or read the snapshot.

    An event replaces the snapshot in one assignment, so an interrupt or a fork never finds it half applied. The lock is
    held only while the next snapshot is computed, which waits for nothing.
    """

    def __init__(self) -> None:
        self.snapshot = Snapshot()
        self.catch_up: Callable[[], None] = lambda: None  # a capture puts its own here, to post what is still unread
        self._clock = itertools.count(1)
        self._lock = threading.RLock()  # a signal handler or a finaliser may post in the middle of a post
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_in_fork)

    def now(self) -> int:
        """A number greater than any given before."""
        return next(self._clock)

    def post(self, event: Event) -> None:
        with self._lock:
            self.snapshot = _TRANSITIONS[type(event)](self.snapshot, event, self.now())

    @contextmanager
    def changing(self) -> Iterator[None]:
        """For a block that fixes or undoes something. Nothing is drawn from the facts until it has ended."""
        if self.snapshot.changing:
            yield
            return
        try:
            self.post(events.ChangeBegan())
            yield
        finally:
            self.post(events.ChangeEnded())

    @contextmanager
    def guarded(self, part: str) -> Iterator[None]:
        """A fault in this block costs only the block. Its traceback is kept for `report`."""
        try:
            yield
        except Exception as error:
            self.keep_fault(part, error)

    def keep_fault(self, part: str, error: Exception) -> None:
        self.post(events.Faulted(Fault.of(part, error)))

    def _start_in_fork(self) -> None:
        self._lock = threading.RLock()
        self.catch_up = lambda: None
        self.post(events.CaptureStopped())


def _without(before: Snapshot, is_over: Callable[[Sighting], bool], now: int) -> Snapshot:
    kept = tuple(sighting for sighting in before.sightings if not is_over(sighting))
    return before if len(kept) == len(before.sightings) else before._replace(sightings=kept, revision=now)


def _cell_started(before: Snapshot, _: events.CellStarted, now: int) -> Snapshot:
    return before._replace(run=before.run + 1, changing=False)


def _cell_ended(before: Snapshot, event: events.CellEnded, now: int) -> Snapshot:
    if before.ended_cleanly != event.cleanly:
        before = before._replace(ended_cleanly=event.cleanly)
    if not event.cleanly:
        return before
    if before.crash_run is not None and before.crash_run < before.run:
        before = before._replace(crash_run=None)
    if before.measured and before.measured_in < before.run:
        before = before._replace(measured=None, revision=now)
    over = tuple(one for one in before.sightings if one.lifetime is Lifetime.CELL and one.run < before.run)
    if not over:
        return before
    return _without(before._replace(past_incidents=over), over.__contains__, now)


def _capture_started(before: Snapshot, event: events.CaptureStarted, now: int) -> Snapshot:
    return before._replace(imported_before_capture=event.imported_before)


def _capture_stopped(before: Snapshot, _: events.CaptureStopped, now: int) -> Snapshot:
    return before._replace(imported_before_capture=None)


def _merged(old: Sighting | None, new: Sighting, run: int, now: int) -> Sighting:
    if old is None:
        return new._replace(run=run, changed_at=now)
    known = {(record.role, record.key) for record in old.records}
    roles = {record.role for record in old.records}
    # A first example of another role can change the verdict, so there is always room for it.
    has_room = len(old.records) < MAX_RECORDS
    unknown = [one for one in new.records if (one.role, one.key) not in known]
    added = tuple(one for one in unknown if has_room or one.role not in roles)
    # An exception shows at once, so one that is raised again is news. A native line may be one of a flood.
    is_news = added or old.run != run or new.origin.channel == "exception"
    return old._replace(
        total=old.total + new.total,
        records=old.records + added,
        run=run,
        changed_at=now if is_news else old.changed_at,
    )


def _seen(before: Snapshot, event: events.Seen, now: int) -> Snapshot:
    sightings = {(one.id, one.origin): one for one in before.sightings}
    totals = dict(before.totals)
    for new in event.sightings:
        key = new.id, new.origin
        sightings[key] = _merged(sightings.get(key), new, before.run, now)
        if new.total and new.id != UNKNOWN:
            totals[new.id] = totals.get(new.id, 0) + new.total
    is_news = any(one.changed_at == now for one in sightings.values())
    return before._replace(
        sightings=tuple(sightings.values()), totals=totals, revision=now if is_news else before.revision
    )


def _facts_read(before: Snapshot, event: events.FactsRead, now: int) -> Snapshot:
    if event.began_at < max(before.gathered_at, before.invalid_before):
        return before
    return _with_facts(before, event, now)._replace(fingerprint=event.fingerprint, gathered_at=event.began_at)


def _facts_hold(before: Snapshot, event: events.FactsHold, now: int) -> Snapshot:
    if event.facts is not before.facts or event.began_at < max(before.read_at, before.invalid_before):
        return before
    return _with_facts(before, event, now)


def _with_facts(before: Snapshot, event: events.FactsRead | events.FactsHold, now: int) -> Snapshot:
    old, new = before.facts, event.facts

    def is_over(sighting: Sighting) -> bool:
        # Only a change between two readings that both came after the message is known to have come after it.
        earlier = old if sighting.changed_at < before.read_at and not new.faults else None
        if sighting.lifetime is Lifetime.IMPORT:
            works = sighting.changed_at < event.began_at and sighting.origin.failed_import in new.process.modules
            return works or (earlier is not None and earlier.versions != new.versions)
        return sighting.lifetime is Lifetime.XLA_TOOLS and earlier is not None and earlier.xla != new.xla

    after = _without(before, is_over, now)
    if old and old.versions != new.versions and not new.faults:
        after = _with_trials_forgotten(after)
    return after._replace(
        facts=new, read_at=max(before.read_at, event.began_at), revision=after.revision if new is old else now
    )


def _with_trials_forgotten(before: Snapshot) -> Snapshot:
    """They were of other packages. The failure stays, so that its cure can still be asked for."""
    repair = before.repair
    # One that has had no trial yet may have come after the change, as in the cell after a `%pip install`.
    return before._replace(repair=Repair(repair.failure, repair.is_explained or repair.failure in repair.tried))


def _failure_seen(before: Snapshot, event: events.FailureSeen, now: int) -> Snapshot:
    repair = before.repair
    if event == (repair.failure, repair.is_explained) and repair.reproduction is None:
        return before
    if event.is_explained:
        return before._replace(repair=Repair(event.failure, True, repair.tried, works=repair.works), revision=now)
    # It may be only the user's mistake, so what has been found so far stays until a trial says otherwise.
    tried = repair.tried - {event.failure} if repair.reproduction else repair.tried
    return before._replace(repair=repair._replace(failure=event.failure, is_explained=False, tried=tried))


def _tried(before: Snapshot, event: events.Tried, now: int) -> Snapshot:
    repair = before.repair._replace(
        tried=before.repair.tried | {event.failure}, works=before.repair.works or event.works
    )
    if event.reproduction and event.reproduction != repair.reproduction:
        repair = repair._replace(reproduction=event.reproduction, search=None)
    return before._replace(repair=repair, revision=now)


def _searched(before: Snapshot, event: events.Searched, now: int) -> Snapshot:
    return before._replace(repair=before.repair._replace(search=event.search), revision=now)


def _change_began(before: Snapshot, _: events.ChangeBegan, now: int) -> Snapshot:
    return before._replace(changing=True)


def _change_ended(before: Snapshot, _: events.ChangeEnded, now: int) -> Snapshot:
    return before._replace(changing=False, revision=now)


def _fix_applied(before: Snapshot, event: events.FixApplied, now: int) -> Snapshot:
    return before._replace(applied=(*before.applied, event.applied))


def _fix_took_effect(before: Snapshot, event: events.FixTookEffect, now: int) -> Snapshot:
    mapped_driver = before.mapped_driver or event.mapped_driver
    return _with_trials_forgotten(before)._replace(fingerprint=None, invalid_before=now, mapped_driver=mapped_driver)


def _fix_confirmed(before: Snapshot, event: events.FixConfirmed, now: int) -> Snapshot:
    after = _without(before, lambda one: one.id == event.cause or one.id in event.symptoms, now)
    return after._replace(fixed={**before.fixed, event.cause: event.fix})


def _fix_undone(before: Snapshot, event: events.FixUndone, now: int) -> Snapshot:
    cause, fix = event.applied
    return before._replace(
        applied=tuple(one for one in before.applied if one is not event.applied),
        fixed={other: its_fix for other, its_fix in before.fixed.items() if other != cause and its_fix != fix},
        fingerprint=None,
        invalid_before=now,
    )


def _crash_found(before: Snapshot, event: events.CrashFound, now: int) -> Snapshot:
    return before._replace(crash=event.crash, crash_run=before.run, revision=now)


def _run_measured(before: Snapshot, event: events.RunMeasured, now: int) -> Snapshot:
    run = event.run
    if not (run.is_long or run.trains):
        return before
    first_at = before.measured_at if before.measured_in == before.run else now
    return before._replace(measured=run, measured_in=before.run, measured_at=first_at, placed=run, revision=now)


def _gpus_chosen(before: Snapshot, event: events.GpusChosen, now: int) -> Snapshot:
    return before._replace(visible=event.visible, visible_at=now, revision=now)


def _ran_out_of_memory(before: Snapshot, event: events.RanOutOfMemory, now: int) -> Snapshot:
    return before._replace(shortage=event.shortage, shortage_in=before.run, revision=now)


def _faulted(before: Snapshot, event: events.Faulted, now: int) -> Snapshot:
    if len(before.faults) >= MAX_FAULTS or any(fault.part == event.fault.part for fault in before.faults):
        return before
    return before._replace(faults=(*before.faults, event.fault), revision=now)


_TRANSITIONS: dict[type, Callable[[Snapshot, Any, int], Snapshot]] = {
    events.CellStarted: _cell_started,
    events.CellEnded: _cell_ended,
    events.CaptureStarted: _capture_started,
    events.CaptureStopped: _capture_stopped,
    events.Seen: _seen,
    events.FactsRead: _facts_read,
    events.FactsHold: _facts_hold,
    events.FailureSeen: _failure_seen,
    events.Tried: _tried,
    events.Searched: _searched,
    events.ChangeBegan: _change_began,
    events.ChangeEnded: _change_ended,
    events.FixApplied: _fix_applied,
    events.FixTookEffect: _fix_took_effect,
    events.FixConfirmed: _fix_confirmed,
    events.FixUndone: _fix_undone,
    events.CrashFound: _crash_found,
    events.RunMeasured: _run_measured,
    events.GpusChosen: _gpus_chosen,
    events.RanOutOfMemory: _ran_out_of_memory,
    events.Faulted: _faulted,
}

STATE = State()
