"""The buttons under a card. The card itself is static HTML."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import ipywidgets as w

from ..model.findings import Finding
from ..model.fixes import Outcome
from . import html
from .controls import Actions, Answer, Button, Then, close, fill, root, row, unheard_note

__all__ = ["Actions", "Buttons", "close"]


class Buttons:
    """The buttons for one finding. Nothing is installed and no kernel is restarted without a second click.

    That second button comes after the first and does not replace it, so the keyboard keeps its place, and a double
    click confirms nothing.
    """

    def __init__(self, finding: Finding, actions: Actions, labelled: bool = False) -> None:
        self._actions, self._labelled, self._finding = actions, labelled, finding
        self._row, self._answer = row(), Answer(actions)
        self._box = w.Checkbox(description="Remember for this environment", indent=False, layout={"width": "auto"})
        self._spares = w.VBox(layout={"display": "none"})  # keeps the box, and its tick, while it is not on offer
        self._is_installing = False  # whether the last click was the second of an install
        self.widget = root([self._row, self._answer.widget, self._spares], actions)
        self._offer()

    def update(self, finding: Finding) -> None:
        changed, self._finding = finding.automatic != self._finding.automatic, finding
        if not changed:
            return
        self.forget_result()
        if self._is_installing:
            self._answer.withdraw("The install that you agreed to is no longer the right one.")
        self._offer()

    def forget_result(self) -> None:
        self._answer.forget_result()

    def _offer(self) -> None:
        fix = self._finding.automatic
        if fix is None:
            self._show([])
            return
        label = [w.HTML(html.page(html.escape(fix.title)))] if self._labelled else []
        if fix.installs:
            words = "Find a cure…" if fix.searches else "Install…"
            self._show([self._first_button(words, self._plan_install, fix.title), *label])
        elif fix.late:
            self._show([self._first_button("Remember and restart", self._ask_restart, fix.title), *label])
        else:
            self._show([self._first_button("Fix now", self._fix_now, fix.title), *label, self._box])

    def _show(self, offer: Sequence[Any]) -> None:
        self._spares.children = [] if self._box in offer else [self._box]
        fill(self._row, [*offer, unheard_note()] if offer else [], spare=self._box)

    def _first_button(self, words: str, handler: Callable[[], None], tooltip: str) -> Button:
        """What it leads to is worked out afresh, so a click that comes after a change of the offer is safe to take."""

        def unless_pending() -> None:
            if not self._answer.is_pending:
                handler()

        style = "" if self._finding.quiet else "primary"
        return Button(words, unless_pending, self._actions, style, tooltip, lambda: not self._answer.is_closed)

    def _run(self, then: Then, remember: bool = False, install: bool = False) -> None:
        self._is_installing = install
        self._actions.fix(self._finding.id, self._answer, then, remember, install)

    def _fix_now(self) -> None:
        self._run(self._answer.tell, remember=self._box.value)

    def _plan_install(self) -> None:
        self._run(self._ask_install)

    def _ask_install(self, outcomes: Sequence[Outcome]) -> None:
        if all(outcome.status in ("planned", "paused") for outcome in outcomes):
            plan = "\n".join(line for outcome in outcomes for line in (outcome.result, *outcome.warnings))
            # A variable or an import order that comes with an install is of no use unless later kernels get it.
            remember = any(outcome.fix is None or outcome.fix.tried for outcome in outcomes)
            self._answer.ask(html.prose(plan), "Install", lambda: self._run(self._answer.tell, remember, install=True))
        else:
            self._answer.tell(outcomes)

    def _ask_restart(self) -> None:
        question = "It is too late to fix this kernel. Restart it with the fix? <b>All variables will be lost.</b>"
        self._answer.ask(question, "Restart", lambda: self._run(self._restart, remember=True))

    def _restart(self, outcomes: Sequence[Outcome]) -> None:
        if not all(outcome.status == "restart" for outcome in outcomes):
            self._answer.tell(outcomes)
            return
        self._show([])
        if self._actions.restart(self._finding.id):
            self._answer.say("Remembered. Restarting…")
        else:
            self._answer.say(f"Remembered. Now restart the kernel. {html.restart_button()}")
