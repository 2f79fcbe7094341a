"""A CUDA library is absent, out of reach, or the wrong copy."""

from __future__ import annotations

import ntpath
import re

from ..model.facts import Facts, Library
from ..model.messages import Lifetime
from ..probes import cuda
from . import cudnn, wheels
from . import library_remedies as remedies
from .advice import libraries as advice
from .advice.memory import has_free_memory
from .base import Evidence, Note, Rule
from .shared import awaits_gpu, cpu_machine, cuda_wheels, no_gpu, why_it_fails
from .wording import FIX, NEW_TERMINAL, TESTED_BUILDS, in_backticks, listed, pip, sentences

# A missing cudart alone is also what every machine without a GPU prints, so some phrases leave it out.
_BESIDE_CUDART = [name for name, part in cuda.LIBRARIES.items() if part.needed and name != "cudart"]
_LIBS = "|".join(f"lib{name}" for name in _BESIDE_CUDART)
_NAMES = "|".join(name for name in _BESIDE_CUDART if name != "nvJitLink")  # no build for Windows has that one
_STEMS, _DLLS = f"{{libcudart|libnvrtc|{_LIBS}}}", f"{{cudart|{_NAMES}}}"
_FILE = rf"\b(?:libcudart|{_LIBS})\w{{0,40}}\.so[.\d]{{0,12}}\d"
_DLL = rf"\b(?:cudart|{_NAMES})\w{{0,40}}\.dll"


def _missing(facts: Facts) -> Note | None:
    absent = remedies.absent(facts)
    if not absent or not awaits_gpu(facts):
        return cudnn.lacks_parts(facts) or wheels.lost_nccl(facts)
    if nowhere := [library for library in absent if not library.spare]:
        return Note("broken", no_gpu(facts), _not_installed(facts, nowhere))
    folder = ntpath.dirname(absent[0].spare or "")
    files = "The file is installed (" if len(absent) == 1 else "The files are installed (the first in "
    names = in_backticks(library.file for library in absent)
    detail = f"It needs {names}. {files}`{folder}`), but this release does not look there."
    return Note("broken", no_gpu(facts), detail)


def _not_installed(facts: Facts, libraries: list[Library]) -> str:
    needs = f"It needs {in_backticks(one.file for one in libraries)}, which {'is' if len(libraries) == 1 else 'are'}"
    if spoilt := next(filter(None, (wheels.of_library(facts, library) for library in libraries)), None):
        return f"{needs} missing. {wheels.what_happened(spoilt)}"
    detail = f"{needs} not installed."
    built = ".".join(facts.install.cuda.split(".")[:2]) if facts.install else ""
    if facts.toolkits and built not in facts.toolkits and not cuda_wheels(facts):
        detail += f" This release needs CUDA {built}, but this machine has CUDA {listed(facts.toolkits)}."
    if other := next((other for other in facts.elsewhere if other.has_cuda), None):
        detail += (
            f" The environment of `{other.executable}` has CUDA libraries, but your code runs with "
            f"`{facts.process.executable}`."
        )
    return detail


def _files_named_in(seen: Evidence) -> Note | None:
    text = re.sub(r"LD_LIBRARY_PATH.*|/\S*/", "", seen.text)
    if names := dict.fromkeys(re.findall(_FILE, text) + re.findall(_DLL, text)):
        files = in_backticks(names)
    elif "cudnnCreate" in text:
        files = "cuDNN (the library that has the function `cudnnCreate`)"
    else:
        return None
    needs = ""
    if runtime := re.search(r"cudart(?:\.so\.(\d+(?:\.\d)?)|64_(\d+)(\d)\.)", text):
        release = runtime[1] or f"{runtime[2]}.{runtime[3]}"
        needs = f"It needs CUDA {release.replace('11.0', '11')}."
    detail = sentences(
        f"It could not load {files}, so it cannot use the GPU.",
        needs,
        "The number in the file's name must match: another release of CUDA or cuDNN cannot replace it.",
        "" if seen.fatal else "On a machine with no NVIDIA card, this message is normal.",
    )
    return Note(detail=detail)


def _stopped_for_another_reason(seen: Evidence) -> bool:
    """Every machine without a GPU prints this notice. An empty list of GPUs often leads to an IndexError."""
    is_only_the_notice = all("Could not find cuda drivers" in line for line in seen.text.splitlines())
    errors = " ".join(traceback.line for traceback in seen.context.tracebacks)
    return is_only_the_notice and bool(errors) and not re.search(r"(?i)gpu|cuda|IndexError|NoneType", errors)


