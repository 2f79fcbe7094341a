"""The data that flows between the layers. In prose fields, `backticks` mark code."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, Mapping

Severity = Literal["broken", "degraded", "harmless"]
Verdict = Literal["broken", "degraded", "unexplained", "ok"]
When = Literal["now", "restart", "manual"]
# process: touches this process only. choice: changes what the user may have chosen. install: changes packages.
Consent = Literal["process", "choice", "install"]

_BUILDS = ("", "-cpu", "-gpu", "-intel", "-macos", "-rocm", "-aarch64", "-cpu-aws")
DISTRIBUTIONS = tuple(name + build for name in ("tensorflow", "tf-nightly") for build in _BUILDS)
XLA_FOLDER_FLAG = re.compile(r"""--xla_gpu_cuda_data_dir=(?:"([^"]*)"|'([^']*)'|(\S*))""")


def numbers(version: str) -> tuple[int, ...]:
    """The leading numbers of a version: (2, 21, 0) for 2.21.0rc1, and () if it has none."""
    found = re.match(r"\d{1,9}(?:\.\d{1,9}){0,3}", version)
    return tuple(map(int, found[0].split("."))) if found else ()


class Stage(IntEnum):
    """How far TensorFlow has come in this process. Each step caches decisions that no fix can reach afterwards."""

    FRESH = 0
    IMPORTED = 1
    LISTED = 2
    RUNNING = 3


@dataclass(frozen=True)
class Record:
    """One message from a log."""

    text: str
    cell: int | None = None


@dataclass(frozen=True)
class System:
    os: Literal["linux", "windows", "macos"] = "linux"
    description: str = ""
    family: str = ""  # a Linux distribution's ID and ID_LIKE
    machine: str = "x86_64"
    avx: bool | None = None
    wsl: bool = False
    container: bool = False
    cards: int = 0  # NVIDIA display devices on the PCI bus, whether or not they have a driver


@dataclass(frozen=True)
class Process:
    executable: str = "python"
    prefix: str = ""
    python: str = ""
    stage: Stage = Stage.FRESH
    listed: int | None = None  # how many GPUs TensorFlow listed, if it has and that can be read
    cudart_missed: bool = False  # TensorFlow was imported without the CUDA runtime, which is final
    driver_touched: bool = False  # other code has loaded the driver, and may have started it
    watched: bool = False  # all that TensorFlow printed since its import was seen
    ended: bool = False  # the log at hand is that of an earlier process, which died
    remembered: tuple[str, ...] = ()  # causes whose fixes this kernel will apply as TensorFlow is imported
    modules: frozenset[str] = frozenset()  # top-level modules imported so far
    env: Mapping[str, str] = field(default_factory=dict)
    starting_env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    requires: tuple[str, ...] = ()
    installer: str = ""
    folder: str = ""  # the site-packages that it is in


@dataclass(frozen=True)
class Install:
    """The TensorFlow that `import tensorflow` gives, and what it was built for."""

    path: str
    package: Package
    build: Literal["cuda", "rocm", "cpu"] = "cuda"
    cuda: str = ""
    cudnn: str = ""
    capabilities: tuple[tuple[int, int], ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)  # "cusolver": "libcusolver.so.11"
    runtime: tuple[str, ...] = ()  # the Visual C++ DLLs that it needs

    @property
    def version(self) -> str:
        return self.package.version

    @property
    def release(self) -> tuple[int, ...]:
        return numbers(self.version)[:2]


@dataclass(frozen=True)
class Library:
    name: str
    file: str
    needed: bool = True  # for the GPU to be listed
    path: str | None = None  # the copy that the loader takes
    loaded: bool = False
    version: str = ""
    fault: str = ""  # why that copy will not do
    spare: str | None = None  # another installed copy, which passed a trial

    @property
    def ok(self) -> bool:
        return self.path is not None and not self.fault


@dataclass(frozen=True)
class Holder:
    """A process that holds GPU memory."""

    pid: int
    memory: int | None = None
    name: str = ""
    own: bool = False


@dataclass(frozen=True)
class Gpu:
    """Memory is in bytes, power in watts. A figure that the driver does not give is None."""

    index: int
    name: str = "NVIDIA GPU"
    capability: tuple[int, int] | None = None
    memory_total: int | None = None
    memory_used: int | None = None
    load: int | None = None
    temperature: int | None = None
    power: float | None = None
    power_limit: float | None = None
    holders: tuple[Holder, ...] = ()


@dataclass(frozen=True)
class Driver:
    version: str = ""
    cuda: str = ""  # the newest CUDA that it supports
    init: int | None = None  # what cuInit returned; None if it was not reached
    nvml: int | None = None  # what nvmlInit returned
    hidden: bool = False  # cuInit fails only because of CUDA_VISIBLE_DEVICES
    failure: str = ""  # the driver hung or crashed
    module_version: str = ""
    gpus: tuple[Gpu, ...] = ()
    visible: tuple[Gpu, ...] = ()  # as CUDA sees them, after CUDA_VISIBLE_DEVICES


