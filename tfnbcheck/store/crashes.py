"""What a kernel leaves on disk while it runs, so that the notebook's next kernel can say how it died.

A clean end removes the files. Any that are left are a crash record: a JSON note of the running cell, and the spool.
A kernel holds a lock on its note, which shows that it is alive even to another container or host.
"""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..model.deaths import Death
from ..model.footprint import Footprint

FORMAT = 1
MAX_AGE = 7 * 24 * 3600
MAX_RECORDS = 50
TAIL = 32 << 10
# The format also has a `line`. It is written empty and never read, because a cell's source can hold a secret.
_FIELDS: dict[str, Any] = {"format": int, "of": list, "cell": (int, type(None)), "offset": int}
_SIZE_EVERY = 10.0  # seconds, unless the size has changed by a fiftieth
_PULSE_EVERY = 0.4
# Jupyter sends SIGTERM only to a kernel that has ignored its request to shut down for 2.5 seconds. One whose Python
# threads were running this shortly before the signal would have obeyed, so the signal was somebody else's.
_PULSE_LASTS = 1.5
_CELL_ID = re.compile(r"[\w-]{1,64}", re.ASCII)  # as nbformat has them. VS Code's hold the notebook's path
# This process's, the current one last. An interrupt can leave one behind, and its own lock does not keep a process out.
_own_notes: list[Path] = []


class _Slot(NamedTuple):
    """A part of the note with a fixed place, so that it changes in one write, from any thread."""

    start: int
    end: int


# Older notes lack `memory`, `pulse`, `exit` and `place`.
_SIZE, _PULSE, _EXIT, _CELL = _Slot(1, 80), _Slot(80, 112), _Slot(112, 144), _Slot(144, 304)


class Place(NamedTuple):
    """By which a page finds the cell that ran last. Before nbformat 4.5, ids do not outlast a page."""

    id: str = ""
    checksum: int | None = None  # Adler-32 of its source, which is too little to tell what the source was


class Remains(NamedTuple):
    cell: int | None
    output: bytes
    footprint: Footprint | None = None
    death: Death | None = None  # where the note shows it. A crash shows in the output
    place: Place = Place()


