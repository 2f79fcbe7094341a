"""Real TensorFlow releases in virtual environments, built on first use and kept in a cache folder."""

import contextlib
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tiers import not_in_quick_tier

ROOT = Path(__file__).parents[1]
CACHE = Path(os.environ.get("TFNBCHECK_TEST_CACHE") or Path.home() / ".cache" / "tfnbcheck-tests")
RUNTIME = [
    "ahocorasick-rs==0.20.0;python_version<'3.12'",
    "ahocorasick-rs;python_version>='3.12'",
    "ipykernel",
    "ipywidgets",
    "nvidia-ml-py",
    "packaging",
    "platformdirs",
    "psutil",
    "tomli",
    "uv",
    "webencodings",
]
RELEASES = {
    "2.4": ("3.8", ["tensorflow==2.4.0", "protobuf<3.21"]),
    "2.10": ("3.10", ["tensorflow==2.10.1", "numpy<1.24"]),
    "2.16": ("3.11", ["tensorflow[and-cuda]==2.16.1", "tf_keras==2.16.0"]),
    "2.19": ("3.11", ["tensorflow[and-cuda]==2.19.0", "tf_keras==2.19.0"]),
    "2.21": (
        None,
        ["tensorflow[and-cuda]==2.21.0", "numpy<2.6"],
    ),  # most tests use this one, on whatever Python runs them
    "2.22": ("3.11", ["tensorflow[and-cuda]==2.22.1"]),
    "cpu": ("3.11", ["tensorflow-cpu==2.22.1"]),
}


def lacking(reason):
    """Skip for want of a tool. CI installs them all, so there it is a failure."""
    (pytest.fail if os.environ.get("TFNBCHECK_NO_SKIPS") else pytest.skip)(reason)


def need(*programs):
    """The path of the first of these programs that is installed."""
    not_in_quick_tier(programs[0])
    return next(filter(None, map(shutil.which, programs)), None) or lacking(f"needs {programs[0]}")


def need_linux():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        lacking("needs Linux on x86-64")


@contextlib.contextmanager
def locked(name):
    """Only one of pytest-xdist's workers builds a thing."""
    not_in_quick_tier(f"the cached {name}")
    import fcntl

    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def uv(*arguments):
    not_in_quick_tier("an install")
    # The system's certificates, as pip is set up to use behind a proxy.
    env = {**os.environ, "UV_NATIVE_TLS": "1"}
    done = subprocess.run([sys.executable, "-m", "uv", *map(str, arguments)], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def find_python(version):
    """This Python, one from pyenv, or one from conda-forge."""
    if version is None or platform.python_version().startswith(f"{version}."):
        return Path(sys._base_executable)
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    own = CACHE / f"python-{version}" / "bin" / "python"
    if found := sorted(pyenv.glob(f"{version}.*/bin/python")):
        return found[-1]
    with locked(f"python-{version}"):
        if not own.exists():
            create = [need("micromamba", "mamba", "conda"), "create", "-qy", "-p", own.parents[1]]
            subprocess.run([*create, "--override-channels", "-c", "conda-forge", f"python={version}"], check=True)
    return own


def environment(name, version, requirements):
    """The Python of a cached environment. tfnbcheck itself comes from the checkout, by PYTHONPATH."""
    need_linux()
    python, stamp, wanted = CACHE / name / "bin" / "python", CACHE / name / "built", repr([*requirements, *RUNTIME])
    with locked(name):
        if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
            if not python.exists():
                shutil.rmtree(CACHE / name, ignore_errors=True)
                uv("venv", "--python", find_python(version), CACHE / name)
            uv("pip", "install", "--python", python, *requirements, *RUNTIME)
            stamp.write_text(wanted)
    return python


def tensorflow(release):
    version, requirements = RELEASES[release]
    if version is None and not (3, 10) <= sys.version_info[:2] <= (3, 13):
        version = "3.11"
    return environment(release, version, requirements)


def site_packages(python):
    return next(Path(python).parents[1].glob("lib/python3*/site-packages"))


def built_once(name, recipe, build):
    """A cached folder that `build` fills. Each recipe has its own, so that two checkouts can be tested at once."""
    folder = CACHE / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    with locked(folder.name):
        if not (folder / "built").exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            (folder / "built").touch()
    return folder


def built_standin(name, script):
    """Built once, so that no worker writes over the libraries that another is using."""
    sources = ROOT / "tests" / "standin"
    recipe = repr([path.read_text() for path in sorted(sources.glob("*.[chs]*"))])
    return built_once(name, recipe, lambda out: subprocess.run(["sh", sources / script, out], check=True))


def standin():
    """The folder with the stand-in's `driver` and `runtime` libraries."""
    need_linux()
    need("cc")
    return built_standin("standin", "build.sh")


def empty_library(path, *flags, source=""):
    """A shared library with this file's name as its soname. That is enough for TensorFlow to list a GPU."""
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [need("cc"), "-x", "c", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-", "-x", "none"]
    subprocess.run([*command, *flags], input=source, text=True, check=True)
    return path


def clean_env(home, **extra):
    """Variables for a process under test: none of this machine's CUDA settings, and its own state folders."""
    foreign = ("PYTEST_CURRENT_TEST", "LD_LIBRARY_PATH", "CUDA", "NVIDIA", "TF_", "XLA", "JPY", "CONDA", "VIRTUAL_ENV")
    env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each import of TensorFlow takes three times as long
    for name in ("TMPDIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "IPYTHONDIR", "KERAS_HOME"):
        env[name] = str(home / name.lower())
        os.makedirs(env[name], exist_ok=True)
    return {**env, "PYTHONPATH": str(ROOT), **{name: str(value) for name, value in extra.items()}}


if __name__ == "__main__":  # .ci/run builds them while the first tests run, that of most tests first
    for release in dict.fromkeys(["2.21", *RELEASES]):
        tensorflow(release)
