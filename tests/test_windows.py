"""Real Windows TensorFlow 2.10 in a real Windows kernel, under Wine: each fault on stock, and gone after the fix."""

import json
import shutil
import subprocess

import pytest
import wine
from kernels import Kernel
from native_lines import HARMLESS
from wine import windows_path

pytestmark = pytest.mark.wine
GPUS = "import tensorflow as tf\nlen(tf.config.list_physical_devices('GPU'))"
PROFILE = "import tempfile\ntf.profiler.experimental.start(tempfile.mkdtemp()); tf.profiler.experimental.stop()"
COMPILE = "tf.function(lambda x: x * x + x, jit_compile=True)(tf.constant([1.0, 2.0])).shape.as_list()"
# Enough of ptxas.exe for TensorFlow to compile with: the stand-in driver runs no kernel anyway.
PTXAS = r"""
#include <stdio.h>
#include <string.h>
int main(int n, char **words) {
  for (int i = 1; i < n; i++) {
    if (!strcmp(words[i], "--version")) puts("Cuda compilation tools, release 11.2, V11.2.152");
    if (!strcmp(words[i], "-o")) fputs("cubin", fopen(words[i + 1], "wb"));
  }
}"""


@pytest.fixture(scope="module")
def standin():
    return wine.build()


@pytest.fixture
def toolkit(standin, tmp_path):
    """CUDA 11.2 as its installer lays it out, in a folder with a space, and not on PATH."""
    root = tmp_path / "NVIDIA GPU Computing Toolkit" / "v11.2"
    for part, folder in (("cudart", "bin"), ("libs", "bin"), ("cupti", "extras/CUPTI/lib64")):
        shutil.copytree(standin / part, root / folder, dirs_exist_ok=True)
    return root


def add_ptxas(folder):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["x86_64-w64-mingw32-gcc", "-xc", "-o", folder / "ptxas.exe", "-"], input=PTXAS, text=True, check=True
    )


@pytest.fixture
def start(standin, tmp_path):
    kernels = []

    def start(*path, **variables):
        # Python under Wine dies if its output is a file, so it goes through a pipe. Wine's services inherit that, and
        # live for as long as any other test uses Wine, so the process that stands for the kernel must not wait for it.
        script = 'exec wine "$@" </dev/null > >(cat) 2>&1'
        argv = ("-c", script, "bash", str(wine.PYTHON), "-m", "ipykernel_launcher")
        env = wine.variables(tmp_path, standin / "driver", *path, **variables)
        kernels.append(Kernel("bash", env, tmp_path, argv))
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.close()


