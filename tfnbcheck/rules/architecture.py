"""The card is too old or too new for the GPU code in this build, or in one of its CUDA libraries."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from ..model.code import Capability, Code, Target
from ..model.facts import Deadline, Facts, Install, Library
from ..model.findings import Link
from ..model.fixes import Fix
from ..model.machine import Gpu
from ..model.messages import Lifetime
from .advice import driver as advice
from .base import Evidence, Note, Rule
from .library_remedies import provide
from .recommendation import Advice, working_release
from .releases import FIRST_FOR_BLACKWELL, OLD_CARDS_CUDNN, OLDEST_CARD
from .shared import cuda_wheels, install, no_gpu, wants_cuda
from .wording import (
    KEEP_COMPILED,
    RESTART,
    RUN_THEN_RESTART,
    TESTED_BUILDS,
    dotted,
    has_capability,
    pip_command,
    span_of,
)


def is_ignored(facts: Facts) -> bool:
    gpus = facts.driver.visible
    return bool(gpus) and all(gpu.capability is not None and gpu.capability < OLDEST_CARD for gpu in gpus)


def working_gpus(facts: Facts) -> list[Gpu]:
    """The visible GPUs, less an old display card that stands beside one which this build supports."""
    gpus, built = facts.driver.visible, facts.install.capabilities if facts.install else ()
    return [gpu for gpu in gpus if not gpu.capability or gpu.capability >= min(built, default=OLDEST_CARD)] or [*gpus]


def _works_anyway(seen: Evidence, facts: Facts | None) -> Note | None:
    lines = [line for line in seen.text.splitlines() if "Created" not in line]
    if facts and lines and all("cuDNN heuristics" in line for line in lines):  # the facts show what cuDNN supports
        return Note(
            "harmless", "cuDNN is trying other algorithms", "If none of them works, XLA prints another message."
        )
    if "Ignoring" in seen.text and "Created" in seen.text:
        return Note("harmless", "An old card is not used", "TensorFlow uses the other GPU.")
    return None


class _Gap(NamedTuple):
    """A card for which a binary has no compiled code."""

    gpu: Gpu
    card: Capability
    code: Code
    library: Library | None = None  # None for the framework's own kernels

    @property
    def fails(self) -> bool:
        """If not, the driver can compile the code for it."""
        return not self.code.runs_on(self.card)

    @property
    def is_old(self) -> bool:
        return self.card < self.code.newest


def _is_as_good_as_any(facts: Facts, gap: _Gap) -> bool:
    """Whether the card is only slow to start, as it would be with every other release."""
    return not gap.fails and facts.install is not None and facts.install.release >= FIRST_FOR_BLACKWELL


def _other_release(facts: Facts, gap: _Gap) -> Advice | None:
    return None if _is_as_good_as_any(facts, gap) else working_release(facts)


def _own_code(build: Install) -> Code:
    """Where the binary cannot be read, the build's own word is taken. Releases have PTX for their newest target."""
    if build.code.targets or not build.capabilities:
        return build.code
    return Code(frozenset([*map(Target, build.capabilities), Target(max(build.capabilities), is_ptx=True)]))


def _gaps(facts: Facts, build: Install) -> Iterator[_Gap]:
    """Card by card. Of those that only make it slow, one that can be closed comes first."""
    own = _own_code(build)
    for gpu in working_gpus(facts):
        card = gpu.capability
        if not card or card < OLDEST_CARD:
            continue
        if unfit := [code for code in (own, build.generated_code) if not code.runs_on(card)]:
            yield _Gap(gpu, card, unfit[0])
            continue
        in_own = [] if own.is_built_for(card) else [_Gap(gpu, card, own)]
        libraries = [one for one in facts.cuda_libraries if one.ok or one.has_defect("no code")]
        in_libraries = [
            _Gap(gpu, card, code, library)
            for library in reversed(libraries)  # cuDNN matters most
            for code in library.code
            if not code.is_built_for(card)
        ]
        if in_own and _other_release(facts, in_own[0]):
            yield from in_own + in_libraries
        else:
            yield from in_libraries + in_own


