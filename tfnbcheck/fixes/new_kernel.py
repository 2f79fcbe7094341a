"""Builds a recommendation in an environment of its own, and registers it as a kernel. It is all made, or nothing."""

from __future__ import annotations

import os
import re
import shutil
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Callable, Sequence

from platformdirs import user_data_dir

from ..changes import describe_size
from ..model.facts import Facts
from ..model.fixes import Move
from ..model.recommendation import Checked, NewKernel, Recommendation
from ..probes.child import Child, environment, parse_step
from ..probes.packages import Installed
from ..views import redact, text
from . import installers, own_source, programs
from .programs import InstallError
from .resolver import Resolver

_NAME = re.compile(r"[a-z0-9](?:[a-z0-9._-]{0,62}[a-z0-9])?")
_WINDOWS_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\..*)?")
_OWN_KERNEL = "python3"  # ipykernel gives this one even where no folder has it
_TOOLS = ("ipykernel", "pip")  # pip, so that `%pip` works in the new kernel
_CHECK_WITH_FIXES = "import json, tfnbcheck; tfnbcheck.fix(); print(json.dumps(tfnbcheck.check().to_dict()))"
_LARGE = 50e6  # bytes. Smaller downloads are only counted
_STEP_LIMIT = 120.0  # seconds


class KernelNameError(ValueError):
    """The message says what is wrong with the name."""


def _places(name: str) -> tuple[Path, Path]:
    """Where the environment and the kernel's description go. Jupyter ignores case in a kernel's name."""
    from jupyter_core.paths import jupyter_data_dir, jupyter_path

    key = name.lower()
    if not name.isascii() or not _NAME.fullmatch(key) or _WINDOWS_DEVICE.fullmatch(key):
        raise KernelNameError(
            f"{name!r} cannot be a kernel's name. Use up to 64 letters, digits, dots, hyphens and underscores, with a "
            "letter or a digit at each end, such as tf-gpu."
        )
    kernels = [path.name.lower() for folder in jupyter_path("kernels") for path in Path(folder).glob("*")]
    if key in (_OWN_KERNEL, *kernels):
        raise KernelNameError(f"There is already a kernel called {name}. Choose another name.")
    folder = Path(user_data_dir("tfnbcheck", False), "environments", key)
    if os.path.lexists(folder):
        raise KernelNameError(f"`{folder}` exists already. Choose another name, or delete that folder.")
    return folder, Path(jupyter_data_dir(), "kernels", key)


