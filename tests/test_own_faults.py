"""Odd surroundings cost nothing and are blamed on nobody, answers do not depend on chance, and no source is kept."""

import json
import subprocess
import sys

import pytest
from environments import clean_env, tensorflow
from faults import run, throwaway
from front_end import (
    NO_CORE,
    alarms,
    all_stderr,
    check,
    on_screen,
    problems,
    record_displays,
    remember_the_fix,
    run_all,
    settle,
)
from native_lines import HARMLESS, PROBLEM, UNKNOWN
from neighbours import neighbours
from overlays import Overlay

LOAD = "%load_ext tfnbcheck"
GPUS = "import tensorflow as tf\nlen(tf.config.list_physical_devices('GPU'))"
WORKERS = {
    "joblib": "import joblib\ndef in_worker(text): joblib.Parallel(2)([joblib.delayed(os.write)(2, text)])",
    "spawn": "pool = multiprocessing.get_context('spawn').Pool(1)\ndef in_worker(text): pool.apply(os.write, (2, text))",
}
WORKER_IDS = "sorted(child.pid for child in multiprocessing.active_children())"
MOCKS = {
    "a bare mock": "",
    "one that raises": "side_effect=FileNotFoundError(2, 'No such file or directory')",
    "one that fails": "**{'return_value.communicate.return_value': (b'', b''), 'return_value.returncode': 1}",
}
# One cause, and the symptoms of several others.
CASCADE = (
    PROBLEM
    + "E0000 00:00:1900000000.000002      42 cuda_event.cc:1] Unexpected Event status: 1\n"
    + "E0000 00:00:1900000000.000003      42 conv_ops.cc:1] No algorithm worked!\n"
    + "MemoryError: Unable to allocate 3.00 GiB for an array\n"
    + "ImportError: Keras requires TensorFlow 2.2 or higher.\n"
    + "Aborted (core dumped)\n"
)


@pytest.fixture
def gpu(start, driver):
    """Starts a kernel in which TensorFlow 2.21 would miss a library."""
    return lambda: start(tensorflow("2.21"), LD_LIBRARY_PATH=driver)


def command_line(python, home, *arguments, **variables):
    env = clean_env(home, **variables)
    return subprocess.run([python, "-m", "tfnbcheck", *arguments], env=env, cwd=home, capture_output=True, text=True)


@pytest.mark.parametrize("entry", ["Path('..')", "None", "b'..'"])
def test_an_entry_of_the_path_that_is_not_a_string_leaves_everything_working(gpu, entry):
    kernel = gpu()
    kernel.load()
    run(kernel, f"import os, sys\nfrom pathlib import Path\nsys.path.append({entry})")
    settle(kernel)
    cell = run(kernel, f"os.write(2, {(HARMLESS + UNKNOWN).encode()!r})")
    assert all_stderr(kernel) == UNKNOWN
    kernel.wait(lambda: "1 harmless" in cell.shown)
    assert problems(check(kernel)) == ["cuda-library-missing"]
    assert "[cuda-library-missing]" in run(kernel, "%reload_ext tfnbcheck\n%tfcheck").shown
    assert "Fixed" in run(kernel, "%tfcheck fix").shown
    assert "Traceback" not in run(kernel, "%tfcheck report").shown
    assert all_stderr(kernel) == UNKNOWN


@pytest.mark.parametrize("magic", ["unload_ext", "reload_ext"])
@pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)
def test_the_stderr_of_workers_that_outlive_the_extension_still_reaches_a_cell(start, workers, magic):
    kernel = start(neighbours())
    kernel.load()
    run(kernel, f"import multiprocessing, os\n{workers}\nin_worker(b'early\\n')")
    kernel.wait(lambda: "early\n" in all_stderr(kernel))
    started = kernel.run(WORKER_IDS).value

    run(kernel, f"%{magic} tfnbcheck")
    run(kernel, "in_worker(b'late\\n')")
    assert kernel.run(WORKER_IDS).value == started != []
    kernel.wait(lambda: "late\n" in all_stderr(kernel), 30)
    settle(kernel)
    assert (all_stderr(kernel).count("early\n"), all_stderr(kernel).count("late\n")) == (1, 1)


