"""What every view says about a Report, in plain words and tables."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from ..model import Facts, Finding, Fix, Gpu, Library, Report

State = Literal["ok", "broken", "degraded", "unexplained", "off"]
MARKS = {"ok": "✔", "broken": "✖", "degraded": "▲", "unexplained": "?", "off": "–", "harmless": "·"}
WORDS = {"ok": "OK", "broken": "Broken", "degraded": "Degraded", "unexplained": "Unexplained", "off": "Not in use"}
OUTCOMES = {
    "fixed": ("ok", "Fixed"),
    "restart": ("degraded", "Needs a restart"),
    "failed": ("broken", "Not fixed"),
    "manual": ("degraded", "Left to you"),
    "planned": ("off", "Would apply"),
    "undone": ("ok", "Undone"),
    "nothing": ("ok", ""),
}
_VARIABLES = re.compile(
    r"CUDA_(?:VISIBLE_DEVICES|DEVICE_ORDER|HOME|PATH\w*|ROOT|DIR|LAUNCH_BLOCKING|CACHE_\w+|MODULE_LOADING)"
    r"|NVIDIA_(?:VISIBLE_DEVICES|DRIVER_CAPABILITIES)|LD_(?:LIBRARY_PATH|PRELOAD)|(?:TF_)?XLA_FLAGS|KERAS_BACKEND"
    r"|TF_(?:CPP_\w+|FORCE_GPU_ALLOW_GROWTH|GPU_ALLOCATOR|USE_LEGACY_KERAS|ENABLE_ONEDNN_OPTS|DETERMINISTIC_OPS)"
)


class Link(NamedTuple):
    label: str
    state: State
    text: str


def state(finding: Finding) -> State:
    return "off" if finding.quiet else "broken" if finding.severity == "broken" else "degraded"


def headline(report: Report) -> tuple[State, str]:
    """Will TensorFlow use the GPU?"""
    facts, root = report.facts, next(iter(report.problems), None)
    if root and (root.severity == "broken" or facts is None):
        return state(root), root.title
    if facts is None or facts.tensorflow is None:
        if report.unexplained:
            return "unexplained", "This has an error, but it is not a known problem with the environment"
        return "ok", "Nothing in these lines is a problem"
    name, count = f"TensorFlow {facts.tensorflow.version}".strip(), len(facts.driver.visible)
    if report.gpu_usable:
        cards = f"{count} GPUs ({facts.gpu_name})" if count > 1 else facts.gpu_name
        device = "Mac's GPU, through Metal" if facts.system.os == "macos" else cards
        text = f"{name} {'uses' if facts.process.listed else 'will use'} your {device}"
    elif report.gpu_usable is None:
        kind = "is a ROCm build" if facts.tensorflow.build == "rocm" else "does not say what it needs"
        text = f"{name} {kind}: only a listing can tell whether it gets the GPU"
    elif facts.system.os == "macos":
        text = f"{name} will run on the CPU: tensorflow-metal is not installed"
    else:
        text = f"{name} will run on the CPU: {'it listed no GPU' if facts.has_card else 'no NVIDIA GPU here'}"
    if any(not finding.quiet for finding in report.problems):
        return "degraded", text
    return "unexplained" if report.verdict == "unexplained" else "ok", text


def brief(report: Report, gpus: tuple[Gpu, ...]) -> str:
    """For a status bar: the device that TensorFlow gets, and the memory of all GPUs."""
    device = "CPU" if report.verdict != "broken" or report.problems[0].quiet else "no GPU"
    device = "GPU" if report.gpu_usable else "GPU unknown" if report.gpu_usable is None else device
    known = [gpu for gpu in gpus if gpu.memory_total]
    used, total = sum(gpu.memory_used or 0 for gpu in known), sum(gpu.memory_total or 0 for gpu in known)
    return f"TensorFlow: {device}" + f" · {gibibytes(used)} of {gibibytes(total)} GiB" * bool(known)


def chain(report: Report, facts: Facts) -> list[Link]:
    """From the card to TensorFlow. A link is `off` if nothing depends on it here."""
    tf, cudnn, ptxas = facts.tensorflow, facts.library("cudnn"), facts.xla and facts.xla.ptxas
    libraries = [one for one in facts.libraries[2:] if one.needed and one is not cudnn]
    count = len(facts.driver.gpus)
    links: dict[str, tuple[str, object]] = {
        "gpu": ("GPU", facts.has_card and f"{f'{count} × ' if count > 1 else ''}{facts.gpu_name}"),
        "driver": ("Driver", facts.has_card and (facts.driver.version or "unknown")),
        "libraries": ("CUDA libraries", libraries and f"{sum(one.ok for one in libraries)} of {len(libraries)} found"),
        "cudnn": ("cuDNN", cudnn and (cudnn.version or ("found" if cudnn.ok else "not found"))),
        "xla": ("XLA tools", facts.xla and (f"ptxas {ptxas.version}" if ptxas else "no ptxas")),
        "tensorflow": ("TensorFlow", tf and (tf.version or "installed")),
    }
    if facts.system.os == "macos":
        metal = facts.packages.get("tensorflow-metal")
        links = {"metal": ("tensorflow-metal", metal and metal.version), "tensorflow": links["tensorflow"]}
    states: dict[str, State] = {}
    for finding in reversed(report.problems):
        link = "metal" if "tensorflow-metal" in finding.title and "metal" in links else finding.link
        if link not in states or not finding.quiet:
            states[link] = state(finding)
    if cudnn and not cudnn.ok and states.get("libraries") != "off":
        states["cudnn"] = "broken"
        if states.get("libraries") == "broken" and all(one.ok for one in libraries):
            del states["libraries"]
    return [
        Link(
            label,
            states.get(key, "ok" if text else "off"),
            str(text or ("none" if key in ("gpu", "metal", "tensorflow") else "not used")),
        )
        for key, (label, text) in links.items()
    ]


def _library_state(library: Library) -> str:
    if library.ok:
        return f"{MARKS['ok']} {'loaded' if library.loaded else 'found'}"
    word = "wrong copy" if library.path else "out of reach" if library.spare else "not installed"
    return f"{MARKS['broken' if library.needed else 'off']} {word}"


def library_rows(facts: Facts) -> list[tuple[str, ...]]:
    """Wanted, state, version, and where from."""
    rows: list[tuple[str, ...]] = []
    for library in facts.libraries:
        status = _library_state(library) + " (optional)" * (not library.needed)
        rows.append((library.file, status, library.version, library.path or library.spare or ""))
    if xla := facts.xla:
        ptxas = xla.ptxas
        tools = [
            ("libdevice.10.bc", "", xla.libdevice),
            ("ptxas", ptxas.version if ptxas else "", ptxas and ptxas.ptxas),
        ]
        rows += [
            (name, "✔ found" if path else "▲ not found", version, str(path or "")) for name, version, path in tools
        ]
    return rows


def variable_rows(facts: Facts) -> list[tuple[str, ...]]:
    """Name, value, and a remark."""
    env, start = facts.process.env, facts.process.starting_env
    rows: list[tuple[str, ...]] = []
    for name in sorted(filter(_VARIABLES.fullmatch, env)):
        remark = "" if env[name] == start.get(name) else "set in this process"
        if remark and name == "LD_LIBRARY_PATH":
            remark = "changed after the process started, which has no effect on it"
        if name == "TF_CPP_MIN_LOG_LEVEL" and env[name] in ("2", "3"):
            remark = "hides real faults as well as noise"
        rows.append((name, env[name], remark))
    return rows


def gibibytes(size: int | None) -> str:
    return "?" if size is None else f"{size / (1 << 30):.1f}"


def figures(gpu: Gpu) -> dict[str, str]:
    """Only those that the driver gave."""
    limit = f" of {gpu.power_limit:.0f}" if gpu.power_limit else ""
    known = {
        "memory": gpu.memory_total and f"{gibibytes(gpu.memory_used)} of {gibibytes(gpu.memory_total)} GiB",
        "load": gpu.load is not None and f"{gpu.load}% load",
        "temperature": gpu.temperature is not None and f"{gpu.temperature} °C",
        "power": gpu.power is not None and f"{gpu.power:.0f}{limit} W",
        "capability": gpu.capability and "compute capability {}.{}".format(*gpu.capability),
    }
    return {name: figure for name, figure in known.items() if isinstance(figure, str)}


def gpu_figures(gpu: Gpu) -> list[str]:
    return list(figures(gpu).values())


def changes(fix: Fix) -> list[str]:
    """What a fix changes, one thing a line."""
    lines = [f"Installs `{requirement}`" for requirement in fix.install]
    lines += [f"Unsets `{name}`" if value is None else f"Sets `{name}={value}`" for name, value in fix.env.items()]
    return lines + [f"Loads `{path}`" for path in fix.preload]


def command(finding: Finding) -> str:
    """The one line that does what the finding's button does."""
    fix = finding.automatic
    if fix is None:
        return ""
    named = f" {finding.id}" if fix.consent != "process" else ""
    return f"%tfcheck fix{named}{' --install' if fix.install else ' --remember' if fix.when == 'restart' else ''}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def fold_title(findings: list[Finding]) -> str:
    harmless = sum(finding.count for finding in findings if finding.severity == "harmless")
    parts = [plural(harmless, "harmless TensorFlow message")] if harmless else []
    parts += [f"{plural(one.count, 'message')} about: {one.title}" for one in findings if one.severity != "harmless"]
    return "; ".join(parts)
