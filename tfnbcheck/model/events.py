"""What threads tell the state, and the snapshots that it gives back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping, NamedTuple, Union

from .empty import EMPTY
from .faults import Fault
from .messages import Sighting
from .repairs import Failure, Repair, Reproduction, Search

if TYPE_CHECKING:  # loading the extension needs none of these, and they take time to import
    from .facts import Facts
    from .findings import Crash
    from .fixes import Applied, Fix
    from .runs import Run, Shortage, Visible


class CellStarted(NamedTuple):
    pass


class CellEnded(NamedTuple):
    cleanly: bool


class CaptureStarted(NamedTuple):
    imported_before: frozenset[str]  # modules whose first messages it has missed


class CaptureStopped(NamedTuple):
    pass


class Seen(NamedTuple):
    sightings: tuple[Sighting, ...]


class FactsRead(NamedTuple):
    facts: Facts
    fingerprint: object  # cheap to read again, and different whenever the facts may be
    began_at: int  # by the state's clock


class FactsHold(NamedTuple):
    """Their fingerprint is the same as before. That says less than a reading does, and never takes the place of one."""

    facts: Facts
    began_at: int


class FailureSeen(NamedTuple):
    failure: Failure
    is_explained: bool


class Tried(NamedTuple):
    failure: Failure
    reproduction: Reproduction | None
    works: bool = False


class Searched(NamedTuple):
    search: Search


class ChangeBegan(NamedTuple):
    """A fix or an undo is about to change this process."""


class ChangeEnded(NamedTuple):
    pass


class FixApplied(NamedTuple):
    """Posted before its first change is made, so that an interrupted fix can be undone."""

    applied: Applied


class FixTookEffect(NamedTuple):
    """Its changes have been made, or as many as could be. Facts from before this moment are out of date."""

    mapped_driver: bool


class FixConfirmed(NamedTuple):
    cause: str
    fix: Fix
    symptoms: tuple[str, ...]


class FixUndone(NamedTuple):
    applied: Applied


class CrashFound(NamedTuple):
    crash: Crash


class RunMeasured(NamedTuple):
    """What the running cell has computed so far."""

    run: Run


class GpusChosen(NamedTuple):
    visible: Visible | None


class RanOutOfMemory(NamedTuple):
    shortage: Shortage


class Faulted(NamedTuple):
    fault: Fault


Event = Union[
    CellStarted,
    CellEnded,
    CaptureStarted,
    CaptureStopped,
    Seen,
    FactsRead,
    FactsHold,
    FailureSeen,
    Tried,
    Searched,
    ChangeBegan,
    ChangeEnded,
    FixApplied,
    FixTookEffect,
    FixConfirmed,
    FixUndone,
    CrashFound,
    RunMeasured,
    GpusChosen,
    RanOutOfMemory,
    Faulted,
]


class Snapshot(NamedTuple):
    """All that is known of this process at one moment. Times are by the state's clock."""

    sightings: tuple[Sighting, ...] = ()
    facts: Facts | None = None
    revision: int = 0  # when anything that a diagnosis shows last changed, apart from counts
    totals: Mapping[str, int] = EMPTY  # captured records for each id. These are never forgotten
    run: int = 0  # how many cells have started
    ended_cleanly: bool = False  # the last of them to end
    past_incidents: tuple[Sighting, ...] = ()  # those that ended last, which a bug report still wants
    repair: Repair = Repair()
    fingerprint: object = None  # None if the facts are known to be out of date
    read_at: int = 0  # when the reading of the facts began, or the last check that they still hold
    gathered_at: int = 0  # when the reading itself began
    invalid_before: int = 0  # a reading that began earlier did not see the last fix
    changing: bool = False  # what the facts show now may last only a moment
    applied: tuple[Applied, ...] = ()
    fixed: Mapping[str, Fix] = EMPTY  # the causes that a re-check found gone
    mapped_driver: bool = False  # by a fix, and not by a listing
    imported_before_capture: frozenset[str] | None = None  # None while native output is not being read
    crash: Crash | None = None
    crash_run: int | None = None  # the run in which it was found; None once a later cell has ended cleanly
    measured: Run | None = None  # until a later cell ends cleanly, as an incident
    measured_in: int = 0  # which run of a cell
    measured_at: int = 0  # when it was first posted
    shortage: Shortage | None = None  # the latest
    shortage_in: int = 0
    placed: Run | None = None  # the last that trained or was long, which shows where this notebook's work goes
    visible: Visible | None = None
    visible_at: int = 0
    faults: tuple[Fault, ...] = ()

    @property
    def finished_run(self) -> Run | None:
        """One that ran out of memory spent its time waiting for the allocator, and shows nothing else."""
        return None if self.shortage and self.shortage_in == self.measured_in else self.measured

    @property
    def awaits_facts(self) -> bool:
        """Whether a problem has been seen since the facts were read. They may yet explain or excuse it."""
        return any(one.changed_at > self.read_at and one.is_problem for one in self.sightings)
