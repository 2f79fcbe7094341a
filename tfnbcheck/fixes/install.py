"""Installing packages into this interpreter with its own installer, holding TensorFlow's version."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import re
import shlex
import shutil
from collections import deque
from typing import Callable, Iterator

from ..model import Facts, Fix
from ..probes import packages
from ..probes.trial import Trial, environment, spawn
from ..rules.packages import declared, fits

PREVIEW_LIMIT = 600.0  # seconds: pip may have to download a wheel to learn what it needs
_OFFLINE = re.compile(
    r"NewConnectionError|Failed to establish|Name or service not known|name resolution|Network is unreachable"
    r"|Connection refused|ProxyError|dns error|error sending request|CondaHTTPError|Could not resolve host",
    re.I,
)


class InstallError(OSError):
    """The message says what went wrong, in words for the user."""


def _conda(facts: Facts) -> str | None:
    """conda's own TensorFlow needs conda's libraries. One from pip needs wheels, even in a conda environment."""
    if not facts.tensorflow or facts.tensorflow.package.installer != "conda":
        return None
    env = facts.process.env
    found = [env.get("MAMBA_EXE"), env.get("CONDA_EXE"), *map(shutil.which, ("mamba", "micromamba", "conda"))]
    return next((path for path in found if path and os.path.isfile(path)), None)


def _for_conda(requirement: str, facts: Facts) -> str:
    wheel = re.match(r"nvidia-([\w-]+?)-cu(\d+)", requirement)
    if not wheel:
        return requirement.replace("tf_keras", "tf-keras").replace("==", "=")
    if wheel[1] == "cudnn":
        return f"cudnn={facts.tensorflow.cudnn.partition('.')[0]}" if facts.tensorflow else "cudnn"
    if wheel[2] == "11":
        return "cudatoolkit=11"
    names = {"cuda-runtime": "cuda-cudart", "cuda-nvcc": "cuda-nvcc-tools", "nccl": "nccl"}
    return names.get(wheel[1], wheel[1] if wheel[1].startswith("cuda-") else f"lib{wheel[1]}")


def command(facts: Facts, fix: Fix) -> list[str]:
    python, tf = facts.process.executable, facts.tensorflow
    held = [f"{tf.package.name}=={tf.version}"] if tf and tf.version else []
    if conda := _conda(facts):
        wanted = dict.fromkeys(_for_conda(requirement, facts) for requirement in fix.install)
        return [conda, "install", "--yes", "--prefix", facts.process.prefix, "-c", "conda-forge", *wanted, *held]
    if importlib.util.find_spec("pip"):
        return [python, "-m", "pip", "install", *fix.install, *held]
    if uv := facts.process.env.get("UV") or shutil.which("uv"):
        return [uv, "pip", "install", "--python", python, *fix.install, *held]
    raise InstallError(f"This environment has no pip, and uv is not on PATH. Install these: `{' '.join(fix.install)}`")


def _failure(output: str) -> InstallError:
    lines = [line for line in output.splitlines() if line.strip()]
    why = "The package index cannot be reached. Check the network or the proxy." if _OFFLINE.search(output) else ""
    return InstallError("\n".join([why or "The installer failed.", *lines[-8:]]))


def _changes(output: str, conda: bool) -> dict[str, str]:
    """The new version of each package, from a dry run of pip, uv or conda."""
    if conda:
        plan = json.JSONDecoder().raw_decode(output[output.index("{") :])[0]
        return {link["name"]: link["version"] for link in plan.get("actions", {}).get("LINK", ())}
    pip = [item.rsplit("-", 1) for line in re.findall(r"Would install (.*)", output) for item in line.split()]
    found = [*pip, *re.findall(r"(?m)^ \+ (\S+)==(\S+)", output)]
    return {re.sub(r"[_.]+", "-", name.lower()): version for name, version in found}


def _describe(changes: dict[str, str]) -> Iterator[str]:
    installed = packages.read(only=re.compile(""))
    for name, version in changes.items():
        yield f"  {name} {f'{installed[name].version} → ' if name in installed else ''}{version}"
    for name, version in changes.items():
        for other in installed.values():
            if other.name not in changes and (limits := declared(other, name)) and not fits(version, limits):
                yield f"Warning: {other.name} {other.version} needs `{name}{limits}`, and may stop working."


def preview(facts: Facts, fix: Fix) -> str:
    """The exact command, what it would change, and which other packages' pins that breaks."""
    line, conda = command(facts, fix), bool(_conda(facts))
    trial = Trial([*line, "--dry-run", *["--json"] * conda], environment(facts.process), PREVIEW_LIMIT)
    output = trial.output()
    if "no such option: --dry-run" in output:
        return f"`{shlex.join(line)}`\nThis pip is older than 22.2, and cannot tell beforehand what that would change."
    if trial.failure:
        raise _failure(output)
    changes = list(_describe(_changes(output, conda)))
    return "\n".join([f"`{shlex.join(line)}`", "would install:" if changes else "would change nothing.", *changes])


def run(facts: Facts, fix: Fix, progress: Callable[[str], None]) -> None:
    line = command(facts, fix)
    progress(f"$ {shlex.join(line)}")
    tail: deque[str] = deque(maxlen=60)
    with spawn(line, {**environment(facts.process), "PYTHONUNBUFFERED": "1"}) as installer:
        try:
            for output in installer.stdout or ():
                tail.append(output.decode("utf-8", "replace").rstrip())
                if not tail[-1].startswith("Requirement already satisfied"):
                    progress(tail[-1])
        except BaseException:
            installer.terminate()
            raise
    importlib.invalidate_caches()
    if installer.returncode:
        raise _failure("\n".join(tail))
