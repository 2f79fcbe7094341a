"""Takes fixes back."""

from __future__ import annotations

from ..changes import RenamedCopy
from ..frameworks.choice import active
from ..model.events import FixUndone
from ..model.facts import Stage
from ..model.fixes import Applied, Outcome
from ..state import STATE
from ..store import remembered

_LEFT_TO_DO = {"manual": 2, "restart": 1, "undone": 0}


def _take_back(applied: Applied) -> Outcome:
    """Of what its changes say, the outcome has that which leaves the user most to do."""
    imported = active().progress().stage >= Stage.IMPORTED
    results = [change.undo(imported) for change in reversed(applied.fix.changes)]
    STATE.post(FixUndone(applied))
    foremost = max(results, key=lambda result: _LEFT_TO_DO[result.status])
    messages = dict.fromkeys(result.message for result in results if result.status == foremost.status)
    return Outcome(applied.cause, foremost.status, " ".join(messages), applied.fix)


def undo(cause: str | None = None) -> list[Outcome]:
    """Take back what can be, newest first, and forget what was remembered."""
    with STATE.changing():
        outcomes = [_take_back(one) for one in reversed(STATE.snapshot.applied) if cause in (None, one.cause)]
        if cause is None:
            RenamedCopy.remove_all()
        outcomes += [Outcome(one, "undone", "No longer remembered.") for one in remembered.forget(cause)]
        outcomes += [Outcome("", "manual", message) for message in remembered.read().damaged]
    return outcomes or [Outcome("", "nothing", "There is nothing to undo.")]
