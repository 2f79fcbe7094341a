"""Changes to this process, and taking them back."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Mapping

from ..model import Fix, Outcome, Stage
from ..probes.process import python_stage
from ..session import Applied, Session
from . import copies

_READ_AGAIN = "TF_USE_LEGACY_KERAS"  # changing it after the import, either way, mixes Keras 2 and 3


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def apply(session: Session, cause: str, fix: Fix) -> None:
    """Raises OSError if a library does not load. An interrupted fix can be run again, or undone."""
    fix = copies.make(fix)
    session.applied.append(Applied(cause, fix, {name: os.environ.get(name) for name in fix.env}))
    _set(fix.env)
    for path in fix.preload:
        if sys.platform == "win32":  # Python from the Microsoft Store does not search PATH
            os.add_dll_directory(os.path.dirname(path))
        # Never unloaded: a later request for its name gets this copy. `winmode` seeks its own DLLs on PATH.
        ctypes.CDLL(path, winmode=8)


def take_back(applied: Applied) -> Outcome:
    cause, fix, previous = applied
    imported = python_stage()[0] >= Stage.IMPORTED
    changed = [name for name, value in fix.env.items() if os.environ.get(name) != value]
    _set(
        {name: old for name, old in previous.items() if name not in changed and not (imported and name == _READ_AGAIN)}
    )
    if changed:
        return Outcome(cause, "manual", f"`{changed[0]}` has been changed since the fix, so it stays as it is.", fix)
    if fix.preload:
        return Outcome(
            cause, "restart", "A loaded library cannot be unloaded: restart the kernel to be rid of it.", fix
        )
    names = ", ".join(f"`{name}`" for name in fix.env)
    if imported:
        return Outcome(
            cause, "restart", f"TensorFlow may have read {names} already: restart the kernel to be sure.", fix
        )
    return Outcome(cause, "undone", f"{names} is as it was.", fix)
