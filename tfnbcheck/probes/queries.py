"""Requests to `cuda_script.py`, which loads the driver and CUDA's libraries in a child process."""

from __future__ import annotations

import json
import os
import sys
from typing import Any, Mapping, NamedTuple, Sequence

from ..model.machine import Ending
from . import cache, files
from .child import Child, parse_step
from .traces import TracedRun

TIME_LIMIT = 20.0  # a healthy driver can take ten seconds to wake eight idle cards
_MAX_ANSWERS = 64
# Frameworks set variables of their own as they are imported. The driver and the libraries do not read them.
_IGNORED_VARIABLES = ("TF", "TPU_", "ENABLE_", "XLA")


class ScriptError(RuntimeError):
    """Our own script failed, which says nothing about the driver or a library."""


class Answer(NamedTuple):
    steps: list[dict[str, Any]]
    failure: Ending | None  # native code hung or crashed


class _Known(NamedTuple):
    answer: Answer
    paths: list[str]  # that the loader looked at
    stamp: str


_answers: dict[object, _Known] = {}  # a memo: each entry is written whole, and never changed


def _bindings() -> str | None:
    """NVIDIA's `pynvml.py`, known by the metadata beside it. A file of that name beside the notebook is not it."""
    for folder in files.import_folders():
        path = os.path.join(folder, "pynvml.py")
        if os.path.isfile(path) and files.children(folder, "nvidia_ml_py-"):
            return os.path.abspath(path)
    return None


def command(**request: object) -> list[str]:
    script = os.path.join(os.path.dirname(__file__), "cuda_script.py")
    bindings = _bindings() if request.get("nvml") else None
    return [sys.executable, "-I", "-S", script, json.dumps({"bindings": bindings, **request})]


class Query:
    """With `reuse`, this process's earlier answer is given again while the files and the variables are the same.

    An answer about the driver goes no further than that. One that only says that files load is kept in the cache.
    """

    def __init__(self, env: Mapping[str, str], reuse: bool, **request: Sequence[str]) -> None:
        paths = [path for value in request.values() for path in ([value] if isinstance(value, str) else value)]
        variables = frozenset(item for item in env.items() if not item[0].startswith(_IGNORED_VARIABLES))
        self._key = (*request, *paths, cache.stamp(paths), variables)
        known = _answers.get(self._key) if reuse else None
        self._source: Answer | Child | TracedRun
        if known and known.stamp == cache.stamp(known.paths):
            self._source = known.answer
        elif request.keys() == {"load"}:
            self._source = TracedRun(command(**request), env, TIME_LIMIT, paths)
        else:
            self._source = Child(command(**request), env, TIME_LIMIT)

    def answer(self) -> Answer:
        source = self._source
        if isinstance(source, Answer):
            return source
        answer = self._source = _read(source)
        paths = source.paths if isinstance(source, TracedRun) else []
        if isinstance(source, TracedRun) and _shows_no_fault(answer):
            source.keep()
        if len(_answers) > _MAX_ANSWERS:
            _answers.clear()
        _answers[self._key] = _Known(answer, paths, cache.stamp(paths))
        return answer


def _shows_no_fault(answer: Answer) -> bool:
    return "done" in answer.steps[-1] and not any(step.get("error") for step in answer.steps)


def _read(child: Child | TracedRun) -> Answer:
    lines = [line for line in child.lines() if line]
    steps = [step for step in map(parse_step, lines) if step]
    if not steps:  # it never got as far as native code
        raise ScriptError(f"the child process did not start ({child.failure}): {' '.join(lines[-3:])}")
    last = steps[-1]
    if "traceback" in last:
        raise ScriptError(f"the child process failed:\n{last['traceback']}")
    if "loading" in last and child.failure and child.failure.limit is None:  # a slow disk is no fault of the file
        last_words = "" if parse_step(lines[-1]) else lines[-1]
        steps.append({"path": last["loading"], "error": last_words, "crashed": True})
    return Answer(steps, child.failure)
