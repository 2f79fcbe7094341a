"""Why a stack was chosen, or why there is none, in sentences for the user."""

from __future__ import annotations

from typing import Iterator

from ..model.facts import Facts
from .releases import (
    ARM_LINUX,
    BLACKWELL,
    CONDA_WITHOUT_AVX,
    FIRST_FOR_BLACKWELL,
    INTEL_MAC,
    LAST_ON_WINDOWS_GPUS,
    LAST_WITH_METAL,
    MAC,
    NEWEST,
    RELEASES,
    WINDOWS,
    Cuda,
    Release,
)
from .stack import Stack, fits_card, fits_driver, fits_system, known_cards, own_python, platform
from .wording import KEEP_COMPILED, dotted, has_capability

_CONTAINER = "Use a container with a newer Linux, or use another machine."
_NEWEST_CUDA = NEWEST.cuda or Cuda((), ())


def pythons(release: Release) -> str:
    return "Python {} to {}".format(*map(dotted, release.pythons))


def _base(facts: Facts) -> str:
    return "macOS" if facts.system.os == "macos" else "glibc"


def for_nothing(facts: Facts) -> str:
    system = facts.system
    oldest = [release.platforms[platform(facts)] for release in RELEASES if platform(facts) in release.platforms]
    if not oldest:
        return f"TensorFlow publishes no wheel for {system.description or system.os} on {system.machine}."
    if system.avx is False:
        advice = {
            "linux": "Otherwise use conda-forge's TensorFlow 2.17, which does not need them: `conda create -n tf "
            f"{CONDA_WITHOUT_AVX} ipykernel`.",
            "windows": "Otherwise use conda-forge's TensorFlow 2.17 inside WSL2, or another machine.",
        }.get(system.os, "")
        return (
            "This CPU has no AVX instructions, and every TensorFlow wheel since 1.6 crashes without them. In a "
            f"virtual machine, set the CPU type to `host`. {advice}"
        ).strip()
    if not system.base_version:
        return (
            "TensorFlow's wheels need the C library glibc, and this system has another one (Alpine Linux does, for "
            "example). Use an image that is based on Debian or Ubuntu."
        )
    advice = "Update macOS." if system.os == "macos" else _CONTAINER
    found = dotted(system.base_version)
    return f"TensorFlow needs {_base(facts)} {dotted(min(oldest))} or later, and this system has {found}. {advice}"


def _has(facts: Facts) -> str:
    _, newest = known_cards(facts)[0]
    return has_capability(newest)


def _card(stack: Stack, cuda: Cuda, facts: Facts) -> Iterator[str]:
    cards, name = known_cards(facts), stack.release.name
    if not cards:
        yield (
            "This machine has an NVIDIA card, but its model is not known, because no driver is working. This choice "
            f"suits cards with compute capability {dotted(cuda.oldest_card)} or higher, and driver "
            f"{cuda.first_driver} or later. Install or repair the driver first. When `nvidia-smi` works, run "
            "`%tfcheck recommend` again."
        )
    elif cards[0][0] < _NEWEST_CUDA.oldest_card and cuda.platform == _NEWEST_CUDA.platform:
        yield f"{_has(facts)}. {name} has code for it, and {NEWEST.name} needs {dotted(_NEWEST_CUDA.oldest_card)}."
    elif cards[0][0] >= BLACKWELL:
        yield (
            f"{_has(facts)}, which needs TensorFlow {dotted(FIRST_FOR_BLACKWELL)} or later. The driver compiles some "
            "of its code when it is first used, so the first run is slow. To keep the compiled code, run `%env "
            f"{KEEP_COMPILED}` before TensorFlow is imported."
        )
    else:
        yield f"{_has(facts)}, and {name} has code for it."
    for left_out in dict.fromkeys(gpu.name for card, gpu in cards if not cuda.runs_on(card)):
        yield f"Your {left_out} is too old for {name}. Hide it with `CUDA_VISIBLE_DEVICES`."


def _driver(stack: Stack, cuda: Cuda, facts: Facts) -> Iterator[str]:
    driver = f"Driver {facts.driver.version}" if facts.driver.version else "The driver"
    uses = f"CUDA {dotted(cuda.version)}, which {stack.release.name} uses"
    if not fits_driver(cuda, facts):
        yield f"{driver} is too old for {uses}. Update it to {cuda.first_driver} or later first."
    elif known_cards(facts):
        yield f"{driver} supports {uses}."
        if not fits_driver(_NEWEST_CUDA, facts) and fits_card(_NEWEST_CUDA, facts):
            yield f"{NEWEST.name} needs driver {_NEWEST_CUDA.first_driver} or later, which also supports your card."
    if facts.system.wsl:
        yield "WSL uses the driver of Windows. Never install one inside WSL."


