"""Runs uv, pip or conda, and says in plain words why it failed."""

from __future__ import annotations

import re
import shutil
import tempfile
from contextlib import closing, suppress
from typing import Callable, Sequence

from ..model.facts import Facts
from ..probes.child import Child, environment
from . import index

RESOLVE_LIMIT = 300.0  # seconds
INSTALL_LIMIT = 3 * 3600.0  # NVIDIA's wheels are several GB
# No installer has an exit status for these, so they are known by the words of the system or the HTTP library.
_OFFLINE = re.compile(
    r"(?i)NewConnectionError|Failed to establish|Name or service not known|name resolution|Network is unreachable"
    r"|Connection refused|ProxyError|dns error|error sending request|CondaHTTPError|Could not resolve host"
    r"|network connectivity is disabled|network was disabled"
)
_DOWN = re.compile(r"HTTP status server error|too many 5\d\d error responses")
_REFUSED = re.compile(r"401 Unauthorized|403 Forbidden")
_FULL = re.compile(r"(?i)No space left|Disk quota exceeded|not enough space")


class InstallError(OSError):
    """The message says what went wrong, in words for the user."""

    def __init__(self, message: str, output: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.output = tuple(output)


class CannotGoOnError(InstallError):
    """No other package or version would fare better."""


class RefusedError(InstallError):
    """One index wants a password. Another may still have other packages."""


def find_uv(facts: Facts) -> str:
    """uv comes with tfnbcheck, unless it was installed without its needs."""
    program = facts.process.env.get("UV")
    with suppress(ImportError, FileNotFoundError):
        from uv import find_uv_bin

        program = program or find_uv_bin()
    if not (program := program or shutil.which("uv")):
        raise CannotGoOnError("tfnbcheck needs uv to choose the versions. Run `%pip install uv`.")
    return program


def uv(facts: Facts, verb: str, *arguments: str, settings: index.UvSettings | None = None) -> list[str]:
    """A `uv pip` command for this interpreter. Without `settings`, the user's are read."""
    options = [] if verb == "uninstall" else (settings or index.for_uv(facts.process.env)).options
    return [find_uv(facts), "pip", verb, "--python", facts.process.executable, *options, *arguments]


def _failure(lines: list[str]) -> InstallError:
    text, last = "\n".join(lines), [line for line in lines if line.strip()][-8:]
    if _FULL.search(text):
        return CannotGoOnError("The disk is full.", last)
    if _OFFLINE.search(text):
        return CannotGoOnError("The package index cannot be reached. Check the network or the proxy.", last)
    if _DOWN.search(text):
        return CannotGoOnError("The package index answers with a server error. Try again later.", last)
    if _REFUSED.search(text):
        return RefusedError("A package index refused the request. Check its address and your credentials.", last)
    return InstallError("The installer failed.", last)


def run(
    command: Sequence[str],
    facts: Facts,
    limit: float,
    progress: Callable[[str], None] = lambda _: None,
    settings: index.UvSettings | None = None,
) -> list[str]:
    """Returns what it printed. Its temporary files are removed, however it ends."""
    env = {**environment(facts.process), **(settings or index.for_uv(facts.process.env)).variables}
    lines = []
    with tempfile.TemporaryDirectory(prefix="tfnbcheck-install-") as folder:
        # ipykernel forces colour on every child, which would put escape codes in the lines that are shown.
        env = {name: value for name, value in env.items() if "COLOR" not in name}
        env.update(NO_COLOR="1", PYTHONUNBUFFERED="1", PIP_NO_INPUT="1", TMPDIR=folder, TEMP=folder, TMP=folder)
        with closing(Child(command, env, limit)) as child:
            for line in child.lines():
                lines.append(line)
                progress(line)
    if child.failure and child.failure.limit:
        raise CannotGoOnError(f"The installer did not finish within {limit:g} seconds.", lines[-8:])
    if child.failure:
        raise _failure(lines)
    return lines
