"""The command's process: it starts, gets signals and ends as it would without us."""

from __future__ import annotations

import errno
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any, Callable, Mapping, NoReturn, Sequence

from .channel import Channel
from .standby import Standby

_ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
_NAMES = (*_ENDING, "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU", "SIGURG", "SIGWINCH")
LAST_WORDS = 5.0  # seconds that the verdict still gets, once a signal has asked for the end
GRACE = 0.05  # seconds in which a scheduler's signal reaches the job's other processes


def _start(words: Sequence[str], env: Mapping[str, str], channel: Channel | None) -> subprocess.Popen[bytes]:
    """Other descriptors stay open, since MPI's launchers and `make` hand some down."""
    options: dict[str, Any] = {"env": env, "close_fds": False}
    if channel:
        options.update(stderr=channel.writer, stdout=channel.writer if channel.has_stdout else None)
    if sys.platform == "win32":
        import shutil

        # Windows would look beside our own python.exe before it looks on PATH, and would find no batch file.
        return subprocess.Popen([shutil.which(words[0]) or words[0], *words[1:]], **{**options, "close_fds": True})
    try:
        return subprocess.Popen(words, **options)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return subprocess.Popen(["/bin/sh", "-c", '"$@"', "sh", *words], **options)  # a script with no `#!` line


class Command:
    """Used by the main thread. With no channel, the command writes straight to our stderr."""

    def __init__(self, words: Sequence[str], env: Mapping[str, str], channel: Channel | None) -> None:
        self._channel = channel
        self._events: queue.SimpleQueue[int | None] = queue.SimpleQueue()  # signals, and None once it has ended
        numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
        # One that we were told to ignore, as by nohup, stays ignored for the command.
        self._signals = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
        for number in self._signals:
            signal.signal(number, lambda number, _: self._events.put(number))
        if sys.platform != "win32":
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignored, it would take the exit status with it
        self._process = _start(words, env, channel)
        self.standby: Standby | None = None
        if channel:
            os.close(channel.writer)
            with suppress(OSError):
                self.standby = Standby(channel.reader, self._signals, words)

    def wait(self) -> int:
        """Its status, which is negative if a signal ended it."""
        if sys.platform == "win32":  # the console sends Ctrl+C to the command itself
            return self._process.wait()
        threading.Thread(target=self._await_end, name="tfnbcheck-command", daemon=True).start()
        while (number := self._events.get()) is not None:
            self._pass_on(number)
        return self._process.returncode

    def follow_with(self, work: Callable[[], None]) -> None:
        """Once it has ended. The work may hang on the driver or on a full pipe, so a signal still gets us out."""

        def work_and_tell() -> None:
            try:
                work()
            finally:
                self._events.put(None)

        thread = threading.Thread(target=work_and_tell, name="tfnbcheck-verdict", daemon=True)
        thread.start()
        while (number := self._events.get()) is not None:
            if signal.Signals(number).name in _ENDING:
                thread.join(LAST_WORDS)
                return

    def _await_end(self) -> None:
        self._process.wait()
        self._events.put(None)

    def _pass_on(self, number: int) -> None:
        """Once, and only if the command has not got it already: a second Ctrl+C often means "do not save"."""
        if sys.platform == "win32":
            return
        if number == signal.SIGWINCH and self._channel:
            self._channel.resize()
        elif self.standby:
            time.sleep(GRACE)
            with suppress(ProcessLookupError):
                if self.standby.has_got(number) and os.getpgid(self._process.pid) == os.getpgrp():
                    return
        self._process.send_signal(number)


def end_as(status: int) -> NoReturn:
    """End this process as the command ended, so that a shell or a scheduler sees the same."""
    if sys.platform == "win32":
        os._exit(status - (1 << 32) if status >> 31 else status)
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or ours would take the place of the command's
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
        status = 128 - status  # a container's first process cannot be ended by its own signal
    os._exit(status)
