"""An exception that has ended a cell or a script, read into the state."""

from __future__ import annotations

import re
from typing import Sequence

from ..model.events import FailureSeen, Seen
from ..state import STATE

MAX_IMPORTS = 16  # that a trial repeats
_IMPORT = r"(?m)(?:^|;)[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))"


def _imported_packages(cells: Sequence[str]) -> list[str]:
    """The installed packages that the user's own lines have imported, in that order."""
    from ..logs.calls import package_of

    modules: list[str] = []
    for single, several in re.findall(_IMPORT, "\n".join(cells)):
        modules += [single] if single else re.findall(r"(?:^|,)\s*(\w+)", several)
    return [module for module in dict.fromkeys(modules) if package_of(module)][:MAX_IMPORTS]


def note_exception(error: BaseException, cells: Sequence[str]) -> None:
    """`cells` is the source of all that have run."""
    from ..diagnose.failure import read_failure
    from ..diagnose.python import read_chain, read_exception
    from ..frameworks.choice import active, note_import

    if isinstance(error, ModuleNotFoundError) and error.name:
        note_import(error.name)
    links = read_chain(error, active())
    sightings = read_exception(links, active())
    if sightings:
        STATE.post(Seen(sightings))
    if any(one.is_hint for one in sightings):
        return
    if failure := read_failure(links, _imported_packages(cells), active()):
        STATE.post(FailureSeen(failure, is_explained=any(one.is_problem for one in sightings)))
