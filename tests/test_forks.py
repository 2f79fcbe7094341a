"""No fork, at any moment, hangs the kernel or the child. With the stand-in driver, probes really start children."""

import random
import subprocess
import sys

import pytest
from environments import ROOT, tensorflow
from faults import throwaway
from front_end import all_stderr, check, problems, remember_the_fix, run_all

LOAD = "%load_ext tfnbcheck"
GPUS = "import tensorflow as tf\nlen(tf.config.list_physical_devices('GPU'))"
POOL = ["import multiprocessing as mp, numpy", "pool = mp.get_context('fork').Pool(8)"]
USE_POOL = "pool.map_async(abs, range(-8, 0)).get(60)"
KERNELS, ROUNDS = 10, 20


@pytest.fixture
def fresh(start, driver):
    """A kernel in which TensorFlow 2.21 would miss a library, and the extension has not been loaded."""
    kernel = start(tensorflow("2.21"), LD_LIBRARY_PATH=driver, PYTHONPATH=f"{ROOT}:{ROOT / 'tests'}")
    assert kernel.run("import forking").error is None
    return kernel


def test_a_pool_made_just_after_loading_does_not_hang_a_fix(fresh):
    *_, fix, result = run_all(fresh, [LOAD, *POOL, "%tfcheck fix", USE_POOL])
    assert "Fixed" in fix.shown
    assert result.value == [8, 7, 6, 5, 4, 3, 2, 1]


def test_a_pool_made_just_after_loading_does_not_hang_the_import_with_a_remembered_fix(start, driver, tmp_path):
    kernel = start(throwaway(tmp_path / "env", tensorflow("2.21")), LD_LIBRARY_PATH=driver)
    remember_the_fix(kernel)
    *_, gpus, result = run_all(kernel, [LOAD, *POOL, GPUS, USE_POOL])
    assert gpus.value == 1
    assert result.value == [8, 7, 6, 5, 4, 3, 2, 1]


def test_forks_all_through_the_first_look_do_not_hang_a_fix(fresh):
    forks = "forking.fork(forking.Pool, forking.idle, [0.002] * 100)"
    *_, fix, failures = run_all(fresh, [LOAD, forks, "%tfcheck fix", "forking.dismiss_children()"])
    assert "Fixed" in fix.shown
    assert failures.value == []


@pytest.mark.parametrize(("package", "work"), [("ipywidgets", "import_libraries"), ("tfnbcheck/rules", "check")])
def test_workers_made_during_a_background_import_can_import_the_same_package(fresh, package, work):
    *_, failures = run_all(
        fresh,
        [
            f"importing = forking.slow_down_background_import({package!r})",
            LOAD,
            f"importing.wait(2)\nforking.fork(forking.Pool, forking.{work}, [0])",
            "forking.dismiss_children()",
        ],
    )
    assert failures.value == []


def random_forks(chance):
    pauses = [round(chance.uniform(0, 0.03), 4) for _ in range(chance.randint(1, 6))]
    kind = chance.choice(["Fork", "Pool", "thread"])
    if kind == "thread":
        return f"forking.fork_from_a_thread({pauses})"
    work = chance.choice(["idle", "import_libraries", "check"])
    return f"forking.fork(forking.{kind}, forking.{work}, {pauses})"


def first_round(chance):
    """The extension's own imports are still going on. It is not interrupted: Python cannot mend half an import."""
    return [LOAD, random_forks(chance), random_forks(chance), "%tfcheck", "%tfcheck fix --dry-run"]


def later_round(chance):
    """Something that sets the extension to work, forks, and a command that may be interrupted."""
    stir = chance.choice(
        [
            "%reload_ext tfnbcheck",
            f"%unload_ext tfnbcheck\n{LOAD}",
            f"%env STANDIN_TEMPERATURE={chance.randint(30, 90)}",
        ]
    )
    magic = chance.choice(
        [
            ("tfcheck", ""),
            ("tfcheck", "fix --dry-run"),
            ("reload_ext", "tfnbcheck"),
            ("unload_ext", "tfnbcheck"),
        ]
    )
    command = f"get_ipython().run_line_magic{magic}"
    if chance.random() < 0.5:
        command = f"forking.interrupt(lambda: {command}, after={10 ** chance.uniform(-3.5, -1):.5f})"
    return [stir, random_forks(chance), command, "%reload_ext tfnbcheck"]


def play(kernel, codes):
    *cells, failures = run_all(kernel, [*codes, "forking.dismiss_children()"], timeout=120)
    assert [cell.error for cell in cells if cell.error] == [], codes
    assert failures.value == [], codes


@pytest.mark.parametrize("seed", range(KERNELS))
def test_forks_interrupts_and_reloads_at_random_moments_hang_nothing(fresh, seed):
    chance = random.Random(seed)
    play(fresh, first_round(chance))
    for _ in range(ROUNDS - 1):
        play(fresh, later_round(chance))
    assert problems(check(fresh)) == ["cuda-library-missing"]
    assert "Fixed" in fresh.run("%tfcheck fix").shown
    assert "fault of its own" not in all_stderr(fresh)


def test_a_fork_does_not_hold_back_a_thread_that_another_of_ours_is_waiting_for():
    script = """
import os, threading, time
from tfnbcheck import forks
forks.PATIENCE, began, helped = 600, threading.Event(), threading.Event()
def helper():
    time.sleep(0.2)
    with forks.held_off(): helped.set()
def waiter():
    with forks.held_off(): began.set(); helped.wait()
for target in (waiter, helper): threading.Thread(target=target).start()
began.wait()
if os.fork() == 0: os._exit(0)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, timeout=60).returncode == 0


def test_our_threads_import_nothing_that_setuptools_imports_with_the_import_lock_held(fresh):
    """Its finder for `distutils`, which TensorFlow imports, does that. Two threads then wait for each other."""
    fresh.run(
        "import sys, threading\nours = set()\n"
        "sys.addaudithook(lambda event, arguments: event == 'import'"
        " and threading.current_thread().name.startswith('tfnbcheck') and ours.add(arguments[0]))"
    )
    fresh.load()
    fresh.run("%tfcheck")
    script = "import sys, setuptools; print(*sys.modules)"
    theirs = subprocess.run([tensorflow("2.21"), "-c", script], capture_output=True, text=True, check=True).stdout
    ours = set(fresh.run("list(ours)").value)
    assert "ipywidgets" in ours
    assert ours & set(theirs.split()) == set()
