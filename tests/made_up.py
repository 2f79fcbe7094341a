"""For each cause that needs no log, made-up facts or figures that show it."""

from dataclasses import replace

from machines import machine

from tfnbcheck.model.code import Code, Target
from tfnbcheck.model.events import Snapshot
from tfnbcheck.model.facts import (
    BackEnd,
    Conflict,
    Damage,
    Defect,
    Install,
    Interpreter,
    Library,
    Package,
    Replaced,
    Setting,
    SpoiltWheel,
    Stage,
)
from tfnbcheck.model.machine import Driver, Ending, Gpu, Holder, Job, System, Toolkit, Xla
from tfnbcheck.model.runs import GpuUse, Place, Retracing, Round, Run, Share, SlowLayer, Source, Visible, Wait

MIB, GIB = 1 << 20, 1 << 30
SITE = "/env/lib/python3.12/site-packages"
WHEELS = ("nvidia-cudnn-cu12>=9.3,<10", "nvidia-cusolver-cu12", "nvidia-cuda-nvcc-cu12", "nvidia-nccl-cu12")
LIBCUDA = Library("driver", "libcuda.so.1", path="/usr/lib/libcuda.so.1")
NVML = Library("nvml", "libnvidia-ml.so.1", False, "/usr/lib/libnvidia-ml.so.1")
NO_DRIVER = (replace(LIBCUDA, path=None), replace(NVML, path=None))
CUSOLVER = Library("cusolver", "libcusolver.so.11")
GOOD_CUSOLVER = f"{SITE}/nvidia/cusolver/lib/libcusolver.so.11"
CUDNN = Library("cudnn", "libcudnn.so.9", path=f"{SITE}/nvidia/cudnn/lib/libcudnn.so.9", version="9.29.0")
CUDNN_WHEEL = Package("nvidia-cudnn-cu12", "9.29.0", folder=SITE)
NVCC = Toolkit(
    f"{SITE}/nvidia/cuda_nvcc",
    f"{SITE}/nvidia/cuda_nvcc/nvvm/libdevice",
    f"{SITE}/nvidia/cuda_nvcc/bin/ptxas",
    "12.9.86",
)
FREE = Gpu(1, "RTX 4090", (8, 9), 24 * GIB, GIB)
FULL = replace(FREE, index=0, memory_used=24 * GIB - 200 * MIB)
LOCKED = replace(FREE, index=0, mode="exclusive", holders=(Holder(7, locks=True),))
WINDOWS = System("windows", cards=1)


def code(*capabilities, ptx=None):
    return Code(frozenset([*map(Target, capabilities), *filter(None, [ptx])]))


def tensorflow(version="2.19.0", *requires, **more):
    package = Package("tensorflow", version, requires, folder=SITE)
    return Install(f"{SITE}/tensorflow", package, **{"cuda": "12.5", "cudnn": "9.3", "wheels": WHEELS, **more})


def other(name, version, *requires, **more):
    return Install(f"{SITE}/{name}", Package(name, version, requires), **{"cuda": "12", **more})


def packages(*installed):
    return {package.name: package for package in installed}


def desktop(*libraries, card="RTX 4090", release="575.57.08", **changes):
    """Linux with TensorFlow and a card that works, but for these changes."""
    facts = machine("linux", "3.12", card, driver=release, install=tensorflow(), libraries=(LIBCUDA, NVML, *libraries))
    return replace(facts, **changes)


def laptop(**changes):
    return replace(machine(install=tensorflow()), **changes)


def driver(**changes):
    return replace(desktop().driver, **changes)


def cards(*gpus):
    return driver(gpus=gpus, visible=gpus)


def process(**changes):
    return replace(machine().process, **changes)


def from_the_start(**variables):
    return process(env=variables, starting_env=variables)


def jax(*libraries, **changes):
    install = other("jax", "0.10.2", 'jax-cuda12-plugin; extra == "cuda12"', build=changes.pop("build", "cuda"))
    return desktop(*libraries, **{"framework": "JAX", "install": install, **changes})


