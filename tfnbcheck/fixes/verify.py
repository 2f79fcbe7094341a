"""Real computations on the GPU, in a child process that gets the fixes this process has."""

from __future__ import annotations

import json
import os
import sys
import time
from dataclasses import replace

from ..diagnose.report import diagnose
from ..diagnose.scan import scan
from ..diagnose.tally import Tally
from ..model import Report, Step, Verification
from ..probes.trial import Trial, environment, parse_step
from ..session import Session
from .plan import replay

TIME_LIMIT = 180.0
STEPS = ("matmul", "convolution", "xla", "profiler")


def verify(session: Session, limit: float = TIME_LIMIT) -> Verification:
    facts = session.facts(fresh=True)
    if facts.process.remembered:  # the child stands for this kernel, whose import would apply them
        replay(session)
        facts = session.facts()
    env = {**environment(facts.process), "TF_FORCE_GPU_ALLOW_GROWTH": "true", "TF_CPP_MIN_LOG_LEVEL": "0"}
    # What any package has loaded here is what TensorFlow gets here.
    loaded = [library.path for library in facts.libraries if library.loaded]
    preload = [*loaded, *(path for applied in session.applied for path in applied.fix.preload)]
    request = {"path": sys.path, "preload": list(dict.fromkeys(preload))}
    script = os.path.join(os.path.dirname(__file__), "workload.py")
    deadline, tally, device = time.monotonic() + limit, Tally(), ""
    steps: dict[str, Step] = {}
    # A step that kills the child costs only that step.
    while (remaining := [name for name in STEPS if name not in steps]) and time.monotonic() < deadline:
        command = [sys.executable, script, json.dumps({**request, "steps": remaining})]
        trial = Trial(command, env, round(deadline - time.monotonic()) or 1)
        lines = trial.output().splitlines()
        scan([(None, "\n".join(line for line in lines if not parse_step(line)).encode())], tally)
        said = [step for step in map(parse_step, lines) if step]
        device = device or next((step["device"] for step in said if "device" in step), "")
        for step in [step for step in said if "step" in step] or [{"step": remaining[0], "status": "started"}]:
            unfinished = Step(step["step"], "failed", f"The process {trial.failure or 'ended'}.")
            finished = Step(step["step"], step["status"], step.get("detail", ""))
            steps[step["step"]] = unfinished if step["status"] == "started" else finished
        if not said:  # TensorFlow cannot even be imported
            break
    results = tuple(steps.get(name, Step(name, "not run")) for name in STEPS)
    child = replace(facts.process, listed={"GPU": 1, "CPU": 0}.get(device), cudart_missed=False, remembered=())
    return Verification(device, results, _judge(diagnose(tally, replace(facts, process=child)), results))


def _judge(report: Report, steps: tuple[Step, ...]) -> Report:
    """A computation that failed is a broken set-up even if no rule knows why. Only the profiler is optional."""
    failed = [step.name for step in steps if step.status != "passed"]
    if not failed or report.verdict == "broken":
        return report
    return replace(report, verdict="degraded" if failed == ["profiler"] else "broken")
