"""`recommend --create`, with real uv and ipykernel. TensorFlow's wheels are small stand-ins, in a folder or on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest
from environments import ROOT, clean_env, empty_library, need_linux
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from wheels import serving, wheel

from tfnbcheck.fixes.own_source import address_in

pytestmark = pytest.mark.skipif(not (3, 10) <= sys.version_info[:2] <= (3, 14), reason="the stand-in is 2.22.1")
VERSIONS = "from importlib.metadata import version; [version(name) for name in ('tensorflow', 'keras', 'numpy')]"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """`ipykernel` gives the new environment the tests' own packages, so that nothing is downloaded."""
    need_linux()
    folder = tmp_path_factory.mktemp("index")
    versions = {"tensorflow": ["2.22.1", "2.23.0"], "keras": ["3.16.0", "3.17.0"], "numpy": ["2.5.0", "2.6.0"]}
    for name in versions:
        for version in versions[name]:
            wheel(folder, name, version, {"tensorflow/__init__.py": ""} if name == "tensorflow" else {})
    wheel(folder, "ipykernel", "7.0", {"tests.pth": str(metadata.distribution("ipykernel").locate_file(""))})
    wheel(folder, "pip", "25.0")
    wheel(folder, "tfnbcheck", "99.0", {"stranger.py": ""})
    return folder


@pytest.fixture
def env(tmp_path, index):
    places = {"XDG_DATA_HOME": tmp_path / "made" / "data", "JUPYTER_DATA_DIR": tmp_path / "made" / "jupyter"}
    settings = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": index, "PIP_CONFIG_FILE": os.devnull}
    return clean_env(tmp_path, **places, **settings, UV_NO_CACHE=1, UV_NO_CONFIG=1, UV_PYTHON_DOWNLOADS="never")


def command(name, *options):
    return [sys.executable, "-m", "tfnbcheck", "recommend", f"--create={name}", *options]


def create(env, name="mine", *options):
    return subprocess.run(command(name, *options), env=env, cwd=env["TMPDIR"], capture_output=True, text=True)


def with_copy(env, folder, origin=None):
    """tfnbcheck as an installer leaves it, with or without a note of where it came from."""
    shutil.copytree(ROOT / "tfnbcheck", folder / "tfnbcheck")
    (folder / "tfnbcheck-0.1.0.dist-info").mkdir()
    (folder / "tfnbcheck-0.1.0.dist-info" / "METADATA").write_text("Name: tfnbcheck\n")
    if origin:
        note = json.dumps({"url": origin.as_uri(), "archive_info": {}})
        (folder / "tfnbcheck-0.1.0.dist-info" / "direct_url.json").write_text(note)
    return {**env, "PYTHONPATH": str(folder)}


@pytest.fixture
def from_a_wheel(env, tmp_path):
    sources = {str(path.relative_to(ROOT)): path.read_bytes() for path in (ROOT / "tfnbcheck").rglob("*.py")}
    wheel(tmp_path / "dist", "tfnbcheck", "0.1.0", sources)
    return with_copy(env, tmp_path / "site", next((tmp_path / "dist").iterdir()))


def test_the_kernel_starts_with_the_recommendation_and_this_tfnbcheck(env, from_a_wheel, tmp_path, start):
    done = create(from_a_wheel, "My.TF", "--json")
    assert done.returncode == 0, done.stderr
    assert "Installing 5 packages. The download is at most 0.1 MB" in done.stderr
    assert json.loads(done.stdout)["kernel"]["problems"] == []

    listed = subprocess.run(
        [sys.executable, "-m", "jupyter", "kernelspec", "list", "--json"], env=env, capture_output=True
    )
    spec = json.loads(listed.stdout)["kernelspecs"]["my.tf"]["spec"]
    assert spec["display_name"] == "My.TF (TensorFlow 2.22.1)"
    kernel = start(spec["argv"][0], spec["argv"][1:-2], PYTHONPATH="")
    assert kernel.run(VERSIONS).value == ["2.22.1", "3.16.0", "2.5.0"]
    assert kernel.run("import tfnbcheck; tfnbcheck.__file__").value.startswith(str(tmp_path / "made"))

    again = create(env, "my.tf")
    assert (again.returncode, again.stderr) == (
        2,
        "tfnbcheck: There is already a kernel called my.tf. Choose another name.\n",
    )
    assert os.path.exists(spec["argv"][0])