def run(tmp_path, *arguments, path=(), **variables):
    env = wine.variables(tmp_path, *path, **variables)
    return subprocess.run(
        ["wine", wine.PYTHON, *arguments], env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def check(tmp_path, *path, **variables):
    return json.loads(run(tmp_path, "-m", "tfnbcheck", "check", "--json", path=path, **variables).stdout)


def test_dlls_off_path_lose_the_gpu_and_the_native_lines_say_so(start, toolkit):
    kernel = start(CUDA_PATH=windows_path(toolkit))
    first = kernel.load()
    assert "TensorFlow 2.10.1 will not use your Stand-in GPU" in first.shown
    assert "The files are installed" in first.shown
    cell = kernel.run(GPUS)
    assert (cell.value, cell.stderr) == (0, "")
    assert "Could not load dynamic library 'cudart64_110.dll'" in first.shown
    assert "Needs a restart" in kernel.run("%tfcheck fix").shown


def test_stock_fails_at_cupti_and_dies_without_ptxas_and_the_next_kernel_says_why(start, toolkit):
    kernel = start(toolkit / "bin", CUDA_PATH=windows_path(toolkit))
    assert "will use your Stand-in GPU" in kernel.load().shown
    assert kernel.run(GPUS).value == 1
    profile = kernel.run(PROFILE)
    assert "[cupti-missing]" in profile.shown
    assert "restart" in profile.shown
    kernel.die(COMPILE)
    notice = kernel.load()
    kernel.wait(lambda: "previous kernel" in notice.shown)
    assert "crashed in cell 4\n" in notice.shown
    assert "[ptxas-missing]" in notice.shown


def test_one_fix_mends_the_dlls_cupti_ptxas_and_zlib(start, standin, toolkit, tmp_path):
    add_ptxas(tmp_path / "nvcc" / "bin")
    shutil.copy(standin / "dummy.dll", toolkit / "extras" / "CUPTI" / "lib64" / "zlibwapi.dll")
    kernel = start(
        CUDA_PATH=windows_path(toolkit), CUDA_PATH_V11_2=windows_path(tmp_path / "nvcc"), STANDIN_CUDNN_VERSION="8.6.0"
    )
    fixed = kernel.run("%load_ext tfnbcheck\n%tfcheck fix").shown
    for title in ("Load 8 libraries", "Load cupti64_112.dll", "Load zlibwapi.dll", "Put ptxas 11.2.152"):
        assert f"Fixed: {title}" in fixed
    assert kernel.run("import ctypes\nctypes.CDLL('zlibwapi.dll', winmode=0).dummy()").value == 0
    assert kernel.run(GPUS).value == 1
    assert kernel.run(PROFILE).error is None
    assert kernel.run(COMPILE).value == [2]
    log = kernel.run("%tfcheck log").stdout
    assert "Profiler session started" in log
    assert "CUPTI could not be loaded" not in log
    assert "Could not load dynamic library" not in log


def test_a_cudnn_that_was_copied_without_its_parts_is_named(standin, toolkit, tmp_path):
    with open(toolkit / "bin" / "cudnn64_8.dll", "ab") as front:  # the real one names its parts in this way
        front.write(b"\0cudnn_ops_infer64_8.dll\0cudnn_cnn_infer64_8.dll\0")
    shutil.copy(standin / "dummy.dll", toolkit / "bin" / "cudnn_ops_infer64_8.dll")
    first = check(tmp_path, standin / "driver", toolkit / "bin")["findings"][0]
    assert "will not find `cudnn_cnn_infer64_8.dll`. " in first["detail"]


def test_the_wrong_toolkit_is_named(standin, tmp_path):
    (tmp_path / "v10.1" / "bin").mkdir(parents=True)
    shutil.copy(standin / "dummy.dll", tmp_path / "v10.1" / "bin" / "cudart64_101.dll")
    report = check(tmp_path, standin / "driver", tmp_path / "v10.1" / "bin", CUDA_PATH=windows_path(tmp_path / "v10.1"))
    assert "needs CUDA 11.2, but this machine has CUDA 10.1" in report["findings"][0]["detail"]
    assert report["findings"][0]["fixes"][0]["title"] == "Install CUDA 11.2 and cuDNN 8.1"


def test_no_card_is_no_fault(standin, tmp_path):
    report = check(tmp_path)
    assert (report["verdict"], report["gpu_usable"]) == ("ok", False)


def test_env_speaks_cmd_and_powershell(standin, toolkit, tmp_path):
    options = {"path": [standin / "driver"], "CUDA_PATH": windows_path(toolkit)}
    assert run(tmp_path, "-m", "tfnbcheck", "env", **options).stdout.startswith("$env:PATH = '")
    lines = run(tmp_path, "-m", "tfnbcheck", "env", "--shell", "cmd", **options).stdout
    (tmp_path / "run.bat").write_text(f"@echo off\n{lines}{windows_path(wine.PYTHON)} -m tfnbcheck check --json\n")
    script = f"import subprocess; subprocess.run(['cmd', '/c', {windows_path(tmp_path / 'run.bat')!r}])"
    report = json.loads(run(tmp_path, "-c", script, **options).stdout)
    assert report["gpu_usable"] is True
    assert "cupti-missing" not in [finding["id"] for finding in report["findings"]]


def test_run_gives_a_script_its_dlls_its_streams_and_its_status(standin, toolkit, tmp_path):
    code = (
        "import sys, tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')), input())\n"
        "print('mine', file=sys.stderr); sys.exit(3)"
    )
    (tmp_path / "train.py").write_text(code)
    env = wine.variables(tmp_path, standin / "driver", CUDA_PATH=windows_path(toolkit))
    command = ["wine", wine.PYTHON, "-m", "tfnbcheck", "run", windows_path(wine.PYTHON), "train.py"]
    done = subprocess.run(command, env=env, cwd=tmp_path, input="typed\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "1 typed\n")
    assert "mine\n" in done.stderr
    assert "Applied for this run" in done.stderr
    assert "ended with status 3" in done.stderr


def test_run_folds_and_names_a_crash_and_a_child_that_stays_is_still_heard(standin, tmp_path):
    late = "import sys, time; time.sleep(2); print('late', file=sys.stderr)"
    code = (
        f"import ctypes, os, subprocess, sys; os.write(2, {HARMLESS.encode()!r})\n"
        f"subprocess.Popen([sys.executable, '-c', {late!r}], stderr=sys.stderr)\n"
        "ctypes.windll.kernel32.ExitProcess(ctypes.c_uint(0xC0000005))"
    )
    inner = [windows_path(wine.PYTHON), "-m", "tfnbcheck", "run", windows_path(wine.PYTHON), "-c", code]
    done = run(tmp_path, "-c", f"import subprocess; print(hex(subprocess.call({inner!r})))")
    assert done.stdout == "0xc0000005\n"
    assert "1 harmless TensorFlow message" in done.stderr
    assert "[kernel-crashed]" in done.stderr
    assert "late\n" in done.stderr


def test_an_abort_ends_the_process_as_it_does_without_us(standin, tmp_path):
    """An ordinary exit, which has the status 3, runs the libraries' clean-up. TensorFlow's can hang."""
    traced = "from tfnbcheck.capture import hooks, signals; signals.trace_crashes(hooks.Hooks())"
    code = (
        "import subprocess, sys\n"
        f"for first in ('pass', {traced!r}): print(subprocess.call([sys.executable, '-c', first + '; import os; os.abort()']))"
    )
    done = run(tmp_path, "-c", code)
    stock, ours = done.stdout.split()
    assert (ours, "Fatal Python error: Aborted" in done.stderr) == (stock, True)
