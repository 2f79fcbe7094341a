"""TensorFlow cannot be imported at all."""

from __future__ import annotations

from typing import Iterator

from ..model.facts import Facts
from ..model.fixes import Fix
from .advice import startup as advice
from .base import Evidence, Note, Rule, native_only
from .reasons import pythons
from .recommendation import as_fix, recommend
from .releases import CONDA_WITHOUT_AVX, LAST_CONDA_WITHOUT_AVX, NEWEST
from .shared import install, switch_kernel
from .wording import in_backticks


def _absent(facts: Facts) -> Note | None:
    if facts.install or facts.damage or facts.faults:
        return None
    if facts.impostor:
        return Note(
            "broken",
            "A file of yours hides TensorFlow",
            f"`import tensorflow` loads `{facts.impostor}` in place of TensorFlow.",
        )
    detail = f"This Python is `{facts.process.executable}`, and TensorFlow is not installed for it."
    if not facts.elsewhere:
        return Note("broken", "TensorFlow is not installed in this environment", detail)
    other = facts.elsewhere[0]
    return Note(
        "broken",
        "TensorFlow is installed, but for another Python",
        f"{detail} TensorFlow {other.version} is installed for `{other.executable}`. That is why the import can work "
        "in another place and fail here.",
    )


def _installed_since(_: Evidence, facts: Facts | None) -> Note | None:
    return Note("harmless", "TensorFlow is installed now", "The import will work.") if facts and facts.install else None


def _get_tensorflow(facts: Facts) -> Iterator[Fix]:
    if facts.impostor:
        yield Fix("rename-file", "Rename that file", steps="Give the file any other name, and restart the kernel.")
    elif facts.install is None:
        found = recommend(facts)
        if found.requirements and not found.needs_own_environment:
            yield install("install-tensorflow", f"Install {found.name} here", found.requirements)
        else:
            yield as_fix(found)
        yield from (switch_kernel(other.executable) for other in facts.elsewhere[:1])


def _no_avx(facts: Facts) -> Note | None:
    if facts.system.avx is not False or not facts.install:
        return None
    if facts.install.package.installer == "conda" and facts.install.release <= LAST_CONDA_WITHOUT_AVX:
        return None
    return Note("broken", f"Importing {facts.release_name} will crash Python: this CPU has no AVX")


def _has_avx(_: Evidence, facts: Facts | None) -> Note | None:
    if facts is None or not facts.system.avx:
        return None
    detail = "This CPU has AVX. So the code needs even newer instructions (AVX2 or AVX-512), or it is damaged."
    return Note(
        None if facts.process.ended else "harmless",
        "Compiled code used an instruction that this CPU does not have",
        detail,
    )


def _no_runtime(facts: Facts) -> Note | None:
    if not facts.missing_runtime:
        return None
    detail = f"It needs {in_backticks(facts.missing_runtime)} from the Microsoft Visual C++ runtime."
    return Note("broken", f"{facts.release_name} cannot be imported: the Visual C++ runtime is missing", detail)


def _tensorflows_dll(seen: Evidence, _: Facts | None) -> Note | None:
    """Windows does not say which DLL failed, so the traceback has to."""
    return Note("broken") if "DLLloadfailed" in seen.flat and "pywrap_tensorflow" in seen.flat else None