def _name_files(seen: Evidence, facts: Facts | None) -> Note | None:
    if seen.fatal:
        return _files_named_in(seen)
    has_gpu = facts.process.listed if facts else "Created" in seen.text and "Could not find cuda" in seen.text
    if has_gpu:
        return Note("harmless", "A CUDA library was not found at first", "TensorFlow still set up the GPU.")
    if _stopped_for_another_reason(seen):
        return Note(
            "harmless", "No CUDA runtime found", "TensorFlow continued on the CPU, and then failed for another reason."
        )
    return cpu_machine(seen, facts) or _files_named_in(seen)


def _shadowed(facts: Facts) -> Note | None:
    wrong = remedies.unloadable(facts)
    if not wrong or not awaits_gpu(facts):
        return cudnn.wrong_copy(facts) or wheels.overwritten_nccl(facts)
    first = wrong[0]
    other = f" A good copy is at `{first.spare}`." if first.spare else ""
    detail = f"The `{first.file}` that it finds first, `{first.path}`, does not work: {why_it_fails(first)}.{other}"
    last_words = first.defect.message if first.defect and first.defect.kind == "crashes" else ""
    return Note("broken", no_gpu(facts), detail, blocks=True, evidence=last_words)


def _has_room(seen: Evidence, _: Facts | None) -> Note | None:
    """XLA says how much memory is free whenever cuDNN does not start."""
    return Note("broken", is_sure=True) if has_free_memory(seen) else None


_MISSING_SYMPTOMS = ("native-dll-load-failed", "op-library-missing", "gpu-memory-at-init")

