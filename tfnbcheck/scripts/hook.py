"""Python imports this as it starts, in a program that has a handover. Most use no framework, so it only waits."""

from __future__ import annotations

import os
import sys

from ..fixes.before_import import BeforeImport


class _Inheritor(BeforeImport):
    def __init__(self) -> None:
        from ..fixes.handover import inherited

        super().__init__()
        self._handover = inherited()
        self._has_announced = False

    def start(self) -> None:
        if self._handover is None:
            return
        sys.meta_path.insert(0, self)
        if self._handover.has_console:
            _write_to_console()

    def tfnbcheck_remembered(self) -> tuple[str, ...]:
        """By this name the survey finds the hook, so that the forecast can count on these fixes."""
        from ..store import remembered

        if self._handover is None:
            return ()
        causes = tuple(fix.cause for fix in self._handover.fixes)
        return (*causes, *remembered.read().causes) if self._handover.replays else causes

    def note_search(self) -> None:
        handover = self._handover
        if self._has_announced or handover is None or not handover.folder:
            return
        self._has_announced = True
        if handover.is_run:
            import atexit

            atexit.register(_end, os.getpid(), handover.folder)

    def serve(self, module: str) -> None:
        from . import inside

        if self._handover:
            inside.begin(self._handover, module)


def _end(pid: int, folder: str) -> None:
    has_run = "tfnbcheck.scripts.inside" in sys.modules
    if os.getpid() == pid and (has_run or isinstance(getattr(sys, "last_value", None), ImportError)):
        from . import inside

        inside.end(folder)


def _write_to_console() -> None:
    """Windows has no pty to put in between, so only native output goes through the pipe of `run`."""
    import stat

    if sys.stderr and stat.S_ISFIFO(os.fstat(2).st_mode):
        sys.stderr = open("CONOUT$", "w", 1, "utf-8", "backslashreplace")  # noqa: SIM115


_Inheritor().start()
