"""Inside a child that imports a framework: applies the fixes, and tells `tfnbcheck run` what it knows."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from ..changes import ImportFirst, Preload
from ..fixes import handover as handovers
from ..fixes.handover import Handover
from ..model.events import FixApplied, FixTookEffect
from ..model.fixes import Applied, Change, Fix
from ..state import STATE

if TYPE_CHECKING:
    from .watch import Watch

_watches: list[Watch] = []  # at most one


def begin(handover: Handover, module: str) -> None:
    if handover.folder and not handover.is_run:
        with suppress(OSError):  # the command that the kernel waited for has ended
            os.mkdir(os.path.join(handover.folder, handovers.SIGN))
    if handover.module == module:
        _repeat(handover, module)
    if handover.is_run or handover.replays:
        _work_out_fixes(handover)
    handovers.give_fixes(has_replayed=True)
    if handover.is_run and not _watches:
        from .watch import Watch

        _watches.append(Watch(threading.main_thread().ident or 0, handover.folder))
        _watches[0].start()


def _repeat(handover: Handover, module: str) -> None:
    """The parent has worked these out and checked them, so a pool of workers need not each ask the driver."""
    from ..frameworks.choice import active
    from ..frameworks.gather import loaded_libraries
    from ..probes.loader import LOADER

    changes: list[Change] = [Preload(path) for path in handover.preload]
    changes += [ImportFirst(name) for name in handover.import_first if name != module]
    if not changes:
        return
    had_driver = LOADER.driver in loaded_libraries(active())
    for cause in dict.fromkeys(handover.causes):
        STATE.post(FixApplied(Applied(cause, Fix("inherited", "The fixes of the parent process", tuple(changes)))))
    try:
        for change in changes:
            change.apply(lambda _: None)
    finally:
        STATE.post(FixTookEffect(mapped_driver=not had_driver and LOADER.driver in loaded_libraries(active())))


def _work_out_fixes(handover: Handover) -> None:
    """What stays unfixed shows in the verdict of `run`, or in the cell's card."""
    from ..fixes import plan

    plan.replay(and_what_needs_no_consent=handover.is_run)


def end(folder: str) -> None:
    """As Python exits. Nothing here may print, or change the exit status."""
    from .. import survey
    from ..capture.exceptions import note_exception
    from . import accounts, ranks

    error = getattr(sys, "last_value", None)
    has_raised = isinstance(error, Exception)
    with suppress(KeyboardInterrupt), STATE.guarded("report of the script"):
        for watch in _watches:
            watch.stop()
        if isinstance(error, Exception):
            note_exception(error, _main_source())
        accounts.leave(folder, has_raised)  # in case the next step is cut short
        # A trial takes seconds, for which the other ranks of a job would be kept waiting.
        survey.report(with_trials=has_raised and ranks.rank() is None)
    accounts.leave(folder, has_raised)


def _main_source() -> list[str]:
    import linecache

    file = getattr(sys.modules.get("__main__"), "__file__", None) or sys.argv[0]
    return ["".join(linecache.getlines(file))]
