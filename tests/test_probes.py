"""The probes against the real loader, the stand-in driver and made-up folders."""

import json
import os
import re
import subprocess
import sys

import pytest
from environments import clean_env, empty_library, need, need_linux, site_packages, tensorflow
from hypothesis import given
from hypothesis import strategies as st

from tfnbcheck.probes import elf, linux, system


def run(python, tmp_path, *arguments, **variables):
    return subprocess.run(
        [python, *arguments], env=clean_env(tmp_path, **variables), cwd=tmp_path, capture_output=True, text=True
    )


def check(python, tmp_path, **variables):
    done = run(python, tmp_path, "-m", "tfnbcheck", "check", "--json", **variables)
    report = json.loads(done.stdout)
    assert done.returncode == (report["verdict"] == "broken")
    return report


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    need_linux()
    return empty_library(
        tmp_path_factory.mktemp("elf") / "libone.so.1",
        "-Wl,--enable-new-dtags,-rpath,$ORIGIN/a:/b,--no-as-needed",
        "-lm",
    )


def test_the_dynamic_section_is_read(library):
    found = elf.read(str(library))
    assert (found.soname, found.runpath, found.rpath) == ("libone.so.1", (f"{library.parent}/a", "/b"), ())
    assert "libm.so.6" in found.needed


@given(st.data())
def test_a_damaged_library_never_raises(library, data):
    content = bytearray(library.read_bytes()[: data.draw(st.integers(0, 16000))])
    for position in data.draw(st.lists(st.integers(0, 1500), max_size=20)):
        content[position : position + 1] = b"\xff"
    damaged = library.with_name("damaged")
    damaged.write_bytes(content)
    elf._read.cache_clear()
    assert (elf.read(str(damaged)) is not None) == (content[:4] == b"\x7fELF" and len(content) >= 20)


def test_the_loaders_cache_is_read_as_ldconfig_reads_it():
    need_linux()
    listed = subprocess.check_output([need("ldconfig", "/sbin/ldconfig"), "-p"], text=True)
    assert linux._cached("libm.so.6") == re.findall(r"\tlibm\.so\.6 .* => (.*)", listed) != []


def test_only_nvidias_display_devices_count_as_cards(tmp_path):
    for name, vendor, kind in (("a", "0x10de", "0x030200"), ("b", "0x10de", "0x040300"), ("c", "0x8086", "0x030000")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "vendor").write_text(vendor)
        (tmp_path / name / "class").write_text(kind)
        (tmp_path / name / "device").write_text("0x20b0\n")
    assert system._card_ids(str(tmp_path)) == (0x20B0,)


def test_it_works_in_my_terminal(tmp_path):
    other = tensorflow("2.21")
    (finding,) = check(sys.executable, tmp_path, PATH=f"{other.parent}{os.pathsep}{os.environ['PATH']}")["findings"]
    assert finding["id"] == "tensorflow-missing"
    assert f"TensorFlow 2.21.0 is installed for `{other}`" in finding["detail"]
    assert finding["fixes"][1]["commands"][-1].startswith(f"{other} -m ipykernel install")


def test_a_figure_that_nvml_cannot_give_costs_only_that_figure(tmp_path, driver):
    script = "import tfnbcheck\nfor gpu in tfnbcheck.check().facts.driver.gpus: print(gpu.load, gpu.power, gpu.temperature, gpu.capability)"
    done = run(
        tensorflow("2.21"),
        tmp_path,
        "-c",
        script,
        LD_LIBRARY_PATH=driver,
        STANDIN_GPU_COUNT=2,
        STANDIN_UTILIZATION=-1,
        STANDIN_POWER_MW=-1,
    )
    assert done.stdout == "None None 41 (8, 0)\n" * 2


def test_a_library_that_crashes_as_it_loads_is_blamed_and_passed_over(tmp_path, driver):
    source = "void abort(void); __attribute__((constructor)) void start(void) { abort(); }"
    bad = empty_library(tmp_path / "old" / "libcufft.so.11", source=source)
    findings = {
        one["id"]: one
        for one in check(tensorflow("2.21"), tmp_path, LD_LIBRARY_PATH=f"{driver}:{bad.parent}")["findings"]
    }
    assert f"`{bad}`, does not work: loading it crashed" in findings["cuda-library-conflict"]["detail"]
    preload = findings["cuda-library-conflict"]["fixes"][0]["preload"]
    assert any(path.endswith("nvidia/cufft/lib/libcufft.so.11") for path in preload)
    assert str(bad) not in preload


def test_a_gpu_that_another_package_has_already_lost_is_not_called_fixed(tmp_path, driver):
    script = (
        "import ctypes, tfnbcheck\nctypes.CDLL('libcuda.so.1').cuInit(0)\nprint(tfnbcheck.fix('gpu-hidden')[0].status)"
    )
    assert (
        run(tensorflow("2.21"), tmp_path, "-c", script, LD_LIBRARY_PATH=driver, CUDA_VISIBLE_DEVICES=3).stdout
        == "restart\n"
    )


def test_bindings_that_do_not_import_cost_the_figures_and_do_not_blame_the_driver(tmp_path, driver):
    (tmp_path / "pynvml.py").write_text("raise RuntimeError")
    (tmp_path / "nvidia_ml_py-1.0.dist-info").mkdir()
    script = "import tfnbcheck\nreport = tfnbcheck.check()\nprint(report.root.id, report.facts.driver.nvml, report.facts.driver.gpus[0].memory_total)"
    done = run(tensorflow("2.21"), tmp_path, "-c", script, LD_LIBRARY_PATH=driver)
    assert done.stdout == "cuda-library-missing 0 None\n"


def test_a_vendored_tensorflow_is_known_by_its_files_and_one_further_down_the_path_does_not_count(tmp_path):
    (tmp_path / "tensorflow").symlink_to(site_packages(tensorflow("2.21")) / "tensorflow")
    script = "import sys, tfnbcheck\nsys.path.append('later')\nreport = tfnbcheck.check()\nprint(report.facts.install.version, report.verdict)"
    for name in ("tensorflow_cpu-2.19.0", "tensorflow_gpu-2.9.0"):
        (tmp_path / "later" / f"{name}.dist-info").mkdir(parents=True)
        (tmp_path / "later" / f"{name}.dist-info" / "METADATA").touch()
    assert run(tensorflow("2.21"), tmp_path, "-c", script).stdout == "2.21.0 ok\n"


def test_a_script_called_tensorflow_is_named(tmp_path):
    (tmp_path / "tensorflow.py").touch()
    (finding,) = check(tensorflow("2.21"), tmp_path)["findings"]
    assert str(tmp_path / "tensorflow.py") in finding["detail"]
    assert [fix["title"] for fix in finding["fixes"]] == ["Rename that file"]


def test_after_a_preload_another_cuda_library_may_have_started_the_driver(tmp_path, driver):
    (tmp_path / "cupy.py").write_text("import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)")
    code = "import tfnbcheck\ntfnbcheck.fix()\nimport cupy\nprint(tfnbcheck.fix('gpu-hidden')[0].status)"
    env = clean_env(tmp_path, LD_LIBRARY_PATH=driver, CUDA_VISIBLE_DEVICES=7)
    done = subprocess.run([tensorflow("2.21"), "-c", code], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "restart\n"
