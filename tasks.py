"""Everything from a fresh clone, with only Python. Each task sets up its own virtual environment.

python tasks.py tour               open notebooks/tour.ipynb in JupyterLab, with real TensorFlow
python tasks.py quick [ARGUMENTS]  the tests that need no TensorFlow, in under a minute; arguments go to pytest
python tasks.py lint               ruff and mypy
python tasks.py test [ARGUMENTS]   lint, and the tests on real TensorFlow; with arguments, only pytest
python tasks.py benchmark [NAME]   the speed targets, against their baselines
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def run(*command):
    if status := subprocess.call([str(part) for part in command], cwd=ROOT):
        sys.exit(status)


def prepare(name, *requirements):
    folder = ROOT / f".venv-{name}"
    python, stamp = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python"), folder / "ready"
    wanted = repr(requirements) + (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    if not stamp.exists() or stamp.read_text(encoding="utf-8") != wanted:
        print(f"Setting up {folder.name}", flush=True)
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        run(python, "-m", "pip", "install", "--quiet", "--upgrade", "pip")
        run(python, "-m", "pip", "install", "--quiet", "--editable", *requirements)
        stamp.write_text(wanted, encoding="utf-8")
    os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"  # the kernel is started as `python`
    return python


def tour(*arguments):
    requirements = [".[jupyterlab,tensorflow]"]
    if sys.platform == "linux" and shutil.which("nvidia-smi"):
        requirements.append("tensorflow[and-cuda]")
    python = prepare("tour", *requirements)
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    # As the default page, the tour also opens from the address that is printed where there is no browser.
    run(python, "-m", "jupyterlab", "--LabApp.default_url=/lab/tree/notebooks/tour.ipynb", *as_root, *arguments)


def pytest(python, *arguments):
    run(python, "-m", "pytest", "--numprocesses", min(os.cpu_count() or 1, 4), "--dist", "worksteal", *arguments)


def quick(*arguments):
    tools = ["hypothesis", "ipykernel", "nbformat", "pytest", "pytest-timeout", "pytest-xdist"]
    pytest(prepare("quick", ".", *tools, "wurlitzer"), "--quick", "--quiet", "-rfE", *arguments)


def lint():
    python = prepare("test", ".[test]")
    run(python, "-m", "ruff", "check")
    run(python, "-m", "ruff", "format", "--check")
    run(python, "-m", "mypy")


def test(*arguments):
    if not arguments:
        lint()
    pytest(prepare("test", ".[test]"), *arguments)


def benchmark(*arguments):
    run(prepare("test", ".[test]"), "benchmarks/run.py", *arguments)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (tour, quick, lint, test, benchmark)}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    try:
        tasks[sys.argv[1]](*sys.argv[2:])
    except KeyboardInterrupt:
        sys.exit(130)
