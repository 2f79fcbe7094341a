"""Every rule, in order."""

from . import (
    architecture,
    crash,
    cupti,
    driver,
    libraries,
    macos,
    memory,
    packages,
    rocm,
    runtime,
    startup,
    visibility,
    xla,
)
from .failures import FAILURES
from .harmless import HARMLESS

# Earlier causes can lead to later ones, so of two equally severe findings the earlier is the root.
_TOPICS = (
    startup,
    packages,
    macos,
    rocm,
    visibility,
    driver,
    architecture,
    libraries,
    xla,
    memory,
    runtime,
    cupti,
    crash,
)
RULES = tuple(rule for topic in _TOPICS for rule in topic.RULES)
BY_ID = {rule.id: rule for rule in RULES}

__all__ = ["BY_ID", "FAILURES", "HARMLESS", "RULES"]
