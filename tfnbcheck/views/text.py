"""Plain text: for the command line, terminals, and the twin that is saved beside each HTML output."""

from __future__ import annotations

import textwrap
from typing import Iterable, Iterator, Sequence

from ..model import Crash, Finding, Fix, Outcome, Report, Verification
from . import summary
from .summary import MARKS

WIDTH = 110
EVIDENCE = 4


def _prose(text: str, indent: int = 2) -> Iterator[str]:
    pad = " " * indent
    for paragraph in text.splitlines():
        yield from textwrap.wrap(
            paragraph, WIDTH, initial_indent=pad, subsequent_indent=pad, break_long_words=False, break_on_hyphens=False
        )


def _quote(lines: Iterable[str]) -> Iterator[str]:
    for line in (line for text in lines for line in text.splitlines()):
        yield f"    | {line if len(line) <= 300 else line[:299] + '…'}"


def table(rows: Sequence[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _steps(fix: Fix, shell: bool) -> Iterator[str]:
    yield from _prose(f"{fix.title}: {fix.steps}")
    yield from (f"      {command.lstrip('%') if shell else command}" for command in fix.commands)


def finding(found: Finding, shell: bool = False) -> str:
    """With `shell`, fixes are given as a script would apply them."""
    where = f" (cell {', '.join(map(str, found.cells))})" if found.cells else ""
    lines = [f"{MARKS[found.severity]} {found.title}{where} [{found.id}]", *_prose(found.detail)]
    if fix := found.automatic:
        restart = ", then restart the kernel" if fix.when == "restart" else ""
        lines += _prose(f"Fix: {fix.title}. In a notebook, run `{summary.command(found)}`{restart}.")
        if shell and fix.consent == "process":
            lines += _prose('For a script, run `eval "$(tfnbcheck env)"` first, or call `tfnbcheck.fix()`.')
        elif shell:
            lines += _prose("\n".join(summary.changes(fix)), 4)
    for manual in found.fixes:
        if manual.when == "manual" and (manual.commands or not fix):
            lines += _steps(manual, shell)
    return "\n".join([*lines, *_quote(found.evidence[:EVIDENCE])])


def fold(findings: list[Finding]) -> str:
    return f"▸ {summary.fold_title(findings)}"


def headline(report: Report) -> str:
    state, text = summary.headline(report)
    return f"{MARKS[state]} {text}"


def report(result: Report, shell: bool = False) -> str:
    cards = [finding(found, shell) for found in result.problems]
    top = headline(result)
    parts = cards if cards and result.problems[0].title in top else [top, *cards]
    if result.unexplained and result.verdict != "broken":
        parts.append("\n".join(["? Errors that no rule knows:", *_quote(result.unexplained[:EVIDENCE])]))
    if harmless := [found for found in result.findings if found.severity == "harmless" and found.count]:
        kinds = [line for found in harmless for line in _prose(f"{found.count:,} × {found.title}. {found.detail}")]
        parts.append("\n".join([fold(harmless), *kinds]))
    if facts := result.facts:
        links = [(f"{MARKS[link.state]} {link.label}", link.text) for link in summary.chain(result, facts)]
        gpus = [(f"GPU {gpu.index}", gpu.name, ", ".join(summary.gpu_figures(gpu))) for gpu in facts.driver.gpus]
        parts += [
            table(rows) for rows in (links, gpus, summary.library_rows(facts), summary.variable_rows(facts)) if rows
        ]
    return "\n\n".join(parts)


def outcome_title(outcome: Outcome) -> tuple[str, str]:
    state, word = summary.OUTCOMES[outcome.status]
    what = outcome.fix.title if outcome.fix and outcome.status != "manual" else outcome.cause
    return state, ": ".join(filter(None, [word, what]))


def outcomes(results: Iterable[Outcome], shell: bool = False) -> str:
    lines = []
    for outcome in results:
        state, title = outcome_title(outcome)
        lines += (
            [f"{MARKS[state]} {title}", *_prose(outcome.message)] if title else [f"{MARKS[state]} {outcome.message}"]
        )
        if outcome.fix and outcome.fix.when == "manual":
            lines += _steps(outcome.fix, shell)
        elif outcome.fix and outcome.status == "planned":
            lines += (f"    {change}" for change in summary.changes(outcome.fix))
    return "\n".join(lines)


def step_rows(result: Verification) -> list[tuple[str, ...]]:
    words = {"passed": "✔ matches the CPU", "wrong": "✖ wrong result", "failed": "✖ failed", "not run": "– not run"}
    return [(step.name, words[step.status], " ".join(step.detail.split())) for step in result.steps]


def verification_title(result: Verification) -> tuple[str, str]:
    passed = sum(step.status == "passed" for step in result.steps)
    where = {"GPU": " on the GPU", "CPU": " on the CPU; TensorFlow listed no GPU"}.get(result.device, "")
    state = result.report.verdict if passed < len(result.steps) or result.report.verdict == "broken" else "ok"
    return state, f"{passed} of {len(result.steps)} checks passed{where}"


def verification(result: Verification, shell: bool = False) -> str:
    state, title = verification_title(result)
    cards = [finding(found, shell) for found in result.report.problems if not found.quiet]
    return "\n\n".join([f"{MARKS[state]} {title}\n{table(step_rows(result))}", *cards])


def crash_title(crash: Crash) -> str:
    where = "between cells" if crash.cell is None else f"in cell {crash.cell}"
    return f"The previous kernel {'crashed' if crash.crashed else 'ended abruptly'} {where}"


def crash(record: Crash) -> str:
    lines = [
        f"✖ {crash_title(record)}{f': {record.first_line}' if record.first_line else ''}",
        *_quote(record.last_lines),
    ]
    return "\n".join([*lines, *(finding(found) for found in record.report.problems[:1])])
