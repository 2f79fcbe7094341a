"""What the notebook shows: one card for each cause, kept up to date, and one folded line for each cell."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Callable, Sequence

from ..model import Finding, Outcome, Report
from ..session import SESSION
from ..views import html, summary, text
from ..views.redact import redact
from .cell import Cell
from .settings import Settings

if TYPE_CHECKING:
    from ..views.widgets import Actions, Buttons


def bundle(markup: str, plain: str) -> dict[str, Any]:
    """Static HTML with a text twin, so that it survives saving, export and front ends without widgets."""
    return {"text/html": html.page(markup), "text/plain": redact(plain)}


def widget_bundle(widget: Any) -> dict[str, Any]:
    """Where there are no widgets, this shows nothing: the output before it has said all that matters."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}


def is_live(cell: Cell, settings: Settings) -> bool:
    return not cell.in_terminal and (cell.attended if settings.widgets == "auto" else settings.widgets == "always")


class Display:
    """One output of a cell, which can be changed later."""

    def __init__(self, cell: Cell, key: str = "") -> None:
        self.cell, self._key = cell, key
        self.content: dict[str, Any] | None = None
        self._name = os.urandom(4).hex()  # a reloaded page has forgotten the key; by this the lab extension finds it

    def _metadata(self, evidence: Sequence[str] = ()) -> dict[str, Any]:
        return {"tfnbcheck": {"name": self._name, **({"evidence": list(map(redact, evidence))} if evidence else {})}}

    def add(self, content: dict[str, Any], cell: Cell, evidence: Sequence[str] = ()) -> None:
        self._key, self.content = cell.show(content, self._metadata(evidence)), content

    def put(self, content: dict[str, Any], running: Cell, evidence: Sequence[str] = ()) -> None:
        if content == self.content or (running.in_terminal and self.content and evidence):
            return
        if self._key:  # an update has to be sent as part of the running cell, or nbconvert drops it
            running.show(content, self._metadata(evidence), self._key)
            self.content = content
        elif content:
            self.add(content, self.cell, evidence)

    def is_cleared_by(self, cell: Cell) -> bool:
        """Running a cell again clears its outputs."""
        return cell is not self.cell and cell.identity is not None and cell.identity == self.cell.identity


@dataclass
class Slot:
    """Two outputs in a cell: a card and its buttons. With no card to show, the first holds the verdict in a line."""

    card: Display
    controls: Display
    finding: Finding | None = None
    buttons: Buttons | None = None
    sightings: int = 0
    fixed_in: Cell | None = None

    @classmethod
    def at(cls, cell: Cell, card: str = "", controls: str = "") -> Slot:
        return cls(Display(cell, card), Display(cell, controls))


