"""The package as users get it: installed outside the checkout, next to a TensorFlow that it must not disturb."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from environments import RELEASES, ROOT, clean_env, find_python, need, uv
from native_lines import HARMLESS, UNKNOWN
from overlays import toolkit

pytestmark = pytest.mark.matrix
OLDEST, NEWEST = "3.8", "3.14"
# TensorFlow 2.22.1 accepts NumPy 2.6, and then fails to import.
TENSORFLOW = {OLDEST: ("2.4", RELEASES["2.4"][1]), NEWEST: ("2.22", ["tensorflow==2.22.1", "numpy<2.6"])}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit: what git ignores is left out, as it is from a clone."""
    folder, git = tmp_path_factory.mktemp("repository"), need("git")
    subprocess.run([git, "init", "-q", folder], check=True)
    tree = [git, f"--git-dir={folder / '.git'}", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*tree, f"--work-tree={ROOT}", "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*tree, "commit", "-qm", "All", "--no-verify", "--no-gpg-sign"], cwd=folder, check=True)
    subprocess.run([*tree, "reset", "-q", "--hard"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, repository)  # by way of the source distribution
    return next(folder.glob("*.whl"))


@pytest.fixture
def with_tensorflow(tmp_path):
    def make(version):
        uv("venv", "--seed", "--python", find_python(version), tmp_path / "env")
        python = tmp_path / "env" / "bin" / "python"
        uv("pip", "install", "--python", python, *TENSORFLOW[version][1])
        return python

    yield make
    shutil.rmtree(tmp_path / "env", ignore_errors=True)


def installed(python):
    return {one["name"]: one["version"] for one in json.loads(uv("pip", "list", "--python", python, "--format=json"))}


@pytest.fixture
def assert_main_job(start, driver, tmp_path):
    def check(python, version):
        toolkit(tmp_path / "cuda" / "lib64", TENSORFLOW[version][0])
        variables = {"PYTHONPATH": "", "LD_LIBRARY_PATH": driver, "CUDA_HOME": tmp_path / "cuda"}
        command = [python.with_name("tfnbcheck"), "check", "--json"]
        done = subprocess.run(command, cwd=tmp_path, env=clean_env(tmp_path, **variables), capture_output=True)
        assert (done.returncode, json.loads(done.stdout)["findings"][0]["id"]) == (1, "cuda-library-missing")
        kernel = start(python, **variables)
        first = kernel.load()
        assert "will not use your Stand-in GPU" in first.shown
        assert kernel.run("import tfnbcheck; tfnbcheck.__file__").value.startswith(str(python.parents[1]))
        kernel.click("Fix now")
        kernel.wait(lambda: "Fixed" in first.shown)
        assert kernel.run("import tensorflow as tf; len(tf.config.list_physical_devices('GPU'))").value == 1
        assert kernel.run("%tfcheck").error is None
        listing = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
        assert kernel.run(f'!PYTHONPATH=. {python} -c "{listing}"').stdout.split() == ["1"]
        kernel.wait(lambda: "8.0 GiB" in kernel.widget_text)
        cell = kernel.run(f"import os; os.write(2, {(HARMLESS + UNKNOWN).encode()!r});")
        assert (cell.stderr, cell.shown) == (UNKNOWN, "▸ 1 harmless TensorFlow message")
        kernel.die("import ctypes; ctypes.string_at(1)")
        shown = kernel.run("%load_ext tfnbcheck", attended=False).shown
        assert "Fatal Python error: Segmentation fault\n✖ A compiled library crashed" in shown

    return check


@pytest.mark.parametrize(("version", "source"), [(OLDEST, "git"), (NEWEST, "wheel")])
def test_pip_moves_nothing_and_the_main_job_runs(with_tensorflow, assert_main_job, wheel, repository, version, source):
    python = with_tensorflow(version)
    before = installed(python)
    requirement = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    done = subprocess.run([python, "-m", "pip", "install", "--no-compile", requirement], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert before.items() <= installed(python).items()
    assert (python.parents[1] / "share/jupyter/labextensions/tfnbcheck/package.json").exists()
    uv("pip", "install", "--python", python, "ipykernel", *TENSORFLOW[version][1])
    assert_main_job(python, version)


def test_the_lower_bounds_work(with_tensorflow, assert_main_job, wheel, repository):
    python = with_tensorflow(OLDEST)
    uv("pip", "uninstall", "--python", python, "packaging")
    lowest = ["--resolution=lowest-direct", "-r", repository / "pyproject.toml"]
    uv("pip", "install", "--python", python, *lowest, "ipykernel>=6", *TENSORFLOW[OLDEST][1])
    uv("pip", "install", "--python", python, "--no-deps", wheel)
    versions, dependencies = installed(python), lowest[-1].read_text().partition("optional-dependencies")[0]
    for name, bound in [("ipykernel", "6.0"), *re.findall(r'"([\w-]+)>=([\d.]+)",', dependencies)]:
        assert versions[name].startswith(bound), name
    assert_main_job(python, OLDEST)
