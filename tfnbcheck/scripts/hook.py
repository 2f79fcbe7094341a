"""Python imports this as it starts, in a program that has a handover. Most use no framework, so it only waits."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress

from ..fixes.before_import import BeforeImport
from ..fixes.handover import inherited
from ..frameworks.names import BACK_ENDS, KERAS

_HANDOVER = inherited()


class _Inheritor(BeforeImport):
    def __init__(self) -> None:
        super().__init__()
        self._served_in: int | None = None  # a process's id, since a fork inherits what is to be done at exit

    @staticmethod
    def tfnbcheck_remembered() -> tuple[str, ...]:
        """By this name the survey finds the hook, so that the forecast can count on these fixes."""
        from ..store import remembered

        if _HANDOVER is None:
            return ()
        causes = tuple(fix.cause for fix in _HANDOVER.fixes)
        return (*causes, *remembered.read().causes) if _HANDOVER.replays else causes

    def serve(self, module: str) -> None:
        from . import inside

        self._served_in = self._served_in or os.getpid()
        if _HANDOVER:
            inside.begin(_HANDOVER, module)
        if module == "jax":
            self._report_before_other_exit_handlers()

    def _report_before_other_exit_handlers(self) -> None:
        """JAX has one that forgets its devices. The last to be registered is the first to run."""
        import threading

        def register_again() -> None:
            atexit.unregister(self.report)
            atexit.register(self.report)

        with suppress(AttributeError, RuntimeError):  # Python 3.8 has no such call, and a shutdown may have begun
            threading._register_atexit(register_again)  # type: ignore[attr-defined]

    def report(self) -> None:
        has_run = self._served_in == os.getpid() or (self._served_in is None and _lacks_its_framework())
        if has_run and _HANDOVER and _HANDOVER.is_run and _HANDOVER.folder:
            from . import inside

            inside.end(_HANDOVER.folder)


def _lacks_its_framework() -> bool:
    """Whether that has ended the program. Many packages look for a framework, and do without."""
    error = getattr(sys, "last_value", None)
    return isinstance(error, ImportError) and error.name in (*BACK_ENDS, KERAS)


def _write_to_console() -> None:
    """Windows has no pty to put in between, so only native output goes through the pipe of `run`."""
    import stat

    if sys.stderr and stat.S_ISFIFO(os.fstat(2).st_mode):
        sys.stderr = open("CONOUT$", "w", 1, "utf-8", "backslashreplace")  # noqa: SIM115


def _start() -> None:
    if _HANDOVER is None:
        return
    inheritor = _Inheritor()
    sys.meta_path.insert(0, inheritor)
    atexit.register(inheritor.report)
    if _HANDOVER.has_console:
        _write_to_console()


_start()
