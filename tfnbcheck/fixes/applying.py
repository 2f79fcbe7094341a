"""Makes the changes of one fix, and tells the state."""

from __future__ import annotations

import re

from ..model.events import FixApplied, FixTookEffect
from ..model.fixes import Applied, Fix, Installer
from ..probes.loader import LOADER
from ..state import STATE


def _has_driver() -> bool:
    return LOADER.driver in LOADER.loaded(re.compile(LOADER.cuda_names))


def apply(cause: str, fix: Fix, installer: Installer = lambda _: None) -> None:
    """Raises OSError if a change cannot be made. An interrupted fix can be run again, or undone."""
    had_driver = _has_driver()
    STATE.post(FixApplied(Applied(cause, fix)))
    try:
        for change in fix.changes:
            change.apply(installer)
    finally:
        # cuBLAS opens the driver as it loads, which would pass for a listing.
        STATE.post(FixTookEffect(mapped_driver=not had_driver and _has_driver()))
