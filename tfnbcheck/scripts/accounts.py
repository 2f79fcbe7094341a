"""What each watched Python of a command knows, left for `tfnbcheck run` in a private folder that ends with it."""

from __future__ import annotations

import os
import pickle
from contextlib import suppress
from typing import Iterator, NamedTuple

from ..model.events import Snapshot
from ..state import STATE

_SUFFIX = ".snapshot"


class Account(NamedTuple):
    snapshot: Snapshot
    has_raised: bool  # an exception has ended it


def leave(folder: str, has_raised: bool = False) -> None:
    """In one step, so that a kill never leaves half of it."""
    path = os.path.join(folder, str(os.getpid()))
    with STATE.guarded("report of the script"), suppress(OSError):  # `run` may have ended
        with open(path, "wb") as file:
            pickle.dump(Account(STATE.snapshot._replace(fingerprint=None), has_raised), file)
        os.replace(path, path + _SUFFIX)


def written(folder: str) -> dict[str, int]:
    """Each account's path, and when it was left. The command may have removed the folder, or there may be none."""
    with suppress(OSError):
        return {entry.path: entry.stat().st_mtime_ns for entry in os.scandir(folder) if entry.name.endswith(_SUFFIX)}
    return {}


def _read_all(folder: str) -> Iterator[Account]:
    """The latest first."""
    times = written(folder)
    for path in sorted(times, key=times.__getitem__, reverse=True):
        with suppress(OSError), open(path, "rb") as file:
            yield pickle.load(file)


def foremost(folder: str) -> Account | None:
    """Of several programs, the latest that an exception has ended, or else the one that computed longest."""

    def weight(account: Account) -> tuple[bool, float]:
        run = account.snapshot.measured
        return account.has_raised, run.seconds if run else 0.0

    return max(_read_all(folder), key=weight, default=None)
