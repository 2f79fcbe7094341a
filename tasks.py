"""Everything from a fresh clone, with only Python. Each task sets up its own virtual environment.

python tasks.py tour              open notebooks/tour.ipynb in JupyterLab, with real TensorFlow
python tasks.py test [ARGUMENTS]  ruff, mypy and the tests; arguments go to pytest
python tasks.py benchmark [NAME]  the speed targets, against their baselines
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
    gpu = sys.platform == "linux" and shutil.which("nvidia-smi")
    python = prepare("tour", ".[jupyterlab,tensorflow]", *["tensorflow[and-cuda]"] * bool(gpu))
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    # As the default page, the tour also opens from the address that is printed where there is no browser.
    run(python, "-m", "jupyterlab", "--LabApp.default_url=/lab/tree/notebooks/tour.ipynb", *as_root, *arguments)


def test(*arguments):
    python = prepare("test", ".[test]")
    if not arguments:
        run(python, "-m", "ruff", "check")
        run(python, "-m", "ruff", "format", "--check")
        run(python, "-m", "mypy")
    run(python, "-m", "pytest", "--numprocesses", min(os.cpu_count() or 1, 4), "--dist", "worksteal", *arguments)


def benchmark(*arguments):
    run(prepare("test", ".[test]"), "benchmarks/run.py", *arguments)


if __name__ == "__main__":
    task = {task.__name__: task for task in (tour, test, benchmark)}.get("".join(sys.argv[1:2]))
    try:
        task(*sys.argv[2:]) if task else sys.exit(__doc__)
    except KeyboardInterrupt:
        sys.exit(130)
