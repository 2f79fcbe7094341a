"""One `%tfcheck` output: a static overview that is saved with the notebook, and the live widgets under it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..model.findings import Report
from ..views import charts, html, text
from .cell import Cell
from .displays import Display, bundle, widget_bundle
from .meters import ABANDONED, Meters, own_gpus
from .notebook import Notebook
from .pages import Pages

if TYPE_CHECKING:
    from ..views.controls import Actions

MAX_PANELS = 4  # live at once; older ones keep their overview
GRACE = 3.0  # seconds for the front end to say that it shows the panel


def overview(report: Report) -> dict[str, Any]:
    return bundle(html.overview(report), text.report(report))


def static_panel(report: Report) -> dict[str, Any]:
    """For where nobody can click."""
    markup = html.overview(report)
    if facts := report.facts:
        markup += charts.gpus(facts.driver.gpus, own_gpus(facts))
        markup += html.details("Libraries", html.libraries(facts)) + html.details("Variables", html.variables(facts))
    return bundle(markup, text.report(report))


class LivePanel:
    """An observer of the presenter, so it is used by the screen's thread."""

    part = "panel"

    def __init__(
        self, notebook: Notebook, actions: Actions, report: Report, home: Cell, cell: Cell, meters: Meters, pages: Pages
    ) -> None:
        from ..views.dashboard import Dashboard

        self._notebook, self._pages = notebook, pages
        self._is_mirrored = False  # the lab extension shows it, so ipywidgets may never count a view
        self._static, self._live = Display(home), Display(home)
        self._dashboard = Dashboard(actions)
        self._dashboard.show(report)
        facts = report.facts
        at_first = html.page(charts.gpus(facts.driver.gpus, own_gpus(facts))) if facts else ""
        self._dashboard.follow(meters.markup or at_first, meters.gpus)
        self._static.add(overview(report), cell)
        self._live.add(widget_bundle(self._dashboard.widget), cell)

    def is_cleared_by(self, cell: Cell) -> bool:
        return self._static.is_cleared_by(cell)

    def show(self, report: Report, cell: Cell | None) -> None:
        self._static.put(overview(report), cell or self._static.cell)
        self._dashboard.show(report)

    def wants_figures(self, meters: Meters) -> bool:
        idle, views = self._notebook.activity.idle_time, self._dashboard.views  # that count waits while cells run
        view = self._dashboard.widget.model_id
        self._is_mirrored = self._is_mirrored or view in self._pages.shown
        if views is None and not self._is_mirrored:
            return idle < GRACE
        return self._pages.watch(view, idle) or (bool(views) and idle < ABANDONED)

    def tick(self, meters: Meters) -> None:
        """While no page is open, the server stores all that is sent, so one that is out of sight rests."""
        is_idle = not self._notebook.activity.is_busy
        if self.wants_figures(meters) or is_idle:
            self._dashboard.follow(meters.markup, meters.gpus)

    def close(self) -> None:
        from ..views.controls import close

        self._live.put({}, self._notebook.activity.cell or self._live.cell)
        close(self._dashboard.widget)
