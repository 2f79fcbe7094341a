"""Plain text: for the command line, terminals, and the twin that is saved beside each HTML output.

With `shell`, it is for the command line: fixes are given as a script would apply them, and nothing is redacted.
"""

from __future__ import annotations

import re
import textwrap
from typing import Iterable, Iterator, Sequence

from ..model.facts import Facts
from ..model.findings import Crash, Finding, Hint, Report, Verification
from ..model.fixes import Fix, Outcome
from ..model.recommendation import Checked, NewKernel, Recommendation
from . import commands, summary
from .chain import chain
from .summary import MARKS

WIDTH = 110
EVIDENCE = 4


def _own(text: str, shell: bool) -> str:
    return commands.for_shell(text) if shell else text


def _prose(text: str, shell: bool = False, indent: int = 2) -> Iterator[str]:
    """A command in backticks stays on one line, so that it can be copied."""
    pad = " " * indent
    wrapper = textwrap.TextWrapper(WIDTH, pad, pad, break_long_words=False, break_on_hyphens=False)
    for paragraph in _own(text, shell).splitlines():
        joined = re.sub("`[^`]*`", lambda span: span[0].replace(" ", "\0"), paragraph)
        yield from (line.replace("\0", " ") for line in wrapper.wrap(joined))


def _outside(text: str, shell: bool) -> str:
    if shell:
        return text
    from . import redact  # the command line has no use for it, and starts sooner without

    return redact.outside(text)


def _command(line: str, shell: bool, python: str = "python") -> str:
    if shell:
        return commands.command(line, python)
    from . import redact

    return redact.command(line)


def quote(lines: Iterable[str], shell: bool) -> Iterator[str]:
    for line in _outside("\n".join(lines), shell).splitlines():
        yield f"    | {line if len(line) <= 300 else line[:299] + '…'}"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _changes(fix: Fix) -> list[str]:
    """Not wrapped, since they hold paths and values."""
    return [f"    {line}" for line in summary.changes(fix).splitlines()]


def _steps(fix: Fix, shell: bool) -> Iterator[str]:
    yield from _prose(f"{fix.title}: {fix.steps}", shell)
    yield from (f"      {_command(line, shell)}" for line in fix.commands)


def _how_to_fix_in_a_shell(found: Finding, fix: Fix) -> Iterator[str]:
    """A change to the process ends with it, so it has to be given to the one that trains."""
    if fix.installs or fix.searches:
        yield from _prose(f"Fix: {fix.title}. Run `tfnbcheck fix {found.id} --install`.")
    elif fix.consent == "process":
        yield from _prose(
            f"Fix: {fix.title}. Start your script with `tfnbcheck run python train.py`, which applies it before the "
            "import. For notebooks, run `tfnbcheck fix --remember`."
        )
    else:
        yield from _prose(
            f"Fix: {fix.title}. Run `tfnbcheck fix {found.id} --remember`. New kernels then get it, and so does a "
            "script that you start with `tfnbcheck run`."
        )
    if fix.consent != "process":
        yield from _changes(fix)


def finding(found: Finding, shell: bool = False) -> str:
    where = f" (cell {', '.join(map(str, found.cells))})" if found.cells else ""
    lines = [f"{MARKS[found.severity]} {_own(found.title, shell)}{where} [{found.id}]", *_prose(found.detail, shell)]
    fix = found.automatic
    if fix and shell:
        lines += _how_to_fix_in_a_shell(found, fix)
    elif fix:
        restart = ", then restart the kernel" if fix.when == "restart" else ""
        lines += _prose(f"Fix: {fix.title}. In a notebook, run `{summary.command(found, fix)}`{restart}.")
    for manual in found.manual:
        if manual.commands or not fix:
            lines += _steps(manual, shell)
    return "\n".join([*lines, *quote(found.evidence[:EVIDENCE], shell)])


def fold(findings: list[Finding], framework: str) -> str:
    return f"▸ {summary.fold_title(findings, framework)}"


def hint(found: Hint) -> str:
    return f"Hint: {found.advice}"


def _machine(result: Report, facts: Facts, shell: bool) -> list[str]:
    links = [(f"{MARKS[part.state]} {part.label}", part.text) for part in chain(result, facts)]
    gpus = [(f"GPU {gpu.index}", gpu.name, ", ".join(summary.gpu_figures(gpu))) for gpu in facts.driver.gpus]
    variables = [(name, _outside(value, shell), remark) for name, value, remark in summary.variable_rows(facts)]
    return [table(rows) for rows in (links, gpus, summary.library_rows(facts), variables) if rows]


def report(result: Report, shell: bool = False) -> str:
    headline = summary.headline(result)
    parts = [] if headline.finding else [f"{MARKS[headline.state]} {headline.text}"]
    parts += [finding(found, shell) for found in result.listed]
    if errors := summary.unknown_errors(result):
        parts.append("\n".join(["? Errors that tfnbcheck does not know:", *quote(errors[:EVIDENCE], shell)]))
    parts += [_own(hint(found), shell) for found in result.hints]
    if harmless := summary.harmless(result):
        rows = [f"{found.count:,} × {found.title}. {found.detail}" for found in harmless]
        kinds = [line for row in rows for line in _prose(row, shell)]
        parts.append("\n".join([fold(harmless, result.framework), *kinds]))
    if result.facts:
        parts += _machine(result, result.facts, shell)
    return "\n\n".join(parts)


