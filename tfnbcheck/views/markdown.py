"""A bug report, with all that identifies the user or the machine removed."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, Sequence

from .. import __version__
from ..model import Facts, Report
from . import summary
from .redact import redact


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~]", r"\\\g<0>", " ".join(redact(text, strict=True).split()))


def _prose(text: str) -> str:
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return _plain(text)
    code = [f"`{redact(part, strict=True)}`" if n % 2 else _plain(f".{part}.")[1:-1] for n, part in enumerate(parts)]
    return " ".join("".join(code).split())


def _block(lines: Iterable[str]) -> str:
    text = redact("\n".join(lines), strict=True)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _table(title: str, header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> Iterator[str]:
    if rows:
        lines = [header, ("---",) * len(header), *(tuple(map(_plain, row)) for row in rows)]
        yield f"### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _machine(facts: Facts) -> list[tuple[str, ...]]:
    tf, driver = facts.tensorflow, facts.driver
    built = f"CUDA {tf.cuda}, cuDNN {tf.cudnn}" if tf and tf.build == "cuda" else tf and tf.build.upper()
    rows = [
        ("System", f"{facts.system.description}, {facts.system.machine}{', in a container' * facts.system.container}"),
        ("Python", f"{facts.process.python} ({facts.process.executable})"),
        ("TensorFlow", f"{tf.package.name} {tf.version}, built for {built}" if tf else "not installed"),
        ("Stage", facts.process.stage.name.lower()),
        ("Driver", f"{driver.version}, up to CUDA {driver.cuda}, cuInit {driver.init}" if facts.has_card else "none"),
    ]
    return [*rows, *((f"GPU {gpu.index}", ", ".join([gpu.name, *summary.gpu_figures(gpu)])) for gpu in driver.gpus)]


def report(result: Report) -> str:
    parts = ["## tfnbcheck report", f"**{result.verdict}**: {_plain(summary.headline(result)[1])}"]
    for finding in result.problems:
        parts += [f"### {finding.id} ({finding.severity})", f"{_prose(finding.title)}. {_prose(finding.detail)}"]
        parts += [_block(finding.evidence)] if finding.evidence else []
    if result.unexplained:
        parts += ["### Errors that no rule knows", _block(result.unexplained)]
    if facts := result.facts:
        versions = [(name, package.version) for name, package in sorted(facts.packages.items())]
        parts += _table("Machine", ("", ""), _machine(facts))
        parts += _table("Libraries", ("Wanted", "State", "Version", "From"), summary.library_rows(facts))
        parts += _table("Variables", ("Name", "Value", ""), summary.variable_rows(facts))
        parts += _table("Packages", ("Name", "Version"), [*versions, ("tfnbcheck", __version__)])
    return "\n\n".join(parts) + "\n"
