"""`verify` on real TensorFlow. The stand-in GPU computes garbage, so only the CPU can pass."""

import re
import subprocess

import psutil
import pytest
from environments import clean_env, tensorflow
from faults import arrange, program, throwaway


def verify(home, python, *options, **variables):
    command = [python, "-m", "tfnbcheck", "verify", *options]
    return subprocess.run(command, env=clean_env(home, **variables), cwd=home, capture_output=True, text=True)


@pytest.mark.parametrize("release", ["2.21", pytest.param("2.4", marks=pytest.mark.matrix)])
def test_all_four_checks_pass_on_the_cpu(tmp_path, release):
    done = verify(tmp_path, tensorflow(release))
    assert "4 of 4 checks passed on the CPU" in done.stdout
    assert done.returncode == 0


@pytest.mark.matrix
def test_garbage_is_called_wrong_by_a_child_that_has_the_kernels_fixes(start, tmp_path):
    python = throwaway(tmp_path / "env", tensorflow("2.10"))
    kernel = start(python, **arrange(tmp_path / "lib", "2.10", ["no cudart", "unreachable", "libdevice", "greedy"]))
    cell = kernel.run("%load_ext tfnbcheck\n%tfcheck fix\n%tfcheck verify --strict")
    assert "0 of 4 checks passed on the GPU" in cell.shown
    assert re.search(r"xla +✖ wrong result", cell.shown), cell.shown
    assert cell.error.startswith("BrokenEnvironmentError")
    assert kernel.run("'tensorflow' in __import__('sys').modules").value is False


@pytest.mark.matrix
def test_passing_on_the_cpu_is_no_comfort_where_a_gpu_goes_unused(tmp_path, driver):
    done = verify(tmp_path, tensorflow("2.21"), LD_LIBRARY_PATH=driver)
    assert "✖ 4 of 4 checks passed on the CPU" in done.stdout
    assert "libcusolver.so.11" in done.stdout
    assert "Cannot dlopen some GPU libraries" in done.stdout
    assert done.returncode == 1


@pytest.mark.matrix
def test_a_child_that_aborts_is_diagnosed_from_its_last_words(tmp_path):
    done = verify(tmp_path, tensorflow("2.22"), TF_XLA_FLAGS="--bogus")
    assert "[xla-flag-unknown]" in done.stdout
    assert "crashed" in done.stdout
    assert done.returncode == 1


def test_a_child_that_hangs_is_ended_at_the_time_limit(tmp_path):
    program(
        tmp_path / "tensorflow" / "__init__.py",
        "import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(600)",
    )
    done = verify(tmp_path, tensorflow("2.21"), "--timeout", "3")
    assert "did not answer within 3 seconds" in done.stdout
    assert done.stdout.count("not run") == 3
    assert done.returncode == 1
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