def _worst_gap(facts: Facts) -> _Gap | None:
    if not wants_cuda(facts) or facts.install is None:
        return None
    return min(_gaps(facts, facts.install), key=lambda gap: not gap.fails, default=None)


def _in_framework(gap: _Gap, facts: Facts) -> Note:
    gpu, release = gap.gpu, facts.release_name
    advice = _other_release(facts, gap)
    other = advice.sentence if advice else ""
    has = f"{has_capability(gpu)}, and this build has GPU code for {span_of(gap.code)}."
    if not gap.fails:
        detail = f"{has} The driver compiles that code for your card when it is first used, so the first run is slow."
        title = f"Your {gpu.name} is newer than {release}"
        if not _is_as_good_as_any(facts, gap):
            return Note("degraded", title, f"{detail} {other}".strip())
        # It will train, and there is nothing to do. So it stays in the panel until TensorFlow itself warns of it.
        return Note("harmless", title, detail, quiet=True)
    if gap.is_old:
        detail = f"{has} TensorFlow lists the card, but operations on it fail. Another driver will not help."
        return Note("broken", f"Your {gpu.name} is too old for {release}", f"{detail} {other}".strip())
    ptx = max((target for target in gap.code.targets if target.is_ptx), default=None)
    why = (
        f"Some of that code is written only for `{ptx}`" if ptx else "Some of that code comes without its source (PTX)"
    )
    detail = (
        f"{has} {why}, so no driver can compile it for a later card. TensorFlow lists the card, but simple operations "
        "fail."
    )
    return Note("broken", f"Your {gpu.name} is too new for {release}", f"{detail} {other}".strip())


def _in_library(gap: _Gap, library: Library, facts: Facts) -> Note:
    gpu, is_cudnn = gap.gpu, library.name == "cudnn"
    name = f"cuDNN {library.version}".strip() if is_cudnn else library.file
    link: Link = "cudnn" if is_cudnn else "libraries"
    has = f"{has_capability(gpu)}, and `{library.path}` has code for {span_of(gap.code)}."
    if not gap.fails:
        detail = (
            f"{has} The driver must compile that code for your card. This is slow, and the fastest versions of some "
            "operations cannot be used."
        )
        return Note("degraded", f"Your {gpu.name} is newer than {name}", detail, link=link)
    title = f"{name} has no code for your {gpu.name}"
    work = "convolutions" if is_cudnn else "the operations that use this library"
    if not library.has_defect("no code"):
        detail = f"{has} TensorFlow uses another card by default. On this one, {work} fail."
        return Note("degraded", title, detail, quiet=True, link=link)
    spare = f" The copy at `{library.spare}` has code for it." if library.spare else ""
    return Note(
        "broken",
        title,
        f"{has} TensorFlow lists the card, but {work} fail. Another driver will not help.{spare}",
        link=link,
    )


def _unsupported(facts: Facts) -> Note | None:
    if wants_cuda(facts) and is_ignored(facts):
        detail = f"{has_capability(facts.driver.visible[0])}, and TensorFlow ignores cards below {dotted(OLDEST_CARD)}."
        return Note("broken", no_gpu(facts), detail, blocks=True)
    gap = _worst_gap(facts)
    if gap is None:
        return None
    return _in_library(gap, gap.library, facts) if gap.library else _in_framework(gap, facts)


def _other_tensorflow(gap: _Gap, facts: Facts) -> Iterator[Fix]:
    if advice := _other_release(facts, gap):
        yield advice.fix
    elif not gap.fails:
        steps = (
            f"Run `%env {KEEP_COMPILED}` before TensorFlow is imported. The driver then keeps all the code that it "
            "has compiled."
        )
        yield Fix("keep-compiled", "Keep the compiled code", steps=steps)
    else:
        steps = f"Choose a release from {TESTED_BUILDS} or build TensorFlow from source for this card."
        yield Fix("other-tensorflow", "Use a TensorFlow that was built for this card", steps=steps)


