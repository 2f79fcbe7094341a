"""One card for each cause, and the lines that give the verdict, all kept up to date."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Mapping, Sequence

from ..fixes.startup import HOW_TO_FORGET
from ..frameworks.choice import active
from ..model.findings import Finding, Report
from ..model.fixes import Fix, Outcome
from ..state import STATE
from ..views import html, summary, text
from .cell import Cell
from .displays import Display, bundle, is_live, widget_bundle
from .settings import Settings

if TYPE_CHECKING:
    from ..views.widgets import Actions, Buttons


@dataclass
class Slot:
    """Two outputs in a cell: a card and its buttons. With no card to show, the first holds the verdict in a line."""

    card: Display
    controls: Display
    finding: Finding | None = None
    buttons: Buttons | None = None
    fixed_in: Cell | None = None
    is_repeat: bool = False  # the forecast was asked for again here, so a card in another cell is no answer

    @classmethod
    def at(cls, cell: Cell, card: str = "", controls: str = "") -> Slot:
        return cls(Display(cell, card), Display(cell, controls))

    def remove_buttons(self, running: Cell) -> None:
        if self.buttons:
            from ..views.widgets import close

            self.controls.put({}, running)
            close(self.buttons.widget)
            self.buttons = None


class Cards:
    """Used by the screen's thread."""

    def __init__(self, settings: Settings, actions: Actions, reserved: Slot | None) -> None:
        self._settings, self._actions = settings, actions
        self._cards: dict[str, Slot] = {}
        self._past: dict[str, Slot] = {}  # the last card of each incident that is over. It stays, with its buttons
        self._lines = [reserved] if reserved else []  # the forecast, and what is left of cards whose cause has gone
        self._home = reserved.card.cell if reserved else None  # where the next forecast's cards go
        self._cleared: dict[str, int] = {}  # faults that went with their cell's output, and when each was last seen
        self._fixed: Mapping[str, Fix] = {}  # as last shown
        self.clicked: dict[str, Sequence[Outcome]] = {}  # what came of each cause's button

    def note_start(self, cell: Cell) -> bool:
        """Whether the cell has cleared or asked for something that holds. What happened once returns if it recurs."""
        lines = [slot for slot in self._lines if not slot.card.is_cleared_by(cell)]
        is_lasting = len(lines) < len(self._lines)
        for cause, slot in list(self._past.items()):
            if slot.card.is_cleared_by(cell):
                self._past.pop(cause).remove_buttons(cell)
        for cause, slot in list(self._cards.items()):
            if slot.card.is_cleared_by(cell):
                self._cards.pop(cause).remove_buttons(cell)
                if slot.finding and slot.finding.seen_at is not None and not slot.finding.blocks:
                    self._cleared[cause] = slot.finding.seen_at
                else:
                    is_lasting = True
        if is_lasting:
            self._lines, self._home = [*lines, Slot.at(cell)], cell
        if cell.asks_for_forecast:
            self._repeat_forecast(cell)
        return is_lasting or cell.asks_for_forecast

    def _repeat_forecast(self, cell: Cell) -> None:
        if not any(slot.card.cell is cell and slot.finding is None for slot in self._lines):
            self._lines.append(replace(Slot.at(cell), is_repeat=True))
            self._home = cell

    def has(self, finding: Finding, cell: Cell) -> bool:
        slot = self._cards.get(finding.id)
        return slot is not None and slot.card.cell is cell

    def shows_in_full(self, finding: Finding, cell: Cell) -> bool:
        """Whether a card in this cell quotes each of the finding's records, or sums them up."""
        return self.has(finding, cell) and (finding.count <= len(finding.evidence) or bool(finding.dump))

    def show(self, report: Report, fixed: Mapping[str, Fix], cell: Cell) -> None:
        self._take_back(fixed, cell)
        for finding in report.problems:
            self._take_over_symptoms(finding, cell)
            if self._has_recurred(finding, cell):
                self._leave_behind(finding.id, cell)
            if finding.id not in self._cards and self._is_due(finding, report):
                self._open(finding, cell)
        for cause, slot in list(self._cards.items()):
            if current := report.problem(cause):
                self._fill(slot, current, cell)
            elif slot.finding and slot.finding.measured and slot.card.cell is cell:
                self._cards.pop(cause).card.put({}, cell)  # it passed as the run went on
            elif slot.finding and slot.finding.incident and cause not in fixed:
                self._leave_behind(cause, cell)
            else:
                slot.remove_buttons(cell)
                slot.fixed_in = cell
                self._lines.append(self._cards.pop(cause))
        for slot in self._lines[:]:
            if report.facts or slot.finding:
                self._fill_line(slot, report, fixed, cell)
        if report.facts:
            self._home = None

    def _take_back(self, fixed: Mapping[str, Fix], cell: Cell) -> None:
        """The buttons of a card that stays say what their click did. After an undo they start afresh."""
        undone, self._fixed = self._fixed.keys() - fixed.keys(), fixed
        for cause in undone:
            self.clicked.pop(cause, None)
            for slot in filter(None, (self._cards.get(cause), self._past.get(cause))):
                if slot.buttons and slot.finding:
                    slot.remove_buttons(cell)
                    self._add_buttons(slot, slot.finding, cell)

    def _take_over_symptoms(self, finding: Finding, cell: Cell) -> None:
        """A symptom's card gives way to its cause."""
        for symptom in finding.covers:
            slot = self._cards.pop(symptom, None)
            if slot and self._cards.setdefault(finding.id, slot) is not slot:
                slot.remove_buttons(cell)
                slot.card.put({}, cell)

    def _has_recurred(self, finding: Finding, cell: Cell) -> bool:
        """An incident that stops another cell, or holds back another run, gets a card there too."""
        slot = self._cards.get(finding.id)
        if slot is None or slot.finding is None or slot.card.cell is cell:
            return False
        is_grave = finding.measured or finding.severity == "broken"
        return finding.incident and is_grave and finding.seen_at != slot.finding.seen_at

    def _leave_behind(self, cause: str, cell: Cell) -> None:
        if older := self._past.get(cause):
            older.remove_buttons(cell)
        self._past[cause] = self._cards.pop(cause)

    def _is_due(self, finding: Finding, report: Report) -> bool:
        if finding.quiet or finding.id in self._settings.muted:
            return False
        if finding.id in self._cleared and self._cleared[finding.id] == finding.seen_at:
            return False
        on_cpu_by_choice = report.root is not None and report.root.quiet and report.root.blocks
        return not on_cpu_by_choice or finding.link in ("none", "framework")

    def _open(self, finding: Finding, cell: Cell) -> None:
        """A fault that was foreseen goes where the forecast was asked for, and one that happened where it happened."""
        self._cleared.pop(finding.id, None)
        self.clicked.pop(finding.id, None)
        home = self._home if self._home and finding.seen_at is None else cell
        last = self._lines[-1] if self._lines else None
        is_free = last is not None and last.card.cell is home and last.finding is None
        takes_the_line = home is self._home and is_free and not finding.incident
        self._cards[finding.id] = self._lines.pop() if takes_the_line else Slot.at(home)

    def _fill(self, slot: Slot, finding: Finding, cell: Cell) -> None:
        shown, slot.finding = slot.finding, finding
        if shown and replace(shown, count=finding.count, seen_at=finding.seen_at) == finding:
            return
        if shown and (shown.id != finding.id or not finding.automatic):
            slot.remove_buttons(cell)
        slot.card.put(bundle(html.finding(finding), text.finding(finding)), cell, finding.evidence)
        if slot.buttons:
            slot.buttons.update(finding)
        elif finding.automatic and is_live(slot.card.cell, self._settings):
            self._add_buttons(slot, finding, cell)

    def _add_buttons(self, slot: Slot, finding: Finding, cell: Cell) -> None:
        with STATE.guarded("buttons"):  # the card names the line that does what they do
            from ..views.widgets import Buttons

            slot.buttons = Buttons(finding, self._actions)
            slot.controls.put(widget_bundle(slot.buttons.widget), cell)

    def _fill_line(self, slot: Slot, report: Report, fixed: Mapping[str, Fix], cell: Cell) -> None:
        """Every line is kept true, so that none goes on promising a GPU that has since been lost."""
        outcomes = self._what_became_of(slot, fixed)
        verdict = self._verdict(report, slot) if slot is self._lines[-1] or not outcomes else None
        if cell.in_terminal:  # it cannot take a line back, and would print it again at each change
            self._lines.remove(slot)
        markup, plain = html.outcomes(outcomes), text.outcomes(outcomes)
        if verdict:
            markup += html.line(verdict.state, verdict.text)
            plain = f"{plain}\n{summary.MARKS[verdict.state]} {verdict.text}".lstrip("\n")
        slot.card.put(bundle(markup, plain) if plain else {}, cell)

    def _what_became_of(self, slot: Slot, fixed: Mapping[str, Fix]) -> Sequence[Outcome]:
        finding = slot.finding
        if finding is None or finding.id in self._cards:  # it has come back, and has a new card
            return []
        fix, clicked = fixed.get(finding.id), self.clicked.get(finding.id, ())
        if any(outcome.status == ("fixed" if fix else "restart") for outcome in clicked):
            return clicked
        if fix is None:
            return [Outcome("", "nothing", f"This no longer applies: {finding.title}")]
        if slot.fixed_in is slot.card.cell:  # `%tfcheck fix` has said so just below
            return []
        return [Outcome("", "fixed", "", fix)]

    def _verdict(self, report: Report, slot: Slot) -> summary.Headline | None:
        """Only what lasts, and keeps the framework from working on the GPU. An incident has its card or traceback."""
        findings = tuple(one for one in report.problems if one.severity == "broken" and not one.incident)
        lasting = replace(report, findings=findings, unexplained=())
        card = self._cards.get(lasting.root.id) if lasting.root else None
        if report.facts is None or (card and (card.card.cell is slot.card.cell or not slot.is_repeat)):
            return None
        headline = summary.headline(lasting)
        if active().log_level(report.facts.process.env) == 3:
            setting = f"`{active().log_level_variable}=3` hides {report.framework}'s real errors"
            basis = "so this is based only on the installed files and the driver"
            return headline._replace(text=f"{headline.text}. {setting}, {basis}")
        return headline

    def show_restart(self, cause: str, cell: Cell) -> None:
        """The next kernel cannot reach this one's outputs, so the card would stay red."""
        slot = self._cards.get(cause) or self._past.get(cause)
        if slot and slot.finding and (fix := slot.finding.automatic):
            words = f"Remembered: {fix.title}. The kernel was restarted for it, so run your cells again."
            words += f" {HOW_TO_FORGET}"
            slot.card.put(bundle(html.line("ok", words), words), cell)

    def close(self, cell: Cell) -> None:
        for slot in (*self._cards.values(), *self._past.values()):
            slot.remove_buttons(cell)
        for slot in self._lines:
            if slot.card.content is None:
                slot.card.put({}, cell)
