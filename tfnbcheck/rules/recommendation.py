"""The newest stack that works on this machine, as requirements, reasons and one command. Cards name it too."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from ..frameworks.tensorflow.names import DISTRIBUTIONS
from ..model.facts import Facts
from ..model.fixes import Fix
from ..model.recommendation import Recommendation, quoted
from ..model.requirements import fits, name_in
from ..model.versions import numbers
from ..probes.cuda import CUDNN_WHEELS, has_cudnn_wheel
from . import reasons
from .packages import undeclared_limits
from .releases import (
    FIRST_CARD_OF_NEW_CUDNN,
    FIRST_WITH_CUDA_EXTRA,
    LINUX,
    NEW_CUDNN,
    OLD_CARDS_CUDNN,
    RELEASES,
    TESTED_CUDNN,
    Cuda,
    Pin,
)
from .stack import Stack, choose, fits_driver, has_old_card, known_cards, own_python, platform
from .wording import RUN_THEN_RESTART, dotted

_ROCM = "This environment has TensorFlow for AMD cards. Use the `tensorflow-rocm` that AMD lists for your ROCm release."
KEPT = {
    "pixi": "pixi manages this environment, and would undo a change that it did not make.",
    "poetry": "Poetry manages this environment, and would undo a change that it did not make.",
    "system": "This Python belongs to the system's package manager (PEP 668).",
    "read-only": "You do not have permission to write to this environment.",
}


def _cudnn(cuda: Cuda, facts: Facts) -> Pin:
    cards = [card for card, _ in known_cards(facts) if cuda.runs_on(card)]
    if cards and min(cards) >= FIRST_CARD_OF_NEW_CUDNN:
        return TESTED_CUDNN
    first = dotted(FIRST_CARD_OF_NEW_CUDNN)
    return Pin(
        OLD_CARDS_CUDNN,
        f"cuDNN must be older than {NEW_CUDNN}, because later releases have no code for cards below compute "
        f"capability {first}.",
    )


def framework_requirements(distribution: str, version: str, facts: Facts) -> list[str]:
    """For that release, with CUDA's wheels where they serve, and a cuDNN that runs on the cards."""
    if not (facts.has_card and has_cudnn_wheel(facts.versions) and distribution == "tensorflow"):
        return [f"{distribution}=={version}"]
    return with_cuda_wheels(version, facts)


def with_cuda_wheels(version: str, facts: Facts) -> list[str]:
    """TensorFlow with the extra that it has from 2.14. That takes the newest cuDNN, whichever cards this supports."""
    if numbers(version) < FIRST_WITH_CUDA_EXTRA:
        return [f"tensorflow=={version}"]
    cudnn = [OLD_CARDS_CUDNN] if has_old_card(facts) and numbers(version)[:2] > FIRST_WITH_CUDA_EXTRA else []
    return [f"tensorflow[and-cuda]=={version}", *cudnn]


def _pins(stack: Stack, facts: Facts) -> Iterator[Pin]:
    """TensorFlow comes first."""
    release, cuda = stack.release, stack.cuda
    if cuda:
        yield Pin(f"tensorflow{cuda.extra}=={release.version}")
        yield from map(Pin, cuda.wheels)
        if cuda.picks_cudnn:
            yield _cudnn(cuda, facts)
    elif facts.has_card and platform(facts) == LINUX:  # the other build would go on asking for CUDA
        yield Pin(f"tensorflow-cpu=={release.version}")
    else:  # other packages ask for this name, and would install it over `tensorflow-cpu`
        yield Pin(f"tensorflow=={release.version}")
    if release.metal:
        yield Pin(f"tensorflow-metal=={release.metal}")
    yield from release.pins
    if not release.limits_numpy:
        limit = undeclared_limits("numpy", release.series)[-1]
        why = f"NumPy must be older than {limit[1:]}, because {release.name} cannot be imported with a later one."
        yield Pin(f"numpy{limit}", why)


def _clash(stack: Stack, distribution: str, facts: Facts) -> str:
    """Why it cannot be installed here, or would damage files that another package owns."""
    if facts.keeper:
        return KEPT[facts.keeper]
    if facts.install and facts.install.package.installer == "conda":
        return "conda installed the TensorFlow of this environment, and pip must not replace it."
    others = [name for name in DISTRIBUTIONS if name != distribution]
    if stack.cuda:
        others += [name for major, name in CUDNN_WHEELS.items() if major != stack.cuda.version[0]]
    if not stack.release.metal:
        others.append("tensorflow-metal")
    for name in others:
        if name in facts.versions:
            return f"This environment has {name}, which cannot be installed together with {stack.release.name}."
    return ""


