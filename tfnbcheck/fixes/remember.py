"""Which fixes to keep for later kernels."""

from __future__ import annotations

from dataclasses import replace

from .. import survey
from ..diagnose.judge import fixes_for
from ..model.fixes import Outcome
from ..rules.catalog import BY_ID
from ..state import STATE
from ..store import remembered
from . import stored_cures
from .request import Request


def remember(outcomes: list[Outcome], request: Request) -> list[Outcome]:
    """Store what was fixed, now or earlier in this kernel, and what is too late to fix."""
    if not request.causes:
        handled = {outcome.cause for outcome in outcomes}
        earlier = [(cause, fix) for cause, fix in STATE.snapshot.fixed.items() if cause not in handled]
        outcomes = [*(Outcome(cause, "nothing", "", fix) for cause, fix in earlier), *outcomes]
    results = list(outcomes)
    for position, outcome in enumerate(outcomes):
        if _is_worth_remembering(outcome, request):
            try:
                _store(outcome)
            except OSError as error:
                return [*results, Outcome("", "failed", f"The fix could not be remembered: {error}")]
            results[position] = _as_remembered(outcome, request)
    return results


def _store(outcome: Outcome) -> None:
    if outcome.fix and outcome.fix.tried:
        stored_cures.store(outcome.cause, outcome.fix)
    else:
        remembered.remember(outcome.cause)


def _is_worth_remembering(outcome: Outcome, request: Request) -> bool:
    cause, fixed = outcome.cause, STATE.snapshot.fixed
    if outcome.status not in ("fixed", "restart", "nothing") or cause not in BY_ID:
        return False
    fix = outcome.fix or fixed.get(cause)
    if fix and fix.tried:
        return outcome.fix is not None and not all(change.outlasts_process for change in fix.changes)
    if not BY_ID[cause].remedy:
        return False
    if fix and fix.consent == "choice":
        return bool(request.causes) or cause in fixed
    # An install lasts by itself. Remembering its cause would turn on any choice that the cause also offers.
    return not (fix and all(change.outlasts_process for change in fix.changes) and _offers_choice(cause))


def _offers_choice(cause: str) -> bool:
    return any(fix.export().env and fix.consent != "process" for fix in fixes_for(BY_ID[cause], survey.read_facts()))


def _as_remembered(outcome: Outcome, request: Request) -> Outcome:
    result = "Remembered for this environment."
    if outcome.status == "restart":
        kept = outcome.result if outcome.fix and outcome.fix.tried else ""
        return replace(outcome, result=f"{kept} {result}".strip(), next_step=request.restart_for_remembered())
    return replace(outcome, result=f"{result} {outcome.result}".strip())
