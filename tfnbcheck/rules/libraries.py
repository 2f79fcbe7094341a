"""A CUDA library is absent, out of reach, or the wrong copy."""

from __future__ import annotations

import ntpath
import re
from typing import Iterator

from ..model.facts import Deadline, Facts, Library
from ..model.fixes import Fix
from ..model.messages import Lifetime
from ..model.requirements import declared
from ..model.versions import numbers
from ..probes import cuda
from .base import Evidence, Note, Rule
from .shared import awaits_gpu, cpu_machine, cuda_wheels, install, load, no_gpu, switch_kernel, why_it_fails

# A missing cudart alone is also what every machine without a GPU prints, so some phrases leave it out.
_LIBS = "libcublas|libcublasLt|libcufft|libcurand|libcusolver|libcusparse|libcudnn|libnvJitLink"
_NAMES = "cublas|cublasLt|cufft|curand|cusolver|cusparse|cudnn"
_STEMS, _DLLS = f"{{libcudart|libnvrtc|{_LIBS}}}", f"{{cudart|{_NAMES}}}"
_FILE = re.compile(r"\blib(?:cudart|cublas|cufft|curand|cusolver|cusparse|cudnn|nvJitLink)\w{0,40}\.so[.\d]{0,12}\d")
_DLL = re.compile(r"\b(?:cudart|cublas|cufft|curand|cusolver|cusparse|cudnn)\w{0,40}\.dll")


def _failing(facts: Facts) -> list[Library]:
    return [library for library in facts.libraries if library.needed and not library.ok]


def _is_old_cudnn(library: Library) -> bool:
    return library.defect is not None and library.defect.kind == "wrong version"


def _names(libraries: list[Library]) -> str:
    *others, last = (f"`{library.file}`" for library in libraries)
    return f"{', '.join(others)} and {last}" if others else last


def preload(facts: Facts) -> Iterator[Fix]:
    """Load the good copies by path, ahead of TensorFlow's own search. It is all of them or none."""
    failing = _failing(facts)
    spared = [library for library in failing if library.spare]
    if not spared or any(not library.spare for library in failing if not library.is_drivers):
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


def _provide(facts: Facts) -> Iterator[Fix]:
    yield from preload(facts)
    lacking = [library for library in _failing(facts) if not library.spare and not library.is_drivers]
    if not lacking or facts.install is None:
        return
    if any(library.name == "cudart" for library in lacking):
        wheels = cuda_wheels(facts)
    else:
        wheels = cuda_wheels(facts, *(cuda.LIBRARIES[library.name].wheel for library in lacking))
    if wheels:
        yield install("install-libraries", "Install NVIDIA's wheels", wheels, _deadline(facts, lacking))
    yield from (switch_kernel(other.executable) for other in facts.elsewhere if other.has_cuda)
    if not wheels:
        toolkit, cudnn = (".".join(version.split(".")[:2]) for version in (facts.install.cuda, facts.install.cudnn))
        yield Fix(
            "install-toolkit",
            f"Install CUDA {toolkit} and cuDNN {cudnn}",
            steps=f"{facts.release_name} loads the files of exactly this CUDA release; a newer or older toolkit has "
            "other file names. Install it from NVIDIA's archive (toolkits can stand side by side), or with conda.",
            commands=(f"conda install -c conda-forge cudatoolkit={toolkit} cudnn={cudnn}",),
        )


def _missing(facts: Facts) -> Note | None:
    absent = [library for library in _failing(facts) if library.path is None and not library.is_drivers]
    if not absent or not awaits_gpu(facts):
        return None
    if nowhere := [library for library in absent if not library.spare]:
        detail = f"It needs {_names(nowhere)}, which {'is' if len(nowhere) == 1 else 'are'} not installed."
        built = ".".join(facts.install.cuda.split(".")[:2]) if facts.install else ""
        if facts.toolkits and built not in facts.toolkits and not cuda_wheels(facts):
            detail += f" This release needs CUDA {built}, and what is installed is CUDA {' and '.join(facts.toolkits)}."
        if other := next((other for other in facts.elsewhere if other.has_cuda), None):
            detail += f" `{other.executable}` has CUDA libraries, but this kernel runs `{facts.process.executable}`."
    else:
        folder = ntpath.dirname(absent[0].spare or "")
        files = "The file is installed (" if len(absent) == 1 else "The files are installed (the first in "
        detail = f"It needs {_names(absent)}. {files}`{folder}`), but this release does not look there."
    return Note("broken", no_gpu(facts), detail)


