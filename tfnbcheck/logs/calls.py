"""Whose code an exception or a warning came out of, read from the calls that were running."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from types import FrameType
from typing import Iterable, NamedTuple

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SHELL = ("IPython", "ipykernel", "tfnbcheck")  # they run the user's code, and ask for nothing themselves


class Call(NamedTuple):
    module: str
    package: str  # the installed package that the module is in, or "" for the user's own code
    is_import: bool


@lru_cache(maxsize=256)
def _holds_distributions(folder: str) -> bool:
    try:
        return any(name.endswith(".dist-info") for name in os.listdir(folder))
    except OSError:
        return False


@lru_cache(maxsize=4096)
def _package(module: str, file: str) -> str | None:
    """None for Python's own modules, and "" for the user's."""
    name = module.partition(".")[0]
    if name in _SHELL or file.startswith("<frozen"):
        return None
    folder, found, _ = file.rpartition(os.sep + name)
    if "site-packages" in file or "dist-packages" in file or (found and _holds_distributions(folder)):
        return name
    return None if file.startswith(_STANDARD_LIBRARY) else ""


def _call(module: object, file: str, function: str) -> Call | None:
    package = _package(module, file) if isinstance(module, str) else ""
    return None if package is None else Call(str(module), package, function == "<module>")


def read(frames: Iterable[FrameType]) -> list[Call]:
    calls = (_call(frame.f_globals.get("__name__"), frame.f_code.co_filename, frame.f_code.co_name) for frame in frames)
    return [call for call in calls if call]


def package_of(kind: type) -> str:
    """The installed package that defines a class, or ""."""
    file = getattr(sys.modules.get(kind.__module__), "__dict__", {}).get("__file__")
    return (_package(kind.__module__, file) or "") if isinstance(file, str) else ""


def below_the_user(calls: list[Call]) -> list[Call]:
    """The calls that followed the last line of the user's own code."""
    users = [position for position, call in enumerate(calls) if not call.package]
    return calls[users[-1] + 1 :] if users else calls
