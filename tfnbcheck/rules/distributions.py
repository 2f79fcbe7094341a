"""How each Linux distribution installs the driver, for each generation of cards.

A wrong driver can cost a machine its display. So there is a command only where the distribution, the card and the
kernel are all known to suit it. Everyone else gets the page of whoever packages the driver.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from ..model.facts import Facts
from .releases import BLACKWELL

NVIDIA_GUIDE = "https://docs.nvidia.com/datacenter/tesla/driver-installation-guide/"
_PAGES = {  # by the ID in os-release. A derivative may package the driver in its own way
    "ubuntu": "https://ubuntu.com/server/docs/how-to/graphics/install-nvidia-drivers/",
    "debian": "https://wiki.debian.org/NvidiaGraphicsDrivers",
    "fedora": "https://rpmfusion.org/Howto/NVIDIA",
    "arch": "https://wiki.archlinux.org/title/NVIDIA",
    "amzn": "https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/install-nvidia-driver.html",
    "opensuse-leap": "https://en.opensuse.org/SDB:NVIDIA_drivers",
    "opensuse-tumbleweed": "https://en.opensuse.org/SDB:NVIDIA_drivers",
    **dict.fromkeys(("rhel", "rocky", "almalinux", "ol", "sles"), NVIDIA_GUIDE),
}


class Generation(IntEnum):
    """Cards that the same drivers support. Each is named for its oldest architecture, but Kepler for its newest."""

    KEPLER = 0
    MAXWELL = 1
    TURING = 2
    BLACKWELL = 3


class _Span(NamedTuple):
    first_capability: tuple[int, int]
    first_pci_id: int
    needs: str


_SPANS = {
    Generation.KEPLER: _Span((0, 0), 1, "No driver after 470 supports this card."),
    Generation.MAXWELL: _Span((5, 0), 0x1340, "This card needs driver 580 or older, and not the open kernel module."),
    Generation.TURING: _Span((7, 5), 0x1E00, ""),
    Generation.BLACKWELL: _Span(BLACKWELL, 0x2900, "This card needs driver 570 or later, with the open kernel module."),
}


class Advice(NamedTuple):
    steps: str
    commands: tuple[str, ...] = ()


def _generations(facts: Facts) -> set[Generation]:
    """From the driver if it answers, and otherwise from the PCI bus. Empty if neither tells."""
    capabilities = [gpu.capability for gpu in facts.driver.gpus if gpu.capability]
    if capabilities:
        return {max(name for name, span in _SPANS.items() if one >= span.first_capability) for one in capabilities}
    ids = facts.system.card_ids if all(facts.system.card_ids) else ()
    return {max(name for name, span in _SPANS.items() if one >= span.first_pci_id) for one in ids}


def has_last_driver(facts: Facts) -> bool:
    """Whether no driver for a later major version of CUDA supports any of the cards."""
    return _generations(facts) == {Generation.KEPLER}


def what_the_card_needs(facts: Facts) -> str:
    needs = [_SPANS[generation].needs for generation in sorted(_generations(facts))]
    if len(needs) > 1 and any(needs):
        return "These cards are of different generations, so check that the driver supports each of them."
    return "".join(needs)


def _name(facts: Facts) -> str:
    return next(iter(facts.system.family.split()), "")


def where_to_read(facts: Facts) -> str:
    """The address ends the text, with no full stop that could be copied with it."""
    if page := _PAGES.get(_name(facts)):
        return f"The instructions are at {page}"
    return f"Follow your distribution's own instructions. NVIDIA's are at {NVIDIA_GUIDE}"


def first_install(facts: Facts) -> Advice:
    """What is particular to this distribution, on a machine that has no driver yet."""
    name, generations = _name(facts), _generations(facts)
    is_current = bool(generations) and min(generations) >= Generation.TURING
    if facts.system.machine != "x86_64":  # a Jetson runs Ubuntu, and has a driver of its own
        return Advice("")
    if name == "ubuntu":
        return Advice("The command below chooses a driver that suits the card.", ("sudo ubuntu-drivers install",))
    if name == "debian":
        return Advice(
            "Debian has the driver in its `non-free` section, and needs the Linux kernel headers to build it."
        )
    if name == "fedora":
        steps = "Enable RPM Fusion first. After the install, wait until `modinfo -F version nvidia` prints a version."
        return Advice(steps, ("sudo dnf install akmod-nvidia xorg-x11-drv-nvidia-cuda",) if is_current else ())
    if name == "arch" and is_current and "-arch" in facts.system.kernel:  # the package is built for that kernel only
        return Advice(
            "The command below also upgrades the system, as Arch requires.", ("sudo pacman -Syu nvidia-open",)
        )
    return Advice("")
