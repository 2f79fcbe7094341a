"""Scripts on real TensorFlow: under `tfnbcheck run`, and started from a notebook."""

import json
import shutil
import subprocess

import pytest
from back_ends import jax
from commands import in_terminal, run, until
from environments import ROOT, clean_env, site_packages, tensorflow
from faults import arrange, assert_healthy, throwaway
from misfit import IMPORT, World
from native_lines import HARMLESS

LIST = "import tensorflow as tf; print('GPUs:', len(tf.config.list_physical_devices('GPU')))"
OBSERVE = "import symptoms; print(symptoms.observe())"
SLOW_FIT = """
import time, keras, numpy
def read_scans():
    for _ in range(30):
        time.sleep(0.3)
        yield numpy.ones((8, 4), "f"), numpy.ones((8, 1), "f")
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(read_scans(), verbose=1, shuffle=False)
"""


@pytest.fixture
def python(tmp_path):
    return throwaway(tmp_path / "env", tensorflow("2.21"))


def with_faults(tmp_path, *faults, **more):
    return {**arrange(tmp_path / "lib", "2.21", faults), **more}


def install_hook(python):
    """As pip would, so that PYTHONPATH plays no part."""
    (site_packages(python) / "_checkout.pth").write_text(str(ROOT))
    shutil.copy(ROOT / "tfnbcheck/scripts/site/tfnbcheck.pth", site_packages(python))


def test_a_script_below_a_shell_gets_the_fixes_and_its_log_says_so(python, tmp_path):
    env = clean_env(tmp_path, **with_faults(tmp_path, "unreachable", "libdevice", "ptxas"))
    done = run(tmp_path, "sh", "-c", f'"$0" -c "{OBSERVE}"; echo $LD_LIBRARY_PATH', python, python=python, env=env)
    assert_healthy(done.stdout, "2.21")
    assert done.stdout.splitlines()[-1] == env["LD_LIBRARY_PATH"]
    assert "libcusolver.so.11" in done.stderr
    assert done.stderr.splitlines()[-1] == "tfnbcheck: ✔ TensorFlow 2.21.0 uses your Stand-in GPU."


def test_a_choice_is_changed_only_once_it_is_remembered(python, tmp_path):
    env = clean_env(tmp_path, **with_faults(tmp_path, "hidden"))
    done = run(tmp_path, python, "-c", LIST, python=python, env=env)
    assert (done.returncode, done.stdout) == (0, "GPUs: 0\n")
    assert "[gpu-hidden]" in done.stderr
    assert "Run `tfnbcheck fix gpu-hidden --remember`" in done.stderr
    refused = run(tmp_path, "--require-gpu", "echo", "started", python=python, env=env)
    assert (refused.returncode, refused.stdout, "[gpu-hidden]" in refused.stderr) == (1, "", True)
    subprocess.run([python, "-m", "tfnbcheck", "fix", "gpu-hidden", "--remember"], env=env, check=True)
    assert run(tmp_path, "--require-gpu", python, "-c", LIST, python=python, env=env).stdout == "GPUs: 1\n"


def test_in_a_terminal_a_fit_keeps_its_bar_and_ends_with_what_held_it_back(python, tmp_path):
    (tmp_path / "train.py").write_text(SLOW_FIT)
    terminal = in_terminal(tmp_path, python, "train.py", python=python)
    shown = terminal.read().decode()
    assert terminal.wait() == 0
    assert "\x1b[1m30/30\x1b[0m" in shown
    assert "cpu_feature_guard" not in shown
    assert "[input-wait]" in shown
    assert "`read_scans` (train.py, line 5)" in shown
    assert "Trained for" in shown


def test_a_fatal_line_is_named_and_explain_finds_it_again_in_the_log(python, tmp_path):
    done = run(tmp_path, python, "-c", LIST, python=python, env=clean_env(tmp_path, TF_XLA_FLAGS="--bogus"))
    assert (done.returncode, "[xla-flag-unknown]" in done.stderr) == (1, True)
    again = subprocess.run(
        [python, "-m", "tfnbcheck", "explain", "--json", "-"],
        input=done.stderr.encode(),
        env=clean_env(tmp_path),
        capture_output=True,
    )
    assert [one["id"] for one in json.loads(again.stdout)["findings"]] == ["xla-flag-unknown"]


def test_a_typo_gets_no_cause_and_no_green_tick(python, tmp_path):
    done = run(tmp_path, python, "-c", "import tensorflow as tf; tf.keras.layers.Dnese", python=python)
    assert done.returncode == 1
    assert "AttributeError" in done.stderr
    assert not {"✖", "▲", "✔"} & set(done.stderr)