def _files_named_in(text: str) -> Note | None:
    text = re.sub(r"LD_LIBRARY_PATH.*|/\S*/", "", text)
    files = ", ".join(f"`{name}`" for name in dict.fromkeys(_FILE.findall(text) + _DLL.findall(text)))
    if not files and "cudnnCreate" in text:
        files = "cuDNN (it has the function `cudnnCreate`)"
    if not files:
        return None
    needs = ""
    if runtime := re.search(r"cudart(?:\.so\.(\d+(?:\.\d)?)|64_(\d+)(\d)\.)", text):
        release = runtime[1] or f"{runtime[2]}.{runtime[3]}"
        needs = f" It needs CUDA {release.replace('11.0', '11')}."
    return Note(
        detail=f"It could not load {files}, so it cannot use the GPU.{needs} The number in a file's name matters: "
        "another CUDA or cuDNN release does not stand in for it. On a machine with no NVIDIA card this does no harm."
    )


def _name_files(seen: Evidence, facts: Facts | None) -> Note | None:
    if seen.fatal:
        return _files_named_in(seen.text)
    has_gpu = facts.process.listed if facts else "Created" in seen.text and "Could not find cuda" in seen.text
    if has_gpu:
        return Note("harmless", "A CUDA library was not found at first", "The GPU was set up all the same.")
    return cpu_machine(seen, facts) or _files_named_in(seen.text)


def _shadowed(facts: Facts) -> Note | None:
    wrong = [one for one in _failing(facts) if one.path and not one.is_drivers and not _is_old_cudnn(one)]
    if not wrong or not awaits_gpu(facts):
        return None
    first = wrong[0]
    other = f" A good copy is at `{first.spare}`." if first.spare else ""
    detail = f"The `{first.file}` that it finds first, `{first.path}`, does not work: {why_it_fails(first)}.{other}"
    last_words = first.defect.message if first.defect and first.defect.kind == "crashes" else ""
    return Note("broken", no_gpu(facts), detail, blocks=True, evidence=last_words)


def _old_cudnn(facts: Facts) -> Note | None:
    cudnn = facts.library("cudnn")
    if cudnn is None or facts.install is None or not facts.has_card or not _is_old_cudnn(cudnn):
        return None
    torch, pinner = facts.packages.get("torch"), ""
    if torch and any(declared(torch, f"nvidia-cudnn-cu{major}") for major in (11, 12, 13)) and not cudnn.spare:
        pinner = f" PyTorch {torch.version} pinned it in this environment."
    elif cudnn.spare:
        pinner = f" A good copy is at `{cudnn.spare}`, and it must be loaded before any package loads the old one."
    return Note(
        "broken",
        f"{facts.release_name} needs cuDNN {facts.install.cudnn} or later, and gets {cudnn.version}",
        f"That copy is `{cudnn.path}`.{pinner} The GPU is listed, but convolutions and XLA then fail.",
    )


def _cudnn_versions(seen: Evidence, _: Facts | None) -> Note | None:
    found = re.search(r"library:([\d.]{1,12}).{0,60}?compiledwith:?(\d[\d.]{0,12}\d)", seen.flat)
    return Note(title=f"TensorFlow needs cuDNN {found[2]}, and got {found[1]}") if found else None


def _lacks_zlib(facts: Facts) -> Library | None:
    cudnn, zlib = facts.library("cudnn"), facts.library("zlibwapi")
    return zlib if cudnn and zlib and not zlib.ok and numbers(cudnn.version) >= (8, 3) else None


def _no_zlib(facts: Facts) -> Note | None:
    zlib = _lacks_zlib(facts)
    if zlib is None:
        return None
    where = f"is installed (`{zlib.spare}`) but not on `PATH`" if zlib.spare else "is not installed, or is 32-bit"
    if any(one.name == "cudnn" and numbers(one.version) >= (8, 9, 4) for one in facts.libraries):
        return Note("degraded", "cuDNN may need zlibwapi.dll", f"It {where}. Late 8.9 builds do without.", quiet=True)
    return Note("broken", detail=f"It {where}, so the first convolution will kill the kernel.")


def _reach_zlib(facts: Facts) -> Iterator[Fix]:
    zlib = _lacks_zlib(facts)
    if zlib and zlib.spare:  # the process would be dead if cuDNN had asked for it
        yield Fix("load-zlib", "Load zlibwapi.dll from the right place", load(facts, [zlib]))


_MISSING_SYMPTOMS = ("native-dll-load-failed", "op-library-missing", "gpu-memory-at-init")

