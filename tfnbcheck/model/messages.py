"""What has been printed, raised or logged: where it came from, and for how long it counts."""

from __future__ import annotations

from enum import Enum, auto
from typing import Literal, NamedTuple

# native: this process's descriptor 2. child: that of a process which it started. file: a saved log.
Channel = Literal["native", "child", "exception", "warning", "file"]
# The field of a rule in which the matching phrase stands, or `failure` for an error that no rule knows.
Role = Literal["fatal", "broken", "indirect", "degraded", "symptoms", "clues", "unless", "harmless", "hint", "failure"]
PROBLEM_ROLES = ("fatal", "broken", "indirect", "degraded", "symptoms")
UNKNOWN = "unknown-error"  # the id under which errors that no rule knows are kept


class Origin(NamedTuple):
    """Where a message came from. Only exceptions and warnings have more than a channel."""

    channel: Channel
    # The installed packages that were running, from the user's last line down to the one that raised or logged it.
    packages: tuple[str, ...] = ()
    concerns_framework: bool = True
    from_library: bool = False  # one of those packages is not a part of the framework
    importing: bool = False  # an installed package was being imported
    failed_import: str = ""  # the module of the framework's own whose import it stopped
    loading_model: bool = False  # a saved model, which exists, was being read

    @property
    def is_python(self) -> bool:
        return self.channel in ("exception", "warning")


class Lifetime(Enum):
    """For how long a message counts. The first makes it an incident, and the others a state."""

    CELL = auto()  # until a later cell ends cleanly
    IMPORT = auto()  # until the import that it stopped works, or the installed packages change
    XLA_TOOLS = auto()  # until XLA would find other tools
    PROCESS = auto()  # until it is fixed, or the process ends


class Record(NamedTuple):
    """One message, kept as an example."""

    text: str
    role: Role
    key: bytes  # equal for two prints of the same message
    cell: int | None = None  # in a saved notebook


class Sighting(NamedTuple):
    """The messages from one origin that match one cause, harmless kind or hint."""

    id: str
    origin: Origin
    lifetime: Lifetime
    total: int
    records: tuple[Record, ...]
    run: int = 0  # which run of a cell it was last seen in
    changed_at: int = 0  # by the state's clock: when it last got a new example, or was seen in another run

    @property
    def is_problem(self) -> bool:
        return any(record.role in PROBLEM_ROLES for record in self.records)

    @property
    def is_hint(self) -> bool:
        return any(record.role == "hint" for record in self.records)
