"""What might cure a failure, the smallest change first. They are made one at a time, since most need the index."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Iterator, NamedTuple, Sequence

from ..changes import ImportFirst, Variable
from ..frameworks.choice import active
from ..model.facts import Conflict, Facts, Package
from ..model.fixes import Change, Fix, Move
from ..model.repairs import CRASH, IMPORT, Reproduction
from ..model.requirements import declared, fits, name_in, needs, normal_name
from ..model.versions import numbers
from ..probes import conflicts, integrity, packages
from ..rules.recommendation import framework_requirements
from ..rules.stack import loses_the_gpu
from .programs import CannotGoOnError, InstallError
from .resolver import Resolver, broken_by

SUSPECTS = 3  # packages that are moved one at a time
# A package keeps working with its neighbour for a while, and its releases of that time have had their first fixes.
GRACE = timedelta(days=90)
# A neighbour that is this much older than the framework says nothing about which releases would suit the user's code.
AGE_LIMIT = timedelta(days=4 * 365)
_NATIVE_ERROR = re.compile(r"(?i)symbol|\.so\b|\.dylib|DLL|TLS|already (?:registered|exists)|descriptor pool")


class Candidate(NamedTuple):
    """Changes to the process, packages to move, or both."""

    changes: tuple[Change, ...] = ()
    moves: tuple[Move, ...] = ()
    is_choice: bool = False  # it changes what the user may have chosen


def _is_damaged(package: Package) -> bool:
    """conda edits some files as it installs them."""
    if package.installer == "conda" or not package.metadata:
        return False
    return bool(integrity.lost_files(package)) or packages.has_overwritten_code(package)


class Candidates:
    """For one failure. Names of packages come from installed metadata and our own tables, never from a message."""

    def __init__(
        self, reproduction: Reproduction, facts: Facts, resolver: Resolver, base: Candidate | None = None
    ) -> None:
        """With `base`, the failure is the one that is left under that candidate, and each of these includes it."""
        self._reproduction, self._facts, self._resolver = reproduction, facts, resolver
        self._base = base or Candidate()
        self._installed, self._builds = resolver.installed, active().distributions
        self._framework = facts.install.package if facts.install else None
        self._others = [one for one in reproduction.suspects if one.name not in self._builds]
        need = reproduction.failure.need
        self._known_requirement = need.requirement if need else ""
        self.lacks_dates = False
        self.passed_over: list[str] = []  # releases of the framework that cannot use this machine's card

    def additions(self) -> Iterator[Candidate]:
        """Those that move no installed package."""
        yield from self._switches(last_resorts=False)
        yield from self._in_process()
        yield from self._missing()
        yield from self._damaged()

    def with_framework_held(self, from_rules: Sequence[Fix]) -> Iterator[Candidate]:
        yield from self.additions()
        if (known := self._known_requirement) and name_in(known) not in self._builds:
            yield from self._solve(known)
        yield from self._from_rules(from_rules)
        yield from self._into_declared_ranges()
        yield from self._back_to_last_good()
        for suspect in self._others[:SUSPECTS]:
            yield from self._other_releases(suspect)
        yield from self._switches(last_resorts=True)
        for suspect in self._others[: SUSPECTS - 1]:
            yield from self._releases_further_off(suspect)
        yield from self._several()

    def _changing(self, *changes: Change, is_choice: bool = False) -> Candidate:
        base = self._base
        return Candidate((*base.changes, *changes), base.moves, base.is_choice or is_choice)

    def _solve(self, *requirements: str, hold: bool = True) -> Iterator[Candidate]:
        base, asked_for = self._base, [name_in(requirement) for requirement in requirements]
        kept = [move for move in base.moves if move.name not in asked_for]
        hold = hold and not any(move.name in self._builds for move in kept)
        try:
            moves = self._resolver.consistent_moves([*requirements, *(f"{one.name}=={one.new}" for one in kept)], hold)
        except CannotGoOnError:
            raise
        except InstallError:  # no versions fit
            return
        moves += [move for move in kept if move.old == move.new]  # the resolver knows nothing of damaged files
        if moves:
            moves.sort(key=lambda move: (move.name not in self._builds, move.name not in asked_for, not move.old))
            yield base._replace(moves=tuple(moves))

    def _pin(self, package: Package | None) -> list[str]:
        return [f"{package.name}=={package.version}"] if package and package.version else []

    def _released(self, package: Package | None) -> datetime | None:
        if package is None or not package.version:
            return None
        uploaded = self._resolver.releases({package.name: package.version})[package.name].uploaded
        self.lacks_dates = self.lacks_dates or uploaded is None
        return uploaded

    # 1. A variable, or an import order

    def _switches(self, last_resorts: bool) -> Iterator[Candidate]:
        env, already = self._facts.process.env, Fix("", "", self._base.changes).export().env
        for switch in active().repairs.switches(self._reproduction, self._facts):
            if switch.is_last_resort == last_resorts and switch.name not in already:
                variable = Variable(switch.name, switch.value, env.get(switch.name), switch.is_choice)
                candidate = self._changing(variable, is_choice=switch.is_choice)
                if switch.needs:
                    yield from (candidate._replace(moves=one.moves) for one in self._solve(switch.needs))
                else:
                    yield candidate

    def _in_process(self) -> Iterator[Candidate]:
        facts, error, imports = self._facts, self._reproduction.error, self._reproduction.failure.imports
        if last_good := facts.last_good:
            for kind, name, old, new in last_good.differences(facts.setup):
                if kind == "variable" and not name.startswith(("CUDA_", "LD_")):  # a trial has no GPU to show those
                    yield self._changing(Variable(name, old, new, final_after_import=True), is_choice=True)
        # Only native code depends on the order. An error of Python's own would come in any.
        is_native = error.error == CRASH or _NATIVE_ERROR.search(error.message)
        if error.step == IMPORT and is_native and error.module in imports[1:]:
            yield self._changing(ImportFirst(error.module))

    # 2. A missing package, or damaged files put back

    def _missing(self) -> Iterator[Candidate]:
        error = self._reproduction.error
        module = error.missing.partition(".")[0]
        if not module:
            # A package may catch the failed import, and only later say in its own words what it lacks.
            for named in active().repairs.named_modules(error.message):
                requirement = active().repairs.provider(named, self._facts)
                if requirement and not self._installed.owners([named]):
                    yield from self._solve(requirement)
            return
        requirement = active().repairs.provider(module, self._facts)
        if requirement and not self._installed.owners([module]):
            yield from self._solve(requirement)
        name = normal_name(module)
        # It may be asked for by any package, if only in one of its extras.
        is_declared = any(name_in(line) == name for one in self._installed.values() for line in one.requires)
        if is_declared and name not in self._installed and name not in self._builds:
            limits = ",".join(filter(None, (declared(one, name) for one in self._reproduction.suspects)))
            yield from self._solve(name + limits)
        # After `--no-deps`, or where the module's name is not its package's.
        for suspect in self._reproduction.suspects[:SUSPECTS]:
            absent = [str(need) for need in needs(suspect) if need.name not in (*self._installed, *self._builds)]
            if absent:
                yield from self._solve(*absent)

    def _damaged(self) -> Iterator[Candidate]:
        damage, error = self._facts.damage, self._reproduction.error
        if damage and not damage.package.version:
            yield from self._solve(damage.package.name)
            return
        named = [self._installed[name] for name in self._facts.incomplete]
        suspects = [*named, *self._installed.owners([error.missing]), *self._reproduction.suspects]
        broken = {one.name: one for one in suspects if _is_damaged(one)}
        if damage:
            broken[damage.package.name] = damage.package
        if broken:
            moved = [move.name for move in self._base.moves]
            again = [Move(one.name, one.version, one.version) for one in broken.values() if one.name not in moved]
            yield self._base._replace(moves=(*self._base.moves, *again))

    # 3. One package moved

    def _from_rules(self, fixes: Sequence[Fix]) -> Iterator[Candidate]:
        for fix in fixes:
            changes = tuple(change for change in fix.changes if not change.outlasts_process)
            if requirements := fix.export().install:
                yield from (
                    one._replace(changes=changes, is_choice=bool(changes)) for one in self._solve(*requirements)
                )
            elif changes:
                yield Candidate(changes, is_choice=fix.consent == "choice")

    def _conflicts(self) -> list[Conflict]:
        """Those that touch a suspect, the likeliest suspect's first."""
        ranks = {package.name: rank for rank, package in enumerate(self._reproduction.suspects)}
        involved = self._installed.with_dependencies(ranks)
        found = conflicts.read(involved, self._installed.versions, self._builds)

        def rank(conflict: Conflict) -> list[int]:
            return sorted(ranks.get(name, len(ranks)) for name in (conflict.asker.name, conflict.name))

        return sorted(found, key=rank)

    def _into_declared_ranges(self) -> Iterator[Candidate]:
        for conflict in self._conflicts()[:SUSPECTS]:
            if conflict.name not in self._builds:
                # Every package that names it has a say, not only the one that is now let down.
                limits = [declared(one, conflict.name) for one in self._facts.packages.values()]
                yield from self._solve(conflict.name + ",".join(filter(None, [conflict.limits, *limits])))
            if conflict.asker.name not in self._builds:
                kept = self._framework if conflict.name in self._builds else self._installed.get(conflict.name)
                yield from self._solve(conflict.asker.name, *self._pin(kept))

    def _last_good_pins(self) -> dict[str, str]:
        if self._facts.last_good is None:
            return {}
        involved = {*self._facts.packages, *self._installed.with_dependencies(one.name for one in self._others)}
        differences = self._facts.last_good.differences(self._facts.setup)
        changed = [one for one in differences if one.kind == "package" and one.old]
        return {one.name: f"{one.name}=={one.old}" for one in changed if one.name in involved}

    def _back_to_last_good(self) -> Iterator[Candidate]:
        pins = {name: pin for name, pin in self._last_good_pins().items() if name not in self._builds}
        for suspect in self._others:
            if suspect.name in pins:
                yield from self._solve(pins[suspect.name])
        if pins:
            yield from self._solve(*pins.values())

    def _dates_around(self, suspect: Package) -> list[datetime]:
        """When its neighbours were released, the latest first."""
        neighbours = [one for one in (*self._reproduction.suspects[:SUSPECTS], self._framework) if one is not suspect]
        dates, own = {*filter(None, map(self._released, neighbours))}, self._released(self._framework)
        return sorted((date for date in dates if own is None or date > own - AGE_LIMIT), reverse=True)

    def _other_releases(self, suspect: Package) -> Iterator[Candidate]:
        """It is too new for a neighbour that is older than it, and otherwise likelier to be too old."""
        released, dates = self._released(suspect), self._dates_around(suspect)
        oldest = suspect.version
        for version in self._current_on(suspect, [one + GRACE for one in dates if released and one + GRACE < released]):
            oldest = version
            yield from self._solve(f"{suspect.name}=={version}")
        yield from self._solve(f"{suspect.name}>{suspect.version}")
        for version in self._current_on(suspect, [one for one in dates if released and one > released]):
            yield from self._solve(f"{suspect.name}=={version}")
        if released and suspect == self.plug_in:
            # A plug-in follows the framework's releases closely, so even the one of its time may be for the next.
            major, minor = (*numbers(oldest), 0, 0)[:2]
            yield from self._solve(f"{suspect.name}<{major}.{minor}")

    def _releases_further_off(self, suspect: Package) -> Iterator[Candidate]:
        """Those with the first fixes for a neighbour. Then back by one minor release, half of them, and a major one."""
        released = self._released(suspect)
        later = [one + GRACE for one in self._dates_around(suspect) if released and one + GRACE > released]
        for version in self._current_on(suspect, later):
            yield from self._solve(f"{suspect.name}=={version}")
        if version_numbers := numbers(suspect.version):
            major, minor = (*version_numbers, 0)[:2]
            for limit in dict.fromkeys([f"{major}.{minor}", f"{major}.{minor // 2 + 1}", f"{major}"]):
                yield from self._solve(f"{suspect.name}<{limit}")

    def _current_on(self, package: Package, dates: Sequence[datetime]) -> Iterator[str]:
        for date in dates:
            with suppress(InstallError):
                if version := self._resolver.newest(package.name, date):
                    yield version

    # 4. Several packages moved

    def _several(self) -> Iterator[Candidate]:
        wanted = [*self._pin(self._framework), *(one.name for one in self._others)]
        yield from self._solve(*wanted)
        if pins := self._of_the_frameworks_time(wanted):
            yield from self._solve(*self._pin(self._framework), *pins)

    def _of_the_frameworks_time(self, wanted: list[str]) -> list[str]:
        """The suspects and their direct needs as they were then, less those that other packages need newer."""
        released = self._released(self._framework)
        try:
            moves = self._resolver.moves(wanted, before=released + GRACE) if released else []
        except CannotGoOnError:
            raise
        except InstallError:
            return []
        suspects = self._reproduction.suspects
        near = {*(one.name for one in suspects), *(need.name for one in suspects for need in needs(one))}
        needed_newer = {move.name for _, move in broken_by(moves, self._installed)}
        return [f"{move.name}=={move.new}" for move in moves if move.old and move.name in near - needed_newer]

    # 5. The framework itself moved

    @property
    def plug_in(self) -> Package | None:
        """The package that the user asked for, if that is not a part of the framework."""
        owners = self._installed.owners(self._reproduction.failure.imports[-1:])
        parts = (*self._builds, *map(normal_name, active().own_modules))
        return next((one for one in owners if one.name not in parts), None)

    def framework_release(self, limits: str) -> Iterator[Candidate]:
        """The suspects move along if they have to, and so do the CUDA libraries that came with it."""
        if self._framework is None:
            return
        name, others = self._framework.name, [one.name for one in self._others]
        for first in self._solve(f"{name}{limits}", *others, hold=False):
            version = next((move.new for move in first.moves if move.name == name), None)
            if not version or "rc" in version:  # the resolver falls back on release candidates
                return
            if loses_the_gpu(numbers(version)[:2], self._facts):  # which a trial would not show
                self.passed_over.append(version)
                return
            requirements = framework_requirements(name, version, self._facts)
            if requirements == [f"{name}=={version}"]:  # nothing is added, so the resolver has answered already
                yield first
            else:
                yield from self._solve(*requirements, *others, hold=False)

    def likely_framework_limits(self) -> Iterator[str]:
        """The last good version, the one that the plug-in asks for or was made for, later ones, then earlier ones."""
        framework, plug_in = self._framework, self.plug_in
        if framework is None or len(numbers(framework.version)) < 2:
            return
        if name_in(self._known_requirement) == active().module:
            yield self._known_requirement[len(active().module) :]
        if pin := self._last_good_pins().get(framework.name):
            yield pin[len(framework.name) :]
        if plug_in:
            asked = declared(plug_in, active().module, extra=active().module)
            if asked and not fits(framework.version, asked):
                yield asked
            if released := self._released(plug_in):
                with suppress(InstallError):
                    current_then = numbers(self._resolver.newest(framework.name, released) or "")[:2]
                    if current_then and current_then != numbers(framework.version)[:2]:
                        yield "=={}.{}.*".format(*current_then)
        major, minor = numbers(framework.version)[:2]
        yield f">{framework.version}"
        need = self._reproduction.failure.need
        if not (need and need.at_least):
            yield from (f"=={major}.{earlier}.*" for earlier in range(minor - 1, max(minor - 4, -1), -1))
