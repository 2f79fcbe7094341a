"""Follows a running shell, cell by cell. `stop` undoes what `start` did, and no fault in here reaches a cell."""

from __future__ import annotations

import atexit
import sys
import time
from typing import TYPE_CHECKING, Any, Callable

from ..capture.exceptions import note_exception
from ..capture.hooks import Hooks
from ..frameworks.tensorflow.names import MODULE
from ..model.events import CellEnded, CellStarted
from ..state import STATE
from ..store.crashes import Remains
from . import ipython, messages
from .cell import Cell
from .crash_notice import PART as CRASH_NOTICE
from .crash_notice import CrashNote, CrashNotice
from .notebook import RUNS, Activity, Notebook
from .screen import Screen
from .settings import Settings
from .stderr import Capture
from .surveyor import Surveyor

if TYPE_CHECKING:
    from .presenter import Presenter

PATIENCE = 1.5  # seconds that the end of a cell waits for facts, and only to explain a fault that it has just seen


class Watcher:
    """Owns the hooks, the capture and the crash note, and starts the other threads.

    The main thread calls it. Only a shutdown calls `stop` from another, and only the screen's touches the presenter.
    """

    def __init__(self, shell: Any, settings: Settings) -> None:
        self.notebook = Notebook(shell, settings)
        self._screen = Screen(self.notebook, self._tick)
        self._surveyor = Surveyor(self.notebook, on_news=self._screen.wake)
        self._hooks = Hooks()
        self._crash_notice = CrashNotice(self.notebook, self._screen, self._surveyor)
        self._crash_note: CrashNote | None = None
        self._capture: Capture | None = None
        self._presenter: Presenter | None = None
        self._reserved: tuple[str, str] | None = None  # two outputs of the load cell, for the forecast
        self._info: object = None  # of the running cell; `%%capture` runs another inside it
        self._number = 0  # of the last cell that had one
        self._at_start = self._drawn = STATE.snapshot  # the second is the last that a cell's end waited for
        self._is_running = self._has_looked_for_crash = False

    def start(self) -> None:
        notebook, shell, hooks = self.notebook, self.notebook.shell, self._hooks
        self._is_running = True
        self._start_capture()
        for event, hook in (("pre_run_cell", self._begin), ("post_run_cell", self._end)):
            guarded = notebook.guard("watching of cells", hook)
            shell.events.register(event, guarded)
            hooks.callback(shell.events.unregister, event, guarded)
        messages.listen(notebook, hooks)
        hooks.replace(STATE, "catch_up", notebook.guard("capture", self._catch_up))
        hooks.around(shell.extension_manager, "load_extension", self._load_again)
        if hasattr(getattr(shell, "kernel", None), "do_shutdown"):
            hooks.before(shell.kernel, "do_shutdown", lambda *_, **__: self.stop())
        atexit.register(self.stop)
        hooks.callback(atexit.unregister, self.stop)
        result = ipython.running_result(shell)
        page = None if notebook.in_terminal else ipython.requesting_page(shell)
        notebook.was_asked = bool(result or page)  # a start-up file has neither
        self._number = ipython.cells_before(shell)
        if result and not result.info.silent:
            cell = self._enter(result.info)
            waiting = {} if cell.in_terminal else {"text/plain": "tfnbcheck is looking at this environment…"}
            self._reserved = cell.show(waiting), cell.show({})
        self._surveyor.start()
        self._screen.start()
        self._look_for_crash()

    def _load_again(self, load: Callable[[str], object], module_str: str) -> object:
        """A start-up file or the page may have loaded it first. The cell still gets the forecast that it asks for."""
        answer, activity = load(module_str), self.notebook.activity
        if module_str != "tfnbcheck" or answer != "already loaded" or not (activity.cell and activity.is_busy):
            return answer
        self.notebook.was_asked = activity.cell.asks_for_forecast = True
        self.notebook.started.append(activity.cell)
        self.notebook.guard("display", self.show_now)()
        return None

    def _start_capture(self) -> None:
        try:
            self._crash_note = CrashNote(self.notebook)
            self._capture = Capture(self.notebook, self._crash_note.journal.spool)
        except OSError as error:
            reason = error.strerror or error
            self.notebook.write(
                f"tfnbcheck cannot make its spool file ({reason}), so native output will flow as before.\n"
            )
            return
        self._capture.start()
        self._crash_note.trace()

    def stop(self) -> None:
        if self.notebook.is_forked or not self._is_running:
            return
        self._is_running = False
        # Last in, first out, and each step is taken even if one before it fails or is interrupted.
        steps = self._hooks
        steps.callback(self._surveyor.stop)
        steps.callback(self._screen.stop)
        steps.callback(self._screen.call, "display", self._close_presenter)
        if self._capture:
            steps.callback(self._capture.close)
        if self._crash_note:
            steps.callback(self._crash_note.close)  # early, since a restart allows only seconds
        with STATE.guarded("unloading"):
            steps.close()

    def _catch_up(self) -> None:
        """Take in all that the running cell has printed so far, and what the last kernel left."""
        if self._capture:
            self._capture.flush()
        activity = self.notebook.activity
        if activity.cell and activity.is_busy:
            self._note_run(activity.cell, is_over=False)
        self._surveyor.await_examination()

    def _note_run(self, cell: Cell, is_over: bool) -> None:
        """Where the running cell has sent the work, and what it has computed."""
        if MODULE in sys.modules:
            self.notebook.guard(RUNS, self._note_visible_gpus)(cell)
        if cell.has_run_to_report:
            self.with_presenter(lambda presenter: presenter.runs.report(is_over), RUNS)

    def _note_visible_gpus(self, cell: Cell) -> None:
        from ..runs import visibility

        def cells() -> list[tuple[int, str]]:
            return list(enumerate(self.notebook.shell.history_manager.input_hist_raw))[::-1]

        visibility.note(None if cell is self.notebook.activity.first_cell else cell.number, cells)

    def _note_shortage(self, error: Exception) -> None:
        from ..rules.memory import OUT_OF_MEMORY

        snapshot, names = STATE.snapshot, dict(self.notebook.shell.user_ns)
        raised = (one for one in snapshot.sightings if one.origin.channel == "exception" and one.run == snapshot.run)
        if any(one.id == OUT_OF_MEMORY for one in raised):
            self._catch_up()
            self.with_presenter(lambda presenter: presenter.runs.explain_shortage(str(error), names), RUNS)

    def show_now(self) -> None:
        """Bring the cards up to date, so that what the running cell prints next comes after them."""
        self._surveyor.refresh()
        self.with_presenter(lambda presenter: presenter.draw())

    def with_presenter(self, job: Callable[[Presenter], object], part: str = "display") -> None:
        """Wait while the screen's thread does this."""
        self._screen.call(part, lambda: self._present(job))

    def tell_of_crash(self, remains: Remains) -> None:
        """For the lab extension's request, which is no cell."""
        self._crash_notice.show(remains, Cell(self.notebook.shell))

    def _look_for_crash(self) -> None:
        cell = self.notebook.activity.cell
        if not self._has_looked_for_crash and cell and self._crash_note:
            self._has_looked_for_crash = True
            with STATE.guarded(CRASH_NOTICE):
                self._crash_notice.begin(self._crash_note.journal, cell)

    def _enter(self, info: Any) -> Cell:
        notebook, cell = self.notebook, Cell(self.notebook.shell, getattr(info, "cell_id", None), self._number + 1)
        self._info = info
        STATE.post(CellStarted())
        notebook.started.append(cell)
        notebook.activity = Activity(cell, notebook.activity.first_cell or cell, True, notebook.activity.ended_at)
        self._screen.wake_if_dozing()
        if self._capture:
            self._capture.begin_cell()
        if self._crash_note and self._capture:
            self._crash_note.journal.begin_cell(cell.number, self._capture.spool.offset, cell.identity, info.raw_cell)
        return cell

    def _begin(self, info: Any) -> None:
        notebook = self.notebook
        if not info.store_history:  # it is inside another cell, or it is VS Code's own and nobody sees its output
            is_first = notebook.activity.cell is None
            is_hidden = not notebook.in_terminal and (is_first or ipython.vs_code_notebook(notebook.shell))
            if notebook.activity.is_busy or is_hidden:
                return
        self._enter(info)
        self._look_for_crash()

    def _end(self, result: Any) -> None:
        notebook = self.notebook
        cell = notebook.activity.cell
        self._number = (result and result.execution_count) or self._number  # also of one that could not be parsed
        if cell is None or not notebook.activity.is_busy:
            return
        # After an interrupt outside the user's code, IPython makes up a result with another `info`, or has none.
        is_outermost = result is None or result.info is self._info or result.info.store_history
        try:
            if isinstance(error := result and result.error_in_exec, Exception):
                cells = [*notebook.shell.history_manager.input_hist_raw, result.info.raw_cell]
                notebook.guard("reading of exceptions", note_exception)(error, cells)
                notebook.guard(RUNS, self._note_shortage)(error)
            if is_outermost:
                self._finish(cell, cleanly=result is not None and result.success)
        except KeyboardInterrupt:  # the cell has ended, so this only says not to wait; the threads catch up
            pass
        finally:
            if is_outermost:
                notebook.activity = Activity(cell, notebook.activity.first_cell, False, time.monotonic())

    def _finish(self, cell: Cell, cleanly: bool) -> None:
        try:
            if self._capture:
                self._capture.end_cell()
            self._note_run(cell, is_over=True)
        finally:
            if self._crash_note and self._capture:
                self._crash_note.journal.end_cell(self._capture.spool.offset)
            STATE.post(CellEnded(cleanly))
        if not cell.attended:  # what comes after the cell's end would be dropped, or land in the prompt
            self._surveyor.await_examination()
            self._surveyor.refresh()
            self._surveyor.await_trials()
        elif STATE.snapshot.revision != self._drawn.revision and STATE.snapshot.awaits_facts:
            self._surveyor.refresh(PATIENCE)
        snapshot = STATE.snapshot
        if snapshot.revision != self._drawn.revision or snapshot.totals is not self._drawn.totals:
            self._drawn = snapshot
            self.with_presenter(lambda presenter: presenter.draw(fold=True))

    # The rest runs on the screen's thread.

    def _present(self, job: Callable[[Presenter], object]) -> None:
        if self.notebook.has_failed("display"):
            return
        if self._presenter is None:
            from .presenter import Presenter  # the slow imports

            self._presenter = Presenter(self.notebook, self._screen, self._surveyor, self._at_start, self._reserved)
        job(self._presenter)

    def _tick(self) -> None:
        if self._crash_note:
            self._crash_note.tick()
        if self._is_running:
            self._surveyor.tick()
            self._present(lambda presenter: presenter.tick())
        if self.notebook.has_failed("display") and self._capture and self._capture.reader.is_sorting:
            self._capture.reader.stop_sorting()  # no card or fold can account for a line any more
            held = self._capture.reader.held
            self.notebook.write(f"Native lines held back until now: {held:,}. `%tfcheck log` shows them.\n")

    def _close_presenter(self) -> None:
        """Account for the lines that were held back, and take down what would be dead."""
        if self._presenter or STATE.snapshot.totals is not self._at_start.totals:
            self._present(lambda presenter: presenter.close())