def outcome_title(outcome: Outcome) -> tuple[str, str]:
    state, word = summary.OUTCOMES[outcome.status]
    if outcome.status == "failed" and not (outcome.fix or outcome.cause):
        return state, ""  # what failed was no fix, but for example the remembering of one
    what = outcome.fix.title if outcome.fix and outcome.status != "manual" else outcome.cause
    return state, ": ".join(filter(None, [word, what]))


def outcomes(results: Iterable[Outcome], shell: bool = False) -> str:
    lines = []
    for outcome in results:
        state, title = outcome_title(outcome)
        lines.append(f"{MARKS[state]} {title or _own(outcome.message, shell)}")
        lines += _prose(outcome.message, shell) if title else ()
        if outcome.fix and outcome.fix.when == "manual":
            lines += [line for way in (outcome.fix, *outcome.other_ways) for line in _steps(way, shell)]
        elif outcome.fix and outcome.status == "planned" and not outcome.fix.installs:
            lines += _changes(outcome.fix)
        lines += quote(outcome.output, shell)
    return "\n".join(lines)


def step_rows(result: Verification, shell: bool = False) -> list[tuple[str, ...]]:
    words = {"passed": "✔ matches the CPU", "wrong": "✖ wrong result", "failed": "✖ failed", "not run": "– not run"}
    return [(step.name, words[step.status], " ".join(_outside(step.detail, shell).split())) for step in result.steps]


def verification_title(result: Verification) -> tuple[str, str]:
    passed = sum(step.status == "passed" for step in result.steps)
    where = {"GPU": " on the GPU", "CPU": f" on the CPU; {result.report.framework} listed no GPU"}.get(
        result.device, ""
    )
    state = result.report.verdict if passed < len(result.steps) or result.report.verdict == "broken" else "ok"
    if all(step.status == "not run" for step in result.steps):
        return state, "No check was run"
    return state, f"{passed} of {len(result.steps)} checks passed{where}"


def verification(result: Verification, shell: bool = False) -> str:
    state, title = verification_title(result)
    cards = [finding(found, shell) for found in result.report.problems if not found.quiet]
    return "\n\n".join([f"{MARKS[state]} {title}\n{table(step_rows(result, shell))}", *cards])


def _bullets(sentences: Iterable[str], shell: bool = False) -> Iterator[str]:
    for sentence in sentences:
        first, *rest = _prose(sentence, shell, indent=4)
        yield from ("  - " + first.lstrip(), *rest)


def reasons(found: Recommendation, shell: bool = False) -> str:
    why = _bullets(found.why, shell)
    if not found.requirements:
        return "\n".join([f"{MARKS['broken']} There is no release to recommend for this machine", *why])
    title = f"Recommended: {found.name} with Python {found.python}, on the {'GPU' if found.uses_gpu else 'CPU'}"
    return "\n".join([title, *why])


def recommendation(found: Recommendation, facts: Facts, shell: bool = False) -> str:
    if not found.requirements:
        return reasons(found, shell)
    command = _command(found.command, shell, facts.process.executable)
    if found.is_installed:
        lines = ["This environment has it already."]
    elif found.needs_own_environment:
        installs = _prose(f"That installs `{'`, `'.join(found.requirements)}`.", indent=0)
        lines = ["It needs an environment of its own. To build one and register it as a kernel, run:"]
        lines += [f"    {command}", *installs]
    else:
        create = f"{'tfnbcheck' if shell else '%tfcheck'} recommend --create NAME"
        lines = [_own("To install it in this environment, run this, then restart the kernel:", shell), f"    {command}"]
        lines.append(f"To leave this environment as it is, `{create}` builds a new kernel.")
    return "\n".join([reasons(found, shell), "", *lines])


def _checked(checked: Checked | None) -> Iterator[str]:
    if checked is None:
        yield from _prose(
            "It has not been checked, because tfnbcheck could not be installed from where this copy came. Install it "
            "there in the way that you installed it here."
        )
        return
    if checked.mended:
        yield "  The kernel fixes these by itself. Start a script with `tfnbcheck run` to give it the same."
        yield from _bullets(checked.mended)
    if checked.problems is None:
        yield "  A check in it could not be finished. Run `tfnbcheck check` there."
    elif checked.problems:
        yield "  A check in it found these. Run `tfnbcheck check` there for the details."
        yield from _bullets(checked.problems)
    else:
        yield f"  A check in it found no {'other ' if checked.mended else ''}fault."


def new_kernel(kernel: NewKernel) -> str:
    state = "ok" if kernel.checked and kernel.checked.problems == () else "degraded"
    lines = [f"{MARKS[state]} The kernel {kernel.name} has been created", *_checked(kernel.checked)]
    lines.append("  Reload the page, and choose it under Kernel > Change Kernel.")
    lines += [f"  For scripts, its Python is {kernel.executable}", "  To remove it, delete these folders:"]
    return "\n".join([*lines, *(f"    {folder}" for folder in kernel.folders)])


def not_created(error: OSError, output: Iterable[str], shell: bool = False) -> str:
    return "\n".join([f"{MARKS['broken']} No kernel was created", *_prose(str(error), shell), *quote(output, shell)])


def crash_title(crash: Crash) -> str:
    where = "between cells" if crash.cell is None else f"in cell {crash.cell}"
    return f"The previous kernel {'crashed' if crash.crashed else 'ended abruptly'} {where}"


def crash(record: Crash) -> str:
    lines = [f"✖ {crash_title(record)}", *quote(record.last_lines, shell=False)]
    if record.cause:
        lines.append(finding(record.cause))
    return "\n".join(lines)
