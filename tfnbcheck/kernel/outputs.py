"""What the notebook shows: one card for each cause, kept up to date, and one folded line for each cell."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Callable

from ..model import Finding, Outcome, Report
from ..session import SESSION
from ..views import html, summary, text
from ..views.redact import redact
from .cell import Cell
from .settings import Settings

if TYPE_CHECKING:
    from ..views.widgets import Actions, Buttons


def bundle(markup: str, plain: str, *styles: str) -> dict[str, Any]:
    """Static HTML with a text twin, so that it survives saving, export and front ends without widgets."""
    return {"text/html": html.page(markup, "card", *styles), "text/plain": redact(plain)}


def widget_bundle(widget: Any) -> dict[str, Any]:
    """Where there are no widgets, this shows nothing: the output before it has said all that matters."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}


def is_live(cell: Cell, settings: Settings) -> bool:
    return not cell.in_terminal and (cell.attended if settings.widgets == "auto" else settings.widgets == "always")


@dataclass
class Slot:
    """Two outputs in a cell: a card, and its buttons."""

    cell: Cell
    card: str
    controls: str
    finding: Finding | None = None
    content: object = None
    buttons: Buttons | None = None


class Outputs:
    def __init__(self, settings: Settings, actions: Callable[[], Actions], reserved: Slot | None) -> None:
        self._settings, self._actions = settings, actions
        self._forecast = reserved  # holds the quiet line until a card needs it
        self._home = reserved.cell if reserved else None  # where the first forecast's cards go
        self._slots: dict[str, Slot] = {}
        self._fold: tuple[Cell, str, dict[str, int]] | None = None

    def rerun(self, cell: Cell) -> None:
        """Running a cell again clears its outputs, so its cards may be shown anew."""
        for cause, slot in list(self._slots.items()):
            if cell.identity and slot.cell.identity == cell.identity:
                self._retire(cell, self._slots.pop(cause))

    def _due(self, report: Report) -> list[Finding]:
        root = next(iter(report.problems), None)
        on_cpu_by_choice = root is not None and root.quiet and root.blocks
        return [
            finding
            for finding in report.problems
            if not finding.quiet
            and finding.id not in self._settings.muted
            and not (on_cpu_by_choice and finding.link not in ("", "tensorflow"))
        ]

    def show(self, report: Report, cell: Cell) -> None:
        problems = {finding.id: finding for finding in report.problems}
        for finding in problems.values():  # a symptom's card gives way to its cause
            for symptom in finding.covers:
                if symptom in self._slots and finding.id not in self._slots:
                    self._slots[finding.id] = self._slots.pop(symptom)
        for finding in self._due(report):
            if finding.id not in self._slots:
                self._slots[finding.id] = self._new_slot(finding, cell)
        for cause, slot in list(self._slots.items()):
            if cause in problems:
                self._fill(slot, problems[cause], cell)
            else:
                self._resolve(self._slots.pop(cause), report, cell)
        # A fault that shows later has its own card, in its own cell; the forecast stays as it was made.
        if self._forecast and report.facts and (self._home or not self._due(report)):
            self._put(self._forecast, self._quiet_line(report), cell)
        if report.facts:
            self._home = None

    def _new_slot(self, finding: Finding, cell: Cell) -> Slot:
        home = self._home if not finding.evidence or self._home is cell else None
        if home and self._forecast:
            slot, self._forecast = self._forecast, None
            return slot
        if self._forecast and finding.blocks:  # the quiet line promised what no longer holds
            self._put(self._forecast, {}, cell)
            self._forecast = None
        return Slot(home or cell, "", "")

    def _quiet_line(self, report: Report) -> dict[str, Any]:
        state, words = summary.headline(report)
        if report.facts and report.facts.process.env.get("TF_CPP_MIN_LOG_LEVEL") == "3":
            words += ". `TF_CPP_MIN_LOG_LEVEL=3` hides TensorFlow's real errors, so this rests on the machine alone"
        return bundle(html.line(state, words), f"{summary.MARKS[state]} {words}")

    def _put(self, slot: Slot, content: dict[str, Any], cell: Cell, evidence: tuple[str, ...] = ()) -> None:
        if content == slot.content or (cell.in_terminal and slot.content and evidence):
            return
        metadata = {"tfnbcheck": {"evidence": [redact(line) for line in evidence]}} if evidence else None
        # An update has to be sent as part of the running cell, or nbconvert drops it.
        slot.card = cell.show(content, metadata, slot.card) if slot.card else slot.cell.show(content, metadata)
        slot.content = content

    def _fill(self, slot: Slot, finding: Finding, cell: Cell) -> None:
        if slot.finding and replace(slot.finding, count=finding.count) == finding:
            return
        if slot.finding and (slot.finding.id != finding.id or not finding.automatic):
            self._retire(cell, slot)
        self._put(slot, bundle(html.finding(finding), text.finding(finding)), cell, finding.evidence)
        slot.finding = finding
        if slot.buttons:
            slot.buttons.update(finding)
        elif finding.automatic and is_live(slot.cell, self._settings):
            from ..views.widgets import Buttons

            slot.buttons = Buttons(finding, self._actions())
            content = widget_bundle(slot.buttons.widget)
            slot.controls = cell.show(content, None, slot.controls) if slot.controls else slot.cell.show(content)

    def _resolve(self, slot: Slot, report: Report, cell: Cell) -> None:
        self._retire(cell, slot)
        if slot.finding:
            fix = SESSION.fixed.get(slot.finding.id)
            now = summary.headline(report)[1] if report.verdict != "broken" else "Checked again, and this fault is gone"
            outcome = (
                Outcome("", "fixed", f"{now}.", fix) if fix else Outcome("", "nothing", f"Gone: {slot.finding.title}")
            )
            self._put(slot, bundle(html.outcomes([outcome]), text.outcomes([outcome])), cell)

    def _retire(self, cell: Cell, slot: Slot) -> None:
        if slot.buttons:
            from ..views.widgets import close

            cell.show({}, None, slot.controls)
            close(slot.buttons.widget)
            slot.buttons = None

    def fold(self, report: Report, cell: Cell) -> None:
        """Account for every record that was held back since the last call."""
        new = SESSION.tally.unfolded(settle=True)
        key, earlier = (self._fold[1], self._fold[2]) if self._fold and self._fold[0] is cell else (None, {})
        totals = {name: new.get(name, 0) + earlier.get(name, 0) for name in {*new, *earlier}}
        rows = []
        for finding in report.findings:
            count = sum(totals.get(name, 0) for name in (finding.id, *finding.covers))
            slot = self._slots.get(finding.id)
            in_card = slot and slot.cell is cell and count <= len(finding.evidence)
            if count and not in_card:
                rows.append(replace(finding, count=count))
        if new and rows:
            content = {"text/html": html.fold(rows), "text/plain": redact(text.fold(rows))}
            moved = [redact(line) for row in rows if row.severity != "harmless" for line in row.evidence[:2]]
            key = cell.show(content, {"tfnbcheck": {"evidence": moved}} if moved else None, key)
            self._fold = cell, key, totals

    def close(self, cell: Cell) -> None:
        for slot in self._slots.values():
            self._retire(cell, slot)
        if self._forecast and self._forecast.content is None:
            self._put(self._forecast, {}, cell)
