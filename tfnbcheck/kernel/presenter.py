"""Keeps the notebook's outputs in step with the session. Imported off the main thread, so loading stays quick."""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING, Any, Sequence

from ..diagnose import diagnose
from ..diagnose.scan import scan
from ..diagnose.sieve import Sieve
from ..diagnose.tally import Seen, Tally
from ..model import Outcome, Report
from ..session import SESSION
from ..views import html, text
from .outputs import Outputs, Slot, bundle

if TYPE_CHECKING:
    from ..views.widgets import Actions
    from .watcher import Watcher

SETTLE = 0.5  # seconds between updates of the folded line after its cell has ended


class Presenter:
    def __init__(self, watcher: Watcher, reserved: tuple[str, str] | None) -> None:
        self._watcher = watcher
        slot = Slot(watcher.first_cell, *reserved) if reserved and watcher.first_cell else None
        self._outputs = Outputs(watcher.settings, self.actions, slot)
        self.sieve = Sieve(SESSION.tally)
        SESSION.watched = watcher.saw_import
        self._lock = threading.RLock()
        self._worker: threading.Thread | None = None
        self._shown: tuple[object, object] = (None, None)  # the facts and the evidence behind what is on screen
        self._folded_at = 0.0
        self._cell = watcher.cell
        self._recheck = True  # a cell has ended since the facts were last compared
        self._unclaimed = True
        self.observers: list[Any] = []  # panels, and JupyterLab: each has `show(report, cell)`, `tick()` and `close()`
        SESSION.listeners.append(self._changed)

    def restart(self) -> bool:
        """Ask the front end to restart the kernel. False if none can."""
        return False

    def actions(self) -> Actions:
        from ..fixes import memory, plan
        from ..views.widgets import Actions

        def fix(cause: str, **options: Any) -> Sequence[Outcome]:
            try:
                return plan.fix(SESSION, [cause], **options)
            except Exception as error:  # a click has no cell to show it in
                return [Outcome(cause, "failed", f"tfnbcheck failed: {error!r}")]

        def applied() -> dict[str, str]:
            remembered = memory.read().causes
            live = {one.cause: one.fix.title for one in SESSION.applied}
            return {
                cause: live.get(cause, cause) + " (remembered)" * (cause in remembered)
                for cause in (*live, *remembered)
            }

        return Actions(fix, self.restart, lambda cause: plan.undo(SESSION, cause), applied, self._watcher.log.text)

    @staticmethod
    def _evidence() -> object:
        tally = SESSION.tally
        return [(name, len(seen.examples)) for name, seen in list(tally.causes.items())], len(tally.errors.examples)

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
        if keep_errors and not tally.causes.keys() & causes:
            SESSION.tally.errors.absorb(tally.errors)

    def _gather(self, patience: float | None) -> None:
        """Bring the facts up to date in a thread of its own, since a sick driver takes its time to not answer."""
        with self._lock:
            if not (self._worker and self._worker.is_alive()) and SESSION.is_stale():
                self._worker = threading.Thread(target=self._watcher.guard(self._forecast), name="tfnbcheck-facts")
                self._worker.daemon = True
                self._worker.start()
            worker = self._worker
        if worker and patience != 0:
            worker.join(patience)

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
        if urgent or fold or SESSION.last_facts is not self._shown[0] or self._cell is None:
            self._present(fold)

    def _changed(self) -> None:
        self._watcher.guard(self._present)(False, SESSION.report())

    def _present(self, fold: bool, report: Report | None = None) -> None:
        with self._lock:
            cell = self._watcher.cell
            if cell is None or not self._watcher.running or (cell.in_terminal and not self._watcher.busy):
                return
            if cell is not self._cell:
                self._cell = cell
                for rerun in self._watcher.take_reruns():
                    self._outputs.rerun(rerun)
            self._shown = SESSION.last_facts, self._evidence()
            report = report or diagnose(SESSION.tally, SESSION.last_facts)
            self._outputs.show(report, cell)
            if self._unclaimed and report.facts:
                self._unclaimed = False
                self._last_words(report)
            if fold:
                self._folded_at = time.monotonic()
                self._outputs.fold(report, cell)
            for observer in self.observers[:]:
                observer.show(report, cell)

    def _last_words(self, report: Report) -> None:
        journal, cell = self._watcher.journal, self._watcher.first_cell
        if journal and cell and (remains := journal.claim()):
            from ..diagnose.postmortem import examine

            crash = examine(*remains, report.facts)
            cell.show(bundle(html.crash(crash), text.crash(crash)), {"tfnbcheck": {"crash": True}})

    def tick(self) -> None:
        self.update(0.6)
        for observer in self.observers[:]:
            observer.tick()

    def close(self) -> None:
        SESSION.listeners.remove(self._changed)
        SESSION.watched = False
        with self._lock:
            for observer in self.observers[:]:
                observer.close()
            if self._watcher.cell:
                self._outputs.close(self._watcher.cell)
        if self._worker and self._worker is not threading.current_thread():
            self._worker.join(1)