def torch(*libraries, **changes):
    return desktop(*libraries, **{"framework": "PyTorch", "install": other("torch", "2.14.1"), **changes})


def keras(name, **more):
    return BackEnd(name, known=("tensorflow", "jax", "torch"), installed=("tensorflow",), **more)


# For each cause, the name of each case and its facts.
FORECASTS = {
    "install-damaged": {
        "the import fails": laptop(install=None, damage=Damage(Package("tensorflow", "2.19.0"), ("tensorflow/__init__.py", "b", "c"))),
        "the import works": laptop(damage=Damage(Package("tensorflow", "2.19.0"), ("tensorflow/lite/a.py",), stops_import=False)),
    },
    "keras-backend": {
        "a wrong name": laptop(back_end=keras("tf", is_installed=False)),
        "not installed": laptop(back_end=keras("jax", is_installed=False)),
        "set too late": laptop(back_end=keras("jax", settled="tensorflow")),
    },
    "tensorflow-missing": {
        "nowhere": laptop(install=None),
        "in another environment": laptop(install=None, elsewhere=(Interpreter("/other/bin/python", "2.19.0", False),)),
        "a file of that name": laptop(install=None, impostor="/project/tensorflow.py"),
    },
    "cpu-no-avx": {"Linux": laptop(system=System(avx=False))},
    "native-dll-load-failed": {"no Visual C++": laptop(system=System("windows"), missing_runtime=("msvcp140_1.dll",))},
    "numpy-incompatible": {
        "known to fail": laptop(install=tensorflow("2.15.1", "numpy>=1.23.5"), packages=packages(Package("numpy", "2.2.6"))),
        "not tested": laptop(install=tensorflow("2.19.0", "numpy<2.2"), packages=packages(Package("numpy", "2.2.6"))),
    },
    "protobuf-incompatible": {
        "too new": laptop(install=tensorflow("2.10.1", "protobuf>=3.9"), packages=packages(Package("protobuf", "5.29.5"))),
    },
    "keras-incompatible": {
        "too new": laptop(install=tensorflow("2.15.1", "keras==2.15.*"), packages=packages(Package("keras", "3.10.0"))),
        "no tf_keras": laptop(process=from_the_start(TF_USE_LEGACY_KERAS="1")),
    },
    "tensorflow-overlap": {
        "two builds": laptop(packages=packages(tensorflow().package, Package("tensorflow-cpu", "2.18.1", folder=SITE))),
    },
    "plugin-abi-mismatch": {
        "tensorflow-text": laptop(packages=packages(Package("tensorflow-text", "2.18.1", ("tensorflow<2.19",)))),
        "tensorflow-metal": machine("mac", install=tensorflow("2.20.0", build="cpu"), packages=packages(Package("tensorflow-metal", "1.2.0"))),
        "JAX's plug-in": jax(install=other("jax", "0.10.2", misfits=(Conflict(Package("jaxlib", "0.10.2"), "jax-cuda12-plugin", "==0.10.2", "0.6.2"),))),
    },
    "package-changed": {"NumPy": laptop(replaced=(Replaced(Package("numpy", "1.26.4"), "2.1.3"),))},
    "package-conflict": {"declared": laptop(conflicts=(Conflict(Package("jax", "0.10.2"), "ml-dtypes", ">=0.5", "0.3.2"),))},
    "jax-setting": {
        "refused": jax(settings=(Setting("XLA_PYTHON_CLIENT_MEM_FRACTION", "50%", "refused", "0.5"),)),
        "misread": jax(settings=(Setting("XLA_PYTHON_CLIENT_PREALLOCATE", "FALSE", "misread", "false"),)),
        "too late": jax(settings=(Setting("XLA_PYTHON_CLIENT_PREALLOCATE", "false", "too late"),)),
    },
    "granted-gpu-missing": {
        "Slurm": laptop(job=Job("Slurm", "SLURM_JOB_GPUS")),
        "Apptainer": laptop(job=Job("Slurm", "SLURM_JOB_GPUS"), system=System(container="apptainer")),
    },
    "login-node": {"Slurm": laptop(job=Job("Slurm", is_login_node=True))},
    "restart-needed": {
        "TensorFlow": desktop(process=process(stage=Stage.LISTED, listed=0)),
        "JAX": jax(process=process(stage=Stage.LISTED, listed=0)),
    },
    "cpu-only-build": {
        "Linux": desktop(install=tensorflow(build="cpu")),
        "Windows": desktop(system=WINDOWS, install=tensorflow(build="cpu")),
        "JAX": jax(build="cpu"),
        "PyTorch": torch(install=other("torch", "2.14.1", build="cpu")),
    },
    "gpu-hidden": {
        "a wrong number": desktop(driver=driver(init=100, hidden=True, visible=()), process=from_the_start(CUDA_VISIBLE_DEVICES="3")),
        "JAX_PLATFORMS": jax(settings=(Setting("JAX_PLATFORMS", "cpu", "keeps to the CPU"),), process=from_the_start(JAX_PLATFORMS="cpu")),
    },
    "driver-version-mismatch": {
        "after an upgrade": desktop(driver=driver(init=803, module_version="550.90.07")),
        "in a container": desktop(driver=driver(init=804), system=System(container="docker")),
    },
    "driver-missing": {
        "Ubuntu": desktop(system=System(cards=1, family="ubuntu debian"), driver=Driver(), libraries=NO_DRIVER),
        "WSL": desktop(system=System(cards=1, wsl=True), driver=Driver(), libraries=NO_DRIVER),
        "the module is not loaded": desktop(system=System(cards=1), driver=Driver(init=100, nvml=9)),
        "the stub": desktop(system=System(cards=1), driver=Driver(init=34)),
    },
    "driver-init-failed": {
        "after a suspend": desktop(driver=driver(init=999)),
        "no Fabric Manager": desktop(driver=driver(init=802)),
        "exclusive mode": desktop(driver=cards(LOCKED)),
    },
    "driver-slow": {"no answer": desktop(driver=Driver(failure=Ending(20)))},
    "no-device": {
        "a container": desktop(system=System(cards=1, container="docker"), driver=Driver("575.57.08", "12.9", 100, 0)),
        "MIG": desktop(driver=driver(init=100, gpus=(replace(FREE, mig_instances=0),), visible=())),
    },
    "driver-too-old": {
        "TensorFlow": desktop(card="Tesla T4", release="470.256.02"),
        "PyTorch": torch(install=other("torch", "2.14.1", cuda="13.0")),
    },
    "gpu-arch-unsupported": {
        "too old": desktop(card="GTX 970", install=tensorflow(code=code((6, 0), (9, 0)))),
        "too new": desktop(card="RTX 5090", install=tensorflow(code=code((6, 0), ptx=Target((9, 0), True, "a")))),
        "a slow start": desktop(card="H100", install=tensorflow("2.10.1", code=code((3, 5), ptx=Target((8, 0), True)))),
        "cuDNN has no code": desktop(replace(CUDNN, defect=Defect("no code"), code=(code((7, 5), (12, 0)),)), card="GTX 1080"),
    },
    "zlib-missing": {
        "not installed": desktop(Library("cudnn", "cudnn64_8.dll", path="C:\\cudnn64_8.dll", version="8.6.0"), Library("zlibwapi", "zlibwapi.dll", False), system=WINDOWS),
    },
    "cuda-library-conflict": {
        "a bad copy comes first": desktop(replace(CUSOLVER, path="/opt/lib/libcusolver.so.11", defect=Defect("does not load", "file too short"), spare=GOOD_CUSOLVER)),
        "PyTorch's cuDNN": desktop(
            replace(CUDNN, cuda="13.0", defect=Defect("other CUDA")),
            spoilt_wheels=(SpoiltWheel(CUDNN_WHEEL, twin=Package("nvidia-cudnn-cu13", "9.28.1"), users=(Package("torch", "2.14.1"),)),),
        ),
        "replaced on disk": desktop(replace(CUDNN, loaded=True, defect=Defect("replaced"))),
    },
    "cudnn-version-mismatch": {
        "pinned by PyTorch": desktop(
            replace(CUDNN, version="9.1.0", defect=Defect("wrong version")),
            packages=packages(Package("torch", "2.5.1", ("nvidia-cudnn-cu12==9.1.0.70",))),
        ),
    },
    "cuda-library-missing": {
        "installed in another folder": desktop(replace(CUSOLVER, spare=GOOD_CUSOLVER), install=tensorflow("2.21.0")),
        "not installed": desktop(CUSOLVER),
        "a part of cuDNN": desktop(replace(CUDNN, defect=Defect("lacks parts", files=("libcudnn_cnn.so.9",)))),
        "Windows": desktop(Library("cudart", "cudart64_110.dll"), system=WINDOWS, install=tensorflow("2.10.1", cuda="11.2", cudnn="8"), toolkits=("12.4",)),
        "PyTorch": torch(CUSOLVER),
    },
    "libdevice-missing": {"installed in another folder": desktop(xla=Xla(None, NVCC, (NVCC,)))},
    "ptxas-too-old": {"an old toolkit comes first": desktop(xla=Xla(NVCC.libdevice, Toolkit("/usr", None, "/usr/bin/ptxas", "10.1.243"), (NVCC,)))},
    "ptxas-missing": {"not installed": desktop(xla=Xla(NVCC.libdevice))},
    "gpu-memory-at-init": {"one full card": desktop(driver=cards(FULL)), "another is free": desktop(driver=cards(FULL, FREE))},
    "cupti-missing": {"installed in another folder": desktop(Library("cupti", "libcupti.so.12", False, spare="/opt/cuda/libcupti.so.12"))},
}  # fmt: skip