class Outputs:
    def __init__(self, settings: Settings, actions: Callable[[], Actions], reserved: Slot | None) -> None:
        self._settings, self._actions = settings, actions
        self._cards: dict[str, Slot] = {}
        self._lines = [reserved] if reserved else []  # the forecast, and what is left of cards whose cause has gone
        self._home = reserved.card.cell if reserved else None  # where the next forecast's cards go
        self._fold: tuple[Cell, str, dict[str, int]] | None = None
        self.cleared: dict[str, int] = {}  # faults that went with their cell's output, and how often each was seen
        self.raised: Counter[str] = Counter()  # exceptions for each cause, which the tally does not count
        self.clicked: dict[str, Sequence[Outcome]] = {}  # what came of each cause's button

    def rerun(self, cell: Cell) -> bool:
        """Whether that cleared something that still holds. What happened once is shown again only if it recurs."""
        lines = [slot for slot in self._lines if not slot.card.is_cleared_by(cell)]
        lasting = len(lines) < len(self._lines)
        for cause, slot in list(self._cards.items()):
            if slot.card.is_cleared_by(cell):
                self._retire(cell, self._cards.pop(cause))
                if slot.finding and slot.sightings and not slot.finding.blocks:
                    self.cleared[cause] = slot.sightings
                else:
                    lasting = True
        if lasting:
            self._lines, self._home = [*lines, Slot.at(cell)], cell
        return lasting

    def _sightings(self, finding: Finding) -> int:
        return finding.count + sum(self.raised[cause] for cause in (finding.id, *finding.covers))

    def _due(self, report: Report) -> list[Finding]:
        root = next(iter(report.problems), None)
        on_cpu_by_choice = root is not None and root.quiet and root.blocks
        return [
            finding
            for finding in report.problems
            if not finding.quiet
            and finding.id not in self._settings.muted
            and self.cleared.get(finding.id) != self._sightings(finding)
            and not (on_cpu_by_choice and finding.link not in ("", "tensorflow"))
        ]

    def show(self, report: Report, cell: Cell) -> None:
        problems = {finding.id: finding for finding in report.problems}
        for finding in problems.values():  # a symptom's card gives way to its cause
            for symptom in self._cards.keys() & finding.covers:
                slot = self._cards.pop(symptom)
                if self._cards.setdefault(finding.id, slot) is not slot:
                    self._retire(cell, slot)
                    slot.card.put({}, cell)
        for finding in self._due(report):
            if finding.id not in self._cards:
                self.cleared.pop(finding.id, None)
                self.clicked.pop(finding.id, None)
                self._cards[finding.id] = self._new_slot(finding, cell)
        for cause, slot in list(self._cards.items()):
            if cause in problems:
                self._fill(slot, problems[cause], cell)
            else:
                self._retire(cell, slot)
                slot.fixed_in = cell
                self._lines.append(self._cards.pop(cause))
        for slot in self._lines[:]:
            if report.facts or slot.finding:
                self._fill_line(slot, report, cell)
        if report.facts:
            self._home = None

    def _new_slot(self, finding: Finding, cell: Cell) -> Slot:
        """A fault that was foreseen goes where the forecast was asked for, and one that happened where it happened."""
        home = self._home if self._home and not self._sightings(finding) else cell
        if home is self._home and self._lines and self._lines[-1].card.cell is home and not self._lines[-1].finding:
            return self._lines.pop()
        return Slot.at(home)

    def _fill(self, slot: Slot, finding: Finding, cell: Cell) -> None:
        slot.sightings = self._sightings(finding)
        if slot.finding and replace(slot.finding, count=finding.count) == finding:
            return
        if slot.finding and (slot.finding.id != finding.id or not finding.automatic):
            self._retire(cell, slot)
        slot.card.put(bundle(html.finding(finding), text.finding(finding)), cell, finding.evidence)
        slot.finding = finding
        if slot.buttons:
            slot.buttons.update(finding)
        elif finding.automatic and is_live(slot.card.cell, self._settings):
            from ..views.widgets import Buttons

            slot.buttons = Buttons(finding, self._actions())
            slot.controls.put(widget_bundle(slot.buttons.widget), cell)

    def _fill_line(self, slot: Slot, report: Report, cell: Cell) -> None:
        """Every line is kept true, so that none goes on promising a GPU that has since been lost."""
        is_last = slot is self._lines[-1]
        if cell.in_terminal:  # it cannot take a line back, and would print it again at each change
            self._lines.remove(slot)
        outcomes = self._became(slot.finding, slot.fixed_in is slot.card.cell) if slot.finding else []
        state, words = self._verdict(report) if is_last or not outcomes else ("off", "")
        markup = html.outcomes(outcomes) + html.line(state, words) * bool(words)
        plain = "\n".join(filter(None, [text.outcomes(outcomes), words and f"{summary.MARKS[state]} {words}"]))
        slot.card.put(bundle(markup, plain) if plain else {}, cell)

    def _became(self, finding: Finding, at_home: bool) -> Sequence[Outcome]:
        fix, clicked = SESSION.fixed.get(finding.id), self.clicked.get(finding.id, ())
        if finding.id in self._cards:  # it has come back, and has a new card
            return []
        if any(outcome.status == ("fixed" if fix else "restart") for outcome in clicked):
            return clicked
        if fix and at_home:  # `%tfcheck fix` has said so just below
            return []
        return [Outcome("", "fixed", "", fix) if fix else Outcome("", "nothing", f"No longer so: {finding.title}")]

    def _verdict(self, report: Report) -> tuple[str, str]:
        """Only whether TensorFlow gets the GPU. Other faults have their cards, and model errors their tracebacks."""
        findings = tuple(finding for finding in report.problems if finding.blocks)
        if report.facts is None or (findings and findings[0].id in self._cards):
            return "off", ""
        state, words = summary.headline(replace(report, verdict="ok", findings=findings, unexplained=()))
        if report.facts.process.env.get("TF_CPP_MIN_LOG_LEVEL") == "3":
            words += ". `TF_CPP_MIN_LOG_LEVEL=3` hides TensorFlow's real errors, so this rests on the machine alone"
        return state, words

    def show_restart(self, cause: str, cell: Cell) -> None:
        """The next kernel cannot reach this one's outputs, so the card would stay red."""
        if (slot := self._cards.get(cause)) and slot.finding and (fix := slot.finding.automatic):
            words = f"Remembered: {fix.title}. The kernel was restarted for it, so run your cells again."
            slot.card.put(bundle(html.line("ok", words), words), cell)

    def _retire(self, cell: Cell, slot: Slot) -> None:
        if slot.buttons:
            from ..views.widgets import close

            slot.controls.put({}, cell)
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
            slot = self._cards.get(finding.id)
            in_card = slot and slot.card.cell is cell and count <= len(finding.evidence)
            if count and not in_card:
                rows.append(replace(finding, count=count))
        if new and rows:
            content = {"text/html": html.fold(rows), "text/plain": redact(text.fold(rows))}
            moved = [redact(line) for row in rows if row.severity != "harmless" for line in row.evidence[:2]]
            key = cell.show(content, {"tfnbcheck": {"evidence": moved}} if moved else None, key)
            self._fold = cell, key, totals

    def close(self, cell: Cell) -> None:
        for slot in self._cards.values():
            self._retire(cell, slot)
        for slot in self._lines:
            if slot.card.content is None:
                slot.card.put({}, cell)
