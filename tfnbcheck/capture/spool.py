"""File descriptor 2, sent to a private append-only file.

Unlike a pipe that this process reads, a file keeps the last line before an abort, and cannot block a writer that holds
the GIL.
"""

from __future__ import annotations

import os
import shutil
import struct
import sys
from contextlib import suppress
from pathlib import Path

READ_SIZE = 1 << 18
KEEP = 1 << 20  # of what has been read, for the crash record
RECLAIM_AFTER = 16 << 20
RESERVE = 1 << 18  # set aside, for what is written between the disk filling up and our noticing
LOW_DISK = 4 << 20
_SEAL = b"\0"  # the first byte, for as long as nobody has emptied the file; a punched hole reads the same
_FLAGS = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND | getattr(os, "O_BINARY", 0)
_KEEP_SIZE, _PUNCH_HOLE = 0x01, 0x02  # Linux's fallocate
_F_PUNCHHOLE = 99  # macOS's fcntl


def write_all(descriptor: int, data: bytes) -> None:
    with suppress(OSError):
        while data:
            data = data[os.write(descriptor, data) :]


class Spool:
    """One thread reads and reclaims; any may do the rest."""

    def __init__(self, path: Path) -> None:
        self._folder, self.writer = path.parent, os.open(path, _FLAGS, 0o600)
        try:
            os.write(self.writer, _SEAL)
            self._reader = open(path, "r+b", buffering=0)  # noqa: SIM115 (closed by `close`)
        except OSError:
            os.close(self.writer)
            raise
        self._identity = os.fstat(self.writer)
        self.offset, self._tail = len(_SEAL), _SEAL
        self._reclaimed = self._reserved = 0
        self.truncated = False
        self._saved: int | None = None  # what descriptor 2 was, while it is ours

    def attach(self) -> None:
        if self._saved is None:
            self._saved = os.dup(2)
        os.dup2(self.writer, 2)

    def detach(self) -> None:
        saved, self._saved = self._saved, None
        if saved is not None:
            if self.is_attached():  # if the user has sent it elsewhere since, that stands
                os.dup2(saved, 2)
            os.close(saved)

    def is_attached(self) -> bool:
        try:
            return os.path.samestat(os.fstat(2), self._identity)
        except OSError:
            return False

    def size(self) -> int:
        return os.lseek(self.writer, 0, os.SEEK_END)

    def modified(self) -> int:
        return os.fstat(self.writer).st_mtime_ns

    def _read_at(self, offset: int, size: int) -> bytes:
        self._reader.seek(offset)
        return self._reader.read(size)

    def read(self, end: int) -> bytes:
        """The next block before `end`, or nothing."""
        known = len(self._tail)
        data = self._read_at(self.offset - known, known + max(0, min(READ_SIZE, end - self.offset)))
        if not data.startswith(self._tail) or self._read_at(0, 1) != _SEAL:
            self.truncated = True  # on Linux, `>/dev/stderr` opens the file anew and empties it
            return self._start_over()
        data, self._tail = data[known:], data[-64:]
        self.offset += len(data)
        return data

    def _start_over(self) -> bytes:
        """Read the first block, and seal the file again without moving what another writer may be in the middle of."""
        data = self._read_at(0, READ_SIZE)
        with suppress(OSError):
            self._reader.seek(0)
            os.write(self._reader.fileno() if data else self.writer, _SEAL)
        sealed = _SEAL + data[1:]
        self.offset, self._tail, self._reclaimed, self._reserved = len(sealed), sealed[-64:], 0, 0
        return data

    def reclaim(self, idle: bool) -> None:
        """Give back the disk space of what has been read, and set some aside for what is to come."""
        if self._reserved - self.offset < RESERVE // 2:
            self._reserved = self.offset + RESERVE
            _fallocate(self.writer, _KEEP_SIZE, self.offset, RESERVE)
        if self.offset - self._reclaimed < RECLAIM_AFTER:
            return
        if _punch_hole(self.writer, (self.offset // KEEP - 1) * KEEP):
            self._reclaimed = self.offset
        elif idle and self.size() == self.offset:  # between cells, because a line written just now would be lost
            os.ftruncate(self.writer, len(_SEAL))
            self.offset, self._tail, self._reclaimed, self._reserved = len(_SEAL), _SEAL, 0, 0

    def is_full(self, size: int = 0) -> bool:
        """Writers get no second try, so this says yes a little early."""
        if sys.platform != "win32":
            import resource

            if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < max(size, self.offset) + LOW_DISK:
                return True
        with suppress(OSError):
            disk = shutil.disk_usage(self._folder)
            return disk.total > 0 and disk.free < LOW_DISK
        return False

    def close(self) -> None:
        os.close(self.writer)
        self._reader.close()


def _fallocate(descriptor: int, mode: int, offset: int, length: int) -> bool:
    if sys.platform == "linux":
        with suppress(ImportError, AttributeError):
            import ctypes

            span = ctypes.c_long(offset), ctypes.c_long(length)
            return bool(ctypes.CDLL(None).fallocate(descriptor, mode, *span) == 0)
    return False


def _punch_hole(descriptor: int, length: int) -> bool:
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(descriptor, _F_PUNCHHOLE, struct.pack("IIqq", 0, 0, 0, length))
            return True
    return _fallocate(descriptor, _KEEP_SIZE | _PUNCH_HOLE, 0, length)