def _other_library(gap: _Gap, library: Library, facts: Facts) -> Iterator[Fix]:
    wheels = cuda_wheels(facts)
    if library.has_defect("no code") and (library.spare or (wheels and gap.is_old)):
        yield from provide(facts, [library])
    elif not wheels:
        age = "an older" if gap.is_old else "a newer"
        steps = (
            f"Install {age} release of `{library.file}`, with the same method that installed this one. NVIDIA's "
            f"support matrix lists the cards that each release supports. {RESTART}"
        )
        yield Fix("other-library", "Install a release that supports this card", steps=steps)
    elif gap.is_old and library.name == "cudnn":
        deadline = Deadline.PASSED if library.loaded else Deadline.LISTING
        yield install(
            "install-libraries", "Install a cuDNN that supports older cards", cuda_wheels(facts, "cudnn"), deadline
        )
    elif not gap.is_old:
        # They move together, because a new cuSPARSE does not load with an old nvJitLink.
        command = pip_command(wheels, "--upgrade")
        steps = RUN_THEN_RESTART
        yield Fix("upgrade-libraries", "Upgrade NVIDIA's wheels", steps=steps, commands=(command,))


def _other_build(facts: Facts) -> Iterator[Fix]:
    gap = _worst_gap(facts)
    if gap and gap.library:
        yield from _other_library(gap, gap.library, facts)
    elif gap:
        yield from _other_tensorflow(gap, facts)


RULES = (
    Rule(
        "gpu-arch-unsupported",
        "This TensorFlow has no code for this GPU",
        "Each build of TensorFlow and of cuDNN supports only some generations of cards (a range of compute "
        "capabilities). An older card is ignored, or fails. For a newer card, the driver compiles the code when it is "
        "first used, which is slow and can fail. Updating the driver does not help.",
        "Run `%tfcheck` on that machine, which names the file that has no code for the card. An RTX 50 card needs "
        f"TensorFlow {dotted(FIRST_FOR_BLACKWELL)} or later. A GTX 10 card or a V100 needs `{OLD_CARDS_CUDNN}`. A GTX "
        "900 card needs TensorFlow 2.16 or earlier.",
        link="gpu",
        lifetime=Lifetime.PROCESS,
        broken="""
            The minimum required Cuda capability is
            Ignoring {visible|} gpu device ... with Cuda compute capability
            StreamExecutor cuda device ... is of insufficient compute capability
        """,
        fatal="""
            {CUDA_ERROR_INVALID_PTX|CUDA_ERROR_NO_BINARY_FOR_GPU|CUDA_ERROR_INVALID_IMAGE|CUDA_ERROR_INVALID_SOURCE}
            {no kernel image is available for execution|device kernel image is invalid|invalid device function}
            a PTX JIT compilation failed
            {CUDNN_STATUS_ARCH_MISMATCH|CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH|unknown cudnn status: 3007}
            CUBLAS_STATUS_ARCH_MISMATCH
            cudaErrorNoKernelImageForDevice
            PTX version ... does not support target sm
            cuSolver architecture mismatch
            Program with .target sm ... cannot be compiled to future architecture
            Triton support is only enabled for Ampere GPUs
            Unsupported algorithm on the current device(s)
            Unsupported conversion from bf16 to f16
        """,
        degraded="""
            TensorFlow was not built with CUDA kernel binaries compatible with compute capability
            Unknown compute capability ... Defaulting to telling LLVM
            is not a recognized processor for this target
            CUDA kernels will be jit-compiled from PTX
        """,
        symptoms="""
            failed with CUDA_ERROR_INVALID_HANDLE
            unknown cudnn status: 5003
            None of the algorithms provided by cuDNN heuristics worked
        """,
        unless="{torch|cupy|/pytorch/}",
        clues="Created {device|TensorFlow device} ... GPU",
        forecast=_unsupported,
        refine=_works_anyway,
        remedy=_other_build,
        advise=advice.architecture,
    ),
)
