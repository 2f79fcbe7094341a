"""Static HTML, which survives saving and export. All text goes through `escape`, which also redacts it."""

from __future__ import annotations

import html
import re
from functools import lru_cache
from pathlib import Path
from typing import Iterable, Sequence

from ..model import Crash, Facts, Finding, Fix, Gpu, Outcome, Report, Verification
from . import summary, text
from .redact import redact, redact_command

HOLDERS = 4  # named for each GPU
_KEYS = {
    "memory": '<span class="tfnb-key tfnb-area" aria-hidden="true">■</span>',
    "load": '<span class="tfnb-key" aria-hidden="true">━</span>',
}
_NO_MATHS = "tex2jax_ignore mathjax_ignore"  # or MathJax reads `$PATH ... $HOME` as a formula
# A page served over plain HTTP has no clipboard, and a frame may be refused it: then the text is shown and selected.
_COPY = (
    "(async p=>{try{await navigator.clipboard.writeText(p.textContent);this.textContent='Copied'}"
    "catch{p.hidden=false;getSelection().selectAllChildren(p)}})(this.previousSibling)"
)


@lru_cache(maxsize=None)
def sheet(name: str) -> str:
    css = re.sub(r"(?s)/\*.*?\*/", "", Path(__file__).with_name(f"{name}.css").read_text(encoding="utf-8"))
    return re.sub(r" ?([{};,>]) ?|(:) ", r"\1\2", " ".join(css.split())).replace(";}", "}")


def _applies(selector: str, body: str) -> bool:
    classes, tags = re.findall(r"tfnb-\w+", selector), re.findall(r"[ >]([a-z]+)", selector)
    return all(name in body for name in classes) and all(f"<{tag}" in body for tag in tags)


def page(body: str) -> str:
    """Any output may be cleared, so each brings its own rules; it is saved, so it brings no others."""
    rules = ""
    for selectors, declarations in re.findall(r"([^{]+)({[^}]*})", sheet("style")):
        if used := [selector for selector in selectors.split(",") if _applies(selector, body)]:
            rules += ",".join(used) + declarations
    return f'<div class="tfnb {_NO_MATHS}"><style>{rules}</style>{body}</div>'


def escape(words: str) -> str:
    return html.escape(redact(words))


