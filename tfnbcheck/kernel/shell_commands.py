"""`!python train.py` and `%%bash`. IPython reads their output itself, so it never reaches descriptor 2.

It is sorted only from the moment that a Python of this environment imports a framework. So `!cat old.log` and every
other program print what they always did.
"""

from __future__ import annotations

import contextvars
import os
import re
import sys
import threading
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any, Callable, Iterator, Sequence, TextIO

from ..capture.hooks import Hooks
from ..capture.reader import POLL, Reader
from ..capture.stream import Step, Stream
from ..fixes import handover
from ..state import STATE
from ..workers import Worker
from . import ipython
from .notebook import Notebook

_SCRIPT_CELL = r"(?:\s*%%.*\n)*\s*%%(?:bash|sh|zsh|cmd|script|python\d?)\b"


class _Sorter:
    """Stands in for one stream's `write`, which any thread may call. Its own thread releases unfinished lines."""

    def __init__(self, notebook: Notebook, reader: Reader, folds: Callable[[], bool], sign: str) -> None:
        self._reader, self._sign = reader, sign
        self._stream = Stream("child", folds, lambda error: notebook.fail("capture", error))
        self._context, self._lock = contextvars.copy_context(), threading.RLock()
        self._write: Callable[[str], object] | None = None  # from the first text that is sorted
        self._worker = Worker("command", self._tick, lambda: ipython.release_thread(notebook.shell))
        self._is_closed = False

    def write(self, original: Callable[[str], int], text: str, /) -> int:
        with self._lock:
            if self._is_closed or not (self._write or os.path.exists(self._sign)) or not isinstance(text, str):
                return original(text)
            if self._write is None:
                self._write = original
                self._worker.start(first_tick=POLL)
            if block := text.encode("utf-8", "surrogatepass"):
                self._reader.keep(block)
                self._pass(self._stream.feed(block))
        return len(text)

    def _pass(self, data: bytes) -> None:
        if data and self._write:
            self._context.copy().run(self._write, data.decode("utf-8", "replace"))

    def _pause(self, step: Step) -> None:
        with self._lock, STATE.guarded("capture"):
            self._pass(self._stream.pause(step))

    def _tick(self) -> float:
        self._pause("tick")
        return POLL

    def close(self) -> None:
        self._is_closed = True
        self._worker.stop(0)
        self._pause("finish")


def _put(variables: dict[str, str | None]) -> None:
    """For children only. `os.environ`, which the user's code sees, stays as it is."""
    for name, value in variables.items():
        if value is not None or sys.platform == "win32":  # there, an empty value removes it
            os.putenv(name, value or "")
        else:
            os.unsetenv(name)


class _Commands:
    """The main thread calls it."""

    def __init__(self, notebook: Notebook, reader: Reader, folds: Callable[[], bool]) -> None:
        self._notebook, self._reader, self._folds = notebook, reader, folds
        self._in_cell: Hooks | None = None  # only in a script cell

    def _listen(self, hooks: Hooks, streams: Sequence[TextIO]) -> None:
        with suppress(OSError):  # with no temporary folder, the output flows as before
            folder = hooks.enter_context(TemporaryDirectory(prefix="tfnbcheck-command-"))
            variables = handover.variables(handover.current()._replace(folder=folder))
            hooks.callback(lambda: _put({name: os.environ.get(name) for name in variables}))
            _put(variables)
            for stream in streams:
                sorter = _Sorter(self._notebook, self._reader, self._folds, os.path.join(folder, handover.SIGN))
                hooks.callback(sorter.close)
                hooks.around(stream, "write", sorter.write)

    @contextmanager
    def _listening(self) -> Iterator[None]:
        """What `%%capture` or a redirect takes stays whole."""
        kind = type(ipython.real_stderr(self._notebook.shell))
        with Hooks() as hooks:
            streams = [stream for stream in (sys.stdout, sys.stderr) if type(stream) is kind]
            self._notebook.guard("capture", self._listen)(hooks, streams)
            yield

    def system(self, original: Callable[..., int], /, *arguments: Any, **options: Any) -> int:
        with self._listening():
            return original(*arguments, **options)

    def begin_cell(self, info: Any) -> None:
        code = info.raw_cell or ""
        if code.lstrip().startswith("%%") and re.match(_SCRIPT_CELL, code):
            self.end_cell()
            self._in_cell = Hooks()
            self._listen(self._in_cell, [ipython.real_stderr(self._notebook.shell)])

    def end_cell(self, _: object = None) -> None:
        if hooks := self._in_cell:
            self._in_cell = None
            hooks.close()


def follow(notebook: Notebook, hooks: Hooks, reader: Reader, folds: Callable[[], bool]) -> None:
    """Call it before the watcher registers for cells, so that a cell's lines are in before its end is drawn."""
    commands, events = _Commands(notebook, reader, folds), notebook.shell.events
    if runner := ipython.command_runner():
        hooks.around(runner, "system", commands.system)
    for event, hook in (("pre_run_cell", commands.begin_cell), ("post_run_cell", commands.end_cell)):
        guarded = notebook.guard("capture", hook)
        events.register(event, guarded)
        hooks.callback(events.unregister, event, guarded)
    hooks.callback(commands.end_cell)
