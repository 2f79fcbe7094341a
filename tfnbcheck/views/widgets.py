"""What is live: a finding's buttons, and the panel's meters and tabs. Findings themselves are static HTML."""

from __future__ import annotations

from collections import deque
from typing import Any, Callable, NamedTuple, Sequence

import ipywidgets as w

from ..model import Finding, Gpu, Outcome, Report
from . import html, markdown

HISTORY = 60  # samples
LOG_LINES = 300  # shown at once; the search covers the whole log
_RESTART = '<button type="button" data-commandlinker-command="kernelmenu:restart">Restart the kernel</button>'


class Actions(NamedTuple):
    fix: Callable[..., Sequence[Outcome]]  # (cause, *, remember, install, progress)
    restart: Callable[[], bool]  # False if the front end has to be asked by the user
    undo: Callable[[str], Sequence[Outcome]]
    applied: Callable[[], dict[str, str]]  # cause to description, for applied and remembered fixes
    log: Callable[[], str]


def _button(label: str, action: Callable[[], object], style: str = "", tooltip: str = "") -> Any:
    button = w.Button(description=label, button_style=style, tooltip=tooltip or label, layout={"width": "auto"})
    button.on_click(lambda _: action())
    return button


def _row(children: Sequence[Any] = ()) -> Any:
    return w.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center"})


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
    """The buttons for one finding. Nothing is installed and no kernel is restarted without a second click."""

    def __init__(self, finding: Finding, actions: Actions, labelled: bool = False) -> None:
        self._actions, self._labelled = actions, labelled
        self._status, self._row = w.HTML(), _row()
        self.widget = w.VBox([self._status, self._row])
        self._finding = finding
        self._offer()

    def update(self, finding: Finding) -> None:
        changed, self._finding = finding.automatic != self._finding.automatic, finding
        if changed:
            self._offer()

    def _say(self, body: str) -> None:
        self._status.value = html.page(f'<div role="status">{body}</div>', "card") if body else ""

    def _offer(self) -> None:
        fix = self._finding.automatic
        if fix is None:
            return _fill(self._row, [])
        style = "" if self._finding.quiet else "primary"
        label = [w.HTML(html.page(html.escape(fix.title)))] if self._labelled else []
        if fix.install:
            return _fill(self._row, [_button("Install…", self._preview, style, fix.title), *label])
        if fix.when == "restart":
            return _fill(self._row, [_button("Remember and restart", self._ask_restart, style, fix.title), *label])
        remember = w.Checkbox(description="Remember for this environment", indent=False, layout={"width": "auto"})
        button = _button("Fix now", lambda: self._run(remember=remember.value), style, fix.title)
        return _fill(self._row, [button, *label, remember])

    def _confirm(self, label: str, action: Callable[[], object]) -> None:
        _fill(self._row, [_button(label, action, "warning"), _button("Cancel", self._cancel)])

    def _cancel(self) -> None:
        self._say("")
        self._offer()

    def _run(self, **options: bool) -> Sequence[Outcome]:
        for child in self._row.children:
            child.disabled = True
        lines: deque[str] = deque(maxlen=8)

        def progress(line: str) -> None:
            lines.append(line)
            self._say(html.pre(lines))

        self._say("Working…")
        outcomes = self._actions.fix(self._finding.id, progress=progress, **options)
        if self.widget.comm is not None:  # a fix that works retires its buttons
            self._say(html.outcomes(outcomes))
            self._offer()
        return outcomes

    def _preview(self) -> None:
        outcomes = self._run()
        if [outcome.status for outcome in outcomes] == ["planned"]:
            self._say(html.prose(outcomes[0].message.rpartition("\n")[0]))
            self._confirm("Install", lambda: self._run(install=True))

    def _ask_restart(self) -> None:
        self._say("It is too late to fix this kernel. Restart it with the fix? <b>All variables will be lost.</b>")
        self._confirm("Restart", self._restart)

    def _restart(self) -> None:
        outcomes = self._run(remember=True)
        if all(outcome.status == "restart" for outcome in outcomes):
            _fill(self._row, [])
            restarting = self._actions.restart()
            self._say("Remembered. " + ("Restarting…" if restarting else f"Now choose Kernel &gt; Restart. {_RESTART}"))


class Panel:
    def __init__(self, actions: Actions, on_views: Callable[[int], None]) -> None:
        self._actions = actions
        self._buttons: dict[str, Buttons] = {}
        self._history: deque[tuple[Gpu, ...]] = deque(maxlen=HISTORY)
        self._offers, self._applied = w.VBox(), w.VBox()
        self._meters, self._libraries, self._variables, self._log, self._copy, self._undone = (
            w.HTML() for _ in range(6)
        )
        self._search = w.Text(description="Search", placeholder="Part of a line", layout={"width": "auto"})
        self._search.observe(lambda _: self._show_log(), "value")
        pages = {
            "Libraries": self._libraries,
            "Variables": self._variables,
            "Fixes": w.VBox([self._applied, self._undone]),
            "Log": w.VBox([self._search, self._log]),
        }
        self._tabs = w.Tab(list(pages.values()))
        for index, title in enumerate(pages):
            self._tabs.set_title(index, title)
        self._tabs.observe(lambda _: self._show_log(), "selected_index")
        self.widget = w.VBox([self._offers, self._meters, self._tabs, self._copy], _view_count=0)
        self.widget.observe(lambda change: on_views(change["new"] or 0), "_view_count")

    def show(self, report: Report) -> None:
        findings = [finding for finding in report.problems if finding.automatic]
        self._buttons = {one.id: self._buttons.get(one.id) or Buttons(one, self._actions, True) for one in findings}
        for finding in findings:
            self._buttons[finding.id].update(finding)
        _fill(self._offers, [buttons.widget for buttons in self._buttons.values()])
        if report.facts:
            self._libraries.value = html.page(html.libraries(report.facts))
            self._variables.value = html.page(html.variables(report.facts))
            if not self._history:
                self.sample(report.facts.driver.gpus)
        self._copy.value = html.page(
            html.copyable(markdown.report(report), "Copy report", hidden=True), "card", "panel"
        )
        rows = [self._applied_row(cause, words) for cause, words in self._actions.applied().items()]
        _fill(self._applied, rows or [w.HTML(html.page("No fix has been applied or remembered."))])
        self._show_log()

    def sample(self, gpus: tuple[Gpu, ...]) -> None:
        self._history.append(gpus)
        self._meters.value = html.page(html.meters(list(self._history), HISTORY))

    def _applied_row(self, cause: str, words: str) -> Any:
        def undo() -> None:
            self._undone.value = html.page(html.outcomes(self._actions.undo(cause)))

        return _row([_button("Undo", undo, tooltip=f"Undo: {words}"), w.HTML(html.page(html.prose(words)))])

    def _show_log(self) -> None:
        if self._tabs.selected_index != 3:
            return
        wanted = self._search.value.lower()
        lines = [line[:500] for line in self._actions.log().splitlines() if wanted in line.lower()]
        count = f"The last {LOG_LINES} of {len(lines):,} lines" if len(lines) > LOG_LINES else f"Lines: {len(lines)}"
        self._log.value = html.page(f'<div class="tfnb-dim" role="status">{count}</div>{html.pre(lines[-LOG_LINES:])}')
