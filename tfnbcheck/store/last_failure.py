"""What ended the last script, so that `tfnbcheck fix` can repeat it in a trial. This file may be lost."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any, Mapping

from ..model.repairs import Failure, Need
from . import files

_FILE = "failure.json"


def _stamp(versions: Mapping[str, str]) -> str:
    return files.digest(repr(sorted(versions.items())))


def record(failure: Failure, versions: Mapping[str, str]) -> None:
    """Without its message, which can quote the user's data."""
    with suppress(OSError):
        stored = {"packages": _stamp(versions), "failure": failure._replace(message="")}
        files.write(files.state_file(_FILE), json.dumps(stored))


def _with_tuples(values: list[Any]) -> list[Any]:
    return [tuple(value) if isinstance(value, list) else value for value in values]


def read(versions: Mapping[str, str]) -> Failure | None:
    """None once the installed packages have changed."""
    stored = files.read(files.state_file(_FILE))
    if stored.get("packages") != _stamp(versions):
        return None
    try:
        failure = Failure(*_with_tuples(stored["failure"]))
        return failure._replace(need=failure.need and Need(*_with_tuples(list(failure.need))))
    except (KeyError, TypeError):
        return None
