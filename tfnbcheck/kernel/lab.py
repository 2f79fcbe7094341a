"""The kernel's end of the lab extension. All that it shows is rendered here, and none of this needs the main thread.

News goes out on a comm that is registered but never opened: a front end without the extension rejects an opening with
an error, while it drops a message for a comm that it does not know. The extension learns of tfnbcheck from that news,
or by asking which comms exist, so it never has to run code or open a comm in a kernel that has not loaded it. Only
then does it send requests, which come on the control channel. Every message has `tfnbcheck: PROTOCOL`.

To every page: `status`, `parts` (see views/mirror.py; None for one that has gone), `waiting` (whether a click does),
`pages` (the roll call), `notice` and `unloaded`. To the page that `to` names: `heard` (its click), `restart`, `copy`.
From a page: `shown` and `watched` (views), `has_news` (it has missed none), `gone`, `click` (a part) with `label`,
`enter` (a part) with `value`, `fix` and `report`.
"""

from __future__ import annotations

import os
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..model.findings import Report
from ..state import STATE
from ..views import charts, summary
from . import ipython
from .cell import Cell
from .clicks import Clicks
from .displays import PROTOCOL
from .meters import Meters, busy_time
from .notebook import Notebook
from .pages import Pages

if TYPE_CHECKING:
    from ..views.dashboard import SidePanel

REQUEST = "tfnbcheck_request"  # the type of a page's message
SIDE = "side"  # the side panel's name as a view. An output's is the id of its widget
LONG_CELL = 1.0  # seconds that a cell runs before the status bar follows the GPU's memory
COPY_PATIENCE = 1.5  # seconds for which a report waits for fresh figures. A page may copy only just after a click


