"""The cell that output belongs to, held so that any thread can write to it."""

from __future__ import annotations

import contextvars
import os
import threading
import time
from typing import Any

from . import ipython


class Cell:
    """Made as a cell starts, before `%%capture` swaps the streams: native output escapes that in a stock kernel too."""

    def __init__(self, shell: Any, identity: str | None = None, number: int = 0) -> None:
        self.number, self.thread, self.started_at = number, threading.get_ident(), time.monotonic()
        self.has_run_to_report = False  # the screen's thread sets it. The end of any other cell need not wait for that
        self.asks_for_forecast = False  # it has loaded the extension again
        self.identity: str | None = identity or ipython.colab_cell(shell)  # the same each time the cell is run
        kernel = getattr(shell, "kernel", None)  # once, since this runs for every cell and a trait is slow to read
        self.in_terminal, self.attended = kernel is None, ipython.is_attended(kernel)
        self._stream, self._publisher = ipython.stderr_of(kernel), shell.display_pub
        self._context = contextvars.copy_context()  # ipykernel keeps the current cell in context variables
        self._request = ipython.current_request(self._publisher)

    def write(self, text: str) -> None:
        self._context.copy().run(self._stream.write, text)

    def show(
        self,
        data: dict[str, Any],
        metadata: dict[str, Any] | None = None,
        replace: str | None = None,
        transient: dict[str, Any] | None = None,
    ) -> str:
        """Add an output, or replace one in any cell. Returns its id. A terminal gets new text only."""
        key = replace or os.urandom(8).hex()
        if not self.in_terminal:
            options = {"transient": {**(transient or {}), "display_id": key}, "update": replace is not None}
            data = data or {"text/plain": ""}  # nbconvert warns of an output that has no type
            with ipython.addressed_to(self._publisher, self._request):
                self._context.copy().run(self._publisher.publish, data, metadata or {}, **options)
        elif data.get("text/plain"):
            print(data["text/plain"])
        return key
