"""The framework's Python side bypasses the descriptor. Its messages are only read, and show as they always do."""

from __future__ import annotations

import logging
import sys
import warnings
from contextlib import suppress

from ..capture.hooks import Hooks
from ..frameworks.tensorflow.names import LOGGER
from ..model.events import Seen
from ..state import STATE
from .notebook import Notebook


def _note_warning(text: str) -> None:
    """On the thread that warns, whose calls show whose warning it is."""
    from ..diagnose.python import read_warning
    from ..frameworks.choice import active

    if sightings := read_warning(text, sys._getframe(), active()):
        STATE.post(Seen(sightings))


def listen(notebook: Notebook, hooks: Hooks) -> None:
    note = notebook.guard("reading of warnings", _note_warning)

    def logged(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            with suppress(Exception):  # its arguments do not fit its format, which logging reports by itself
                note(record.getMessage())
        return True

    def warned(message: object = "", *_: object, **__: object) -> None:
        with suppress(Exception):
            note(str(message))

    for logger in (logging.getLogger(LOGGER), logging.getLogger()):
        logger.addFilter(logged)
        hooks.callback(logger.removeFilter, logged)
    hooks.before(warnings, "showwarning", warned)
