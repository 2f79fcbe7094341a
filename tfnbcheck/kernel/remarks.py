"""The quiet lines under a cell: its folded records, a hint for a line of the user's, and where it computed."""

from __future__ import annotations

import json
from typing import Mapping

from ..diagnose.report import folded
from ..model.events import Snapshot
from ..model.findings import Finding, Report
from ..rules.placement import ON_CPU
from ..rules.runs import suspicion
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
        self._explained_in: dict[str, Cell] = {}  # for each kind of record, the first cell whose fold says what it is
        self._hinted: dict[str, int] = {}
        self._told_at = 0  # by the state's clock: the last run or choice of GPUs that has had its line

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
            self._show_fold(rows, report.framework, cell)

    def _show_fold(self, rows: list[Finding], framework: str, cell: Cell) -> None:
        """It is saved with the notebook, so a fold that repeats another opens only if that saves room too."""
        content = {"text/html": html.fold(rows, framework), "text/plain": redact.own(text.fold(rows, framework))}
        moved = [redact.outside(line) for row in rows if row.severity != "harmless" for line in row.evidence[:2]]
        homes = [self._explained_in.setdefault(row.id, cell) for row in rows]
        is_first = any(home is cell or (cell.identity and home.identity == cell.identity) for home in homes)
        held = sum(row.count * min(map(len, row.evidence), default=0) for row in rows)
        if not is_first and len(json.dumps([content, moved])) > held:
            del content["text/html"]
            moved = []
        self._key = cell.show(content, {"tfnbcheck": {"evidence": moved}} if moved else None, self._key)

    def tell_of_run(self, report: Report, snapshot: Snapshot, cards: Cards, cell: Cell) -> None:
        """Once the cell has ended. A card that tells of its run takes the place of the line."""
        told_at, self._told_at = self._told_at, max(snapshot.measured_at, snapshot.visible_at)
        run = snapshot.finished_run if snapshot.measured_at > told_at else None
        if run and run.cell != cell.number:  # the screen has missed the end of its cell
            run = None
        on_cpu, sentences = report.problem(ON_CPU.id), []
        if on_cpu and on_cpu.quiet and (snapshot.visible_at > told_at if on_cpu.blocks else run):
            sentences.append(f"{on_cpu.title}.")
        if run and run.is_long and not any(one.measured and cards.has(one, cell) for one in report.problems):
            sentences += [str(run), suspicion(run)]
        if words := " ".join(filter(None, sentences)):
            cell.show({"text/html": html.remark(words), "text/plain": redact.own(words)})

    def hint(self, report: Report, cell: Cell) -> None:
        for hint in report.hints:
            if self._hinted.get(hint.id) != hint.seen_at:
                self._hinted[hint.id] = hint.seen_at
                cell.show(bundle(html.hint(hint), text.hint(hint)))
