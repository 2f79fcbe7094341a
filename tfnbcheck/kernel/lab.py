"""The kernel's end of the lab extension. All that it shows is rendered here.

The comm is registered but never opened: a front end without the extension rejects an opening with an error, while it
drops a message for a comm that it does not know. The extension learns the id from those messages, or by asking which
comms exist, so it never has to run code or open a comm in a kernel that has not loaded tfnbcheck.

To the extension, each with `tfnbcheck: PROTOCOL`: `status`, `outputs` (of the side panel), `unloaded` and, with `to`
naming the page that asked, `restart` and `copy`. From it: `panel` (is it in view), `fix`, `report`.
"""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any, Sequence

from ..model.findings import Report
from ..model.fixes import Outcome
from ..views import html, summary, text
from . import ipython
from .cell import Cell
from .clicks import Clicks
from .displays import bundle, widget_bundle
from .meters import ABANDONED, Meters
from .notebook import Notebook
from .panel import overview

if TYPE_CHECKING:
    from ..views.widgets import Panel

PROTOCOL = 1  # the extension is installed with the server, so it may come from another release
LONG_CELL = 1.0  # seconds that a cell runs before the status bar follows the GPU's memory


class Lab:
    """An observer of the presenter, and as much of a comm as ipykernel's comm manager uses.

    Messages arrive on any thread, and are passed to the screen's, which does all the rest.
    """

    target_name = "tfnbcheck"
    part = "link to JupyterLab"

    def __init__(self, notebook: Notebook, clicks: Clicks) -> None:
        self._notebook, self._clicks = notebook, clicks
        self.comm_id = os.urandom(16).hex()
        self._pages: dict[str, bool] = {}  # for each that has the extension, whether its side panel is in view
        self._copying: str | None = None  # the page that waits for the report
        self._report: Report | None = None
        self._overview: dict[str, Any] | None = None
        self._outcomes: list[dict[str, Any]] = []
        self._panel: Panel | None = None
        self._sent: dict[str, object] = {}
        self._changed_at = self._asked_at = self._busy_since = 0.0
        notebook.shell.kernel.comm_manager.register_comm(self)

    def _send(self, data: dict[str, Any]) -> None:
        ipython.send_on_comm(self._notebook.shell, self.comm_id, {"tfnbcheck": PROTOCOL, **data})

    def handle_msg(self, message: dict[str, Any]) -> None:
        self._clicks.handle(lambda: self._receive(message["header"]["session"], message["content"]["data"]))

    def handle_close(self, _: object) -> None:
        """The extension never closes it; ipykernel requires the method."""

    def _receive(self, page: str, data: dict[str, Any]) -> None:
        self._pages[page], self._sent = bool(data.get("panel")), {}
        self._asked_at = time.monotonic()
        if not data.get("panel"):  # they stay until the panel is closed
            self._outcomes = []
        if data.get("fix"):
            self._clicks.fix("", self._show_outcomes, progress=lambda _: None)
        if data.get("report"):
            self._copying = page

    def _show_outcomes(self, outcomes: Sequence[Outcome]) -> None:
        self._outcomes = [bundle(html.outcomes(outcomes), text.outcomes(outcomes))]

    def has_page(self, page: str) -> bool:
        return page in self._pages

    def restart(self, page: str) -> None:
        self._send({"to": page, "restart": True})

    def show(self, report: Report, cell: Cell | None) -> None:
        if report.facts:
            if self._report is None or report.facts is not self._report.facts:
                self._changed_at = time.monotonic()
            self._report, self._overview = report, None
            if self._panel:
                self._panel.show(report)

    def wants_figures(self, meters: Meters) -> bool:
        """While the panel is in view or a long cell runs, and once after that or a change."""
        now, activity = time.monotonic(), self._notebook.activity
        if not activity.is_busy or self._busy_since < activity.ended_at:
            self._busy_since = now
        elif now - self._busy_since > LONG_CELL:
            self._changed_at = now
        in_view = any(self._pages.values()) and min(activity.idle_time, now - self._asked_at) < ABANDONED
        return in_view or (bool(self._pages) and meters.heard_at < self._changed_at)

    def tick(self, meters: Meters) -> None:
        if (report := self._report) is None:
            return
        if self._copying:
            page, self._copying = self._copying, None
            self._send({"to": page, "copy": self._clicks.bug_report(report)})
        headline = summary.headline(report)
        status = {
            "state": headline.state,
            "mark": summary.MARKS[headline.state],
            "text": summary.brief(report, meters.gpus),
            "title": headline.text,
        }
        is_wanted = self._notebook.wants_forecast(report.facts)
        current = {"status": status if is_wanted else None, "outputs": self._outputs(report, meters)}
        if news := {name: value for name, value in current.items() if self._sent.get(name) != value}:
            self._sent.update(news)
            self._send(news)

    def _outputs(self, report: Report, meters: Meters) -> list[dict[str, Any]]:
        """Those of the side panel."""
        if self._panel is None and any(self._pages.values()):
            from ..views.widgets import Panel

            self._panel = Panel(self._clicks)
            self._panel.show(report)
        self._overview = self._overview or overview(report)
        outputs = [*self._outcomes, self._overview]
        if self._panel:
            self._panel.show_meters(meters.markup)
            outputs.append(widget_bundle(self._panel.widget))
        elif self._pages:  # without subshells, a request for the panel waits until the running cell ends
            outputs.append({"text/html": meters.markup})
        return outputs

    def close(self) -> None:
        manager = self._notebook.shell.kernel.comm_manager
        if self.comm_id in manager.comms:
            manager.unregister_comm(self)
        self._send({"unloaded": True})
        if self._panel:
            from ..views.widgets import close

            close(self._panel.widget)
