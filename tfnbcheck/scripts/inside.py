"""Inside a child that imports a framework: applies the fixes, and tells `tfnbcheck run` what it knows."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Sequence

from ..fixes import handover as handovers
from ..fixes.handover import Handed, Handover
from ..state import STATE

if TYPE_CHECKING:
    from ..model.fixes import Change
    from .plans import Plan
    from .watch import Watch

_watches: list[Watch] = []  # at most one
_recalled: list[Plan] = []


def begin(handover: Handover, module: str) -> None:
    if handover.folder and not handover.is_run:
        with suppress(OSError):  # the command that the kernel waited for has ended
            os.mkdir(os.path.join(handover.folder, handovers.SIGN))
    if handover.module == module:  # so a pool of workers need not each ask the driver
        _repeat(handover.fixes, module)
    if handover.is_run:
        _apply_all(module)
    elif handover.replays:
        from ..fixes import plan

        plan.replay()
    handovers.give_fixes(has_replayed=True)
    if handover.is_run and handover.folder and not _watches:
        from .watch import Watch

        _watches.append(Watch(threading.main_thread().ident or 0, handover.folder))
        _watches[0].start()


def _repeat(fixes: Sequence[Handed], module: str) -> None:
    """Another process has worked these out, and checked them."""
    if not fixes:
        return
    from ..changes import ImportFirst, Preload, Variable
    from ..fixes.applying import apply
    from ..model.fixes import Fix

    for fix in fixes:
        changes: list[Change] = [Variable(name, value, os.environ.get(name)) for name, value in fix.env.items()]
        changes += map(Preload, fix.preload)
        changes += [ImportFirst(name) for name in fix.import_first if name != module]
        apply(fix.cause, Fix("handed-over", fix.title, tuple(changes)))


def _apply_all(module: str) -> None:
    """What stays unfixed shows in the verdict."""
    from .plans import Plan

    earlier = Plan(module)
    if (fixes := earlier.recall()) is not None:
        _recalled.append(earlier)
        _repeat(fixes, module)
        return
    from .. import survey
    from ..fixes import plan

    plan.replay(and_what_needs_no_consent=True)
    earlier.keep(survey.report())


def end(folder: str) -> None:
    """As Python exits. Nothing here may print, or change the exit status."""
    from .. import survey
    from ..capture.exceptions import note_exception
    from ..runs import visibility
    from . import accounts, ranks

    error = getattr(sys, "last_value", None)
    has_raised = isinstance(error, Exception)
    with suppress(KeyboardInterrupt), STATE.guarded("report of the script"):
        for watch in _watches:
            watch.stop()
        file, source = _script()
        visibility.note(cells=lambda: [(0, source)], file=file)
        if isinstance(error, Exception):
            note_exception(error, [source])
        accounts.leave(folder, has_raised)  # in case the next step is cut short
        # A trial takes seconds, for which the other ranks of a job would be kept waiting.
        report = survey.report(with_trials=has_raised and ranks.rank() is None)
        for plan in _recalled:
            plan.drop_if_outdated(report)
    accounts.leave(folder, has_raised)


def _script() -> tuple[str, str]:
    """The name and the source of the program. Python has forgotten `__main__.__file__` by now."""
    import linecache

    program = sys.argv[0] if sys.argv else ""  # some empty it, to keep their options from absl
    if program == "-c":
        words = getattr(sys, "orig_argv", [])  # from Python 3.10
        return "the command", words[-len(sys.argv)] if len(words) >= len(sys.argv) else ""
    loader = getattr(sys.modules.get("__main__"), "__loader__", None)
    path = getattr(loader, "path", program)
    return os.path.basename(path), "".join(linecache.getlines(path))
