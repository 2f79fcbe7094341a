"""Has a fatal signal leave a trace, without ever displacing another's handler or restoring an old one over it.

A JVM and wasmtime catch their own segmentation faults and carry on. `signal.getsignal` does not see such handlers.
faulthandler writes from C, so it works while another thread holds the GIL.
"""

from __future__ import annotations

import ctypes
import faulthandler
import io
import os
import signal
import sys

from .hooks import Hooks

_NAMES = ("SIGSEGV", "SIGFPE", "SIGABRT", "SIGBUS", "SIGILL")  # those that faulthandler takes, all or none
_FATAL = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


def _handlers(numbers: list[int]) -> list[int | None]:
    """The address of each signal's handler, as the system has it. None is the default."""
    getsig = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    return [getsig(int(number)) for number in numbers]


def _end_aborts_at_once(hooks: Hooks) -> None:
    """faulthandler passes the signal on to the handler before it. On Windows the default one exits in the ordinary way,
    which runs the libraries' clean-up with their threads gone, and can hang. `abort` itself ends the process at once.
    """
    setsig = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))
    abort = ctypes.cast(ctypes.CDLL("ucrtbase").abort, ctypes.c_void_p).value
    setsig(signal.SIGABRT, abort)

    def restore() -> None:
        if _handlers([signal.SIGABRT]) == [abort]:
            setsig(signal.SIGABRT, None)

    hooks.callback(restore)


def trace_crashes(hooks: Hooks) -> None:
    """On descriptor 2. It is the only trace that a segmentation fault or an illegal instruction leaves."""
    if faulthandler.is_enabled() or any(_handlers(_FATAL)):
        return
    if sys.platform == "win32":
        _end_aborts_at_once(hooks)
    faulthandler.enable(2, all_threads=False)
    ours = _handlers(_FATAL)

    def disable() -> None:
        if _handlers(_FATAL) == ours:
            faulthandler.disable()

    hooks.callback(disable)
    hooks.before(faulthandler, "enable", lambda *_, **__: ours.clear())  # the handlers are then the user's too


def trace_termination(hooks: Hooks, descriptor: int) -> None:
    """VS Code restarts by SIGTERM alone, and Jupyter when a kernel does not answer. A trace tells that from a kill."""
    if sys.platform == "win32" or any(_handlers([signal.SIGTERM])):
        return
    # A copy, which faulthandler keeps open if a later handler keeps us from unregistering.
    file = io.FileIO(os.dup(descriptor), "w")
    faulthandler.register(signal.SIGTERM, file=file, all_threads=False, chain=True)
    ours = _handlers([signal.SIGTERM])

    def unregister() -> None:
        if _handlers([signal.SIGTERM]) == ours:
            faulthandler.unregister(signal.SIGTERM)
            file.close()

    hooks.callback(unregister)
    hooks.in_forked_child(unregister)  # a worker pool sends that signal to its forks
    hooks.before(faulthandler, "register", lambda signum, *_, **__: ours.clear() if signum == signal.SIGTERM else None)
