"""The first step fits the system, the framework and the versions that the log shows."""

import json
import re

import machines
import pytest
from samples import CAUSES, HARMLESS, SKIPPING, absl, cuinit, dated, no_library

import tfnbcheck
from tfnbcheck.diagnose.report import diagnose, read_log
from tfnbcheck.diagnose.scan import scan
from tfnbcheck.diagnose.tally import Tally
from tfnbcheck.logs import machine
from tfnbcheck.model.events import Snapshot
from tfnbcheck.model.facts import Facts
from tfnbcheck.model.machine import System
from tfnbcheck.model.messages import Origin
from tfnbcheck.rules.overlap import reinstall

WINDOWS = 'File "D:\\venv\\Lib\\site-packages\\tensorflow\\a.py", line 1, in f'
LINUX = 'File "/home/me/env/lib/python3.11/site-packages/tensorflow/a.py", line 1, in f'
JAX = "INFO:jax._src.xla_bridge:Unable to initialize backend 'rocm': none in /home/me"
V100 = "StreamExecutor device (0): Tesla V100, Compute Capability 7.0"
K80 = "StreamExecutor device (0): Tesla K80, Compute Capability 3.7"
NO_CODE = absl("E", "cuda_driver.cc:1", "CUDA_ERROR_NO_BINARY_FOR_GPU")
OLD_CUDNN = absl("E", "cuda_dnn.cc:1", "Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0.")


def advice(*lines):
    report = tfnbcheck.explain("\n".join(lines))
    assert not report.faults
    return json.dumps([report.root.title, report.root.detail, report.root.fixes[0].to_dict()]).replace('\\"', "")


