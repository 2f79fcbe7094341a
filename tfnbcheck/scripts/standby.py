"""A small process beside the command, which does two things that `run` cannot do for itself.

It copies the command's output once `run` has gone, for a child that outlives the command or because `run` was killed.
And it tells a signal that was sent to the whole job, which the command has got too, from one for `run` alone.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any, Sequence

_SCRIPT = os.path.join(os.path.dirname(__file__), "standby_script.py")


class Standby:
    def __init__(self, channel: int, signals: Sequence[int], command: Sequence[str]) -> None:
        """The command's words are among its own, so that `pkill -f train.py` counts as sent to the whole job."""
        options: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        if sys.platform == "win32":
            import msvcrt

            channel = msvcrt.get_osfhandle(channel)
            os.set_handle_inheritable(channel, True)
            options["startupinfo"] = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [channel]})
            options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP  # so Ctrl+C does not end it
        else:
            options["pass_fds"] = [channel]
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)  # until it has its handlers
        # On Windows, a virtual environment's python.exe only starts the real one, without passing handles on.
        python = getattr(sys, "_base_executable", sys.executable) if sys.platform == "win32" else sys.executable
        watched = " ".join(str(int(number)) for number in signals)
        try:
            self._process = subprocess.Popen([python, "-ISB", _SCRIPT, str(channel), watched, *command], **options)
        finally:
            if sys.platform != "win32":
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def has_got(self, number: int) -> bool:
        """Whether this signal has just reached it too."""
        questions, answers = self._process.stdin, self._process.stdout
        with suppress(OSError, ValueError):
            return bool(questions and answers and questions.write(bytes([number])) and answers.read(1) == b"\1")
        return False

    def take_over(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()

    def end(self) -> None:
        """For when nothing more can be written, so that there is nothing to take over."""
        self._process.kill()
        self._process.wait()
