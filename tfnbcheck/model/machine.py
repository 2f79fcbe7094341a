"""What the probes read of the system, its driver, its cards and their compilers."""

from __future__ import annotations

from enum import IntEnum
from typing import Literal, NamedTuple

from .frozen import Frozen

Container = Literal["docker", "podman", "apptainer", "kubernetes"]


class Ending(NamedTuple):
    """How a child process failed: it ran past a time limit, in seconds, or it ended with a status."""

    limit: float | None = None
    status: int = 0


class Job(NamedTuple):
    """What a scheduler has to do with this process."""

    scheduler: str
    grant: str = ""  # the variable which shows that the job was given a GPU
    is_login_node: bool = False  # it submits jobs, and this process is not in one


class System(Frozen):
    os: Literal["linux", "windows", "macos", "unknown"] = "linux"  # a saved log may not show it
    description: str = ""
    family: str = ""  # a Linux distribution's ID and ID_LIKE
    machine: str = "x86_64"
    base_version: tuple[int, ...] | None = None  # of glibc or macOS, as wheels name it; empty for another C library
    avx: bool | None = None
    wsl: bool = False
    container: Container | None = None
    cards: int = 0  # NVIDIA display devices on the PCI bus, whether or not they have a driver
    card_ids: tuple[int, ...] = ()  # their PCI device ids, where the bus shows them
    kernel: str = ""  # the release of Linux

    @property
    def has_foreign_pids(self) -> bool:
        """In a container or WSL, the process ids that NVML gives are the host's."""
        return bool(self.container) or self.wsl


class Holder(Frozen):
    """A process that holds GPU memory."""

    pid: int
    memory: int | None = None
    name: str = ""
    own: bool = False
    locks: bool = False  # the card is in exclusive mode, and this process keeps all others out
    load: int | None = None  # its own part of the card's, in per cent


class Gpu(Frozen):
    """Memory is in bytes, power in watts. A figure that the driver does not give is None."""

    index: int  # as nvidia-smi counts, if NVML knows the card
    name: str = "NVIDIA GPU"
    capability: tuple[int, int] | None = None
    memory_total: int | None = None
    memory_used: int | None = None  # without what the driver reserves, as in nvidia-smi
    load: int | None = None
    temperature: int | None = None
    power: float | None = None
    power_limit: float | None = None
    holders: tuple[Holder, ...] = ()
    memory_reserved: int = 0
    mode: Literal["default", "exclusive", "prohibited"] = "default"  # how many processes may compute: any, one, none
    mig_instances: int | None = None  # those that this process may see; None if MIG is off
    clock: float | None = None  # against its highest; read only while it is slowed
    slowed_by: tuple[str, ...] = ()  # `heat`, the power `supply`, or the power `cap` that every busy card meets

    @property
    def memory_free(self) -> int | None:
        if not self.memory_total or self.memory_used is None:
            return None
        return max(0, self.memory_total - self.memory_reserved - self.memory_used)


class CudaStatus(IntEnum):
    """What cuInit can return, from cuda.h."""

    SUCCESS = 0
    STUB_LIBRARY = 34
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    SYSTEM_NOT_READY = 802
    SYSTEM_DRIVER_MISMATCH = 803
    COMPAT_NOT_SUPPORTED_ON_DEVICE = 804


class NvmlStatus(IntEnum):
    """What nvmlInit can return, from nvml.h."""

    SUCCESS = 0
    DRIVER_NOT_LOADED = 9
    VERSION_MISMATCH = 18


class Driver(Frozen):
    version: str = ""
    cuda: str = ""  # the newest CUDA that it supports
    init: int | None = None  # what cuInit returned; None if it was not reached
    nvml: int | None = None  # what nvmlInit returned
    hidden: bool = False  # cuInit fails only because of CUDA_VISIBLE_DEVICES
    failure: Ending | None = None  # the driver hung or crashed
    module_version: str = ""
    gpus: tuple[Gpu, ...] = ()
    visible: tuple[Gpu, ...] = ()  # cards or MIG instances in CUDA's order, after CUDA_VISIBLE_DEVICES

    @property
    def is_slow(self) -> bool:
        """It gave no answer in time. That does not tell a slow driver from a stuck one."""
        return self.failure is not None and self.failure.limit is not None

    @property
    def is_mismatched(self) -> bool:
        return self.init in (CudaStatus.SYSTEM_DRIVER_MISMATCH, CudaStatus.COMPAT_NOT_SUPPORTED_ON_DEVICE)


class Toolkit(Frozen):
    """A folder that holds XLA's tools."""

    root: str
    libdevice: str | None = None
    ptxas: str | None = None
    version: str = ""


class Xla(Frozen):
    libdevice: str | None = None
    ptxas: Toolkit | None = None  # the one that XLA takes
    spares: tuple[Toolkit, ...] = ()
    path_leads: bool = True  # a folder put first on PATH gets ahead of that ptxas
    obeys_flag: bool = True  # the folder that XLA_FLAGS names counts
