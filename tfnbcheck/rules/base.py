"""What a rule is made of.

Phrases are written as TensorFlow prints them, one a line. Case, spaces, quotes, underscores and line breaks do not
count. `...` stands for any text, `{a|b}` for either, `^` for the start of the message, `$` for the end of a
name, and `*` marks a cut word. A harmless phrase that starts with `>` is a line of its own, printed with no header.
"""

from __future__ import annotations

import ntpath
from dataclasses import dataclass
from typing import Callable, Iterable, NamedTuple, Sequence

from ..model import Facts, Fix, Library, Severity, Stage, When


class Note(NamedTuple):
    """What a rule concludes. A field left empty is taken from the rule, or from the log."""

    severity: Severity | None = None
    title: str = ""
    detail: str = ""
    blocks: bool | None = None
    quiet: bool = False


class Sighting(NamedTuple):
    """The records that matched a rule."""

    text: str
    severity: Severity | None  # None if only clues matched

    @property
    def flat(self) -> str:
        """The text without white space, which wrapping can put anywhere."""
        return "".join(self.text.split())


@dataclass(frozen=True)
class Rule:
    id: str
    title: str
    detail: str
    steps: str  # what to do, when nothing is known of the machine
    link: str = "tensorflow"
    blocks: bool = False
    broken: str = ""
    degraded: str = ""
    symptoms: str = ""  # failures that point here only when the log shows no better cause
    clues: str = ""  # mean nothing alone; `refine` gets to read them
    unless: str = ""  # a record with one of these is not this rule's
    more: str = ""  # a regular expression for the further lines of its records
    explains: tuple[str, ...] = ()  # causes that are symptoms when they appear with this one
    forecast: Callable[[Facts], Note | None] | None = None
    refine: Callable[[Sighting, Facts | None], Note | None] | None = None
    remedy: Callable[[Facts], Iterable[Fix]] | None = None  # best first; nothing if nothing needs changing
    burns: bool = False  # once the failure has happened, only a new process can be mended


class Harmless(NamedTuple):
    id: str
    title: str
    why: str
    phrases: str
    more: str = ""  # a regular expression for the further lines of such a record
    excuses: str = ""  # one for those of its lines that look like errors when a log has them apart from it


def before(facts: Facts, deadline: Stage) -> When:
    return "now" if facts.process.stage < deadline else "restart"


def holds_memory(facts: Facts) -> bool:
    return any(holder.own for gpu in facts.driver.gpus for holder in gpu.holders)


def before_devices(facts: Facts) -> When:
    """`tf.test.is_gpu_available()` creates the devices too, and shows only as a listing unknown to Python."""
    unsure = facts.process.stage >= Stage.LISTED and (facts.process.listed is None or holds_memory(facts))
    return "restart" if unsure else before(facts, Stage.RUNNING)


def tensorflow(facts: Facts) -> str:
    return f"TensorFlow {facts.tensorflow.version}".strip() if facts.tensorflow else "TensorFlow"


def no_gpu(facts: Facts) -> str:
    return f"{tensorflow(facts)} will not use your {facts.gpu_name}"


def wants_cuda(facts: Facts) -> bool:
    """Whether there is a card, and a TensorFlow that could use it."""
    return facts.has_card and facts.tensorflow is not None and facts.tensorflow.build == "cuda"


def awaits_gpu(facts: Facts) -> bool:
    """Whether TensorFlow could use the card and has not listed it. Once it has, what it needed is bound for good."""
    return wants_cuda(facts) and not facts.process.listed


def cpu_machine(_: Sighting, facts: Facts | None) -> Note | None:
    """Complaints about the driver and CUDA are no fault where there is no card."""
    if facts is None or facts.has_card or (facts.tensorflow and facts.tensorflow.build == "rocm"):
        return None
    return Note("harmless", "No NVIDIA GPU found", "This machine has none, so TensorFlow runs on the CPU.")


def load(facts: Facts, title: str, when: When, libraries: Sequence[Library]) -> Fix:
    """Load each library by its path, the spare if there is one. Windows finds their own DLLs only through PATH."""
    paths = tuple(filter(None, (library.spare or library.path for library in libraries)))
    if facts.system.os != "windows":
        return Fix(title, when, preload=paths)
    folders = [ntpath.dirname(library.spare) for library in libraries if library.spare]
    path = ";".join([*dict.fromkeys(folders), facts.process.env.get("PATH", "")])
    renamed = ntpath.basename(paths[-1]).lower() != libraries[-1].file.lower()
    return Fix(title, when, preload=paths, rename=libraries[-1].file * renamed, env={"PATH": path})


def install(facts: Facts, title: str, requirements: Iterable[str], deadline: Stage = Stage.IMPORTED) -> Fix:
    return Fix(title, before(facts, deadline), "install", install=tuple(requirements))


def cuda_wheels(facts: Facts, *parts: str) -> list[str]:
    """The NVIDIA wheels that this TensorFlow needs: all, or those with one of `parts` in the name."""
    tf = facts.tensorflow
    if tf is None or facts.system.os != "linux":
        return []
    wheels = [
        line.partition(";")[0].translate(str.maketrans("", "", " ()"))
        for line in tf.package.requires
        if line.startswith("nvidia") and "and-cuda" in line.replace("_", "-")
    ]
    if not wheels and tf.files.get("cusolver") == "libcusolver.so.11" and tf.cuda.startswith("11."):
        # Releases from before the `and-cuda` extra load these sonames too.
        names = ("cuda-runtime", "cublas", "cufft", "curand", "cusparse", "cusolver", "cuda-cupti", "cuda-nvcc")
        wheels = [*(f"nvidia-{name}-cu11" for name in names), "nvidia-cudnn-cu11>=8.6,<9"]
    return [wheel for wheel in wheels if not parts or any(part in wheel.lower() for part in parts)]
