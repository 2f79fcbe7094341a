"""How a process ended. Loading the extension imports this, so it imports little."""

from __future__ import annotations

import signal
from typing import Literal, NamedTuple

Kind = Literal[
    "aborted",  # native code gave up: SIGABRT
    "faulted",  # native code did what the processor forbids, as in a segmentation fault
    "terminated",  # another process asked it to end: SIGTERM, or a signal like it
    "killed",  # SIGKILL
    "exited",  # it ended itself, with a status
    "vanished",  # it left no trace, and its status is not known: SIGKILL, or an exit in native code
]

_SIGNALS: dict[str, Kind] = {
    "SIGABRT": "aborted",
    "SIGSEGV": "faulted",
    "SIGBUS": "faulted",
    "SIGFPE": "faulted",
    "SIGILL": "faulted",
    "SIGTRAP": "faulted",
    "SIGSYS": "faulted",
    "SIGKILL": "killed",
}
# Windows has no signals. An unhandled exception's code becomes the exit status.
_WINDOWS_EXCEPTIONS = range(0xC0000000, 0xC0010000)
_WINDOWS_FAIL_FAST = 0xC0000409  # how the C runtime's abort() ends


class Death(NamedTuple):
    kind: Kind
    status: int | None = None  # of an exit
    signal: str = ""  # its name, where it is known

    @classmethod
    def from_returncode(cls, code: int) -> Death:
        """As `subprocess` gives it: negative for a signal."""
        unsigned = code % (1 << 32)
        if unsigned in _WINDOWS_EXCEPTIONS:
            return cls("aborted" if unsigned == _WINDOWS_FAIL_FAST else "faulted")
        if code >= 0:
            return cls("exited", code)
        name = next((one.name for one in signal.Signals if one == -code), f"signal {-code}")
        return cls(_SIGNALS.get(name, "terminated"), signal=name)

    @property
    def is_crash(self) -> bool:
        return self.kind in ("aborted", "faulted")

    @property
    def may_be_for_ram(self) -> bool:
        """Whether the system may have ended it for want of memory."""
        return self.kind in ("killed", "vanished")