def private_folder() -> Path:
    user = str(os.getuid()) if sys.platform != "win32" else "records"  # there, the temporary folder is the user's own
    folder = Path(tempfile.gettempdir(), f"tfnbcheck-{user}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if sys.platform != "win32":
        status = folder.lstat()
        if status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise PermissionError(f"{folder} is not private")
    return folder


class Journal:
    """This kernel's note. The thread that runs the cells writes it, and another may write its size and pulse."""

    def __init__(self, identities: list[str]) -> None:
        self._note = private_folder() / f"{os.getpid()}-{os.urandom(4).hex()}.json"
        _own_notes.append(self._note)
        self.spool = self._note.with_suffix(".spool")
        self._file = open(self._note, "xb", 0, opener=lambda path, flags: os.open(path, flags, 0o600))  # noqa: SIM115
        _lock(self._file.fileno())
        self._length, self._touched = 0, time.monotonic()
        self._size, self._sized_at, self._pulse = 0, 0.0, 0.0
        self._place = ""  # as the note has it
        self._put(_Slot(0, _CELL.end), "{")
        self.end_cell(0)
        self.identify(identities)

    def _put(self, slot: _Slot, text: str) -> None:
        data = text.encode().ljust(slot.end - slot.start)
        try:
            if sys.platform == "win32":  # there, no other thread writes
                self._file.seek(slot.start)
                self._file.write(data)
            else:
                os.pwrite(self._file.fileno(), data, slot.start)
        except (OSError, ValueError):
            pass

    def identify(self, identities: list[str]) -> None:
        """`identities` are names that this kernel shares with the notebook's earlier kernels, and with no others."""
        rest = json.dumps({"format": FORMAT, "of": identities, "line": ""})[1:]
        self._length = max(self._length, _CELL.end + len(rest))
        self._put(_Slot(_CELL.end, self._length), rest)
        with suppress(OSError, ValueError):
            self._file.seek(self._length)

    def fileno(self) -> int:
        """Anything that is written here, after the note, shows that the kernel got SIGTERM."""
        return self._file.fileno()

    def begin_cell(self, number: int, offset: int, identity: object, source: str) -> None:
        """`offset` is where the cell's output starts in the spool."""
        if not (isinstance(identity, str) and _CELL_ID.fullmatch(identity)):
            identity = ""
        self._place = f'"place": ["{identity}", {zlib.adler32(source.encode("utf-8", "replace"))}],'
        self._put(_CELL, f'"cell": {number}, "offset": {offset}, {self._place}')

    def end_cell(self, offset: int) -> None:
        self._put(_CELL, f'"cell": null, "offset": {offset}, {self._place}')

    def is_size_due(self, size: int) -> bool:
        return abs(size - self._size) * 50 > self._size or time.monotonic() - self._sized_at > _SIZE_EVERY

    def note_size(self, footprint: Footprint) -> None:
        self._size, self._sized_at = footprint.used, time.monotonic()
        self._put(_SIZE, f'"memory": {json.dumps(footprint)},')

    def note_pulse(self) -> None:
        """Says that the kernel would obey a request to shut down just now."""
        if abs(time.time() - self._pulse) > _PULSE_EVERY:
            self._pulse = time.time()
            self._put(_PULSE, f'"pulse": {self._pulse:.2f},')

    def note_exit(self, status: int) -> None:
        if abs(status) < 1 << 32:
            self._put(_EXIT, f'"exit": {status:d},')

    def touch(self) -> None:
        """A record's age counts from the kernel's end, though its last cell may have run for days."""
        if time.monotonic() - self._touched > 3600:
            self._touched = time.monotonic()
            with suppress(OSError):
                os.utime(self._note)

    def discard(self) -> None:
        """Windows removes no open file. There, the spool removes its own as it closes."""
        self._file.close()
        _remove(self._note)


def claim(identities: list[str], is_unasked: bool = False) -> Remains | None:
    """The record of this notebook's last kernel, if it did not end cleanly. Also trims and clears the others.

    `is_unasked`: it is known that nobody asked Jupyter to end that kernel.
    """
    dead = []
    for path in {file.with_suffix(".json") for file in private_folder().glob("*")} - set(_own_notes[-1:]):
        with suppress(OSError):
            if path in _own_notes or not path.exists():
                _remove(path)
            elif not _is_locked(path):
                dead.append((path.stat().st_mtime, path))
    mine = []
    for rank, (modified, path) in enumerate(sorted(dead, reverse=True)):
        note = _read(path)
        if rank >= MAX_RECORDS or time.time() - modified > MAX_AGE:
            _remove(path)
        elif note and any(name in note["of"] for name in identities):
            mine.append(_remains(path, note) if is_unasked or not _may_be_a_restart(path, note, modified) else None)
            _remove(path)
        elif note:
            _trim(path, note, modified)
    return mine[0] if mine else None


def _footprint(field: Any) -> Footprint | None:
    with suppress(TypeError, ValueError, OverflowError):
        used, limit, is_confined, kills = field
        if 0 < int(used) < 1 << 70 and 0 < int(limit) < 1 << 70:
            return Footprint(int(used), int(limit), bool(is_confined), None if kills is None else int(kills))
    return None


def _lock(descriptor: int, test: bool = False) -> bool:
    """False if another process holds the lock, or the file system has none. Forks do not inherit this kind."""
    with suppress(OSError):
        if sys.platform == "win32":
            import msvcrt

            os.lseek(descriptor, 1 << 30, os.SEEK_SET)  # locked bytes cannot be read there, so take one past the end
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            os.lockf(descriptor, os.F_TEST if test else os.F_TLOCK, 0)
        return True
    return False


def _is_locked(path: Path) -> bool:
    with path.open("rb", 0) as file:
        return not _lock(file.fileno(), test=True)


def _read(path: Path) -> dict[str, Any] | None:
    """None if it is damaged, or of a later format. `requested` is the format's word for a SIGTERM."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        text = path.read_text("latin-1")
        note, end = json.JSONDecoder().raw_decode(text)
        if note["format"] == FORMAT and all(isinstance(note[key], kind) for key, kind in _FIELDS.items()):
            return {"requested": bool(text[end:].strip()), **note}
    return None


def _may_be_a_restart(path: Path, note: dict[str, Any], ended_at: float) -> bool:
    if note["requested"]:
        pulse = note.get("pulse")
        return not (note["cell"] and isinstance(pulse, float) and abs(ended_at - pulse) < _PULSE_LASTS)
    # On Windows, VS Code restarts by a kill that leaves no trace, and the system kills nothing for want of memory.
    is_idle = note["cell"] is None and not _tail(path.with_suffix(".spool"), note["offset"])
    return sys.platform == "win32" and is_idle and _death(note) is None


def _death(note: dict[str, Any]) -> Death | None:
    if isinstance(status := note.get("exit"), int):
        return Death("exited", status)
    return Death("terminated", signal="SIGTERM") if note["requested"] else None


def _place(field: Any) -> Place:
    with suppress(TypeError, ValueError, OverflowError):
        identity, checksum = field
        return Place(str(identity), int(checksum))
    return Place()


def _remains(path: Path, note: dict[str, Any]) -> Remains:
    output = _tail(path.with_suffix(".spool"), note["offset"])
    return Remains(note["cell"], output, _footprint(note.get("memory")), _death(note), _place(note.get("place")))


def _tail(spool: Path, offset: int) -> bytes:
    with suppress(OSError), spool.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        offset = offset if 0 <= offset <= size else 0
        start, data = file.seek(max(offset, size - TAIL)), file.read(TAIL).lstrip(b"\0")
        return data.partition(b"\n")[2] or data if start > offset else data
    return b""


def _trim(path: Path, note: dict[str, Any], modified: float) -> None:
    """A kernel that dies in a flood leaves all that it had not read."""
    spool = path.with_suffix(".spool")
    with suppress(OSError):
        if spool.stat().st_size > TAIL:
            spool.write_bytes(_tail(spool, note["offset"]))
            path.write_text(json.dumps({**note, "line": "", "offset": 0}))
            os.utime(path, (modified, modified))


def _remove(note: Path) -> None:
    for path in (note, note.with_suffix(".spool")):
        with suppress(OSError):
            path.unlink()