def _claim(folder: Path, undo: ExitStack) -> None:
    """Fails if another process has made it meanwhile, so that only what is ours is ever removed."""
    for parent in reversed(folder.parents):
        if not parent.exists():
            parent.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, parent)
    folder.mkdir()
    undo.callback(shutil.rmtree, folder, ignore_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _downloads(moves: Sequence[Move]) -> str:
    large = sorted((move for move in moves if (move.size or 0) >= _LARGE), key=lambda move: -(move.size or 0))
    sizes = [move.size for move in moves if move.size]
    total = f"Installing {len(moves)} packages. The download is at most {describe_size(sum(sizes))}"
    if len(sizes) < len(moves):
        total = f"Installing {len(moves)} packages. The package index does not give every size"
    return "\n".join([total + (":" if large else "."), *(f"  {one} ({describe_size(one.size or 0)})" for one in large)])


class _Builder:
    """Fills one new folder. `progress` gets what the user should see meanwhile."""

    def __init__(self, folder: Path, facts: Facts, progress: Callable[[str], None]) -> None:
        self._folder, self._progress, self._outside = folder, progress, facts
        self.python = str(folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python"))
        env = {name: value for name, value in facts.process.env.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
        self._facts = Facts(facts.framework, process=replace(facts.process, executable=self.python, env=env))

    def make_environment(self, version: str) -> None:
        here = self._outside.process
        if here.is_usual_build and here.python.startswith(f"{version}."):
            python = here.executable
        else:
            self._progress(f"Looking for Python {version}. If there is none, uv downloads it (about 30 MB).")
            python = f"cpython-{version}-{self._outside.system.os}-{self._outside.system.machine}"
        command = [programs.find_uv(self._facts), "venv", "--no-project", "--python", python, str(self._folder)]
        try:
            programs.run(command, self._facts, programs.RESOLVE_LIMIT)
        except InstallError as error:
            if python == here.executable:
                raise
            message = f"uv could not find or download Python {version}. Install it, put it on PATH, and try again."
            raise InstallError(message, error.output) from None

    def _install(self, *arguments: str) -> None:
        command = programs.uv(self._facts, "install", *arguments)
        programs.run(command, self._facts, programs.INSTALL_LIMIT, self._show_download)

    def _show_download(self, line: str) -> None:
        if line.strip().startswith("Downloaded"):
            self._progress(line)

    def install(self, requirements: Sequence[str]) -> list[str]:
        """Returns the pins of all that was installed."""
        resolver = Resolver(self._facts, Installed([]))
        self._progress("Choosing the versions…")
        moves = resolver.with_sizes(resolver.moves([*requirements, *_TOOLS], hold=False))
        self._progress(_downloads(moves))
        pins = installers.pins(moves)
        self._install("--no-deps", "--only-binary", ":all:", *pins)
        return pins

    def add_tfnbcheck(self, pins: Sequence[str]) -> bool:
        """The kernel is of use without it, so this may fail."""
        requirement = own_source.requirement()
        if requirement is None:
            return False
        self._progress("Installing tfnbcheck from the same source as this copy…")
        try:
            self._install(requirement, *pins)
        except InstallError as error:
            self._progress(redact.outside("\n".join([str(error), *error.output])))
            return False
        return True

    def _ask(self, *arguments: str) -> list[str]:
        """What the new Python prints, whatever its exit status. `-I` keeps the working folder off its path."""
        return list(Child([self.python, "-I", *arguments], environment(self._facts.process), _STEP_LIMIT).lines())

    def _problems(self, *arguments: str) -> tuple[str, ...] | None:
        for report in filter(None, map(parse_step, self._ask(*arguments))):
            if report["verdict"] == "ok":
                return ()
            return tuple(one["title"] for one in report["findings"] if one["severity"] != "harmless") or None
        return None

    def check(self, undo: ExitStack) -> Checked:
        """Fixes that touch only a process are remembered there, so that the kernel needs no click."""
        found = self._problems("-m", "tfnbcheck", "check", "--json")
        if not found:
            return Checked(found)
        undo.callback(self._ask, "-m", "tfnbcheck", "undo")
        self._ask("-m", "tfnbcheck", "fix", "--remember")
        left = self._problems("-c", _CHECK_WITH_FIXES)
        return Checked(left, () if left is None else tuple(title for title in found if title not in left))

    def describe_kernel(self, name: str, label: str) -> Path:
        """ipykernel writes the description, inside the environment."""
        options = ["--prefix", str(self._folder), "--name", name, "--display-name", label]
        programs.run([self.python, "-I", "-m", "ipykernel", "install", *options], self._facts, _STEP_LIMIT)
        return self._folder / "share" / "jupyter" / "kernels" / name


def create(name: str, wanted: Recommendation, facts: Facts, progress: Callable[[str], None]) -> NewKernel:
    """Raises KernelNameError before anything is made or downloaded, and OSError once all has been removed again."""
    folder, kernel = _places(name)
    if not wanted.requirements:
        raise InstallError(" ".join(wanted.why))
    progress(text.reasons(wanted) + "\n")
    with ExitStack() as undo:
        _claim(folder, undo)
        progress(f"Making the environment in {folder}")
        builder = _Builder(folder, facts, progress)
        builder.make_environment(wanted.python)
        has_tfnbcheck = builder.add_tfnbcheck(builder.install(wanted.requirements))
        checked = builder.check(undo) if has_tfnbcheck else None
        description = builder.describe_kernel(kernel.name, f"{name} ({wanted.name})")
        _claim(kernel, undo)
        shutil.copytree(description, kernel, dirs_exist_ok=True)
        undo.pop_all()
    return NewKernel(name, builder.python, (str(folder), str(kernel)), checked)
