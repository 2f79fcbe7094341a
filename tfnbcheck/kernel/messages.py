"""The framework's Python side bypasses the descriptor. Its messages are only read, and show as they always do."""

from __future__ import annotations

import logging
import sys
import warnings
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Mapping

from ..capture.hooks import Hooks
from ..frameworks.tensorflow.names import LOGGER
from ..model.events import FailureSeen, Seen
from ..state import STATE
from .notebook import Notebook

MAX_IMPORTS = 12  # that a trial repeats


def _imported_packages(namespace: Mapping[str, object]) -> list[str]:
    """The installed packages that the user's own names come from, in the order of those names."""
    from ..logs.calls import package_of

    modules = []
    for value in list(namespace.values()):
        if issubclass(type(value), ModuleType):
            modules.append(vars(value).get("__name__"))
        elif issubclass(type(value), (type, FunctionType)):
            modules.append(value.__module__)
    tops = dict.fromkeys(module.partition(".")[0] for module in modules if isinstance(module, str))
    return [top for top in tops if package_of(top)][:MAX_IMPORTS]


def note_exception(error: BaseException, namespace: Mapping[str, object]) -> None:
    from ..diagnose.python import read_exception, read_failure
    from ..frameworks.choice import active

    sightings = read_exception(error, active())
    if sightings:
        STATE.post(Seen(sightings))
    if not any(one.is_hint for one in sightings) and (
        failure := read_failure(error, _imported_packages(namespace), active())
    ):
        STATE.post(FailureSeen(failure, is_explained=any(one.is_problem for one in sightings)))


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
