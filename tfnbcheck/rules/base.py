"""What a rule is made of.

Phrases are written as the framework prints them, one a line. Case, spaces, quotes, underscores and line breaks do not
count. `...` stands for any text, `{a|b}` for either, `^` for the start of the message, `$` for the end of a
name, and `*` marks a cut word. A harmless phrase that starts with `>` is a line of its own, printed with no header.
"""

from __future__ import annotations

import re
from typing import Callable, Iterable, NamedTuple

from ..model.facts import Facts
from ..model.findings import Link, Severity
from ..model.fixes import Fix
from ..model.frozen import Frozen
from ..model.messages import Lifetime, Origin
from ..model.tracebacks import Traceback


class Note(NamedTuple):
    """What a rule concludes. A field left empty is taken from the rule, or from the messages."""

    severity: Severity | None = None
    title: str = ""
    detail: str = ""
    blocks: bool | None = None
    quiet: bool = False
    link: Link | None = None
    evidence: str = ""  # what a child process printed. It is outside text, so it stays out of the prose
    is_sure: bool = False  # the clues have settled what symptoms alone would leave a guess


class Context(NamedTuple):
    """What is known beside the messages that match a rule. A saved log gives only a part of the facts."""

    machine: Facts
    text: str = ""  # of a saved log: its start, its end and its tracebacks
    tracebacks: tuple[Traceback, ...] = ()
    correction: str = ""  # a slip's advice, if the last of them comes from the program's own line


class NextStep(NamedTuple):
    """The one thing to do on this machine. A title or a detail takes the place of the rule's own."""

    steps: str
    title: str = ""
    detail: str = ""
    commands: tuple[str, ...] = ()


class Evidence(NamedTuple):
    """The messages that matched a rule."""

    text: str
    severity: Severity | None  # None if only clues matched
    fatal: bool  # one of them cannot be excused
    context: Context

    @property
    def machine(self) -> Facts:
        return self.context.machine

    def says(self, pattern: str) -> re.Match[str] | None:
        """Search these messages, in any case, with each run of white space as one space."""
        return re.search(pattern, " ".join(self.text.split()), re.I)

    def shows(self, pattern: str) -> re.Match[str] | None:
        """Search these messages, and then the rest of their log."""
        return self.says(pattern) or re.search(pattern, " ".join(self.context.text.split()), re.I)

    @property
    def flat(self) -> str:
        """The text without white space, which wrapping can put anywhere."""
        return "".join(self.text.split())


def about_the_framework(origin: Origin) -> bool:
    """Native output, saved logs, and what the framework's packages raise or log. Not what the user's own code does."""
    return origin.concerns_framework


def native_only(origin: Origin) -> bool:
    """For how a process ends, which no exception or warning of a living one can tell."""
    return not origin.is_python


def saved_only(origin: Origin) -> bool:
    """For what a living kernel finds out in a surer way: by a trial, or from the installed files."""
    return origin.channel == "file"


def by_a_package(origin: Origin) -> bool:
    """Whether an installed package, and not a line of the user's, asked for what failed."""
    return origin.importing or origin.from_library


class Rule(Frozen):
    id: str
    title: str
    detail: str
    steps: str  # what to do, when nothing is known of the machine
    link: Link = "framework"
    blocks: bool = False  # no GPU is listed
    lifetime: Lifetime = Lifetime.CELL  # of this process's own messages
    reads: Callable[[Origin], bool] = about_the_framework
    fatal: str = ""  # failures of a GPU that is already at work. They are broken, and `refine` cannot excuse them
    broken: str = ""
    # A slip in the user's own line gives these too. Outside a saved log, they are broken only if `is_indirect` says so.
    indirect: str = ""
    is_indirect: Callable[[Origin], bool] = by_a_package
    in_saved_logs: str = ""  # broken, but only there: a kernel can try whether the environment is at fault
    degraded: str = ""
    symptoms: str = ""  # failures that point here only when the log shows no better cause
    clues: str = ""  # mean nothing alone; `refine` gets to read them
    unless: str = ""  # a record with one of these is not this rule's
    further_lines: str = ""  # a regular expression for the lines that continue its records
    explains: tuple[str, ...] = ()  # causes that are symptoms when they appear with this one
    forecast: Callable[[Facts], Note | None] | None = None
    refine: Callable[[Evidence, Facts | None], Note | None] | None = None
    remedy: Callable[[Facts], Iterable[Fix]] | None = None  # best first; nothing if nothing needs changing
    advise: Callable[[Evidence], NextStep | None] | None = None  # in place of `steps`, once messages have shown it
    needs_restart_after_failure: bool = False
    searchable: bool = False  # a trial without a GPU can show it, so a cure is searched for and proved first
    can_be_repeated: Callable[[Facts], bool] = lambda _: True  # whether a trial of this process could show it

    @property
    def is_found_in_logs(self) -> bool:
        return bool(self.fatal or self.broken or self.indirect or self.in_saved_logs or self.degraded or self.symptoms)


class Harmless(NamedTuple):
    id: str
    title: str
    why: str
    phrases: str
    further_lines: str = ""  # a regular expression for the lines that continue such a record
    stray_lines: str = ""  # one for those of its lines that look like errors when a log has them apart from it


class Slip(NamedTuple):
    """An error that the user can correct in their own line. It gets a hint, and never a change to the environment."""

    id: str
    advice: str
    phrases: str
