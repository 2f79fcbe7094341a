"""Installs with real pip, uv and micromamba, from folders of small packages that the tests build."""

import hashlib
import io
import json
import os
import re
import socket
import tarfile

import pytest
from environments import empty_library, environment, need, site_packages, uv
from faults import SOURCES, link, run, throwaway
from overlays import Overlay
from wheels import distribution, linked_pip, wheel

CAUSE = "cudnn-version-mismatch"
CUDNN = "import tfnbcheck\ntfnbcheck.check().facts.library('cudnn').version"
TENSORFLOW = "import tfnbcheck\ntfnbcheck.check().facts.install.version"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """cuDNN in two versions, and the files by which a TensorFlow says that it needs 9.3 and where it looks."""
    folder = tmp_path_factory.mktemp("built")
    cudnn = {
        version: empty_library(
            folder / "libcudnn.so.9", SOURCES / "cudnn.c", f'-DDEFAULT_VERSION="{version}"'
        ).read_bytes()
        for version in ("9.1.0", "9.3.0")
    }
    search = "-Wl,--enable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../nvidia/cudnn/lib:$ORIGIN/../../.."
    files = {
        "__init__.py": "",
        "libtensorflow_framework.so.2": empty_library(folder / "libtensorflow_framework.so.2", search).read_bytes(),
        "libcudart.so.12": empty_library(folder / "libcudart.so.12").read_bytes(),
        "include/external/local_config_cuda/cuda/cuda/cuda_config.h": '#define TF_CUDA_VERSION "12"\n#define TF_CUDNN_VERSION "9"\n',
        "include/third_party/gpus/cudnn/include/cudnn_version.h": "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 3\n",
    }
    return (
        cudnn,
        {f"tensorflow/{path}": data for path, data in files.items()},
        ['nvidia-cudnn-cu12>=9.3; extra == "and-cuda"'],
    )


@pytest.fixture
def python(tmp_path):
    return throwaway(tmp_path / "env", environment("plain", None, []))


@pytest.fixture(params=["pip", "uv"])
def pinned(request, start, python, built, driver, tmp_path):
    """Starts a kernel in which PyTorch has pinned a cuDNN that is too old."""
    (cudnn, files, requires), index = built, tmp_path / "index"
    for version, data in cudnn.items():
        wheel(index, "nvidia-cudnn-cu12", version, {"nvidia/cudnn/lib/libcudnn.so.9": data})
    wheel(index, "nvidia-cudnn-cu12", "9.9.0", requires=["tensorflow>=3"])  # to be had only by moving TensorFlow
    for version in ("2.19.0", "3.0.0"):
        wheel(index, "tensorflow", version, files, requires)
    wheel(index, "torch", "2.5.1", requires=["nvidia-cudnn-cu12==9.1.0"])
    uv("pip", "install", "--python", python, "--no-cache", "--no-index", "-f", index, "torch", "tensorflow==2.19.0")
    if request.param == "pip":
        linked_pip(python)
    (tmp_path / "uv.toml").write_text("no-index = true\nno-cache = true\n")
    settings = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": index, "PIP_CONFIG_FILE": os.devnull, "UV_FIND_LINKS": index}
    settings.update(UV=pytest.importorskip("uv").find_uv_bin(), UV_CONFIG_FILE=tmp_path / "uv.toml")

    def pinned(**more):
        kernel = start(python, LD_LIBRARY_PATH=driver, **{**settings, **more})
        kernel.load()
        return kernel

    pinned.installer = request.param
    return pinned


def flat(text):
    return " ".join(text.split())


def test_an_install_is_shown_first_warns_of_a_pin_and_holds_tensorflow(pinned, python):
    kernel = pinned()
    assert f"`%tfcheck fix {CAUSE}` to see what it would change" in flat(run(kernel, "%tfcheck fix").shown)
    plan = flat(run(kernel, f"%tfcheck fix {CAUSE} --install --dry-run").shown)
    start = f"{python} -m pip install" if pinned.installer == "pip" else f"uv pip install --python {python}"
    assert re.search(f"{re.escape(start)}( --no-index)? --no-deps nvidia-cudnn-cu12==9.3.0`", plan)
    assert "nvidia-cudnn-cu12 9.1.0 → 9.3.0 (0.1 MB)" in plan
    assert "It has not been tried." in plan
    assert "torch 2.5.1 needs `nvidia-cudnn-cu12==9.1.0`" in plan
    assert kernel.run(CUDNN).value == "9.1.0"

    cell = run(kernel, f"%tfcheck fix {CAUSE} --install")
    assert "\n$ " in cell.stdout
    assert "9.3.0" in cell.stdout
    assert "\x1b" not in cell.stdout
    assert "Fixed: Install NVIDIA's wheels" in cell.shown
    assert "torch 2.5.1 needs `nvidia-cudnn-cu12==9.1.0`" in flat(cell.shown)
    assert (kernel.run(CUDNN).value, kernel.run(TENSORFLOW).value) == ("9.3.0", "2.19.0")


@pytest.mark.matrix
def test_the_button_installs_only_at_the_second_click(pinned):
    kernel = pinned()
    kernel.click("Install…")
    assert "9.1.0 → 9.3.0" in kernel.widget_text
    assert kernel.run(CUDNN).value == "9.1.0"
    kernel.click("Install")
    assert kernel.run(CUDNN).value == "9.3.0"


