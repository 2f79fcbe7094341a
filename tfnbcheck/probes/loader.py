"""The system's library loader, imitated: which copy of a file it takes, and which other copies are installed."""

from __future__ import annotations

import re
import sys
from typing import Mapping, Protocol

from ..model.facts import Process


class Loader(Protocol):
    driver: str
    nvml: str
    cuda_names: str  # a pattern for the start of the names of the driver's and CUDA's files

    def file(self, name: str, suffix: str) -> str:
        """The file name of a library, from the suffix that a build's `cuda_config.h` gives it."""

    def version(self, suffix: str) -> str:
        """Such a suffix as a version number."""

    def loaded(self, only: re.Pattern[str]) -> Mapping[str, str]:
        """The path of each library in this process whose name `only` matches, by its soname, in load order."""

    def find(self, file: str, process: Process, opener: str | None) -> str | None:
        """The copy that the library at `opener` would get."""

    def needs(self, path: str) -> tuple[str, ...]:
        """The files that a library links to."""

    def copies(self, file: str, process: Process) -> list[str]:
        """Every installed copy, the likeliest to fit first."""

    def toolkits(self, process: Process) -> list[str]:
        """Folders that may hold `bin/ptxas` and `nvvm/libdevice`, the likeliest to fit first."""


def _choose() -> Loader:
    if sys.platform == "win32":
        from .windows import Windows

        return Windows()
    from .linux import Linux  # on macOS it finds nothing, which is the truth

    return Linux()


LOADER = _choose()
