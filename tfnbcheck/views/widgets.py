"""What is live: a finding's buttons, and the panel's meters and tabs. Findings themselves are static HTML."""

from __future__ import annotations

from collections import deque
from typing import Any, Callable, NamedTuple, Sequence

import ipywidgets as w

from ..model import Finding, Outcome, Report
from . import html, markdown, summary

LOG_LINES = 300  # shown at once; the search covers the whole log
# JupyterLab and Notebook 7 run the command. Elsewhere the button would be dead, so there it does not show.
_RESTART = (
    "<style>body:not(.jp-ThemedContainer,[data-jp-theme-name]) [data-commandlinker-command]{display:none}</style>"
    '<button type="button" data-commandlinker-command="kernelmenu:restart">Restart the kernel…</button>'
)


class Actions(NamedTuple):
    fix: Callable[..., Sequence[Outcome]]  # (cause, *, remember, install, progress)
    restart: Callable[[str], bool]  # False if the front end has to be asked by the user
    undo: Callable[[str], Sequence[Outcome]]
    applied: Callable[[], dict[str, str]]  # cause to description, for applied and remembered fixes
    log: Callable[[], str]


def _button(label: str, action: Callable[[], object], style: str = "", tooltip: str = "") -> Any:
    button = w.Button(description=label, button_style=style, tooltip=tooltip or label, layout={"width": "auto"})
    button.on_click(lambda _: action())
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

    def _ask(self, question: str, label: str, action: Callable[[], object]) -> None:
        self._say(question)
        _fill(self._question, [_button(label, action, "warning"), _button("Cancel", self._cancel)])

    def _cancel(self) -> None:
        self._say("")
        _fill(self._question, [])

    def _run(self, **options: bool) -> Sequence[Outcome]:
        lines: deque[str] = deque(maxlen=8)

        def progress(line: str) -> None:
            lines.append(line)
            self._say(html.pre(lines))

        _fill(self._question, [])
        self._say("Working… (a running cell goes first)")
        outcomes = self._actions.fix(self._finding.id, progress=progress, **options)
        self._say(html.outcomes(outcomes))
        return outcomes

    def _preview(self) -> None:
        outcomes = self._run()
        if [outcome.status for outcome in outcomes] == ["planned"]:
            self._ask(html.prose(outcomes[0].message.rpartition("\n")[0]), "Install", lambda: self._run(install=True))

    def _ask_restart(self) -> None:
        question = "It is too late to fix this kernel. Restart it with the fix? <b>All variables will be lost.</b>"
        self._ask(question, "Restart", self._restart)

    def _restart(self) -> None:
        if all(outcome.status == "restart" for outcome in self._run(remember=True)):
            _fill(self._row, [])
            restarting = self._actions.restart(self._finding.id)
            self._say("Remembered. " + ("Restarting…" if restarting else f"Now restart the kernel. {_RESTART}"))


class Panel:
    """All of the panel but its overview. `views` is the front end's count, or None until it has given one."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self.views: int | None = None
        self._buttons: dict[str, Buttons] = {}
        self._fixes: dict[str, str] | None = None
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
        # The tabs of ipywidgets 7 cannot be reached by keyboard; these are ordinary buttons.
        self._pages = pages
        self._tabs = w.ToggleButtons(options=list(pages), style={"button_width": "auto"}).add_class("tfnb-tabs")
        self._tabs.observe(lambda _: self._turn(), "index")
        self.widget = _column(
            [self._offers, self._meters, _row([self._tabs, self._copy]), *pages.values()], _view_count=0
        )
        self.widget.observe(lambda change: setattr(self, "views", change["new"] or 0), "_view_count")
        self._turn()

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
        self._copy.value = html.page(html.copyable(markdown.report(report), "Copy report", hidden=True))
        if (fixes := self._actions.applied()) != self._fixes:
            self._fixes = fixes
            rows = [self._applied_row(cause, words) for cause, words in fixes.items()]
            _fill(self._applied, rows or [w.HTML(html.page("No fix has been applied or remembered."))])
        self._show_log()

    def show_meters(self, markup: str) -> None:
        self._meters.value = markup

    def _applied_row(self, cause: str, words: str) -> Any:
        def undo() -> None:
            self._undone.value = html.page(f'<div role="status">{html.outcomes(self._actions.undo(cause))}</div>')

        return _row([_button("Undo", undo, tooltip=f"Undo: {words}"), w.HTML(html.page(html.prose(words)))])

    def _show_log(self) -> None:
        if self._tabs.value != "Log":
            return
        wanted = self._search.value.lower()
        lines = [line for line in self._actions.log().splitlines() if wanted in line.lower()]
        count = f"The last {LOG_LINES} of " * (len(lines) > LOG_LINES) + summary.plural(len(lines), "line")
        shown = html.pre(line[:500] for line in lines[-LOG_LINES:]) if lines else ""
        self._log.value = html.page(f'<div class="tfnb-dim" role="status">{count}</div>{shown}')
