"""Cures that a trial proved and the user asked to remember. No rule can work them out, so their changes are stored."""

from __future__ import annotations

import os

from ..changes import ImportFirst, Variable
from ..frameworks.tensorflow.names import MODULE
from ..model.fixes import Applied, Change, Fix
from ..state import STATE
from ..store import remembered
from .applying import apply


def store(cause: str, fix: Fix) -> None:
    variables = {one.name: [one.previous, one.value] for one in fix.changes if isinstance(one, Variable)}
    remembered.remember_cure(cause, remembered.Cure(variables, fix.export().import_first))


def _apply(cause: str, changes: list[Change]) -> list[Fix]:
    if not changes:
        return []
    fix = Fix("cure", "; ".join(change.describe() for change in changes), tuple(changes), tried=True)
    with STATE.changing():
        apply(cause, fix)
    return [fix]


def set_variables() -> list[Applied]:
    """A variable that has been given another value since the cure was found stays as it is."""
    applied = []
    for cause, cure in remembered.read().cures.items():
        variables = [Variable(name, value, previous, True) for name, (previous, value) in cure.variables.items()]
        # A package may have set the earlier value, and has not done so yet.
        due: list[Change] = [one for one in variables if os.environ.get(one.name) in {one.previous, None} - {one.value}]
        applied += [Applied(cause, fix) for fix in _apply(cause, due)]
    return applied


def import_first(in_its_import: bool) -> list[Applied]:
    """Raises OSError if one of them cannot be imported. The framework cannot be, from inside its own import."""
    applied = []
    for cause, cure in remembered.read().cures.items():
        due: list[Change] = [ImportFirst(name) for name in cure.import_first if name != MODULE or not in_its_import]
        applied += [Applied(cause, fix) for fix in _apply(cause, due)]
    return applied
