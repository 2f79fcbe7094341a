"""Notices that code has hidden GPUs from the framework, and finds the line."""

from __future__ import annotations

import re
from typing import Callable, Iterable

from ..frameworks.runs.backends import WITHOUT_KERAS
from ..model.events import GpusChosen
from ..model.runs import Place
from ..state import STATE


def note(cell: int | None = None, cells: Callable[[], Iterable[tuple[int, str]]] = tuple, file: str = "") -> None:
    """`cell` has been running since the last call. `cells` gives the number and source of each, the latest first.

    A script is one cell with the number 0, and `file` is its name.
    """
    visible, known = WITHOUT_KERAS.visible(), STATE.snapshot.visible
    if (visible and visible.gpus) == (known and known.gpus):
        return
    if visible:
        visible = visible._replace(place=Place(cell))
        call = re.compile(rf"(?m)^[^#\n]*\b{visible.call}\b")
        for number, source in cells():
            if found := call.search(source):
                line = source.count("\n", 0, found.start()) + 1
                visible = visible._replace(place=Place(number, file, line), is_in_notebook=True)
                break
    STATE.post(GpusChosen(visible))
