"""Waiting for a pipe, and making room in one, on each system."""

from __future__ import annotations

import sys
import time
from contextlib import suppress

WIDE = 1 << 20  # bytes, the most that Linux allows by default
_F_SETPIPE_SZ = 1031  # `fcntl` has this name only from Python 3.10

if sys.platform == "win32":
    import _winapi
    import msvcrt

    def is_readable(pipe: int, patience: float) -> bool:
        deadline = time.monotonic() + patience
        with suppress(BrokenPipeError):
            while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0]:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.005)
        return True

else:
    import select

    def is_readable(pipe: int, patience: float) -> bool:
        poll = select.poll()
        poll.register(pipe, select.POLLIN)
        return bool(poll.poll(patience * 1000))


def widen(pipe: int) -> None:
    """So that a child which prints much does not have to wait until its parent comes to read."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, _F_SETPIPE_SZ, WIDE)
