"""Child processes get another stderr than the spool itself.

On Linux, `echo >/dev/stderr` opens a file anew and empties it, with all that was unread; a pipe is immune. A pipe also
holds back a child that floods, and can be followed to its end after unloading. In a terminal, children get the
terminal. Those started by other means (C code, `posix_spawn`) still inherit the spool.
"""

from __future__ import annotations

import os
import select
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from typing import Any, Callable, Iterator

from .hooks import Hooks
from .spool import Spool, write_all

BACKLOG = 4 << 20  # unread bytes in the spool at which children have to wait
_STDERR_POSITION = 6  # among the arguments of Popen.__init__


class _Relay:
    """A pipe, and a thread that copies from it until its last writer has gone."""

    def __init__(self, spool: Spool) -> None:
        self._spool, self._lock, self._released = spool, threading.Lock(), threading.Event()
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
        return self._is_readable(0) or self._lock.locked()

    def pump(self) -> bool:
        """Copy all that the pipe holds, in one piece so that lines stay whole. False at its end."""
        with self._lock, suppress(BlockingIOError):
            data = os.read(self.reader, 1 << 20)
            write_all(2 if self._released.is_set() else self._spool.writer, data)
            return bool(data)
        return True

    def _is_behind(self) -> bool:
        with self._lock:
            return not self._released.is_set() and self._spool.size() - self._spool.offset > BACKLOG

    def _follow(self) -> None:
        while self._is_readable(None) and self.pump():
            while self._is_behind():
                self._released.wait(0.01)
        os.close(self.reader)

    def release(self) -> None:
        """From now on, children that are still running write to whatever descriptor 2 is."""
        self.pump()
        with self._lock:
            self._released.set()
        os.close(self.writer)
        self._thread.join(0.1)


class Children:
    def __init__(self, spool: Spool, terminal: int | None) -> None:
        self._spool, self._terminal = spool, terminal
        self._relay: _Relay | None = None  # made for the first child
        self._lock, self._open = threading.RLock(), True

    def divert(self, hooks: Hooks, ended: Callable[[], None]) -> None:
        """`ended` is called once a child has been waited for, to keep its lines ahead of the parent's next."""
        if sys.platform == "win32" or (sys.platform != "linux" and self._terminal is None):
            return

        def popen(original: Callable[..., None], /, *arguments: Any, **options: Any) -> None:
            if len(arguments) > _STDERR_POSITION or options.get("stderr") is not None:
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
                usable = descriptor is not None and os.access(path, os.W_OK)
                return wait(
                    original, f"command exec 2>>{path}; ".encode() + os.fsencode(command) if usable else command
                )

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
        """Whether a child has written something that is not yet in the spool."""
        relay = self._relay
        return relay is not None and relay.pending

    def pump(self) -> None:
        if self._relay:
            self._relay.pump()

    def close(self) -> None:
        with self._lock:
            relay, self._relay, self._open = self._relay, None, False
        if relay:
            relay.release()
