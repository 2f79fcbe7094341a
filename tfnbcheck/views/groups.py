"""Many reports, of a job's ranks or a cluster's workers: those that agree are shown once, and the odd one first."""

from __future__ import annotations

import re
from itertools import groupby
from typing import Hashable, NamedTuple, Sequence

from ..model.findings import Report
from . import text

NAMED = 8  # members that a heading names
_ORDER = ("broken", "unexplained", "degraded", "ok")


class Group(NamedTuple):
    names: list[str]
    report: Report | str  # of the first of them, or why it gave none


def _without_numbers(words: str) -> str:
    return re.sub(r"\d+", "", words)


def _key(report: Report | str) -> Hashable:
    """Ranks that meet the same fault print other sizes, devices and times."""
    if isinstance(report, str):
        return _without_numbers(report)
    root, facts = report.root, report.facts
    what = (root.id, _without_numbers(root.title + root.detail)) if root else ()
    error = _without_numbers(report.unexplained[0]) if report.unexplained and not root else ""
    machine = (report.gpu_usable, facts.release_name, facts.gpu_name, len(facts.driver.visible)) if facts else ()
    return report.verdict, what, error, machine


def grouped(reports: Sequence[tuple[str, Report | str]]) -> list[Group]:
    """The smallest group first. Of two that are as large, the worse."""
    groups: dict[Hashable, Group] = {}
    for name, report in reports:
        groups.setdefault(_key(report), Group([], report)).names.append(name)

    def oddness(group: Group) -> tuple[int, int]:
        return len(group.names), -1 if isinstance(group.report, str) else _ORDER.index(group.report.verdict)

    return sorted(groups.values(), key=oddness)


def _ranges(names: Sequence[str]) -> list[str]:
    """`rank 0`, `rank 1` and `rank 2` become `rank 0 to 2`."""

    def run_of(numbered: tuple[int, str]) -> tuple[str, int]:
        position, name = numbered
        stem, _, number = name.rpartition(" ")
        return (stem, int(number) - position) if stem and number.isdecimal() else (name, position)

    runs = [[name for _, name in run] for _, run in groupby(enumerate(names), run_of)]
    return [run[0] if len(run) == 1 else f"{run[0]} to {run[-1].rpartition(' ')[2]}" for run in runs]


def heading(group: Group, total: int) -> str:
    names = _ranges(group.names)
    if len(names) > NAMED:
        names[NAMED:] = ["and others"]
    return f"{len(group.names)} of {total}: {'; '.join(names)}"


def plain(reports: Sequence[tuple[str, Report | str]], shell: bool = False) -> str:
    parts = []
    for group in grouped(reports):
        words = f"? {group.report}" if isinstance(group.report, str) else text.report(group.report, shell)
        parts.append(f"==> {heading(group, len(reports))} <==\n{words}")
    return "\n\n".join(parts)
