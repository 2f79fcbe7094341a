"""The fixes that an earlier script got on this machine, so that the next one can start without asking the driver.

They hold while the variables and the files that led to them are the same. The driver is still asked, a few seconds into
the run and at its end, and the verdict rests on that.
"""

from __future__ import annotations

import os
import sys
import time

from ..fixes.handover import Handed, handed
from ..model.facts import Facts
from ..model.findings import Report
from ..probes import cache, files
from ..state import STATE
from ..store import remembered

# Those that the loader, CUDA, the frameworks and our own search for spare copies read.
_VARIABLES = ("LD_", "CU", "NV", "TF_", "XLA", "JAX", "KERAS", "PATH", "CONDA_PREFIX", "ROCM")
_FILES = ("/etc/ld.so.cache", "/usr/local", "/opt")


def _folders(name: str) -> list[str]:
    return [folder for folder in os.environ.get(name, "").split(os.pathsep) if folder]


def _found(facts: Facts) -> list[str]:
    paths = [path for library in facts.libraries for path in (library.path, library.spare, *library.spare_parts)]
    for toolkit in (facts.xla.ptxas, *facts.xla.spares) if facts.xla else ():
        paths += [toolkit.ptxas, toolkit.libdevice] if toolkit else []
    paths += [facts.install.path if facts.install else None, facts.xla.libdevice if facts.xla else None]
    return [path for path in paths if path]


class Plan:
    """Made before anything in this process has been changed."""

    def __init__(self, module: str) -> None:
        self._stored, self._asked_at = remembered.read(), time.time()
        sites = [folder for folder in files.import_folders() if folder != (sys.path[0] or ".")]  # not the script's own
        self._paths = [*sites, *_folders("LD_LIBRARY_PATH"), *_folders("PATH"), *_FILES, os.path.dirname(__file__)]
        machine = [files.read(path) for path in ("/proc/sys/kernel/random/boot_id", "/proc/driver/nvidia/version")]
        variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
        self._question = "fixes of a script", module, machine, variables, sites, self._stored, "torch" in sys.modules

    def recall(self) -> list[Handed] | None:
        entry = cache.recall(self._question)
        return None if entry is None or entry.answer is None else [Handed(*fix) for fix in entry.answer]

    def keep(self, report: Report) -> None:
        """Not if anything is still wrong, or if a choice is remembered: which GPU is free changes from run to run."""
        applied = STATE.snapshot.applied
        causes = {one.cause for one in applied if one.fix.consent == "process"}
        is_settled = report.verdict != "broken" and not report.faults and report.gpu_usable is not None
        if report.facts and is_settled and causes >= {*self._stored.causes, *self._stored.cures}:
            cache.keep(self._question, handed(applied), [*self._paths, *_found(report.facts)], self._asked_at)
            cache.save()

    def drop_if_outdated(self, report: Report) -> None:
        """By the facts at the end of the run."""
        if any(found.automatic and found.automatic.consent == "process" for found in report.problems):
            cache.keep(self._question, None)
            cache.save()
