"""What the probes read from the machine and this process."""

from __future__ import annotations

import time
from dataclasses import field
from enum import Enum, IntEnum, auto
from typing import Literal, Mapping, NamedTuple

from .code import Capability, Code
from .empty import EMPTY
from .faults import Fault
from .frozen import Frozen
from .machine import CudaStatus, Driver, Gpu, Job, NvmlStatus, System, Xla
from .versions import numbers


class Stage(IntEnum):
    """How far the framework has come in this process. Each step caches decisions that no fix can reach afterwards."""

    FRESH = 0
    IMPORTED = 1
    LISTED = 2
    RUNNING = 3


class Deadline(Enum):
    """The moment after which a fix can no longer help this process."""

    NONE = auto()
    IMPORT = auto()
    FIRST_IMPORT = auto()  # of the framework or of any package that it is built from
    DRIVER_START = auto()  # the first cuInit, whoever calls it
    LISTING = auto()
    DEVICES = auto()  # they are created
    PROFILE = auto()  # the profiler's first start
    PASSED = auto()  # something that only this fix knows of has settled it already


Keeper = Literal["", "pixi", "poetry", "system", "read-only"]


class Process(Frozen):
    executable: str = "python"
    prefix: str = ""
    python: str = ""
    is_usual_build: bool = True  # 64-bit CPython with the GIL
    keeper: Keeper = ""  # who decides what this environment holds, if an install of ours must not
    stage: Stage = Stage.FRESH
    listed: int | None = None  # how many GPUs the framework listed, if it has and that can be read
    cudart_missed: bool = False  # the framework was imported without the CUDA runtime, which is final
    driver_touched: bool = False  # other code has loaded the driver, and may have started it
    watched: bool = False  # all that the framework printed since its import was seen
    ended: bool = False  # the log at hand is that of an earlier process, which died
    remembered: tuple[str, ...] = ()  # causes whose fixes this kernel will apply as the framework is imported
    modules: frozenset[str] = frozenset()  # those of the modules that matter which have been imported
    env: Mapping[str, str] = field(default_factory=dict, hash=False)
    starting_env: Mapping[str, str] = field(default_factory=dict, hash=False)


class Package(Frozen):
    name: str
    version: str
    requires: tuple[str, ...] = ()
    installer: str = ""
    folder: str = ""  # the site-packages that it is in
    metadata: str = ""  # its dist-info or egg-info folder


class Install(Frozen):
    """The copy of the framework that an import gives, and what it was built for."""

    path: str
    package: Package
    build: Literal["cuda", "rocm", "cpu", "other"] = "cuda"  # the last is for a TPU, or another maker's GPU
    cuda: str = ""
    cudnn: str = ""
    capabilities: tuple[tuple[int, int], ...] = ()  # as its build declares them
    files: Mapping[str, str] = field(default_factory=dict)  # "cusolver": "libcusolver.so.11", in the order opened
    opener: str | None = None  # the one of its own libraries that opens those
    needs_nvml: bool = False  # it lists no GPU unless NVML starts
    runtime: tuple[str, ...] = ()  # the Visual C++ DLLs that it needs
    kernels: str | None = None  # the one of its own libraries that holds its GPU code
    code: Code = field(default_factory=Code)  # read from that file, for the visible cards
    generated_code: Code = field(default_factory=Code)  # likewise, of the kernels that its own compiler has made
    needed: Mapping[str, bool] = field(default_factory=dict)  # for a listing, where that is not as CUDA's table has it
    from_wheels: tuple[str, ...] = ()  # the files that it loads by path from NVIDIA's wheels, ahead of any search
    own_folder: str = ""  # it loads all that are in this one likewise
    wheels: tuple[str, ...] = ()  # the requirements for those wheels, if another package than this one declares them
    misfits: tuple[Conflict, ...] = ()  # its parts that are absent, or of a version that it will not use

    @property
    def version(self) -> str:
        return self.package.version

    @property
    def release(self) -> tuple[int, ...]:
        return numbers(self.version)[:2]

    def runs_on(self, card: Capability) -> bool:
        """As far as its binary shows."""
        return self.code.runs_on(card) and self.generated_code.runs_on(card)


class Damage(Frozen):
    """The framework's files are not as an installer would have left them."""

    package: Package
    files: tuple[str, ...] = ()  # gone or cut short; none are known if the installer left no record
    stops_import: bool = True
    last_line: str = ""  # of the child process that tried the import


