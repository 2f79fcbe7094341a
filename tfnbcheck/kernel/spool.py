"""File descriptor 2, sent to a private append-only file.

Unlike a pipe that this process reads, a file keeps the last line before an abort, and cannot block a writer that holds
the GIL.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

READ_SIZE = 1 << 18
KEEP = 1 << 20  # of what has been read, for the crash record
RECLAIM_AFTER = 16 << 20
_MARK = b"tfnbcheck: native output of a running kernel\n"
_FLAGS = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND | getattr(os, "O_BINARY", 0)


class Spool:
    def __init__(self, path: Path) -> None:
        self._writer = os.open(path, _FLAGS, 0o600)
        try:
            os.write(self._writer, _MARK)
            self._reader = open(path, "rb", buffering=0)  # noqa: SIM115 (closed by `close`)
        except OSError:
            os.close(self._writer)
            raise
        self._identity = os.fstat(self._writer)
        self.offset, self._tail, self._reclaimed = len(_MARK), _MARK, 0
        self.truncated = False
        self.saved: int | None = None  # what descriptor 2 was, while it is ours

    def attach(self) -> None:
        if self.saved is None:
            self.saved = os.dup(2)
        os.dup2(self._writer, 2)

    def detach(self) -> None:
        if self.saved is not None:
            if self.is_attached():  # if the user has sent it elsewhere since, that stands
                os.dup2(self.saved, 2)
            os.close(self.saved)
            self.saved = None

    def is_attached(self) -> bool:
        try:
            return os.path.samestat(os.fstat(2), self._identity)
        except OSError:
            return False

    def size(self) -> int:
        return os.lseek(self._writer, 0, os.SEEK_END)

    def read(self) -> bytes:
        """The next block, or nothing."""
        self._reader.seek(self.offset - len(self._tail))
        data = self._reader.read(len(self._tail) + READ_SIZE)
        if not data.startswith(self._tail):
            # `echo >/dev/stderr` in a subprocess opens the file anew, and empties it.
            self.offset, self._tail, self._reclaimed, self.truncated = 0, b"", 0, True
            return self.read()
        data, self._tail = data[len(self._tail) :], data[-64:]
        self.offset += len(data)
        return data

    def reclaim(self, idle: bool) -> None:
        """Give back the disk space of what has been read."""
        if self.offset - self._reclaimed < RECLAIM_AFTER:
            return
        if _punch_hole(self._writer, self.offset - KEEP):
            self._reclaimed = self.offset
        elif idle and self.size() == self.offset:  # between cells, because a line written just now would be lost
            os.ftruncate(self._writer, 0)
            self.offset, self._tail, self._reclaimed = 0, b"", 0

    def close(self) -> None:
        self.detach()
        os.close(self._writer)
        self._reader.close()


def _punch_hole(descriptor: int, length: int) -> bool:
    if sys.platform == "linux":
        import ctypes

        keep_size_and_punch = 0x01 | 0x02
        with suppress(AttributeError):
            fallocate = ctypes.CDLL(None).fallocate
            return bool(fallocate(descriptor, keep_size_and_punch, ctypes.c_long(0), ctypes.c_long(length)) == 0)
    return False
