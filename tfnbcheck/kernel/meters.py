"""The GPUs' figures, polled once for all who look at them, and not at all when nobody does."""

from __future__ import annotations

import time
from typing import Callable

from ..model import Facts, Gpu
from ..probes.monitor import HISTORY, Monitor
from ..views import html

SILENCE = 10.0  # seconds after which figures that were asked for count as old


class Meters:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._monitor: Monitor | None = None
        self._stopping = False
        self._history: tuple[tuple[Gpu, ...], ...] = ()
        self._note = ""
        self.heard_at = 0.0
        self.markup = ""

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        return self._history[-1] if self._history else ()

    def tick(self, facts: Facts, wanted: bool) -> None:
        wanted = wanted and facts.driver.nvml == 0 and bool(facts.driver.gpus)
        self._stopping = self._stopping or not wanted
        if self._stopping and (self._monitor is None or self._monitor.stop()):
            self._monitor, self._stopping = None, False
        if wanted and self._monitor is None:
            self._monitor = Monitor(facts, self._wake)
        history, note = self._history or (facts.driver.gpus,), ""
        if monitor := self._monitor:
            if monitor.history:
                history, self.heard_at = monitor.history, monitor.heard_at
            if time.monotonic() - monitor.heard_at > SILENCE:
                note = "The driver is not answering, so these figures are old."
        if not wanted and facts.driver.nvml == 0 and facts.driver.gpus:
            note = "Paused. These figures move again when a cell runs."
        if history is not self._history or note != self._note:
            self._history, self._note = history, note
            self.markup = html.page(html.meters(history, HISTORY) + (html.line("off", note) if note else ""))

    def close(self) -> None:
        if self._monitor:
            self._monitor.stop(1)
