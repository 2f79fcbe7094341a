"""What the core asks of a framework. No method may import the framework, or move it any further."""

from __future__ import annotations

import re
from types import FrameType
from typing import Mapping, NamedTuple, Protocol, Sequence

from ..model.facts import Install, Package, Process, Stage
from ..probes.xla import Search


class Progress(NamedTuple):
    """How far a framework has come, as its Python side has it."""

    stage: Stage
    listed: int | None = None  # how many GPUs


class Location(NamedTuple):
    install: Install | None = None
    impostor: str = ""  # a file of the user's that is imported in its place


class Framework(Protocol):
    name: str
    module: str  # what `import` names
    distributions: tuple[str, ...]  # those that install that module
    own_modules: tuple[str, ...]  # it cannot be used if one of these does not import
    helper_modules: tuple[str, ...]  # packages that it is built from, and that a user's call passes through
    followed_modules: tuple[str, ...]  # those whose import a fix can come too late for
    related_packages: re.Pattern[str]  # the distributions that bear on it
    related_modules: re.Pattern[str]  # its own modules, and those that are built on it
    native_names: str  # a pattern for the start of the names of its libraries whose place in load order matters
    log_level_variable: str
    workload: str  # the script that `verify` runs
    workload_variables: Mapping[str, str]

    def locate(self, packages: Mapping[str, Package]) -> Location: ...

    def progress(self) -> Progress: ...

    def missed_cuda_runtime(self, load_order: Sequence[str]) -> bool:
        """Whether it has been imported without the CUDA runtime, and will not look for it again."""

    def log_level(self, env: Mapping[str, str]) -> int:
        """0 if it prints all its native messages, up to 3 if it hides even its errors."""

    def xla_search(self, install: Install, process: Process) -> Search: ...

    def is_loading_model(self, frame: FrameType) -> bool:
        """Whether this call is reading a saved model that exists."""

    def quotes_users_error(self, message: str) -> bool:
        """Whether one of its exceptions only passes on what a Python function that it called has raised."""
