"""Installing packages into this interpreter with its own installer, holding TensorFlow's version."""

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
from typing import Callable, Iterator, Mapping

from ..model import Facts, Fix, Install, Package, numbers
from ..probes import files, packages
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


def _for_conda(requirement: str, tensorflow: Install) -> list[str]:
    wheel = re.match(r"nvidia-([\w-]+?)-cu(\d+)(.*)", requirement)
    if not wheel:
        return [requirement.replace("tf_keras", "tf-keras").replace("==", "=")]
    part, cuda = wheel[1], wheel[2]
    if part == "cudnn" and (built := numbers(tensorflow.cudnn)):
        return [f"cudnn>={tensorflow.cudnn},<{built[0] + 1}", f"cuda-version={cuda}"]
    if cuda == "11" and part != "cuda-nvcc":
        return ["cudatoolkit=11"]
    names = {"cuda-runtime": "cuda-cudart", "cuda-nvcc": "cuda-nvcc-tools", "nccl": "nccl", "cudnn": "cudnn"}
    name = names.get(part, part if part.startswith("cuda-") else f"lib{part}")
    return [name] if cuda == "11" else [name, f"cuda-version={cuda}"]


def _conda_hold(prefix: str, tensorflow: Install) -> list[str]:
    """TensorFlow's own build, or the solver may take the CPU build of that version; and its channel, if not default."""
    name, version = tensorflow.package.name, tensorflow.version
    records = glob.glob(os.path.join(glob.escape(prefix), "conda-meta", f"{name}-{version}-*.json"))
    if not records:
        return [f"{name}=={version}"]
    build = records[0].rpartition("-")[2][: -len(".json")]
    forge = re.search(r'"channel": "[^"]*conda-forge', files.read(records[0]))
    return [f"{name}={version}={build}", *(["-c", "conda-forge"] if forge else [])]


def command(facts: Facts, fix: Fix) -> list[str]:
    python, prefix, tf = facts.process.executable, facts.process.prefix, facts.tensorflow
    if tf and (conda := _conda(facts)):
        wanted = dict.fromkeys(spec for requirement in fix.install for spec in _for_conda(requirement, tf))
        return [conda, "install", "--yes", "--prefix", prefix, *wanted, *_conda_hold(prefix, tf)]
    held = [f"{tf.package.name}=={tf.version}"] if tf and tf.version else []
    if importlib.util.find_spec("pip"):
        return [python, "-m", "pip", "install", *fix.install, *held]
    if uv := facts.process.env.get("UV") or shutil.which("uv"):
        return [uv, "pip", "install", "--python", python, *fix.install, *held]
    raise InstallError(f"This environment has no pip, and uv is not on PATH. Install these: `{' '.join(fix.install)}`")


def _environment(facts: Facts) -> dict[str, str]:
    """ipykernel forces colour on every child, which would put escape codes in the lines that are read and shown."""
    env = {name: value for name, value in environment(facts.process).items() if "COLOR" not in name}
    return {**env, "NO_COLOR": "1", "PYTHONUNBUFFERED": "1"}


def _failure(output: str) -> InstallError:
    lines = [line for line in output.splitlines() if line.strip()]
    why = "The package index cannot be reached. Check the network or the proxy." if _OFFLINE.search(output) else ""
    return InstallError("\n".join([why or "The installer failed.", *lines[-8:]]))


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
    return {re.sub(r"[_.]+", "-", name.lower()): version for name, version in found}


def _installed() -> dict[str, Package]:
    return packages.read(only=re.compile(""))


def _broken_pins(changes: Mapping[str, str], installed: Mapping[str, Package]) -> Iterator[str]:
    for name, version in changes.items():
        for other in installed.values():
            if other.name not in changes and (limits := declared(other, name)) and not fits(version, limits):
                yield f"Warning: {other.name} {other.version} needs `{name}{limits}`, and may stop working."


def preview(facts: Facts, fix: Fix) -> str:
    """The exact command, what it would change, and which other packages' pins that breaks."""
    line, conda = command(facts, fix), bool(_conda(facts))
    trial = Trial([*line, "--dry-run", *["--json"] * conda], _environment(facts), PREVIEW_LIMIT)
    output = trial.output()
    if "no such option: --dry-run" in output:
        return f"`{shlex.join(line)}`\nThis pip is older than 22.2, and cannot tell beforehand what that would change."
    if trial.failure:
        raise _failure(output)
    changes, installed = _changes(output, conda), _installed()
    lines = [f"`{shlex.join(line)}`", "would install:" if changes else "would change nothing."]
    lines += [
        f"  {name} {f'{installed[name].version} → ' if name in installed else ''}{changes[name]}" for name in changes
    ]
    return "\n".join([*lines, *_broken_pins(changes, installed)])


def run(facts: Facts, fix: Fix, progress: Callable[[str], None]) -> list[str]:
    """Returns a warning for each pin of another package that the install broke."""
    line, before = command(facts, fix), _installed()
    progress(f"$ {shlex.join(line)}")
    tail: deque[str] = deque(maxlen=60)
    with spawn(line, _environment(facts)) as installer:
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
    changes = {name: package.version for name, package in _installed().items() if package != before.get(name)}
    return list(_broken_pins(changes, before))
