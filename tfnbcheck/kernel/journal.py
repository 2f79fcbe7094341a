"""What a kernel leaves on disk while it runs, so that the notebook's next kernel can say how it died.

A clean end removes the files. Any that are left are a crash record: a JSON note of the running cell, and the spool.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

FORMAT = 1
MAX_AGE = 7 * 24 * 3600
MAX_RECORDS = 50
TAIL = 32 << 10


class Remains(NamedTuple):
    cell: int | None
    first_line: str
    output: bytes


def private_folder() -> Path:
    user = str(os.getuid()) if sys.platform != "win32" else "records"  # there, the temporary folder is the user's own
    folder = Path(tempfile.gettempdir(), f"tfnbcheck-{user}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if sys.platform != "win32":
        status = folder.lstat()
        if status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise PermissionError(f"{folder} is not private")
    return folder


def _identities(shell: Any) -> list[str]:
    """Names that this kernel shares with the notebook's earlier kernels, and with no other notebook's."""
    connection = getattr(getattr(getattr(shell, "kernel", None), "parent", None), "connection_file", None)
    names = [f"kernel {os.path.basename(connection)}"] if connection else []  # survives a restart
    if notebook := shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME"):
        inode = 0
        with suppress(OSError):  # after a rename, a new notebook can get the old name
            inode = os.stat(notebook).st_ino
        names.append(f"notebook {inode} {os.path.abspath(notebook)[-300:]}")
    return names


class Journal:
    def __init__(self, shell: Any) -> None:
        self._identities = _identities(shell)
        self._note = private_folder() / f"{os.getpid()}-{os.urandom(4).hex()}.json"
        self.spool = self._note.with_suffix(".spool")
        self._file = open(os.open(self._note, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", 0)  # noqa: SIM115
        self._head = json.dumps({"format": FORMAT, "pid": os.getpid(), "time": time.time(), "of": self._identities})[
            :-1
        ]
        self._length = 0

    def mark(self, cell: int | None, source: str, offset: int) -> None:
        first_line = json.dumps(source.lstrip().partition("\n")[0][:120]) if source else '""'
        note = f'{self._head}, "cell": {cell or "null"}, "line": {first_line}, "offset": {offset}}}'.encode()
        self._length = max(self._length, len(note))  # each note covers the whole of the last, in one write
        with suppress(OSError, ValueError):
            self._file.seek(0)
            self._file.write(note.ljust(self._length))

    def discard(self) -> None:
        self._file.close()
        _remove(self._note)

    def claim(self) -> Remains | None:
        """The record of this notebook's last kernel, if it did not end cleanly. Also clears old records."""
        dead = []
        for path in self._note.parent.glob("*.json"):
            with suppress(OSError):
                if path != self._note and not _is_alive(path):
                    dead.append((path.stat().st_mtime, path))
        found = None
        for rank, (modified, path) in enumerate(sorted(dead, reverse=True)):
            note = _read(path)
            mine = note is not None and not set(note["of"]).isdisjoint(self._identities)
            current = rank < MAX_RECORDS and time.time() - modified < MAX_AGE
            if note and mine and current and found is None:
                found = Remains(note["cell"], note["line"], _tail(path.with_suffix(".spool"), note["offset"]))
            if mine or not current:
                _remove(path)
        return found


def _read(path: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        note = json.loads(path.read_bytes())
        if note["format"] == FORMAT:
            return {key: note[key] for key in ("pid", "time", "of", "cell", "line", "offset")}
    return None


def _is_alive(path: Path) -> bool:
    import psutil

    note = _read(path)
    with suppress(psutil.Error, ValueError):
        process = psutil.Process(int(path.name.partition("-")[0]))
        reused = note is not None and process.create_time() > note["time"] + 2
        return not reused and process.status() != psutil.STATUS_ZOMBIE
    return False


def _tail(spool: Path, offset: int) -> bytes:
    with suppress(OSError), spool.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        start = file.seek(max(offset if offset <= size else 0, size - TAIL))
        return file.read().partition(b"\n")[2] if start > offset else file.read()
    return b""


def _remove(note: Path) -> None:
    for path in (note.with_suffix(".spool"), note):
        with suppress(OSError):
            path.unlink()
