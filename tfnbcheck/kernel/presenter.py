"""Keeps the notebook's outputs in step with the session. Imported off the main thread, so loading stays quick."""

from __future__ import annotations

import os
import threading
import time
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any, Callable, Protocol, Sequence

from ..diagnose.report import diagnose
from ..diagnose.scan import scan
from ..diagnose.sieve import Sieve
from ..diagnose.tally import Seen, Tally
from ..model import Outcome, Report, Stage
from ..session import SESSION
from ..views import html, text
from .lab import Lab
from .meters import Meters
from .outputs import Outputs, Slot, bundle

if TYPE_CHECKING:
    from ..views.widgets import Actions
    from .cell import Cell
    from .watcher import Watcher

LONGEST_WAIT = 8.0  # seconds for which a sick driver can hold up an unattended run
SETTLE = 0.5  # seconds between updates of the folded line after its cell has ended


class Observer(Protocol):
    """A panel, or the lab extension. Each call is made under the presenter's lock."""

    def show(self, report: Report, cell: Cell | None) -> None: ...
    def wants_figures(self, meters: Meters) -> bool: ...
    def tick(self, meters: Meters) -> None: ...
    def close(self) -> None: ...


class Presenter:
    def __init__(self, watcher: Watcher, reserved: tuple[str, str] | None) -> None:
        self._watcher = watcher
        slot = Slot.at(watcher.first_cell, *reserved) if reserved and watcher.first_cell else None
        self._outputs = Outputs(watcher.settings, self.actions, slot)
        self.sieve = Sieve(SESSION.tally)
        SESSION.watched = watcher.saw_import
        self.lock = threading.RLock()
        self._worker: threading.Thread | None = None
        self._shown: tuple[object, object] = (None, None)  # the facts and the evidence behind what is on screen
        self._folded_at = self._asked_at = 0.0
        self._cell: Cell | None = None  # the one that was current when something was last shown
        self._remembered: tuple[str, ...] = ()
        self._recheck = True  # a cell has ended since the facts were last compared
        self._unclaimed = True
        self._meters = Meters(watcher.wake)
        served = hasattr(watcher.shell, "kernel") and "JPY_SESSION_NAME" in os.environ  # by Jupyter Server
        self._lab = Lab(watcher) if served else None
        self.observers: list[Observer] = [self._lab] if self._lab else []
        SESSION.listeners.append(self._changed)

    def _restart(self, cause: str) -> bool:
        """Ask the front end to restart the kernel. False if none can."""
        page = self._lab and self._lab.clicking_page()
        if self._lab and page:
            with self.lock:
                if self._watcher.cell:
                    self._outputs.show_restart(cause, self._watcher.cell)
            self._lab.restart(page)
        return bool(page)

    def _between_cells(self, change: Callable[[], Sequence[Outcome]]) -> Sequence[Outcome]:
        """With subshells a click is handled while a cell runs, and that cell may be importing TensorFlow."""
        result: Future[Sequence[Outcome]] = Future()

        def run() -> None:
            try:
                result.set_result(change())
            except (Exception, KeyboardInterrupt) as error:  # a click has no cell to show it in
                result.set_result([Outcome("", "failed", f"tfnbcheck failed: {error!r}")])

        if threading.current_thread() is threading.main_thread():
            run()
        else:
            self._watcher.shell.kernel.io_loop.add_callback(run)
        while self._watcher.running and not result.done():
            wait([result], 0.5)
        return result.result() if result.done() else [Outcome("", "failed", "tfnbcheck was unloaded.")]

    def actions(self) -> Actions:
        from ..fixes import plan
        from ..store import remembered as memory
        from ..views.widgets import Actions

        def fix(cause: str, **options: Any) -> Sequence[Outcome]:
            outcomes = self._between_cells(lambda: plan.fix(SESSION, [cause] if cause else [], **options))
            self._outputs.clicked[cause] = outcomes
            self._changed()
            return outcomes

        def undo(cause: str) -> Sequence[Outcome]:
            return self._between_cells(lambda: plan.undo(SESSION, cause))

        def applied() -> dict[str, str]:
            remembered = memory.read().causes
            live = {one.cause: one.fix.title for one in SESSION.applied}
            return {
                cause: live.get(cause, cause) + " (remembered)" * (cause in remembered)
                for cause in (*live, *remembered)
            }

        return Actions(fix, self._restart, undo, applied, self._watcher.log.text)

    def _evidence(self) -> object:
        """Differs whenever a card may have to."""
        tally, outputs = SESSION.tally, self._outputs
        causes = [
            (name, len(seen.examples), name in outputs.cleared and seen.count, outputs.raised[name])
            for name, seen in list(tally.causes.items())
        ]
        return causes, len(tally.errors.examples)

    def observe(self, log: str, keep_errors: bool = False) -> None:
        """Diagnose text that Python shows by itself. It counts only if it shows a cause, or is TensorFlow's error."""
        tally = Tally()
        scan([(None, log.encode("utf-8", "replace"))], tally)
        report = diagnose(tally, SESSION.last_facts) if tally.causes else None
        causes = [
            name
            for one in (report.problems if report else ())
            if one.count or one.evidence
            for name in (one.id, *one.covers)
        ]
        for cause in tally.causes.keys() & causes:
            SESSION.tally.causes.setdefault(cause, Seen()).absorb(tally.causes[cause])
            self._outputs.raised[cause] += 1
        if keep_errors and not tally.causes.keys() & causes:
            SESSION.tally.errors.absorb(tally.errors)

    def _gather(self, patience: float | None) -> None:
        """Bring the facts up to date in a thread of its own, since a sick driver takes its time to not answer."""
        with self.lock:
            if not (self._worker and self._worker.is_alive()) and SESSION.is_stale():
                self._worker = threading.Thread(target=self._watcher.guard(self._forecast), name="tfnbcheck-facts")
                self._worker.daemon, self._asked_at = True, time.monotonic()
                self._worker.start()
            worker = self._worker
        if worker and patience != 0:
            worker.join(patience or self._asked_at + LONGEST_WAIT - time.monotonic())

    def _forecast(self) -> None:
        SESSION.facts()
        self._watcher.wake()

    def update(self, patience: float | None = 0.0, ended: bool = False) -> None:
        """`patience` is how long to wait for fresh facts before showing new evidence without them."""
        urgent = self._evidence() != self._shown[1] and bool(SESSION.tally.causes)
        if urgent or patience is None or (self._recheck and not ended):
            self._recheck = False
            self._gather(patience if urgent or patience is None else 0)
        self._recheck = self._recheck or ended
        may_fold = ended or (not self._watcher.busy and time.monotonic() - self._folded_at > SETTLE)
        fold = may_fold and bool(SESSION.tally.unfolded())
        if urgent or fold or SESSION.last_facts is not self._shown[0] or (ended and self._cell is None):
            self._present(fold)

    def _changed(self) -> None:
        self._watcher.guard(self._present)(False, SESSION.report())

    def _present(self, fold: bool, report: Report | None = None) -> None:
        with self.lock:
            cell = self._watcher.cell
            if not self._watcher.running or (cell and cell.in_terminal and not self._watcher.busy):
                return
            if report is None and self._is_replaying():
                return
            self._note_reruns()
            self._cell, self._shown = cell, (SESSION.last_facts, self._evidence())
            report = report or diagnose(SESSION.tally, SESSION.last_facts)
            self._remembered = report.facts.process.remembered if report.facts else ()
            if cell:
                self._outputs.show(report, cell)
                if report.facts and (notice := self.last_words(report)):
                    (self._watcher.first_cell or cell).show(notice["data"], notice["metadata"])
                if fold:
                    self._folded_at = time.monotonic()
                    self._outputs.fold(report, cell)
            for observer in self.observers[:]:
                observer.show(report, cell)

    def _is_replaying(self) -> bool:
        """While remembered fixes are being applied, their faults show in the facts for a moment."""
        process = SESSION.last_facts and SESSION.last_facts.process
        taken_up = process and self._remembered and not process.remembered and process.stage == Stage.FRESH
        return bool(taken_up) and self._watcher.busy

    def _note_reruns(self) -> bool:
        return sum(map(self._outputs.rerun, self._watcher.take_reruns())) > 0

    def last_words(self, report: Report) -> dict[str, Any] | None:
        """The output that says how this notebook's last kernel died. It is given once."""
        unclaimed, self._unclaimed = self._unclaimed, False
        if unclaimed and self._watcher.journal and (remains := self._watcher.journal.claim()):
            from ..diagnose.postmortem import examine

            crash = examine(*remains, report.facts)
            return {"data": bundle(html.crash(crash), text.crash(crash)), "metadata": {"tfnbcheck": {"crash": True}}}
        return None

    def tick(self) -> None:
        self.update(0.6)
        with self.lock:
            if self._note_reruns() or (self._watcher.cell and not self._cell):
                self._present(False)
            if self.observers and (facts := SESSION.last_facts):
                self._meters.tick(facts, any(one.wants_figures(self._meters) for one in self.observers))
                for observer in self.observers:
                    observer.tick(self._meters)

    def close(self) -> None:
        SESSION.listeners.remove(self._changed)
        SESSION.watched = False
        with self.lock:
            for observer in self.observers[:]:
                observer.close()
            if self._watcher.cell:
                self._outputs.close(self._watcher.cell)
        self._meters.close()
        if self._worker and self._worker is not threading.current_thread():
            self._worker.join(1)