@pytest.mark.parametrize(
    ("sign", "of_another", "foreign"),
    [
        (WINDOWS, r"\.so\b|/tmp/|libc\+\+", r"LD_LIBRARY_PATH|\.so\b|\bsudo "),
        (LINUX, r"(?i)\.dll|\\|windows|libc\+\+|0xC0", r"\.dll\b|\.exe\b"),
        (JAX, r"(?i)\\|windows|\.dll|named 'tensorflow|for tensorflow|metal|mutex", r"tensorflow\[|TF_FORCE_GPU|tf\.data"),
    ],
    ids=["windows", "linux", "jax"],
)  # fmt: skip
def test_no_cause_gets_the_steps_of_another_system_or_framework(sign, of_another, foreign):
    cases = [(cause, lines) for cause, _, lines in CAUSES if not re.search(of_another, "\n".join(lines))]
    assert len(cases) > 35
    assert [cause for cause, lines in cases if re.search(foreign, advice(sign, *lines))] == []


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([no_library("libcupti.so.9.0")], "/usr/local/cuda-9.0/extras/CUPTI/lib64"),
        ([no_library("cupti64_110.dll")], "asks for: `cupti64_110.dll`"),
        ([no_library("libcudart.so.10.1"), *SKIPPING[1:]], "CUDA 10.1 and cuDNN 7.6"),
        ([no_library("cudnn64_8.dll")], "CUDA 11.2 and cuDNN 8.1"),
        (SKIPPING, "pip install tensorflow[and-cuda]==2.19.*"),
        (["TensorFlow version: 2.21.0", *SKIPPING], "2.21.0 does not find its own CUDA wheels"),
        (["tensorflow==2.13.1", "error: libdevice not found at ./libdevice.10.bc"], "nvidia-cuda-nvcc-cu11"),
        ([OLD_CUDNN], "nvidia-cudnn-cu12>=9.3,<10"),
        ([OLD_CUDNN, dated("W", "op_kernel.cc:1", "DNN library initialization failed.")], "needs cuDNN 9.3.0, and got 9.1.0"),
        ([K80, NO_CODE], "tensorflow==2.14.1 nvidia-cublas-cu11==11.11.3.6"),
        ([V100, NO_CODE], "tensorflow[and-cuda]==2.22.1 nvidia-cudnn-cu12<9.11`"),
        (["Built with CUDA: False"], "run `python -m pip install tensorflow[and-cuda]`"),
        ([V100, OLD_CUDNN], "nvidia-cudnn-cu12>=9.3,<9.11"),
        (["Outdated cuDNN installation found.", "Version JAX was built against: 90800", "Minimum supported: 90100", "Installed version: 8907"], "JAX needs cuDNN 9.1.0, and got 8.9.7"),
        ([absl("W", "gpu_device.cc:1", "TensorFlow was not built with CUDA kernel binaries compatible with compute capability 12.0.")], "tensorflow[and-cuda]==2.22"),
        ([HARMLESS["numa"], cuinit("CUDA_ERROR_UNKNOWN")], "wsl --shutdown"),
        ([LINUX, cuinit("CUDA_ERROR_UNKNOWN")], "modprobe nvidia_uvm"),
        (["A module that was compiled using NumPy 1.x cannot be run in", "NumPy 2.3.0"], "Run `python -m pip install numpy<2`"),
        (["ModuleNotFoundError: No module named 'numpy._core'"], "Upgrade NumPy"),
        (["Detected mismatched Protobuf Gencode/Runtime major versions: gencode 5.28.3 runtime 4.25.1."], "protobuf>=5.28.3,<6"),
        (["tensorflow 2.17.0 requires ml-dtypes<0.5.0,>=0.3.1, but you have ml-dtypes 0.5.1 which is incompatible."], "pip install ml-dtypes<0.5.0,>=0.3.1"),
        (["ImportError: cannot import name 'linear_util' from 'jax'"], "jax<0.4.24"),
        (["JAX plugin jax_cuda13_plugin version 0.8.1 is installed, but it is not compatible with the installed jaxlib version 0.8.0"], "jax[cuda13]==0.8.0"),
        (["ERROR: No matching distribution found for tensorflow==2.10.1"], "Python 3.10"),
        (["ERROR: Could not find a version that satisfies the requirement tensorflow==2.18.0 (from versions: 2.16.1, 2.16.2)"], "pip install tensorflow==2.16.2"),
        (["ERROR: No matching distribution found for tensorflow==2.99"], "Check the version number"),
        (["ERROR: No matching distribution found for tensorflowe"], "how the name is spelt"),
        (["WARNING: Retrying (Retry(total=0, connect=None)) after connection broken", "ERROR: No matching distribution found for tensorflow"], "could not reach"),
        (["ERROR: No matching distribution found for tflite_runtime"], "ai-edge-litert"),
        (["ERROR: jaxlib-0.4.1-cp39-none-linux_x86_64.whl is not a supported wheel on this platform."], "for another Python"),
        (["ModuleNotFoundError: No module named 'tf_keras'"], "pip install tf-keras==X.Y.*"),
        (["tensorflow==2.18.1", "ModuleNotFoundError: No module named 'tf_keras'"], "pip install tf-keras==2.18.*"),
        ([V100, *SKIPPING], "tensorflow[and-cuda]==2.19.* nvidia-cudnn-cu12<9.11"),
        ([V100, JAX, "RuntimeError: Unable to load cuFFT. Is it installed?"], "jax[cuda12] nvidia-cudnn-cu12<9.11"),
        ([V100, "RuntimeError: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH"], "--force-reinstall nvidia-cudnn-cu12<9.11"),
        ([LINUX, "tensorflow-cpu==2.12.0", "Built with CUDA: False"], "pip install -U tensorflow[and-cuda]`"),
        (["D:\\run.exe", "XlaRuntimeError: no kernel image is available for execution on the device"], "jax[cuda12]` in WSL2"),
        (["boto 1.2 requires six<1.1, but you have six 1.9 which is incompatible.", "jax 0.5.0 requires scipy>=1.11, but you have scipy 1.9.0 which is incompatible.", "zarr 2.1 requires six<1.1, but you have six 1.9 which is incompatible."], "pip install scipy>=1.11"),
        (["AttributeError: jax.tree_map was removed in JAX v0.6.0: use jax.tree.map"], "Change that line"),
        (["ValueError: File format not supported: filepath=saved. Keras 3 only supports V3 `.keras` files"], "a wrong path"),
        (['The "tensorflow-gpu" package has been removed!'], "Install `tensorflow` in its place"),
        (["slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch."], "--mem="),
        ([WINDOWS, dated("I", "core/util/port.cc:153", "oneDNN custom operations are on."), "Num GPUs Available:  0"], "WSL2"),
    ],
)  # fmt: skip
def test_the_step_names_the_files_and_versions_of_that_machine(lines, words):
    assert words in advice(*lines)


@pytest.mark.parametrize(("free", "cause"), [(20_000_000, "gpu-memory-at-init"), (20_000_000_000, "cudnn-version-mismatch")])  # fmt: skip
def test_memory_is_blamed_only_if_little_is_free(free, cause):
    lines = [
        absl("E", "cuda_dnn.cc:1", "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR"),
        absl("E", "cuda_dnn.cc:2", f"Memory usage: {free} bytes free, 25000000000 bytes total."),
        "XlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed.",
    ]
    assert [one.id for one in tfnbcheck.explain("\n".join(lines)).problems] == [cause]


def test_what_ended_the_run_comes_before_a_gpu_that_it_did_without():
    text = f"{cuinit('UNKNOWN ERROR (303)')}\nslurmstepd: error: Detected 1 oom_kill event in StepId=7.batch."
    assert [one.id for one in tfnbcheck.explain(text).problems] == ["host-memory-pressure", "driver-missing"]


