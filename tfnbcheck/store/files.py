"""Small files of JSON, kept for one user and one environment."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def environment_id() -> str:
    return digest(os.path.realpath(sys.prefix))


def state_file(name: str) -> Path:
    from platformdirs import user_state_dir

    return Path(user_state_dir("tfnbcheck", appauthor=False), "environments", environment_id(), name)


def write(path: Path, text: str, mode: int = 0o600) -> None:
    """In one step, so that a reader never finds half of it."""
    import tempfile

    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".tmp")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        os.chmod(temporary, mode)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def read(path: Path) -> dict[str, Any]:
    """Empty if the file is absent or damaged."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError, RecursionError):
        return {}
    return stored if isinstance(stored, dict) else {}


def is_newer(stored: dict[str, Any], own_format: int) -> bool:
    """Whether a later release wrote it. Such a file is neither read nor written over."""
    return isinstance(stored.get("format"), int) and stored["format"] > own_format


def is_text_table(value: object) -> bool:
    return isinstance(value, dict) and all(item is None or isinstance(item, str) for item in value.values())
