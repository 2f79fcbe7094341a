"""What slow probes have found out about files, kept for later processes for as long as those files stay as they are.

An answer is stored with every path that it depends on, absent ones too, and is given again only if each of them still
has the same stamp. Callers keep good news only: a fault may be a passing one, so it is looked at afresh each time.

Any thread may call these. There are no locks: each entry is written whole, and so is the file. Of two writers the last
wins, which can only cost the other's answers.
"""

from __future__ import annotations

import json
import os
import stat
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterable, NamedTuple

from ..store import files as stored
from ..version import __version__
from . import files

SETTLING = 2.0  # seconds. The coarsest file systems give two changes within this span the same time
SIZE_LIMIT = 1 << 19  # bytes of the file. The answers that were not used for longest give way


class Entry(NamedTuple):
    answer: Any  # as JSON can hold it
    paths: list[str]
    stamp: str


_used: dict[str, Entry] = {}  # by this process
_unsaved: set[str] = set()


def stamp(paths: Iterable[str]) -> str:
    """Different whenever one of these files or folders has changed, appeared or gone."""
    return stored.digest(repr([_stamp_of(path) for path in paths]))


def _stamp_of(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError as error:
        return error.errno
    # An installer can restore a file's time of modification. No program can set its time of change.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def recall(question: object) -> Entry | None:
    """What was kept, if it still holds. The question's `repr` says all that it depends on, apart from files."""
    key = stored.digest(repr(question))
    entry = _used.get(key) or _from_earlier_processes().get(key)
    if entry is None or entry.stamp != stamp(entry.paths):
        return None
    _used[key] = entry
    return entry


def keep(question: object, answer: object, paths: Iterable[str] = (), asked_at: float = 0.0) -> None:
    """`asked_at` is the `time.time()` before the files were read. If one was changing just then, nothing is kept."""
    key, paths = stored.digest(repr(question)), sorted(set(paths))
    entry = Entry(answer, paths, stamp(paths))
    if all(_has_settled(path, asked_at - SETTLING) for path in paths):
        _used[key] = entry
        _unsaved.add(key)


def _has_settled(path: str, before: float) -> bool:
    """Whether any change since that time will show in its stamp."""
    try:
        statuses = os.stat(path), os.lstat(path)
    except OSError:  # it may just have been deleted, which its folder would show
        folder = os.path.dirname(path) or "."
        return folder != path and _has_settled(folder, before)
    if sys.platform == "win32" and stat.S_ISDIR(statuses[0].st_mode):
        return False  # on FAT, a folder's time does not follow what it holds
    return all(max(status.st_mtime, status.st_ctime) < before for status in statuses)


def save() -> None:
    """Store what is new, beside what other processes have stored meanwhile. If that fails, it is only not stored."""
    if not _unsaved:
        return
    _unsaved.clear()
    used = _used.copy()
    others = {key: entry for key, entry in _read().items() if key not in used}
    lines, size = [], 0
    for key, entry in {**used, **others}.items():
        line = json.dumps([key, *entry])
        if size + len(line) <= SIZE_LIMIT:
            lines.append(line)
            size += len(line)
    body = "\n".join(lines)
    with suppress(OSError):
        if not _is_a_guest_in(_file()):
            stored.write(_file(), f"{_seal(body)}\n{body}")


def _file() -> Path:
    return stored.state_file("probes.cache")


def _is_a_guest_in(path: Path) -> bool:
    """Under `sudo`, the home folder can be the user's, who could no longer write to folders that root had made."""
    if sys.platform == "win32" or os.geteuid() != 0:
        return False
    return next(folder for folder in path.absolute().parents if folder.exists()).stat().st_uid != 0


@lru_cache(maxsize=None)
def _author() -> str:
    """Tells this copy of the probes from any other, also from an edited one that has the same version."""
    sources = [path for path in files.children(os.path.dirname(__file__)) if path.endswith(".py")]
    return __version__ + stamp(sources)


def _seal(body: str) -> str:
    return stored.digest(_author() + body)


def _read() -> dict[str, Entry]:
    """Nothing, if the file is absent or damaged, or another release wrote it."""
    seal, _, body = files.read(str(_file())).partition("\n")
    if seal != _seal(body):
        return {}
    return {key: Entry(*entry) for key, *entry in map(json.loads, body.splitlines())}


@lru_cache(maxsize=None)
def _from_earlier_processes() -> dict[str, Entry]:
    return _read()
