"""Imports run one way, as docs/architecture.md has it."""

import ast
from importlib.util import resolve_name

from environments import ROOT

BELOW = {
    "model": set(),
    **{layer: {"model"} for layer in ("logs", "probes", "rules", "views")},
    "diagnose": {"model", "logs", "rules"},
    "session": {"model", "logs", "rules", "diagnose", "probes"},
    "fixes": {"model", "logs", "rules", "diagnose", "probes", "session", "store", "views"},
}


def test_no_layer_imports_one_above_it():
    used = {layer: set() for layer in BELOW}
    for path in (ROOT / "tfnbcheck").rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level and parts[1] in BELOW:
                target = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1])).split(".")
                used[parts[1]].update({*target[1:2]} - {parts[1]})
    assert "rules" in used["diagnose"]
    assert {layer: names - BELOW[layer] for layer, names in used.items()} == {layer: set() for layer in BELOW}
