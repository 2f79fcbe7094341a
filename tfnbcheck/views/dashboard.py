"""All of the panel but its overview: the buttons, the meters and the tabs.

Looking needs no answer from the kernel. Every tab is kept up to date, the style sheet shows the chosen one, and the
report is in the page before anyone asks for it.
"""

from __future__ import annotations

import time
from html import escape
from typing import Any, Callable

import ipywidgets as w

from ..model.findings import Report
from ..model.machine import Gpu
from . import html, redact, summary
from .controls import Actions, Answer, Button, fill, root, row, unheard_note
from .widgets import Buttons

LOG_LINES = 300  # shown at once; the search covers the whole log
LOG_COLUMNS = 500
LOG_INTERVAL = 1.0  # seconds between two updates of the log, at least
LOG_SHARE = 0.02  # of the time, at most, goes into those updates
TABS = ("Libraries", "Variables", "Fixes", "Log")
_TAKE_REPORT = "this.previousSibling.textContent=this.closest('.tfnb-live').querySelector('.tfnb-report').textContent"
_COPY_REPORT = (
    f'<pre hidden></pre><button type="button" onclick="{_TAKE_REPORT};{html.COPY}" '
    "onblur=\"this.textContent='Copy report'\">Copy report</button>"
)


def _tab(title: str) -> str:
    """A radio button, which the arrow keys move. JupyterLab would take those keys for itself."""
    checked = " checked" if title == TABS[0] else ""
    return f'<label><input type="radio" name="tab" value="{title}"{checked} data-lm-suppress-shortcuts>{title}</label>'


def _tabs() -> str:
    """The form keeps them apart from those of another panel."""
    return html.page(f'<form role="radiogroup" aria-label="Details">{"".join(map(_tab, TABS))}</form>')


