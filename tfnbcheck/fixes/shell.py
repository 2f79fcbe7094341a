"""The fixes applied to this process, as lines that give a script the same."""

from __future__ import annotations

import os
import shlex
import sys
from typing import Iterator

from .. import survey
from ..model.fixes import Export
from ..state import STATE


def applied_changes() -> Export:
    return Export.of(change for applied in STATE.snapshot.applied for change in applied.fix.changes)


def _folders(preloaded: list[str]) -> list[str]:
    """The folders of the preloaded libraries. One of them can also hold a wrong copy of another library."""
    folders = [os.path.dirname(path) for path in preloaded]
    for library in survey.read_facts().libraries:
        first = next(filter(os.path.isfile, (os.path.join(folder, library.file) for folder in folders)), None)
        if first and library.path and library.ok and os.path.realpath(first) != os.path.realpath(library.path):
            folders.insert(0, os.path.dirname(library.path))
    return folders


def _variables() -> dict[str, str | None]:
    export = applied_changes()
    variables = {name: os.environ.get(name) for name in export.env}
    if folders := _folders(export.preload):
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


def lines(shell: str) -> Iterator[str]:
    return (_line(shell, name, value) for name, value in _variables().items())