def prose(words: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", escape(words)).replace("\n", "<br>")


def pre(lines: Iterable[str]) -> str:
    return '<pre tabindex="0">{}</pre>'.format(escape("\n".join(lines)))


def copyable(content: str, label: str = "Copy", hidden: bool = False) -> str:
    shown = f"<pre hidden>{escape(content)}</pre>" if hidden else pre([content])
    return f'{shown}<button type="button" hidden onclick="{_COPY}">{label}</button>'


def details(title: str, body: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{body}</details>"


def table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    head = "".join(f'<th scope="col">{name}</th>' for name in header)
    body = "".join("<tr>{}</tr>".format("".join(f"<td>{escape(cell)}</td>" for cell in row)) for row in rows)
    grid = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="tfnb-scroll" tabindex="0">{grid}</div>'


def _mark(state: str) -> str:
    return f'<span class="tfnb-mark" role="img" aria-label="{summary.WORDS[state]}">{summary.MARKS[state]}</span> '


def line(state: str, words: str) -> str:
    return f'<div class="tfnb-{state}">{_mark(state)}{prose(words)}</div>'


def _title(state: str, words: str) -> str:
    return f'<div class="tfnb-title tfnb-{state}">{_mark(state)}<b>{escape(words)}</b></div>'


def _card(state: str, title: str, body: str, titled: bool = True) -> str:
    heading = _title(state, title) * titled
    return f'<div class="tfnb-card tfnb-{state}" role="group" aria-label="{escape(title)}">{heading}{body}</div>'


def _steps(fix: Fix) -> str:
    commands = copyable("\n".join(map(redact_command, fix.commands))) if fix.commands else ""
    return f"<div><b>{escape(fix.title)}:</b> {prose(fix.steps)}{commands}</div>"


def _explanation(found: Finding) -> str:
    advice, more = "".join(_steps(fix) for fix in found.fixes if fix.when == "manual"), ""
    if fix := found.automatic:
        more = details("What this changes", prose("\n".join(summary.changes(fix))))
        more += details("By hand", advice) if advice else ""
        late = ", then restart the kernel" if fix.when == "restart" else ""
        advice = f"<div><b>Fix:</b> {prose(f'{fix.title}. Run `{summary.command(found)}`{late}.')}</div>"
    if found.evidence:
        where = f" from cell {', '.join(map(str, found.cells))}" if found.cells else ""
        more += details(f"Evidence{where}", pre(found.evidence))
    name = f'<span class="tfnb-dim" style="margin-left:auto">{found.id}</span>'
    return f'<div>{prose(found.detail)}</div>{advice}<div class="tfnb-more">{more}{name}</div>'


def finding(found: Finding, titled: bool = True) -> str:
    return _card(summary.state(found), found.title, _explanation(found), titled)


def _example(found: Finding) -> str:
    return escape(redact("".join(found.evidence[-1:]))[:300])  # cut first, a secret might no longer be recognised


def fold(findings: list[Finding]) -> str:
    """Styled in place: a style sheet in every cell would add up."""
    dim = "color:var(--jp-ui-font-color2,#777)"
    rows = "".join(
        f'<div style="margin:4px 1em"><b>{found.count:,} × {escape(found.title)}.</b> {prose(found.detail)}'
        f'<pre style="white-space:pre-wrap;margin:0;{dim}">{_example(found)}</pre></div>'
        for found in findings
    )
    title = f'<summary style="cursor:pointer;display:list-item;{dim}">{escape(summary.fold_title(findings))}</summary>'
    return f'<details class="{_NO_MATHS}" style="font-size:12px">{title}{rows}</details>'


def _chain(report: Report, facts: Facts) -> str:
    links = "".join(
        f'<div role="listitem" class="tfnb-link tfnb-{link.state}">{_mark(link.state)}<b>{link.label}</b> '
        f'<span class="tfnb-dim">{escape(link.text)}</span></div>'
        for link in summary.chain(report, facts)
    )
    return f'<div class="tfnb-chain" role="list" aria-label="From the GPU to TensorFlow">{links}</div>'


def overview(report: Report) -> str:
    """The verdict, the chain and the findings."""
    state, title = summary.headline(report)
    cards = [finding(found, not (report.facts and found.title == title)) for found in report.problems]
    heading = _title(state, title)
    if report.facts:
        heading += _chain(report, report.facts)
    elif cards:
        heading = ""
    if report.unexplained and report.verdict != "broken":
        cards.append(_card("unexplained", "Errors that no rule knows", pre(report.unexplained)))
    harmless = [found for found in report.findings if found.severity == "harmless" and found.count]
    return "".join([heading, *cards, fold(harmless) if harmless else ""])


def libraries(facts: Facts) -> str:
    rows = [(*row[:-1], re.sub(r"^.*(?=[\\/]site-packages[\\/])", "…", row[-1])) for row in summary.library_rows(facts)]
    rows.sort(key=lambda row: row[1].startswith(summary.MARKS["ok"]))
    return table(("Wanted", "State", "Version", "From"), rows) if rows else "<div>No CUDA library is needed here.</div>"


def variables(facts: Facts) -> str:
    rows = summary.variable_rows(facts)
    return table(("Name", "Value", "Note"), rows) if rows else "<div>No variable that bears on the GPU is set.</div>"


def _history(samples: Sequence[Gpu], length: int) -> str:
    """Memory as an area and load as a line, newest at the right."""

    def points(values: list[float]) -> str:
        return " ".join(f"{length - len(values) + n},{100 - value:.0f}" for n, value in enumerate(values))

    memory = [100 * (gpu.memory_used or 0) / gpu.memory_total for gpu in samples if gpu.memory_total]
    area = f"{length - len(memory)},100 {points(memory)} {length - 1},100"
    load = points([gpu.load for gpu in samples if gpu.load is not None])
    label = "Recent memory (area) and load (line)"
    return (
        f'<svg viewBox="0 0 {length - 1} 100" preserveAspectRatio="none" role="img" aria-label="{label}">'
        f'<title>{label}</title><polygon points="{area}"/><polyline points="{load}"/></svg>'
    )


def _pair(*sides: str, dim: bool = False) -> str:
    return f'<div class="tfnb-pair{" tfnb-dim" * dim}"><span>{sides[0]}</span><span>{sides[1]}</span></div>'


def meters(history: Sequence[tuple[Gpu, ...]], length: int = 0) -> str:
    """With a `length`, this is for a live widget, and has the history and the names of other processes."""
    boxes = []
    for gpu in history[-1] if history else ():
        figures = summary.figures(gpu)
        heat = " · ".join(figures[name] for name in ("temperature", "power") if name in figures)
        body = _pair(f"<b>{gpu.index} · {escape(gpu.name)}</b>", f'<span class="tfnb-dim">{heat}</span>')
        if length:
            body += _history([one for sample in history for one in sample if one.index == gpu.index], length)
        body += _pair(*(_KEYS[name] * bool(length) + figures[name] if name in figures else "" for name in _KEYS))
        holders = sorted(gpu.holders if length else (), key=lambda holder: (not holder.own, -(holder.memory or 0)))
        for holder in holders[:HOLDERS]:
            who = "This kernel" if holder.own else f"{holder.name or 'Another process'} (PID {holder.pid})"
            body += _pair(escape(who), f"{summary.gibibytes(holder.memory)} GiB" if holder.memory else "", dim=True)
        if others := holders[HOLDERS:]:
            body += _pair(f"and {len(others)} more", "", dim=True)
        boxes.append(f'<div class="tfnb-gpu" role="group" aria-label="GPU {gpu.index}">{body}</div>')
    return f'<div class="tfnb-gpus">{"".join(boxes)}</div>' if boxes else ""


def outcomes(results: Iterable[Outcome]) -> str:
    parts = []
    for outcome in results:
        state, title = text.outcome_title(outcome)
        parts.append(line(state, ". ".join(filter(None, [title, outcome.message]))))
        if outcome.fix and outcome.fix.when == "manual":
            parts.append(_steps(outcome.fix))
        elif outcome.fix and outcome.status == "planned" and not outcome.fix.install:
            parts.append("<div>{}</div>".format(prose("\n".join(summary.changes(outcome.fix)))))
    return "".join(parts)


def verification(result: Verification) -> str:
    card = _card(*text.verification_title(result), table(("Check", "Result", "Detail"), text.step_rows(result)))
    return card + "".join(finding(found) for found in result.report.problems if not found.quiet)


def crash(record: Crash) -> str:
    body = f"<div>That cell began with <code>{escape(record.first_line)}</code></div>" if record.first_line else ""
    body += f"<div>Its last native lines:{pre(record.last_lines)}</div>" if record.last_lines else ""
    for found in record.report.problems[:1]:
        body += f"<div><b>{escape(found.title)}</b></div>{_explanation(found)}"
    return _card("broken", text.crash_title(record), body)
