"""What `%tfcheck log` shows."""

from __future__ import annotations

from collections import deque
from typing import Callable


class Log:
    """The newest native output, and a count of the lines that no longer fit. One thread adds, and any may read."""

    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._blocks: deque[bytes] = deque()
        self._size = self._dropped = 0
        self.total = 0  # bytes ever added, by which a reader knows that there is news

    def add(self, block: bytes) -> None:
        self._blocks.append(block)
        self._size += len(block)
        while (excess := self._size - self._limit()) > 0:
            oldest = self._blocks.popleft()
            cut = oldest.find(b"\n", excess - 1) + 1 or len(oldest)
            self._dropped += oldest.count(b"\n", 0, cut)
            self._size -= cut
            if cut < len(oldest):
                self._blocks.appendleft(oldest[cut:])
        self.total += len(block)

    def text(self) -> str:
        note = f"[{self._dropped:,} earlier lines dropped, past TFCheck.log_limit]\n" if self._dropped else ""
        return note + b"".join(list(self._blocks)).decode("utf-8", "replace")