@dataclass(frozen=True)
class Toolkit:
    """A folder that holds XLA's tools."""

    root: str
    libdevice: str | None = None
    ptxas: str | None = None
    version: str = ""


@dataclass(frozen=True)
class Xla:
    libdevice: str | None = None
    ptxas: Toolkit | None = None  # the one that XLA takes
    spares: tuple[Toolkit, ...] = ()
    path_leads: bool = True  # a folder put first on PATH gets ahead of that ptxas


@dataclass(frozen=True)
class Interpreter:
    """Another Python environment on this machine that has TensorFlow."""

    executable: str
    tensorflow: str
    has_cuda: bool


@dataclass(frozen=True)
class Facts:
    system: System = System()
    process: Process = field(default_factory=Process)
    packages: Mapping[str, Package] = field(default_factory=dict)
    tensorflow: Install | None = None
    libraries: tuple[Library, ...] = ()  # in an order that is safe to load
    driver: Driver = Driver()
    xla: Xla | None = None  # None if there is no GPU to compile for
    elsewhere: tuple[Interpreter, ...] = ()
    toolkits: tuple[str, ...] = ()  # the versions of the CUDA toolkits that are installed
    impostor: str = ""  # a `tensorflow.py` that is imported in place of the package
    missing_runtime: tuple[str, ...] = ()

    def library(self, name: str) -> Library | None:
        return next((library for library in self.libraries if library.name == name), None)

    @property
    def has_card(self) -> bool:
        """Whether anything shows an NVIDIA GPU. A leftover driver that finds no device, or a stub, does not."""
        driver = self.driver
        speaks = driver.init not in (None, 34, 100) or driver.nvml == 18 or driver.hidden or driver.failure
        return bool(self.system.cards or driver.gpus or speaks)

    @property
    def gpu_name(self) -> str:
        gpus = self.driver.visible or self.driver.gpus
        return gpus[0].name if gpus else "NVIDIA GPU"


@dataclass(frozen=True)
class Fix:
    """What to change. Only `fixes` acts on it."""

    title: str
    when: When = "manual"
    consent: Consent = "process"
    preload: tuple[str, ...] = ()
    rename: str = ""  # load the last of those from a private copy with this name
    env: Mapping[str, str | None] = field(default_factory=dict)  # None removes the variable
    install: tuple[str, ...] = ()
    steps: str = ""
    commands: tuple[str, ...] = ()  # for the user to copy; never run

    def to_dict(self) -> dict[str, Any]:
        extras = {
            "preload": list(self.preload),
            "env": dict(self.env),
            "install": list(self.install),
            "steps": self.steps,
            "commands": list(self.commands),
        }
        return {"title": self.title, "when": self.when, **{key: value for key, value in extras.items() if value}}


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    title: str
    detail: str = ""
    evidence: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    link: str = ""  # the link of the chain from GPU to TensorFlow that it breaks
    blocks: bool = False  # TensorFlow lists no GPU because of it
    quiet: bool = False  # for the panel only: deliberate, or about a feature not yet used
    count: int = 0  # log records that it accounts for
    cells: tuple[int, ...] = ()
    covers: tuple[str, ...] = ()  # causes that are only symptoms of this one

    @property
    def automatic(self) -> Fix | None:
        """The fix that a button applies."""
        return next((fix for fix in self.fixes if fix.when != "manual"), None)

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "severity": self.severity,
            "title": self.title,
            "detail": self.detail,
            "evidence": list(self.evidence),
            "fixes": [fix.to_dict() for fix in self.fixes],
            "count": self.count,
            "cells": list(self.cells),
        }


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    gpu_usable: bool | None
    findings: tuple[Finding, ...] = ()  # root cause first
    unexplained: tuple[str, ...] = ()  # errors that no rule knows
    facts: Facts | None = field(default=None, repr=False)

    @property
    def problems(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity != "harmless")

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "verdict": self.verdict,
            "gpu_usable": self.gpu_usable,
            "findings": [finding.to_dict() for finding in self.findings],
            "unexplained": list(self.unexplained),
        }


@dataclass(frozen=True)
class Outcome:
    """What came of one fix. `fixed` is given only after a re-check."""

    cause: str
    status: Literal["fixed", "restart", "failed", "manual", "planned", "undone", "nothing"]
    message: str
    fix: Fix | None = None


@dataclass(frozen=True)
class Step:
    """One computation that `verify` ran."""

    name: str
    status: Literal["passed", "wrong", "failed", "not run"]
    detail: str = ""


@dataclass(frozen=True)
class Verification:
    device: str  # GPU, CPU, or "" if TensorFlow did not get that far
    steps: tuple[Step, ...]
    report: Report  # on the child's log


@dataclass(frozen=True)
class Crash:
    """How the previous kernel of a notebook ended."""

    cell: int | None  # None if it ended between cells
    first_line: str
    last_lines: tuple[str, ...]
    crashed: bool  # there is evidence of a crash; otherwise it was killed from outside
    report: Report
