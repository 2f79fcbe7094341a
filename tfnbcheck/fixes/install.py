"""Changes the environment's packages. An install that fails or is interrupted is taken back."""

from __future__ import annotations

import importlib
import shlex
from typing import Callable, Sequence

from ..changes import describe_moves
from ..model.facts import Facts
from ..model.fixes import Move
from ..model.requirements import declared, name_in
from ..probes import integrity
from ..probes.packages import Installed, source_of
from ..rules.wheels import effect_on_others
from ..store import installs
from . import conda, installers, programs
from .programs import InstallError
from .resolver import Resolver, broken_by


def _with_sources(moves: Sequence[Move]) -> list[Move]:
    """conda's packages name the folder that they were built in."""
    installed = Installed()
    wheels = {name: installed[name] for name in (move.name for move in moves) if name in installed}
    sources = {name: source_of(package) for name, package in wheels.items() if package.installer != "conda"}
    return [move._replace(old_source=sources.get(move.name, "")) for move in moves]


class Installer:
    """For one fix or one undo. `progress` gets each line that the installer prints."""

    def __init__(self, facts: Facts, progress: Callable[[str], None]) -> None:
        self._facts, self._progress = facts, progress
        self._last_run: list[Move] = []
        self._stored_before: list[Move] = []  # the record for `undo`, as it was before that run

    def plan(self, requirements: Sequence[str]) -> tuple[Move, ...]:
        """What meeting these requirements would change, with the framework's version held. It downloads no package."""
        if self._facts.install and conda.program(self._facts):
            return conda.plan(self._facts, self._facts.install, requirements)
        resolver = Resolver(self._facts)
        moves = resolver.moves(requirements)
        return resolver.with_sizes([*moves, *self._files_to_put_back(requirements, moves)])

    def _files_to_put_back(self, requirements: Sequence[str], moves: Sequence[Move]) -> list[Move]:
        """A resolver takes a wheel as installed whatever has become of its files."""
        staying = {*map(name_in, requirements)} - {move.name for move in moves}
        packages = (wheel.package for wheel in self._facts.spoilt_wheels)
        return [Move(package.name, package.version, package.version) for package in packages if package.name in staying]

    def warnings(self, moves: Sequence[Move]) -> tuple[str, ...]:
        broken = [
            f"Warning: {package.name} {package.version} needs `{move.name}{declared(package, move.name)}`, "
            "and may stop working."
            for package, move in broken_by(moves, Installed())
        ]
        broken += [
            f"Warning: {move.name} {move.old} did not come from your package index. `%tfcheck undo --install` can "
            "put it back only while its file, folder or repository still exists."
            for move in _with_sources(moves)
            if move.old_source or "+" in (move.old or "")
        ]
        moving = {move.name for move in moves}
        spoilt = [wheel for wheel in self._facts.spoilt_wheels if wheel.package.name in moving]
        effect = effect_on_others(spoilt, self._facts.framework)
        return (*broken, f"Warning: {effect}") if effect else tuple(broken)

    def preview(self, moves: Sequence[Move]) -> str:
        commands = " and ".join(f"`{shlex.join(command)}`" for command in installers.commands(self._facts, moves))
        return f"This fix would install:\n{describe_moves(moves)}\nIt would run {commands}."

    def run(self, moves: Sequence[Move]) -> None:
        """The old versions are stored first, so that they can be put back even if this process dies meanwhile."""
        moves = _with_sources(moves)
        self._last_run, self._stored_before = moves, installs.read()
        try:
            installs.add(moves)
        except OSError as error:
            raise InstallError(
                f"Nothing was installed, because the old versions could not be recorded: {error}"
            ) from None
        try:
            self._progress(f"Installing:\n{describe_moves(moves)}")
            self.make(moves)
            installs.replace_all(installs.read(), unfinished=False)
        except BaseException as error:
            result = self.take_back() or "The environment is as it was."
            if isinstance(error, InstallError):
                raise InstallError(f"{error} {result}", error.output) from None
            if isinstance(error, KeyboardInterrupt):
                error.args = (result,)
            self._progress(result)
            raise

    def make(self, moves: Sequence[Move]) -> None:
        try:
            for command in installers.commands(self._facts, moves):
                self._progress(f"$ {shlex.join(command)}")
                programs.run(command, self._facts, programs.INSTALL_LIMIT, self._progress)
        finally:
            importlib.invalidate_caches()

    def version_now(self, move: Move) -> str | None:
        return (conda.versions(self._facts) if move.by_conda else Installed().versions).get(move.name)

    def way_back(self, moves: Sequence[Move]) -> list[Move]:
        """From wherever an install has left each package."""
        installed, back = Installed(), []
        for move in moves:
            now = self.version_now(move)
            is_cut_short = (
                move.old != move.new and move.name in installed and integrity.lost_files(installed[move.name])
            )
            if now != move.old or is_cut_short:
                back.append(Move(move.name, now, move.old, by_conda=move.by_conda, new_source=move.old_source))
        return back

    def take_back(self) -> str | None:
        """Reverses the last `run`. If the old versions cannot be put back, says what is damaged."""
        try:
            self.make(self.way_back(self._last_run))
        except (InstallError, KeyboardInterrupt):
            if names := ", ".join(move.name for move in self.way_back(self._last_run)):
                return f"These packages may be damaged: {names}. `%tfcheck undo --install` puts them back."
        installs.replace_all(self._stored_before)
        return None
