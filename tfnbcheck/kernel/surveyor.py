"""Keeps the facts up to date on a thread of its own, since a sick driver takes its time to not answer."""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING, Callable

from .. import forks
from ..model.events import CrashFound, FailureSeen
from ..state import STATE
from ..store.crashes import Remains
from ..workers import Job, Worker
from .notebook import Notebook

if TYPE_CHECKING:
    from ..model.findings import Crash

LONGEST_WAIT = 8.0  # seconds for which one reading can hold up the cells, all together
REST = 0.5  # seconds between two routine readings. Each takes the GIL from a run of short cells
_PART = "reading of the facts"


class Surveyor:
    """Any thread may call it. What its thread reads, it posts to the state."""

    def __init__(self, notebook: Notebook, on_news: Callable[[], None]) -> None:
        self._notebook, self._on_news = notebook, on_news
        self._latest: Job | None = None
        self._examination: Job | None = None
        self._is_trying = self._is_owed = False
        self._asked_at = 0.0
        self._noted: object = None  # the set-up that has been stored as one that works
        self._busy_since: float | None = None
        self._worker = Worker("facts", tick=lambda: None, at_end=lambda: None)

    def start(self) -> None:
        self._worker.start(first_tick=None)

    def ask(self) -> None:
        """For facts that are read from now on. Unless something waits for them, they may come after a short rest."""
        snapshot = STATE.snapshot
        if snapshot.awaits_facts or snapshot.fingerprint is None or time.monotonic() - self._asked_at > REST:
            self._ask_now()
        else:
            self._is_owed = True

    def tick(self) -> None:
        if self._is_owed and not STATE.snapshot.changing:
            self.ask()

    def _ask_now(self) -> Job:
        self._is_owed, self._asked_at = False, time.monotonic()
        job = self._latest
        if job is None or job.has_started:
            job = self._latest = self._submit(_PART, self._read_facts)
        return job

    def await_trials(self) -> None:
        from .. import trials

        if facts := STATE.snapshot.facts:
            self._notebook.guard("trials", trials.run_due)(facts)

    def _read_facts(self) -> None:
        from .. import survey, trials

        facts = survey.read_facts()
        if not trials.are_due(facts):
            if facts.setup != self._noted and survey.note_if_it_works(facts):
                self._noted = facts.setup
        elif not self._is_trying and not self._notebook.has_failed("trials"):
            # A trial takes seconds, and fresh facts must not wait for it.
            self._is_trying = True
            threading.Thread(target=self._try, name="tfnbcheck-trial", daemon=True).start()

    def _try(self) -> None:
        with forks.held_off():
            self.await_trials()
        self._is_trying = False
        self._on_news()
        self.ask()  # a cell may have failed meanwhile

    def refresh(self, patience: float = LONGEST_WAIT) -> None:
        from .. import survey

        if not survey.facts_still_hold():
            self._await(self._ask_now(), patience)

    def examine(self, remains: Remains, then: Callable[[Crash], None]) -> None:
        self._examination = self._submit("crash notice", lambda: then(_examine(remains)))

    def await_examination(self) -> None:
        if self._examination:
            self._await(self._examination, LONGEST_WAIT)

    def stop(self) -> None:
        self._worker.stop(1)

    def _await(self, job: Job, patience: float) -> None:
        waited = time.monotonic() - (self._busy_since or time.monotonic())
        if not self._worker.is_stopping:
            job.wait(min(patience, LONGEST_WAIT - waited))

    def _submit(self, part: str, function: Callable[[], None]) -> Job:
        def run() -> None:
            if self._notebook.has_failed(part):
                return
            revision, self._busy_since = STATE.snapshot.revision, time.monotonic()
            with forks.held_off():
                self._notebook.guard(part, function)()
            self._busy_since = None
            if STATE.snapshot.revision != revision:
                self._on_news()

        return self._worker.submit(run)


def _examine(remains: Remains) -> Crash:
    from .. import survey
    from ..diagnose.postmortem import examine, with_size
    from ..probes import host
    from ..rules.crash import CRASHED

    crash = examine(remains.cell, remains.output, survey.read_facts(), remains.death)
    if remains.footprint:
        crash = with_size(crash, remains.footprint, host.footprint().kills)
    if crash.failure:
        STATE.post(FailureSeen(crash.failure, is_explained=bool(crash.cause and crash.cause.id != CRASHED)))
    STATE.post(CrashFound(crash))
    return crash