def test_a_library_that_the_release_overlooks_is_loaded_in_the_new_kernel(from_a_wheel, index, driver, tmp_path, start):
    wheels = shutil.copytree(index, tmp_path / "wheels")
    config = "tensorflow/include/external/local_config_cuda/cuda/cuda/cuda_config.h"
    wheel(wheels, "tensorflow", "2.22.1", {"tensorflow/__init__.py": "", config: '#define TF_CUDA_VERSION "12"\n'})
    cudart = empty_library(tmp_path / "libcudart.so.12").read_bytes()
    wheel(wheels, "nvidia-cudnn-cu12", "9.20.0", {"nvidia/cuda_runtime/lib/libcudart.so.12": cudart})
    env = {**from_a_wheel, "PIP_FIND_LINKS": str(wheels), "LD_LIBRARY_PATH": str(driver)}

    (tmp_path / "a file").touch()  # so that the last step fails, after the fix has been remembered
    assert create({**env, "JUPYTER_DATA_DIR": str(tmp_path / "a file")}).returncode == 1
    assert not (tmp_path / "made").exists()
    assert os.listdir(env["XDG_CONFIG_HOME"]) == []

    made = json.loads(create(env, "mine", "--json").stdout)["kernel"]
    assert made["mended"] == ["TensorFlow 2.22.1 will not use your Stand-in GPU"]
    kernel = start(made["executable"], PYTHONPATH="", LD_LIBRARY_PATH=driver)
    assert kernel.run("import tensorflow; 'libcudart.so.12' in open('/proc/self/maps').read()").value


@pytest.mark.parametrize("origin", [None, "gone/tfnbcheck-0.1.0-py3-none-any.whl"])
def test_tfnbcheck_is_never_taken_from_an_index_by_its_name(env, tmp_path, origin):
    done = create(with_copy(env, tmp_path / "site", origin and tmp_path / origin))
    assert done.returncode == 0
    assert "tfnbcheck could not be installed" in done.stdout
    assert list((tmp_path / "made").rglob("tensorflow-2.22.1.dist-info"))
    assert not list((tmp_path / "made").rglob("stranger.py"))


@pytest.mark.parametrize(
    "name", ["", "..", "../up", "a/b", "-x", "a b", "nul", "tf.", "x" * 65, "\u212a", "tf\n", "Python3"]
)
def test_an_unsafe_or_taken_name_is_refused_before_anything_is_made(env, tmp_path, name):
    done = create(env, name)
    assert (done.returncode, done.stdout) == (2, "")
    assert "name" in done.stderr
    assert not (tmp_path / "made").exists()


def test_a_folder_that_is_there_is_left_alone(env, tmp_path):
    theirs = tmp_path / "made" / "data" / "tfnbcheck" / "environments" / "mine" / "notes.txt"
    theirs.parent.mkdir(parents=True)
    theirs.touch()
    assert "exists already" in create(env).stderr
    assert list(theirs.parent.iterdir()) == [theirs]


def test_a_failure_leaves_nothing(env, index, tmp_path):
    broken = tmp_path / "broken"
    shutil.copytree(index, broken)
    wheel(broken, "ipykernel", "7.0")  # it installs, and the last step fails
    done = create({**env, "PIP_FIND_LINKS": str(broken)})
    assert done.returncode == 1
    assert "No kernel was created" in done.stderr
    assert "No module named ipykernel" in done.stderr
    assert not (tmp_path / "made").exists()


