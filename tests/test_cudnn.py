"""cuDNN's parts, its code for the card, and the wheels that share its files: real pip and uv, on small wheels."""

import json
import os
import subprocess
import zipfile

import pytest
from environments import clean_env, empty_library, environment, need, site_packages, tensorflow, uv
from faults import link_all, run, standin_cudnn, throwaway
from references import first_binary
from samples import absl
from wheels import distribution, linked_pip

import tfnbcheck
from tfnbcheck.diagnose.report import diagnose
from tfnbcheck.model.code import Code, Target
from tfnbcheck.model.events import Snapshot
from tfnbcheck.model.facts import Facts, Install, Library, Package
from tfnbcheck.model.machine import Driver, Gpu

CONFLICT, MISSING, ARCHITECTURE = "cuda-library-conflict", "cuda-library-missing", "gpu-arch-unsupported"
# The small TensorFlow has no tools for XLA, so those findings depend on the machine.
PROBLEMS = "import tfnbcheck\n[one.id for one in tfnbcheck.check().problems if one.link != 'xla']"
BUILT_FOR = "import ctypes; ctypes.CDLL('{}/nvidia/cudnn/lib/libcudnn.so.9').cudnnGetCudartVersion()"
# As the real one does, it loads cuDNN as it is imported.
TORCH = (
    "import ctypes, os\nctypes.CDLL(os.path.dirname(__path__[0]) + '/nvidia/cudnn/lib/libcudnn.so.9').cudnnGetVersion()"
)


def wheel(index, name, version, files, requires=()):
    """With the files' sizes in its RECORD, as NVIDIA's have."""
    files = distribution(name, version, files, requires)
    record = next(path for path in files if path.endswith("RECORD"))
    files[record] = "".join(f"{path},,{'' if path == record else len(data)}\n" for path, data in files.items())
    with zipfile.ZipFile(index / f"{name.replace('-', '_')}-{version}-py3-none-any.whl", "w") as archive:
        for path, data in files.items():
            archive.writestr(path, data)


