"""What the start-up file does in each new kernel: load the extension if enabled, and wait for the framework's import.

Every kernel of the environment imports this file, so the rest of the package is imported only when it is needed.
"""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

from ..frameworks.tensorflow.names import MODULE
from ..store import remembered
from . import handover
from .before_import import BeforeImport

HOW_TO_FORGET = "To take that back, run `%load_ext tfnbcheck` and then `%tfcheck undo`."


class _Remembered(BeforeImport):
    """Applies the remembered fixes just before the framework's code first runs."""

    @staticmethod
    def tfnbcheck_remembered() -> tuple[str, ...]:
        """By this name the survey finds the hook, so that the forecast can count on these fixes."""
        return remembered.read().causes

    def serve(self, module: str) -> None:
        _replay()


def _replay() -> None:
    from ..views import redact
    from . import plan

    outcomes = plan.replay()
    if fixed := [outcome.fix.title for outcome in outcomes if outcome.status == "fixed" and outcome.fix]:
        print(f"tfnbcheck applied what you asked it to remember: {'; '.join(fixed)}. {HOW_TO_FORGET}")
    for outcome in outcomes:
        if outcome.status != "fixed":
            print(redact.own(": ".join(filter(None, ["tfnbcheck", outcome.cause, outcome.message]))), file=sys.stderr)


def start(shell: Any, folder: str) -> None:
    """`folder` is where the user who wrote the start-up file keeps their entries."""
    if str(remembered.folder()) != folder:  # another user of a shared environment
        return
    stored = remembered.read()
    if stored.cures:  # at once, because a package that reads them may be imported before the framework
        from .stored_cures import set_variables

        set_variables()
    if stored.causes or stored.cures or stored.damaged:
        sys.meta_path.insert(0, _Remembered())
    if stored.causes or stored.cures:
        handover.give(handover.current()._replace(replays=True))
    if any(MODULE in cure.import_first for cure in stored.cures.values()):
        # No later moment is sure to come before the package that it clashes with.
        import_module(MODULE)
    if stored.enabled:
        shell.extension_manager.load_extension("tfnbcheck")
