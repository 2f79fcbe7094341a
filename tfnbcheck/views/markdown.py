"""A bug report, with all that identifies the user or the machine removed."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, Sequence

from ..model.facts import Facts, Install
from ..model.faults import Fault
from ..model.findings import Crash, Report
from ..version import __version__
from . import redact, summary
from .text import crash_title


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~]", r"\\\g<0>", " ".join(redact.own(text, strict=True).split()))


def _prose(text: str) -> str:
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return _plain(text)
    code = [
        f"`{redact.own(part, strict=True)}`" if n % 2 else _plain(f".{part}.")[1:-1] for n, part in enumerate(parts)
    ]
    return " ".join("".join(code).split())


def _block(lines: Iterable[str]) -> str:
    text = redact.outside("\n".join(lines), strict=True)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _table(title: str, header: tuple[str, ...], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        lines = [header, ("---",) * len(header), *(tuple(map(_plain, row)) for row in rows)]
        yield f"### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _build(install: Install | None) -> str:
    if install is None:
        return "not installed"
    target = f"CUDA {install.cuda}, cuDNN {install.cudnn}" if install.build == "cuda" else install.build.upper()
    return f"{install.package.name} {install.version}, built for {target}"


def _machine(facts: Facts) -> list[tuple[str, ...]]:
    system, driver = facts.system, facts.driver
    container = ", in a container" if system.container else ""
    rows = [
        ("System", f"{system.description}, {system.machine}{container}"),
        ("Python", f"{facts.process.python} ({facts.process.executable})"),
        (facts.framework, _build(facts.install)),
        ("Stage", facts.process.stage.name.lower()),
        ("Driver", f"{driver.version}, up to CUDA {driver.cuda}, cuInit {driver.init}" if facts.has_card else "none"),
    ]
    return [*rows, *((f"GPU {gpu.index}", ", ".join([gpu.name, *summary.gpu_figures(gpu)])) for gpu in driver.gpus)]


def _tables(facts: Facts) -> Iterator[str]:
    versions = [(name, package.version) for name, package in sorted(facts.packages.items())]
    variables = [(name, redact.outside(value, strict=True), note) for name, value, note in summary.variable_rows(facts)]
    yield from _table("Machine", ("", ""), _machine(facts))
    yield from _table("Libraries", ("Wanted", "State", "Version", "From"), summary.library_rows(facts))
    yield from _table("Variables", ("Name", "Value", ""), variables)
    yield from _table("Packages", ("Name", "Version"), [*versions, ("tfnbcheck", __version__)])


def _crash(crash: Crash) -> Iterator[str]:
    yield f"### {crash_title(crash)}"
    if cause := crash.cause:
        yield f"{_prose(cause.title)} ({cause.id}). {_prose(cause.detail)}"
    if crash.last_lines:
        yield _block(crash.last_lines)


def _verdict(result: Report) -> list[str]:
    """With the last kernel's crash, if there was one. A verdict that names the crash is not about this kernel."""
    headline, crash = summary.headline(result), result.crash
    line = f"**{result.verdict}**: {_prose(headline.text)}"
    if crash is None:
        return [line]
    if crash.cause and headline.finding is crash.cause:
        return [line, *_crash(crash), "### This kernel"]
    return [*_crash(crash), "### This kernel", line]


def report(result: Report, earlier_faults: Sequence[Fault] = (), past: Report | None = None) -> str:
    parts = ["## tfnbcheck report", *_verdict(result)]
    for finding in result.problems:
        if result.crash and finding is result.crash.cause:
            continue
        parts += [f"### {finding.id} ({finding.severity})", f"{_prose(finding.title)}. {_prose(finding.detail)}"]
        if finding.evidence:
            parts.append(_block(finding.evidence))
    if result.unexplained:
        parts += ["### Errors that tfnbcheck does not know", _block(result.unexplained)]
    if past and (lines := [*(line for finding in past.problems for line in finding.evidence), *past.unexplained]):
        causes = ", ".join(finding.id for finding in past.problems) or "unexplained"
        parts += [f"### An earlier incident, which is over ({causes})", _block(lines)]
    if result.facts:
        parts += _tables(result.facts)
    for fault in {fault.part: fault for fault in (*earlier_faults, *result.faults)}.values():
        parts += [f"### A fault in tfnbcheck's {fault.part}", _block([fault.traceback.rstrip()])]
    return "\n\n".join(parts) + "\n"
