"""What each form of `%tfcheck` does."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import TextIO

from IPython.core.error import UsageError

from .. import survey
from ..diagnose.ranks import explain_each
from ..diagnose.report import explain, past_incidents
from ..fixes import last_good, plan
from ..fixes.request import Request
from ..fixes.undo import undo
from ..logs.files import UnreadableError, read_file, read_text
from ..model.facts import Facts
from ..model.findings import Report
from ..model.fixes import Outcome
from ..model.recommendation import Recommendation
from ..rules.recommendation import recommend
from ..state import STATE
from ..views import groups, history, html, markdown, redact, text
from ..views.commands import report_for_shell
from .cell import Cell
from .displays import bundle, is_live
from .panel import static_panel
from .watcher import Watcher


class Commands:
    """Each method is one form of the magic, run on the main thread. It may return the report that `--strict` judges."""

    def __init__(self, watcher: Watcher, cell: Cell, arguments: Namespace) -> None:
        self._watcher, self._notebook, self._cell, self._arguments = watcher, watcher.notebook, cell, arguments

    def panel(self) -> Report:
        report, notebook = survey.report(fresh=True, with_trials=self._arguments.strict), self._notebook
        has_widgets = is_live(self._cell, notebook.settings)
        if has_widgets:
            self._watcher.with_presenter(lambda presenter: presenter.open_panel(report, self._cell), part="panel")
        if not has_widgets or notebook.has_failed("panel") or notebook.has_failed("display"):
            self._cell.show(static_panel(report))
        return report

    def fix(self) -> None:
        asked = self._arguments
        request = Request(self._causes(), asked.remember, asked.install, asked.dry_run, progress=_print_outside)
        self._show_outcomes(plan.fix(request))

    def undo(self) -> None:
        self._show_outcomes(undo(install=self._arguments.install, progress=_print_outside))

    def changes(self) -> None:
        facts = survey.read_facts(fresh=True)
        print(redact.own(history.changes(facts, last_good.way_back(facts))))

    def recommend(self) -> None:
        facts = survey.read_facts(fresh=True)
        found = recommend(facts)
        if self._arguments.create is not None:
            self._create(found, facts)
        elif self._arguments.json:
            print(json.dumps(found.to_dict()))
        else:
            print(text.recommendation(found, facts))

    def _create(self, found: Recommendation, facts: Facts) -> None:
        from ..fixes import new_kernel

        as_json = self._arguments.json
        progress = partial(_print_own, file=sys.stderr if as_json else sys.stdout)
        try:
            kernel = new_kernel.create(self._arguments.create, found, facts, progress)
        except new_kernel.KernelNameError as error:
            raise UsageError(redact.own(str(error))) from None
        except OSError as error:
            _print_own(text.not_created(error, getattr(error, "output", ())))
        else:
            _print_own(
                json.dumps({**found.to_dict(), "kernel": kernel.to_dict()}) if as_json else text.new_kernel(kernel)
            )

    def verify(self) -> Report:
        from ..fixes.verify import verify

        key = self._cell.show({"text/plain": "Running a matmul, a convolution, an XLA compile and the profiler…"})
        result = verify()
        self._cell.show(bundle(html.verification(result), text.verification(result)), None, key)
        return result.report

    def log(self) -> None:
        STATE.catch_up()
        print(redact.outside(self._notebook.log.text()) or "No native output so far.\n", end="")

    def report(self) -> None:
        page = markdown.report(survey.check(), STATE.snapshot.faults, past_incidents(STATE.snapshot))
        self._cell.show(bundle(html.copyable(page, "Copy report"), page))

    def explain(self) -> None:
        sources = [(name, read_file(name)) for name in self._arguments.names if name != "-"]
        if self._arguments.text is not None:
            sources.append(("The cell", read_text(self._arguments.text)))
        if not sources:
            raise UsageError("Name a file, or paste the log under `%%tfcheck explain`.")
        reports: list[tuple[str, Report | str]] = []
        for name, blocks in sources:
            try:
                if self._arguments.json:
                    print(json.dumps(_redacted(report_for_shell(explain(blocks))).to_dict()))
                else:
                    reports += explain_each(name, blocks)
            except UnreadableError as error:
                raise UsageError(f"{name} {error}") from None
        self._show_groups(reports)

    def workers(self) -> Report | None:
        from .dask import NoClientError, check_workers

        try:
            reports = check_workers()
        except NoClientError as error:
            raise UsageError(str(error)) from None
        if not reports:
            raise UsageError("The Dask client has no workers yet. `client.wait_for_workers(1)` waits for one.")
        self._show_groups(reports, names_one=True)
        answers = [report for _, report in reports if isinstance(report, Report)]
        if any(finding.automatic for report in answers for finding in report.problems):
            words = (
                "`%tfcheck fix` does not change a running worker, so start a local cluster again after it. For any "
                "other, run `tfnbcheck fix` in the workers' environment, and start them with `tfnbcheck run`."
            )
            self._cell.show(bundle(html.line("off", words), words))
        return max(answers, key=lambda report: report.verdict == "broken", default=None)

    def _show_groups(self, reports: list[tuple[str, Report | str]], names_one: bool = False) -> None:
        for group in groups.grouped(reports):
            label = f"{groups.heading(group, len(reports))}\n" if names_one or len(reports) > 1 else ""
            if isinstance(group.report, str):
                markup, plain = html.line("unexplained", group.report), f"? {group.report}"
            else:
                markup, plain = html.overview(group.report), text.report(group.report)
            self._cell.show(bundle(f"<b>{html.prose(label)}</b>{markup}", label + plain))

    def mute(self) -> None:
        self._set_muted([*self._notebook.settings.muted, *self._causes()])

    def unmute(self) -> None:
        causes = self._causes()
        self._set_muted([cause for cause in self._notebook.settings.muted if cause not in causes])

    def _set_muted(self, causes: list[str]) -> None:
        self._notebook.settings.muted = list(dict.fromkeys(causes))
        print(f"Muted: {', '.join(self._notebook.settings.muted) or 'nothing'}")

    def _causes(self) -> tuple[str, ...]:
        try:
            plan.check_causes(self._arguments.names)
        except ValueError as error:
            raise UsageError(str(error)) from None
        return tuple(self._arguments.names)

    def _show_outcomes(self, outcomes: list[Outcome]) -> None:
        self._watcher.show_now()
        self._cell.show(bundle(html.outcomes(outcomes), text.outcomes(outcomes)))


def _print_outside(line: str) -> None:
    print(redact.outside(line))


def _print_own(line: str, file: TextIO | None = None) -> None:
    print(redact.own(line), file=file)


def _redacted(report: Report) -> Report:
    findings = tuple(replace(one, evidence=tuple(map(redact.outside, one.evidence))) for one in report.findings)
    return replace(report, findings=findings, unexplained=tuple(map(redact.outside, report.unexplained)))


def run(watcher: Watcher, cell: Cell, arguments: Namespace) -> str | None:
    """With `--strict`, returns why the verdict is broken, if it is."""
    watcher.notebook.was_asked = True
    judged = getattr(Commands(watcher, cell, arguments), arguments.command or "panel")()
    if not arguments.strict:
        return None
    report: Report = judged or survey.report(with_trials=True)
    if report.verdict != "broken":
        return None
    if report.root and report.root.severity == "broken":
        return f"{report.root.title} [{report.root.id}]"
    return "A computation failed, or differs from the CPU's"
