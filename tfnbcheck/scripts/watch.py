"""Follows a script's computing from a thread of its own, as the screen's thread follows a cell's."""

from __future__ import annotations

import _thread
import time
from typing import TYPE_CHECKING

from .. import forks
from ..model.events import RunMeasured
from ..state import STATE
from . import accounts

if TYPE_CHECKING:
    from ..probes.monitor import Monitor
    from ..runs.recorder import Recorder

LOOK_EVERY = 0.1
TELL_EVERY = 5.0  # seconds. A script that is killed gets no moment to report
LONG_RUN = 5.0  # seconds of work, from which its figures mean something
POLL_AFTER = 2.0  # a short run is not worth a child process that asks the driver
PATIENCE = 30.0  # seconds for which the end of the script waits for a driver that is slow to answer


class Watch:
    """Its thread owns the recorder and the monitor. The script's thread starts and stops it.

    That thread is not one of `threading`'s, since some scripts wait at their end until all of those have gone.
    """

    def __init__(self, thread: int, folder: str) -> None:
        self._thread, self._folder = thread, folder
        self._recorder: Recorder | None = None
        self._monitor: Monitor | None = None
        self._told_at, self._heard_at = time.monotonic(), 0.0
        self._may_stop, self._has_ended = _thread.allocate_lock(), _thread.allocate_lock()

    def start(self) -> None:
        accounts.leave(self._folder)
        self._may_stop.acquire()
        self._has_ended.acquire()
        _thread.start_new_thread(self._serve, ())

    def stop(self) -> None:
        self._may_stop.release()
        self._has_ended.acquire(timeout=PATIENCE)

    def _serve(self) -> None:
        with STATE.guarded("watching of runs"):
            while not self._may_stop.acquire(timeout=LOOK_EVERY):
                self._look()
        self._end()
        self._has_ended.release()

    def _look(self) -> None:
        if self._recorder is None:
            with forks.held_off():
                from ..runs.recorder import Recorder

            self._recorder = Recorder(self._thread, 0, lambda _: None)
        recorder = self._recorder
        recorder.look()
        if recorder.devices.offered and recorder.worked >= POLL_AFTER:
            self._poll(recorder)
        if time.monotonic() - self._told_at >= TELL_EVERY:
            self._told_at = time.monotonic()
            self._tell(recorder)

    def _tell(self, recorder: Recorder) -> None:
        revision = STATE.snapshot.revision
        if STATE.snapshot.facts is None:
            with forks.held_off():
                from .. import survey

                survey.read_facts()
        if recorder.worked:
            self._post_run(recorder)
        if STATE.snapshot.revision != revision:
            accounts.leave(self._folder)

    def _poll(self, recorder: Recorder) -> None:
        facts = STATE.snapshot.facts
        if self._monitor is None and facts and facts.driver.nvml == 0 and facts.driver.gpus:
            with forks.held_off():
                from ..probes.monitor import Monitor

            self._monitor = Monitor(facts)
        if monitor := self._monitor:
            monitor.update()
            if monitor.gpus is not None and monitor.heard_at > self._heard_at:
                self._heard_at = monitor.heard_at
                recorder.devices.note_figures(monitor.gpus)

    def _post_run(self, recorder: Recorder) -> None:
        facts = STATE.snapshot.facts
        STATE.post(RunMeasured(recorder.run(facts.driver.visible if facts else (), recorder.worked >= LONG_RUN)))

    def _end(self) -> None:
        with STATE.guarded("watching of runs"):
            if self._monitor:
                self._monitor.stop()
            if self._recorder:
                self._tell(self._recorder)