RULES = (
    Rule(
        "tensorflow-missing",
        "TensorFlow is not installed in this environment",
        "The Python that ran this code has no TensorFlow. If the import works in another place, such as a terminal, "
        "that place uses another Python. To see which, print `sys.executable` in both.",
        "Run `%tfcheck recommend`, which gives the install command for this machine. Or use the Python that already "
        f"has TensorFlow. If pip finds no version, check your Python: {NEWEST.name} needs a 64-bit {pythons(NEWEST)}.",
        blocks=True,
        broken="""
            No module named {tensorflow|tensorflow_gpu}$
            At least one of TensorFlow 2.0 or PyTorch should be installed
            {requires the TensorFlow library but it was not found|Python module tensorflow was not found}
            This requires the tensorflow module
            Valid installation of TensorFlow not found
        """,
        forecast=_absent,
        advise=advice.not_installed,
        refine=_installed_since,
        remedy=_get_tensorflow,
        searchable=True,
    ),
    Rule(
        "wrong-architecture",
        "This TensorFlow was built for another processor or system",
        "Its compiled files cannot run here. The usual causes are a Python for Intel on a Mac with an Apple chip, a "
        "32-bit Python on Windows, and packages that were copied from another machine.",
        "Install a 64-bit Python that was built for this processor. Make a new environment with it, and install "
        "TensorFlow there. In Python, `platform.machine()` and `platform.architecture()` show what your Python was "
        "built for.",
        blocks=True,
        broken="""
            {tensorflow*|pywrap*} ... {invalid ELF header|wrong ELF class|ELF file's phentsize|unknown file type}
            {tensorflow*|pywrap*} ... {incompatible architecture|mach-o, but wrong architecture|not a mach-o file}
            {tensorflow*|pywrap*} ... is not a valid Win32 application
            DLL load failed: %1 {is not a valid Win32 application|n'est pas une application Win32|ist keine}
            DLL load failed: %1 ... Win32
            mach-o file, but is an incompatible architecture ... tensorflow*
            {tensorflow*|tf_nightly|tflite_runtime|ai_edge_litert|jaxlib} ... .whl is not a supported wheel
            qemu: uncaught target signal
            rosetta error
            {_pywrap*|libtensorflow*} ... {cannot execute binary file|Exec format error}
            [WinError 193] ... tensorflow*
            Error relocating ... tensorflow* ... symbol not found
            Error loading shared library ld-linux ... tensorflow*
            jaxlib ... mach-o file, but is an incompatible architecture
        """,
        unless="{libcud*|libcub*|libcus*|libcuf*} ... invalid ELF header",
        explains=("native-dll-load-failed", "op-library-missing", "plugin-abi-mismatch", "cpu-no-avx"),
        advise=advice.architecture,
    ),
    Rule(
        "cpu-no-avx",
        "This CPU lacks the AVX instructions that TensorFlow needs",
        'Every official build since TensorFlow 1.6 uses AVX. Without AVX, it crashes with "illegal instruction" (on '
        "Windows, code 3221225501 or -1073741795). Celeron, Pentium and Atom processors often lack AVX. Some virtual "
        "machines hide it, and so does x86 emulation on a Mac with an Apple chip. Installing TensorFlow again does "
        "not help.",
        "In a virtual machine, set the CPU type to `host`. On a Mac, use an arm64 Python. Otherwise install a build "
        f"that does not need AVX, with `%conda install {CONDA_WITHOUT_AVX}`, or use another machine.",
        blocks=True,
        reads=lambda origin: native_only(origin) or origin.importing,  # Windows reports it as a DLL that fails to load
        broken="""
            {error code|exit code|ExitCode:|exit status|error|exited with code|code} {3221225501|-1073741795}
            {exit code|ExitCode:|exit status|exited with code} 132
            {0xC000001D|SIGILL|trap invalid opcode|illegal hardware instruction}
            Illegal instruction
            {status=4/ILL|signal=ILL|killed by signal 4$|terminated by signal 4$}
            {Instruction non permise|Ungültiger Maschinenbefehl|Instrucción ilegal|Instrução ilegal}
            The TensorFlow library was compiled to use ... but these aren't available on your machine
            This version of jaxlib was built using ... instructions
        """,
        unless="{CUDA_ERROR_ILLEGAL_INSTRUCTION|an illegal instruction was encountered|XLA:CPU AOT result}",
        explains=("native-dll-load-failed",),
        forecast=_no_avx,
        refine=_has_avx,
        advise=advice.no_avx,
    ),
    Rule(
        "system-library-too-old",
        "A system library is too old for this TensorFlow",
        "This TensorFlow needs a newer C library (GLIBC) or C++ library (GLIBCXX, CXXABI) than the one that was "
        "loaded.",
        "If the message names GLIBCXX or CXXABI, run `%conda install -c conda-forge libstdcxx-ng`, and restart the "
        "kernel. If it names GLIBC, run `%tfcheck recommend`, which names the newest release for this system "
        "(TensorFlow 2.20 needs only glibc 2.17), or use a container. Never install glibc yourself, because that can "
        "break the whole system.",
        blocks=True,
        broken="""
            {GLIBC|GLIBCXX|CXXABI}_ ... not found
            Symbol not found ... which was built for {Mac OS X|macOS}
            Symbol not found ... Expected in: {/usr/lib/libSystem|/usr/lib/libc++}
            built for macOS ... which is newer than running OS
            tensorflow* ... Symbol not found ... Expected in: /System/Library
        """,
        explains=("op-library-missing", "plugin-abi-mismatch", "native-dll-load-failed"),
        advise=advice.system_library,
    ),
    Rule(
        "native-dll-load-failed",
        "Windows cannot load TensorFlow's own DLL",
        "Windows does not say what is missing. Most often, the Microsoft Visual C++ runtime is missing or too old, or "
        "another package has loaded its own older copy first. A CPU without AVX gives the same message.",
        "Install the latest x64 Visual C++ Redistributable (https://aka.ms/vs/17/release/vc_redist.x64.exe) and "
        "restart the kernel. If it still fails, import TensorFlow before any other package, and check that Python is "
        "64-bit and that the CPU has AVX.",
        blocks=True,
        broken="""
            DLL load failed while importing {_pywrap*|pywrap*}
            Could not find {the DLL(s)|} {msvcp*|vcruntime*}
            Failed to load _pywrap_tensorflow
            No module named {_pywrap_tensorflow|_pywrap_tensorflow_internal}$
            TensorFlow requires that these DLLs be installed in a directory
            The procedure entry point ... _pywrap_tensorflow
            DLL load failed while importing {xla_extension|_jax|cpu_feature_guard}
        """,
        symptoms="Failed to load the native TensorFlow runtime",
        unless="The paging file is too small",
        clues="DLL load failed\npywrap_tensorflow",
        forecast=_no_runtime,
        refine=_tensorflows_dll,
        advise=advice.native_library,
    ),
)