def _is_met(requirement: str, facts: Facts) -> bool:
    name = name_in(requirement)
    limits = requirement[len(name) :].rpartition("]")[2]
    return name in facts.versions and fits(facts.versions[name], limits)


def _is_installed(stack: Stack, requirements: tuple[str, ...], facts: Facts) -> bool:
    has_extra = not (stack.cuda and stack.cuda.extra) or all(one.path or one.spare for one in facts.cuda_libraries)
    return has_extra and all(_is_met(requirement, facts) for requirement in requirements)


def _install_command(requirements: tuple[str, ...], facts: Facts) -> str:
    """Without `--only-binary`, pip on an old system would try to compile the newest NumPy and h5py."""
    wanted = " ".join(f'"{requirement}"' for requirement in requirements)
    if "pip" in facts.versions:
        return f"%pip install --only-binary :all: {wanted}"
    # uv makes environments without pip. It comes with tfnbcheck, and need not be on PATH.
    return f"!{quoted(facts.process.executable)} -m uv pip install --only-binary :all: {wanted}"


def recommend(facts: Facts) -> Recommendation:
    this_python = ".".join(facts.process.python.split(".")[:2])
    if facts.install and facts.install.build == "rocm":
        return Recommendation(this_python, (_ROCM,))
    stack = choose(facts)
    if stack is None:
        return Recommendation(this_python, (reasons.for_nothing(facts),))
    pins = list(_pins(stack, facts))
    requirements = tuple(pin.requirement for pin in pins)
    is_this_python = stack.python == own_python(facts)
    is_installed = is_this_python and _is_installed(stack, requirements, facts)
    clash = _clash(stack, name_in(requirements[0]), facts) if is_this_python and not is_installed else ""
    needs_own_environment = bool(clash) or not is_this_python
    create = "%tfcheck recommend --create tf-{}.{}".format(*stack.release.series)
    return Recommendation(
        dotted(stack.python),
        tuple(filter(None, [*reasons.for_stack(stack, facts), *(pin.why for pin in pins), clash])),
        requirements,
        stack.release.name,
        uses_gpu=bool(stack.cuda or stack.release.metal),
        needs_own_environment=needs_own_environment,
        is_installed=is_installed,
        command=create if needs_own_environment else _install_command(requirements, facts),
    )


def as_fix(found: Recommendation) -> Fix:
    """For the user to carry out: moving TensorFlow is their choice."""
    if not found.requirements:
        return Fix("no-release", "No wheel runs on this machine", steps=" ".join(found.why))
    if found.needs_own_environment:
        title = f"Make an environment with {found.name} and Python {found.python}"
        steps = (
            "Run this. Then use the new environment's Python, or choose it in Jupyter under Kernel > Change Kernel. "
            "The current environment stays as it is."
        )
    else:
        title, steps = f"Install {found.name}", RUN_THEN_RESTART
    why = "`%tfcheck recommend` gives the reasons."
    return Fix("use-recommended", title, steps=f"{steps} {why}", commands=(found.command,))


class Advice(NamedTuple):
    sentence: str  # for the end of a card's detail
    fix: Fix


def working_release(facts: Facts) -> Advice | None:
    """For a card that says that this TensorFlow does not suit the GPU or the driver.

    None if that release is installed already, or if none can use the GPU with the driver as it is.
    """
    stack, found = choose(facts), recommend(facts)
    if stack is None or not found.uses_gpu or (stack.cuda and not fits_driver(stack.cuda, facts)):
        return None
    decisive = [one for one in found.requirements if one.startswith("tensorflow") or one == OLD_CARDS_CUDNN]
    if all(_is_met(requirement, facts) for requirement in decisive):
        return None
    cudnn = " with cuDNN 9.10" if OLD_CARDS_CUDNN in found.requirements else ""
    gpu = next((f"your {gpu.name}" for _, gpu in known_cards(facts)), "the GPU")
    driver = f" with driver {facts.driver.version}" if facts.driver.version else ""
    return Advice(f"{found.name}{cudnn} can use {gpu}{driver}.", as_fix(found))


def newest_for(card: tuple[int, int], cuda: int = 12) -> str:
    """The release's name, on Linux, for steps that know nothing of the machine. `cuda` is what the driver supports."""
    builds = ((release.name, release.cuda) for release in RELEASES)
    return next(name for name, build in builds if build and build.runs_on(card) and build.version <= (cuda,))
