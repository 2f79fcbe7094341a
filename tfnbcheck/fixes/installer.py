"""Installing packages into this interpreter with its own installer, holding the framework's version."""

from __future__ import annotations

import glob
import importlib
import importlib.util
import json
import os
import re
import shlex
import shutil
from collections import deque
from contextlib import closing
from typing import Callable, Iterator, Mapping, Sequence

from ..model.facts import Facts, Install, Package
from ..model.versions import numbers
from ..probes import files, packages
from ..probes.child import Child, environment
from ..rules.requirements import declared, fits

PREVIEW_LIMIT = 600.0  # seconds: pip may have to download a wheel to learn what it needs
INSTALL_LIMIT = 3 * 3600.0  # NVIDIA's wheels are several GB
_OFFLINE = re.compile(
    r"NewConnectionError|Failed to establish|Name or service not known|name resolution|Network is unreachable"
    r"|Connection refused|ProxyError|dns error|error sending request|CondaHTTPError|Could not resolve host",
    re.I,
)


class InstallError(OSError):
    """The message says what went wrong, in words for the user."""

    def __init__(self, message: str, output: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.output = tuple(output)


def _conda(facts: Facts) -> str | None:
    """conda's own build needs conda's libraries. One from pip needs wheels, even in a conda environment."""
    if not facts.install or facts.install.package.installer != "conda":
        return None
    env = facts.process.env
    found = [env.get("MAMBA_EXE"), env.get("CONDA_EXE"), *map(shutil.which, ("mamba", "micromamba", "conda"))]
    return next((path for path in found if path and os.path.isfile(path)), None)


def _for_conda(requirement: str, install: Install) -> list[str]:
    wheel = re.match(r"nvidia-([\w-]+?)-cu(\d+)(.*)", requirement)
    if not wheel:
        return [requirement.replace("tf_keras", "tf-keras").replace("==", "=")]
    part, cuda = wheel[1], wheel[2]
    if part == "cudnn" and (built := numbers(install.cudnn)):
        return [f"cudnn>={install.cudnn},<{built[0] + 1}", f"cuda-version={cuda}"]
    if cuda == "11" and part != "cuda-nvcc":
        return ["cudatoolkit=11"]
    names = {"cuda-runtime": "cuda-cudart", "cuda-nvcc": "cuda-nvcc-tools", "nccl": "nccl", "cudnn": "cudnn"}
    name = names.get(part, part if part.startswith("cuda-") else f"lib{part}")
    return [name] if cuda == "11" else [name, f"cuda-version={cuda}"]


def _conda_hold(prefix: str, install: Install) -> list[str]:
    """This very build, or the solver may take the CPU build of that version; and its channel, if not the default."""
    name, version = install.package.name, install.version
    records = glob.glob(os.path.join(glob.escape(prefix), "conda-meta", f"{name}-{version}-*.json"))
    if not records:
        return [f"{name}=={version}"]
    build = records[0].rpartition("-")[2][: -len(".json")]
    forge = re.search(r'"channel": "[^"]*conda-forge', files.read(records[0]))
    held = f"{name}={version}={build}"
    return [held, "-c", "conda-forge"] if forge else [held]


def _command(facts: Facts, requirements: Sequence[str]) -> list[str]:
    python, prefix, install = facts.process.executable, facts.process.prefix, facts.install
    if install and (conda := _conda(facts)):
        wanted = dict.fromkeys(spec for requirement in requirements for spec in _for_conda(requirement, install))
        return [conda, "install", "--yes", "--prefix", prefix, *wanted, *_conda_hold(prefix, install)]
    held = [f"{install.package.name}=={install.version}"] if install and install.version else []
    if importlib.util.find_spec("pip"):
        return [python, "-m", "pip", "install", *requirements, *held]
    if uv := facts.process.env.get("UV") or shutil.which("uv"):
        return [uv, "pip", "install", "--python", python, *requirements, *held]
    raise InstallError(f"This environment has no pip, and uv is not on PATH. Install these: `{' '.join(requirements)}`")


def _environment(facts: Facts) -> dict[str, str]:
    """ipykernel forces colour on every child, which would put escape codes in the lines that are read and shown."""
    env = {name: value for name, value in environment(facts.process).items() if "COLOR" not in name}
    return {**env, "NO_COLOR": "1", "PYTHONUNBUFFERED": "1"}


def _failure(output: str) -> InstallError:
    last_lines = [line for line in output.splitlines() if line.strip()][-8:]
    if _OFFLINE.search(output):
        return InstallError("The package index cannot be reached. Check the network or the proxy.", last_lines)
    return InstallError("The installer failed.", last_lines)


def _changes(output: str, conda: bool) -> dict[str, str]:
    """The new version of each package, from a dry run of pip, uv or conda."""
    if conda:
        try:
            plan = json.JSONDecoder().raw_decode(output[output.index("{") :])[0]
        except ValueError:
            raise _failure(output) from None
        return {link["name"]: link["version"] for link in plan.get("actions", {}).get("LINK", ())}
    pip = re.findall(r"(\S+)-(\d[^-\s]*)(?!\S)", " ".join(re.findall(r"Would install (.*)", output)))
    found = [*pip, *re.findall(r"(?m)^ \+ (\S+)==(\S+)", output)]
    return {packages.normal_name(name): version for name, version in found}


def _installed() -> dict[str, Package]:
    return packages.read(packages.EVERY)


def _broken_pins(changes: Mapping[str, str], installed: Mapping[str, Package]) -> Iterator[str]:
    for name, version in changes.items():
        for other in installed.values():
            if other.name not in changes and (limits := declared(other, name)) and not fits(version, limits):
                yield f"Warning: {other.name} {other.version} needs `{name}{limits}`, and may stop working."


class Installer:
    """For one fix. `warnings` names each pin of another package that its install broke."""

    def __init__(self, facts: Facts, progress: Callable[[str], None]) -> None:
        self._facts, self._progress = facts, progress
        self.warnings: tuple[str, ...] = ()

    def preview(self, requirements: Sequence[str]) -> str:
        """The exact command, what it would change, and which other packages' pins that breaks."""
        command, is_conda = _command(self._facts, requirements), bool(_conda(self._facts))
        options = ["--dry-run", "--json"] if is_conda else ["--dry-run"]
        child = Child([*command, *options], _environment(self._facts), PREVIEW_LIMIT)
        output, shown = "\n".join(child.lines()), f"`{shlex.join(command)}`"
        if "no such option: --dry-run" in output:
            return f"{shown}\nThis pip is older than 22.2, and cannot tell beforehand what that would change."
        if child.failure:
            raise _failure(output)
        changes, installed = _changes(output, is_conda), _installed()
        lines = [shown, "would install:" if changes else "would change nothing."]
        for name, version in changes.items():
            lines.append(
                f"  {name} {installed[name].version} → {version}" if name in installed else f"  {name} {version}"
            )
        return "\n".join([*lines, *_broken_pins(changes, installed)])

    def run(self, requirements: Sequence[str]) -> None:
        command, before = _command(self._facts, requirements), _installed()
        self._progress(f"$ {shlex.join(command)}")
        child = Child(command, _environment(self._facts), INSTALL_LIMIT)
        tail: deque[str] = deque(maxlen=60)
        with closing(child):
            for line in child.lines():
                tail.append(line)
                if not line.startswith("Requirement already satisfied"):
                    self._progress(line)
        importlib.invalidate_caches()
        if child.failure:
            raise _failure("\n".join(tail))
        changes = {name: package.version for name, package in _installed().items() if package != before.get(name)}
        self.warnings = tuple(_broken_pins(changes, before))
