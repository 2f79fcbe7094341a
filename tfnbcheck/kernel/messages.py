"""TensorFlow's Python side bypasses the descriptor. Its messages are only read, and show as they always do."""

from __future__ import annotations

import logging
import warnings
from collections import deque
from contextlib import suppress

from ..capture.hooks import Hooks

KEPT, LENGTH = 200, 4000


def listen(hooks: Hooks) -> deque[str]:
    """Returns the queue that warnings and logged messages will arrive in."""
    messages: deque[str] = deque(maxlen=KEPT)

    def logged(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            with suppress(Exception):
                messages.append(record.getMessage()[:LENGTH])
        return True

    def warned(message: object = "", *_: object, **__: object) -> None:
        with suppress(Exception):
            messages.append(str(message)[:LENGTH])

    for logger in (logging.getLogger("tensorflow"), logging.getLogger()):
        logger.addFilter(logged)
        hooks.callback(logger.removeFilter, logged)
    hooks.before(warnings, "showwarning", warned)
    return messages
