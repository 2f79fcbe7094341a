"""A second look at a saved log: its machine, the structure of its tracebacks, and the failures that have no prefix."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from ..logs import formats, machine, tracebacks
from ..logs.verdicts import Verdict
from ..model.findings import Report
from ..model.messages import PROBLEM_ROLES, UNKNOWN, Lifetime, Origin, Record, Role, Sighting
from ..model.tracebacks import Traceback
from ..rules import structure
from ..rules.base import Context
from ..rules.catalog import BY_ID, SLIPS
from ..rules.neighbours import is_built_on_a_framework
from . import matcher
from .tally import EXAMPLE_LENGTH, EXAMPLES

_FAILURE = (
    r"(?i)\b(?:(?<!\b0 )fail(?:ed|ure)\b(?![:=] ?0\b)|could not|couldn.t|cannot|can.t|unable to|no such "
    r"|not (?:found|supported|compatible))"
    r"|(?-i:\b(?:ERROR|CRITICAL|FATAL)\b|^(?:\w+\.)*[A-Z]\w*(?:Error|Interrupt|Iteration)$|^(?:\w+\.)+[A-Z][a-z]\w*: )"
    r"|\b(?:no space left|quota exceeded|connection (?:refused|reset)|timed out)|\] error [1-9]"
    r"|^(?:terminated$|panic:)|\b(?:systemexit:|exit(?:ed with)?(?: exit)? (?:code|status):?) -?[1-9]"
    r"|^\W{0,8}(?:error\b(?! rate)|fatal\b)"
    r"|^\[\]$|\bno gpus? (?:found|detected|available|devices? found)"
    r"|\bgpus?(?: available| detected)?: {1,4}(?:0\b|false|\[\])"
)
_FRAMEWORK_WORDS = r"(?i)tensorflow|keras|jax|numpy|\btf[._]|tflite|xla|\.cc:\d"
# Keras's progress, and notices of what will be removed.
_ROUTINE = (
    r"Epoch \d+/\d+|\d+/\d+ .{0,60}/step|(?:Deprecation|Future)Warning: | is deprecated|PhysicalDevice\(.{0,40}GPU"
)


def read_context(lines: Sequence[str]) -> Context:
    text, found = "\n".join(lines), tuple(tracebacks.read(lines))
    return Context(machine.read(text, found), text, found, _correction(found[-1]) if found else "")


def _phrases_of(traceback: Traceback) -> list[matcher.Phrase]:
    phrases, _ = matcher.match(f"{traceback.error}: {traceback.message}")
    vetoed = {phrase.owner for phrase in phrases if phrase.role == "unless"}
    return [phrase for phrase in phrases if phrase.owner not in vetoed]


def _correction(traceback: Traceback) -> str:
    """A model that Keras 2 saved is no slip, although a wrong file name gives the same words."""
    if not structure.is_direct(traceback) or "load_model" in traceback.message:
        return ""
    owners = {phrase.owner for phrase in _phrases_of(traceback)}
    return next((slip.advice for slip in SLIPS if slip.id in owners), "")


def _is_another_programs(traceback: Traceback, context: Context) -> bool:
    """Whether it has only words that any program can print, and frames that show no framework."""
    if not traceback.frames or re.search(_FRAMEWORK_WORDS, context.text):
        return False
    if any(is_built_on_a_framework(frame.package) for frame in traceback.frames):
        return False
    problems = [phrase for phrase in _phrases_of(traceback) if phrase.role in PROBLEM_ROLES]
    return bool(problems) and all(phrase.needs_saved_log or phrase.role == "indirect" for phrase in problems)


def without_own_mistakes(context: Context, seen: Sequence[Sighting]) -> tuple[Sighting, ...]:
    """The scan reads words only. Where the traceback shows that the environment is not at fault, it is overruled."""
    own = [
        traceback
        for traceback in context.tracebacks[-EXAMPLES:]
        if structure.is_own_mistake(traceback) or _is_another_programs(traceback, context)
    ]
    messages = [traceback.message.partition("\n")[0][:200] for traceback in own if traceback.message]
    kept, overruled = [], []
    for sighting in seen:
        wrong = [one for one in sighting.records if one.role in PROBLEM_ROLES and _quotes(one, messages)]
        overruled += [record.text for record in wrong]
        if records := tuple(record for record in sighting.records if record not in wrong):
            kept.append(sighting._replace(records=records))
    if overruled:
        kept.append(_sighting(UNKNOWN, "failure", overruled))
    return tuple(kept)


def _quotes(record: Record, messages: Sequence[str]) -> bool:
    return any(message in record.text for message in messages)


def _sighting(name: str, role: Role, lines: Sequence[str]) -> Sighting:
    texts = [line.strip()[:EXAMPLE_LENGTH] for line in dict.fromkeys(lines)][:EXAMPLES]
    records = tuple(Record(text, role, formats.shape(text.encode("utf-8", "replace"))) for text in texts)
    return Sighting(name, Origin("file"), Lifetime.CELL, len(records), records)


def _is_named(traceback: Traceback) -> bool:
    return any(phrase.role in ("fatal", "broken", "indirect", "harmless") for phrase in _phrases_of(traceback))


def _is_a_known_symptom(traceback: Traceback) -> bool:
    """Its rule's guess is better than one from the frames."""
    return any(phrase.role == "symptoms" and BY_ID[phrase.owner].searchable for phrase in _phrases_of(traceback))


