"""A thread that owns something, and does jobs on it for other threads."""

from __future__ import annotations

import queue
import threading
import time
from typing import Callable


class Job:
    """An interrupt can leave an Event locked, and makes `Thread.is_alive` say no for good. A bare lock is safe."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self.has_started = self.is_done = False
        self._lock = threading.Lock()
        self._lock.acquire()

    def run(self) -> None:
        self.has_started = True
        try:
            self._function()
        finally:
            self.is_done = True
            self._lock.release()

    def wait(self, patience: float) -> bool:
        if not self.is_done and self._lock.acquire(timeout=max(patience, 0)):
            self._lock.release()
        return self.is_done


class Worker:
    """Jobs run in order, and must not raise. `tick` runs between them, and gives the seconds until its next turn."""

    def __init__(self, name: str, tick: Callable[[], float | None], at_end: Callable[[], None]) -> None:
        self._tick, self._at_end = tick, at_end
        self._jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._next_tick: float | None = None
        self.is_stopping = False
        self._thread = threading.Thread(target=self._serve, name=f"tfnbcheck-{name}", daemon=True)

    def start(self, first_tick: float | None) -> None:
        self._plan_tick(first_tick)
        self._thread.start()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def submit(self, function: Callable[[], object]) -> Job:
        job = Job(function)
        self._jobs.put(job)
        return job

    def wake(self) -> None:
        """Bring the next tick forward."""
        self.submit(lambda: self._plan_tick(0))

    def stop(self, patience: float) -> None:
        """It ends after the job that it is in."""
        self.is_stopping = True
        self.submit(lambda: None)
        self.join(patience)

    def join(self, patience: float) -> None:
        if self._thread.ident is not None and not self.is_current:
            self._thread.join(patience)

    def _plan_tick(self, delay: float | None) -> None:
        self._next_tick = None if delay is None else time.monotonic() + delay

    def _serve(self) -> None:
        while not self.is_stopping:
            delay = None if self._next_tick is None else self._next_tick - time.monotonic()
            if delay is not None and delay <= 0:
                self._plan_tick(self._tick())
                continue
            try:
                job = self._jobs.get(timeout=delay)
            except queue.Empty:
                continue
            job.run()
        self._at_end()
