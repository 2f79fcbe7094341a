"""Keras on real JAX, in real kernels. The stand-in driver plays the card."""

import subprocess
import sys

import pytest
from back_ends import JAX, WITH_DEVICE_FILE, World, jax, problems
from environments import clean_env
from faults import throwaway

pytestmark = pytest.mark.matrix
CHECK = "__import__('tfnbcheck').check().to_dict()"
FIT = """
import keras, numpy as np
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(np.ones((4, 2)), np.ones((4, 1)), verbose=0)
"""


@pytest.fixture
def world():
    with World(jax()) as world:
        yield world


def run(kernel, code, **options):
    cell = kernel.run(code, attended=False, **options)
    assert cell.error is None, cell.error
    return cell


def test_a_fault_is_fixed_before_jax_starts_and_a_later_setting_is_told_of(start, world):
    world.with_working_runtime()
    world.move_out_of_reach("cufft")
    kernel = start(world.python, **world.variables)
    shown = run(kernel, "%load_ext tfnbcheck").shown
    assert f"JAX {JAX} will not use your Stand-in GPU" in shown
    assert "libcufft.so.11" in shown
    assert "TensorFlow" not in shown
    assert run(kernel, "'jax' in __import__('sys').modules").value is False

    run(kernel, f"import jax\n{WITH_DEVICE_FILE}")
    assert "Fixed" in run(kernel, "%tfcheck fix").shown
    assert run(kernel, "jax.default_backend()").value == "gpu"
    panel = run(kernel, "%tfcheck --strict").shown
    assert f"✔ JAX {JAX} uses your Stand-in GPU" in panel

    late = run(kernel, "%env XLA_PYTHON_CLIENT_MEM_FRACTION=0.3").shown
    assert "XLA_PYTHON_CLIENT_MEM_FRACTION was set too late" in late


def test_a_cpu_only_jaxlib_is_red_and_its_fix_is_the_plug_in_of_the_same_version(world):
    world.without_plug_in()
    said = world.run()
    assert (problems(said["forecast"]), said["forecast"]["gpu_usable"]) == (["cpu-only-build"], False)
    assert said["forecast"]["findings"][0]["fixes"][0]["install"] == [f"jax[cuda12]=={JAX}"]
    assert (said["got"], "CUDA-enabled jaxlib is not installed" in said["stderr"]) == ("cpu", True)


def test_a_plug_in_that_jaxlib_refuses_is_foreseen_and_installed_again(world):
    world.install("jax-cuda12-plugin==0.10.1")
    env = clean_env(world.folder, **world.variables, UV_NATIVE_TLS=1)

    def python(*arguments):
        done = subprocess.run([world.python, *arguments], env=env, cwd=world.folder, capture_output=True, text=True)
        return done.stdout + done.stderr

    refusal = "not compatible with the installed jaxlib"
    assert refusal in python("-c", "import jax")
    assert f"jaxlib is {JAX} and jax-cuda12-plugin is 0.10.1" in " ".join(python("-m", "tfnbcheck", "check").split())
    assert "Fixed" in python("-m", "tfnbcheck", "fix", "plugin-abi-mismatch", "--install")
    assert python("-c", "import jax") == ""


def test_keras_with_only_jax_is_mended_for_the_next_kernel_and_is_green_as_it_trains(start):
    kernel = start(jax())
    assert f"✔ JAX {JAX} will run on the CPU" in run(kernel, "%load_ext tfnbcheck").shown
    failed = kernel.run("import keras", attended=False)
    assert "No module named 'tensorflow'" in failed.error
    assert "Keras is set to run on TensorFlow, which is not installed" in failed.shown
    assert problems(run(kernel, CHECK).value) == ["keras-backend"]
    assert "Remembered" in run(kernel, "%tfcheck fix keras-backend --remember").shown

    kernel.restart()
    run(kernel, "%load_ext tfnbcheck")
    assert run(kernel, FIT).shown == ""
    assert run(kernel, CHECK).value["verdict"] == "ok"
    late = run(kernel, "%env KERAS_BACKEND=torch\nkeras.backend.backend()")
    assert late.value == "jax"
    assert "Keras runs on JAX: the back end was set too late" in late.shown


def test_verify_computes_with_jax(tmp_path):
    env = clean_env(tmp_path, KERAS_BACKEND="jax")
    done = subprocess.run([jax(), "-m", "tfnbcheck", "verify"], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "3 of 3 checks passed on the CPU; JAX listed no GPU" in done.stdout


def test_where_it_loads_by_itself_it_is_silent_until_a_framework_is_asked_for(start, tmp_path):
    python = throwaway(tmp_path / "env", sys.executable)  # the start-up file goes into its prefix
    subprocess.run([python, "-m", "tfnbcheck", "enable"], env=clean_env(tmp_path), check=True)
    kernel = start(python, JPY_SESSION_NAME="work.ipynb")

    def told(subject):
        """What JupyterLab's extension has been sent."""
        return [one["data"][subject] for one in kernel.comms if subject in one.get("data", ())]

    assert [run(kernel, code).outputs for code in ("import json", "x = 1")] == [[], []]
    (comm,) = run(kernel, "list(get_ipython().kernel.comm_manager.comms)").value
    kernel.comm(comm, {})  # a page that has missed what was sent at the start gets it again
    kernel.wait(lambda: told("status"))
    assert not any(told("status"))
    assert "[tensorflow-missing]" in kernel.run("import tensorflow", attended=False).shown
    kernel.wait(lambda: any(told("status")))
    assert told("status")[-1]["state"] == "broken"
