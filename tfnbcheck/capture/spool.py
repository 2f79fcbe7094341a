"""File descriptor 2, sent to a private append-only file.

Unlike a pipe that this process reads, a file keeps the last line before an abort, and cannot block a writer that holds
the GIL.
"""

from __future__ import annotations

import ctypes
import io
import os
import shutil
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl
    import resource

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
    """One thread reads, reclaims and closes. Any may attach, detach and ask for the size."""

    def __init__(self, path: Path) -> None:
        self._path, self._folder, self._writer = path, path.parent, os.open(path, _FLAGS, 0o600)
        try:
            os.write(self._writer, _SEAL)
            self._reader = _open(path)
        except OSError:
            os.close(self._writer)
            raise
        _share_lock(self._writer)
        self._identity = os.fstat(self._writer)
        self.offset, self._tail = len(_SEAL), _SEAL
        self._reclaimed = self._reserved = 0
        self.truncated = self.retired = False
        self._saved: int | None = None  # what descriptor 2 was, while it is ours
        self._lock = threading.RLock()  # held only to move descriptors

    def attach(self) -> None:
        with self._lock:
            if self.retired:
                return
            if self._saved is None:
                self._saved = os.dup(2)
            os.dup2(self._writer, 2)

    def detach(self) -> None:
        with self._lock:
            if self._saved is not None:
                if self.is_attached():  # if the user has sent it elsewhere since, that stands
                    os.dup2(self._saved, 2)
                saved, self._saved = self._saved, None
                os.close(saved)

    def retire(self) -> None:
        """Give descriptor 2 back for good. Children that have inherited the file can still write to it."""
        with self._lock:
            self.detach()
            if not self.retired:
                self.retired = True
                os.close(self._writer)

    def has_writers(self) -> bool:
        """Once it has retired: whether any process still has the file open for writing."""
        if sys.platform != "win32":
            try:
                fcntl.flock(self._reader, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                return isinstance(error, BlockingIOError)
            return False
        self._reader.close()
        try:
            self._path = self._path.rename(self._path.with_suffix(".ended"))  # Windows renames no open file
        except PermissionError:
            return True
        finally:
            self._reader = _open(self._path)
        return False

    def is_attached(self) -> bool:
        try:
            return os.path.samestat(os.fstat(2), self._identity)
        except OSError:
            return False

    def size(self) -> int:
        return os.fstat(self._reader.fileno()).st_size

    def modified(self) -> int:
        return os.fstat(self._reader.fileno()).st_mtime_ns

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
        # Lengthening an empty file puts a zero there too, and leaves alone what has been written since it was read.
        if data or not _fallocate(self._reader.fileno(), 0, 0, len(_SEAL)):
            with suppress(OSError):
                self._reader.seek(0)
                self._reader.write(_SEAL)
        sealed = _SEAL + data[1:]
        self.offset, self._tail, self._reclaimed, self._reserved = len(sealed), sealed[-64:], 0, 0
        return data

    def reclaim(self, idle: bool) -> None:
        """Give back the disk space of what has been read, and set some aside for what is to come."""
        if self._reserved - self.offset < RESERVE // 2:
            self._reserved = self.offset + RESERVE
            _fallocate(self._reader.fileno(), _KEEP_SIZE, self.offset, RESERVE)
        if self.offset - self._reclaimed < RECLAIM_AFTER:
            return
        if _punch_hole(self._reader.fileno(), (self.offset // KEEP - 1) * KEEP):
            self._reclaimed = self.offset
        elif idle and self.size() == self.offset:  # between cells, because a line written just now would be lost
            os.ftruncate(self._reader.fileno(), len(_SEAL))
            self.offset, self._tail, self._reclaimed, self._reserved = len(_SEAL), _SEAL, 0, 0

    def is_full(self, size: int = 0) -> bool:
        """Writers get no second try, so this says yes a little early."""
        if 0 <= _size_limit() < max(size, self.offset) + LOW_DISK:
            return True
        with suppress(OSError):
            disk = shutil.disk_usage(self._folder)
            return disk.total > 0 and disk.free < LOW_DISK
        return False

    def close(self) -> None:
        self._reader.close()
        with suppress(OSError):
            self._path.unlink()


def _size_limit() -> int:
    """Negative if there is none."""
    if sys.platform == "win32":
        return -1
    return resource.getrlimit(resource.RLIMIT_FSIZE)[0]


def _open(path: Path) -> io.FileIO:
    return io.FileIO(path, "r+")


def _share_lock(descriptor: int) -> None:
    """This kind of lock goes with every copy of the descriptor, in any process, and ends with the last."""
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)


def _fallocate(descriptor: int, mode: int, offset: int, length: int) -> bool:
    if sys.platform == "linux":
        with suppress(AttributeError):
            span = ctypes.c_long(offset), ctypes.c_long(length)
            return bool(ctypes.CDLL(None).fallocate(descriptor, mode, *span) == 0)
    return False


def _punch_hole(descriptor: int, length: int) -> bool:
    if sys.platform == "darwin":
        with suppress(OSError):
            fcntl.fcntl(descriptor, _F_PUNCHHOLE, struct.pack("IIqq", 0, 0, 0, length))
            return True
    return _fallocate(descriptor, _KEEP_SIZE | _PUNCH_HOLE, 0, length)
