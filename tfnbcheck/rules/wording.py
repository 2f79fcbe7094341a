"""How every rule writes a list, a version or a command, and the sentences that several of them share.

A command is written as a notebook takes it, and a restart is always "restart the kernel". The command line's view turns
both into a terminal's.
"""

from __future__ import annotations

from typing import Iterable, Sequence

from ..model.code import Code
from ..model.machine import Gpu

FIX = "`%tfcheck fix`"
RESTART = "Then restart the kernel."
RUN_THEN_RESTART = "Run this, then restart the kernel."
NEW_TERMINAL = "Then start Jupyter or your program again, from a new terminal."  # the loader reads its path only once
TESTED_BUILDS = "https://www.tensorflow.org/install/source#gpu"
PYTORCH_BUILDS = "https://pytorch.org/get-started/locally/"
KEEP_COMPILED = "CUDA_CACHE_MAXSIZE=4294967296"  # the largest that the driver takes


def sentences(*parts: str) -> str:
    """Empty ones are left out."""
    return " ".join(filter(None, parts))


def listed(names: Sequence[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def in_backticks(names: Iterable[str]) -> str:
    return listed([f"`{name}`" for name in names])


def dotted(version: Sequence[int]) -> str:
    return ".".join(map(str, version))


def has_capability(gpu: Gpu) -> str:
    return f"Your {gpu.name} has compute capability {dotted(gpu.capability or ())}"


def span_of(code: Code) -> str:
    return f"{dotted(code.oldest)} to {dotted(code.newest)}"


def lower_first(sentence: str) -> str:
    """For a sentence that continues another."""
    return sentence[:1].lower() + sentence[1:]


def env(name: str, value: str) -> str:
    """Only for a variable that still counts when it is set after Python has started."""
    return f"`%env {name}={value}`"


def pip_command(requirements: Iterable[str], *options: str) -> str:
    """For a fix's `commands`. A requirement is quoted unless it is only a name."""
    words = [one if one.replace("-", "").replace("_", "").isalnum() else f'"{one}"' for one in requirements]
    return " ".join(["%pip install", *options, *words])


def pip(*requirements: str, upgrade: bool = False, again: bool = False) -> str:
    """For a sentence."""
    options = []
    if upgrade:
        options.append("-U")
    if again:
        options.append("--force-reinstall")
    return f"`{pip_command(requirements, *options)}`"
