"""The pages that have the lab extension, and what each of them shows."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from .meters import ABANDONED

ROLL_CALL = 2.0  # seconds between two, while the kernel is busy
ASKED_AFTER, GONE_AFTER = 10, 25  # roll calls without a word from a page


class Page(NamedTuple):
    shown: frozenset[str]  # the views that it has a place for
    watched: frozenset[str]  # those of them that are on screen
    silence: int = 0  # roll calls since its last word


def _names(value: object) -> frozenset[str]:
    return frozenset(name for name in value if isinstance(name, str)) if isinstance(value, list) else frozenset()


class Pages:
    """Used by the screen's thread.

    A busy kernel calls the roll: it names the pages that it knows, and a page that is not named speaks up. That is how
    a reloaded page finds tfnbcheck, and how one that has gone without a word stops costing anything.
    """

    def __init__(self) -> None:
        self._pages: dict[str, Page] = {}
        self._called_at = 0.0
        self._heard_at = 0.0  # the last word from any

    def __bool__(self) -> bool:
        return bool(self._pages)

    def __contains__(self, page: object) -> bool:
        return page in self._pages

    @property
    def shown(self) -> set[str]:
        return {view for page in self._pages.values() for view in page.shown}

    def watch(self, view: str, idle_time: float) -> bool:
        """Whether someone looks at it. An idle kernel calls no roll, so there silence for long enough means no."""
        is_abandoned = min(idle_time, time.monotonic() - self._heard_at) > ABANDONED
        return not is_abandoned and any(view in page.watched for page in self._pages.values())

    def hear(self, page: str, data: dict[str, Any]) -> None:
        self._heard_at = time.monotonic()
        if data.get("gone"):
            self._pages.pop(page, None)
        else:
            self._pages[page] = Page(_names(data.get("shown")), _names(data.get("watched")))

    def call_roll(self) -> list[str] | None:
        """The pages that need not speak up, or None if it is too soon."""
        if time.monotonic() - self._called_at < ROLL_CALL:
            return None
        self._called_at = time.monotonic()
        present = {name: page for name, page in self._pages.items() if page.silence < GONE_AFTER}
        self._pages = {name: page._replace(silence=page.silence + 1) for name, page in present.items()}
        return [name for name, page in present.items() if page.silence < ASKED_AFTER]
