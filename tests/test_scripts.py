"""`tfnbcheck.fix()` and `tfnbcheck env`, for programs that are not notebooks."""

import json
import subprocess

import pytest
from environments import clean_env, need, tensorflow
from faults import applying, arrange, assert_healthy, link, parts, throwaway

OBSERVE = "import symptoms; print(symptoms.observe())"


@pytest.fixture
def sh(tmp_path):
    """Runs shell lines, in which $PY is a Python with TensorFlow and these faults."""

    def sh(lines, faults, release="2.21", **more):
        variables = {**arrange(tmp_path / "lib", release, faults), **more}
        env = clean_env(tmp_path, PY=throwaway(tmp_path / "env", tensorflow(release)), **variables)
        return subprocess.run([need("sh"), "-c", lines], env=env, cwd=tmp_path, capture_output=True, text=True)

    return sh


def python(code):
    return f"$PY - <<'END'\nimport tfnbcheck\n{code}\nEND"


@pytest.mark.matrix
def test_fix_before_the_import_applies_what_is_due_and_what_is_remembered(sh):
    remember = "from tfnbcheck.store import remembered\nremembered.remember('gpu-hidden'), remembered.remember('gpu-memory-at-init')"
    done = sh(f"{python(remember)}\n{python(f'tfnbcheck.fix(); {OBSERVE}')}", applying("2.21"))
    assert_healthy(done.stdout, "2.21")


@pytest.mark.matrix
def test_fix_after_the_import_still_applies_all_that_is_in_time(sh):
    done = sh(python(f"import tensorflow; tfnbcheck.fix(); {OBSERVE}"), ["unreachable", "libdevice"])
    assert_healthy(done.stdout, "2.21")


@pytest.mark.parametrize("release", ["2.21", pytest.param("2.10", marks=pytest.mark.matrix)])
def test_eval_env_gives_a_script_the_fixes_and_is_harmless_twice(sh, release):
    faults = ["unreachable", "shadowed", "old cudnn", "stub", "libdevice", "ptxas", "cupti"]
    lines = f'eval "$($PY -m tfnbcheck env)"\n$PY -m tfnbcheck env > again; echo $? >> again\n$PY -c "{OBSERVE}"; cat again >&2'
    done = sh(lines, faults, release)
    assert_healthy(done.stdout, release)
    assert done.stderr.splitlines()[-1:] == ["0"]
    assert "export" not in done.stderr


def test_env_does_not_bring_in_a_wrong_copy_that_shares_a_folder_with_a_right_one(sh, tmp_path):
    source, kit = parts("2.21"), tmp_path / "first" / "nvidia" / "cupti" / "lib"
    link(kit / "libcupti.so.12", source / "good" / "libcupti.so.12")
    link(kit / "libcudnn.so.9", source / "bad" / "libcudnn.so.9")
    link(tmp_path / "junk" / "libcupti.so.12", source / "bad" / "junk")
    lines = (
        'PYTHONPATH=$PWD/first:$PYTHONPATH LD_LIBRARY_PATH=$PWD/junk:$LD_LIBRARY_PATH\neval "$($PY -m tfnbcheck env)"\n'
    )
    done = sh(lines + "echo $LD_LIBRARY_PATH >&2; $PY -m tfnbcheck check --json", [])
    assert str(kit) in done.stderr
    assert json.loads(done.stdout)["findings"] == []


def test_what_is_left_unfixed_is_said_on_stderr_in_a_scripts_own_terms(sh):
    done = sh("$PY -m tfnbcheck env", ["hidden"])
    assert (done.returncode, done.stdout) == (1, "")
    assert 'tfnbcheck.fix("gpu-hidden")' in done.stderr
    assert "%tfcheck" not in done.stderr


def test_a_dry_run_says_what_would_change_and_changes_nothing(sh):
    code = "import os\nbefore = dict(os.environ)\nprint([one.status for one in tfnbcheck.fix(dry_run=True)])\n"
    done = sh(
        python(code + "print(os.environ == before, 'libcu' in open('/proc/self/maps').read())"),
        ["unreachable", "libdevice"],
    )
    assert done.stdout == "['planned', 'planned']\nTrue False\n"
    assert "Sets `XLA_FLAGS=--xla_gpu_autotune_level=0 --xla_gpu_cuda_data_dir=" in done.stderr
    assert "libcusolver.so.11" in done.stderr


def test_a_schedulers_gpus_are_never_widened_and_a_wrong_name_is_an_error(sh):
    code = "print(tfnbcheck.fix('gpu-hidden')[0].status, __import__('os').environ['CUDA_VISIBLE_DEVICES'])\ntfnbcheck.fix('x')"
    done = sh(python(code), ["hidden"], SLURM_JOB_ID="1")
    assert done.stdout == "manual 7\n"
    assert "ValueError: There is no cause called 'x'" in done.stderr


@pytest.mark.parametrize(
    ("shell", "start"),
    [("fish", "set -gx XLA_FLAGS '"), ("powershell", "$env:XLA_FLAGS = '"), ("cmd", 'set "XLA_FLAGS=')],
)
def test_env_speaks_other_shells(sh, shell, start):
    assert sh(f"$PY -m tfnbcheck env --shell {shell}", ["libdevice"]).stdout.startswith(
        f"{start}--xla_gpu_autotune_level=0 "
    )
