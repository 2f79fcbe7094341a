"""Private copies of DLLs that are installed under another name than the one TensorFlow asks for."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..model import Fix


def _folder() -> Path:
    return Path(tempfile.gettempdir(), "tfnbcheck-dlls")  # on Windows, the temporary folder is the user's own


def make(fix: Fix) -> Fix:
    """The same fix, with the copy in place of the file that it renames, and the copy's folder on PATH."""
    if not fix.rename:
        return fix
    source = Path(fix.preload[-1])
    copy = _folder() / hashlib.sha256(f"{source} {source.stat().st_mtime_ns}".encode()).hexdigest()[:16] / fix.rename
    if not copy.exists():  # if it does, another kernel may have it loaded
        copy.parent.mkdir(parents=True, exist_ok=True)
        partial = shutil.copyfile(source, copy.with_suffix(f".{os.getpid()}"))
        with suppress(FileExistsError):
            os.rename(partial, copy)
    env = {**fix.env, "PATH": f"{copy.parent};{fix.env['PATH']}"}
    return replace(fix, preload=(*fix.preload[:-1], str(copy)), env=env, rename="")


def remove() -> None:
    """Windows keeps a DLL that any process has loaded."""
    shutil.rmtree(_folder(), ignore_errors=True)
