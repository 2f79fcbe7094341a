"""Forecasts for the rules in `libraries`, of a cuDNN that lets the GPU be listed and fails at the first convolution."""

from __future__ import annotations

from ..model.facts import Defect, Facts, Install, Library
from ..model.requirements import declared
from ..model.versions import numbers
from ..probes.cuda import CUDNN_WHEELS
from . import wheels
from .base import Note
from .shared import driver_predates
from .wording import in_backticks

_LOAD_IT_FIRST = "and it must be loaded before any package loads the wrong one"


def _good_copy(cudnn: Library) -> str:
    if cudnn.spare == cudnn.path:
        return " The right parts are installed in its own folder, and they must be loaded first."
    return f" A good copy is at `{cudnn.spare}`, {_LOAD_IT_FIRST}." if cudnn.spare else ""


def _origin(cudnn: Library, facts: Facts) -> str:
    """Who has changed its files, and what mending them means for that package."""
    wheel = wheels.behind(facts, cudnn)
    if wheel is None or cudnn.spare:
        return ""
    return f" {wheels.what_happened(wheel)} {wheels.effect_on_others([wheel], facts.framework)}".rstrip()


def too_old(facts: Facts) -> Note | None:
    cudnn = facts.library("cudnn")
    if cudnn is None or facts.install is None or not facts.has_card or not cudnn.has_defect("wrong version"):
        return None
    torch, why = facts.packages.get("torch"), _good_copy(cudnn) or _origin(cudnn, facts)
    if not why and torch and any(declared(torch, wheel) for wheel in CUDNN_WHEELS.values()):
        why = f" PyTorch {torch.version} pinned that version in this environment."
    return Note(
        "broken",
        f"{facts.release_name} needs cuDNN {facts.install.cudnn} or later, and gets {cudnn.version}",
        f"That copy is `{cudnn.path}`.{why} The GPU is listed, but convolutions and XLA then fail.",
    )


def lacks_parts(facts: Facts) -> Note | None:
    cudnn = facts.library("cudnn")
    if cudnn is None or cudnn.defect is None or cudnn.defect.kind != "lacks parts":
        return None
    absent = cudnn.defect.files
    # Even a question about its version goes to the first part, and recent releases ask it as they list the GPUs.
    is_first = any(name in absent[0] for name in ("_graph", "_ops_infer"))
    is_for_recurrence = all("_adv" in file for file in absent)
    if is_first:
        effect = "The first call to cuDNN will crash Python."
    else:
        use = "a recurrent layer such as LSTM" if is_for_recurrence else "the first convolution"
        effect = f"The GPU is listed, but {use} fails, and can crash Python."
    detail = (
        f"cuDNN consists of several files, and `{cudnn.path}` will not find {in_backticks(absent)}. "
        f"{effect}{_good_copy(cudnn)}{_origin(cudnn, facts)}"
    )
    title = "A part of cuDNN is missing" if len(absent) == 1 else f"{len(absent)} parts of cuDNN are missing"
    return Note("degraded" if is_for_recurrence else "broken", title, detail, blocks=is_first, link="cudnn")


def _bad_part(cudnn: Library, defect: Defect, facts: Facts) -> Note:
    detail = (
        f"cuDNN consists of several files, which must all have the same version. `{cudnn.path}` loads "
        f"`{defect.files[0]}`, which does not work with the others. The GPU is listed, but the first convolution "
        f"fails, and can crash Python.{_good_copy(cudnn)}{_origin(cudnn, facts)}"
    )
    return Note("broken", "The parts of cuDNN do not fit together", detail, link="cudnn", evidence=defect.message)


def _other_cuda(cudnn: Library, build: Install, facts: Facts) -> Note:
    has, wants = numbers(cudnn.cuda)[0], numbers(build.cuda)[0]
    driver = facts.driver
    title = f"{facts.release_name} uses CUDA {wants}, and gets the cuDNN for CUDA {has}"
    first = next((gpu for gpu in driver.visible if gpu.capability and build.runs_on(gpu.capability)), None)
    if driver_predates(facts, cudnn.cuda):
        obstacle = f"Driver {driver.version} supports CUDA only up to {driver.cuda}"
    elif first and first.capability and not all(code.runs_on(first.capability) for code in cudnn.code):
        obstacle = f"That build has no code for your {first.name}"
    else:
        obstacle = ""
    if obstacle:
        effect = f"{obstacle}, so the GPU is listed, but convolutions and XLA fail."
    else:
        effect = f"That build also needs the other libraries of CUDA {has}. It may work, but this mix is not supported."
    wheel = None if cudnn.spare else wheels.behind(facts, cudnn)
    if wheel:
        detail = f"{wheels.what_happened(wheel)} {effect} {wheels.effect_on_others([wheel], facts.framework)}".rstrip()
    else:
        loaded = " Another package, such as PyTorch, may have loaded it." if cudnn.loaded else ""
        detail = f"That copy is `{cudnn.path}`.{loaded} {effect}{_good_copy(cudnn)}"
    return Note("broken" if obstacle else "degraded", title, detail, link="cudnn")


def wrong_copy(facts: Facts) -> Note | None:
    cudnn = facts.library("cudnn")
    if cudnn is None or cudnn.defect is None or facts.install is None:
        return None
    if cudnn.defect.kind == "bad part":
        return _bad_part(cudnn, cudnn.defect, facts)
    if cudnn.defect.kind == "other CUDA":
        return _other_cuda(cudnn, facts.install, facts)
    if cudnn.defect.kind == "replaced":
        detail = (
            f"This process still uses the old `{cudnn.file}`, and would load the other parts of cuDNN from the new "
            "files."
        )
        return Note("degraded", "cuDNN was installed again after it had been loaded", detail, link="cudnn")
    return None
