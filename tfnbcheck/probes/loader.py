"""The system's library loader, imitated: which copy of a file it takes, and which other copies are installed."""

from __future__ import annotations

import sys
from typing import Mapping, Protocol

from ..model import Install, Process


class Loader(Protocol):
    driver: str
    nvml: str

    def file(self, name: str, suffix: str) -> str:
        """The file that TensorFlow asks for, from a suffix in its `cuda_config.h`."""

    def version(self, suffix: str) -> str:
        """Such a suffix as a version number."""

    def loaded(self) -> Mapping[str, str]:
        """The path of each CUDA, driver or TensorFlow library in this process, by file name, in load order."""

    def find(self, file: str, process: Process, asker: str | None) -> str | None:
        """The copy that the library at `asker` would get."""

    def asker(self, tensorflow: Install) -> str | None:
        """The one of TensorFlow's files that loads the CUDA libraries."""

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