def _wsl(facts: Facts) -> Iterator[str]:
    if all(_NEWEST_CUDA.runs_on(card) for card, _ in known_cards(facts)[:1]):
        yield (
            f"In WSL2, {NEWEST.name} can use your card. Run `wsl --install` in PowerShell. Then run `%tfcheck "
            "recommend` inside WSL2."
        )


def _unused_card(facts: Facts) -> Iterator[str]:
    builds = [release.cuda for release in RELEASES if release.cuda]
    oldest, cards = min(cuda.oldest_card for cuda in builds), known_cards(facts)
    if cards and cards[0][0] < oldest:
        yield f"{_has(facts)}, and every TensorFlow 2 ignores cards below {dotted(oldest)}. So it runs on the CPU."
    elif platform(facts) == ARM_LINUX:
        yield (
            "TensorFlow's wheels for Arm run only on the CPU. For your card, use NVIDIA's own build: its TensorFlow "
            "container, or on a Jetson the wheel for your JetPack."
        )
    elif platform(facts) == WINDOWS:
        yield (
            f"Without WSL2, only {LAST_ON_WINDOWS_GPUS.name} and older can use a GPU on Windows, and your card is too "
            "new for them."
        )
        yield from _wsl(facts)
    elif cards and facts.system.os == "linux":
        yield f"{_has(facts)}, and no release that runs on this system has code for it. {_CONTAINER}"


def _mac(stack: Stack, facts: Facts) -> Iterator[str]:
    last = LAST_WITH_METAL
    if platform(facts) == INTEL_MAC:
        yield (
            "TensorFlow 2.16 is the last release for Macs with an Intel processor, and it runs on the CPU. If this "
            "Mac has an Apple chip, TensorFlow will crash in this Python, which was built for Intel. In that case, "
            "install a Python for arm64, and run `%tfcheck recommend` with it."
        )
    elif stack.release.metal:
        yield (
            f"tensorflow-metal {last.metal} lets TensorFlow use the Mac's GPU. It does not work with any later "
            "TensorFlow."
        )
    else:
        yield (
            f"It runs on the CPU. The Mac's GPU needs {last.name} with tensorflow-metal {last.metal}, and "
            f"{pythons(last)}."
        )


def _device(stack: Stack, facts: Facts) -> Iterator[str]:
    if stack.cuda:
        yield from _card(stack, stack.cuda, facts)
        yield from _driver(stack, stack.cuda, facts)
        if stack.cuda.remark:
            yield stack.cuda.remark
        if stack.cuda.platform == WINDOWS:
            yield from _wsl(facts)
    elif platform(facts) in (MAC, INTEL_MAC):
        yield from _mac(stack, facts)
    elif facts.has_card:
        yield from _unused_card(facts)
    else:
        yield "No NVIDIA card was found, so TensorFlow runs on the CPU and needs no CUDA."


def _python(stack: Stack, facts: Facts) -> Iterator[str]:
    own, release = own_python(facts), stack.release
    if not facts.process.is_usual_build:
        yield (
            "TensorFlow has wheels only for the usual 64-bit CPython. It has none for a 32-bit Python, a "
            "free-threaded Python or PyPy."
        )
    elif own != stack.python:
        yield f"{release.name} needs {pythons(release)}, and this is Python {dotted(own)}."
    elif NEWEST.runs_with(own) or not fits_system(NEWEST, facts):
        yield f"{release.name} has a wheel for this Python, {dotted(own)}."
    else:
        yield f"{release.name} has a wheel for this Python, {dotted(own)}. {NEWEST.name} needs {pythons(NEWEST)}."


def for_stack(stack: Stack, facts: Facts) -> Iterator[str]:
    if facts.faults:
        yield (
            "Some facts about this machine could not be read, so this choice may be wrong. `%tfcheck report` says "
            "which."
        )
    yield from _device(stack, facts)
    if platform(facts) in NEWEST.platforms and not fits_system(NEWEST, facts):
        needed, found = dotted(NEWEST.platforms[platform(facts)]), dotted(facts.system.base_version or ())
        yield f"This system has {_base(facts)} {found}, and {NEWEST.name} needs {needed}."
    yield from _python(stack, facts)
