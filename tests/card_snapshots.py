"""The text of each cause's card in a notebook, as the files in tests/snapshots hold it.

After a change of words, renew them with `python tests/card_snapshots.py`, and read the difference before you commit it.
"""

import textwrap
from dataclasses import replace
from pathlib import Path

from made_up import FORECASTS, MEASURED
from samples import CAUSES

from tfnbcheck.diagnose.report import diagnose, explain
from tfnbcheck.model.events import Snapshot
from tfnbcheck.rules.catalog import RULES
from tfnbcheck.views import text

FOLDER = Path(__file__).with_name("snapshots")


def _card(cause, report):
    assert not report.faults, report.faults
    found = next((finding for finding in report.listed if finding.id == cause), None)
    assert found, f"this case does not give {cause}"
    # The evidence is left out, because it is redacted by the names of the machine that runs the test.
    return text.finding(replace(found, evidence=()))


def cards(cause):
    """Each case that shows this cause, with its card."""
    for name, _, lines in CAUSES:
        if name == cause:
            log = "\n".join(lines)
            yield f"From this log:\n{textwrap.indent(log, '# ')}", _card(cause, explain([(None, log.encode())]))
    for case, facts in FORECASTS.get(cause, {}).items():
        yield f"Foreseen: {case}", _card(cause, diagnose(Snapshot(facts=facts)))
    for case, snapshot in MEASURED.get(cause, {}).items():
        yield f"Measured: {case}", _card(cause, diagnose(snapshot))


def render(cause):
    return "\n".join(f"# {case}\n{card}\n" for case, card in cards(cause))


def renew():
    texts = {rule.id: render(rule.id) for rule in RULES}
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("*.txt"):
        old.unlink()
    for cause, shown in texts.items():
        (FOLDER / f"{cause}.txt").write_bytes(shown.encode())


if __name__ == "__main__":
    renew()