class Lab:
    """An observer of the presenter, and as much of a comm as ipykernel's comm manager uses.

    Messages arrive on any thread, and are passed to the screen's, which does all the rest.
    """

    target_name = "tfnbcheck"
    part = "link to JupyterLab"

    def __init__(self, notebook: Notebook, clicks: Clicks, pages: Pages) -> None:
        self._notebook, self._clicks, self._pages = notebook, clicks, pages
        self.comm_id = os.urandom(16).hex()
        self._copying: dict[str, float] = {}  # the pages that wait for the report, and since when
        self._report: Report | None = None
        self._side: SidePanel | None = None
        self._sent: dict[str, object] = {}
        self._sent_parts: dict[str, str] = {}
        self._changed_at = 0.0  # figures from before then will not do
        self._listening = ExitStack()
        self._listening.enter_context(ipython.listening_on_control(notebook.shell, REQUEST, self.handle_msg))
        notebook.shell.kernel.comm_manager.register_comm(self)

    def _send(self, data: dict[str, Any]) -> None:
        ipython.send_on_comm(self._notebook.shell, self.comm_id, {"tfnbcheck": PROTOCOL, **data})

    def handle_msg(self, message: dict[str, Any]) -> None:
        page, data = message["header"]["session"], message["content"].get("data")
        if isinstance(data, dict):
            self._clicks.handle_for(page, lambda: self._receive(page, data))

    def handle_close(self, _: object) -> None:
        """The extension never closes it; ipykernel requires the method."""

    def _receive(self, page: str, data: dict[str, Any]) -> None:
        if not data.get("has_news"):
            self._sent, self._sent_parts = {}, {}
        if data.get("tfnbcheck") != PROTOCOL:
            return
        self._pages.hear(page, data)
        if self._side and SIDE not in self._pages.shown:
            self._side.forget_result()
        if "click" in data or "enter" in data:
            self._operate(page, data)
        if data.get("fix"):
            self._side_panel().fix_all()
        if data.get("report"):
            self._copying[page] = self._changed_at = time.monotonic()

    def _operate(self, page: str, data: dict[str, Any]) -> None:
        from ..views import mirror

        roots = list(self._clicks.roots.values())
        if "enter" in data:
            mirror.enter(data["enter"], data.get("value"), roots)
        elif not mirror.click(data["click"], roots):
            self._clicks.refuse(str(data.get("label")))
        self._send({"to": page, "heard": True})

    def _side_panel(self) -> SidePanel:
        if self._side is None:
            from ..views.dashboard import SidePanel

            self._side = SidePanel(self._clicks)
            if self._report:
                self._side.show(self._report)
        return self._side

    def restart(self, page: str) -> None:
        self._send({"to": page, "restart": True})

    def announce(self, words: str) -> None:
        self._send({"notice": words})

    def show(self, report: Report, cell: Cell | None) -> None:
        if report.facts:
            if self._report is None or report.facts is not self._report.facts:
                self._changed_at = time.monotonic()
            self._report = report
            if self._side:
                self._side.show(report)

    def wants_figures(self, meters: Meters) -> bool:
        """While the panel is in view or a long cell runs, and once after that or a change."""
        now = time.monotonic()
        if busy_time(self._notebook.activity) > LONG_CELL:
            self._changed_at = now
        in_view = self._pages.watch(SIDE, self._notebook.activity.idle_time)
        return in_view or (bool(self._pages) and meters.heard_at < self._changed_at)

    def tick(self, meters: Meters) -> None:
        if (report := self._report) is None:
            return
        if SIDE in self._pages.shown:
            self._side_panel().follow(meters.markup, meters.gpus)
        self._send_reports(report, meters)
        current = {"status": self._status(report, meters), "waiting": self._clicks.is_any_waiting}
        news: dict[str, object] = {name: now for name, now in current.items() if self._sent.get(name, ...) != now}
        self._sent.update(news)
        if parts := self._changed_parts():
            news["parts"] = parts
        is_busy = busy_time(self._notebook.activity) > LONG_CELL or STATE.snapshot.changing
        if is_busy and (present := self._pages.call_roll()) is not None:
            news["pages"] = present
        if news:
            self._send(news)

    def _send_reports(self, report: Report, meters: Meters) -> None:
        for page, asked_at in list(self._copying.items()):
            if meters.heard_at > asked_at or not meters.gpus or time.monotonic() - asked_at > COPY_PATIENCE:
                del self._copying[page]
                self._send({"to": page, "copy": self._clicks.bug_report(report, meters.gpus)})

    def _status(self, report: Report, meters: Meters) -> dict[str, object] | None:
        if not self._notebook.wants_forecast(report.facts):
            return None
        headline = summary.headline(report)
        # The driver's figure is for a whole card, of which a MIG instance is only a slice.
        own = tuple(gpu for gpu in meters.gpus if gpu.index in (meters.own or ()) and gpu.mig_instances is None)
        has_figure = any(gpu.memory_total for gpu in own)
        return {
            "framework": report.framework,
            "state": headline.state,
            "mark": summary.MARKS[headline.state],
            "text": summary.brief(report, own),
            "read_at": meters.read_at if has_figure and meters.is_old else None,
            "title": ". ".join(filter(None, [headline.text, charts.share(meters.gpus, meters.own)])),
        }

    def _changed_parts(self) -> dict[str, str | None]:
        roots = {**self._clicks.roots, SIDE: self._side and self._side.widget}
        parts: dict[str, str] = {}
        for view in self._pages.shown:
            if roots.get(view) is not None:
                from ..views import mirror

                parts.update(mirror.parts(view, roots[view]))
        sent, self._sent_parts = self._sent_parts, parts
        return {name: parts.get(name) for name in {*sent, *parts} if sent.get(name) != parts.get(name)}

    def close(self) -> None:
        self._listening.close()
        manager = self._notebook.shell.kernel.comm_manager
        if self.comm_id in manager.comms:
            manager.unregister_comm(self)
        self._send({"unloaded": True})
        if self._side:
            from ..views.controls import close

            close(self._side.widget)
