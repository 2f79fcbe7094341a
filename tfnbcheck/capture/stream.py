"""The lines of one origin: which pass, and which are held back and posted to the state."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, Literal

from .. import forks
from ..model.events import Seen
from ..model.messages import Channel, Origin
from ..state import STATE

if TYPE_CHECKING:
    from ..diagnose.sieve import Sieve

# What becomes of a line that has no end yet: it waits, it goes if it has waited, or it counts as whole.
Step = Literal["flush", "tick", "finish"]


class Stream:
    """Used by the reader's thread alone. After `stop_sorting`, or a fault, everything passes."""

    def __init__(self, channel: Channel, folds: Callable[[], bool], on_fault: Callable[[Exception], None]) -> None:
        self._origin, self._folds, self._on_fault = Origin(channel), folds, on_fault
        self._sieve: Sieve | None = None
        self._is_sorting = True
        self.held = 0  # lines that were not passed on

    @property
    def has_partial_line(self) -> bool:
        return bool(self._sieve and self._sieve.partial)

    def feed(self, block: bytes) -> bytes:
        return self._sort(lambda sieve: sieve.feed(block), block)

    def pause(self, step: Step) -> bytes:
        if self._sieve is None or step == "flush":
            return b""
        if step == "tick":
            return self._sort(lambda sieve: sieve.release())
        passed = self._sort(lambda sieve: sieve.finish())
        if self._sieve:
            self._sieve.tally.start_afresh()
        return passed

    def stop_sorting(self) -> bytes:
        """Gives the line that was waiting for its end."""
        sieve, self._sieve, self._is_sorting = self._sieve, None, False
        return sieve.partial if sieve else b""

    def _sort(self, operation: Callable[[Sieve], bytes], block: bytes = b"") -> bytes:
        if not self._is_sorting:
            return block
        unsorted = self._sieve.partial + block if self._sieve else block
        try:
            sieve = self._sieve = self._sieve or self._new_sieve()
            sieve.fold = self._folds()
            passed = operation(sieve)
            if news := sieve.tally.take_news():
                STATE.post(Seen(news))
        except Exception as error:
            self.stop_sorting()
            self._on_fault(error)
            return unsorted
        self.held = sieve.held
        return passed

    def _new_sieve(self) -> Sieve:
        """The rules take time to import, and many kernels never print a native line."""
        with forks.held_off():
            from ..diagnose.sieve import Sieve
            from ..diagnose.tally import Tally

        return Sieve(Tally(self._origin))
