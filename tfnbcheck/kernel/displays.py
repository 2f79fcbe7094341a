"""Outputs that can be changed later."""

from __future__ import annotations

import os
from typing import Any, Sequence

from ..views import html, redact
from .cell import Cell
from .settings import Settings

PROTOCOL = 2  # of the lab extension, which is installed with the server, and so may come from another release
# An extension of another protocol does not know this type, and leaves the output to ipywidgets.
MIRROR = f"application/vnd.tfnbcheck.view.v{PROTOCOL}+json"


def bundle(markup: str, plain: str) -> dict[str, Any]:
    """Static HTML with a text twin, so that it survives saving, export and front ends without widgets."""
    return {"text/html": html.page(markup), "text/plain": redact.own(plain)}


def widget_bundle(widget: Any) -> dict[str, Any]:
    """Where there are no widgets, this shows nothing: the output before it has said all that matters."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    mirror = {MIRROR: {"view": widget.model_id}} if widget.has_mirror else {}
    return {"application/vnd.jupyter.widget-view+json": view, **mirror, "text/plain": ""}


def is_live(cell: Cell, settings: Settings) -> bool:
    return not cell.in_terminal and (cell.attended if settings.widgets == "auto" else settings.widgets == "always")


class Display:
    """One output of a cell. Used by the screen's thread."""

    def __init__(self, cell: Cell, key: str = "") -> None:
        self.cell, self._key = cell, key
        self.content: dict[str, Any] | None = None
        self._name = os.urandom(4).hex()  # a reloaded page has forgotten the key; by this the lab extension finds it

    def _metadata(self, evidence: Sequence[str]) -> dict[str, Any]:
        own: dict[str, Any] = {"name": self._name}
        if evidence:  # `explain` finds it there in the saved notebook
            own["evidence"] = [redact.outside(text) for text in evidence]
        return {"tfnbcheck": own}

    def add(self, content: dict[str, Any], cell: Cell, evidence: Sequence[str] = ()) -> None:
        self._key, self.content = cell.show(content, self._metadata(evidence)), content

    def put(self, content: dict[str, Any], running: Cell, evidence: Sequence[str] = ()) -> None:
        if content == self.content or (running.in_terminal and self.content and evidence):
            return
        if self._key:  # an update has to be sent as part of the running cell, or nbconvert drops it
            running.show(content, self._metadata(evidence), self._key)
            self.content = content
        elif content:
            self.add(content, self.cell, evidence)

    def is_cleared_by(self, cell: Cell) -> bool:
        """Running a cell again clears its outputs."""
        return cell is not self.cell and cell.identity is not None and cell.identity == self.cell.identity
