"""Tries candidates, the smallest first, until one makes the failure go away. The environment stays untouched."""

from __future__ import annotations

import re
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Callable, Iterator, NamedTuple, Sequence

from .. import trials
from ..changes import Packages, describe_size, name_moves
from ..frameworks.choice import active
from ..model.facts import Deadline, Facts
from ..model.fixes import Change, Consent, Fix, Move
from ..model.repairs import CRASH, IMPORT, LOOK_UP, TIME_OUT, Attempt, Failure, Reproduction, Search, StepError
from ..model.requirements import needs
from ..model.versions import numbers
from ..probes import files, packages
from ..probes.trial import Setting
from . import installers, programs
from .candidates import Candidate, Candidates
from .programs import CannotGoOnError, InstallError
from .resolver import Resolver

NO_TRIAL = "A test process could not be prepared"
MAX_FAULTS = 4  # that one cure may mend, each hidden by the one before
MAX_LEADS = 2  # candidates that got further, and from which the whole search is made again
AFTER_A_MOVE = 3  # candidates for the failure that another release of the framework has instead
LARGE = 100 * 10**6  # bytes. A larger download waits until the user has seen its size and agreed to installs
MAX_DEPENDENTS = 12  # whose import is tried after a move


class _Limit(NamedTuple):
    """No candidate is started past it. Both count from the start of the search."""

    trials: int
    seconds: float


WHILE_HELD = _Limit(24, 300.0)  # which leaves some for moving the framework
IN_ALL = _Limit(32, 480.0)


class _Verdict(NamedTuple):
    why_not: str | None = None  # None for the cure
    left: Reproduction | None = None  # another failure, which shows once the candidate is in


class _StopError(Exception):
    """The message says why the search has ended early."""


class _LimitError(_StopError):
    pass


class _LargeDownloadError(_StopError):
    pass


def describe(candidate: Candidate) -> str:
    parts = [name_moves(candidate.moves)] if candidate.moves else []
    for words in (change.describe() for change in candidate.changes):
        parts.append(words[0].lower() + words[1:])
    return "; ".join(parts)


def setting_for(changes: tuple[Change, ...], folder: str = "") -> Setting:
    """What gives a trial these changes, and the packages in `folder`."""
    export = Fix("", "", changes).export()
    return Setting(export.env, tuple(export.import_first), folder)


def _identity(candidate: Candidate) -> object:
    return frozenset(candidate.changes), frozenset(move[:3] for move in candidate.moves)


def _gist(error: StepError) -> tuple[str, str]:
    """Without the paths, addresses and versions, which differ from one trial to the next."""
    return error.step, re.sub(r"\S*[/\\\d]\S*", "", error.message)


def _why_not(error: StepError) -> str:
    if error.error == TIME_OUT:
        return "the test did not finish in time"
    return "the test crashed" if error.error == CRASH else f"the test failed with {error.error}"


