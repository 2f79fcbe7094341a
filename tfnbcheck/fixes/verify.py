"""Real computations on the GPU, in a child process that gets the fixes this process has."""

from __future__ import annotations

import json
import sys
import time
from dataclasses import replace

from .. import survey
from ..diagnose.report import diagnose, read_log
from ..frameworks.choice import active
from ..model.events import Snapshot
from ..model.facts import Facts
from ..model.findings import Report, Step, Verification
from ..probes.child import Child, environment, parse_step
from ..rules.shared import how_it_ended
from ..store import history
from .plan import replay
from .shell import applied_changes

TIME_LIMIT = 180.0
STEPS = ("matmul", "convolution", "xla", "profiler")


class _Workload:
    """The steps, run in as many children as it takes: a step that kills one costs only that step."""

    def __init__(self, facts: Facts) -> None:
        self._env = {**environment(facts.process), **active().workload_variables}
        # What any package has loaded here is what the framework gets here.
        loaded = [library.path for library in facts.libraries if library.loaded]
        self._preload = list(dict.fromkeys([*loaded, *applied_changes().preload]))
        self.steps: dict[str, Step] = {}
        self.device = ""
        self.log: list[str] = []

    def run(self, limit: float) -> None:
        deadline = time.monotonic() + limit
        while (remaining := [name for name in STEPS if name not in self.steps]) and time.monotonic() < deadline:
            self._run_child(remaining, round(deadline - time.monotonic()) or 1)
            if not self.device:  # the framework cannot even be imported
                return

    def _run_child(self, names: list[str], limit: float) -> None:
        path = [entry for entry in sys.path if isinstance(entry, str)]
        request = json.dumps({"path": path, "preload": self._preload, "steps": names})
        child = Child([sys.executable, active().workload, request], self._env, limit)
        for line in child.lines():
            said = parse_step(line)
            if said is None:
                self.log.append(line)
            elif "device" in said:
                self.device = self.device or said["device"]
            elif "step" in said:
                self.steps[said["step"]] = Step(said["step"], said["status"], said.get("detail", ""))
        if unfinished := next((name for name in names if name not in self.steps), None):
            ending = how_it_ended(child.failure) if child.failure else "ended"
            self.steps[unfinished] = Step(unfinished, "failed", f"The process {ending}.")


def verify(limit: float = TIME_LIMIT) -> Verification:
    facts = survey.read_facts(fresh=True)
    if facts.process.remembered:  # the child stands for this kernel, whose import would apply them
        replay()
        facts = survey.read_facts()
    workload = _Workload(facts)
    workload.run(limit)
    steps = tuple(workload.steps.get(name, Step(name, "not run")) for name in STEPS)
    listed = {"GPU": 1, "CPU": 0}.get(workload.device)
    child = replace(facts, process=replace(facts.process, listed=listed, cudart_missed=False, remembered=()))
    report = diagnose(Snapshot(read_log([(None, "\n".join(workload.log).encode())]), child))
    report = _judge(report, steps)
    if report.verdict != "broken":
        history.record(facts.setup)
    return Verification(workload.device, steps, report)


def _judge(report: Report, steps: tuple[Step, ...]) -> Report:
    """A computation that failed is a broken set-up even if no rule knows why. Only the profiler is optional."""
    failed = [step.name for step in steps if step.status != "passed"]
    if not failed or report.verdict == "broken":
        return report
    return replace(report, verdict="degraded" if failed == ["profiler"] else "broken")
