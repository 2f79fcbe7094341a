"""A trial: a child of this interpreter, with the GPU hidden, that repeats some imports and then small workloads."""

from __future__ import annotations

import json
import os
import re
import sys
from types import MappingProxyType
from typing import Any, Mapping, NamedTuple

from ..model.facts import Process
from ..model.repairs import CRASH, TIME_OUT, Failure, StepError
from . import files
from .child import Child, environment, parse_step
from .queries import ScriptError

TIME_LIMIT = 150.0  # seconds. A first import has no bytecode, and can be on a network drive
_FATAL = re.compile(r"Fatal Python error|F\d{4} |[\d :.-]+: F ")  # a native line comes first, and says more
_INSTALLED_FILE = re.compile(r'File ".*-packages[/\\](\w+)')


class Setting(NamedTuple):
    """What differs from this environment."""

    variables: Mapping[str, str | None] = MappingProxyType({})
    first: tuple[str, ...] = ()  # modules to import before the others
    ahead: str = ""  # a folder of packages, which goes first on the path


def _installed_folders() -> list[str]:
    """The folders of `sys.path` that installers have filled. The user's own modules stay out of a trial."""
    folders = [os.path.abspath(folder) for folder in files.import_folders()]
    return [folder for folder in folders if files.is_site(folder) or _has_distributions(folder)]


def _has_distributions(folder: str) -> bool:
    return any(name.endswith(".dist-info") for name in files.names(folder))


def _variables(process: Process, setting: Setting, folder: str) -> dict[str, str]:
    own = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu", "TMPDIR": folder, "PYTHONPATH": None}
    env = {**environment(process), **own, **setting.variables}
    return {name: value for name, value in env.items() if value is not None}


def run(
    failure: Failure, exercises_file: str, process: Process, setting: Setting, go_on: bool = False
) -> list[StepError]:
    """The steps that failed. Unless `go_on` is set, a failed import is the last step."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="tfnbcheck-trial-") as folder:
        request = {
            "folder": folder,
            "path": _installed_folders(),
            "ahead": setting.ahead,
            "imports": list(dict.fromkeys([*setting.first, *failure.imports])),
            "exercises": failure.exercises,
            "need": failure.need and failure.need._asdict(),
            "exercises_file": exercises_file,
            "is_call": bool(failure.message),
            "go_on": go_on,
            "limit": TIME_LIMIT,
        }
        script = os.path.join(os.path.dirname(__file__), "trial_script.py")
        child = Child([sys.executable, script, json.dumps(request)], _variables(process, setting, folder), TIME_LIMIT)
        lines = [line for line in child.lines() if line]
    steps = [step for step in map(parse_step, lines) if step and ("step" in step or "done" in step)]
    if not steps:
        raise ScriptError(f"a trial did not start ({child.failure}): {' '.join(lines[-3:])}")
    errors = [
        StepError(**{**step, "modules": (*step["modules"], *_only_named(step["message"]))})
        for step in steps
        if "error" in step
    ]
    if "done" not in steps[-1]:
        errors.append(_unfinished(steps[-1], lines, timed_out=bool(child.failure and child.failure.limit)))
    return errors


def _only_named(text: str) -> list[str]:
    """NumPy and protobuf are often only named, in the words of native code that was built for another release."""
    words = re.sub(r"\S*[/\\]\S*", "", text).lower()
    return [module for word, module in (("numpy", "numpy"), ("proto", "google.protobuf")) if word in words]


def _unfinished(step: dict[str, Any], lines: list[str], timed_out: bool) -> StepError:
    if timed_out:
        return StepError(step["step"], TIME_OUT, module=step["module"])
    stack = [found[1] for found in map(_INSTALLED_FILE.search, lines) if found]  # faulthandler's: the innermost first
    last_words = [line for line in lines if not parse_step(line) and not line.startswith((" ", "Extension modules"))]
    fatal = next(filter(_FATAL.match, last_words), "".join(last_words[-1:]))
    modules = [*stack[:1], *_only_named("\n".join(last_words)), *stack, step["module"]]
    return StepError(step["step"], CRASH, fatal[:1500], step["module"], tuple(dict.fromkeys(modules)))