def test_children_of_a_kernel_get_its_fix_its_folding_and_its_cards(start, python, tmp_path):
    install_hook(python)
    variables = with_faults(tmp_path, "unreachable")
    (tmp_path / "gpus.py").write_text(LIST)
    (tmp_path / "old.log").write_text(HARMLESS)
    kernel = start(python, **variables)
    kernel.run("import os, subprocess, sys; before = dict(os.environ)")
    kernel.load()
    unfixed = kernel.run(f"!{python} gpus.py")
    assert unfixed.stdout.split() == ["GPUs:", "0"]
    assert "harmless TensorFlow message" in unfixed.shown
    assert "Cannot dlopen" in kernel.run("%tfcheck log").stdout
    assert "2 messages about: TensorFlow 2.21.0 will not use your Stand-in GPU" in unfixed.shown
    assert "[xla-flag-unknown]" in kernel.run(f"!TF_XLA_FLAGS=--bogus {python} gpus.py").shown
    assert kernel.run("before == os.environ").value

    kernel.run("%tfcheck fix --remember")
    fixed = kernel.run(f"%%bash\nPYTHONPATH='{variables['PYTHONPATH']}:.' {python} gpus.py; echo mine >&2")
    assert (fixed.stdout, fixed.stderr) == ("GPUs: 1\n", "mine\n")
    assert "harmless TensorFlow message" in fixed.shown
    other = kernel.run("!cat old.log; echo $LD_LIBRARY_PATH $LD_PRELOAD $PYTHONPATH")
    assert other.stdout.splitlines() == [HARMLESS.strip(), f"{variables['LD_LIBRARY_PATH']} {variables['PYTHONPATH']}"]
    assert other.shown == ""

    kernel.restart()  # this one imports no TensorFlow, and does not load the extension
    child = "subprocess.run([sys.executable, 'gpus.py'], capture_output=True, text=True).stdout"
    assert kernel.run(f"import os, subprocess, sys\n{child}").value == "GPUs: 1\n"
    kernel.load()
    kernel.run("%tfcheck undo")
    assert kernel.run("[name for name in os.environ if 'TFNBCHECK_H' in name]").value == []


def test_a_later_script_gets_the_same_fixes_at_once_until_a_file_changes(python, tmp_path):
    env = clean_env(tmp_path, **with_faults(tmp_path, "unreachable"))
    code = f"import sys; {LIST}; print('tfnbcheck.rules.catalog' in sys.modules)"
    until(lambda: run(tmp_path, python, "-c", code, python=python, env=env).stdout == "GPUs: 1\nFalse\n")
    with_faults(tmp_path, "unreachable", "shadowed")
    assert run(tmp_path, python, "-c", code, python=python, env=env).stdout == "GPUs: 1\nTrue\n"


def test_a_script_that_hides_the_gpu_itself_is_told_so_in_one_line(python, tmp_path):
    (tmp_path / "cpu.py").write_text("import tensorflow as tf\ntf.config.set_visible_devices([], 'GPU')")
    done = run(tmp_path, python, "cpu.py", python=python, env=clean_env(tmp_path, **with_faults(tmp_path)))
    assert "cpu.py, line 2" in done.stderr.splitlines()[-1]


def test_an_error_that_no_rule_knows_is_tried_and_the_command_that_is_advised_cures_it(start, tmp_path):
    world = World(tmp_path, start)
    world.install("tensorflow-extra", "helper==2.0")
    (tmp_path / "train.py").write_text(f"import tensorflow\n{IMPORT}")
    done = world.command("run", world.python, tmp_path / "train.py")
    assert (done.returncode, "[package-conflict]" in done.stderr) == (1, True)
    assert "`tfnbcheck fix package-conflict --install`" in " ".join(done.stderr.split())
    assert world.command("fix", "package-conflict", "--install").returncode == 0
    assert "helper-1.0" in world.installed()


def test_jax_is_judged_by_the_devices_that_it_had_before_it_cleaned_up(tmp_path, driver):
    """The stand-in has no device file, so JAX takes the CPU, which cannot be foreseen."""
    env = clean_env(tmp_path, LD_LIBRARY_PATH=driver)
    done = run(tmp_path, jax(), "-c", "import jax; print(jax.default_backend())", python=jax(), env=env)
    assert ("✔" in done.stderr, "fault of its own" in done.stderr) == (done.stdout == "gpu\n", False)