def test_a_python_that_cannot_be_had_is_named(env, tmp_path):
    python = tmp_path / "python.py"
    script = (
        "import sys, dataclasses; from tfnbcheck import cli; from tfnbcheck.probes import process; read = process.read\n"
        "process.read = lambda: dataclasses.replace(read(), python='3.15.0'); sys.exit(cli.main(['recommend', '--create=x']))"
    )
    python.write_text(script)
    env = {**env, "PATH": str(tmp_path), "UV_NO_MANAGED_PYTHON": "1"}
    done = subprocess.run([sys.executable, python], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert "uv could not find or download Python 3.12" in done.stderr
    assert not (tmp_path / "made").exists()


def test_ctrl_c_leaves_nothing_and_ends_the_installer(env, tmp_path):
    del env["PIP_NO_INDEX"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(120)
        env["PIP_INDEX_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}/simple"
        with subprocess.Popen(command("mine"), env=env, cwd=tmp_path, stdout=subprocess.PIPE) as running:
            connection, _ = silent.accept()
            assert list((tmp_path / "made").rglob("pyvenv.cfg"))
            running.send_signal(signal.SIGINT)
            assert running.wait(60) == 130
        with connection:
            connection.settimeout(60)
            while connection.recv(4096):  # until uv's end of it has closed
                pass
    assert not (tmp_path / "made").exists()
    assert os.listdir(env["TMPDIR"]) == []


def test_a_large_download_is_named_with_its_size_and_pips_index_is_used(env, index, tmp_path, start):
    served = tmp_path / "served"
    shutil.copytree(index, served)
    with zipfile.ZipFile(served / "tensorflow-2.22.1-py3-none-any.whl", "a") as archive:
        archive.writestr("tensorflow/padding", bytes(51_000_000))
    del env["PIP_NO_INDEX"], env["PIP_FIND_LINKS"]
    dates = {path.name.partition("-py3")[0]: "2026-01-01" for path in served.iterdir()}
    with serving(served, dates) as (address, asked):
        kernel = start(**{**env, "PIP_INDEX_URL": address, "PIP_FIND_LINKS": "", "HOME": tmp_path})
        kernel.load()
        printed = kernel.run("%tfcheck recommend --create mine").stdout
    assert printed.index("  tensorflow 2.22.1 (51.0 MB)") < printed.index("The kernel mine has been created")
    assert "~/made/jupyter/kernels/mine" in printed
    assert "GET /simple/tensorflow/" in asked
    assert not [path for path in asked if "tfnbcheck" in path]


@pytest.mark.parametrize(
    ("record", "expected"),
    [  # the forms of the specification of direct_url.json
        ({"url": "file:///src/tfnbcheck", "dir_info": {"editable": True}}, "file:///src/tfnbcheck"),
        (
            {"url": "https://example.com/t.zip", "archive_info": {"hash": "sha256=2dc6"}},
            "https://example.com/t.zip#sha256=2dc6",
        ),
        (
            {
                "url": "ssh://git@example.com/t.git",
                "subdirectory": "a",
                "vcs_info": {"vcs": "git", "requested_revision": "main", "commit_id": "7921be"},
            },
            "git+ssh://git@example.com/t.git@7921be#subdirectory=a",
        ),
        ({"url": "tfnbcheck"}, None),
        ({"url": "file:///a --index-url b"}, None),
    ],
)
def test_the_origin_is_the_same_file_or_commit(record, expected):
    assert address_in(json.dumps(record)) == expected


_KEYS = st.sampled_from(["url", "vcs_info", "archive_info", "subdirectory", "vcs", "commit_id", "hash"])
_VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=8) | st.sampled_from(["file:///a", "git"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner),
    max_leaves=8,
)


@given(
    st.text()
    | _VALUES.map(json.dumps)
    | st.dictionaries(_KEYS, _VALUES).map(lambda one: json.dumps({**one, "url": "file:///a"}))
)
def test_a_damaged_origin_gives_an_address_or_nothing(record):
    address = address_in(record)
    assert address is None or Requirement(f"tfnbcheck @ {address}").url == address
