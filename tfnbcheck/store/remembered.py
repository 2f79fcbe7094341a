"""What is remembered for one user and one environment, and the start-up file that acts on it.

Each entry is a file of its own, written atomically, so kernels that write at once cannot lose each other's entries.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FORMAT = 1
ENABLED = "enabled"  # the entry that is not a cause

# It runs in the user's namespace, so it binds no names.
_STARTUP = """\
# Written by tfnbcheck for `tfnbcheck enable` and remembered fixes; `tfnbcheck disable` and `undo` remove it.
# It does nothing in another environment, or once tfnbcheck is uninstalled.
if __import__("os").path.realpath(__import__("sys").prefix) == {prefix!a}:
    if getattr(__import__("importlib.util").util.find_spec("tfnbcheck"), "origin", None):
        __import__("tfnbcheck")._start_kernel(get_ipython(), {folder!a})
"""


class Entries(NamedTuple):
    causes: tuple[str, ...]
    enabled: bool
    damaged: tuple[str, ...]  # a message for each file that cannot be read


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def folder() -> Path:
    from platformdirs import user_config_dir

    return Path(user_config_dir("tfnbcheck", appauthor=False), _digest(os.path.realpath(sys.prefix)))


def _startup_files() -> list[Path]:
    """In the environment, or in the user's IPython profile if that is read-only. Each user has a file of their own."""
    profile = Path(os.environ.get("IPYTHONDIR") or Path.home() / ".ipython", "profile_default")
    name = f"00-tfnbcheck-{_digest(str(folder()))}.py"
    return [Path(sys.prefix, "etc", "ipython", "startup", name), profile / "startup" / name]


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".tmp")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        os.chmod(temporary, 0o644)  # in a shared environment, every user's kernel reads the start-up file
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def _fault(path: Path) -> str:
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))["format"]
    except (OSError, ValueError, KeyError, TypeError):
        return "is damaged"
    return "" if stored == FORMAT else "was written by a newer tfnbcheck"


def read() -> Entries:
    faults = {path: _fault(path) for path in sorted(folder().glob("*.json"))}
    names = [path.stem for path, fault in faults.items() if not fault]
    damaged = [f"`{path}` {fault}, so it is ignored and left as it is." for path, fault in faults.items() if fault]
    return Entries(tuple(name for name in names if name != ENABLED), ENABLED in names, tuple(damaged))


def remember(name: str) -> None:
    path = folder() / f"{name}.json"
    if path.exists() and _fault(path):
        with suppress(FileNotFoundError):
            path.replace(path.with_suffix(".damaged"))
    _write(path, json.dumps({"format": FORMAT, "name": name, "environment": sys.prefix}))
    text = _STARTUP.format(prefix=os.path.realpath(sys.prefix), folder=str(folder()))
    shared, own = _startup_files()
    try:
        _write(shared, text)
    except OSError:
        _write(own, text)


def forget(name: str | None = None) -> list[str]:
    """Remove one entry, or every cause, and with the last entry every trace. Returns what was removed."""
    stored = read()
    entries = [*stored.causes, ENABLED] if stored.enabled else list(stored.causes)
    gone = [entry for entry in entries if entry == name or (name is None and entry != ENABLED)]
    for entry in gone:
        (folder() / f"{entry}.json").unlink(missing_ok=True)
    # A file that cannot be read may be a newer release's, so only forgetting everything stops kernels from seeing it.
    if gone == entries and not (name and stored.damaged):
        shared, own = _startup_files()
        for path in (shared, own):
            with suppress(OSError):
                path.unlink()
        for empty in (folder(), folder().parent, *list(shared.parents)[:3], *list(own.parents)[:2]):
            with suppress(OSError):
                empty.rmdir()
    return gone
