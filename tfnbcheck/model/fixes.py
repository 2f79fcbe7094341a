"""A fix is an id, a deadline, a consent and a list of changes. The kinds of change are in `tfnbcheck.changes`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Literal, NamedTuple, Protocol, Sequence

from .facts import Deadline
from .frozen import Frozen

When = Literal["now", "restart", "manual"]
# process: touches this process only. choice: changes what the user may have chosen. install: changes packages.
Consent = Literal["process", "choice", "install"]
Status = Literal["fixed", "restart", "failed", "manual", "planned", "paused", "undone", "nothing"]


class Move(NamedTuple):
    """One package's change. With the same version on both sides, its files are put back."""

    name: str
    old: str | None  # None if it is not installed
    new: str | None  # None if it is removed
    size: int | None = None  # of the download, if the index says
    by_conda: bool = False
    old_source: str = ""  # what installs that version, if it came from a file, a folder or a repository
    new_source: str = ""

    def __str__(self) -> str:
        if self.old == self.new:
            return f"{self.name} {self.new} again"
        return f"{self.name} {self.old} → {self.new or 'removed'}" if self.old else f"{self.name} {self.new}"


Installer = Callable[[Sequence[Move]], None]


@dataclass
class Export:
    """Changes in a form that another process can repeat."""

    preload: list[str] = field(default_factory=list)
    env: dict[str, str | None] = field(default_factory=dict)  # None removes the variable
    install: list[str] = field(default_factory=list)
    import_first: list[str] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)  # the installs, once a resolver has worked them out

    @classmethod
    def of(cls, changes: Iterable[Change]) -> Export:
        export = cls()
        for change in changes:
            change.export(export)
        return export


class Undone(NamedTuple):
    """What came of taking back one change."""

    status: Literal["manual", "restart", "undone"]
    message: str


class Change(Protocol):
    @property
    def outlasts_process(self) -> bool:
        """Such a change can be made past its fix's deadline, for the next process."""

    def describe(self) -> str: ...

    def apply(self, installer: Installer) -> None:
        """Raises OSError if it cannot be made. It is safe to repeat."""

    def undo(self, framework_imported: bool) -> Undone: ...

    def export(self, into: Export) -> None: ...


class Fix(Frozen):
    """One with no changes is for the user to carry out."""

    id: str
    title: str
    changes: tuple[Change, ...] = ()
    deadline: Deadline = Deadline.NONE
    consent: Consent = "process"
    steps: str = ""
    commands: tuple[str, ...] = ()  # for the user to copy; never run
    late: bool = False  # the deadline had passed when the facts were read
    searches: bool = False  # it has no changes yet: a search has to find them
    tried: bool = False  # a trial has proved it
    needs_name: bool = False  # an install that also moves the framework or changes a choice, so its cause must be named

    @property
    def when(self) -> When:
        if not (self.changes or self.searches):
            return "manual"
        return "restart" if self.late else "now"

    @property
    def installs(self) -> bool:
        return self.consent == "install"

    @property
    def moves(self) -> list[Move]:
        return self.export().moves

    def export(self) -> Export:
        return Export.of(self.changes)

    def to_dict(self) -> dict[str, Any]:
        extras = {**vars(self.export()), "steps": self.steps, "commands": list(self.commands), "tried": self.tried}
        del extras["moves"]
        given = {key: value for key, value in extras.items() if value}
        return {"id": self.id, "title": self.title, "when": self.when, **given}


class Applied(NamedTuple):
    cause: str
    fix: Fix


class Outcome(Frozen):
    """What came of one fix. `fixed` is given only after a re-check."""

    cause: str
    status: Status
    result: str
    fix: Fix | None = None
    next_step: str = ""
    warnings: tuple[str, ...] = ()
    output: tuple[str, ...] = ()  # the last lines of an installer that failed
    other_ways: tuple[Fix, ...] = ()  # by hand, such as the one that needs no administrator

    @property
    def message(self) -> str:
        return "\n".join([f"{self.result} {self.next_step}".strip(), *self.warnings])