class LogTab:
    """The newest lines that hold the words of the search."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self._search = w.Text(description="Search", placeholder="Part of a line", layout={"width": "auto"})
        self._search.observe(lambda _: actions.handle(self._show), "value")
        self._count, self._lines = w.HTML(), w.HTML().add_class("tfnb-lines")
        self._size: int | None = None
        self._due_at = 0.0
        self.widget = w.VBox([row([self._search, unheard_note()]), self._count, self._lines])

    def follow(self) -> None:
        if self._size != self._actions.log_size() and time.monotonic() >= self._due_at:
            self._show()

    def _show(self) -> None:
        began_at, self._size = time.monotonic(), self._actions.log_size()
        lines = self._actions.log().splitlines()
        if wanted := self._search.value.lower():
            lines = [line for line in lines if wanted in line.lower()]
        count = summary.plural(len(lines), "line")
        if len(lines) > LOG_LINES:
            count = f"The last {LOG_LINES} of {count}"
        shown = redact.outside("\n".join(line[:LOG_COLUMNS] for line in lines[-LOG_LINES:]))
        self._count.value = html.page(f'<div class="tfnb-dim">{count}</div>')
        self._lines.value = html.page(f"<pre>{escape(shown)}</pre>") if lines else ""
        self._due_at = began_at + max(LOG_INTERVAL, (time.monotonic() - began_at) / LOG_SHARE)


class Dashboard:
    """`views` is the count that ipywidgets' front end keeps, or None until it has given one."""

    def __init__(self, actions: Actions, on_undo: Callable[[], None] = lambda: None) -> None:
        self._actions, self._on_undo = actions, on_undo
        self.views: int | None = None
        self._buttons: dict[str, Buttons] = {}
        self._report: Report | None = None
        self._markup = ""
        self._gpus: tuple[Gpu, ...] = ()
        self._fixes: dict[str, str] | None = None
        self._undoing: dict[str, Answer] = {}  # they outlast the rows of their buttons
        self._offers, self._applied, self._undone, self._log = w.VBox(), w.VBox(), w.VBox(), LogTab(actions)
        self._meters, self._libraries, self._variables = w.HTML(), w.HTML(), w.HTML()
        self._bug_report = w.HTML().add_class("tfnb-report")
        pages = [self._libraries, self._variables, w.VBox([self._applied, self._undone]), self._log.widget]
        for title, page in zip(TABS, pages):
            page.add_class(f"tfnb-page-{title}")
        bar = row([w.HTML(_tabs()).add_class("tfnb-tabs"), w.HTML(html.page(_COPY_REPORT))])
        self.widget = root([self._offers, self._meters, bar, *pages, self._bug_report], actions, _view_count=0)
        self.widget.observe(lambda change: actions.handle(lambda: self._count_views(change["new"])), "_view_count")

    def _count_views(self, count: int | None) -> None:
        self.views = count or 0

    def show(self, report: Report) -> None:
        self._report = report
        if (fixes := self._actions.applied()) != self._fixes:
            self._show_fixes(fixes)
        findings = [finding for finding in report.problems if finding.automatic]
        self._buttons = {one.id: self._buttons.get(one.id) or Buttons(one, self._actions, True) for one in findings}
        for finding in findings:
            self._buttons[finding.id].update(finding)
        fill(self._offers, [buttons.widget for buttons in self._buttons.values()])
        if report.facts:
            self._libraries.value = html.page(html.libraries(report.facts))
            self._variables.value = html.page(html.variables(report.facts))
        self._write_report()

    def _show_fixes(self, fixes: dict[str, str]) -> None:
        """An undo takes away the word "Fixed", and a fix the word "Undone", of an earlier click."""
        before, self._fixes = self._fixes or {}, fixes
        for cause in before.keys() - fixes.keys():
            self._on_undo()
            if cause in self._buttons:
                self._buttons[cause].forget_result()
        for cause in (fixes.keys() - before.keys()) & self._undoing.keys():
            self._undoing[cause].forget_result()
        rows = [self._applied_row(cause, words) for cause, words in fixes.items()]
        fill(self._applied, rows or [w.HTML(html.page("No fix has been applied or remembered."))])

    def follow(self, meters: str, gpus: tuple[Gpu, ...]) -> None:
        """Take the latest figures and log lines. It is called at each tick, and setting a trait takes time."""
        if meters is not self._markup:
            self._meters.value = self._markup = meters
        if gpus != self._gpus:
            self._gpus = gpus
            self._write_report()
        self._log.follow()

    def _write_report(self) -> None:
        if self._report:
            # In a `pre`, where MathJax leaves it alone.
            self._bug_report.value = f"<pre>{escape(self._actions.bug_report(self._report, self._gpus))}</pre>"

    def _applied_row(self, cause: str, words: str) -> Any:
        def undo() -> None:
            if cause not in self._undoing or not self._undoing[cause].is_pending:
                self._undoing[cause] = answer = Answer(self._actions)
                fill(self._undone, [one.widget for one in self._undoing.values() if one.is_pending or one is answer])
                self._actions.undo(cause, answer)

        button = Button("Undo", undo, self._actions, tooltip=f"Undo: {words}")
        return row([button, w.HTML(html.page(html.prose(words))), unheard_note()])


class SidePanel:
    """The lab extension's panel: the result of the palette's fix, the overview, and a dashboard."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self._answer, self._overview, self._dashboard = (
            Answer(actions),
            w.HTML(),
            Dashboard(actions, self.forget_result),
        )
        self.widget = root([self._answer.widget, self._overview, self._dashboard.widget], actions)

    def show(self, report: Report) -> None:
        self._overview.value = html.page(html.overview(report))
        self._dashboard.show(report)

    def follow(self, meters: str, gpus: tuple[Gpu, ...]) -> None:
        self._dashboard.follow(meters, gpus)

    def fix_all(self) -> None:
        if not self._answer.is_pending:
            self._actions.fix("", self._answer, self._answer.tell)

    def forget_result(self) -> None:
        self._answer.forget_result()
