"""What a process hands to the Python programs that it starts: its fixes, and where to report.

It goes in one variable, which only tfnbcheck reads. `scripts/hook.py` acts on it, and only in this environment's
Python. So no other program gets a library or a search path from us.
"""

from __future__ import annotations

import json
import os
import site
import sys
from typing import TYPE_CHECKING, Iterable, Mapping, NamedTuple, Sequence

if TYPE_CHECKING:
    from ..model.fixes import Applied

VARIABLE = "TFNBCHECK_HANDOVER"  # tfnbcheck.pth and probes/child.py name it too
SIGN = "imported"  # what a child makes in the folder, for a kernel
_SITE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "scripts", "site")


class Handed(NamedTuple):
    """One fix, as JSON can hold it."""

    cause: str
    title: str
    env: Mapping[str, str | None]
    preload: Sequence[str]
    import_first: Sequence[str]


def handed(applied: Iterable[Applied]) -> list[Handed]:
    exports = [(one, one.fix.export()) for one in applied]
    return [Handed(one.cause, one.fix.title, it.env, it.preload, it.import_first) for one, it in exports]


class Handover(NamedTuple):
    prefix: str  # the environment that it is for
    module: str = ""  # the framework that the fixes are for
    fixes: Sequence[Handed] = ()
    replays: bool = False  # the child works out the remembered fixes for itself
    folder: str = ""  # where it says that it has imported a framework
    is_run: bool = False  # it applies every fix that needs no consent, and reports on its run in that folder
    has_console: bool = False  # the stderr of `run` is a Windows console


def inherited() -> Handover | None:
    """None if there is none, or if it is for another environment."""
    try:
        handover = Handover(**json.loads(os.environ[VARIABLE]))
        handover = handover._replace(fixes=[Handed(*fix) for fix in handover.fixes])
    except (KeyError, TypeError, ValueError):
        return None
    return handover if handover.prefix == os.path.realpath(sys.prefix) else None


def current() -> Handover:
    """What a child would get now."""
    return inherited() or Handover(os.path.realpath(sys.prefix))


def _is_hook_installed() -> bool:
    """Python reads `.pth` files only in its own site folders, and not on PYTHONPATH, where cluster modules install."""
    folders = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    return any(os.path.isfile(os.path.join(folder, "tfnbcheck.pth")) for folder in folders)


def variables(handover: Handover | None) -> dict[str, str | None]:
    """The changes to today's variables that give a child this. None removes one."""
    changes: dict[str, str | None] = {VARIABLE: json.dumps(handover._asdict()) if handover else None}
    path = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    wanted = [folder for folder in path if folder != _SITE]
    if handover and not _is_hook_installed():
        wanted.insert(0, _SITE)
    if wanted != path:
        changes["PYTHONPATH"] = os.pathsep.join(wanted) or None
    return changes


def changed(env: Mapping[str, str], handover: Handover) -> dict[str, str]:
    return {name: value for name, value in {**env, **variables(handover)}.items() if value is not None}


def give(handover: Handover) -> None:
    """To every child from now on. If it holds nothing, the variables are as they were before the first fix."""
    is_empty = not (handover.fixes or handover.replays)
    for name, value in variables(None if is_empty else handover).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def give_fixes(has_replayed: bool = False) -> None:
    """Those that this process has now. The variables among them are inherited anyway."""
    from ..frameworks.choice import active
    from ..state import STATE
    from ..store import remembered

    applied, stored = STATE.snapshot.applied, remembered.read()
    fixes = [fix._replace(env={}) for fix in handed(applied) if fix.preload or fix.import_first]
    is_pending = not has_replayed and not {*stored.causes, *stored.cures} <= {one.cause for one in applied}
    give(Handover(current().prefix, active().module, fixes, is_pending))
