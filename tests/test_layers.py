"""Imports run one way, as docs/architecture.md has it."""

import ast
import re
from importlib.util import resolve_name

import pytest
from environments import ROOT

PACKAGE = ROOT / "tfnbcheck"
NAMES = {"frameworks.names", "frameworks.tensorflow.names"}
# What each part may import, apart from itself and `model`.
BELOW = {
    "model": set(),
    "forks": set(),
    "workers": set(),
    "changes": set(),
    "state": set(),
    "store": set(),
    "logs": NAMES,
    "version": set(),
    "views": {"version", *NAMES},
    "probes": {"forks", "store.files", "version"},
    "frameworks": {"probes"},
    "rules": {"changes", "probes.cuda", *NAMES, "frameworks.tensorflow.dropped"},
    "diagnose": {"logs", "rules", "frameworks.base", "frameworks.choice", *NAMES},
    "runs": {"state", "frameworks", "probes", "logs"},
    "trials": {"state", "store", "forks", "frameworks", "probes", "rules"},
    "survey": {"state", "runs", "store", "trials", "diagnose", "frameworks", "probes", "rules"},
    "capture": {"state", "forks", "workers", "diagnose", "logs", "frameworks.choice"},
    "fixes": {"survey", "trials", "state", "store", "changes", "diagnose", "frameworks", "probes", "rules", "views"},
}
ENTRY_POINTS = {"__init__", "__main__", "cli", "kernel", "scripts"}


def name_of(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts)


MODULES = {name_of(path): path for path in PACKAGE.rglob("*.py")}


def imported_by(module, source):
    """Every name that the source imports, in any of the ways to write that, and at any depth."""
    package = ".".join(["tfnbcheck", *module.split(".")[:-1]])
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def own_imports(module, source):
    found = set()
    for name in imported_by(module, source):
        top, *parts = name.split(".")
        prefixes = [".".join(parts[:length]) for length in range(len(parts), 0, -1)]
        candidates = [candidate for prefix in prefixes for candidate in (prefix, f"{prefix}.__init__")]
        if top == "tfnbcheck":
            found.add(next((candidate for candidate in candidates if candidate in MODULES), "__init__"))
    return found


IMPORTS = {module: own_imports(module, path.read_text(encoding="utf-8")) for module, path in MODULES.items()}


@pytest.mark.parametrize(
    "source",
    [
        "import tfnbcheck.state",
        "from tfnbcheck import state",
        "from tfnbcheck.state import STATE",
        "from .. import state",
        "def later():\n    from ..state import STATE",
    ],
)
def test_every_way_to_write_an_import_is_seen(source):
    assert own_imports("rules.driver", source) == {"state"}


def test_no_layer_imports_one_above_it():
    assert {module.split(".")[0] for module in MODULES} == BELOW.keys() | ENTRY_POINTS
    wrong = []
    for module, targets in IMPORTS.items():
        layer = module.split(".")[0]
        if layer in BELOW:
            allowed = tuple(f"{name}." for name in (layer, "model", *BELOW[layer]))
            wrong += [(module, target) for target in targets if not f"{target}.".startswith(allowed)]
    assert wrong == []


def test_there_is_no_import_cycle():
    left = dict(IMPORTS)
    while leaves := [module for module, targets in left.items() if not targets & left.keys()]:
        for module in leaves:
            del left[module]
    assert left == {}


def test_no_package_imports_its_own_modules():
    """Two threads that entered such a package by different modules could each see the other's half made."""
    assert [module for module, targets in IMPORTS.items() if module.endswith(".__init__") and targets] == []


def test_only_the_kernels_side_knows_ipython_and_the_core_names_no_framework():
    for module, path in MODULES.items():
        source, layer = path.read_text(encoding="utf-8"), module.split(".")[0]
        if layer not in ENTRY_POINTS:
            assert not [name for name in imported_by(module, source) if name.startswith(("IPython", "ipykernel"))]
        if layer in ("model", "state", "probes", "capture", "changes", "store", "survey"):
            assert not re.search(r"(?i)tensorflow|keras", source), module
