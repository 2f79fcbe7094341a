"""What is remembered for one user and one environment, and the start-up file that acts on it.

Each entry is a file of its own, written atomically, so kernels that write at once cannot lose each other's entries.
"""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from . import files

FORMAT = 1
_CURE = ".cure"  # the suffix of an entry that holds its own changes
ENABLED = "enabled"  # the entry that is not a cause

# It runs in the user's namespace, so it binds no names.
_STARTUP = """\
# Written by tfnbcheck for `tfnbcheck enable` and remembered fixes; `tfnbcheck disable` and `undo` remove it.
# It does nothing in another environment, or once tfnbcheck is uninstalled.
if __import__("os").path.realpath(__import__("sys").prefix) == {prefix!a}:
    if getattr(__import__("importlib.util").util.find_spec("tfnbcheck"), "origin", None):
        __import__("tfnbcheck")._start_kernel(get_ipython(), {folder!a})
"""


class Cure(NamedTuple):
    variables: Mapping[str, Sequence[str | None]]  # for each name, the value that it had and the one that it gets
    import_first: Sequence[str]


class Entries(NamedTuple):
    causes: tuple[str, ...]  # whose fixes are worked out afresh
    cures: dict[str, Cure]
    enabled: bool
    damaged: tuple[str, ...]  # a message for each file that cannot be read


def folder() -> Path:
    from platformdirs import user_config_dir

    return Path(user_config_dir("tfnbcheck", appauthor=False), files.environment_id())


def _startup_files() -> list[Path]:
    """In the environment, or in the user's IPython profile if that is read-only. Each user has a file of their own."""
    profile = Path(os.environ.get("IPYTHONDIR") or Path.home() / ".ipython", "profile_default")
    name = f"00-tfnbcheck-{files.digest(str(folder()))}.py"
    return [Path(sys.prefix, "etc", "ipython", "startup", name), profile / "startup" / name]


def _cure(stored: dict[str, Any]) -> Cure | None:
    variables, modules = stored.get("variables"), stored.get("import_first")
    if not (isinstance(variables, dict) and isinstance(modules, list)):
        return None
    pairs = all(isinstance(pair, list) and len(pair) == 2 for pair in variables.values())
    if pairs and all(value is None or isinstance(value, str) for pair in variables.values() for value in pair):
        return Cure(variables, modules) if all(isinstance(module, str) for module in modules) else None
    return None


def _fault(path: Path) -> str:
    stored = files.read(path)
    if "format" in stored and stored["format"] != FORMAT:
        return "was written by a newer tfnbcheck"
    return "" if "format" in stored and (path.suffix != _CURE or _cure(stored)) else "is damaged"


def read() -> Entries:
    faults = {path: _fault(path) for path in sorted([*folder().glob("*.json"), *folder().glob(f"*{_CURE}")])}
    sound = [path for path, fault in faults.items() if not fault]
    names = [path.stem for path in sound if path.suffix != _CURE]
    cures = {path.stem: cure for path in sound if path.suffix == _CURE and (cure := _cure(files.read(path)))}
    damaged = [f"`{path}` {fault}, so it is ignored and left as it is." for path, fault in faults.items() if fault]
    return Entries(tuple(name for name in names if name != ENABLED), cures, ENABLED in names, tuple(damaged))


def _store(path: Path, **fields: object) -> None:
    if path.exists() and _fault(path):
        with suppress(FileNotFoundError):
            path.replace(path.with_suffix(".damaged"))
    files.write(path, json.dumps({"format": FORMAT, "name": path.stem, "environment": sys.prefix, **fields}))
    text = _STARTUP.format(prefix=os.path.realpath(sys.prefix), folder=str(folder()))
    shared, own = _startup_files()
    try:
        files.write(shared, text, mode=0o644)  # in a shared environment, every user's kernel reads it
    except OSError:
        files.write(own, text)


def remember(name: str) -> None:
    _store(folder() / f"{name}.json")


def remember_cure(cause: str, cure: Cure) -> None:
    """It adds to the cause's earlier cure, since that was in effect while this one was proved."""
    earlier = read().cures.get(cause, Cure({}, ()))
    modules = list(dict.fromkeys([*cure.import_first, *earlier.import_first]))
    _store(folder() / f"{cause}{_CURE}", variables={**earlier.variables, **cure.variables}, import_first=modules)


def forget(name: str | None = None) -> list[str]:
    """Remove one entry, or every cause, and with the last entry every trace. Returns what was removed."""
    stored = read()
    paths = [*(f"{cause}.json" for cause in stored.causes), *(f"{cause}{_CURE}" for cause in stored.cures)]
    entries = [folder() / path for path in ([*paths, f"{ENABLED}.json"] if stored.enabled else paths)]
    gone = [entry for entry in entries if entry.stem == name or (name is None and entry.stem != ENABLED)]
    for entry in gone:
        entry.unlink(missing_ok=True)
    # A file that cannot be read may be a newer release's, so only forgetting everything stops kernels from seeing it.
    if gone == entries and not (name and stored.damaged):
        shared, own = _startup_files()
        for path in (shared, own):
            with suppress(OSError):
                path.unlink()
        for empty in (folder(), folder().parent, *list(shared.parents)[:3], *list(own.parents)[:2]):
            with suppress(OSError):
                empty.rmdir()
    return list(dict.fromkeys(entry.stem for entry in gone))
