"""Which versions of one package another asks for."""

from __future__ import annotations

import re
from contextlib import suppress

from ..model.facts import Package
from ..model.versions import numbers


def _applies(marker: str, extra: str) -> bool:
    from packaging.markers import Marker

    return Marker(marker).evaluate({"extra": extra})


def declared(package: Package, name: str, extra: str = "") -> str:
    """The versions of `name` that a package asks for on this Python."""
    from packaging.specifiers import SpecifierSet

    limits = []
    for line in package.requires:
        # packaging.requirements would do this too, but importing it takes a tenth of a whole check.
        if found := re.match(name.replace("-", "[-_.]") + r"(?![\w.-])(?:\[.*?\])?([^;@]*)(?:;(.*))?$", line, re.I):
            with suppress(ValueError):
                if not found[2] or _applies(found[2], extra):
                    limits.append(str(SpecifierSet(found[1].strip(" ()"))))
    return ",".join(filter(None, limits))


def fits(version: str, limits: str) -> bool:
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(limits).contains(".".join(map(str, numbers(version))) or "0", prereleases=True)
