"""What `tfnbcheck run` adds to a command's stderr. Each of its own lines starts with `tfnbcheck:`."""

from __future__ import annotations

from ..model.findings import Finding, Report
from ..model.scripts import Conclusion
from . import summary, text
from .commands import for_shell
from .summary import MARKS

RANK_EVIDENCE = 2  # lines


def _title(found: Finding) -> str:
    return f"{MARKS[found.severity]} {for_shell(found.title)} [{found.id}]"


def _shown(report: Report) -> list[Finding]:
    return [found for found in report.problems if not found.quiet]


def notice(found: Finding) -> str:
    """With a line of evidence, in case the job is killed before its verdict."""
    return "\n".join([f"tfnbcheck: {_title(found)}", *text.quote(found.evidence[:1], shell=True)])


def _device(report: Report) -> str:
    headline = summary.headline(report)
    return _title(headline.finding) if headline.finding else f"{MARKS[headline.state]} {for_shell(headline.text)}"


def _for_a_rank(label: str, first: str, cause: Finding | None, rest: list[str]) -> str:
    """The verdict is one line, so that those of many ranks can be read side by side."""
    detail = for_shell(cause.detail) if cause and not cause.evidence else ""
    words = " ".join(filter(None, [first, detail, *rest]))
    evidence = text.quote(cause.evidence[:RANK_EVIDENCE], shell=True) if cause else ()
    return "\n".join([*evidence, f"tfnbcheck: {label}: {' '.join(words.splitlines())}"])


def refusal(report: Report, label: str) -> str:
    sentence = "The command was not started, because `--require-gpu` asks for a GPU."
    cause = next((found for found in report.problems if found.severity == "broken"), None)
    if label:
        return _for_a_rank(label, _title(cause) if cause else f"✖ {summary.headline(report).text}.", cause, [sentence])
    why = text.finding(cause, shell=True) if cause else f"✖ {summary.headline(report).text}"
    return f"tfnbcheck: {why}\ntfnbcheck: {sentence}"


def not_started(program: str, why: str, label: str) -> str:
    line = f"{MARKS['broken']} {program}: {why}"
    return _for_a_rank(label, line, None, []) if label else f"tfnbcheck: {line}"


def _without_a_cause(conclusion: Conclusion) -> str:
    """A command that failed gets no green tick."""
    report = conclusion.report
    if conclusion.signal:
        is_the_users = conclusion.signal in ("SIGINT", "SIGPIPE")  # Ctrl+C, or a reader such as `head`
        return f"{MARKS['off' if is_the_users else 'unexplained']} The command was stopped by {conclusion.signal}."
    if conclusion.status and report.hints:
        return f"{MARKS['off']} The command ended with status {conclusion.status}."
    if conclusion.status:
        return f"{MARKS['unexplained']} The command ended with status {conclusion.status}. tfnbcheck does not know why."
    if report.facts is None:
        return (
            f"{MARKS['off']} The command ended well. It was not seen to import this environment's {report.framework}."
        )
    device = _device(report)
    if summary.headline(report).finding:
        return device
    if report.unexplained:
        return f"{device}. The command ended well, but printed an error that tfnbcheck does not know."
    return f"{device}."


def _remarks(conclusion: Conclusion, folds: bool, briefly: bool) -> list[str]:
    report, run, remarks = conclusion.report, conclusion.run, []
    if conclusion.applied and not briefly:
        remarks.append(f"Applied for this run: {'; '.join(conclusion.applied)}.")
    if run and not any(found.measured for found in _shown(report)):
        remarks.append(str(run))
    if folds and (counted := [found for found in report.findings if found.count]):
        count = summary.plural(sum(found.count for found in counted), "message")
        remarks.append(f"Folded: {count if briefly else for_shell(summary.fold_title(counted, report.framework))}.")
    remarks += [f"A fault of its own in its {fault.part}: {fault.error}" for fault in conclusion.faults]
    return remarks


def ending(conclusion: Conclusion, label: str, folds: bool) -> str:
    """Empty for a program that has nothing to do with a framework. The root cause comes last, where readers look."""
    report, remarks = conclusion.report, _remarks(conclusion, folds, briefly=bool(label))
    causes = _shown(report)
    if not (label or causes or remarks or report.facts):
        return ""
    is_explained = any(found.severity == "broken" for found in causes) or (causes and not conclusion.status)
    if label:
        first = _title(causes[0]) if is_explained else _without_a_cause(conclusion)
        return _for_a_rank(label, first, causes[0] if is_explained else None, remarks)
    parts = [*remarks, *(text.finding(found, shell=True) for found in reversed(causes))]
    if not is_explained:
        parts += [*(for_shell(text.hint(hint)) for hint in report.hints), _without_a_cause(conclusion)]
    return "\n".join(f"tfnbcheck: {part}" for part in parts)
