"""What stands in for the command's stderr: a pty where ours is a terminal, and otherwise a pipe."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from ..probes import pipes

CAPACITY = pipes.WIDE

if sys.platform == "win32":
    import _winapi
    import msvcrt
else:
    import fcntl
    import select
    import termios


def _is_shared() -> bool:
    """Whether stdout and stderr end in one place. Then both go through the channel, which keeps them in order."""
    with suppress(OSError):
        out, error = os.fstat(1), os.fstat(2)
        if sys.platform == "win32":  # a pipe or a console has no number there
            return bool(out.st_ino) and os.path.samestat(out, error)
        return os.path.samestat(out, error)
    return False


class Channel:
    """One thread reads it. Any may resize it, or wake the reader."""

    def __init__(self) -> None:
        self.has_stdout = _is_shared()
        self.is_terminal = sys.platform != "win32" and os.isatty(2)
        self._mode: list[object] = []
        self.reader, self.writer = self._open_terminal() if self.is_terminal else _open_pipe()
        self._woken, self._waker = os.pipe()
        self.resize()

    def _open_terminal(self) -> tuple[int, int]:
        if sys.platform == "win32":
            raise OSError("Windows has no pty")
        master, slave = os.openpty()
        mode = termios.tcgetattr(2)
        mode[1] &= ~termios.OPOST  # the real terminal turns line ends into its own
        termios.tcsetattr(slave, termios.TCSANOW, mode)
        self._mode = termios.tcgetattr(master)
        return master, slave

    def resize(self) -> None:
        if sys.platform != "win32" and self.is_terminal:
            with suppress(OSError):
                fcntl.ioctl(self.reader, termios.TIOCSWINSZ, fcntl.ioctl(2, termios.TIOCGWINSZ, bytes(8)))

    def wake(self) -> None:
        """From now on no read waits."""
        os.close(self._waker)

    def _pass_mode_on(self) -> None:
        """curses sets the keyboard's mode through stdout."""
        if sys.platform != "win32" and self.is_terminal:
            with suppress(termios.error):
                mode = termios.tcgetattr(self.reader)
                if mode != self._mode:
                    self._mode = mode
                    termios.tcsetattr(2, termios.TCSADRAIN, [mode[0], termios.tcgetattr(2)[1], *mode[2:]])

    def read(self, patience: float) -> bytes | None:
        """None if nothing came in time, and nothing once the last writer has gone."""
        is_ready = _is_readable(self.reader, self._woken, patience)
        self._pass_mode_on()
        if not is_ready:
            return None
        try:
            return os.read(self.reader, CAPACITY >> 2)
        except OSError:  # that is how a pty ends
            return b""


if sys.platform == "win32":

    def _open_pipe() -> tuple[int, int]:
        reader, writer = _winapi.CreatePipe(None, CAPACITY)
        flags = os.O_BINARY | os.O_NOINHERIT
        return msvcrt.open_osfhandle(reader, os.O_RDONLY | flags), msvcrt.open_osfhandle(writer, flags)

    def _is_readable(descriptor: int, _: int, patience: float) -> bool:
        return pipes.is_readable(descriptor, patience)

else:

    def _open_pipe() -> tuple[int, int]:
        reader, writer = os.pipe()
        pipes.widen(writer)
        return reader, writer

    def _is_readable(descriptor: int, woken: int, patience: float) -> bool:
        return descriptor in select.select([descriptor, woken], [], [], patience)[0]
