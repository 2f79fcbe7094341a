"""Remembered fixes, `enable`, and what is left when they are taken back."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from environments import clean_env, site_packages, tensorflow
from faults import link, parts, run, throwaway

GPUS = "import tensorflow as tf\nlen(tf.config.list_physical_devices('GPU'))"
APPLIED = "tfnbcheck applied what you asked it to remember: Load libcusolver.so.11 from the right place. To take that back, run `%load_ext tfnbcheck` and then `%tfcheck undo`.\n"
OURS = "sorted(name for name in __import__('sys').modules if name.startswith('tfnbcheck'))"
MAPPED = "[line.split()[-1] for line in open('/proc/self/maps') if 'libcu' in line]"
FORMAT_1 = Path(__file__).parent / "data" / "remembered-format-1"


@pytest.fixture
def python(tmp_path):
    return throwaway(tmp_path / "env", tensorflow("2.21"))


@pytest.fixture
def shell(tmp_path, python):
    def shell(*arguments):
        done = subprocess.run([python, *arguments], env=clean_env(tmp_path), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return shell


@pytest.fixture
def remember(shell):
    return lambda cause: shell("-c", f"from tfnbcheck.store import remembered; remembered.remember({cause!r})")


def traces(home):
    """All that tfnbcheck can have stored."""
    stored = [*home.glob("xdg_config_home/**/*"), *home.glob("*/etc/ipython"), *home.glob("ipythondir/**/*tfnbcheck*")]
    return [
        path for path in stored if path.is_file() or "tfnbcheck" in str(path.relative_to(home)) or "etc" in path.parts
    ]


def test_remember_and_restart_asks_first_and_then_the_first_line_can_be_the_import(start, python, driver, tmp_path):
    kernel = start(python, LD_LIBRARY_PATH=driver)
    assert kernel.run(GPUS).value == 0
    kernel.load()
    kernel.click("Remember and restart")
    assert "variables will be lost" in kernel.widget_text
    assert traces(tmp_path) == []
    kernel.click("Restart")
    kernel.restart()
    first = kernel.run(GPUS)
    assert (first.value, first.stdout) == (1, APPLIED)
    said = run(kernel, "%load_ext tfnbcheck\n%tfcheck undo").shown
    assert "Restart the kernel to remove it" in said
    assert "Needs a restart: Undo “Load libcusolver" in said
    assert "no longer remembered" in said
    assert traces(tmp_path) == []
    assert not (tmp_path / "env" / "etc").exists()


def test_until_the_import_a_kernel_is_untouched_and_its_forecast_counts_on_the_fix(start, python, driver, remember):
    stock = start(python, LD_LIBRARY_PATH=driver).run("sorted(globals())").value
    remember("cuda-library-missing")
    kernel = start(python, LD_LIBRARY_PATH=driver)
    assert kernel.run("sorted(globals())").value == stock
    assert kernel.run("bool(__import__('importlib.util').util.find_spec('tensorflow'))").value
    assert kernel.run(OURS).value == [
        "tfnbcheck",
        "tfnbcheck.fixes",
        "tfnbcheck.fixes.before_import",
        "tfnbcheck.fixes.handover",
        "tfnbcheck.fixes.startup",
        "tfnbcheck.frameworks",
        "tfnbcheck.frameworks.names",
        "tfnbcheck.frameworks.tensorflow",
        "tfnbcheck.frameworks.tensorflow.names",
        "tfnbcheck.store",
        "tfnbcheck.store.files",
        "tfnbcheck.store.remembered",
        "tfnbcheck.version",
    ]
    assert "TensorFlow 2.21.0 will use your Stand-in GPU" in kernel.load().shown
    run(kernel, "%tfcheck --strict")
    assert kernel.run(MAPPED).value == []
    assert "cuda-library-missing" in kernel.run("%tfcheck undo\n%tfcheck --strict").error


@pytest.mark.matrix
def test_a_read_only_prefix_uses_the_profile_and_spares_other_environments(
    start, python, driver, remember, shell, tmp_path
):
    (tmp_path / "env" / "etc").touch()  # unlike permissions, this stops root too
    remember("cuda-library-missing")
    assert len(list(tmp_path.glob("ipythondir/profile_default/startup/*tfnbcheck*"))) == 1
    assert start(python, LD_LIBRARY_PATH=driver).run(GPUS).value == 1
    assert start(throwaway(tmp_path / "other", tensorflow("2.21"))).run(OURS).value == []
    assert "no longer remembered" in shell("-m", "tfnbcheck", "undo")
    assert traces(tmp_path) == []


def test_another_user_of_the_environment_gets_nothing(start, python, remember, shell, tmp_path):
    remember("cuda-library-missing")
    shell("-m", "tfnbcheck", "enable")
    kernel = start(python, XDG_CONFIG_HOME=tmp_path / "another")
    assert "tfnbcheck.kernel" not in kernel.run(OURS).value
    assert "tfnbcheck" not in kernel.run("repr(__import__('sys').meta_path)").value


@pytest.mark.matrix
def test_a_fix_is_worked_out_afresh_after_an_upgrade(start, driver, tmp_path):
    python = throwaway(tmp_path / "env", tensorflow("2.16"))
    link(tmp_path / "lib" / "libcufft.so.11", parts("2.16") / "bad" / "junk")
    kernel = start(python, LD_LIBRARY_PATH=f"{tmp_path / 'lib'}:{driver}")
    assert "Remembered" in run(kernel, "%load_ext tfnbcheck\n%tfcheck fix --remember").shown
    newer = site_packages(tensorflow("2.22"))
    (site_packages(python) / "base.pth").write_text(str(newer))
    kernel.restart()
    assert kernel.run(GPUS).value == 1
    assert {path for path in kernel.run(MAPPED).value if "libcufft" in path} == {
        f"{newer}/nvidia/cufft/lib/libcufft.so.11"
    }


@pytest.mark.matrix
def test_format_1_is_read_beside_damaged_files_and_the_notebooks_variables_stay(start, python, driver, shell, tmp_path):
    prefix = os.path.realpath(tmp_path / "env")
    folder = tmp_path / "xdg_config_home" / "tfnbcheck" / hashlib.sha256(prefix.encode()).hexdigest()[:16]
    shutil.copytree(FORMAT_1, folder, ignore=shutil.ignore_patterns("*.txt"))
    startup = Path(prefix, "etc/ipython/startup", f"00-tfnbcheck-{hashlib.sha256(bytes(folder)).hexdigest()[:16]}.py")
    startup.parent.mkdir(parents=True)
    startup.write_text((FORMAT_1 / "startup.txt").read_text().replace("PREFIX", prefix).replace("FOLDER", str(folder)))
    bad = {folder / "cupti-missing.json": b'{"form\xff', folder / "gpu-hidden.json": b'{"format": 2}'}
    for path, data in bad.items():
        path.write_bytes(data)

    kernel = start(python, LD_LIBRARY_PATH=driver)
    run(kernel, "%env TF_FORCE_GPU_ALLOW_GROWTH=false")
    first = kernel.run(GPUS)
    assert (first.value, first.stdout) == (1, APPLIED)
    assert "cupti-missing.json` is damaged" in first.stderr
    assert "gpu-hidden.json` was written by a newer tfnbcheck" in first.stderr
    assert kernel.run("%env TF_FORCE_GPU_ALLOW_GROWTH").value == "false"
    assert shell("-m", "tfnbcheck", "undo").count("no longer remembered") == 2
    assert {path: path.read_bytes() for path in traces(tmp_path) if path.is_file()} == bad


def test_remembering_over_a_damaged_file_keeps_it(remember, tmp_path):
    remember("gpu-hidden")
    (entry,) = tmp_path.glob("xdg_config_home/**/gpu-hidden.json")
    good = entry.read_text()
    entry.write_text("[]")
    remember("gpu-hidden")
    assert (entry.read_text(), entry.with_suffix(".damaged").read_text()) == (good, "[]")


def test_processes_that_write_at_once_lose_nothing_and_never_read_half_a_file(python, shell, tmp_path):
    causes = ("cuda-library-missing", "cupti-missing", "gpu-hidden")
    code = "from tfnbcheck.store import remembered\nfor _ in range(100):\n"
    code += (
        "    remembered.remember({!r}), remembered.remember('ptxas-missing')\n    assert not remembered.read().damaged"
    )
    writers = [subprocess.Popen([python, "-c", code.format(cause)], env=clean_env(tmp_path)) for cause in causes]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert shell("-m", "tfnbcheck", "undo").count("no longer remembered") == 4
    assert traces(tmp_path) == []


def test_once_uninstalled_the_start_up_file_is_silent(start, python, remember, shell, tmp_path):
    remember("cuda-library-missing")
    shell("-m", "tfnbcheck", "enable")
    (tmp_path / "tfnbcheck").mkdir()  # what a stray __pycache__ leaves can still be imported
    kernel = start(python, PYTHONPATH="")
    first = kernel.run(OURS)
    assert (first.value, first.stdout, first.stderr) == ([], "", "")
    assert "tfnbcheck" not in kernel.server_log.read_text()


def test_enable_loads_it_in_new_kernels_and_disable_spares_remembered_fixes(start, python, remember, shell, tmp_path):
    shell("-m", "tfnbcheck", "enable")
    assert "nothing to undo" in shell("-m", "tfnbcheck", "undo")
    assert run(start(python), "%tfcheck log").stdout == "No native output so far.\n"
    shell("-m", "tfnbcheck", "disable")
    assert traces(tmp_path) == []

    shell("-m", "tfnbcheck", "enable")
    remember("gpu-hidden")
    shell("-m", "tfnbcheck", "disable")
    assert "tfnbcheck.kernel" not in (modules := start(python).run(OURS).value)
    assert "tfnbcheck.fixes.startup" in modules


def test_a_plain_remember_stores_no_choice_and_a_dry_run_stores_nothing(start, python, driver, tmp_path):
    kernel = start(python, LD_LIBRARY_PATH=driver, CUDA_VISIBLE_DEVICES="7")
    assert "libcusolver.so.11" in run(kernel, "%load_ext tfnbcheck\n%tfcheck fix --remember --dry-run").shown
    assert (traces(tmp_path), kernel.run(MAPPED).value) == ([], [])
    run(kernel, "%tfcheck fix\n%tfcheck fix --remember")
    assert [path.stem for path in tmp_path.glob("xdg_config_home/**/*.json")] == ["cuda-library-missing"]
    assert (
        kernel.run("%tfcheck fix gpu-hidden --strict\n'CUDA_VISIBLE_DEVICES' in __import__('os').environ").value
        is False
    )
    assert kernel.run("%tfcheck undo\n%env CUDA_VISIBLE_DEVICES").value == "7"
