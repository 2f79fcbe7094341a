"""The cell that output belongs to, held so that any thread can write to it."""

from __future__ import annotations

import contextvars
import gc
import os
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from typing import Any, TextIO


def real_stderr(shell: Any) -> TextIO:
    """The kernel's own stream, even while `%%capture` or a redirect stands in for it."""
    kernel = getattr(shell, "kernel", None)
    return (kernel and _kernel_stderr(kernel)) or sys.stderr


@lru_cache(maxsize=1)
def _kernel_stderr(kernel: Any) -> Any:
    def is_kernels(stream: Any) -> bool:
        return issubclass(type(stream), kind) and stream.name == "stderr"

    kind: Any = getattr(sys.modules.get("ipykernel.iostream"), "OutStream", None)
    if kind is None or is_kernels(stream := getattr(kernel, "_stderr", sys.stderr)):
        return kind and stream
    return next(filter(is_kernels, gc.get_objects()), None)  # Colab's ipykernel, 6.17, keeps no reference to it


def release_thread(shell: Any) -> None:
    """ipykernel opens a socket for each thread that sends output, and closes it late or, in older releases, never."""
    with suppress(AttributeError):
        shell.kernel.iopub_thread._local.event_pipe.close(linger=1000)


def forget_unsent(stream: Any) -> None:
    """For a forked child, which would send its copy of the stream's buffer again, or hang on its copy of the lock."""
    for name in ("_rotate_buffers", "_rotate_buffer"):
        if hasattr(stream, name):
            stream._buffer_lock = threading.RLock()
            getattr(stream, name)()


def _colab_identity(shell: Any) -> Any:
    return ((getattr(shell, "parent_header", None) or {}).get("metadata") or {}).get("colab", {}).get("cell_id")


class Cell:
    """Made as a cell starts, before `%%capture` swaps the streams: native output escapes that in a stock kernel too."""

    def __init__(self, shell: Any, identity: str | None = None) -> None:
        self.identity: str | None = identity or _colab_identity(shell)  # the same each time the cell is run
        self._stream, self._publisher = real_stderr(shell), shell.display_pub
        self._context = contextvars.copy_context()  # ipykernel keeps the current cell in context variables
        self._request = getattr(self._publisher, "parent_header", None)
        kernel = getattr(shell, "kernel", None)
        self.in_terminal = kernel is None
        # nbconvert and papermill say that nobody can type; then nobody can click, and late output is dropped.
        self.attended = bool(getattr(kernel, "_allow_stdin", False))

    def write(self, text: str) -> None:
        self._context.copy().run(self._stream.write, text)

    def show(self, data: dict[str, Any], metadata: dict[str, Any] | None = None, replace: str | None = None) -> str:
        """Add an output, or replace one in any cell. Returns its id. A terminal gets new text only."""
        key = replace or os.urandom(8).hex()
        if not self.in_terminal:
            options = {"transient": {"display_id": key}, "update": replace is not None}
            data = data or {"text/plain": ""}  # nbconvert warns of an output that has no type
            self._context.copy().run(self._publish, data, metadata or {}, **options)
        elif data.get("text/plain"):
            print(data["text/plain"])
        return key

    def _publish(self, *content: Any, **options: Any) -> None:
        """ipykernel 6 would address it to the latest request: another cell, or a completion that nobody sees."""

        def address(message: dict[str, Any]) -> dict[str, Any]:
            return {**message, "parent_header": self._request}

        if not self._request:
            self._publisher.publish(*content, **options)
            return
        self._publisher.register_hook(address)
        try:
            self._publisher.publish(*content, **options)
        finally:
            self._publisher.unregister_hook(address)
