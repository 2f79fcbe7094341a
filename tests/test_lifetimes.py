"""An incident belongs to its cell. A state lasts until the facts change, and never gets a green tick."""

import json

import pytest
from environments import site_packages, tensorflow
from faults import arrange, run, throwaway
from front_end import NO_CORE, REPORT, alarms, check, on_screen, problems, red_cards, run_all, settle
from lab_page import Page
from native_lines import PROBLEM
from overlays import Overlay

GPUS = "import tensorflow as tf\nlen(tf.config.list_physical_devices('GPU'))"
FIRST_OP = "import tensorflow as tf\ntf.constant(1.0) + 1"
TOO_LARGE = "tf.zeros((1 << 16, 1 << 16))"  # 16 GiB, on a card of 4
TOO_LATE = "tf.config.threading.set_inter_op_parallelism_threads(3)"
NO_HANDLE = (
    "E0000 00:00:1900000000.000001      42 cuda_dnn.cc:1] Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR\n"
)
ILLEGAL_ADDRESS = "E0000 00:00:1900000000.000001      42 cuda_event.cc:1] Error polling for event status: failed to query event: CUDA_ERROR_ILLEGAL_ADDRESS: an illegal memory access was encountered\n"
NO_CUDNN_PART = (
    "Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9.1, libcudnn_ops.so.9, libcudnn_ops.so}\n"
)


@pytest.fixture
def gpu(start, tmp_path):
    """Starts a kernel in which TensorFlow 2.21 works on the stand-in GPU, but for these faults."""

    def gpu(*faults, **variables):
        kernel = start(tensorflow("2.21"), **arrange(tmp_path / "lib", "2.21", faults), **variables)
        kernel.load()
        return kernel

    return gpu


def write_natively(kernel, line):
    return run(kernel, f"import os\nos.write(2, {line.encode()!r})")


def lab_status(kernel):
    """What the status bar of a page that connects now would say."""
    page = Page(kernel)
    kernel.wait(lambda: page.status)
    return page.status["text"]


def assert_is_an_incident(kernel, code, cause):
    run(kernel, FIRST_OP)
    assert check(kernel)["verdict"] == "ok"

    first = kernel.run(code)
    kernel.wait(lambda: red_cards(first))
    assert red_cards(first) == [cause]
    assert cause in kernel.run("%tfcheck --strict").error
    assert kernel.run("1 / 0").error
    after_failing_cells = check(kernel)
    assert (after_failing_cells["verdict"], problems(after_failing_cells)) == ("broken", [cause])

    after_a_clean_cell = check(kernel)
    assert (after_a_clean_cell["verdict"], problems(after_a_clean_cell)) == ("ok", [])
    run(kernel, "%tfcheck --strict")
    settle(kernel)
    assert "no GPU" not in lab_status(kernel)
    assert red_cards(first) == [cause]

    second = kernel.run(code)
    kernel.wait(lambda: red_cards(second))
    assert (red_cards(first), red_cards(second)) == ([cause], [cause])
    assert problems(check(kernel)) == [cause]


def test_running_out_of_gpu_memory_is_an_incident(gpu):
    assert_is_an_incident(gpu(JPY_SESSION_NAME="work.ipynb"), TOO_LARGE, "gpu-out-of-memory")


def test_a_late_configuration_is_an_incident(start):
    kernel = start(tensorflow("2.21"), JPY_SESSION_NAME="work.ipynb")
    kernel.load()
    assert_is_an_incident(kernel, TOO_LATE, "config-after-init")


def test_the_fix_of_an_incident_that_has_passed_can_be_asked_for_by_name(gpu):
    kernel = gpu("greedy")
    failed = write_natively(kernel, NO_HANDLE)
    kernel.wait(lambda: red_cards(failed) == ["gpu-memory-at-init"])
    settle(kernel)
    assert problems(check(kernel)) == []
    run(kernel, "%tfcheck fix gpu-memory-at-init")
    assert kernel.run("os.environ.get('TF_FORCE_GPU_ALLOW_GROWTH', 'not set')").value == "true"