T4, MOSTLY = GpuUse(0, "Tesla T4", 0.07, 1200 * MIB, 15 * GIB), Share(0.9, 0.9)


def run(**figures):
    measured = Run(
        "TensorFlow", 3, 48.0, is_long=True, trains=True, **{"gpus": (T4,), "gpus_offered": 1, "peak": GIB, **figures}
    )
    return Snapshot(facts=desktop(card="Tesla T4"), measured=measured, placed=measured, ended_cleanly=True)


MEASURED = {
    "ran-on-cpu": {
        "set_visible_devices": Snapshot(facts=desktop(), visible=Visible("TensorFlow", (), "set_visible_devices", Place(2, line=3), True)),
        "tf.device": run(gpus=(), scope=Place(3, line=1)),
    },
    "gpus-unused": {"one of eight": run(gpus_offered=8)},
    "input-wait": {"a generator": run(wait=Wait(Source("generator", "read_scans", Place(2, line=7)), MOSTLY))},
    "gpu-starved": {"a pipeline": run(wait=Wait(Source("pipeline"), MOSTLY))},
    "retracing": {"Python numbers": run(retracing=Retracing("step", Place(2, line=1), 40, 1, MOSTLY, False, False))},
    "eager-mode": {"run_eagerly": run(eager=0.8, eager_switch="run_eagerly=True")},
    "rnn-without-cudnn": {"dropout": run(slow_layers=(SlowLayer("lstm", "LSTM", ("recurrent_dropout=0",)),))},
    "gpu-throttled": {
        "heat": run(gpus=(T4._replace(load=0.99, too_hot=0.6, temperature=91, clock=0.5),)),
        "power": run(gpus=(T4._replace(load=0.99, lacks_power=0.6, clock=0.3),)),
    },
    "gpu-shared": {"another process": run(gpus=(T4._replace(load=0.99, others_load=0.5),))},
    "memory-grows": {"RAM": run(rounds=tuple(Round(epoch, epoch * 300 * MIB, 0) for epoch in range(1, 7)))},
}  # fmt: skip
