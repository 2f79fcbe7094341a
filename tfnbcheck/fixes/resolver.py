"""Asks uv which versions fit together, and how large and how old they are. It changes nothing."""

from __future__ import annotations

import io
import os
import sys
import tempfile
import zipfile
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Iterable, Mapping, NamedTuple, Sequence
from urllib.parse import unquote

from ..frameworks.choice import active
from ..model.facts import Facts, Package
from ..model.fixes import Move
from ..model.requirements import declared, fits, normal_name
from ..probes.packages import Installed
from . import index, installers, programs
from .programs import CannotGoOnError, InstallError, RefusedError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# Nothing is built: a source distribution would run its own code before the user has agreed to anything.
_ALWAYS = ("--only-binary", ":all:", "--no-header", "--no-annotate", "--quiet")
_TIME_LIMIT = "--exclude-newer"
_ROUNDS = 4  # of taking in the packages whose needs a move would break


class Release(NamedTuple):
    """An index need not say either."""

    size: int | None = None
    uploaded: datetime | None = None


def broken_by(moves: Sequence[Move], installed: Mapping[str, Package]) -> list[tuple[Package, Move]]:
    """The packages that stay, and whose declared need is met now and would not be after a move."""
    moving = {move.name for move in moves}
    return [
        (package, move)
        for package in installed.values()
        if package.name not in moving
        for move in moves
        if move.old and move.new and (limits := declared(package, move.name))
        if fits(move.old, limits) and not fits(move.new, limits)
    ]


class Resolver:
    """It keeps every installed version that it can. Used by one thread, while the packages stay as they are."""

    def __init__(self, facts: Facts, installed: Installed | None = None) -> None:
        """`installed` are the packages of another environment than this one."""
        self._facts, self.installed = facts, Installed() if installed is None else installed
        self._settings = index.for_uv(facts.process.env)
        self.refusal = ""  # set once an index has refused to answer
        self._releases: dict[str, Release] = {}
        self._stand_ins = list(filter(None, map(_stand_in, self.installed.values())))
        self._source_only = list(filter(None, map(_stand_in, installers.SOURCE_ONLY)))

    def _compile(
        self,
        requirements: Iterable[str],
        output: str,
        files: Mapping[str, str],
        *options: str,
        with_installed: bool = False,
    ) -> str:
        """uv takes the versions in an existing output file as its preferences."""
        with tempfile.TemporaryDirectory(prefix="tfnbcheck-resolve-") as folder:
            for name, text in {**files, "wanted.in": "\n".join(requirements)}.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            arguments = [os.path.join(folder, "wanted.in"), "--output-file", os.path.join(folder, output), *options]
            if "held.txt" in files:
                arguments += ["--constraint", os.path.join(folder, "held.txt")]
            for name, content in [*self._source_only, *(self._stand_ins if with_installed else ())]:
                Path(folder, name).write_bytes(content)
            # A wheel in a folder has no date, and uv would take it whatever the time limit.
            users = [] if _TIME_LIMIT in options else self._settings.wheel_folders
            settings = self._settings.with_wheel_folders([*users, Path(folder).as_uri()])
            command = programs.uv(self._facts, "compile", *arguments, *_ALWAYS, settings=settings)
            try:
                programs.run(command, self._facts, programs.RESOLVE_LIMIT, settings=settings)
            except RefusedError as error:
                self.refusal = str(error)
                raise
            return Path(folder, output).read_text(encoding="utf-8")

    def _held(self) -> str:
        """Each build of the framework stands in for the others, so a plug-in that names one gets this version."""
        install = self._facts.install
        builds = active().distributions if install and install.version else ()
        return "\n".join(f"{name}=={install.version}" for name in builds if install)

    def _versions(
        self, requirements: Iterable[str], files: Mapping[str, str], *options: str, with_installed: bool = False
    ) -> dict[str, str]:
        lines = self._compile(requirements, "versions.txt", files, *options, with_installed=with_installed).splitlines()
        pins = (line.partition(";")[0].strip().partition("==") for line in lines)
        return {normal_name(name): version for name, equals, version in pins if equals}

    def moves(self, requirements: Sequence[str], hold: bool = True, before: datetime | None = None) -> list[Move]:
        """Raises InstallError if nothing fits. With `before`, only what had been released by then is taken."""
        versions = self.installed.versions
        preferred = (f"{name}=={version}" for name, version in versions.items() if _is_valid(version))
        files = {"versions.txt": "\n".join(preferred)}
        if hold:
            # uv's option for this file takes the place of the user's own constraints.
            users = (
                path if "://" in path else Path(path).absolute().as_uri() for path in self._settings.constraint_files
            )
            files["held.txt"] = "\n".join([self._held(), *(f"-c {address}" for address in users)])
        options = _until(before) if before else []
        found = self._versions(requirements, files, *options, with_installed=before is None)
        own = self._facts.install.package.name if self._facts.install else None
        other_builds = [name for name in active().distributions if own and name != own and name not in versions]
        return [
            Move(name, versions.get(name), version)
            for name, version in found.items()
            if name not in other_builds and not _is_same(versions.get(name), version)
        ]

    def consistent_moves(self, requirements: Sequence[str], hold: bool = True) -> list[Move]:
        """The same, and with it whatever has to move so that no other package's need is broken."""
        wanted = list(requirements)
        for _ in range(_ROUNDS):
            moves = self.moves(wanted, hold)
            broken = [package.name for package, _ in broken_by(moves, self.installed)]
            if not broken:
                return moves
            wanted += dict.fromkeys(broken)
        raise InstallError("No versions were found that suit every installed package.")

    def newest(self, name: str, before: datetime) -> str | None:
        """The version that was current then."""
        return self._versions([name], {}, "--no-deps", *_until(before)).get(name)

    def releases(self, versions: Mapping[str, str]) -> dict[str, Release]:
        pins = {name: f"{name}=={version}" for name, version in versions.items()}
        if unknown := {name: pin for name, pin in pins.items() if pin not in self._releases}:
            found = self._look_up(unknown.values())
            # A second index or a folder of wheels can hide the copy that has a date. A time limit passes over those.
            if undated := [unknown[name] for name, release in found.items() if release.uploaded is None]:
                found.update(self._look_up(undated, *_until(datetime.now(timezone.utc))))
            self._releases.update({pin: found.get(name, Release()) for name, pin in unknown.items()})
        return {name: self._releases[pin] for name, pin in pins.items()}

    def _look_up(self, pins: Iterable[str], *options: str) -> dict[str, Release]:
        try:
            lock = tomllib.loads(self._compile(pins, "pylock.toml", {}, "--no-deps", *options))
        except CannotGoOnError:
            raise
        except InstallError:  # an installed version need not be on the index
            return {}
        return {entry["name"]: _release(entry.get("wheels", [])) for entry in lock.get("packages", [])}

    def with_sizes(self, moves: Sequence[Move]) -> tuple[Move, ...]:
        releases = self.releases({move.name: move.new for move in moves if move.new})
        return tuple(move._replace(size=releases.get(move.name, Release()).size) for move in moves)