def cudnn_files(folder, version, cuda, code_from):
    """The stand-in, with GPU code cut from a real library. Two real builds differ in size, and so do these."""
    real = next((site_packages(tensorflow("2.21")) / "nvidia").glob(f"*/lib/{code_from}"))
    code, files = first_binary(real, ".nv_fatbin", folder / "code"), {}
    for path in standin_cudnn(version, cuda).glob("lib*"):
        added = ["--add-section", f".nv_fatbin={code}"] if "_ops" in path.name else []
        subprocess.run([need("objcopy"), *added, path, folder / "part"], check=True)
        files[f"nvidia/cudnn/lib/{path.name}"] = (folder / "part").read_bytes() + bytes(cuda // 1000)
    return files


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    index, folder = tmp_path_factory.mktemp("index"), tmp_path_factory.mktemp("built")
    for name, version, cuda, code_from in (
        ("cu12", "9.10.2", 12090, "libcublas.so.12"),  # for 5.0 and later
        ("cu12", "9.29.0", 12090, "libcudnn_cnn.so.9"),  # for 7.5 and later
        ("cu13", "9.28.1", 13020, "libcudnn_cnn.so.9"),
    ):
        wheel(index, f"nvidia-cudnn-{name}", version, cudnn_files(folder, version, cuda, code_from))
    for name in ("cu12", "cu13"):
        wheel(index, f"nvidia-nccl-{name}", "2.32.3", {"nvidia/nccl/lib/libnccl.so.2": "x" * int(name[2:])})
    search = "-Wl,--enable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../nvidia/cudnn/lib"
    files = {
        "__init__.py": "",
        "libtensorflow_framework.so.2": empty_library(folder / "libtensorflow_framework.so.2", search).read_bytes(),
        "libcudart.so.12": empty_library(folder / "libcudart.so.12").read_bytes(),
        "libcupti.so.12": empty_library(folder / "libcupti.so.12").read_bytes(),
        "include/external/local_config_cuda/cuda/cuda/cuda_config.h": '#define TF_CUDA_VERSION "12"\n#define TF_CUDNN_VERSION "9"\n',
        "include/third_party/gpus/cudnn/include/cudnn_version.h": "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 10\n",
    }
    extra = ['nvidia-cudnn-cu12<10,>=9.10; extra == "and-cuda"', 'nvidia-nccl-cu12; extra == "and-cuda"']
    wheel(index, "tensorflow", "2.20.0", {f"tensorflow/{path}": data for path, data in files.items()}, extra)
    pins = ["nvidia-cudnn-cu13==9.28.1", "nvidia-nccl-cu13==2.32.3"]
    wheel(index, "torch", "2.16.0", {"torch/__init__.py": TORCH}, pins)
    return index


class Machine:
    """An environment with the small TensorFlow and its wheels."""

    def __init__(self, folder, index, driver):
        self.folder, self.index, self.driver = folder, index, driver
        self.python = throwaway(folder / "env", environment("plain", None, []))
        self.site = site_packages(self.python)
        self.cudnn = self.site / "nvidia" / "cudnn" / "lib"
        (folder / "uv.toml").write_text("no-index = true\nno-cache = true\n")
        self.variables = {
            "LD_LIBRARY_PATH": driver,
            "PIP_NO_INDEX": 1,
            "PIP_FIND_LINKS": index,
            "PIP_CONFIG_FILE": os.devnull,
            "UV": pytest.importorskip("uv").find_uv_bin(),
            "UV_FIND_LINKS": index,
            "UV_CONFIG_FILE": folder / "uv.toml",
        }
        self.install("tensorflow[and-cuda]")

    def install(self, *words):
        uv("pip", "install", "--python", self.python, "--no-cache", "--no-index", "-f", self.index, *words)

    def uninstall(self, *names):
        uv("pip", "uninstall", "--python", self.python, *names)

    def ahead(self, folder):
        self.variables["LD_LIBRARY_PATH"] = f"{folder}:{self.driver}"

    def script(self, code, **variables):
        env = clean_env(self.folder, **{**self.variables, **variables})
        return subprocess.run([self.python, "-c", code], env=env, cwd=self.folder, capture_output=True, text=True)

    def problems(self, **variables):
        code = "import json, tfnbcheck\nreport = tfnbcheck.check()\nassert not report.faults, report.faults\n"
        done = self.script(
            code + "print(json.dumps([p.to_dict() for p in report.problems if p.link != 'xla']))", **variables
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def fix(self, cause, then="", **variables):
        code = f"import tfnbcheck\n(done,) = tfnbcheck.fix({cause!r}, install=True)\nprint(done.status, done.message)\n"
        done = self.script(code + then, **variables)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def starts_cudnn(self):
        """Code that prints what cuDNN answers as it loads its parts."""
        library = f"ctypes.CDLL('{self.cudnn}/libcudnn.so.9')"
        return f"import ctypes\nprint('cudnnCreate', {library}.cudnnCreate(ctypes.byref(ctypes.c_void_p())))"


@pytest.fixture
def machine(tmp_path, index, driver):
    return Machine(tmp_path, index, driver)


def test_a_cudnn_with_no_code_for_the_card_is_replaced_by_the_last_that_has(machine):
    assert machine.problems(STANDIN_CC="7.5") == []
    (problem,) = machine.problems(STANDIN_CC="6.1", STANDIN_GPU_NAME="GTX 1080")
    assert (problem["severity"], problem["title"]) == ("broken", "cuDNN 9.29.0 has no code for your GTX 1080")
    assert "fixed Installed: nvidia-cudnn-cu12 9.29.0 → 9.10.2" in machine.fix(ARCHITECTURE, STANDIN_CC="6.1")
    assert machine.problems(STANDIN_CC="6.1") == []


def test_an_install_for_another_cause_does_not_bring_such_a_cudnn(machine):
    machine.uninstall("nvidia-cudnn-cu12")
    assert "fixed Installed: nvidia-cudnn-cu12 9.10.2" in machine.fix(MISSING, STANDIN_CC="7.0")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_pytorchs_cudnn_is_foreseen_and_the_repair_says_what_it_costs(machine, installer):
    machine.install("torch")
    if installer == "pip":
        linked_pip(machine.python)
    (problem,) = machine.problems()
    assert (problem["id"], problem["severity"]) == (CONFLICT, "broken")
    assert problem["detail"].startswith("PyTorch 2.16.0 installed `nvidia-cudnn-cu13`, which overwrote the files of")
    assert "Driver 575.57.08 supports CUDA only up to 12.9" in problem["detail"]
    said = machine.fix(CONFLICT)
    assert "fixed Installed: nvidia-cudnn-cu12 9.29.0 again, nvidia-nccl-cu12 2.32.3 again." in said
    assert "Warning: After the repair, PyTorch 2.16.0 will get TensorFlow's files" in said
    assert machine.script(f"{BUILT_FOR.format(machine.site)} == 12090 or exit(1)").returncode == 0
    assert (machine.site / "nvidia/nccl/lib/libnccl.so.2").stat().st_size == 12
    assert machine.problems(STANDIN_GPU_COUNT=2) == []


def test_with_a_driver_for_cuda_13_it_is_broken_only_on_an_old_card(machine):
    machine.install("torch")
    driver = {"STANDIN_DRIVER_VERSION": "580.95.05", "STANDIN_CUDA_VERSION": 13000}
    assert [one["severity"] for one in machine.problems(**driver)] == ["degraded"]
    assert [one["severity"] for one in machine.problems(**driver, STANDIN_CC="7.0")] == ["broken"]


@pytest.mark.parametrize("imports", ["tensorflow", "torch, tensorflow", "tensorflow, torch"])
def test_once_pytorch_has_loaded_its_cudnn_the_repair_needs_a_restart(machine, start, imports):
    machine.install("torch")
    kernel = start(machine.python, **machine.variables)
    kernel.load()
    run(kernel, f"import {imports}")
    said = run(kernel, f"%tfcheck fix {CONFLICT} --install").shown
    assert ("Needs a restart" in said, "Fixed" in said) == ("torch" in imports, "torch" not in imports), said
    if "torch" in imports:
        assert kernel.run(BUILT_FOR.format(machine.site)).value == 13020
        assert kernel.run(PROBLEMS).value == [CONFLICT]
        assert kernel.run(f"tfnbcheck.check().problem({CONFLICT!r}).fixes[0].title").value == "Restart the kernel"
        kernel.restart()
    assert kernel.run(PROBLEMS).value == []
    assert kernel.run(BUILT_FOR.format(machine.site)).value == 12090


def test_the_files_that_an_uninstall_has_deleted_are_put_back(machine):
    machine.install("torch")
    machine.uninstall("torch")
    assert "`nvidia-cudnn-cu13`, which usually comes with PyTorch" in machine.problems()[0]["detail"]
    machine.uninstall("nvidia-cudnn-cu13", "nvidia-nccl-cu13")
    (problem,) = machine.problems()
    assert (problem["id"], "PyTorch" in problem["detail"]) == (MISSING, True)
    said = machine.fix(MISSING, then=machine.starts_cudnn())
    assert "fixed Installed: nvidia-cudnn-cu12 9.29.0 again, nvidia-nccl-cu12 2.32.3 again." in said
    assert "Warning" not in said
    assert said.endswith("cudnnCreate 0\n")


def test_tensorflow_installed_after_pytorch_has_its_own_files(machine):
    machine.install("torch")
    machine.install("--reinstall", "tensorflow[and-cuda]")
    assert machine.problems(STANDIN_GPU_COUNT=2) == []


@pytest.mark.parametrize("cause", [CONFLICT, MISSING])
def test_nccl_matters_only_with_several_gpus(machine, cause):
    machine.install("nvidia-nccl-cu13")
    if cause == MISSING:
        machine.uninstall("nvidia-nccl-cu13")
    assert machine.problems() == []
    assert [(one["id"], one["severity"]) for one in machine.problems(STANDIN_GPU_COUNT=2)] == [(cause, "degraded")]
    assert "fixed Installed: nvidia-nccl-cu12 2.32.3 again." in machine.fix(cause, STANDIN_GPU_COUNT=2)


def test_a_file_that_was_patched_is_not_taken_for_an_overwritten_one(machine):
    (machine.site / "nvidia/nccl/lib/libnccl.so.2").write_text("patched")
    assert machine.problems(STANDIN_GPU_COUNT=2) == []


@pytest.mark.parametrize(("part", "severity"), [("graph", "broken"), ("heuristic", "broken"), ("adv", "degraded")])
def test_an_absent_part_is_foreseen_and_put_back(machine, part, severity):
    (machine.cudnn / f"libcudnn_{part}.so.9").unlink()
    assert "Unable to load any of" in machine.script(machine.starts_cudnn()).stderr
    (problem,) = machine.problems()
    assert (problem["id"], problem["severity"]) == (MISSING, severity)
    assert f"will not find `libcudnn_{part}.so.9`" in problem["detail"]
    assert machine.fix(MISSING, then=machine.starts_cudnn()).endswith("fault is gone.\ncudnnCreate 0\n")


def test_a_part_of_another_version_is_foreseen_and_its_own_are_loaded_first(machine, tmp_path):
    machine.ahead(link_all(tmp_path / "old", standin_cudnn("9.1.0").glob("libcudnn_ops*")))
    assert machine.script(machine.starts_cudnn()).stdout == "cudnnCreate 1002\n"
    (problem,) = machine.problems()
    assert (problem["id"], problem["severity"]) == (CONFLICT, "broken")
    assert f"`{tmp_path}/old/libcudnn_ops.so.9`" in problem["detail"]
    assert machine.fix(CONFLICT, then=machine.starts_cudnn()).endswith("fault is gone.\ncudnnCreate 0\n")


def test_the_same_parts_in_another_folder_are_no_fault(machine, tmp_path):
    machine.ahead(link_all(tmp_path / "same", standin_cudnn("9.29.0").glob("libcudnn_*")))
    assert machine.problems() == []


@pytest.mark.matrix
def test_nvidias_own_cudnn_is_preloaded_whole_past_an_older_one(tmp_path, driver):
    python, old = tensorflow("2.22"), site_packages(tensorflow("2.19")) / "nvidia" / "cudnn" / "lib"
    code = (
        "import ctypes, tfnbcheck\nprint(tfnbcheck.fix('cudnn-version-mismatch')[0].status)\n"
        "cudnn = ctypes.CDLL('libcudnn.so.9')\n"
        "print(cudnn.cudnnGetVersion() >= 91000, cudnn.cudnnOpsVersionCheck(), cudnn.cudnnCnnVersionCheck())\n"
        f"print({str(old)!r} in open('/proc/self/maps').read(), 'engines_precompiled' in open('/proc/self/maps').read())"
    )
    env = clean_env(tmp_path, LD_LIBRARY_PATH=f"{old}:{driver}")
    done = subprocess.run([python, "-c", code], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["fixed", "True", "0", "0", "False", "True"], done.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Could not create cudnn handle: <unknown cudnn status: 1002>", CONFLICT),
        ("Could not create cudnn handle: <unknown cudnn status: 1008>", MISSING),
        ("UNKNOWN: <unknown cudnn status: 5003>", ARCHITECTURE),
    ],
)
def test_a_status_that_tensorflow_has_no_name_for_is_read_by_its_number(line, cause):
    """The numbers are those of cudnn_graph.h."""
    assert [one.id for one in tfnbcheck.explain(absl("E", "cuda_dnn.cc:534", line)).problems] == [cause]


def test_a_second_card_that_cudnn_has_dropped_is_mentioned_quietly():
    new, old = Gpu(0, "RTX 4090", (8, 9)), Gpu(1, "GTX 1080", (6, 1))
    code = Code(frozenset([Target((7, 5)), Target((8, 0))]))
    facts = Facts(
        "TensorFlow",
        install=Install("/v", Package("tensorflow", "2.22.1", ('nvidia-cudnn-cu12; extra == "and-cuda"',))),
        driver=Driver("575.57", "12.9", 0, 0, gpus=(new, old), visible=(new, old)),
        libraries=(Library("cudnn", "libcudnn.so.9", path="/v/libcudnn.so.9", version="9.29.0", code=(code,)),),
    )
    problem = diagnose(Snapshot((), facts)).problem(ARCHITECTURE)
    assert (problem.severity, problem.quiet) == ("degraded", True)
    assert problem.automatic.export().install == ["nvidia-cudnn-cu12<9.11"]
