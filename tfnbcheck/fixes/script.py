"""Fixes for a plain Python process, where there is no card to show what is still wrong."""

from __future__ import annotations

import sys
from typing import Sequence

from ..model.fixes import Outcome
from ..views import text
from . import plan
from .request import Request


def _say(line: str) -> None:
    print(line, file=sys.stderr)  # stdout is the script's own, or is read by `eval`


def fix(causes: Sequence[str] = (), *, install: bool = False, dry_run: bool = False) -> list[Outcome]:
    outcomes = plan.fix(Request(tuple(causes), install=install, dry_run=dry_run, script=True, progress=_say))
    if unfixed := [outcome for outcome in outcomes if outcome.status not in ("fixed", "nothing")]:
        _say(text.outcomes(unfixed, shell=True))
    return outcomes