def test_a_tensorflow_of_unknown_version_beside_tf_keras_is_still_checked_and_reported(tmp_path):
    overlay = Overlay(tmp_path / "env", "2.21")
    overlay.remove("tensorflow-*.dist-info", "tensorflow/tools/pip_package/setup.py")
    metadata = overlay.site / "tf_keras-2.19.0.dist-info" / "METADATA"
    metadata.parent.mkdir()
    metadata.write_text(
        "Metadata-Version: 2.1\nName: tf_keras\nVersion: 2.19.0\nRequires-Dist: tensorflow<2.20,>=2.19\n"
    )

    checked = command_line(overlay.python, tmp_path, "check", "--json")
    assert "Traceback" not in checked.stderr
    assert "tensorflow-missing" not in problems(json.loads(checked.stdout))
    reported = command_line(overlay.python, tmp_path, "report")
    assert "Traceback" not in reported.stderr
    assert "TensorFlow" in reported.stdout


def assert_driver_is_not_blamed(kernel):
    causes = problems(check(kernel))
    settle(kernel)
    assert [cause for cause in causes if cause.startswith("driver-") or cause == "no-device"] == []
    assert [line for line in alarms(on_screen(kernel)) if "driver" in line.lower()] == []


@pytest.mark.parametrize("source", ["raise RuntimeError('mine')", "raise SystemExit(3)", ""])
def test_a_pynvml_beside_the_notebook_is_not_blamed_on_the_driver(gpu, tmp_path, source):
    (tmp_path / "pynvml.py").write_text(source)
    kernel = gpu()
    kernel.load()
    assert_driver_is_not_blamed(kernel)
    assert problems(check(kernel)) == ["cuda-library-missing"]


@pytest.mark.parametrize("order", ["mocked first", "loaded first"])
@pytest.mark.parametrize("options", MOCKS.values(), ids=MOCKS)
def test_a_mocked_popen_is_not_blamed_on_the_driver(gpu, options, order):
    kernel = gpu()
    if order == "loaded first":
        kernel.load()
    run(kernel, f"from unittest import mock\npatch = mock.patch('subprocess.Popen', {options})\npatch.start()")
    run(kernel, LOAD)
    assert_driver_is_not_blamed(kernel)
    run(kernel, "patch.stop()")
    assert problems(check(kernel)) == ["cuda-library-missing"]


@pytest.mark.parametrize(
    "between", [[], ["import time; time.sleep(2)"]], ids=["during the first look", "after the first look"]
)
def test_run_all_with_a_remembered_fix_is_never_red(start, driver, tmp_path, between):
    kernel = start(throwaway(tmp_path / "env", tensorflow("2.21")), LD_LIBRARY_PATH=driver)
    remember_the_fix(kernel)
    displays = record_displays(kernel)
    *_, gpus, strict = run_all(kernel, [LOAD, *between, GPUS, "%tfcheck --strict"])
    settle(kernel)
    assert (gpus.value, strict.error) == (1, None)
    assert "applied what you asked it to remember" in gpus.stdout
    assert "fault remains" not in "\n".join([*displays, gpus.stdout, all_stderr(kernel)])
    assert alarms("\n".join(displays)) == []


def test_an_explanation_is_the_same_for_every_hash_seed(tmp_path):
    (tmp_path / "cascade.log").write_text(CASCADE)
    answers = {
        command_line(sys.executable, tmp_path, "explain", "--json", "cascade.log", PYTHONHASHSEED=seed).stdout
        for seed in range(8)
    }
    assert len(answers) == 1
    assert "cudnn-version-mismatch" in problems(json.loads(answers.pop()))


def test_a_crash_keeps_and_shows_none_of_its_cells_source(start, tmp_path):
    secret = "made-up-for-this-test"

    def files_with_the_secret():
        files = [path for path in (tmp_path / "tmpdir").rglob("*") if path.is_file()]
        return [path for path in files if secret.encode() in path.read_bytes()]

    kernel = start()
    kernel.load()
    kernel.die(f'API_KEY = "{secret}"\n{NO_CORE}\nimport os\nos.abort()')
    assert files_with_the_secret() == []
    notice = kernel.load()
    kernel.wait(lambda: "previous kernel" in notice.shown)
    assert "✖ The previous kernel crashed in cell 2" in notice.shown.splitlines()
    assert secret not in str(notice.outputs)
    assert secret not in run(kernel, "%tfcheck report").shown
    assert files_with_the_secret() == []
