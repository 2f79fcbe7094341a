"""Every rule, in order."""

from __future__ import annotations

from . import (
    architecture,
    backend,
    compiling,
    conflicts,
    crash,
    cupti,
    damage,
    driver,
    installs,
    jobs,
    keras,
    libraries,
    macos,
    memory,
    models,
    overlap,
    packages,
    placement,
    plugins,
    removed,
    rocm,
    runs,
    runtime,
    startup,
    threads,
    tpu,
    visibility,
    xla,
    zlibwapi,
)
from .base import Rule
from .failures import FAILURES
from .foreseen import settings
from .foreseen.table import for_every_back_end
from .harmless import HARMLESS
from .slips import SLIPS

# Earlier causes can lead to later ones, so of two equally severe findings the earlier is the root.
_TOPICS = (
    installs,
    damage,
    backend,
    startup,
    removed,
    packages,
    models,
    keras,
    overlap,
    plugins,
    conflicts,
    macos,
    rocm,
    tpu,
    threads,
    settings,
    jobs,
    visibility,
    driver,
    architecture,
    zlibwapi,
    libraries,
    xla,
    compiling,
    memory,
    runtime,
    cupti,
    crash,
    placement,
    runs,
)
RULES: tuple[Rule, ...] = tuple(for_every_back_end(rule) for topic in _TOPICS for rule in topic.RULES)
BY_ID = {rule.id: rule for rule in RULES}

__all__ = ["BY_ID", "FAILURES", "HARMLESS", "RULES", "SLIPS"]