class Conflict(NamedTuple):
    """A package asks for another that is absent, or of another version."""

    asker: Package
    name: str
    limits: str
    found: str | None


class Setting(NamedTuple):
    """One of the framework's own variables that keeps it off the GPU, or does not do what it seems to."""

    name: str
    value: str
    effect: Literal[
        "keeps to the CPU",
        "refused",  # so the framework does without the GPU
        "doubled",  # refused, because the same is also set under the name in `accepted`
        "too large",
        "misread",  # as its opposite
        "too late",  # the framework had read it already
        "needed",  # it is not set, and the import fails without it
    ]
    meant: str | None = None  # the value that does what was wanted, if that can be told
    accepted: tuple[str, ...] = ()


class BackEnd(NamedTuple):
    """The framework that is asked of a library which can run on several."""

    name: str
    file: str = ""  # the settings file that names it, unless a variable does
    is_default: bool = False  # nobody has asked for it
    known: tuple[str, ...] = ()  # the names that the library accepts
    is_installed: bool = True
    installed: tuple[str, ...] = ()  # the frameworks that it could run on here
    settled: str | None = None  # the one that it took in this process, which is for good
    has_failed: bool = False  # its import did

    @property
    def is_unchecked(self) -> bool:
        """Whether it runs, or will run, on something that is none of our frameworks."""
        works = not self.has_failed if self.settled else self.is_installed
        return works and (self.settled or self.name) not in self.installed


class Replaced(NamedTuple):
    """A package that was installed in another version after this process had imported it."""

    package: Package
    imported: str


class Difference(NamedTuple):
    kind: Literal["package", "driver", "variable"]
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.name} {'none' if self.old is None else self.old} → {'none' if self.new is None else self.new}"


class Setup(NamedTuple):
    """What decides whether the framework works in an environment."""

    packages: Mapping[str, str] = EMPTY
    driver: str = ""
    variables: Mapping[str, str] = EMPTY
    worked_at: float = 0.0

    @property
    def day(self) -> str:
        when = time.localtime(self.worked_at)
        return f"{when.tm_mday} {time.strftime('%B %Y', when)}"

    def differences(self, later: Setup) -> list[Difference]:
        tables: list[tuple[Literal["package", "driver", "variable"], Mapping[str, str], Mapping[str, str]]] = [
            ("package", self.packages, later.packages),
            ("driver", {"driver": self.driver or "none"}, {"driver": later.driver or "none"}),
            ("variable", self.variables, later.variables),
        ]
        return [
            Difference(kind, name, old.get(name), new.get(name))
            for kind, old, new in tables
            for name in sorted({*old, *new})
            if old.get(name) != new.get(name)
        ]


class Defect(NamedTuple):
    """Why a copy of a library will not do."""

    kind: Literal[
        "does not load",
        "crashes",
        "does not start",
        # With the others the GPU is listed, and the library fails when it is used.
        "wrong version",
        "no code",  # for the card that is used first
        "other CUDA",  # it was built for another major version
        "lacks parts",
        "bad part",  # it does not load, or is of another version
        "replaced",  # on disk, since this process loaded it
    ]
    message: str = ""  # from the loader or the library
    files: tuple[str, ...] = ()  # the names of the parts that are absent, or the path of the bad one

    @property
    def stops_loading(self) -> bool:
        return self.kind in ("does not load", "crashes", "does not start")


class SpoiltWheel(NamedTuple):
    """One of NVIDIA's wheels that is listed as installed, and whose libraries are not there as it left them."""

    package: Package
    lost: tuple[str, ...] = ()  # the names of the files that are gone
    twin: Package | None = None  # the wheel for another CUDA that has written over its files
    users: tuple[Package, ...] = ()  # the packages that need that twin


class Library(Frozen):
    name: str
    file: str
    needed: bool = True  # for the GPU to be listed
    path: str | None = None  # the copy that the loader takes
    loaded: bool = False
    version: str = ""
    defect: Defect | None = None
    spare: str | None = None  # another installed copy, which worked in a child process
    spare_parts: tuple[str, ...] = ()  # these must be loaded before it, in this order
    cuda: str = ""  # the version that it says it was built for
    code: tuple[Code, ...] = ()  # one for each of its files that has to run on the card

    @property
    def ok(self) -> bool:
        return self.path is not None and self.defect is None

    @property
    def fails_to_load(self) -> bool:
        return self.defect.stops_loading if self.defect else self.path is None

    def has_defect(self, *kinds: str) -> bool:
        return self.defect is not None and self.defect.kind in kinds

    @property
    def is_drivers(self) -> bool:
        return self.name in ("driver", "nvml")


