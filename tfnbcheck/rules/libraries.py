"""A CUDA library is absent, out of reach, or the wrong copy."""

from __future__ import annotations

import ntpath
import re
from typing import Iterator

from ..model import Facts, Fix, Library, Stage, numbers
from .base import Note, Rule, Sighting, awaits_gpu, before, cpu_machine, cuda_wheels, install, load, no_gpu, tensorflow
from .packages import declared
from .startup import switch_kernel

_DRIVER = ("driver", "nvml")
# A missing cudart alone is also what every machine without a GPU prints, so some phrases leave it out.
_LIBS = "libcublas|libcublasLt|libcufft|libcurand|libcusolver|libcusparse|libcudnn|libnvJitLink"
_NAMES = "cublas|cublasLt|cufft|curand|cusolver|cusparse|cudnn"
_STEMS, _DLLS = f"{{libcudart|libnvrtc|{_LIBS}}}", f"{{cudart|{_NAMES}}}"
_FILE = re.compile(r"\blib(?:cudart|cublas|cufft|curand|cusolver|cusparse|cudnn|nvJitLink)\w{0,40}\.so[.\d]{0,12}\d")
_DLL = re.compile(r"\b(?:cudart|cublas|cufft|curand|cusolver|cusparse|cudnn)\w{0,40}\.dll")


def _failing(facts: Facts) -> list[Library]:
    return [library for library in facts.libraries if library.needed and not library.ok]


def _is_old_cudnn(library: Library) -> bool:
    return library.name == "cudnn" and bool(library.fault and library.version)


def _names(libraries: list[Library]) -> str:
    *others, last = (f"`{library.file}`" for library in libraries)
    return f"{', '.join(others)} and {last}" if others else last


def preload(facts: Facts) -> Iterator[Fix]:
    """Load the good copies by path, ahead of TensorFlow's own search. It is all of them or none."""
    failing = _failing(facts)
    spared = [library for library in failing if library.spare]
    if not spared or any(not library.spare for library in failing if library.name not in _DRIVER):
        return
    # A spare's dependencies come before it, and only their paths find them.
    wanted = [library for library in facts.libraries[: facts.libraries.index(spared[-1]) + 1] if library.needed]
    wanted = [library for library in wanted if library.spare or not (library.loaded or library.name in _DRIVER)]
    # cudart is bound by the import, and a listing that found no driver leaves no trace.
    early = any(library.name in ("cudart", "driver") for library in spared)
    lost = facts.process.cudart_missed or any(library.loaded for library in spared)
    when = "restart" if lost else before(facts, Stage.IMPORTED if early else Stage.LISTED)
    title = f"Load {spared[0].file}" if len(spared) == 1 else f"Load {len(spared)} libraries"
    yield load(facts, f"{title} from the right place", when, wanted)


def _provide(facts: Facts) -> Iterator[Fix]:
    yield from preload(facts)
    lacking = [library for library in _failing(facts) if not library.spare and library.name not in _DRIVER]
    if not lacking or facts.tensorflow is None:
        return
    parts = [{"cudart": "runtime", "cublasLt": "cublas"}.get(one.name, one.name.lower()) for one in lacking]
    if wheels := cuda_wheels(facts, *([] if "runtime" in parts else parts)):
        lost = facts.process.cudart_missed or any(library.loaded for library in lacking)
        yield install(facts, "Install NVIDIA's wheels", wheels, Stage.FRESH if lost else Stage.LISTED)
    yield from (switch_kernel(other.executable) for other in facts.elsewhere if other.has_cuda)
    if not wheels:
        cuda, cudnn = (".".join(version.split(".")[:2]) for version in (facts.tensorflow.cuda, facts.tensorflow.cudnn))
        yield Fix(
            f"Install CUDA {cuda} and cuDNN {cudnn}",
            steps=f"{tensorflow(facts)} loads the files of exactly this CUDA release; a newer or older toolkit has "
            "other file names. Install it from NVIDIA's archive (toolkits can stand side by side), or with conda.",
            commands=(f"conda install -c conda-forge cudatoolkit={cuda} cudnn={cudnn}",),
        )


