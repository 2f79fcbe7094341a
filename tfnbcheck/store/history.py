"""The last states in which the framework worked in this environment, and what its trials gave."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from typing import Any, Iterable

from ..model.facts import Setup
from . import files

FORMAT = 1
# More than the last, because a set-up can run one cell and fail in the next, as one that cannot save a model does.
KEPT = 3
_KEPT_TRIALS = 20


def _setup(entry: Any) -> Setup | None:
    with suppress(KeyError, TypeError, ValueError):
        tables = entry["packages"], entry["variables"]
        if all(files.is_text_table(table) and None not in table.values() for table in tables):
            worked_at = float(entry["worked_at"])
            if 0 <= worked_at < 2**34:
                return Setup(entry["packages"], str(entry["driver"]), entry["variables"], worked_at)
    return None


def read() -> list[Setup]:
    """Newest first."""
    stored = files.read(files.state_file("worked.json"))
    entries = stored.get("states") if stored.get("format") == FORMAT else None
    return [setup for setup in map(_setup, entries if isinstance(entries, list) else ()) if setup]


def record(setup: Setup) -> None:
    path = files.state_file("worked.json")
    if files.is_newer(files.read(path), FORMAT):
        return
    others = [earlier for earlier in read() if earlier._replace(worked_at=0) != setup._replace(worked_at=0)]
    states = [one._asdict() for one in (setup._replace(worked_at=time.time()), *others)][:KEPT]
    with suppress(OSError):
        files.write(path, json.dumps({"format": FORMAT, "states": states}))


def _trials() -> dict[str, object]:
    results = files.read(files.state_file("trials.json")).get("results")
    return results if isinstance(results, dict) else {}


def has_passed(trial: str) -> bool:
    return _trials().get(files.digest(trial)) is True


def failed_among(trials: Iterable[str]) -> list[str]:
    results = _trials()
    return [trial for trial in trials if results.get(files.digest(trial)) is False]


def note_trial(trial: str, passed: bool) -> None:
    """`trial` says all that the result depends on. This file may be lost."""
    key = files.digest(trial)
    results = [(key, passed), *(item for item in _trials().items() if item[0] != key)][:_KEPT_TRIALS]
    with suppress(OSError):
        files.write(files.state_file("trials.json"), json.dumps({"results": dict(results)}))
