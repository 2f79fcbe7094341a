"""A log that may hold the lines of many ranks."""

from __future__ import annotations

from typing import Iterator

from ..logs.files import Block, read_text
from ..logs.ranks import by_rank
from ..logs.verdicts import Verdicts
from ..model.findings import Report
from .report import explain


def _by_verdict(blocks: Iterator[Block]) -> dict[int | None, Report]:
    """With no labels, only the verdict of `tfnbcheck run` is known to be a rank's own."""
    verdicts = Verdicts()
    whole = explain(blocks, verdicts)
    lines = {verdict.rank: verdict.line for verdict in verdicts.found if verdict.rank is not None}
    if len(lines) < 2:
        return {None: whole}
    reports: dict[int | None, Report] = {rank: explain(read_text(lines[rank])) for rank in sorted(lines)}
    if whole.root:
        is_told = any(report.problem(whole.root.id) for report in reports.values())
    else:
        is_told = {*whole.unexplained} <= {error for report in reports.values() for error in report.unexplained}
    return reports if is_told else {**reports, None: whole}


def explain_each(name: str, blocks: Iterator[Block]) -> list[tuple[str, Report]]:
    """A report for each rank, if the log tells them apart. Otherwise one, under the log's name."""
    with by_rank(blocks) as parts:
        if list(parts) == [None]:
            reports = _by_verdict(parts[None])
        else:
            reports = {rank: explain(part, is_part=True) for rank, part in parts.items()}
    if list(reports) == [None]:
        return [(name, reports[None])]
    rest = reports.pop(None, None)  # such as the batch script's own lines, and the scheduler's
    ranks = [(f"{name}, rank {rank}", report) for rank, report in reports.items()]
    return [*ranks, (f"{name}, the other lines", rest)] if rest and (rest.problems or rest.unexplained) else ranks