RULES = (
    Rule(
        "cuda-library-conflict",
        "The wrong copy of a CUDA library was loaded",
        "Files of two CUDA or cuDNN installations are mixed. A copy on `LD_LIBRARY_PATH` or `PATH`, or one that "
        "another package has already loaded, is used before the copy that was installed with TensorFlow.",
        "Find the copy that the message names. Remove its folder from `LD_LIBRARY_PATH` (on Windows, `PATH`), or "
        f"uninstall it, so that only one installation is left. {NEW_TERMINAL}",
        link="libraries",
        lifetime=Lifetime.PROCESS,
        broken=f"""
            {_STEMS} ... .so ... : undefined symbol
            {_STEMS} ... not defined in file ... with link time reference
            {_STEMS} ... version ... not found (required by
            {_STEMS} ... {{invalid ELF header|file too short|wrong ELF class}}
            Could not load library cudnn ... .dll. Error code {{127|193}}
            {{CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH|CUDNN_STATUS_VERSION_MISMATCH}}
            cuDNN sublibrary version mismatch
            unknown cudnn status: 1002
            Could not load symbol ... from {_DLLS}
            Outdated {{CUDA|cuBLAS|cuFFT|cuSOLVER|cuSPARSE|cuPTI}} installation found
            Found {{CUDA|cuBLAS|cuFFT|cuSOLVER|cuSPARSE|cuPTI}} version ... but JAX was built against
            PyTorch was compiled against ... but found runtime version
            .so: undefined symbol: nccl*
        """,
        unless="{GLIBC|GLIBCXX|CXXABI|libcupti}",
        symptoms="""
            nvJitLink ... {ERROR|error} ... may need newer version of nvJitLink
            cuSolver internal error
            {gpublasCreate|gpusparseCreate}(&handle) failed
            INTERNAL: the requested functionality is not supported
        """,
        explains=("cuda-library-missing", "cudnn-version-mismatch", *_MISSING_SYMPTOMS),
        forecast=_shadowed,
        remedy=remedies.for_wrong_copy,
        advise=advice.conflict,
    ),
    Rule(
        "cudnn-version-mismatch",
        "The cuDNN that was loaded does not fit this TensorFlow",
        "TensorFlow needs the cuDNN that it was built with, or a later one with the same major version. The GPU is "
        "listed, but convolutions and XLA fail. Often PyTorch has pinned an older cuDNN in the same environment.",
        f"Install the cuDNN that the message asks for. On Linux, {pip('tensorflow[and-cuda]==VERSION')} does that, "
        "with your TensorFlow's version in place of VERSION. Keep PyTorch in another environment, and remove older "
        "copies of cuDNN from `LD_LIBRARY_PATH`.",
        link="cudnn",
        lifetime=Lifetime.PROCESS,
        broken="""
            Loaded {runtime CuDNN library|cudnn library}
            but source was compiled {with|against}
            CuDNN library {needs to have matching major version|major and minor version needs to match}
            If using a binary install, upgrade your CuDNN library
            cuDNN version mismatch. Running with version
            Outdated cuDNN installation found
            Found cuDNN version ... but JAX was built against
            cuDNN ... Please upgrade to 9.10.1 or above
        """,
        symptoms="""
            {DNN library is not found|DNN library initialization failed|No DNN in stream executor}
            Autotuner could not find any supported configs ... cudnn*
            RET_CHECK failure ... {dnn != nullptr|dnn_support != nullptr}
            Dnn is not supported
        """,
        clues="Memory usage: ... bytes free",
        explains=("gpu-memory-at-init",),
        forecast=cudnn.too_old,
        refine=_has_room,
        remedy=remedies.for_old_cudnn,
        advise=advice.cudnn,
    ),
    Rule(
        "cuda-library-missing",
        "TensorFlow cannot load a CUDA library that it needs",
        "Without that library, TensorFlow cannot use the GPU. Recent releases do not say which library it is, but "
        '`%tfcheck` on that machine names the file. The message "Could not find cuda drivers" is about the CUDA '
        "runtime library, not about the driver.",
        f"On Linux with TensorFlow 2.14 or later, run {pip('tensorflow[and-cuda]==VERSION')}, with your version in "
        f"place of VERSION. Then run {FIX} before TensorFlow is imported. Otherwise, install the releases of CUDA and "
        f"cuDNN that {TESTED_BUILDS} lists for your TensorFlow, and add their folders to `LD_LIBRARY_PATH` or `PATH` "
        "before Python starts.",
        link="libraries",
        blocks=True,
        lifetime=Lifetime.PROCESS,
        fatal=f"""
            {{Could not load library|Unable to load any of|Could not locate}} ... {{{_LIBS}}}
            {{Could not load library|Unable to load any of|Could not locate}} {_DLLS} ... .dll
            {{undefined symbol:|could not find|Cannot load symbol}} {{cudnnCreate|cublasCreate|cudnnGetVersion}}
            CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED
            unknown cudnn status: 1008
            Invalid handle. Cannot load symbol cudnn*
        """,
        broken=f"""
            Cannot dlopen some GPU libraries
            ^Skipping registering GPU devices
            {{Could not load dynamic library|Could not dlopen library|Couldn't open CUDA library}} {{{_LIBS}}}
            {{Could not load dynamic library|Couldn't open CUDA library|Could not find}} {{{_NAMES}}}64
            {{Could not load library|Unable to load any of|Could not locate}} ... {{libcudart|libnvrtc}}
            {{ImportError|OSError|NotFoundError|libraries}}: {_STEMS} ... cannot open shared object file
            ImportError: Could not find cudart64
            Library not loaded: @rpath/{_STEMS}
            Unable to load {{cuDNN|cuBLAS|cuFFT|cuRAND}} DSO
            Error loading CUDA libraries. GPU will not be used
            cudaGetErrorString symbol not found
            Download and install {{CUDA|cuDNN}} ... from this URL
            Note that installing cuDNN is a separate step from installing CUDA
            missing libraries mentioned above are installed properly if you would like to use GPU
            Cannot dlopen all CUDA libraries
            Failed call to cudaGetRuntimeVersion
            {{dlerror:|Error:}} {{{_NAMES}}}64 ... .dll not found
            Unable to load {{CUDA|cuDNN|cuBLAS|cuFFT|cuSOLVER|cuSPARSE}}. Is it installed
            The {{cuDNN|cuBLAS|cuFFT|cuSOLVER|cuSPARSE}} library was not found
        """,
        symptoms=f"""
            Could not find cuda drivers on your machine
            {{Could not load dynamic library|Could not dlopen library}} {{libcudart|cudart64}}
            {_STEMS} ... cannot open shared object file
        """,
        clues="Created {device|TensorFlow device} ... GPU",
        unless="Could not load dynamic library libnvinfer*",
        explains=("cudnn-version-mismatch", *_MISSING_SYMPTOMS),
        forecast=_missing,
        refine=_name_files,
        remedy=remedies.for_missing,
        advise=advice.missing,
    ),
)
