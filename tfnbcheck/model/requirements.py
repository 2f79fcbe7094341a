"""Which versions of one package another asks for."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, Callable, NamedTuple, TypeVar

from .facts import Package
from .versions import numbers

# packaging.requirements would do this too, but importing it takes a tenth of a whole check.
_LINE = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?([^;@]*)(?:@[^;]*)?(?:;(.*))?$")
_Answer = TypeVar("_Answer")

# A memo of what `packaging` has said. It is only ever added to, and `probes.packages` hands it on to later processes.
ANSWERS: dict[str, Any] = {}


class Requirement(NamedTuple):
    name: str
    limits: str  # empty if any version will do

    def __str__(self) -> str:
        return self.name + self.limits


def normal_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.lower())


def name_in(line: str) -> str:
    """The package that a requirement names."""
    found = _LINE.match(line)
    return normal_name(found[1]) if found else ""


def _answered_once(function: Callable[..., _Answer]) -> Callable[..., _Answer]:
    """For a function of strings. Only where there is no answer yet does it run, and import `packaging`."""

    def ask(*arguments: str) -> _Answer:
        question = repr((function.__name__, *arguments))
        if question not in ANSWERS:
            ANSWERS[question] = function(*arguments)
        answer: _Answer = ANSWERS[question]
        return answer

    return ask


@_answered_once
def _evaluate(marker: str, extra: str) -> bool:
    """One that cannot be read does not apply."""
    from packaging.markers import Marker

    with suppress(ValueError):
        return Marker(marker).evaluate({"extra": extra})
    return False


@_answered_once
def _normal_limits(limits: str) -> str | None:
    """None if they cannot be read."""
    from packaging.specifiers import SpecifierSet

    with suppress(ValueError):
        return str(SpecifierSet(limits))
    return None


@_answered_once
def _is_within(version: str, limits: str) -> bool:
    from packaging.specifiers import SpecifierSet

    allowed = SpecifierSet(limits)
    if allowed.contains(".".join(map(str, numbers(version))) or "0", prereleases=True):
        return True
    with suppress(ValueError):
        return allowed.contains(version, prereleases=True)
    return False


def _applies(marker: str, extra: str) -> bool:
    if not extra and re.search(r"\bextra\s*==", marker):
        return False
    return _evaluate(marker, extra)


@lru_cache(maxsize=512)
def _parse(lines: tuple[str, ...], extra: str) -> tuple[Requirement, ...]:
    found = []
    for parts in filter(None, map(_LINE.match, lines)):
        if not parts[3] or _applies(parts[3], extra):
            limits = _normal_limits(parts[2].strip(" ()"))
            if limits is not None:
                found.append(Requirement(normal_name(parts[1]), limits))
    return tuple(found)


def needs(package: Package, extra: str = "") -> tuple[Requirement, ...]:
    """What a package asks for on this Python. A line that cannot be read is left out."""
    return _parse(package.requires, extra)


def declared(package: Package, name: str, extra: str = "") -> str:
    """The versions of `name` that it asks for."""
    return ",".join(one.limits for one in needs(package, extra) if one.name == name and one.limits)


def fits(version: str, limits: str) -> bool:
    """A nightly or a local build also counts as the release whose numbers it has."""
    return _is_within(version, limits)
