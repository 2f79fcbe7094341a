"""What `tfnbcheck run` costs a job, against the same job alone: python benchmarks/scripts.py"""

import os
import subprocess
import time

from run import HOME, alternate, row

# isort: split
# Importing `run` has put the tests' harness on the path.
from environments import clean_env, standin, tensorflow
from native_lines import HARMLESS

FIT = """
import sys, time, numpy as np, keras
model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(256), keras.layers.Dense(1)])
model.compile("adam", "mse")
x = np.ones((8192, 64), "f")
def fit():
    began = time.perf_counter()
    model.fit(x, x[:, 0], epochs=2, verbose=2)
    return time.perf_counter() - began
fit()
with open(sys.argv[1], "w", 1) as times:
    for _ in sys.stdin:
        print(fit(), file=times)
"""


def job(code, under_run, *arguments, gpu=False, **options):
    python = tensorflow("2.21")
    env = clean_env(HOME, **({"LD_LIBRARY_PATH": standin() / "driver"} if gpu else {}))
    prefix = [python, "-m", "tfnbcheck", "run"] if under_run else []
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    return subprocess.Popen([*prefix, python, "-c", code, *arguments], env=env, cwd=HOME, **options)


def time_to_start(code, under_run, gpu):
    """Until the script has run these lines. What the end of the job adds is timed apart."""
    began = time.perf_counter()
    process = job(f"{code}\nprint(flush=True)", under_run, gpu=gpu, stdout=subprocess.PIPE)
    process.stdout.readline()
    started = time.perf_counter()
    process.communicate()
    return started - began, time.perf_counter() - started


def starts():
    cases = (
        ("a script with no framework", "pass", False),
        ("`import tensorflow`, with no GPU", "import tensorflow", False),
        ("`import tensorflow`, with a GPU and a library to fix", "import tensorflow", True),
    )
    for name, code, gpu in cases:
        times = [[time_to_start(code, under_run, gpu) for under_run in (True, False)] for _ in range(12)][1:]
        for part, moment, limit in ((0, "start", 1), (1, "end", None)):
            added = sorted(ours[part] - alone[part] for ours, alone in times)[len(times) // 2]
            row(f"`run` adds to the {moment} of {name} / 0.2 s", added, 0.2, "s", limit)


def fits():
    """Two of each take turns, since one process can be a few percent slower than its twin for all its life."""
    jobs = []
    for number, under_run in enumerate((True, False, False, True)):
        os.mkfifo(path := HOME / f"times-{number}")
        jobs.append((job(FIT, under_run, path, stdin=subprocess.PIPE, bufsize=0), path.open()))

    def fit(process, times):
        process.stdin.write(b"\n")
        times.readline()

    a, b, c, d = alternate(30, *(lambda one=one: fit(*one) for one in jobs))
    row("Keras fit under `run` / alone", (a + d) * 500, (b + c) * 500, "ms", 1.01)
    for process, _ in jobs:
        process.communicate()


def peak_over(lines):
    code = f"import os, sys\nfor n in range({lines // 50}): os.write(2, {HARMLESS.encode()!r} * 50)\nprint(flush=True); input()"
    process = job(code, True, stdout=subprocess.PIPE, stdin=subprocess.PIPE)
    process.stdout.readline()
    with open(f"/proc/{process.pid}/status") as status:
        peak = int(status.read().split("VmHWM:")[1].split()[0]) / 1000
    process.communicate(b"\n")
    return peak


def scripts():
    starts()
    fits()
    row("Memory of `run` over ten million lines / over a million", peak_over(10**7), peak_over(10**6), "MB", 1.1)


if __name__ == "__main__":
    scripts()
    subprocess.run(["rm", "-r", HOME])
