"""The names by which a kernel finds the crash record of its notebook's last kernel."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any

from . import ipython


def _jupyter_notebook() -> str | None:
    name = os.environ.get("JPY_SESSION_NAME")
    if name and sys.platform != "win32":
        import psutil  # ipykernel has imported it

        with suppress(psutil.Error, KeyError, ValueError):
            if psutil.Process(int(os.environ["JPY_PARENT_PID"])).environ().get("JPY_SESSION_NAME") == name:
                return None  # only inherited: that notebook runs this one, as with `!papermill`
    return name


def identities(shell: Any) -> list[str]:
    """Names that this kernel shares with the notebook's earlier kernels, and with no other notebook's."""
    if ipython.is_terminal(shell):
        return [f"terminal {os.getppid()}"]
    connection = ipython.connection_file(shell)
    names = [f"kernel {connection}"] if connection else []  # survives a restart, except in VS Code
    if notebook := ipython.vs_code_notebook(shell) or _jupyter_notebook():
        inode = 0
        with suppress(OSError):  # after a rename, a new notebook can get the old name
            inode = os.stat(notebook).st_ino
        names.append(f"notebook {inode} {os.path.abspath(notebook)}")
    return names
