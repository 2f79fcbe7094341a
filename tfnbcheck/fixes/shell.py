"""The fixes applied to this process, as lines that give a script the same."""

from __future__ import annotations

import os
import shlex
import sys
from typing import Iterator

from ..session import Session


def _folders(session: Session) -> list[str]:
    """The folders of the preloaded libraries. One of them can also hold a wrong copy of another library."""
    folders = [os.path.dirname(path) for applied in session.applied for path in applied.fix.preload]
    for library in session.facts().libraries:
        first = next(filter(os.path.isfile, (os.path.join(folder, library.file) for folder in folders)), None)
        if first and library.path and library.ok and os.path.realpath(first) != os.path.realpath(library.path):
            folders.insert(0, os.path.dirname(library.path))
    return folders


def _variables(session: Session) -> dict[str, str | None]:
    variables = {name: os.environ.get(name) for applied in session.applied for name in applied.fix.env}
    if folders := _folders(session):
        name = "PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH"
        entries = [*folders, *filter(None, os.environ.get(name, "").split(os.pathsep))]
        variables[name] = os.pathsep.join(dict.fromkeys(entries))
    return variables


def _line(shell: str, name: str, value: str | None) -> str:
    if shell == "cmd":
        return f'set "{name}={value or ""}"'
    if shell == "powershell":
        quoted = "$null" if value is None else "'{}'".format(value.replace("'", "''"))
        return f"$env:{name} = {quoted}"
    if shell == "fish":
        return f"set -e {name};" if value is None else f"set -gx {name} {shlex.quote(value)};"
    return f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"


def lines(session: Session, shell: str) -> Iterator[str]:
    return (_line(shell, name, value) for name, value in _variables(session).items())
