"""How one back end foresees and mends a cause whose rule was written for TensorFlow."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator, NamedTuple

from ...model.facts import Deadline, Facts
from ...model.fixes import Fix
from ..base import Note
from ..shared import set_variable

Forecast = Callable[[Facts], "Note | None"]
Remedy = Callable[[Facts], Iterable[Fix]]


class Treatment(NamedTuple):
    """What is left out is as the rule has it."""

    forecast: Forecast | None = None
    remedy: Remedy | None = None
    steps: str = ""  # in place of the rule's own
    adjust: Callable[[Note | None, Facts], Note | None] | None = None  # is given what the rule itself foresees


def no_fix(_: Facts) -> Iterable[Fix]:
    return ()


def set_in_notebook(facts: Facts, name: str) -> bool:
    return facts.process.env.get(name) != facts.process.starting_env.get(name)


def change_variable(facts: Facts, name: str, value: str | None, deadline: Deadline) -> Iterator[Fix]:
    """A variable that the user's own line sets would be set again after a restart, so that line has to change."""
    title = f"Unset {name}" if value is None else f"Set {name}={value}"
    is_own = set_in_notebook(facts, name)
    if not (is_own and facts.has_passed(deadline)):
        yield Fix("change-variable", title, (set_variable(facts, name, value),), deadline, "choice")
    edit = "Remove it" if value is None else f'Change it to `"{value}"`'
    where = "Your own code sets it" if is_own else "It was set before Python started, for example in your shell"
    yield Fix("correct-variable", f"Correct {name}", steps=f"{where}. {edit} there, and restart the kernel.")
