"""What each cause's card says has been read, and changes only on purpose."""

import ast
import re

import pytest
from card_snapshots import FOLDER, render
from environments import ROOT
from made_up import FORECASTS

from tfnbcheck.rules.catalog import RULES

RENEW = "run `python tests/card_snapshots.py`, and read the difference"


@pytest.mark.parametrize("cause", [rule.id for rule in RULES])
def test_the_card_is_as_its_snapshot(cause):
    shown = render(cause)
    assert shown, "add a case for this cause to tests/samples.py or tests/made_up.py"
    assert shown == (FOLDER / f"{cause}.txt").read_text(encoding="utf-8"), RENEW


def test_there_is_one_snapshot_for_each_cause():
    assert {path.stem for path in FOLDER.glob("*.txt")} == {rule.id for rule in RULES}, RENEW


def test_every_forecast_has_a_case():
    assert set(FORECASTS) == {rule.id for rule in RULES if rule.forecast}


def test_commands_and_restarts_are_written_as_the_command_line_can_translate_them():
    untranslatable = r"[Rr]estart (?:Python|Jupyter|this kernel)|\(in a script|`tfnbcheck (?!check --require-gpu)|Run `pip |`conda install"
    files = (ROOT / "tfnbcheck" / "rules").rglob("*.py")
    nodes = [node for path in files for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    assert len(texts) > 1000
    assert [text for text in texts if re.search(untranslatable, text)] == []
