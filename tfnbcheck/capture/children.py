"""Child processes get another stderr than the spool itself.

A pipe tells their lines from this process's own. On Linux, `echo >/dev/stderr` opens a file anew and empties it, with
all that was unread; a pipe is immune. It also holds back a child that floods. In a terminal, children get the terminal.
Those that C code starts still inherit the spool.
"""

from __future__ import annotations

import os
import select
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from typing import Any, Callable, Iterator, NamedTuple

from .hooks import Hooks
from .spool import Spool, write_all

BACKLOG = 4 << 20  # unread bytes at which children have to wait
_POPEN_STDERR = 6  # its position among the arguments of Popen.__init__
_FORK_EXEC_STDERR = 11  # and among those of _posixsubprocess.fork_exec, in every Python from 3.3 to 3.14


class Block(NamedTuple):
    after: int  # the spool's size as it came, which keeps it in order with this process's own lines
    data: bytes


class _Relay:
    """A pipe, and a thread that empties it until its last writer has gone. The lock is held for one read."""

    def __init__(self, spool: Spool) -> None:
        self._spool, self._unread = spool, 0
        self._blocks: list[Block] = []
        self._lock, self._released = threading.Lock(), False
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        self._thread = threading.Thread(target=self._follow, name="tfnbcheck-children", daemon=True)
        self._thread.start()

    def _is_readable(self, timeout: int | None) -> bool:
        poll = select.poll()
        poll.register(self.reader, select.POLLIN)
        return bool(poll.poll(timeout))

    @property
    def pending(self) -> bool:
        return self._is_readable(0) or self._lock.locked() or bool(self._blocks)

    def pump(self) -> bool:
        """Take all that the pipe holds, in one piece so that lines stay whole. False at its end."""
        try:
            with self._lock:
                data = os.read(self.reader, 1 << 20)
                if data and not self._released:
                    self._blocks.append(Block(self._spool.size(), data))
                    self._unread += len(data)
                    return True
        except BlockingIOError:
            return True
        write_all(2, data)
        return bool(data)

    def take(self) -> list[Block]:
        self.pump()
        with self._lock:
            blocks, self._blocks, self._unread = self._blocks, [], 0
        return blocks

    def _follow(self) -> None:
        while self._is_readable(None) and self.pump():
            while self._unread > BACKLOG:
                time.sleep(0.01)
        os.close(self.reader)

    def release(self) -> list[Block]:
        """The last blocks. From now on, children that are still running write to whatever descriptor 2 is."""
        self.pump()
        with self._lock:
            self._released, self._unread = True, 0
        os.close(self.writer)
        self._thread.join(0.1)
        return self._blocks


class Children:
    """Any thread may start a child. One thread takes their output, and closes."""

    def __init__(self, spool: Spool, terminal: int | None) -> None:
        self._spool, self._terminal = spool, terminal
        self._relay: _Relay | None = None  # made for the first child
        self._lock, self._open = threading.RLock(), True

    def divert(self, hooks: Hooks, ended: Callable[[], None]) -> None:
        """`ended` is called once a child has been waited for, to keep its lines ahead of the parent's next."""
        if sys.platform == "win32" or (sys.platform != "linux" and self._terminal is None):
            return

        def popen(original: Callable[..., None], /, *arguments: Any, **options: Any) -> None:
            if len(arguments) > _POPEN_STDERR or options.get("stderr") is not None:
                return original(*arguments, **options)
            with self._lend() as descriptor:
                return original(*arguments, **{**options, "stderr": descriptor})

        def wait(original: Callable[..., int], /, *arguments: Any, **options: Any) -> int:
            status = original(*arguments, **options)
            if self._relay:
                ended()
            return status

        def system(original: Callable[..., int], /, command: Any) -> int:
            with self._lend() as descriptor:
                path = f"/proc/{os.getpid()}/fd/{descriptor}"  # sh can name no descriptor above 9
                if descriptor is not None and os.access(path, os.W_OK):
                    command = f"command exec 2>>{path}; ".encode() + os.fsencode(command)
                return wait(original, command)

        def fork_exec(original: Callable[..., int], /, *arguments: Any) -> int:
            """`multiprocessing` and joblib start their workers with this, and not with `Popen`."""
            with self._lend() as descriptor:
                changed = list(arguments)
                if descriptor is not None and arguments[_FORK_EXEC_STDERR : _FORK_EXEC_STDERR + 1] == (-1,):
                    changed[_FORK_EXEC_STDERR] = descriptor
                return original(*changed)

        if module := sys.modules.get("_posixsubprocess"):
            hooks.around(module, "fork_exec", fork_exec)
        if isinstance(subprocess.Popen, type):  # a test may have put a mock in its place
            hooks.around(subprocess.Popen, "__init__", popen)
            hooks.around(subprocess.Popen, "wait", wait)
        hooks.around(os, "system", system)
        hooks.before_fork(self._descriptor)
        hooks.in_forked_child(self._in_fork)

    def _descriptor(self) -> int | None:
        """What a child should have in place of descriptor 2, if anything."""
        with self._lock, suppress(OSError, RuntimeError):  # out of descriptors or threads
            if self._open and self._spool.is_attached():
                if self._terminal is not None:
                    return self._terminal
                self._relay = self._relay or _Relay(self._spool)
                return self._relay.writer
        return None

    @contextmanager
    def _lend(self) -> Iterator[int | None]:
        """A copy, since another thread may close the original meanwhile."""
        copy = None
        with self._lock, suppress(OSError):
            if (descriptor := self._descriptor()) is not None:
                copy = os.dup(descriptor)
        try:
            yield copy
        finally:
            if copy is not None:
                os.close(copy)

    def _in_fork(self) -> None:
        relay, self._relay, self._lock, self._open = self._relay, None, threading.RLock(), False
        descriptor = relay.writer if relay else self._terminal
        if descriptor is not None and self._spool.is_attached():
            os.dup2(descriptor, 2)
        if relay:
            os.close(relay.reader)
            os.close(relay.writer)

    @property
    def pending(self) -> bool:
        """Whether a child has written something that has not been taken."""
        relay = self._relay
        return relay is not None and relay.pending

    def take(self) -> list[Block]:
        return self._relay.take() if self._relay else []

    def close(self) -> list[Block]:
        with self._lock:
            relay, self._relay, self._open = self._relay, None, False
        return relay.release() if relay else []
