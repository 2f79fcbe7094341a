"""Whether an installed package is whole. An interrupted installer leaves files out, or cut short."""

from __future__ import annotations

import os
import re
import time
from functools import lru_cache
from typing import Iterable

from ..model.facts import Damage, Package, Process
from ..model.repairs import CRASH, Failure, StepError
from . import cache, files, trial

_NATIVE = re.compile(r"\.(?:so[.\d]*|pyd|dll|dylib)\b")


def lost_files(package: Package) -> tuple[str, ...]:
    """The code that its RECORD lists, and that is gone or cut short."""
    record = os.path.join(package.metadata, "RECORD")
    question, asked_at = ("is whole", record, package.folder), time.time()
    if not package.metadata or cache.recall(question):
        return ()
    listings: dict[str, set[str]] = {}  # one for each folder is several times quicker than asking for each file
    libraries, lost = [], []
    rows = _rows_of_code(record)
    for path, _, size in rows:
        parent, _, name = f"{package.folder}/{path}".rpartition("/")
        if name.endswith(".py"):
            if parent not in listings:
                listings[parent] = set(files.names(parent))
            if name not in listings[parent]:
                lost.append(path)
        elif _NATIVE.search(name):
            libraries.append(f"{parent}/{name}")
            if files.size(libraries[-1]) < (int(size) if size.isdecimal() else 0):
                lost.append(path)
    if rows and not lost:
        cache.keep(question, True, [record, *listings, *libraries], asked_at)
    return tuple(lost)


def _rows_of_code(record: str) -> list[list[str]]:
    """Headers and tests are most of the rows."""
    import csv

    lines = files.read(record).split("\n")
    code = [line for line in lines if ".pyc," not in line and "/include/" not in line and "/tests/" not in line]
    return [row for row in csv.reader(code) if len(row) == 3]


def incomplete(packages: Iterable[Package]) -> tuple[str, ...]:
    return tuple(package.name for package in packages if package.installer != "conda" and lost_files(package))


@lru_cache(maxsize=4)
def _import_errors(module: str, process: Process, _stamp: object) -> list[StepError]:
    return trial.run(Failure((module,), ()), "", process, trial.Setting())


def _is_for_want_of_a_file(error: StepError, module: str) -> bool:
    """The import can also fail because of another package."""
    return error.error in (CRASH, "SyntaxError") or bool(
        re.search(rf"'{module}[.']|DLL|{_NATIVE.pattern}", error.message)
    )


def read(package: Package, module: str, process: Process) -> Damage | None:
    """Files can be absent on purpose, as in a slimmed image, so only an import in a child says that they matter."""
    lost = lost_files(package)
    if not lost and package.metadata and files.size(os.path.join(package.metadata, "RECORD")) >= 0:
        return None
    if not package.metadata and not files.is_site(package.folder):
        return None  # a copy of the user's own, which no installer has made and we do not run
    if not os.path.isfile(os.path.join(package.folder, module, "__init__.py")):
        return Damage(package, lost)  # the import may even work, and give an empty module
    stamp = files.modified(package.folder), lost
    errors = [] if module in process.modules else _import_errors(module, process, stamp)
    for error in errors:
        if _is_for_want_of_a_file(error, module):
            return Damage(package, lost, last_line=error.message)
    return Damage(package, lost, stops_import=False) if lost else None
