"""Our widgets as plain HTML, for the lab extension.

A reloaded page cannot get a widget back from a busy kernel, and a click on one waits for the cell. So the extension
shows this copy in its place. The copy comes in parts, one for each widget, so that a change leaves the others alone.
"""

from __future__ import annotations

from html import escape
from typing import Any, Iterator

import ipywidgets as w

from .controls import BUSY


def _tree(widget: Any) -> Iterator[Any]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from _tree(child)


def _name(widget: Any) -> str:
    return f"w{widget.model_id}"


def _place(widget: Any) -> str:
    """The element that the widget's own part goes into."""
    classes = " ".join(name for name in widget._dom_classes if name != BUSY)  # a click on the copy is heard
    hidden = " hidden" if widget.layout.display == "none" else ""
    return f'<div data-part="{_name(widget)}" class="{classes}"{hidden}></div>'


def _content(widget: Any) -> str:
    if isinstance(widget, w.Box):
        return "".join(map(_place, widget.children))
    if isinstance(widget, w.HTML):
        return str(widget.value)
    label = escape(widget.description)
    if isinstance(widget, w.Button):
        attributes = f'data-click="{widget.button_style}" title="{escape(widget.tooltip)}"'
        return f'<button type="button" {attributes}>{label}</button>'
    if isinstance(widget, w.Checkbox):
        return f'<label><input type="checkbox" data-set{" checked" if widget.value else ""}>{label}</label>'
    attributes = f'value="{escape(widget.value)}" placeholder="{escape(widget.placeholder)}"'
    return f'<label>{label}<input type="text" data-set {attributes}></label>'


def parts(view: str, root: Any) -> dict[str, str]:
    """The markup of each part, by its name. The outermost is called `view`."""
    return {view: _place(root), **{_name(widget): _content(widget) for widget in _tree(root)}}


def _find(name: object, roots: list[Any]) -> Any:
    return next((widget for root in roots for widget in _tree(root) if _name(widget) == name), None)


def click(name: object, roots: list[Any]) -> bool:
    """Whether there is such a button."""
    button = _find(name, roots)
    if isinstance(button, w.Button):
        button.click()
        return True
    return False


def enter(name: object, value: object, roots: list[Any]) -> None:
    """Tick a box, or type in a field."""
    field = _find(name, roots)
    if isinstance(field, (w.Checkbox, w.Text)) and isinstance(value, type(field.value)):
        field.value = value