RULES = (
    Rule(
        "zlib-missing",
        "cuDNN needs zlibwapi.dll",
        "On Windows, cuDNN 8.3 to 8.9 loads `zlibwapi.dll`, which it does not include, and ends the process at the "
        "first convolution if the file is missing or 32-bit.",
        "Put a 64-bit `zlibwapi.dll` in a folder on `PATH` (`conda install -c conda-forge zlib-wapi` has one), or use "
        "cuDNN 8.1, which does not need it. Then restart the kernel.",
        link="cudnn",
        lifetime=Lifetime.PROCESS,
        broken="""
            zlibwapi.dll
            Could not load library cudnn_cnn_{infer|train}64_8.dll. Error code {126|193}
        """,
        explains=("cuda-library-missing",),
        forecast=_no_zlib,
        remedy=_reach_zlib,
    ),
    Rule(
        "cuda-library-conflict",
        "The wrong copy of a CUDA library was loaded",
        "Parts of two CUDA or cuDNN installations got mixed. `LD_LIBRARY_PATH`, `PATH` and packages imported earlier "
        "all come before the copy that TensorFlow was installed with.",
        "Find the copy named in the message. Take its folder off `LD_LIBRARY_PATH` (on Windows, `PATH`) or uninstall "
        "it, so that one installation is left, and restart Jupyter.",
        link="libraries",
        lifetime=Lifetime.PROCESS,
        broken=f"""
            {_STEMS} ... .so ... : undefined symbol
            {_STEMS} ... not defined in file ... with link time reference
            {_STEMS} ... version ... not found (required by
            {_STEMS} ... {{invalid ELF header|file too short|wrong ELF class}}
            Could not load library cudnn ... .dll. Error code {{127|193}}
            {{CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH|CUDNN_STATUS_VERSION_MISMATCH}}
            Could not load symbol ... from {_DLLS}
        """,
        unless="{GLIBC|GLIBCXX|CXXABI|libcupti}",
        explains=("cuda-library-missing", "cudnn-version-mismatch", *_MISSING_SYMPTOMS),
        forecast=_shadowed,
        remedy=_provide,
    ),
    Rule(
        "cudnn-version-mismatch",
        "The cuDNN that was loaded does not fit this TensorFlow",
        "TensorFlow needs the major version of cuDNN that it was built with, and at least its minor version. The GPU "
        "is listed, but convolutions and XLA fail. Often PyTorch has pinned an older cuDNN in the same environment.",
        'Install the cuDNN that the message asks for. On Linux, `pip install "tensorflow[and-cuda]"` with your '
        "version does it; keep PyTorch in another environment, and older copies off `LD_LIBRARY_PATH`.",
        link="cudnn",
        lifetime=Lifetime.PROCESS,
        broken="""
            Loaded {runtime CuDNN library|cudnn library}
            but source was compiled {with|against}
            CuDNN library {needs to have matching major version|major and minor version needs to match}
            If using a binary install, upgrade your CuDNN library
            cuDNN version mismatch. Running with version
        """,
        symptoms="{DNN library is not found|DNN library initialization failed|No DNN in stream executor}",
        explains=("gpu-memory-at-init",),
        forecast=_old_cudnn,
        refine=_cudnn_versions,
        remedy=_provide,
    ),
    Rule(
        "cuda-library-missing",
        "TensorFlow cannot load a CUDA library that it needs",
        'So it cannot use the GPU. Recent releases do not say which library, and "Could not find cuda drivers" means '
        "the CUDA runtime, not the driver. `tfnbcheck check` on that machine names the file.",
        'On Linux from 2.14, run `pip install "tensorflow[and-cuda]"` with your version, then `%tfcheck fix` (in a '
        "script, `tfnbcheck.fix()`) before the import. Otherwise install the CUDA and cuDNN releases that "
        "https://www.tensorflow.org/install/source#gpu lists for your TensorFlow, and put their folders on "
        "`LD_LIBRARY_PATH` or `PATH` before Python starts.",
        link="libraries",
        blocks=True,
        lifetime=Lifetime.PROCESS,
        fatal=f"""
            {{Could not load library|Unable to load any of|Could not locate}} ... {{{_LIBS}}}
            {{Could not load library|Unable to load any of|Could not locate}} {_DLLS} ... .dll
            {{undefined symbol:|could not find|Cannot load symbol}} {{cudnnCreate|cublasCreate|cudnnGetVersion}}
            CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED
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
        remedy=_provide,
    ),
)
