"""The kernel's end of the lab extension. All that it shows is rendered here.

The comm is registered but never opened: a front end without the extension rejects an opening with an error, while it
drops a message for a comm that it does not know. The extension learns the id from those messages, or by asking which
comms exist, so it never has to run code or open a comm in a kernel that has not loaded tfnbcheck.

To the extension, each with `tfnbcheck: PROTOCOL`: `status`, `outputs` (of the side panel), `unloaded` and, with `to`
naming the page that asked, `restart`, `crash` and `copy`. From it: `panel` (is it in view), `crashed`, `fix`, `report`.
"""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

from ..model import Report
from ..views import html, markdown, summary, text
from .outputs import bundle, widget_bundle
from .panel import ABANDONED, idle_time, overview

if TYPE_CHECKING:
    from ..views.widgets import Panel
    from .cell import Cell
    from .meters import Meters
    from .watcher import Watcher

PROTOCOL = 1  # the extension is installed with the server, so it may come from another release
LONG_CELL = 1.0  # seconds that a cell runs before the status bar follows the GPU's memory


class Lab:
    """An observer of the presenter, and as much of a comm as ipykernel's comm manager uses."""

    target_name = "tfnbcheck"

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._kernel = watcher, watcher.shell.kernel
        self.comm_id = os.urandom(16).hex()
        self._pages: dict[str, bool] = {}  # for each that has the extension, whether its side panel is in view
        self._crashed: str | None = None  # the page that waits for the last words
        self._copying: str | None = None  # and the one that waits for the report
        self._report: Report | None = None
        self._overview: dict[str, Any] | None = None
        self._outcomes: list[dict[str, Any]] = []
        self._panel: Panel | None = None
        self._sent: dict[str, object] = {}
        self._changed_at = self._asked_at = self._busy_since = 0.0
        self._kernel.comm_manager.register_comm(self)

    def _send(self, data: dict[str, Any]) -> None:
        content = {"comm_id": self.comm_id, "data": {"tfnbcheck": PROTOCOL, **data}}
        self._kernel.session.send(self._kernel.iopub_socket, "comm_msg", content)

    def handle_msg(self, message: dict[str, Any]) -> None:
        self._watcher.guard(self._receive)(message["header"]["session"], message["content"]["data"])

    def handle_close(self, _: object) -> None:
        """The extension never closes it; ipykernel requires the method."""

    def _receive(self, page: str, data: dict[str, Any]) -> None:
        presenter = self._watcher.presenter
        outcomes = presenter.actions().fix("", progress=lambda _: None) if data.get("fix") else ()
        with presenter.lock:
            self._pages[page], self._sent = bool(data.get("panel")), {}
            self._asked_at = time.monotonic()
            if outcomes or not data.get("panel"):  # they stay until the panel is closed
                self._outcomes = [bundle(html.outcomes(outcomes), text.outcomes(outcomes))] if outcomes else []
            if data.get("crashed"):
                self._crashed = page
            if data.get("report"):
                self._copying = page
        self._watcher.wake()

    def clicking_page(self) -> str | None:
        """The page whose message is being handled, if it has the extension."""
        page = self._watcher.shell.get_parent().get("header", {}).get("session")
        return page if page in self._pages else None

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
        now = time.monotonic()
        if not self._watcher.busy or self._busy_since < self._watcher.active_at:
            self._busy_since = now
        elif now - self._busy_since > LONG_CELL:
            self._changed_at = now
        in_view = any(self._pages.values()) and min(idle_time(self._watcher), now - self._asked_at) < ABANDONED
        return in_view or (bool(self._pages) and meters.heard_at < self._changed_at)

    def tick(self, meters: Meters) -> None:
        if (report := self._report) is None:
            return
        if self._crashed:
            page, self._crashed = self._crashed, None
            if notice := self._watcher.presenter.last_words(report):
                self._send({"to": page, "crash": notice})
        if self._copying:
            page, self._copying = self._copying, None
            self._send({"to": page, "copy": markdown.report(report)})
        if self._panel is None and any(self._pages.values()):
            from ..views.widgets import Panel

            self._panel = Panel(self._watcher.presenter.actions())
            self._panel.show(report)
        self._overview = self._overview or overview(report)
        outputs = [*self._outcomes, self._overview]
        if self._panel:
            self._panel.show_meters(meters.markup)
            outputs.append(widget_bundle(self._panel.widget))
        elif self._pages:  # without subshells, a request for the panel waits until the running cell ends
            outputs.append({"text/html": meters.markup})
        state, title = summary.headline(report)
        words = summary.brief(report, meters.gpus)
        status = {"state": state, "mark": summary.MARKS[state], "text": words, "title": title}
        if news := {k: v for k, v in (("status", status), ("outputs", outputs)) if self._sent.get(k) != v}:
            self._sent.update(news)
            self._send(news)

    def close(self) -> None:
        self._watcher.presenter.observers.remove(self)
        if self.comm_id in self._kernel.comm_manager.comms:
            self._kernel.comm_manager.unregister_comm(self)
        self._send({"unloaded": True})
        if self._panel:
            from ..views.widgets import close

            close(self._panel.widget)
