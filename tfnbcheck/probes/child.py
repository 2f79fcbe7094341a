"""Child processes with a time limit. They start at once, so that several can run while the caller works.

`subprocess` is not used where there is `fork`. It waits for the end of pipes, and if another thread forks meanwhile,
that fork holds them open for as long as it lives. Here the wait is for the child's own end.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any, Iterator, Mapping, Sequence

from .. import forks
from ..model.facts import Process
from ..model.machine import Ending
from . import pipes

_READ_SIZE = 1 << 16
_LOOK_EVERY = 0.05  # seconds


def environment(process: Process) -> dict[str, str]:
    """Today's variables, with the loader's as they were when this process started: a child should fare as it does."""
    # ipykernel forces colours on its children, and what ours print is parsed or shown as plain text.
    # A test process must have only the changes that are being tried, and none that it would inherit.
    dropped = ("LD_", "FORCE_COLOR", "CLICOLOR", "TFNBCHECK_HANDOVER")
    env = {name: value for name, value in process.env.items() if not name.startswith(dropped)}
    return {**env, **{name: value for name, value in process.starting_env.items() if name.startswith("LD_")}}


def parse_step(line: str) -> dict[str, Any] | None:
    """Our own scripts print a line of JSON after each step, among whatever the libraries print."""
    with suppress(ValueError):
        return dict(json.loads(line)) if line.startswith('{"') else None
    return None


if sys.platform == "win32":
    import subprocess

    class _Process:
        """The system's side of a child, whose stdout and stderr are one pipe."""

        def __init__(self, command: Sequence[str], env: Mapping[str, str], output: int) -> None:
            streams: Any = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self._process = subprocess.Popen(command, env=env, creationflags=subprocess.CREATE_NO_WINDOW, **streams)

        def poll(self) -> int | None:
            return self._process.poll()

        def end(self, force: bool) -> None:
            self._process.kill()

else:

    class _Process:
        """The system's side of a child, whose stdout and stderr are one pipe."""

        def __init__(self, command: Sequence[str], env: Mapping[str, str], output: int) -> None:
            streams = [
                (os.POSIX_SPAWN_DUP2, output, 1),
                (os.POSIX_SPAWN_DUP2, output, 2),
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            ]
            restored = [signal.SIGPIPE, signal.SIGINT]
            # In a group of its own, the child does not get the interrupt that is meant for a cell.
            self._pid = os.posix_spawnp(
                command[0], list(command), env, file_actions=streams, setpgroup=0, setsigdef=restored
            )
            self._status: int | None = None

        def poll(self) -> int | None:
            if self._status is None:
                try:
                    pid, status = os.waitpid(self._pid, os.WNOHANG)
                except ChildProcessError:  # SIGCHLD is ignored, or other code has collected it
                    pid, status = self._pid, 0
                if pid:
                    self._status = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            return self._status

        def end(self, force: bool) -> None:
            with suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL if force else signal.SIGINT)


class Child:
    """Used by one thread at a time. `failure` says how it ended, if not by finishing."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], limit: float, says_much: bool = False) -> None:
        self.failure: Ending | None = None
        self._limit, self._deadline = limit, time.monotonic() + limit
        self._partial = b""
        self._at_end = False
        reader, writer = os.pipe()
        self._pipe = open(reader, "rb", buffering=0)  # noqa: SIM115 (closed by `close`)
        try:
            if says_much:
                pipes.widen(writer)
            self._process = _Process(command, env, writer)
        except BaseException:
            self._pipe.close()
            raise
        finally:
            os.close(writer)

    def new_lines(self, patience: float = 0.0) -> list[str]:
        """The whole lines that it has printed since the last call."""
        with forks.allowed():
            if not pipes.is_readable(self._pipe.fileno(), patience):
                return []
        data = self._pipe.read(_READ_SIZE)
        self._at_end = not data
        *lines, self._partial = (self._partial + data).split(b"\n")
        return [line.decode("utf-8", "replace").rstrip() for line in lines]

    def lines(self) -> Iterator[str]:
        """All that it prints, until it ends or its time is up."""
        # One that has ended in time must not be called slow because the caller comes late.
        deadline = max(self._deadline, time.monotonic() + 0.5)
        try:
            while self._process.poll() is None and time.monotonic() < deadline:
                if self._at_end:
                    self._wait(_LOOK_EVERY)
                else:
                    yield from self.new_lines(_LOOK_EVERY)
            status = self._process.poll()
            if status != 0:
                self.failure = Ending(self._limit) if status is None else Ending(status=status)
            yield from self._last_lines()
        finally:
            self.close()

    def _last_lines(self) -> Iterator[str]:
        """What the pipe still holds. A process that the child started may go on writing, so this is bounded too."""
        deadline = time.monotonic() + 1
        while not self._at_end and pipes.is_readable(self._pipe.fileno(), 0) and time.monotonic() < deadline:
            yield from self.new_lines()
        if self._partial:
            yield self._partial.decode("utf-8", "replace").rstrip()

    def _wait(self, patience: float) -> bool:
        deadline = time.monotonic() + patience
        with forks.allowed():
            while self._process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.001)
        return self._process.poll() is not None

    def kill(self, patience: float = 0.0) -> bool:
        """Whether it has gone. One that is stuck inside the driver cannot be killed."""
        if self._process.poll() is None:
            self._process.end(force=True)
        self._pipe.close()
        return self._wait(patience)

    def close(self) -> None:
        """Interrupt it if it has not ended, which lets an installer take back its last step. Then kill it."""
        if self._process.poll() is None:
            self._process.end(force=False)
            self._wait(3)
        self.kill(1)