@pytest.mark.parametrize(
    ("line", "cause"),
    [(ILLEGAL_ADDRESS, "gpu-fault"), (NO_CUDNN_PART, "cuda-library-missing")],
    ids=["an illegal address", "a part of cuDNN that does not load"],
)
def test_a_fatal_line_after_the_listing_is_a_state(gpu, line, cause):
    kernel = gpu()
    assert kernel.run(GPUS).value == 1
    failed = write_natively(kernel, line)
    settle(kernel)
    assert "harmless" not in failed.shown
    assert red_cards(failed) == [cause]
    for _ in range(3):
        report = check(kernel)
        assert (report["verdict"], problems(report)) == ("broken", [cause])
    assert cause in kernel.run("%tfcheck --strict").error


def test_what_a_subprocess_prints_is_only_an_incident(gpu):
    kernel = gpu()
    child = run(
        kernel,
        "import os, subprocess, sys\n"
        f"subprocess.run([sys.executable, '-c', {GPUS!r}], env=dict(os.environ, CUDA_VISIBLE_DEVICES='7'), check=True)",
    )
    kernel.wait(lambda: "CUDA_ERROR_NO_DEVICE" in child.shown + child.stderr)
    settle(kernel)
    report = check(kernel)
    assert (report["verdict"], report["gpu_usable"]) == ("ok", True)
    run(kernel, "%tfcheck --strict")
    assert kernel.run(GPUS).value == 1


def test_an_import_that_fails_for_an_unknown_reason_takes_the_tick_away(start, tmp_path):
    python = throwaway(tmp_path / "env", tensorflow("2.21"))
    (site_packages(python) / "absl.py").write_text("raise RuntimeError('the moon is in the wrong phase')")
    kernel = start(python)
    kernel.load()
    assert "the moon" in kernel.run("import tensorflow").error
    for _ in range(3):
        assert check(kernel)["verdict"] != "ok"
    settle(kernel)
    assert "✔" not in on_screen(kernel)


def lose_files(overlay):
    overlay.remove("tensorflow/python")


def lose_a_native_library(overlay):
    overlay.remove("tensorflow/libtensorflow_cc.so.2")


def lose_metadata(overlay):
    overlay.remove("tensorflow-*.dist-info")


def lose_files_and_metadata(overlay):
    lose_files(overlay)
    lose_metadata(overlay)


def truncate_a_native_library(overlay):
    library = overlay.site / "tensorflow" / "libtensorflow_framework.so.2"
    with library.open("rb") as file:
        beginning = file.read(1 << 20)
    library.unlink()  # it is a link into the cached environment
    library.write_bytes(beginning)


def lose_the_init_file(overlay):
    overlay.remove("tensorflow/__init__.py")


@pytest.mark.parametrize(
    "damage",
    [lose_files, lose_a_native_library, lose_files_and_metadata, truncate_a_native_library, lose_the_init_file],
)
def test_an_interrupted_install_is_broken(start, tmp_path, damage):
    overlay = Overlay(tmp_path / "env", "2.21")
    damage(overlay)
    kernel = start(overlay.python)
    first = kernel.load()
    settle(kernel)
    assert "✔" not in first.shown
    assert red_cards(first) == ["install-damaged"]
    report = check(kernel)
    assert (report["verdict"], problems(report)) == ("broken", ["install-damaged"])


def test_a_complete_tensorflow_without_metadata_is_no_fault(start, tmp_path):
    overlay = Overlay(tmp_path / "env", "2.21")
    lose_metadata(overlay)
    kernel = start(overlay.python)
    first = kernel.load()
    assert check(kernel)["verdict"] == "ok"
    assert first.shown.startswith("✔")
    assert alarms(on_screen(kernel)) == []


def test_the_cause_of_the_last_crash_comes_first_and_does_not_stop_the_next_run(start):
    kernel = start(tensorflow("2.21"))
    kernel.load()
    kernel.die(f"{NO_CORE}\nimport os\nos.write(2, {PROBLEM.encode()!r})\nos.abort()")
    _, second = run_all(kernel, ["%load_ext tfnbcheck", f"%tfcheck --strict\n{REPORT}"])
    causes = [finding["id"] for finding in json.loads(second.value)["findings"]]
    assert causes[:1] == ["cudnn-version-mismatch"]
