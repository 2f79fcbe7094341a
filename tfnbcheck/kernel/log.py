"""What `%tfcheck log` shows."""

from __future__ import annotations

from collections import deque

from .settings import Settings


class Log:
    """The newest native output, and a count of the lines that no longer fit."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._blocks: deque[bytes] = deque()
        self.size = self.dropped = 0

    def add(self, block: bytes) -> None:
        self._blocks.append(block)
        self.size += len(block)
        while (excess := self.size - self._settings.log_limit) > 0:
            oldest = self._blocks.popleft()
            cut = oldest.find(b"\n", excess - 1) + 1 or len(oldest)
            self.dropped += oldest.count(b"\n", 0, cut)
            self.size -= cut
            if cut < len(oldest):
                self._blocks.appendleft(oldest[cut:])

    def text(self) -> str:
        note = f"[{self.dropped:,} earlier lines dropped, past TFCheck.log_limit]\n" if self.dropped else ""
        return note + b"".join(list(self._blocks)).decode("utf-8", "replace")
