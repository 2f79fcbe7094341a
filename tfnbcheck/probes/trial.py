"""Child processes with a time limit. They start at once, so that several can run while the caller works."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any, ClassVar, Mapping, Sequence

from ..model import Process
from . import files

TIME_LIMIT = 20.0  # a healthy driver can take ten seconds to wake eight idle cards


def environment(process: Process) -> dict[str, str]:
    """Today's variables, with the loader's as they were when this process started: a child should fare as it does."""
    # ipykernel forces colours on its children, and what ours print is parsed or shown as plain text.
    dropped = ("LD_", "FORCE_COLOR", "CLICOLOR")
    env = {name: value for name, value in process.env.items() if not name.startswith(dropped)}
    return {**env, **{name: value for name, value in process.starting_env.items() if name.startswith("LD_")}}


def spawn(command: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    # In a session of its own, the child does not get the interrupt that is meant for a cell.
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def child_command(**request: object) -> list[str]:
    script = os.path.join(os.path.dirname(__file__), "child.py")
    folders = [entry for entry in sys.path if os.path.isfile(os.path.join(entry, "pynvml.py"))]
    return [sys.executable, "-I", "-S", script, json.dumps({"path": folders, **request})]


def parse_step(line: str) -> dict[str, Any] | None:
    with suppress(ValueError):
        return dict(json.loads(line)) if line.startswith('{"') else None
    return None


class Trial:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], limit: float | None = None) -> None:
        self._limit = limit or TIME_LIMIT
        self._deadline = time.monotonic() + self._limit
        self._child = spawn(command, env)
        self.failure = ""  # how it ended, if not by finishing

    def output(self) -> str:
        try:
            data = self._child.communicate(timeout=max(self._deadline - time.monotonic(), 0.5))[0]
        except subprocess.TimeoutExpired as expired:
            self.failure = f"did not answer within {self._limit:g} seconds"
            self._child.kill()
            data = expired.output or b""
            with suppress(subprocess.TimeoutExpired):  # a process stuck inside the driver cannot be killed
                data = self._child.communicate(timeout=1)[0]
        except BaseException:
            self._child.kill()
            raise
        if self._child.returncode and not self.failure:
            self.failure = f"crashed (exit status {self._child.returncode})"
        return data.decode("utf-8", "replace")


class Question:
    """A request to `child.py`. Its answer is kept, and given again while the files and the variables are the same."""

    _answers: ClassVar[dict[object, tuple[list[dict[str, Any]], str]]] = {}

    def __init__(self, env: Mapping[str, str], reuse: bool, **request: Sequence[str]) -> None:
        paths = [path for value in request.values() for path in ([value] if isinstance(value, str) else value)]
        # TensorFlow sets variables of its own as it is imported; the driver and the libraries do not read them.
        variables = frozenset(item for item in env.items() if not item[0].startswith(("TF", "TPU_", "ENABLE_", "XLA")))
        self._key = (*request, *((path, files.modified(path)) for path in paths), variables)
        self._answer = self._answers.get(self._key) if reuse else None
        self._trial = None if self._answer else Trial(child_command(**request), env)

    def answer(self) -> tuple[list[dict[str, Any]], str]:
        """The steps that the child reported, and how it failed if it did. A library that it died in does not load."""
        if self._answer or self._trial is None:
            return self._answer or ([], "")
        lines = [line for line in self._trial.output().splitlines() if line.strip()]
        steps = [step for step in map(parse_step, lines) if step]
        if steps and "loading" in steps[-1] and "crashed" in self._trial.failure:  # a slow disk is no fault of the file
            last_words = f": {lines[-1]}" if not parse_step(lines[-1]) else ""
            steps.append({"path": steps[-1]["loading"], "error": f"loading it {self._trial.failure}{last_words}"})
        if len(self._answers) > 64:
            self._answers.clear()
        self._answer = self._answers[self._key] = steps, self._trial.failure
        return self._answer