@pytest.mark.parametrize(("error", "verdict"), [("KeyError: 'label'", "unexplained"), ("SystemError: GPU device not found", "broken")])  # fmt: skip
def test_the_notice_of_every_cpu_machine_is_not_blamed_for_another_error(error, verdict):
    notice = absl("I", "cudart_stub.cc:31", "Could not find cuda drivers on your machine, GPU will not be used.")
    assert tfnbcheck.explain(f"{notice}\n{error}").verdict == verdict


def test_jax_going_on_with_the_cpu_is_no_second_cause():
    fallback = (
        "An NVIDIA GPU may be present on this machine, but a CUDA-enabled jaxlib is not installed. Falling back to cpu."
    )
    failure = "Jax plugin configuration error: Exception when calling initialize()\nRuntimeError: Unable to load cuFFT. Is it installed?"
    assert [one.id for one in tfnbcheck.explain(fallback).problems] == ["cpu-only-build"]
    assert [one.id for one in tfnbcheck.explain(f"{failure}\n{fallback}").problems] == ["cuda-library-missing"]


def test_a_kernels_facts_get_the_same_step_as_a_log_that_shows_them():
    line = "InternalError: NCCL: unhandled system error"
    live = diagnose(Snapshot(read_log([(None, line.encode())]), Facts("TensorFlow", System("windows"))))
    (step,) = live.problem("nccl-failure").fixes
    assert step == tfnbcheck.explain(f"{WINDOWS}\n{line}").root.fixes[0] != tfnbcheck.explain(line).root.fixes[0]


@pytest.mark.parametrize(
    "line",
    [
        "ValueError: Error when deserializing class 'Mine': Unrecognized keyword arguments passed to Mine",
        "InvalidArgumentError: Input 1 to node `Reshape` with op Reshape must be a compile-time constant.",
        "tensorflow 2.19.0 requires h5py>=3.11, but you have h5py 3.9.0 which is incompatible.",
        "AttributeError: module 'tensorflow' has no attribute 'Tensor'",
        absl("W", "conv_algorithm_picker.cc:1", "None of the algorithms provided by cuDNN heuristics worked; trying fallback algorithms."),
    ],
)  # fmt: skip
def test_what_only_a_saved_log_has_to_guess_gets_no_card_in_a_kernel(line):
    tally = Tally(Origin("exception", ("library", "keras"), from_library=True, loading_model=True))
    scan([(None, line.encode())], tally)
    cause = tfnbcheck.explain(line).root.id
    assert diagnose(Snapshot(tally.sightings(), Facts("TensorFlow"))).problem(cause) is None


def test_a_log_gives_partial_facts():
    facts = machine.read(f"{LINUX}\n{HARMLESS['numa']}\nname: NVIDIA T4, compute capability: 7.5\nkeras==3.4.1", ())
    assert (facts.framework, facts.system.os, facts.system.wsl) == ("TensorFlow", "linux", True)
    assert (facts.process.python, facts.versions) == ("3.11", {"keras": "3.4.1"})
    assert (facts.gpu_name, facts.driver.visible[0].capability) == ("NVIDIA T4", (7, 5))
    nothing = machine.read("hello", ())
    assert (nothing.framework, nothing.system.os, nothing.has_card, nothing.install.cuda) == ("", "unknown", False, "")


@pytest.mark.parametrize(
    ("card", "version", "wanted"),
    [
        ("Tesla V100", "2.20.0", '"tensorflow[and-cuda]==2.20.0" "nvidia-cudnn-cu12<9.11"'),
        ("Tesla T4", "2.20.0", '"tensorflow[and-cuda]==2.20.0"'),
        ("Tesla V100", "2.13.1", '"tensorflow==2.13.1"'),
    ],
)
def test_installing_again_takes_a_cudnn_that_runs_on_the_card(card, version, wanted):
    assert reinstall(machines.machine("linux", "3.11", card), version).commands[-1] == f"%pip install {wanted}"


def test_the_private_copy_of_keras_gets_a_hint_in_a_kernel():
    line = (
        "AttributeError: module 'tensorflow.python.distribute.input_lib' has no attribute 'DistributedDatasetInterface'"
    )
    tally = Tally(Origin("exception", ("tensorflow",)))
    scan([(None, line.encode())], tally)
    report = diagnose(Snapshot(tally.sightings()))
    assert not report.problems
    assert [hint.advice.split()[:3] for hint in report.hints] == [["Import", "from", "`tensorflow.keras`"]]


def test_a_release_for_cuda_11_is_not_given_the_cudnn_for_cuda_12():
    assert "cu12" not in advice(K80, NO_CODE)


def test_a_script_is_not_told_to_run_a_fix_that_ends_with_its_command():
    assert "run `tfnbcheck.fix()` before TensorFlow is imported" in advice(*SKIPPING)
