"""Static HTML, which survives saving and export. Our own words go through `escape`, and others' through `quote`."""

from __future__ import annotations

import html
import re
from functools import lru_cache
from pathlib import Path
from typing import Iterable, Sequence

from ..model.facts import Facts
from ..model.findings import Crash, Finding, Hint, Report, Verification
from ..model.fixes import Fix, Outcome
from . import redact, summary, text
from .chain import chain

_DIM = "color:var(--jp-ui-font-color2,#777)"
_NO_MATHS = "tex2jax_ignore mathjax_ignore"  # or MathJax reads `$PATH ... $HOME` as a formula
# A page served over plain HTTP has no clipboard, and a frame may be refused it: then the text is shown and selected.
COPY = (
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
    return html.escape(redact.own(words))


def prose(words: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", escape(words)).replace("\n", "<br>")


def quote(lines: Iterable[str]) -> str:
    """Text that we did not write."""
    return '<pre tabindex="0">{}</pre>'.format(html.escape(redact.outside("\n".join(lines))))


def copyable(content: str, label: str = "Copy", hidden: bool = False) -> str:
    """`content` is redacted already."""
    attribute = "hidden" if hidden else 'tabindex="0"'
    return (
        f'<pre {attribute}>{html.escape(content)}</pre><button type="button" hidden onclick="{COPY}">{label}</button>'
    )


def details(title: str, body: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{body}</details>"


def table(header: tuple[str, ...], rows: Sequence[Sequence[str]]) -> str:
    head = "".join(f'<th scope="col">{name}</th>' for name in header)
    body = "".join("<tr>{}</tr>".format("".join(f"<td>{escape(cell)}</td>" for cell in row)) for row in rows)
    grid = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="tfnb-scroll" tabindex="0">{grid}</div>'


def _mark(state: str) -> str:
    return f'<span class="tfnb-mark" role="img" aria-label="{summary.WORDS[state]}">{summary.MARKS[state]}</span> '


def line(state: str, words: str) -> str:
    return f'<div class="tfnb-{state}">{_mark(state)}{prose(words)}</div>'


def _title(state: str, words: str) -> str:
    return f'<div class="tfnb-title tfnb-{state}">{_mark(state)}<b>{prose(words)}</b></div>'


def _card(state: str, title: str, body: str, titled: bool = True) -> str:
    heading = _title(state, title) if titled else ""
    return f'<div class="tfnb-card tfnb-{state}" role="group" aria-label="{escape(title)}">{heading}{body}</div>'


def _steps(fix: Fix) -> str:
    commands = copyable("\n".join(map(redact.command, fix.commands))) if fix.commands else ""
    return f"<div><b>{escape(fix.title)}:</b> {prose(fix.steps)}{commands}</div>"


def _explanation(found: Finding) -> str:
    advice, more = "".join(map(_steps, found.manual)), ""
    if fix := found.automatic:
        more = details("What this changes", prose(summary.changes(fix)))
        more += details("By hand", advice) if advice else ""
        late = ", then restart the kernel" if fix.when == "restart" else ""
        advice = f"<div><b>Fix:</b> {prose(f'{fix.title}. Run `{summary.command(found, fix)}`{late}.')}</div>"
    if found.evidence:
        where = f" from cell {', '.join(map(str, found.cells))}" if found.cells else ""
        more += details(f"Evidence{where}", quote(found.evidence))
    if found.dump:
        more += details("The allocator's summary", quote(found.dump) + prose("`%tfcheck log` has all of it."))
    name = f'<span class="tfnb-dim" style="margin-left:auto">{found.id}</span>'
    return f'<div>{prose(found.detail)}</div>{advice}<div class="tfnb-more">{more}{name}</div>'


def finding(found: Finding, titled: bool = True) -> str:
    return _card(summary.state(found), found.title, _explanation(found), titled)


def _example(found: Finding) -> str:
    """Redacted before it is cut, or a secret might no longer be recognised."""
    return html.escape(redact.outside("".join(found.evidence[-1:]))[:300])


def fold(findings: list[Finding], framework: str) -> str:
    """Styled in place: a style sheet in every cell would add up."""
    rows = "".join(
        f'<div style="margin:4px 1em"><b>{found.count:,} × {escape(found.title)}.</b> {prose(found.detail)}'
        f'<pre style="white-space:pre-wrap;margin:0;{_DIM}">{_example(found)}</pre></div>'
        for found in findings
    )
    words = escape(summary.fold_title(findings, framework))
    title = f'<summary style="cursor:pointer;display:list-item;{_DIM}">{words}</summary>'
    return f'<details class="{_NO_MATHS}" style="font-size:12px">{title}{rows}</details>'


def remark(words: str) -> str:
    """Styled in place, as a fold is."""
    return f'<div class="{_NO_MATHS}" style="font-size:12px;{_DIM}">{prose(words)}</div>'


def _chain(report: Report, facts: Facts) -> str:
    links = "".join(
        f'<div role="listitem" class="tfnb-link tfnb-{link.state}">{_mark(link.state)}<b>{link.label}</b> '
        f'<span class="tfnb-dim">{escape(link.text)}</span></div>'
        for link in chain(report, facts)
    )
    return f'<div class="tfnb-chain" role="list" aria-label="From the GPU to {escape(facts.framework)}">{links}</div>'


def hint(found: Hint) -> str:
    return f'<div class="tfnb-dim">{prose(text.hint(found))}</div>'


def overview(report: Report) -> str:
    """The verdict, the chain and the findings. Under the chain, a card does not repeat the verdict's words."""
    headline, parts = summary.headline(report), []
    if report.facts:
        parts += [_title(headline.state, headline.text), _chain(report, report.facts)]
    elif not report.problems:
        parts.append(_title(headline.state, headline.text))
    parts += [finding(found, titled=not (report.facts and found is headline.finding)) for found in report.listed]
    if errors := summary.unknown_errors(report):
        parts.append(_card("unexplained", "Errors that tfnbcheck does not know", quote(errors)))
    parts += map(hint, report.hints)
    if harmless := summary.harmless(report):
        parts.append(fold(harmless, report.framework))
    return "".join(parts)


def libraries(facts: Facts) -> str:
    rows = [(*row[:-1], re.sub(r"^.*(?=[\\/]site-packages[\\/])", "…", row[-1])) for row in summary.library_rows(facts)]
    rows.sort(key=lambda row: row[1].startswith(summary.MARKS["ok"]))
    return table(("Wanted", "State", "Version", "From"), rows) if rows else "<div>No CUDA library is needed here.</div>"


def variables(facts: Facts) -> str:
    rows = [(name, redact.outside(value), remark) for name, value, remark in summary.variable_rows(facts)]
    return table(("Name", "Value", "Note"), rows) if rows else "<div>No variable that bears on the GPU is set.</div>"


def command_button(label: str, command: str) -> str:
    """JupyterLab and Notebook 7 run the command. Elsewhere the button would be dead, so there it does not show."""
    hidden = "body:not(.jp-ThemedContainer,[data-jp-theme-name]) [data-commandlinker-command]{display:none}"
    return (
        f'<style>{hidden}</style><button type="button" hidden data-commandlinker-command="{command}">{label}</button>'
    )


def restart_button() -> str:
    return command_button("Restart the kernel…", "kernelmenu:restart")


def outcomes(results: Sequence[Outcome]) -> str:
    parts = []
    for outcome in results:
        state, title = text.outcome_title(outcome)
        parts.append(line(state, ". ".join(filter(None, [title, outcome.message]))))
        if outcome.fix and outcome.fix.when == "manual":
            parts += map(_steps, (outcome.fix, *outcome.other_ways))
        elif outcome.fix and outcome.status == "planned" and not outcome.fix.installs:
            parts.append(f"<div>{prose(summary.changes(outcome.fix))}</div>")
        if outcome.output:
            parts.append(quote(outcome.output))
    if any(outcome.status == "restart" for outcome in results):
        parts.append(restart_button())
    return "".join(parts)


def verification(result: Verification) -> str:
    card = _card(*text.verification_title(result), table(("Check", "Result", "Detail"), text.step_rows(result)))
    return card + "".join(finding(found) for found in result.report.problems if not found.quiet)


def crash(record: Crash) -> str:
    body = f"<div>Its last native lines:{quote(record.last_lines)}</div>" if record.last_lines else ""
    if record.cause:
        body += f"<div><b>{escape(record.cause.title)}</b></div>{_explanation(record.cause)}"
    return _card("broken", text.crash_title(record), body)