class Searcher:
    """One search. With `may_download_much`, it says how large each download is and goes ahead."""

    def __init__(
        self, reproduction: Reproduction, facts: Facts, may_download_much: bool, progress: Callable[[str], None]
    ) -> None:
        self._reproduction, self._failure, self._facts = reproduction, reproduction.failure, facts
        self._leads: list[Candidates] = []
        self._may_download_much, self._progress = may_download_much, progress
        self._resolver = Resolver(facts)
        self._candidates = Candidates(reproduction, facts, self._resolver)
        self._attempts: dict[object, Attempt] = {}
        self._started, self._limit = time.monotonic(), WHILE_HELD

    def search(self, from_rules: Sequence[Fix]) -> Search:
        cure, remark, needs_consent = None, "", False
        try:
            with suppress(_LimitError):
                cure = self._first_that_works(self._candidates.with_framework_held(from_rules))
                for lead in self._leads[:MAX_LEADS]:
                    cure = cure or self._first_that_works(lead.with_framework_held(()))
            self._limit = IN_ALL
            if cure is None and (cure := self._move_framework()):
                remark = self._why_the_framework_moves(cure)
        except (_StopError, CannotGoOnError) as error:
            remark, needs_consent = str(error), isinstance(error, _LargeDownloadError)
        except OSError as error:
            remark = f"{NO_TRIAL}: {error}."
        if cure is None and not remark:
            remark = self._what_was_left_out()
        return Search(cure and self._as_fix(cure), tuple(self._attempts.values()), remark, needs_consent)

    def _what_was_left_out(self) -> str:
        if self._resolver.refusal:
            return self._resolver.refusal
        if releases := ", ".join(dict.fromkeys(self._candidates.passed_over)):
            return f"These releases of {self._facts.framework} were left out, as they cannot use your GPU: {releases}."
        if self._candidates.lacks_dates:
            return "The package index gives no upload dates, so tfnbcheck cannot tell which versions belong together."
        return ""

    def _first_that_works(
        self, candidates: Iterator[Candidate], mended: tuple[StepError, ...] = ()
    ) -> Candidate | None:
        """`mended` are the later failures that these candidates already go past, or are meant to."""
        for candidate in candidates:
            if _identity(candidate) in self._attempts:
                continue
            if len(self._attempts) >= self._limit.trials or time.monotonic() - self._started > self._limit.seconds:
                raise _LimitError("The search has used all the time or the attempts that it is allowed.")
            sized = candidate._replace(moves=self._resolver.with_sizes(candidate.moves))
            why_not, left = self._try(sized)
            if why_not is None:
                return sized
            self._attempts[_identity(candidate)] = Attempt(describe(candidate), why_not)
            self._progress(f"  That did not work: {why_not}.")
            if left and (cure := self._follow(candidate, left, mended)):
                return cure
        return None

    def _follow(self, candidate: Candidate, left: Reproduction, mended: tuple[StepError, ...]) -> Candidate | None:
        """One fault can hide another. What can be added is tried at once, and what moves more packages, later."""
        earlier = (self._reproduction.error, *mended)
        if len(earlier) >= MAX_FAULTS or any(_gist(left.error) == _gist(error) for error in earlier):
            return None
        further = Candidates(left, self._facts, self._resolver, base=candidate)
        only_adds = bool(candidate.moves) and all(move.old in (None, move.new) for move in candidate.moves)
        if self._framework_move(candidate) and not mended:
            if left.error.step == earlier[0].step == LOOK_UP:
                return None
            # Another release can allow a package that it does not work with, as 2.22 allows NumPy 1.
            return self._first_that_works(islice(further.with_framework_held(()), AFTER_A_MOVE), (left.error,))
        if only_adds or self._position(left.error) > self._position(earlier[-1]):
            self._leads.append(further)
        elif not left.error.missing:  # it may only have made things worse
            return None
        return self._first_that_works(further.additions(), (*mended, left.error))

    def _position(self, error: StepError) -> int:
        """How far the trial came."""
        steps = [*self._failure.imports, *self._failure.exercises]
        step = error.module if error.step == IMPORT else error.step
        return steps.index(step) if step in steps else len(steps)

    def _move_framework(self) -> Candidate | None:
        missing = self._reproduction.error.missing.partition(".")[0]
        if missing and not active().related_modules.search(missing):
            return None  # its releases are large, and none of them brings another project's module
        for limits in self._candidates.likely_framework_limits():
            if cure := self._first_that_works(self._candidates.framework_release(limits)):
                return self._latest_that_works(cure)
        return None

    def _framework_move(self, candidate: Candidate) -> Move | None:
        return next(
            (move for move in candidate.moves if move.name in active().distributions and move.old != move.new), None
        )

    def _latest_that_works(self, cure: Candidate) -> Candidate:
        """A plug-in often outlives the release that it was made for."""
        while (move := self._framework_move(cure)) and len(numbers(move.new or "")) >= 2:
            major, minor = numbers(move.new or "")[:2]
            if (major, minor + 1) >= numbers(move.old or "")[:2]:
                break
            try:
                later = self._first_that_works(self._candidates.framework_release(f"=={major}.{minor + 1}.*"))
            except _StopError:
                break
            if later is None:
                break
            cure = later
        return cure

    def _why_the_framework_moves(self, cure: Candidate) -> str:
        move, plug_in, name = self._framework_move(cure), self._candidates.plug_in, self._facts.release_name
        if move is None or plug_in is None or numbers(move.new or "") > numbers(move.old or ""):
            return f"Nothing that was tried works with {name}."
        last = f"{self._facts.framework} {move.new}"
        return f"No release of {plug_in.name} that was tried works with {name}. The last that it works with is {last}."

    def _try(self, candidate: Candidate) -> _Verdict:
        # A trial has no GPU, so it needs none of CUDA's libraries.
        needed = [move for move in candidate.moves if not move.name.startswith("nvidia-")]
        size = sum(move.size or 0 for move in needed)
        if size > LARGE and not self._may_download_much:
            raise _LargeDownloadError(
                f"The next cure to try needs a download of {describe_size(size)}: {describe(candidate)}."
            )
        self._progress(
            f"Trying: {describe(candidate)} ({describe_size(size)})…" if size else f"Trying: {describe(candidate)}…"
        )
        with tempfile.TemporaryDirectory(prefix="tfnbcheck-trial-") as folder:
            try:
                if needed:
                    command = installers.fetch_command(self._facts, needed, folder)
                    programs.run(command, self._facts, programs.INSTALL_LIMIT)
            except CannotGoOnError:
                raise
            except InstallError:
                return _Verdict("it could not be installed")
            setting = setting_for(candidate.changes, folder)
            if errors := trials.run(self._failure, self._facts, setting):
                return _Verdict(_why_not(errors[0]), self._left(errors[0], folder))
            harmed = self._harmed(candidate.moves, setting)
        return _Verdict(f"{harmed} could no longer be imported" if harmed else None)

    def _left(self, error: StepError, folder: str) -> Reproduction | None:
        if error.error == TIME_OUT:
            return None
        suspects = trials.suspects(self._failure, error, packages.Installed([folder, *files.import_folders()]))
        # The folder is about to go, and its packages must not then pass for damaged ones.
        kept = (replace(one, metadata="") if one.folder == folder else one for one in suspects)
        return Reproduction(self._failure, error, tuple(kept))

    def _harmed(self, moves: Sequence[Move], setting: Setting) -> str:
        """A package that depends on a moved one, and that imports now and would not then."""
        moved = {move.name for move in moves if move.old not in (None, move.new)}
        others = [one for one in self._resolver.installed.values() if one.name not in self._facts.packages]
        dependents = [one for one in others if any(need.name in moved for need in needs(one))]
        modules = [module for one in dependents for module in packages.modules_of(one) if not module.startswith("_")]
        imports = tuple(module for module in modules if module not in (*self._failure.imports, "tests"))[
            :MAX_DEPENDENTS
        ]
        failing = self._failing_imports(imports, setting)
        failing_before = self._failing_imports(imports, Setting()) if failing else []
        return next((module for module in failing if module not in failing_before), "")

    def _failing_imports(self, imports: tuple[str, ...], setting: Setting) -> list[str]:
        errors = trials.run(Failure(imports, ()), self._facts, setting, go_on=True) if imports else []
        return [error.module for error in errors]

    def _as_fix(self, cure: Candidate) -> Fix:
        changes: tuple[Change, ...] = cure.changes
        if cure.moves:
            moves = tuple(
                installers.with_its_installer(self._facts, one, self._resolver.installed) for one in cure.moves
            )
            changes = (Packages(tuple(installers.pins(moves)), moves), *changes)
        is_choice = cure.is_choice or self._framework_move(cure) is not None
        consent: Consent = "choice" if is_choice else "process"
        if cure.moves:
            consent = "install"
        return Fix("cure", describe(cure), changes, Deadline.FIRST_IMPORT, consent, tried=True, needs_name=is_choice)