class Interpreter(Frozen):
    """Another Python environment on this machine that has the framework."""

    executable: str
    version: str  # of the framework
    has_cuda: bool


class Facts(Frozen):
    framework: str  # its name, as its makers write it
    system: System = field(default_factory=System)
    process: Process = field(default_factory=Process)
    packages: Mapping[str, Package] = field(default_factory=dict)  # those that bear on the framework
    versions: Mapping[str, str] = field(default_factory=dict)  # of every installed package
    conflicts: tuple[Conflict, ...] = ()
    incomplete: tuple[str, ...] = ()  # packages that it needs, and that lack files
    replaced: tuple[Replaced, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)  # those that belong to a `Setup`
    history: tuple[Setup, ...] = ()  # in which it has worked, the latest first
    install: Install | None = None
    damage: Damage | None = None
    libraries: tuple[Library, ...] = ()  # the driver's and CUDA's, in an order that is safe to load
    spoilt_wheels: tuple[SpoiltWheel, ...] = ()
    driver: Driver = field(default_factory=Driver)
    xla: Xla | None = None  # None if there is no GPU to compile for
    elsewhere: tuple[Interpreter, ...] = ()
    toolkits: tuple[str, ...] = ()  # the versions of the CUDA toolkits that are installed
    impostor: str = ""  # a file of the user's that is imported in place of the framework
    missing_runtime: tuple[str, ...] = ()
    settings: tuple[Setting, ...] = ()
    back_end: BackEnd | None = None  # None if no such library is installed
    job: Job | None = None
    is_in_use: bool = True  # this process has imported the framework, or has tried to
    faults: tuple[Fault, ...] = ()  # probes that failed. Then nothing may be concluded from what is absent here

    def library(self, name: str) -> Library | None:
        return next((library for library in self.libraries if library.name == name), None)

    @property
    def cuda_libraries(self) -> list[Library]:
        return [library for library in self.libraries if not library.is_drivers]

    @property
    def has_card(self) -> bool:
        """Whether anything shows an NVIDIA GPU. A leftover driver that finds no device, or a stub, does not."""
        driver = self.driver
        if self.system.cards or driver.gpus or driver.hidden or driver.failure:
            return True
        finds_nothing = driver.init in (None, CudaStatus.STUB_LIBRARY, CudaStatus.NO_DEVICE)
        return not finds_nothing or driver.nvml == NvmlStatus.VERSION_MISMATCH

    @property
    def gpu_name(self) -> str:
        gpus = self.driver.visible or self.driver.gpus or (Gpu(0),)
        return gpus[0].name

    @property
    def keeper(self) -> Keeper:
        """pixi and Poetry also leave their names on what they install."""
        installer = self.install.package.installer.lower() if self.install else ""
        return "pixi" if "pixi" in installer else "poetry" if installer.startswith("poetry") else self.process.keeper

    @property
    def release_name(self) -> str:
        """The framework's name, with its version if that is known."""
        return f"{self.framework} {self.install.version}".strip() if self.install else self.framework

    @property
    def setup(self) -> Setup:
        return Setup(self.versions, self.driver.version, self.variables)

    @property
    def last_good(self) -> Setup | None:
        """The latest set-up in which it worked, and that differs from this one."""
        return next((earlier for earlier in self.history if earlier.differences(self.setup)), None)

    @property
    def holds_gpu_memory(self) -> bool:
        return any(holder.own for gpu in self.driver.gpus for holder in gpu.holders)

    def has_passed(self, deadline: Deadline) -> bool:
        """Where that cannot be told, it has."""
        process = self.process
        has_listed = process.stage >= Stage.LISTED
        # A listing that Python does not know of may have created the devices too.
        may_have_devices = has_listed and (process.listed is None or self.holds_gpu_memory)
        return {
            Deadline.NONE: False,
            Deadline.IMPORT: process.stage >= Stage.IMPORTED,
            Deadline.FIRST_IMPORT: process.stage >= Stage.IMPORTED or bool(process.modules),
            Deadline.DRIVER_START: has_listed or process.driver_touched,
            Deadline.LISTING: has_listed,
            Deadline.DEVICES: may_have_devices or process.stage >= Stage.RUNNING,
            # A failed start of the profiler shows only in the log. Starting it also counts as a listing.
            Deadline.PROFILE: has_listed and not process.watched,
            Deadline.PASSED: True,
        }[deadline]
