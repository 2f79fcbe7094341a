"""What is live: a finding's buttons, and the panel's meters and tabs. Findings themselves are static HTML.

One thread makes and changes every widget. A click arrives on another, and `Actions.handle` passes it over.
"""

from __future__ import annotations

from collections import deque
from typing import Any, Callable, Protocol, Sequence

import ipywidgets as w

from ..model.findings import Finding, Report
from ..model.fixes import Outcome
from . import html, summary

LOG_LINES = 300  # shown at once; the search covers the whole log
# The kernel handles no other click while it works, so this is the toolbar's stop button by another name.
_CANCEL = html.command_button("Cancel", "kernelmenu:interrupt")

Then = Callable[[Sequence[Outcome]], None]


class Actions(Protocol):
    """What the widgets ask of the kernel. A fix or an undo is done later, between cells, and `then` gets its result."""

    def handle(self, handler: Callable[[], None]) -> None:
        """Run a click's handler on the widgets' thread."""

    def fix(
        self, cause: str, then: Then, progress: Callable[[str], None], remember: bool = False, install: bool = False
    ) -> None: ...

    def undo(self, cause: str, then: Then) -> None: ...

    def restart(self, cause: str) -> bool:
        """False if the user has to ask the front end for it."""

    def applied(self) -> dict[str, str]:
        """A description for each cause whose fix is applied or remembered."""

    def log(self) -> str: ...

    def bug_report(self, report: Report) -> str: ...


def _button(label: str, handler: Callable[[], None], actions: Actions, style: str = "", tooltip: str = "") -> Any:
    button = w.Button(description=label, button_style=style, tooltip=tooltip or label, layout={"width": "auto"})
    button.on_click(lambda _: actions.handle(handler))
    return button


def _row(children: Sequence[Any] = ()) -> Any:
    return w.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center"})


def _column(children: Sequence[Any], **traits: Any) -> Any:
    style = w.HTML(f"<style>{html.sheet('widgets')}</style>", layout={"display": "none"})
    return w.VBox([style, *children], **traits).add_class("tfnb-live")


def close(widget: Any) -> None:
    """Close a widget and all that it holds, or their models stay in the kernel and the page."""
    for part in (*getattr(widget, "children", ()), getattr(widget, "layout", None), getattr(widget, "style", None)):
        if part is not None:
            close(part)
    widget.close()


def _fill(box: Any, children: Sequence[Any]) -> None:
    old, box.children = box.children, children
    for child in old:
        if child not in children:
            close(child)


class Buttons:
    """The buttons for one finding. Nothing is installed and no kernel is restarted without a second click.

    That second button comes after the first and does not replace it, so the keyboard keeps its place, and a double
    click confirms nothing.
    """

    def __init__(self, finding: Finding, actions: Actions, labelled: bool = False) -> None:
        self._actions, self._labelled, self._finding = actions, labelled, finding
        self._row, self._status, self._question = _row(), w.HTML(), _row()
        self.widget = _column([self._row, self._status, self._question])
        self._offer()

    def update(self, finding: Finding) -> None:
        changed, self._finding = finding.automatic != self._finding.automatic, finding
        if changed:
            self._cancel()
            self._offer()

    def _say(self, body: str) -> None:
        self._status.value = html.page(f'<div role="status">{body}</div>') if body else ""

    def _offer(self) -> None:
        fix = self._finding.automatic
        if fix is None:
            _fill(self._row, [])
            return
        style = "" if self._finding.quiet else "primary"
        label = [w.HTML(html.page(html.escape(fix.title)))] if self._labelled else []

        def button(words: str, handler: Callable[[], None]) -> Any:
            return _button(words, handler, self._actions, style, fix.title)

        if fix.installs:
            _fill(
                self._row,
                [button("Find a cure…" if fix.searches else "Install…", lambda: self._run(self._ask_install)), *label],
            )
        elif fix.late:
            _fill(self._row, [button("Remember and restart", self._ask_restart), *label])
        else:
            box = w.Checkbox(description="Remember for this environment", indent=False, layout={"width": "auto"})
            _fill(self._row, [button("Fix now", lambda: self._run(self._tell, remember=box.value)), *label, box])

    def _ask(self, question: str, label: str, handler: Callable[[], None]) -> None:
        self._say(question)
        confirm = _button(label, handler, self._actions, "warning")
        _fill(self._question, [confirm, _button("Cancel", self._cancel, self._actions)])

    def _cancel(self) -> None:
        self._say("")
        _fill(self._question, [])

    def _run(self, then: Then, remember: bool = False, install: bool = False) -> None:
        lines: deque[str] = deque(maxlen=8)

        def progress(line: str) -> None:
            lines.append(line)
            self._say(html.quote(lines) + _CANCEL)

        _fill(self._question, [])
        self._say("Working… (a running cell goes first)")
        self._actions.fix(self._finding.id, then, progress, remember, install)

    def _tell(self, outcomes: Sequence[Outcome]) -> None:
        self._say(html.outcomes(outcomes))

    def _ask_install(self, outcomes: Sequence[Outcome]) -> None:
        if all(outcome.status in ("planned", "paused") for outcome in outcomes):
            plan = "\n".join(line for outcome in outcomes for line in (outcome.result, *outcome.warnings))
            # A variable or an import order that comes with an install is of no use unless later kernels get it.
            remember = any(outcome.fix is None or outcome.fix.tried for outcome in outcomes)
            self._ask(html.prose(plan), "Install", lambda: self._run(self._tell, remember, install=True))
        else:
            self._tell(outcomes)

    def _ask_restart(self) -> None:
        question = "It is too late to fix this kernel. Restart it with the fix? <b>All variables will be lost.</b>"
        self._ask(question, "Restart", lambda: self._run(self._restart, remember=True))

    def _restart(self, outcomes: Sequence[Outcome]) -> None:
        if all(outcome.status == "restart" for outcome in outcomes):
            _fill(self._row, [])
            restarting = self._actions.restart(self._finding.id)
            self._say(
                "Remembered. " + ("Restarting…" if restarting else f"Now restart the kernel. {html.restart_button()}")
            )
        else:
            self._tell(outcomes)