def _stand_in(package: Package) -> tuple[str, bytes] | None:
    """A wheel with only its metadata. The index may have none of an installed version, and that can still stay.

    It must never be installed, so a command that sees it must not build anything.
    """
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.version import InvalidVersion, Version

    with suppress(InvalidRequirement, InvalidVersion):
        stem = f"{package.name.replace('-', '_')}-{Version(package.version)}"
        lines = ["Metadata-Version: 2.1", f"Name: {package.name}", f"Version: {package.version}"]
        lines += [f"Requires-Dist: {Requirement(line)}" for line in package.requires]
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join([*lines, ""]))
        return f"{stem}-py3-none-any.whl", content.getvalue()
    return None


def _until(moment: datetime) -> list[str]:
    return [_TIME_LIMIT, moment.strftime("%Y-%m-%dT%H:%M:%SZ")]


def _is_valid(version: str) -> bool:
    return _is_same(version, version)


def _is_same(installed: str | None, version: str) -> bool:
    """A local build, such as 2.5.1+cpu, counts as its release."""
    from packaging.version import InvalidVersion, Version

    try:
        return installed is not None and Version(Version(installed).public) == Version(Version(version).public)
    except InvalidVersion:
        return False


def _release(wheels: list[dict[str, Any]]) -> Release:
    """That of the wheel which this Python would take."""
    from packaging.tags import parse_tag, sys_tags

    ranks = {tag: rank for rank, tag in enumerate(sys_tags())}

    def rank(wheel: dict[str, Any]) -> int:
        name = unquote(wheel.get("url") or wheel.get("path", "")).rpartition("/")[2]
        tags = parse_tag("-".join(name[: -len(".whl")].split("-")[-3:]))
        return min(ranks.get(tag, len(ranks)) for tag in tags)

    if not wheels:
        return Release()
    wheel = min(wheels, key=rank)
    path = unquote(wheel.get("url", "")).replace("file://", "", 1) or wheel.get("path", "")
    size = wheel.get("size") or (os.path.getsize(path) if os.path.isfile(path) else None)
    return Release(size, wheel.get("upload-time"))