@pytest.mark.matrix
def test_a_failure_and_a_dead_index_are_told_apart_and_change_nothing(pinned, tmp_path):
    next((tmp_path / "index").glob("*9.3.0*")).unlink()
    kernel = pinned()
    for option in ("", "--install"):
        assert "The installer failed." in run(kernel, f"%tfcheck fix {CAUSE} {option}").shown
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # it does not listen, so connections are refused
        url = f"http://127.0.0.1:{dead.getsockname()[1]}/simple"
        (tmp_path / "uv.toml").write_text("no-cache = true\n")
        settings = {
            "PIP_NO_INDEX": 0,
            "PIP_INDEX_URL": url,
            "PIP_RETRIES": 1,
            "UV_DEFAULT_INDEX": url,
            "UV_HTTP_RETRIES": 0,
        }
        run(
            kernel,
            f"import os\nos.environ.update({ ({k: str(v) for k, v in settings.items()}) }, NO_PROXY='127.0.0.1')",
        )
        for option in ("", "--install"):
            assert "The package index cannot be reached" in run(kernel, f"%tfcheck fix {CAUSE} {option}").shown
    assert (kernel.run(CUDNN).value, kernel.run(TENSORFLOW).value) == ("9.1.0", "2.19.0")


def conda_channel(folder, packages):
    records = {}
    for name, version, build, depends, files in packages:
        record = {"name": name, "version": version, "build": build, "build_number": 0, "depends": depends}
        paths = {
            "paths_version": 1,
            "paths": [
                {
                    "_path": path,
                    "path_type": "hardlink",
                    "size_in_bytes": len(data),
                    "sha256": hashlib.sha256(data).hexdigest(),
                }
                for path, data in files.items()
            ],
        }
        info = {
            "info/index.json": json.dumps(record),
            "info/paths.json": json.dumps(paths),
            "info/files": "\n".join(files),
        }
        file = folder / "linux-64" / f"{name}-{version}-{build}.tar.bz2"
        file.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(file, "w:bz2") as archive:
            for path, data in {**files, **{path: text.encode() for path, text in info.items()}}.items():
                member = tarfile.TarInfo(path)
                member.size, member.mtime = len(data), 10**9 + len(records)
                archive.addfile(member, io.BytesIO(data))
        records[file.name] = {
            **record,
            "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
            "size": file.stat().st_size,
        }
    for subdir, listed in (("linux-64", records), ("noarch", {})):
        (folder / subdir).mkdir(exist_ok=True)
        (folder / subdir / "repodata.json").write_text(json.dumps({"info": {"subdir": subdir}, "packages": listed}))


@pytest.mark.matrix
def test_condas_tensorflow_gets_condas_cudnn_and_keeps_its_build(start, python, built, driver, tmp_path):
    (cudnn, files, requires), prefix, mamba = built, tmp_path / "env", need("micromamba")
    site = site_packages(python).relative_to(prefix)
    files = {
        f"{site}/{path}": data for path, data in distribution("tensorflow", "2.19.0", files, requires, "conda").items()
    }
    packages = [("cudnn", version, "0", [], {"lib/libcudnn.so.9": data}) for version, data in cudnn.items()]
    packages += [("cudnn", "9.9.0", "0", ["tensorflow 2.19.0 cpu"], {}), ("cuda-version", "12.6", "0", [], {})]
    packages += [("tensorflow", "2.19.0", "cuda", ["cudnn"], files), ("tensorflow", "2.19.0", "cpu", [], {})]
    conda_channel(tmp_path / "channel", packages)
    link(prefix / "conda-meta" / "history", tmp_path / "history")
    (tmp_path / "history").touch()
    settings = {"MAMBA_ROOT_PREFIX": tmp_path / "root", "MAMBA_NO_RC": "true", "HOME": tmp_path, "MAMBA_EXE": mamba}
    kernel = start(python, LD_LIBRARY_PATH=driver, CONDA_CHANNELS=(tmp_path / "channel").as_uri(), **settings)
    assert kernel.run(f"!{mamba} install -qy -p {prefix} tensorflow=2.19.0=cuda cudnn=9.1\n_exit_code").value == 0
    kernel.load()
    plan = flat(run(kernel, f"%tfcheck fix {CAUSE}").shown)
    assert "tensorflow=2.19.0=cuda`" in plan
    assert "cudnn 9.1.0 → 9.3.0" in plan
    assert kernel.run(CUDNN).value == "9.1.0"
    assert "Fixed" in run(kernel, f"%tfcheck fix {CAUSE} --install").shown
    assert (kernel.run(CUDNN).value, kernel.run(TENSORFLOW).value) == ("9.3.0", "2.19.0")
    assert "Put back" in run(kernel, "%tfcheck undo --install").shown
    assert (kernel.run(CUDNN).value, list(prefix.glob("conda-meta/cuda-version*"))) == ("9.1.0", [])


@pytest.mark.matrix
def test_real_tensorflow_gets_a_wheel_that_was_installed_after_its_import(start, driver, tmp_path):
    overlay, index = Overlay(tmp_path / "env", "2.22"), tmp_path / "index"
    version = next(overlay.site.glob("nvidia_cusolver_cu12-*")).stem.partition("-")[2]
    overlay.remove("nvidia/cusolver", "nvidia_cusolver_cu12-*")
    library = empty_library(tmp_path / "built" / "libcusolver.so.11").read_bytes()
    wheel(index, "nvidia-cusolver-cu12", version, {"nvidia/cusolver/lib/libcusolver.so.11": library})
    linked_pip(overlay.python)
    kernel = start(overlay.python, LD_LIBRARY_PATH=driver, PIP_NO_INDEX=1, PIP_FIND_LINKS=index)
    run(kernel, "%load_ext tfnbcheck\nimport tensorflow as tf")
    assert "Fixed: Install NVIDIA's wheels" in run(kernel, "%tfcheck fix --install").shown
    assert kernel.run("len(tf.config.list_physical_devices('GPU'))").value == 1
