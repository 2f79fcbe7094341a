"""The kinds of change that a fix is made of. Each describes, applies, undoes and exports itself.

Rules make them and views describe them. Only `fixes` applies or undoes one.
"""

from __future__ import annotations

import ctypes
import os
import sys
import zlib
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from shutil import copyfile, rmtree
from typing import Sequence

from .model.fixes import Export, Installer, Move, Undone
from .model.frozen import Frozen

NAMED = 3  # packages that a title names
_STAYS_LOADED = Undone("restart", "A loaded library cannot be unloaded. Restart the kernel to remove it.")


def _set(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class Variable(Frozen):
    name: str
    value: str | None  # None removes it
    previous: str | None
    final_after_import: bool = False  # changing it once the framework has been imported does harm, either way
    outlasts_process = False

    def describe(self) -> str:
        return f"Unsets `{self.name}`" if self.value is None else f"Sets `{self.name}={self.value}`"

    def apply(self, installer: Installer) -> None:
        _set(self.name, self.value)

    def undo(self, framework_imported: bool) -> Undone:
        if os.environ.get(self.name) not in (self.value, self.previous):
            return Undone("manual", f"`{self.name}` has been changed since the fix, so it stays as it is.")
        if not (framework_imported and self.final_after_import):
            _set(self.name, self.previous)
        if framework_imported:
            return Undone("restart", f"`{self.name}` may have been read already. Restart the kernel to be sure.")
        return Undone("undone", f"`{self.name}` has its old value again.")

    def export(self, into: Export) -> None:
        into.env[self.name] = self.value


class Preload(Frozen):
    """A library that is loaded by its path. A later request for its name gets this copy."""

    path: str
    outlasts_process = False

    def describe(self) -> str:
        return f"Loads `{self.path}`"

    def apply(self, installer: Installer) -> None:
        if sys.platform == "win32":  # Python from the Microsoft Store does not search PATH
            os.add_dll_directory(os.path.dirname(self.path))
        ctypes.CDLL(self.path, winmode=8)  # on Windows, that mode seeks the library's own DLLs on PATH

    def undo(self, framework_imported: bool) -> Undone:
        return _STAYS_LOADED

    def export(self, into: Export) -> None:
        into.preload.append(self.path)


class RenamedCopy(Frozen):
    """A DLL that is installed under another name than the one asked for, loaded from a private copy."""

    source: str
    name: str
    outlasts_process = False

    @staticmethod
    def _folder() -> Path:
        import tempfile

        return Path(tempfile.gettempdir(), "tfnbcheck-dlls")  # on Windows, the temporary folder is the user's own

    @classmethod
    def remove_all(cls) -> None:
        """Windows keeps a DLL that any process has loaded, so a copy can only be removed by a later one."""
        rmtree(cls._folder(), ignore_errors=True)

    def _path(self) -> Path:
        modified = 0
        with suppress(OSError):
            modified = os.stat(self.source).st_mtime_ns
        return self._folder() / f"{zlib.crc32(os.fsencode(self.source)):08x}-{modified:x}" / self.name

    def describe(self) -> str:
        return f"Loads a private copy of `{self.source}`, named `{self.name}`"

    def apply(self, installer: Installer) -> None:
        copy = self._path()
        if not copy.exists():  # if it does, another kernel may have it loaded
            copy.parent.mkdir(parents=True, exist_ok=True)
            partial = copyfile(self.source, copy.with_suffix(f".{os.getpid()}"))
            with suppress(FileExistsError):
                os.rename(partial, copy)
        Preload(str(copy)).apply(installer)

    def undo(self, framework_imported: bool) -> Undone:
        return _STAYS_LOADED

    def export(self, into: Export) -> None:
        into.preload.append(str(self._path()))


class ImportFirst(Frozen):
    """A package that has to be imported before the framework."""

    module: str
    outlasts_process = False

    def describe(self) -> str:
        return f"Imports `{self.module}` first"

    def apply(self, installer: Installer) -> None:
        try:
            import_module(self.module)
        except Exception as error:
            raise OSError(f"`{self.module}` cannot be imported ({type(error).__name__})") from error

    def undo(self, framework_imported: bool) -> Undone:
        return Undone("restart", f"`{self.module}` stays imported until the kernel restarts.")

    def export(self, into: Export) -> None:
        into.import_first.append(self.module)


def describe_size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 0.1):.1f} MB"


def name_moves(moves: Sequence[Move]) -> str:
    """In a few words, by the first of them."""
    named = ", ".join(map(str, moves[:NAMED]))
    return f"{named} and {len(moves) - NAMED} more" if len(moves) > NAMED else named


def describe_moves(moves: Sequence[Move]) -> str:
    """One a line, each with the size of its download, and then their sum."""
    lines = [f"  {move} ({describe_size(move.size)})" if move.size else f"  {move}" for move in moves]
    sizes = [move.size for move in moves if move.new]
    if None in sizes:
        lines.append("The package index does not give every size.")
    elif len(sizes) > 1:
        lines.append(f"That is {describe_size(sum(filter(None, sizes)))} in all.")
    return "\n".join([*lines, "Nothing else changes."])


class Packages(Frozen):
    """A rule gives the requirements. They can be applied once a resolver has turned them into moves."""

    requirements: tuple[str, ...]
    moves: tuple[Move, ...] = ()
    outlasts_process = True

    def describe(self) -> str:
        if self.moves:
            return f"Installs:\n{describe_moves(self.moves)}"
        return "\n".join(f"Installs `{requirement}`" for requirement in self.requirements)

    def apply(self, installer: Installer) -> None:
        installer(self.moves)

    def undo(self, framework_imported: bool) -> Undone:
        """They are put back from the record on disk, which outlasts this process."""
        return Undone("manual", "The installed packages stay. `%tfcheck undo --install` puts back the old versions.")

    def export(self, into: Export) -> None:
        into.install += self.requirements
        into.moves += self.moves
