"""Reading files that may not be there."""

from __future__ import annotations

import os
import sys


def read(*parts: str, limit: int = -1) -> str:
    try:
        with open(os.path.join(*parts), encoding="utf-8", errors="replace") as file:
            return file.read(limit)
    except OSError:
        return ""


def children(folder: str, prefix: str = "") -> list[str]:
    """The paths in a folder whose names start with `prefix`, sorted."""
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.startswith(prefix)]
    except OSError:
        return []


def modified(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def wheels() -> list[str]:
    """The folders of NVIDIA's wheels, in either layout: `nvidia/cublas` or `nvidia/cu13`."""
    return [wheel for entry in sys.path for wheel in children(os.path.join(entry or ".", "nvidia"))]
