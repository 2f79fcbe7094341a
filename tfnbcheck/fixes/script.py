"""Fixes for a plain Python process, where there is no card to show what is still wrong."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Sequence

from .. import survey, trials
from ..model.events import FailureSeen
from ..model.fixes import Outcome
from ..state import STATE
from ..store import last_failure
from ..views import text
from . import plan
from .request import Request


def _say(line: str) -> None:
    print(line, file=sys.stderr)  # stdout is the script's own, or is read by `eval`


def fix(causes: Sequence[str] = (), *, install: bool = False, dry_run: bool = False) -> list[Outcome]:
    outcomes = plan.fix(Request(tuple(causes), install=install, dry_run=dry_run, interface="python", progress=_say))
    if unfixed := [outcome for outcome in outcomes if outcome.status not in ("fixed", "nothing")]:
        _say(text.outcomes(unfixed, shell=True))
    return outcomes


def fix_from_command_line(causes: Sequence[str], remember: bool, install: bool, dry_run: bool) -> list[Outcome]:
    """With no cell that has failed, it repeats the last script's failure, or looks for one, in a test process."""
    request = Request(tuple(causes), remember, install, dry_run, "command line", _say)
    if failure := last_failure.read(survey.read_facts().versions):
        _say("Repeating the last script's failure in a test process…")
        STATE.post(FailureSeen(failure, is_explained=False))
    report = survey.report(with_trials=True)
    is_installed = report.facts is not None and report.facts.install is not None
    has_nothing_to_fix = report.verdict != "broken" if install else report.verdict == "ok"
    if is_installed and has_nothing_to_fix and not causes:
        _say("Training and saving a small model in a test process…")
        STATE.post(FailureSeen(trials.usual_work(thorough=True), is_explained=False))
        survey.report(with_trials=True)
    return [_with_its_span(outcome, request) for outcome in plan.fix(request)]


def _with_its_span(outcome: Outcome, request: Request) -> Outcome:
    """A change to this command's own process ends with it."""
    changes = outcome.fix.changes if outcome.fix else ()
    if outcome.status != "fixed" or all(change.outlasts_process for change in changes):
        return outcome
    if request.remember:
        return replace(outcome, next_step="New kernels get it, and so does a script that `tfnbcheck run` starts.")
    step = (
        "The change ended with this command. Add `--remember` to give it to new kernels, and to scripts that "
        "`tfnbcheck run` starts."
    )
    return replace(outcome, status="planned", next_step=step)
