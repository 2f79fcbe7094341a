"""The operating system and the hardware, as far as they show without a driver."""

from __future__ import annotations

import os
import re
import sys

from ..model.machine import Container, System
from ..model.versions import numbers
from . import files


def _glibc() -> tuple[int, ...]:
    try:
        return numbers((os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2])
    except (ValueError, OSError):  # musl
        return ()


def read() -> System:
    # On Python 3.8, `platform` runs `uname` through `subprocess`, which a fork in another thread can hang.
    if sys.platform == "win32":
        import platform

        machine = platform.machine().lower()
    else:
        machine = os.uname().machine.lower()
    machine = {"amd64": "x86_64"}.get(machine, machine)
    if sys.platform == "darwin":
        import platform

        version = platform.mac_ver()[0]
        return System("macos", f"macOS {version}", machine=machine, base_version=numbers(version) or None)
    if sys.platform == "win32":
        from .windows import has_avx, has_card

        avx = has_avx() if machine == "x86_64" else None
        return System("windows", f"Windows {platform.version()}", machine=machine, avx=avx, cards=int(has_card()))
    release = dict(re.findall(r'(?m)^(\w+)="?([^"\n]*)', files.read("/etc/os-release")))
    flags = re.search(r"(?m)^flags\s*:(.*)", files.read("/proc/cpuinfo", limit=8192))
    wsl = "microsoft" in os.uname().release.lower()
    card_ids = () if wsl else _card_ids("/sys/bus/pci/devices")
    return System(
        "linux",
        release.get("PRETTY_NAME", "Linux") + (" on WSL" if wsl else ""),
        f"{release.get('ID', '')} {release.get('ID_LIKE', '')}",
        machine,
        base_version=_glibc(),
        avx="avx" in flags[1].split() if flags and machine == "x86_64" else None,
        wsl=wsl,
        container=_container(),
        # WSL shows no real PCI devices, but passes in the Windows driver's files if there is an NVIDIA card.
        cards=int(os.path.exists("/usr/lib/wsl/lib/libcuda.so.1")) if wsl else len(card_ids),
        card_ids=card_ids,
        kernel=os.uname().release,
    )


def _container() -> Container | None:
    """An Apptainer image may have been made from Docker's, and Kubernetes starts its pods with the other runtimes."""
    if os.path.exists("/.singularity.d"):
        return "apptainer"
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return "kubernetes"
    if os.path.exists("/run/.containerenv"):
        return "podman"
    return "docker" if os.path.exists("/.dockerenv") else None


def _card_ids(bus: str) -> tuple[int, ...]:
    """0 stands for an id that cannot be read."""
    devices = [device for device in files.children(bus) if files.read(device, "vendor").startswith("0x10de")]
    cards = [device for device in devices if files.read(device, "class").startswith("0x03")]
    ids = [re.match(r"0x[0-9a-f]{4}", files.read(card, "device")) for card in cards]
    return tuple(int(found[0], 16) if found else 0 for found in ids)
