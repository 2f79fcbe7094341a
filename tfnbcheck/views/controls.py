"""The small parts that the buttons and the panel are made of, and what they ask of the kernel.

One thread makes and changes every widget. A click arrives on another, and `Actions.handle` passes it over.
"""

from __future__ import annotations

from collections import deque
from typing import Any, Callable, Protocol, Sequence

import ipywidgets as w

from ..model.findings import Report
from ..model.fixes import Outcome
from ..model.machine import Gpu
from . import html

# The kernel handles no other click while it works, so this is the toolbar's stop button by another name.
_CANCEL = html.command_button("Cancel", "kernelmenu:interrupt")
# For a click that the kernel has not heard yet. The style sheet shows it.
_UNHEARD = "The kernel is busy. A click waits until it is free."
BUSY = "tfnb-busy"  # the class of a root whose clicks the kernel cannot hear just now

Then = Callable[[Sequence[Outcome]], None]


class Actions(Protocol):
    """A fix or an undo is done later, between cells. `answer` shows how far it is, and `then` gets its result."""

    def handle(self, handler: Callable[[], None]) -> None:
        """Run a click's handler on the widgets' thread."""

    def fix(self, cause: str, answer: Answer, then: Then, remember: bool = False, install: bool = False) -> None: ...

    def undo(self, cause: str, answer: Answer) -> None: ...

    def restart(self, cause: str) -> bool:
        """False if the user has to ask the front end for it."""

    def adopt(self, root: Any) -> None:
        """Take note of a widget that may be shown as an output."""

    def retire(self, close: Callable[[], None]) -> None:
        """Close a button once no click on it can still be on its way."""

    def refuse(self, label: str) -> None:
        """Tell the user that a click came too late for its button."""

    def applied(self) -> dict[str, str]:
        """A description for each cause whose fix is applied or remembered."""

    def log(self) -> str: ...

    def log_size(self) -> int:
        """It grows with each new line."""

    def bug_report(self, report: Report, gpus: tuple[Gpu, ...]) -> str:
        """With these figures in place of the report's own."""


class Button(w.Button):  # type: ignore[misc]
    """A click waits behind a running cell, and that cell may take the button away. So it goes on listening a while.

    Such a click is refused in words, unless `outlasts` says that the handler can still answer it.
    """

    def __init__(
        self,
        label: str,
        handler: Callable[[], None],
        actions: Actions,
        style: str = "",
        tooltip: str = "",
        outlasts: Callable[[], bool] = lambda: False,
    ) -> None:
        self._label, self._handler, self._actions, self._outlasts = label, handler, actions, outlasts
        self._is_retired = False
        super().__init__(description=label, button_style=style, tooltip=tooltip or label, layout={"width": "auto"})
        self.on_click(lambda _: actions.handle(self._take_click))

    def _take_click(self) -> None:
        if self._is_retired:
            self.close()
        if self._is_retired and not self._outlasts():
            self._actions.refuse(self._label)
        else:
            self._handler()

    def retire(self) -> None:
        self._is_retired, self.description = True, ""
        self._actions.retire(self.close)


def row(children: Sequence[Any] = ()) -> Any:
    return w.HBox(children).add_class("tfnb-row")


def unheard_note() -> Any:
    """It goes in a row of buttons."""
    return w.HTML(html.page(_UNHEARD)).add_class("tfnb-unheard")


def root(children: Sequence[Any], actions: Actions, **traits: Any) -> Any:
    style = w.HTML(f"<style>{html.sheet('widgets')}</style>", layout={"display": "none"})
    widget = w.VBox([style, *children], **traits).add_class("tfnb-live")
    actions.adopt(widget)
    return widget


def show_busy(widget: Any, is_busy: bool) -> None:
    """Have a root say, or no longer say, that a click would wait."""
    if is_busy != (BUSY in widget._dom_classes):
        (widget.add_class if is_busy else widget.remove_class)(BUSY)


def close(widget: Any) -> None:
    """Close a widget and all that it holds, or their models stay in the kernel and the page."""
    for part in (*getattr(widget, "children", ()), getattr(widget, "layout", None), getattr(widget, "style", None)):
        if part is not None:
            close(part)
    if isinstance(widget, Button):
        widget.retire()
    else:
        widget.close()


def fill(box: Any, children: Sequence[Any], spare: Any = None) -> None:
    """What leaves the box is closed, but for `spare`."""
    old, box.children = box.children, children
    for child in old:
        if child not in children and child is not spare:
            close(child)


class Answer:
    """The place under a button for what comes of a click: the wait, the work, a question or the result."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self._words, self._choices = w.HTML().add_class("tfnb-answer"), row()
        self._progress: deque[str] = deque(maxlen=8)
        self._withdraw: Callable[[], bool] | None = None
        self.widget = w.VBox([self._words, self._choices])
        self.is_pending = False  # a click waits, or is being carried out

    @property
    def is_closed(self) -> bool:
        return self.widget.comm is None

    def say(self, body: str, choices: Sequence[Any] = ()) -> None:
        self._words.value = html.page(f'<div role="status">{body}</div>') if body else ""
        fill(self._choices, [*choices, unheard_note()] if choices else [])

    def ask(self, question: str, label: str, handler: Callable[[], None]) -> None:
        cancel = Button("Cancel", lambda: self.say(""), self._actions)
        self.say(question, [Button(label, handler, self._actions, "warning"), cancel])

    def tell(self, outcomes: Sequence[Outcome]) -> None:
        self.say(html.outcomes(outcomes))

    def forget_result(self) -> None:
        if not self.is_pending:
            self.say("")

    def wait(self, withdraw: Callable[[], bool]) -> None:
        """`withdraw` takes the click back, and says whether that was still possible."""
        self.is_pending, self._withdraw = True, withdraw
        cancel = Button("Cancel", lambda: self.withdraw("Cancelled."), self._actions)
        self.say("<b>Waiting for the running cell to end.</b> Nothing is changed until then.", [cancel])

    def withdraw(self, reason: str) -> None:
        if self._withdraw and self._withdraw():
            self.is_pending, self._withdraw = False, None
            self.say(f"{reason} Nothing was changed.")

    def begin(self) -> None:
        self.is_pending, self._withdraw = True, None
        self._progress.clear()
        self.say("Working…")

    def progress(self, line: str) -> None:
        self._progress.append(line)
        self.say(html.quote(self._progress) + _CANCEL)

    def end(self) -> None:
        self.is_pending = False
