"""Which versions of one package another asks for."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from .facts import Package
from .versions import numbers

# packaging.requirements would do this too, but importing it takes a tenth of a whole check.
_LINE = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?([^;@]*)(?:@[^;]*)?(?:;(.*))?$")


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


@lru_cache(maxsize=512)
def _applies(marker: str, extra: str) -> bool:
    if not extra and re.search(r"\bextra\s*==", marker):
        return False
    from packaging.markers import Marker

    return Marker(marker).evaluate({"extra": extra})


@lru_cache(maxsize=512)
def _parse(lines: tuple[str, ...], extra: str) -> tuple[Requirement, ...]:
    from packaging.specifiers import SpecifierSet

    found = []
    for parts in filter(None, map(_LINE.match, lines)):
        with suppress(ValueError):
            if not parts[3] or _applies(parts[3], extra):
                found.append(Requirement(normal_name(parts[1]), str(SpecifierSet(parts[2].strip(" ()")))))
    return tuple(found)


def needs(package: Package, extra: str = "") -> tuple[Requirement, ...]:
    """What a package asks for on this Python. A line that cannot be read is left out."""
    return _parse(package.requires, extra)


def declared(package: Package, name: str, extra: str = "") -> str:
    """The versions of `name` that it asks for."""
    return ",".join(one.limits for one in needs(package, extra) if one.name == name and one.limits)


@lru_cache(maxsize=1024)
def fits(version: str, limits: str) -> bool:
    """A nightly or a local build also counts as the release whose numbers it has."""
    from packaging.specifiers import SpecifierSet

    allowed = SpecifierSet(limits)
    if allowed.contains(".".join(map(str, numbers(version))) or "0", prereleases=True):
        return True
    with suppress(ValueError):
        return allowed.contains(version, prereleases=True)
    return False
