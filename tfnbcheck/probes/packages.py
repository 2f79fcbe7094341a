"""The installed distributions. importlib.metadata would take ten times as long."""

from __future__ import annotations

import json
import os
import re
import sys
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from typing import Iterable, Iterator, Mapping

from ..model import requirements
from ..model.facts import Package
from ..model.requirements import needs, normal_name
from . import cache, files

_FOLDER = re.compile(r"(?P<name>[\w.]+?)-(?P<version>\d[^-]*)(?:-py[\d.]+)?\.(?:dist|egg)-info$")
_KEPT_ANSWERS = 2000  # with more, most are about versions that are long gone, so the collection starts again


def _requires(metadata: str) -> tuple[str, ...]:
    """The description, which can be long, is not read."""
    with suppress(OSError), open(os.path.join(metadata, "METADATA"), encoding="utf-8", errors="replace") as file:
        headers = takewhile(lambda line: line != "\n", file)
        return tuple(line.partition(": ")[2].strip() for line in headers if line.startswith("Requires-Dist: "))
    return ()


def _is_leftover(metadata: str) -> bool:
    """An uninstall can leave the folder behind, with nothing in it that matters."""
    return metadata.endswith(".dist-info") and not os.path.isfile(os.path.join(metadata, "METADATA"))


class Installed(Mapping[str, Package]):
    """The distributions by name. Each one's files are read when it is first asked for. Used by one thread."""

    def __init__(self, folders: Iterable[str] | None = None) -> None:
        self.versions: dict[str, str] = {}
        self._metadata: dict[str, str] = {}
        self._packages: dict[str, Package] = {}
        for folder in map(os.path.abspath, files.import_folders() if folders is None else folders):
            names = sorted(name for name in files.names(folder) if name.endswith("-info"))
            for parts in filter(None, map(_FOLDER.match, names)):
                name, metadata = normal_name(parts["name"]), os.path.join(folder, parts[0])
                if name not in self.versions and not _is_leftover(metadata):  # the first on the path counts
                    self.versions[name], self._metadata[name] = parts["version"], metadata

    def __getitem__(self, name: str) -> Package:
        if name not in self._packages:
            metadata = self._metadata[name]
            installer, folder = files.read(metadata, "INSTALLER").strip(), os.path.dirname(metadata)
            self._packages[name] = Package(name, self.versions[name], _requires(metadata), installer, folder, metadata)
        return self._packages[name]

    def __contains__(self, name: object) -> bool:
        return name in self.versions

    def __iter__(self) -> Iterator[str]:
        return iter(self.versions)

    def __len__(self) -> int:
        return len(self.versions)

    def with_dependencies(self, names: Iterable[str]) -> dict[str, Package]:
        """Those of these that are installed, and all that they need."""
        found: dict[str, Package] = {}
        waiting = list(names)
        for name in waiting:
            if name in self and name not in found:
                found[name] = self[name]
                waiting += [requirement.name for requirement in needs(self[name])]
        return found

    def owners(self, modules: Iterable[str]) -> list[Package]:
        """The distributions that install these modules, in that order and each once."""
        found: dict[str, Package] = {}
        index: dict[str, str] = {}
        for name in self:
            for module in modules_of(self[name]):
                index.setdefault(module, name)
        for module in modules:
            parts = module.split(".")
            if owner := index.get(parts[0]) or index.get(".".join(parts[:2])):
                found.setdefault(owner, self[owner])
        return list(found.values())


def _packaging_question() -> object:
    """All that the answers of `packaging` depend on. Markers can ask about Python and about the system."""
    import packaging

    if sys.platform == "win32":
        system = sys.getwindowsversion()
    else:
        system = os.uname()
    return "packaging", packaging.__version__, cache.stamp([requirements.__file__]), sys.version, tuple(system)


def recall_requirements() -> None:
    """Take over what `packaging` has told earlier processes. Importing it takes a tenth of a whole check."""
    if kept := cache.recall(_packaging_question()):
        requirements.ANSWERS.update(kept.answer)


def keep_requirements() -> None:
    question, answers = _packaging_question(), requirements.ANSWERS.copy()
    kept = cache.recall(question)
    if not kept or answers != kept.answer:
        cache.keep(question, answers if len(answers) <= _KEPT_ANSWERS else {})


def source_of(package: Package) -> str:
    """An installer's argument for this very copy, or "" if it came from an index (PEP 610)."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        origin = json.loads(files.read(package.metadata, "direct_url.json"))
        address = origin["url"]
        if origin.get("dir_info", {}).get("editable"):
            return f"--editable={address}"
        if vcs := origin.get("vcs_info"):
            address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
        inside = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        return f"{package.name} @ {address}{inside}"
    return ""


def has_overwritten_code(package: Package) -> bool:
    """Another distribution has written the same files. A size that differs from the RECORD's shows it."""
    rows = re.findall(r"(?m)^(\w[^,]*\.py),[^,]*,(\d+)$", files.read(package.metadata, "RECORD"))
    return any(files.size(os.path.join(package.folder, path)) != int(size) for path, size in rows)


def modules_of(package: Package) -> tuple[str, ...]:
    """The top-level modules in its RECORD. Inside a namespace such as `google`, those one level down."""
    return _modules(package.metadata, files.modified(package.metadata)) if package.metadata else ()


@lru_cache(maxsize=1024)
def _modules(metadata: str, _modified: int) -> tuple[str, ...]:
    record = "\n" + files.read(metadata, "RECORD")
    tops = re.findall(r"\n(\w+)(?:/__init__\.py|\.py|\.[\w.-]*(?:so|pyd)),", record)
    inner = [] if tops else re.findall(r"\n(\w+/\w+)/__init__\.py,", record)
    return tuple(dict.fromkeys([*tops, *(path.replace("/", ".") for path in inner)]))
