"""Tries candidates, the smallest first, until one makes the failure go away. The environment stays untouched."""

from __future__ import annotations

import tempfile
import time
from typing import Callable, Iterator, Sequence

from .. import trials
from ..changes import Packages, describe_size, name_moves
from ..frameworks.choice import active
from ..model.facts import Deadline, Facts
from ..model.fixes import Change, Consent, Fix, Move
from ..model.repairs import CRASH, TIME_OUT, Attempt, Failure, Reproduction, Search, StepError
from ..model.requirements import needs
from ..model.versions import numbers
from ..probes import packages
from ..probes.trial import Setting
from . import conda, installers, programs
from .candidates import Candidate, Candidates
from .programs import CannotGoOnError, InstallError
from .resolver import Resolver

TIME_LIMIT = 480.0  # seconds, after which no further candidate is started
MAX_TRIALS = 16
LARGE = 100 * 10**6  # bytes. A larger download waits until the user has seen its size and agreed to installs
MAX_DEPENDENTS = 12  # whose import is tried after a move


class _StopError(Exception):
    """The message says why the search has ended early."""


class _LargeDownloadError(_StopError):
    pass


def describe(candidate: Candidate) -> str:
    parts = [name_moves(candidate.moves)] if candidate.moves else []
    for words in (change.describe() for change in candidate.changes):
        parts.append(words[0].lower() + words[1:])
    return "; ".join(parts)


def _why_not(error: StepError) -> str:
    if error.error == TIME_OUT:
        return "the test did not finish in time"
    return "the test crashed" if error.error == CRASH else f"the test failed with {error.error}"


class Searcher:
    """One search. With `may_download_much`, it says how large each download is and goes ahead."""

    def __init__(
        self, reproduction: Reproduction, facts: Facts, may_download_much: bool, progress: Callable[[str], None]
    ) -> None:
        self._failure, self._facts = reproduction.failure, facts
        self._may_download_much, self._progress = may_download_much, progress
        self._resolver = Resolver(facts)
        self._candidates = Candidates(reproduction, facts, self._resolver)
        self._attempts: dict[Candidate, Attempt] = {}
        self._deadline = time.monotonic() + TIME_LIMIT

    def search(self, from_rules: Sequence[Fix]) -> Search:
        cure, remark, needs_consent = None, "", False
        try:
            cure = self._first_that_works(self._candidates.with_framework_held(from_rules))
            if cure is None and (cure := self._move_framework()):
                remark = self._why_the_framework_moves(cure)
        except (_StopError, CannotGoOnError) as error:
            remark, needs_consent = str(error), isinstance(error, _LargeDownloadError)
        if cure is None and not remark and self._candidates.lacks_dates:
            remark = "The package index gives no upload dates, so the versions of a release's own time are not known."
        return Search(cure and self._as_fix(cure), tuple(self._attempts.values()), remark, needs_consent)

    def _first_that_works(self, candidates: Iterator[Candidate]) -> Candidate | None:
        for candidate in candidates:
            if candidate in self._attempts:
                continue
            if len(self._attempts) >= MAX_TRIALS or time.monotonic() > self._deadline:
                raise _StopError("The search has reached its limit.")
            sized = candidate._replace(moves=self._resolver.with_sizes(candidate.moves))
            why_not = self._try(sized)
            if why_not is None:
                return sized
            self._attempts[candidate] = Attempt(describe(candidate), why_not)
            self._progress(f"  No: {why_not}.")
        return None

    def _move_framework(self) -> Candidate | None:
        for limits in self._candidates.likely_framework_limits():
            if cure := self._first_that_works(self._candidates.framework_release(limits)):
                return self._latest_that_works(cure)
        return None

    def _framework_move(self, candidate: Candidate) -> Move | None:
        return next((move for move in candidate.moves if move.name in active().distributions), None)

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

    def _try(self, candidate: Candidate) -> str | None:
        """Why it is not the cure, or None if it is."""
        # A trial has no GPU, so it needs none of CUDA's libraries.
        needed = [move for move in candidate.moves if not move.name.startswith("nvidia-")]
        size = sum(move.size or 0 for move in needed)
        if size > LARGE and not self._may_download_much:
            raise _LargeDownloadError(
                f"The next thing to try needs a download of {describe_size(size)}: {describe(candidate)}."
            )
        self._progress(
            f"Trying: {describe(candidate)} ({describe_size(size)})…" if size else f"Trying: {describe(candidate)}…"
        )
        export = Fix("", "", candidate.changes).export()
        with tempfile.TemporaryDirectory(prefix="tfnbcheck-trial-") as folder:
            try:
                if needed:
                    command = installers.fetch_command(self._facts, needed, folder)
                    programs.run(command, self._facts, programs.INSTALL_LIMIT)
            except CannotGoOnError:
                raise
            except InstallError:
                return "it could not be installed"
            setting = Setting(export.env, tuple(export.import_first), folder)
            if errors := trials.run(self._failure, self._facts, setting):
                return _why_not(errors[0])
            harmed = self._harmed(candidate.moves, setting)
        return f"{harmed} could no longer be imported" if harmed else None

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

    def _for_its_installer(self, move: Move) -> Move:
        package = self._resolver.installed.get(move.name)
        if package and package.installer == "conda" and conda.program(self._facts):
            return move._replace(name=conda.name_of(move.name), by_conda=True)
        return move

    def _as_fix(self, cure: Candidate) -> Fix:
        changes: tuple[Change, ...] = cure.changes
        if cure.moves:
            moves = tuple(map(self._for_its_installer, cure.moves))
            changes = (Packages(tuple(installers.pins(moves)), moves), *changes)
        moves_framework = any(move.name in active().distributions and move.old != move.new for move in cure.moves)
        is_choice = cure.is_choice or moves_framework
        consent: Consent = "choice" if is_choice else "process"
        if cure.moves:
            consent = "install"
        return Fix("cure", describe(cure), changes, Deadline.FIRST_IMPORT, consent, tried=True, needs_name=is_choice)