class Panel:
    """All of the panel but its overview. `views` is the front end's count, or None until it has given one."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self.views: int | None = None
        self._buttons: dict[str, Buttons] = {}
        self._markup = ""
        self._fixes: dict[str, str] | None = None
        self._offers, self._applied = w.VBox(), w.VBox()
        self._meters, self._libraries, self._variables, self._log, self._copy, self._undone = (
            w.HTML() for _ in range(6)
        )
        self._search = w.Text(description="Search", placeholder="Part of a line", layout={"width": "auto"})
        self._search.observe(lambda _: actions.handle(self._show_log), "value")
        pages = {
            "Libraries": self._libraries,
            "Variables": self._variables,
            "Fixes": w.VBox([self._applied, self._undone]),
            "Log": w.VBox([self._search, self._log]),
        }
        # The tabs of ipywidgets 7 cannot be reached by keyboard; these are ordinary buttons.
        self._pages = pages
        self._tabs = w.ToggleButtons(options=list(pages), style={"button_width": "auto"}).add_class("tfnb-tabs")
        self._tabs.observe(lambda _: actions.handle(self._turn), "index")
        self.widget = _column(
            [self._offers, self._meters, _row([self._tabs, self._copy]), *pages.values()], _view_count=0
        )
        self.widget.observe(lambda change: actions.handle(lambda: self._count_views(change["new"])), "_view_count")
        self._turn()

    def _count_views(self, count: int | None) -> None:
        self.views = count or 0

    def _turn(self) -> None:
        for title, page in self._pages.items():
            page.layout.display = None if title == self._tabs.value else "none"
        self._show_log()

    def show(self, report: Report) -> None:
        findings = [finding for finding in report.problems if finding.automatic]
        self._buttons = {one.id: self._buttons.get(one.id) or Buttons(one, self._actions, True) for one in findings}
        for finding in findings:
            self._buttons[finding.id].update(finding)
        _fill(self._offers, [buttons.widget for buttons in self._buttons.values()])
        if report.facts:
            self._libraries.value = html.page(html.libraries(report.facts))
            self._variables.value = html.page(html.variables(report.facts))
        self._copy.value = html.page(html.copyable(self._actions.bug_report(report), "Copy report", hidden=True))
        if (fixes := self._actions.applied()) != self._fixes:
            self._fixes = fixes
            rows = [self._applied_row(cause, words) for cause, words in fixes.items()]
            _fill(self._applied, rows or [w.HTML(html.page("No fix has been applied or remembered."))])
        self._show_log()

    def show_meters(self, markup: str) -> None:
        if markup is not self._markup:  # it is asked at each tick, and setting a trait takes time
            self._meters.value = self._markup = markup

    def _applied_row(self, cause: str, words: str) -> Any:
        def tell(outcomes: Sequence[Outcome]) -> None:
            self._undone.value = html.page(f'<div role="status">{html.outcomes(outcomes)}</div>')

        button = _button("Undo", lambda: self._actions.undo(cause, tell), self._actions, tooltip=f"Undo: {words}")
        return _row([button, w.HTML(html.page(html.prose(words)))])

    def _show_log(self) -> None:
        if self._tabs.value != "Log":
            return
        wanted = self._search.value.lower()
        lines = [line for line in self._actions.log().splitlines() if wanted in line.lower()]
        count = summary.plural(len(lines), "line")
        if len(lines) > LOG_LINES:
            count = f"The last {LOG_LINES} of {count}"
        shown = html.quote(line[:500] for line in lines[-LOG_LINES:]) if lines else ""
        self._log.value = html.page(f'<div class="tfnb-dim" role="status">{count}</div>{shown}')
