"""The quiet lines under a cell: one for all its folded records, and a hint for a line that the user can correct."""

from __future__ import annotations

from typing import Mapping

from ..diagnose.report import folded
from ..model.findings import Report
from ..views import html, redact, text
from .cards import Cards
from .cell import Cell
from .displays import bundle


class Remarks:
    """Used by the screen's thread."""

    def __init__(self, totals: Mapping[str, int]) -> None:
        self.accounted = totals  # the records that a fold or a card has shown
        self._cell: Cell | None = None
        self._before_cell = totals
        self._key: str | None = None  # of that cell's fold
        self._hinted: dict[str, int] = {}

    def fold(self, report: Report, totals: Mapping[str, int], cards: Cards, cell: Cell) -> None:
        """Account for every record that was held back since the last call."""
        if totals == self.accounted:
            return
        if cell is not self._cell:
            self._cell, self._before_cell, self._key = cell, self.accounted, None
        self.accounted = totals
        counts = {name: total - self._before_cell.get(name, 0) for name, total in totals.items()}
        rows = folded(report, {name: count for name, count in counts.items() if count})
        if rows := [row for row in rows if not cards.shows_in_full(row, cell)]:
            plain = redact.own(text.fold(rows, report.framework))
            content = {"text/html": html.fold(rows, report.framework), "text/plain": plain}
            moved = [redact.outside(line) for row in rows if row.severity != "harmless" for line in row.evidence[:2]]
            self._key = cell.show(content, {"tfnbcheck": {"evidence": moved}} if moved else None, self._key)

    def hint(self, report: Report, cell: Cell) -> None:
        for hint in report.hints:
            if self._hinted.get(hint.id) != hint.seen_at:
                self._hinted[hint.id] = hint.seen_at
                cell.show(bundle(html.hint(hint), text.hint(hint)))
