"""A failure among the packages, the trials that repeat it, and the search for its cure."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .facts import Package
    from .fixes import Fix

IMPORT = "import"  # the step of a trial that comes before its exercises
LOOK_UP = "look-up"  # the step that comes after them
CRASH = "crash"  # in place of an exception's name, if the process died
TIME_OUT = "time-out"


class Failure(NamedTuple):
    """What a trial repeats. It holds nothing of the user's own code."""

    imports: tuple[str, ...]  # modules of installed packages, in their order
    exercises: tuple[str, ...]  # small workloads of ours, such as `fit` and `save`
    error: str = ""  # the name of the exception to expect, or CRASH. Empty if any will do
    message: str = ""  # of a call that failed. It is only compared with the trial's
    wanted: str = ""  # a dotted name that a package's own code asked for in vain, such as `numpy.object`


class StepError(NamedTuple):
    """How one step of a trial failed."""

    step: str  # IMPORT, an exercise or LOOK_UP
    error: str
    message: str = ""
    module: str = ""  # the one that was being imported
    modules: tuple[str, ...] = ()  # those that the error names or passed through, the likeliest to blame first
    missing: str = ""  # the module that was not found


class Reproduction(NamedTuple):
    """A trial with no candidate has failed as the user's code did."""

    failure: Failure  # less the exercises that fail for another reason
    error: StepError
    suspects: tuple[Package, ...]  # the likeliest first


class Attempt(NamedTuple):
    """A candidate that was not the cure."""

    candidate: str
    result: str


class Search(NamedTuple):
    cure: Fix | None  # a trial has proved it
    attempts: tuple[Attempt, ...] = ()
    remark: str = ""  # such as why the search ended early
    needs_consent: bool = False  # it ended before a large download


class Repair(NamedTuple):
    """How far the latest failure has been followed, with the packages as they are now."""

    failure: Failure | None = None
    is_explained: bool = False  # a rule knows its message, so a card needs no trial
    tried: frozenset[Failure] = frozenset()
    reproduction: Reproduction | None = None
    search: Search | None = None
