"""What every view says about a Report, in plain words and tables."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Literal, NamedTuple

from ..frameworks.tensorflow.names import NAME as TENSORFLOW
from ..model.facts import Facts, Library
from ..model.findings import Finding, Report
from ..model.fixes import Fix
from ..model.machine import Gpu

State = Literal["ok", "broken", "degraded", "unexplained", "off"]
MARKS = {"ok": "✔", "broken": "✖", "degraded": "▲", "unexplained": "?", "off": "–", "harmless": "·"}
WORDS = {"ok": "OK", "broken": "Broken", "degraded": "Degraded", "unexplained": "Unexplained", "off": "Not in use"}
OUTCOMES = {
    "fixed": ("ok", "Fixed"),
    "restart": ("degraded", "Needs a restart"),
    "failed": ("broken", "Not fixed"),
    "manual": ("degraded", "For you to do"),
    "planned": ("off", "Would apply"),
    "paused": ("off", "Search paused"),
    "undone": ("ok", "Undone"),
    "nothing": ("ok", ""),
}
_VARIABLES = (
    r"CUDA_(?:VISIBLE_DEVICES|DEVICE_ORDER|HOME|PATH\w*|ROOT|DIR|LAUNCH_BLOCKING|CACHE_\w+|MODULE_LOADING)"
    r"|NVIDIA_(?:VISIBLE_DEVICES|DRIVER_CAPABILITIES)|LD_(?:LIBRARY_PATH|PRELOAD)|(?:TF_)?XLA_FLAGS|KERAS_BACKEND"
    r"|TF_(?:CPP_\w+|FORCE_GPU_ALLOW_GROWTH|GPU_ALLOCATOR|USE_LEGACY_KERAS|ENABLE_ONEDNN_OPTS|DETERMINISTIC_OPS)"
    r"|JAX_(?:PLATFORMS|PLATFORM_NAME|SKIP_CUDA_CONSTRAINTS_CHECK)|KERAS_TORCH_DEVICE"
    r"|XLA_(?:PYTHON_)?CLIENT_(?:PREALLOCATE|MEM_FRACTION|ALLOCATOR)"
)


class Headline(NamedTuple):
    state: State
    text: str
    finding: Finding | None = None  # the one whose title it is


def state(finding: Finding) -> State:
    if finding.quiet:
        return "off"
    return "broken" if finding.severity == "broken" else "degraded"


def uses_metal(facts: Facts) -> bool:
    return facts.system.os == "macos" and facts.framework == TENSORFLOW


def unchecked_back_end(facts: Facts | None) -> str | None:
    """Such as `numpy` or `openvino`."""
    back_end = facts and facts.back_end
    return (back_end.settled or back_end.name) if back_end and back_end.is_unchecked else None


def _device(report: Report, facts: Facts) -> str:
    name, count = facts.release_name, len(facts.driver.visible)
    if other := unchecked_back_end(facts):
        return f"Keras runs on its `{other}` back end, which tfnbcheck does not check"
    if report.gpu_usable:
        cards = f"{count} GPUs ({facts.gpu_name})" if count > 1 else facts.gpu_name
        if 0 < (report.gpus_in_use or 0) < count:
            return f"{name} uses {report.gpus_in_use} of your {cards}"
        device = "Mac's GPU, through Metal" if facts.system.os == "macos" else cards
        if not facts.process.listed and any(one.link == "gpu" and not one.quiet for one in report.problems):
            return f"{name} can see your {device}"  # one of them may yet stop it
        return f"{name} {'uses' if facts.process.listed else 'will use'} your {device}"
    if report.gpu_usable is None and facts.driver.is_slow:
        return f"The driver is slow to answer, so it is not known yet whether {name} will use the GPU"
    if report.gpu_usable is None and facts.install and facts.install.build == "other":
        return f"{name} is built for a device that is not NVIDIA's, which tfnbcheck does not check"
    if report.gpu_usable is None:
        kind = "is a ROCm build" if facts.install and facts.install.build == "rocm" else "does not say what it needs"
        return f"{name} {kind}, so tfnbcheck cannot tell whether it will use the GPU until it lists its devices"
    if uses_metal(facts):
        return f"{name} will run on the CPU: tensorflow-metal is not installed"
    return f"{name} will run on the CPU: {'it listed no GPU' if facts.has_card else 'no NVIDIA GPU here'}"


def headline(report: Report) -> Headline:
    """Will the framework use the GPU?"""
    facts, root = report.facts, report.root
    if root and (root.severity == "broken" or facts is None):
        return Headline(state(root), root.title, root)
    if report.failed_import:
        return Headline("unexplained", f"`import {report.failed_import}` failed, and tfnbcheck does not know why")
    if report.faults:
        parts = ", ".join(dict.fromkeys(fault.part for fault in report.faults))
        return Headline("unexplained", f"tfnbcheck could not finish its checks, because of a fault in its {parts}")
    if facts is None or not (facts.install or unchecked_back_end(facts)):
        if report.unexplained:
            return Headline("unexplained", "These lines show an error, and tfnbcheck does not know its cause")
        return Headline("ok", "Nothing in these lines is a problem")
    if any(not finding.quiet for finding in report.problems):
        return Headline("degraded", _device(report, facts))
    return Headline("unexplained" if report.unexplained else "ok", _device(report, facts))


def _brief_device(report: Report) -> str:
    if report.gpu_usable is None:
        return "GPU unknown"
    if report.gpu_usable:
        return "GPU"
    return "no GPU" if any(finding.blocks and not finding.quiet for finding in report.problems) else "CPU"


def brief(report: Report, gpus: tuple[Gpu, ...]) -> str:
    """For a status bar: the device that the framework gets, and the memory of these GPUs."""
    other = unchecked_back_end(report.facts)
    words = f"Keras: {other}" if other else f"{report.framework}: {_brief_device(report)}"
    if known := [gpu for gpu in gpus if gpu.memory_total]:
        used, total = sum(gpu.memory_used or 0 for gpu in known), sum(gpu.memory_total or 0 for gpu in known)
        words += f" · {gibibytes(used)} of {gibibytes(total)} GiB"
    return words


def _library_state(library: Library) -> str:
    if library.ok:
        return f"{MARKS['ok']} {'loaded' if library.loaded else 'found'}"
    if library.has_defect("lacks parts"):
        word = "incomplete"
    elif library.path:
        word = "wrong copy"
    else:
        word = "in another folder" if library.spare else "not installed"
    return f"{MARKS['broken' if library.needed else 'off']} {word}"


def library_rows(facts: Facts) -> list[tuple[str, ...]]:
    """Wanted, state, version, and where from."""
    rows: list[tuple[str, ...]] = []
    for library in facts.libraries:
        status = _library_state(library) if library.needed else f"{_library_state(library)} (optional)"
        rows.append((library.file, status, library.version, library.path or library.spare or ""))
    if xla := facts.xla:
        ptxas = xla.ptxas
        tools = [
            ("libdevice.10.bc", "", xla.libdevice),
            ("ptxas", ptxas.version if ptxas else "", ptxas and ptxas.ptxas),
        ]
        for name, version, path in tools:
            status = f"{MARKS['ok']} found" if path else f"{MARKS['degraded']} not found"
            rows.append((name, status, version, str(path or "")))
    return rows


def variable_rows(facts: Facts) -> list[tuple[str, ...]]:
    """Name, value, and a remark."""
    env, start = facts.process.env, facts.process.starting_env
    rows: list[tuple[str, ...]] = []
    for name in sorted(name for name in env if re.fullmatch(_VARIABLES, name)):
        remark = "" if env[name] == start.get(name) else "set in this process"
        if remark and name == "LD_LIBRARY_PATH":
            remark = "has no effect, because it was changed after the process started"
        if name == "TF_CPP_MIN_LOG_LEVEL" and env[name] in ("2", "3"):
            remark = "hides real errors as well as harmless messages"
        rows.append((name, env[name], remark))
    return rows


def with_shown_variables_only(report: Report) -> Report:
    """For a report that may be pickled and sent on. The other variables can hold secrets."""
    if report.facts is None:
        return report
    process = report.facts.process
    env, start = (
        {name: value for name, value in table.items() if re.fullmatch(_VARIABLES, name)}
        for table in (process.env, process.starting_env)
    )
    return replace(report, facts=replace(report.facts, process=replace(process, env=env, starting_env=start)))


def gibibytes(size: int | None) -> str:
    return "?" if size is None else f"{size / (1 << 30):.1f}"


def figures(gpu: Gpu) -> dict[str, str]:
    """Only those that the driver gave."""
    known = {}
    if gpu.memory_total:
        known["memory"] = f"{gibibytes(gpu.memory_used)} of {gibibytes(gpu.memory_total)} GiB"
    if gpu.load is not None:
        known["load"] = f"{gpu.load}% load"
    if gpu.temperature is not None:
        known["temperature"] = f"{gpu.temperature} °C"
    if gpu.power is not None:
        limit = f" of {gpu.power_limit:.0f}" if gpu.power_limit else ""
        known["power"] = f"{gpu.power:.0f}{limit} W"
    if gpu.capability:
        known["capability"] = "compute capability {}.{}".format(*gpu.capability)
    if gpu.mode != "default":
        known["mode"] = f"{gpu.mode} compute mode"
    if gpu.mig_instances is not None:
        known["mig"] = plural(gpu.mig_instances, "MIG instance")
    return known


def gpu_figures(gpu: Gpu) -> list[str]:
    return list(figures(gpu).values())


def changes(fix: Fix) -> str:
    """What a fix changes, one thing a line."""
    return "\n".join(change.describe() for change in fix.changes)


def command(finding: Finding, fix: Fix) -> str:
    """The one line that does what the finding's button does."""
    words = ["%tfcheck", "fix"]
    if fix.consent != "process":
        words.append(finding.id)
    if fix.installs:
        words.append("--install")
    elif fix.late:
        words.append("--remember")
    return " ".join(words)


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def fold_title(findings: list[Finding], framework: str) -> str:
    harmless = sum(finding.count for finding in findings if finding.severity == "harmless")
    parts = [plural(harmless, f"harmless {framework} message")] if harmless else []
    parts += [f"{plural(one.count, 'message')} about: {one.title}" for one in findings if one.severity != "harmless"]
    return "; ".join(parts)


def harmless(report: Report) -> list[Finding]:
    return [finding for finding in report.findings if finding.severity == "harmless" and finding.count]


def unknown_errors(report: Report) -> tuple[str, ...]:
    """Beside a broken cause, they are most likely its symptoms."""
    return () if report.verdict == "broken" else report.unexplained
