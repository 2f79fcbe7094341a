"""The cell that output belongs to, held so that any thread can write to it."""

from __future__ import annotations

import contextvars
import os
import sys
from contextlib import suppress
from typing import Any, TextIO


def real_stderr(shell: Any) -> TextIO:
    """The kernel's own stream, even while `%%capture` or a redirect stands in for it."""
    return getattr(getattr(shell, "kernel", None), "_stderr", None) or sys.stderr


def release_thread(shell: Any) -> None:
    """ipykernel opens a socket for each thread that sends output, and closes it late or, in older releases, never."""
    with suppress(AttributeError):
        shell.kernel.iopub_thread._local.event_pipe.close(linger=1000)


class Cell:
    """Made as a cell starts, before `%%capture` swaps the streams: native output escapes that in a stock kernel too."""

    def __init__(self, shell: Any, identity: str | None = None) -> None:
        self.identity = identity  # the front end's id, the same each time the cell is run
        self.stream, self._publisher = real_stderr(shell), shell.display_pub
        self._context = contextvars.copy_context()  # ipykernel keeps the current cell in context variables
        kernel = getattr(shell, "kernel", None)
        self.in_terminal = kernel is None
        # nbconvert and papermill say that nobody can type; then nobody can click, and late output is dropped.
        self.attended = bool(getattr(kernel, "_allow_stdin", False))

    def write(self, text: str) -> None:
        self._context.copy().run(self.stream.write, text)

    def show(self, data: dict[str, Any], metadata: dict[str, Any] | None = None, replace: str | None = None) -> str:
        """Add an output, or replace one in any cell. Returns its id. A terminal gets new text only."""
        key = replace or os.urandom(8).hex()
        if not self.in_terminal:
            options = {"transient": {"display_id": key}, "update": replace is not None}
            self._context.copy().run(lambda: self._publisher.publish(data, metadata or {}, **options))
        elif data.get("text/plain"):
            print(data["text/plain"])
        return key
