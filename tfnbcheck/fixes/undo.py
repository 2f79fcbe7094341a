"""Takes fixes back."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

from ..changes import RenamedCopy
from ..frameworks.choice import active
from ..model.events import FixTookEffect, FixUndone
from ..model.facts import Stage
from ..model.fixes import Applied, Outcome
from ..state import STATE
from ..store import installs, remembered
from . import handover

_LEFT_TO_DO = {"manual": 2, "restart": 1, "undone": 0}


def _take_back(applied: Applied) -> Outcome:
    """Of what its changes say, the outcome has that which leaves the user most to do."""
    imported = active().progress().stage >= Stage.IMPORTED
    results = [change.undo(imported) for change in reversed(applied.fix.changes)]
    STATE.post(FixUndone(applied))
    foremost = max(results, key=lambda result: _LEFT_TO_DO[result.status])
    messages = dict.fromkeys(result.message for result in results if result.status == foremost.status)
    # "Needs a restart", with the fix's own title, would read as if the restart applied it.
    fix = applied.fix if foremost.status == "undone" else replace(applied.fix, title=f"Undo “{applied.fix.title}”")
    return Outcome(applied.cause, foremost.status, " ".join(messages), fix)


def _put_packages_back(progress: Callable[[str], None]) -> list[Outcome]:
    """A package that has been removed or given yet another version since is the user's own choice, and stays."""
    from .. import survey
    from .install import Installer
    from .programs import InstallError

    recorded = installs.read()
    if not recorded:
        return []
    installer = Installer(survey.read_facts(), progress)
    half_way = [None] if installs.is_unfinished() else []
    ours = [move for move in recorded if installer.version_now(move) in (move.old, move.new, *half_way)]
    back = installer.way_back(ours)
    try:
        installs.replace_all(recorded, unfinished=True)
        installer.make(back)
        installs.replace_all([])
    except OSError as error:
        output = error.output if isinstance(error, InstallError) else ()
        return [Outcome("", "failed", f"The old versions could not be put back. {error}", output=output)]
    finally:
        STATE.post(FixTookEffect(mapped_driver=False))
    outcomes = [
        Outcome("", "manual", f"{move.name} has been changed since tfnbcheck installed it, so it stays as it is.")
        for move in recorded
        if move not in ours
    ]
    if back:
        result = f"Put back: {', '.join(map(str, back))}. A kernel that has imported one of them needs a restart."
        outcomes.append(Outcome("", "undone", result))
    return outcomes


def undo(cause: str | None = None, install: bool = False, progress: Callable[[str], None] = print) -> list[Outcome]:
    """Take back what can be, newest first, and forget what was remembered."""
    with STATE.changing():
        outcomes = [_take_back(one) for one in reversed(STATE.snapshot.applied) if cause in (None, one.cause)]
        if install:
            outcomes = [outcome for outcome in outcomes if not (outcome.fix and outcome.fix.moves)]
            outcomes += _put_packages_back(progress)
        if cause is None:
            RenamedCopy.remove_all()
        outcomes += [Outcome(one, "undone", "This fix is no longer remembered.") for one in remembered.forget(cause)]
        outcomes += [Outcome("", "manual", message) for message in remembered.read().damaged]
        handover.give_fixes()
    return outcomes or [Outcome("", "nothing", "There is nothing to undo.")]