def _missing(facts: Facts) -> Note | None:
    absent = [library for library in _failing(facts) if library.path is None and library.name not in _DRIVER]
    if not absent or not awaits_gpu(facts):
        return None
    if nowhere := [library for library in absent if not library.spare]:
        detail = f"It needs {_names(nowhere)}, which {'is' if len(nowhere) == 1 else 'are'} not installed."
        built = ".".join(facts.tensorflow.cuda.split(".")[:2]) if facts.tensorflow else ""
        if facts.toolkits and built not in facts.toolkits and not cuda_wheels(facts):
            detail += f" This release needs CUDA {built}, and what is installed is CUDA {' and '.join(facts.toolkits)}."
        if other := next((other for other in facts.elsewhere if other.has_cuda), None):
            detail += f" `{other.executable}` has CUDA libraries, but this kernel runs `{facts.process.executable}`."
    else:
        folder = ntpath.dirname(absent[0].spare or "")
        files = "The file is installed (" if len(absent) == 1 else "The files are installed (the first in "
        detail = f"It needs {_names(absent)}. {files}`{folder}`), but this release does not look there."
    return Note("broken", no_gpu(facts), detail)


def _name_files(seen: Sighting, facts: Facts | None) -> Note | None:
    if (facts and facts.process.listed) or (
        facts is None and "Created" in seen.text and "Could not find cuda" in seen.text
    ):
        return Note("harmless", "A CUDA library was not found at first", "The GPU was set up all the same.")
    text = re.sub(r"LD_LIBRARY_PATH.*|/\S*/", "", seen.text)
    files = ", ".join(f"`{name}`" for name in dict.fromkeys(_FILE.findall(text) + _DLL.findall(text)))
    if not files and "cudnnCreate" in text:
        files = "cuDNN (it has the function `cudnnCreate`)"
    runtime = re.search(r"cudart(?:\.so\.(\d+(?:\.\d)?)|64_(\d+)(\d)\.)", text)
    release = runtime and (runtime[1] or f"{runtime[2]}.{runtime[3]}").replace("11.0", "11")
    detail = (
        f"It could not load {files}, so it cannot use the GPU.{f' It needs CUDA {release}.' if release else ''} The "
        "number in a file's name matters: another CUDA or cuDNN release does not stand in for it. On a machine with "
        "no NVIDIA card this does no harm."
    )
    return cpu_machine(seen, facts) or (Note(detail=detail) if files else None)


def _shadowed(facts: Facts) -> Note | None:
    wrong = [one for one in _failing(facts) if one.path and one.name not in _DRIVER and not _is_old_cudnn(one)]
    if not wrong or not awaits_gpu(facts):
        return None
    first = wrong[0]
    other = f" A good copy is at `{first.spare}`." if first.spare else ""
    detail = f"The `{first.file}` that it finds first, `{first.path}`, does not work: {first.fault}.{other}"
    return Note("broken", no_gpu(facts), detail, blocks=True)


def _old_cudnn(facts: Facts) -> Note | None:
    cudnn = facts.library("cudnn")
    if cudnn is None or facts.tensorflow is None or not facts.has_card or not _is_old_cudnn(cudnn):
        return None
    torch, pinner = facts.packages.get("torch"), ""
    if torch and any(declared(torch, f"nvidia-cudnn-cu{major}") for major in (11, 12, 13)) and not cudnn.spare:
        pinner = f" PyTorch {torch.version} pinned it in this environment."
    elif cudnn.spare:
        pinner = f" A good copy is at `{cudnn.spare}`, and it must be loaded before any package loads the old one."
    return Note(
        "broken",
        f"{tensorflow(facts)} needs cuDNN {facts.tensorflow.cudnn} or later, and gets {cudnn.version}",
        f"That copy is `{cudnn.path}`.{pinner} The GPU is listed, but convolutions and XLA then fail.",
    )


def _cudnn_versions(seen: Sighting, _: Facts | None) -> Note | None:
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
        yield load(facts, "Load zlibwapi.dll from the right place", "now", [zlib])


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
        broken=f"""
            Cannot dlopen some GPU libraries
            ^Skipping registering GPU devices
            {{Could not load dynamic library|Could not dlopen library|Couldn't open CUDA library}} {{{_LIBS}}}
            {{Could not load dynamic library|Couldn't open CUDA library|Could not find}} {{{_NAMES}}}64
            {{Could not load library|Unable to load any of|Could not locate}} ... {_STEMS}
            {{Could not load library|Could not locate}} {_DLLS} ... .dll
            {{ImportError|OSError|NotFoundError|libraries}}: {_STEMS} ... cannot open shared object file
            ImportError: Could not find cudart64
            Library not loaded: @rpath/{_STEMS}
            Unable to load {{cuDNN|cuBLAS|cuFFT|cuRAND}} DSO
            {{undefined symbol:|could not find|Cannot load symbol}} {{cudnnCreate|cublasCreate|cudnnGetVersion}}
            Error loading CUDA libraries. GPU will not be used
            cudaGetErrorString symbol not found
            CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED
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
