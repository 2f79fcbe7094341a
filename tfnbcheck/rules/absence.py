"""Reads which module or name an error says is not there."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..model.tracebacks import Frame

_ABSENT = (
    r"module '?(?P<owner>[\w.]{1,99})'? has no attribute '?(?P<attribute>\w{1,99})"
    r"|cannot import name '?(?P<name>\w{1,99})'? from (?:partially initialized module )?'?(?P<source>[\w.]{1,99})"
    r"|No module named '?(?P<module>[\w.]{1,99})"
)


class Absence(NamedTuple):
    """What an error says is not there."""

    module: str
    name: str = ""  # empty if the module itself is absent

    @property
    def package(self) -> str:
        return Frame("package", self.module).package

    def __str__(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module


def absence(message: str) -> Absence | None:
    found = re.search(_ABSENT, re.sub('[‘’`"]', "'", message))
    if not found:
        return None
    module = found["owner"] or found["source"] or found["module"]
    return Absence(module.strip("."), found["attribute"] or found["name"] or "")
