"""A fault of tfnbcheck's own."""

from __future__ import annotations

import traceback
from typing import NamedTuple


class Fault(NamedTuple):
    part: str  # the probe, rule or other part that failed
    error: str
    traceback: str

    @classmethod
    def of(cls, part: str, error: BaseException) -> Fault:
        lines = traceback.format_exception(type(error), error, error.__traceback__)
        return cls(part, traceback.format_exception_only(type(error), error)[-1].strip(), "".join(lines))
