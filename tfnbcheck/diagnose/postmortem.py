"""Why a process died, from its last output."""

from __future__ import annotations

import re
from dataclasses import replace

from ..frameworks.choice import active
from ..logs import formats
from ..model.deaths import Death
from ..model.events import Snapshot
from ..model.facts import Facts
from ..model.findings import Crash, Finding
from ..model.footprint import Footprint
from ..model.messages import Sighting
from ..model.repairs import CRASH, Failure
from ..rules.catalog import BY_ID
from ..rules.conflicts import IMPORT_CLASH
from ..rules.crash import CRASHED, unexplained_death
from ..rules.memory import HOST_MEMORY, killed
from .judge import fixes_for, roles_of
from .repairs import SEARCH
from .report import diagnose, read_log

LAST_LINES = 12
FATAL_WITHIN = 100  # lines from the end: a native stack can follow it
# faulthandler's stack follows the fatal line, and would push it out of view.
_STACK = re.compile(
    r"Current thread|Thread 0x|Stack \(most recent|Extension modules:|\s*$"
    r"|\s+(?:File \"|Binary file |\.\.\.$|<no Python frame|<truncated|<cannot get|Garbage-collecting)"
)
# faulthandler's words for the signals that the processor raises, and for Windows' exceptions.
_FAULT = re.compile(
    r"Fatal Python error: (?:Segmentation fault|Bus error|Floating.point exception|Illegal instruction)"
    r"|Windows fatal exception"
)
_IMPORTING = re.compile(r'-packages[/\\](\w+)[^"\n]{0,300}", line \d+ in <module>')
_RUNNING = re.compile(r'-packages[/\\]([\w/\\]{1,300})\.py", line')


def examine(cell: int | None, output: bytes, facts: Facts | None, death: Death | None = None) -> Crash:
    """`death` is for a caller who knows how the process ended. Otherwise that is read from the output."""
    lines = [line[:500] for line in formats.clean(output).splitlines() if not _STACK.match(line)]
    death = death or _death_shown_by(lines[-FATAL_WITHIN:])
    earlier, last = lines[-FATAL_WITHIN:-LAST_LINES], lines[-LAST_LINES:]
    last = [line for line in earlier if _is_fatal(line)][-1:] + last
    is_deliberate = death.kind == "terminated" or death.status == 0
    cause = None if is_deliberate else _cause_in(output, facts, death)
    failure = None
    if death.is_crash and facts and facts.install:
        stack = formats.clean(output).rpartition("Fatal Python error")[2]
        failure = _fatal_import(stack, facts)
        if cause is None:
            if failure:
                cause = _import_clash(failure.imports[-1], facts)
            else:
                failure = _fatal_call(stack)
    cause = replace(cause, evidence=(), blocks=False) if cause else unexplained_death(death)
    return Crash(cell, tuple(last), death, cause, failure)


def _death_shown_by(lines: list[str]) -> Death:
    fatal = [line for line in lines if _is_fatal(line)]
    if not fatal:
        return Death("vanished")
    return Death("faulted" if _FAULT.search(fatal[-1]) else "aborted")


def _cause_in(output: bytes, facts: Facts | None, death: Death) -> Finding | None:
    """None if the lines say no more than that it died."""
    seen = read_log([(None, output + b"\nKilled\n" if death.may_be_for_ram else output)])
    sightings = tuple(sighting for sighting in seen if not _was_survived(sighting))
    if death.is_crash and not roles_of(sightings) & {"fatal", "broken", "indirect"}:
        sightings += read_log([(None, b"Aborted\n")])
    report = diagnose(Snapshot(sightings, facts and replace(facts, process=replace(facts.process, ended=True))))
    causes = [one for one in report.problems if one.count and one.severity == "broken"]
    # A cause that the framework's own fatal line names comes before one that is only in the lines above it.
    cause = min(causes, key=lambda one: not any(_is_fatal(line, "N") for line in one.evidence), default=None)
    return None if cause is None or cause.id == CRASHED else cause


def with_size(crash: Crash, last: Footprint, kills: int | None) -> Crash:
    """Adds how large a kernel was that was killed from outside. `kills` is the system's count of such kills, now."""
    cause = crash.cause
    if cause is None or not (cause.id == HOST_MEMORY or (cause.id == CRASHED and crash.death.may_be_for_ram)):
        return crash
    note = killed(last, was_counted=None if kills is None or last.kills is None else kills > last.kills)
    if note.severity is None:
        detail = f"{cause.detail} {note.detail}"
        return replace(crash, cause=replace(cause, detail=detail))
    rule = BY_ID[HOST_MEMORY]
    return replace(crash, cause=Finding(rule.id, note.severity, note.title, note.detail, fixes=fixes_for(rule, None)))


def _import_clash(module: str, facts: Facts) -> Finding:
    rule, title = BY_ID[IMPORT_CLASH], f"Importing {module} killed the kernel"
    return Finding(rule.id, "broken", title, rule.detail, fixes=(SEARCH, *fixes_for(rule, facts)))


def _below_the_cell(output: str) -> str:
    return output.partition("interactiveshell.py")[0]


def _fatal_call(output: str) -> Failure | None:
    """The names in the stack only choose among our exercises."""
    framework = active()
    running = [re.sub(r"[/\\]", ".", path) for path in _RUNNING.findall(_below_the_cell(output))]
    if not any(framework.related_modules.match(module) for module in running):
        return None
    imports = (framework.module,)
    return Failure(imports, framework.repairs.exercises(imports, running), CRASH)


def _fatal_import(output: str, facts: Facts) -> Failure | None:
    """From faulthandler's stack, whose last call is the outermost. Only an installed package's name is taken."""
    framework, importing = active(), _IMPORTING.findall(_below_the_cell(output))
    known = {name.replace("-", "_") for name in facts.versions} | {framework.module}
    if not importing or importing[-1] not in known:
        return None
    last = importing[-1]
    # What came before it is not known for sure, so the trial takes the likely order, and must fail as the kernel did.
    loaded = re.findall(r"[:,] (\w+)", "".join(re.findall(r"Extension modules:.*", output)))
    others = [name for name in dict.fromkeys(loaded) if name in known and name not in facts.packages and name != last]
    imports = (*others, last) if last == framework.module else (framework.module, last)
    return Failure(imports, framework.repairs.exercises(imports, None), CRASH)


def _was_survived(sighting: Sighting) -> bool:
    """The framework goes on after it has logged that it has no GPU, so that is not what killed it."""
    lines = [formats.parse(record.text) for record in sighting.records]
    is_logged = all(line.kind == "N" and line.level != "F" for line in lines)
    return is_logged and sighting.id in BY_ID and BY_ID[sighting.id].blocks


def _is_fatal(text: str, kinds: str = "NDX") -> bool:
    line = formats.parse(text)
    return line.level == "F" and line.kind in kinds
