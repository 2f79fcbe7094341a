"""Which of CUDA's libraries fail, and how to get good copies: load those that are installed, or install them."""

from __future__ import annotations

from typing import Iterator, Sequence

from ..model.facts import Deadline, Facts, Install, Library
from ..model.fixes import Fix
from ..probes import cuda
from . import wheels
from .shared import cuda_wheels, install, load, switch_kernel


def _failing(facts: Facts) -> list[Library]:
    return [library for library in facts.libraries if library.needed and not library.ok]


def preload(facts: Facts) -> Iterator[Fix]:
    """Load the good copies by path, ahead of TensorFlow's own search. It is done only if the GPU is then listed."""
    failing = _failing(facts)
    spared = [library for library in failing if library.spare]
    if not spared or any(one.fails_to_load and not one.spare for one in failing if not one.is_drivers):
        return
    # A spare's dependencies come before it, and only their paths find them.
    wanted = [library for library in facts.libraries[: facts.libraries.index(spared[-1]) + 1] if library.needed]
    wanted = [library for library in wanted if library.spare or not (library.loaded or library.is_drivers)]
    title = f"Load {spared[0].file}" if len(spared) == 1 else f"Load {len(spared)} libraries"
    yield Fix("load-libraries", f"{title} from the right place", load(facts, wanted), _deadline(facts, spared))


def _deadline(facts: Facts, libraries: list[Library]) -> Deadline:
    """The first copy that is loaded stays. cudart is bound by the import, and a listing that found no driver leaves
    no trace."""
    if facts.process.cudart_missed or any(library.loaded for library in libraries):
        return Deadline.PASSED
    return Deadline.IMPORT if any(library.name in ("cudart", "driver") for library in libraries) else Deadline.LISTING


def provide(facts: Facts, faulty: Sequence[Library]) -> Iterator[Fix]:
    """Good copies of these. One fix serves every library that can be mended in the same way."""
    preloads = list(preload(facts)) if all(library.spare for library in faulty) else []
    lacking = [one for one in _failing(facts) if not (one.spare or one.is_drivers or one.has_defect("replaced"))]
    if preloads:
        yield from preloads
    elif lacking and facts.install:
        yield from _install(facts, facts.install, lacking)


def _install(facts: Facts, build: Install, lacking: list[Library]) -> Iterator[Fix]:
    if any(library.name == "cudart" for library in lacking):
        requirements = cuda_wheels(facts)
    else:
        requirements = cuda_wheels(facts, *(cuda.LIBRARIES[library.name].wheel for library in lacking))
    deadline = _deadline(facts, lacking)
    if any(wheels.of_library(facts, library) for library in lacking):
        yield from wheels.install_again(facts, requirements, deadline)
    elif requirements:
        yield install("install-libraries", "Install NVIDIA's wheels", requirements, deadline)
    yield from (switch_kernel(other.executable) for other in facts.elsewhere if other.has_cuda)
    if not requirements:
        toolkit, version = (".".join(one.split(".")[:2]) for one in (build.cuda, build.cudnn))
        yield Fix(
            "install-toolkit",
            f"Install CUDA {toolkit} and cuDNN {version}",
            steps=f"{facts.release_name} needs exactly this release of CUDA, because other releases have other file "
            "names. Install it from NVIDIA's archive, or with the conda command below. You can keep other "
            "releases of CUDA installed.",
            commands=(f"%conda install -c conda-forge cudatoolkit={toolkit} cudnn={version}",),
        )


def absent(facts: Facts) -> list[Library]:
    return [library for library in _failing(facts) if library.path is None and not library.is_drivers]


def unloadable(facts: Facts) -> list[Library]:
    return [one for one in _failing(facts) if one.path and one.fails_to_load and not one.is_drivers]


def for_missing(facts: Facts) -> Iterator[Fix]:
    faulty = absent(facts) or [library for library in facts.libraries if library.has_defect("lacks parts")]
    if not faulty and wheels.lost_nccl(facts):
        return wheels.install_again(facts, (), Deadline.DEVICES)
    return provide(facts, faulty)


def for_wrong_copy(facts: Facts) -> Iterator[Fix]:
    faulty = unloadable(facts) or [one for one in facts.libraries if one.has_defect("bad part", "other CUDA")]
    if not faulty and any(library.has_defect("replaced") for library in facts.libraries):
        yield Fix("restart", "Restart the kernel", steps="A new process loads the files that are installed now.")
    elif not faulty and wheels.overwritten_nccl(facts):
        yield from wheels.install_again(facts, (), Deadline.DEVICES)
    else:
        yield from provide(facts, faulty)


def for_old_cudnn(facts: Facts) -> Iterator[Fix]:
    return provide(facts, [library for library in facts.libraries if library.has_defect("wrong version")])