def _stops_an_import(sighting: Sighting) -> bool:
    is_sure = any(record.role in ("broken", "indirect") for record in sighting.records)
    return is_sure and BY_ID[sighting.id].searchable


def by_structure(context: Context, seen: Sequence[Sighting]) -> tuple[Sighting, ...]:
    """A cause for the first traceback that no phrase names, and whose frames show one. Later ones follow from it."""
    for traceback in context.tracebacks[-EXAMPLES:]:
        if cause := structure.cause_of(traceback):
            is_named = _is_named(traceback) or _is_a_known_symptom(traceback) or any(map(_stops_an_import, seen))
            is_settled = is_named and cause != structure.KERAS_BACKEND  # only the frames show that one
            return () if is_settled else (_sighting(cause, "broken", [traceback.line]),)
    return ()


def by_verdicts(verdicts: Sequence[Verdict], seen: Sequence[Sighting]) -> tuple[Sighting, ...]:
    """`tfnbcheck run` knew the machine, so it can name a cause of which the program printed nothing."""
    shown = {sighting.id for sighting in seen if sighting.is_problem}
    sightings: dict[str, Sighting] = {}
    for verdict in verdicts:
        if verdict.cause in BY_ID and verdict.cause not in shown:
            role: Role = "degraded" if verdict.mark == "▲" else "fatal"
            sightings.setdefault(verdict.cause, _sighting(verdict.cause, role, [verdict.line]))
        elif verdict.mark in ("?", "✖") and verdict.cause not in BY_ID:
            sightings.setdefault(UNKNOWN, _sighting(UNKNOWN, "failure", [verdict.line]))
    return tuple(sightings.values())


def _bare_failures(lines: Sequence[str]) -> Iterator[str]:
    for position, line in enumerate(lines):
        if re.search(_FAILURE, line) and formats.parse(line).level != "I" and not _is_harmless(lines, position):
            yield line


def _is_harmless(lines: Sequence[str], position: int) -> bool:
    """The line may be the middle of a harmless record that was wrapped."""
    start = position
    while start > max(0, position - 8) and formats.parse(lines[start]).kind == "P" and _runs_on(lines[start - 1]):
        start -= 1
    record = list(lines[start : position + 3])
    phrases, _ = matcher.match("\n".join([record[0][formats.parse(record[0]).body :], *record[1:]]))
    return any(one.role == "harmless" and matcher.span(record, one).start <= position - start for one in phrases)


def _runs_on(line: str) -> bool:
    return len(line) <= 200 and bool(line.strip()) and not line.rstrip().endswith((".", "!"))


def unknown_failures(lines: Sequence[str], has_known_lines: bool) -> tuple[Sighting, ...]:
    """For a log in which no rule has found an error. It is in order only if it has lines that are known to be."""
    failures = list(_bare_failures(lines))
    if not failures and not has_known_lines and not any(map(_is_routine, lines)):
        failures = [line for line in lines if line.strip()][-1:]
    return (_sighting(UNKNOWN, "failure", failures),) if failures else ()


def _is_routine(line: str) -> bool:
    return formats.parse(line).level == "I" or bool(re.search(_ROUTINE, line))


def worth_quoting(report: Report, context: Context) -> tuple[str, ...]:
    """The lines of the exceptions that have no cause, the last first. Their headings and frames say nothing."""
    every = "\n".join(traceback.line for traceback in context.tracebacks)
    explained = "\n".join(line for finding in report.problems for line in finding.evidence)
    raised = [
        traceback.line[:EXAMPLE_LENGTH]
        for traceback in reversed(context.tracebacks[-EXAMPLES:])
        if traceback.line[:EXAMPLE_LENGTH] not in explained and not (report.problems and _is_named(traceback))
    ]
    others = [error for error in report.unexplained if not _is_part_of(every, error)]
    quoted = tuple(dict.fromkeys([*raised, *others]))[:EXAMPLES]
    return quoted if quoted or report.problems else report.unexplained


def _is_part_of(exceptions: str, error: str) -> bool:
    return "Traceback (most recent" in error or error.partition("\n")[0].strip() in exceptions
