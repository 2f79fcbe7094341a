"""One `%tfcheck` output: a static overview that is saved with the notebook, and the live widgets under it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from ..model import Report
from ..probes.monitor import Monitor
from ..views import html, text
from .cell import Cell
from .outputs import bundle, is_live, widget_bundle

if TYPE_CHECKING:
    from .watcher import Watcher

MAX_PANELS = 4  # live at once; older ones keep their overview
GRACE = 3.0  # seconds for the front end to say that it shows the panel
ABANDONED = 600.0  # a closed browser tab says nothing, so polling also stops this long after the last cell


def open_panel(watcher: Watcher, report: Report, cell: Cell) -> None:
    if not is_live(cell, watcher.settings):
        markup, facts = html.overview(report), report.facts
        if facts:
            markup += html.meters([facts.driver.gpus])
            markup += html.details("Libraries", html.libraries(facts)) + html.details(
                "Variables", html.variables(facts)
            )
        cell.show(bundle(markup, text.report(report), "panel"))
        return
    observers = watcher.presenter.observers
    for old in [one for one in observers if isinstance(one, LivePanel)][: 1 - MAX_PANELS]:
        old.close()
    observers.append(LivePanel(watcher, report, cell))


class LivePanel:
    def __init__(self, watcher: Watcher, report: Report, cell: Cell) -> None:
        from ..views.widgets import Panel

        self._watcher, self._report = watcher, report
        self._views: int | None = None  # the front end's count waits in the queue while cells run
        self._monitor: Monitor | None = None
        self._content = self._overview(report)
        self._static = cell.show(self._content)
        self._panel = Panel(watcher.presenter.actions(), lambda count: setattr(self, "_views", count))
        self._panel.show(report)
        self._live = cell.show(widget_bundle(self._panel.widget))

    @staticmethod
    def _overview(report: Report) -> dict[str, Any]:
        return bundle(html.overview(report), text.report(report), "panel")

    def show(self, report: Report, cell: Cell) -> None:
        self._report, content = report, self._overview(report)
        if content["text/html"] != self._content["text/html"]:
            self._content = content
            cell.show(content, None, self._static)
        self._panel.show(report)

    def tick(self) -> None:
        facts, idle = self._report.facts, 0 if self._watcher.busy else time.monotonic() - self._watcher.active_at
        wanted = idle < GRACE if self._views is None else self._views > 0 and idle < ABANDONED
        if not (wanted and facts and facts.driver.nvml == 0):
            self._stop()
        elif self._monitor is None:
            self._monitor = Monitor(facts, self._watcher.guard(self._panel.sample))

    def _stop(self) -> None:
        monitor, self._monitor = self._monitor, None
        if monitor:
            monitor.stop()

    def close(self) -> None:
        from ..views.widgets import close

        self._watcher.presenter.observers.remove(self)
        self._stop()
        if self._watcher.cell:
            self._watcher.cell.show({}, None, self._live)
        close(self._panel.widget)
