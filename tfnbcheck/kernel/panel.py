"""One `%tfcheck` output: a static overview that is saved with the notebook, and the live widgets under it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from ..model import Report
from ..views import html, text
from .cell import Cell
from .outputs import Display, bundle, is_live, widget_bundle

if TYPE_CHECKING:
    from .meters import Meters
    from .watcher import Watcher

MAX_PANELS = 4  # live at once; older ones keep their overview
GRACE = 3.0  # seconds for the front end to say that it shows the panel
ABANDONED = 600.0  # a closed browser tab says nothing, so polling also stops this long after the last cell


def overview(report: Report) -> dict[str, Any]:
    return bundle(html.overview(report), text.report(report))


def idle_time(watcher: Watcher) -> float:
    return 0.0 if watcher.busy else time.monotonic() - watcher.active_at


def open_panel(watcher: Watcher, report: Report, cell: Cell) -> None:
    if not is_live(cell, watcher.settings):
        markup = html.overview(report)
        if facts := report.facts:
            tables = {"Libraries": html.libraries(facts), "Variables": html.variables(facts)}
            markup += html.meters([facts.driver.gpus]) + "".join(html.details(*table) for table in tables.items())
        cell.show(bundle(markup, text.report(report)))
        return
    with watcher.presenter.lock:
        panels = [one for one in watcher.presenter.observers if isinstance(one, LivePanel)]
        for old in panels:
            if old in panels[: 1 - MAX_PANELS] or old.static.is_cleared_by(watcher.cell or cell):
                old.close()
        watcher.presenter.observers.append(LivePanel(watcher, report, watcher.cell or cell, cell))


class LivePanel:
    def __init__(self, watcher: Watcher, report: Report, home: Cell, cell: Cell) -> None:
        """`cell` is as the magic sees it, so that `%%capture` takes the output; `home` has the front end's id."""
        from ..views.widgets import Panel

        self._watcher = watcher
        self.static, self._live = Display(home), Display(home)
        self._panel = Panel(watcher.presenter.actions())
        self._panel.show(report)
        self._panel.show_meters(html.page(html.meters([report.facts.driver.gpus] if report.facts else [])))
        self.static.add(overview(report), cell)
        self._live.add(widget_bundle(self._panel.widget), cell)

    def show(self, report: Report, cell: Cell | None) -> None:
        self.static.put(overview(report), cell or self.static.cell)
        self._panel.show(report)

    def wants_figures(self, meters: Meters) -> bool:
        idle, views = idle_time(self._watcher), self._panel.views  # that count waits in the queue while cells run
        return idle < GRACE if views is None else views > 0 and idle < ABANDONED

    def tick(self, meters: Meters) -> None:
        self._panel.show_meters(meters.markup)

    def close(self) -> None:
        from ..views.widgets import close

        self._watcher.presenter.observers.remove(self)
        self._live.put({}, self._watcher.cell or self._live.cell)
        close(self._panel.widget)
