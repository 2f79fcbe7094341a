"""Each speed target against its baseline or peer, side by side in one run: python benchmarks/run.py [NAME ...]

Needs the `test` extra, Linux and a C compiler. It builds real TensorFlow 2.21 on first use, as the tests do.
With no name it takes about six minutes, and leaves out `long_fits` and `repairs`.
"""

import operator
import os
import pydoc_data.topics
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

sys.path[:0] = [str(Path(__file__).parents[1] / part) for part in ("", "tests")]

from environments import clean_env, environment, standin, tensorflow
from faults import nvcc
from front_end import NO_CORE, on_screen
from kernels import Kernel
from native_lines import PROBLEM
from repairs import CASES, follow
from samples import CAUSES, HARMLESS
from workloads import SETUP, gpu_variables

HOME = Path(tempfile.mkdtemp(prefix="tfnbcheck-benchmark-"))
LOAD = "%load_ext tfnbcheck"
os.environ["PATH"] = f"{nvcc() / 'bin'}:{os.environ['PATH']}"  # the host's own ptxas may be too new for the stand-in


def row(name, ours, theirs, unit, limit):
    """`limit` is the target for ours divided by theirs."""
    ratio = ours / theirs
    outcome = "" if limit is None else f"at most {limit:g} | {'met' if ratio <= limit else 'MISSED'}"
    print(f"| {name} | {ours:.3g} {unit} | {theirs:.3g} {unit} | {ratio:.3f} | {outcome or ' | '} |", flush=True)


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def alternate(rounds, *actions):
    """The median time of each action, taken in turns so that the machine's drift hits all alike."""
    return [statistics.median(times) for times in zip(*([timed(one) for one in actions] for _ in range(rounds)))]


def start(python, *cells, gpu=False, argv=()):
    env = clean_env(HOME, **({"LD_LIBRARY_PATH": standin() / "driver"} if gpu else {}))
    kernel = Kernel(python, env, HOME, ("-m", "ipykernel_launcher", *argv))
    for code in cells:
        kernel.load() if code == LOAD else kernel.run(code)
    return closing(kernel)


def loading():
    python, times = tensorflow("2.21"), []
    for _ in range(5):
        with start(python, "pass", gpu=True) as kernel:
            stock = timed(lambda: kernel.run("import tensorflow"))
        with start(python, "pass", gpu=True) as kernel:
            began = time.perf_counter()
            cell = kernel.run(LOAD)
            blocked = time.perf_counter() - began
            kernel.wait(lambda: "TensorFlow 2.21" in cell.shown)  # noqa: B023
            forecast = time.perf_counter() - began
            kernel.idle(0.5)
            times.append(
                (stock, blocked, forecast, *(timed(lambda c=c: kernel.run(c)) for c in ("%tfcheck", "%tfcheck fix")))
            )
    stock, blocked, forecast, panel, fix = map(statistics.median, zip(*times))
    row("`%load_ext` blocks / `import tensorflow`", blocked, stock, "s", 0.04)
    row("Forecast appears / `import tensorflow`", forecast, stock, "s", 0.1)
    row("The same, the first time in this environment / `import tensorflow`", times[0][2], stock, "s", None)
    row("Panel appears / `import tensorflow`", panel, stock, "s", 0.1)
    row("`%tfcheck fix` / `import tensorflow`", fix, stock, "s", None)


def overhead():
    python = tensorflow("2.21")
    model = (
        "import numpy as np, tensorflow as tf\n"
        "model = tf.keras.Sequential([tf.keras.Input((64,)), tf.keras.layers.Dense(256), tf.keras.layers.Dense(1)])\n"
        "model.compile('adam', 'mse'); x = np.ones((8192, 64), 'f')\n"
        "def fit(): model.fit(x, x[:, 0], verbose=0)\n"
        "fit()"
    )
    with ExitStack() as stack:
        # Two of each, since one process can be a few percent slower than its twin for all its life.
        kernels = [stack.enter_context(start(python, *first, model)) for first in ([LOAD], [], [], [LOAD])]
        for name, code, rounds, limit in (("Empty cell", "pass", 1000, 1.03), ("Keras fit", "fit()", 30, 1.01)):
            a, b, c, d = alternate(rounds, *(lambda k=k, code=code: k.run(code) for k in kernels))
            row(f"{name} / stock kernel", (a + d) * 500, (b + c) * 500, "ms", limit)

        def used():
            tasks = Path(f"/proc/{kernels[0].manager.provisioner.pid}/task").iterdir()
            return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

        time.sleep(2)
        before = used()
        time.sleep(10)
        row("Idle CPU of the whole kernel / one core", (used() - before) * 10, 100, "%", 0.002)


def _own_time(kernel):
    """Processor seconds of tfnbcheck's threads, and of the kernel's children."""
    threads = kernel.run(
        "import threading; [one.native_id for one in threading.enumerate() if one.name.startswith('tfnbcheck')]"
    ).value
    process = psutil.Process(kernel.manager.provisioner.pid)
    tasks = [Path(f"/proc/{process.pid}/task/{thread}") for thread in threads]
    own = sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9
    children = sum(sum(child.cpu_times()[:2]) for child in process.children()) + sum(process.cpu_times()[2:4])
    return own, children


def long_fits():
    """Fits that are long enough to be watched in full. A small model spends the most time in Python, where we can hurt it."""
    python, rounds = tensorflow("2.21"), int(os.environ.get("ROUNDS", "8"))
    # With autotuning, a fit ends only when the tuner next wakes, at 10.24 or 20.48 s, which would hide any overhead.
    untuned = "options = tf.data.Options(); options.autotune.enabled = False; data = data.with_options(options)"
    setup = f"{SETUP}\nmodel = net(); data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(32).repeat()\n{untuned}\nmodel.fit(data, steps_per_epoch=9, verbose=0)"
    fit = "model.fit(data, steps_per_epoch=1000, epochs=EPOCHS, verbose=0);"
    for device, variables in (("CPU", {}), ("stand-in GPU", gpu_variables(HOME))):
        with ExitStack() as stack:
            kernel = stack.enter_context(closing(Kernel(python, clean_env(HOME, **variables), HOME)))
            kernel.run(f"{setup}\nEPOCHS = 1")
            kernel.run(f"EPOCHS = {max(1, round(12 / timed(lambda: kernel.run(fit))))}")  # noqa: B023
            # One process takes turns, since a process can be a few percent slower than its twin for all its life.
            times, costs = {"stock": [], "watched": [], "panel open": []}, {"watched": [], "panel open": []}
            for number in range(rounds):
                for mode in random.Random(number).sample(list(times), len(times)):
                    if mode != "stock":
                        kernel.load()
                    if mode == "panel open":
                        kernel.run("%tfcheck")
                    kernel.idle(1)
                    before = _own_time(kernel)
                    times[mode].append(timed(lambda: kernel.run(fit)))  # noqa: B023
                    if mode != "stock":
                        costs[mode].append([(b - a) / times[mode][-1] for a, b in zip(before, _own_time(kernel))])
                        kernel.run("%unload_ext tfnbcheck")
        for mode, shares in costs.items():
            ratio, stock = (
                statistics.median(map(operator.truediv, times[mode], times["stock"])),
                statistics.median(times["stock"]),
            )
            threads, children = (100 * statistics.median(part) for part in zip(*shares))
            row(f"Long fit, {device}, {mode} / stock, median of pairs", ratio * stock, stock, "s", 1.01)
            row("… processor time of our threads / the fit's time", threads, 100, "%", 0.01)
            row("… of the child that asks the driver / the fit's time", children, 100, "%", None)
            print(
                device,
                mode,
                [round(one, 2) for one in times[mode]],
                [round(one, 2) for one in times["stock"]],
                file=sys.stderr,
            )


FLOOD = """
import ctypes, subprocess
subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-xc", "-o", "flood.so", "-"], text=True, check=True, input=r'''
#include <stdio.h>
#include <stdlib.h>
void flood(const char *text, int count, int unique) {
  char word[13] = "";
  for (int n = 0; n < count; n++) {
    for (int i = 0; unique && i < 12; i++) word[i] = 'g' + rand() % 20;
    fprintf(stderr, "W0000 00:00:%d.%06d %7d gpu_timer.cc:114] %s%s\\n", 1900000000 + n / 999, n % 999983, 4711, text, word);
  }
  fflush(stderr);
}''')
flood = ctypes.CDLL("./flood.so").flood
"""


def flood_once(setup, text, count, unique=0, argv=()):
    """Seconds until the front end has all that it is going to get, and the rise in peak memory in MB."""

    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000

    with start(sys.executable, FLOOD, *setup, argv=argv) as kernel:
        kernel.idle(0.5)  # so that the work of starting and loading is not counted
        pid = kernel.manager.provisioner.pid
        before, began = peak(), time.perf_counter()
        cell = kernel.send(f"import os; flood({text.encode()!r}, {count}, {unique}); os.write(2, b'the end\\n');")
        kernel.wait(lambda: cell.done and any("the end" in one.get("text", "")[-99:] for one in cell.outputs[-3:]), 900)
        result = time.perf_counter() - began, peak() - before
    kernel.server_log.unlink()
    return result


def written_alone(text):
    """What the writer's own system calls cost, which no capture can go below."""
    script = (
        f"{FLOOD}\nimport time; began = time.time(); flood({text.encode()!r}, 10**6, 0); print(time.time() - began)"
    )
    with tempfile.TemporaryFile(dir=HOME) as file:
        return statistics.median(
            float(subprocess.check_output([sys.executable, "-c", script], cwd=HOME, stderr=file)) for _ in range(3)
        )


def floods():
    def median(*arguments, **options):
        return map(statistics.median, zip(*(flood_once(*arguments, **options) for _ in range(3))))

    harmless, unknown = "Skipping the delay kernel, measurement accuracy will be reduced", "Something new happened"
    ours, memory = median([LOAD], harmless, 10**6)
    stock, _ = median([], harmless, 10**6)
    # With the stock capture on, wurlitzer sends nothing to the cell.
    peer, _ = median(["%load_ext wurlitzer"], harmless, 10**6, argv=["--IPKernelApp.capture_fd_output=False"])
    row("A million harmless lines / their writer alone, with no kernel", ours, written_alone(harmless), "s", 1.1)
    row("The same / stock kernel", ours, stock, "s", None)
    row("The same / wurlitzer", ours, peer, "s", None)
    in_blocks = "import ctypes; libc = ctypes.CDLL(None); libc.setvbuf(ctypes.c_void_p.in_dll(libc, 'stderr'), buffer := ctypes.create_string_buffer(4096), 0, 4096)"
    (ours, _), (stock, _) = (median([in_blocks, *setup], harmless, 10**6) for setup in ([LOAD], []))
    row("The same, written 4 kB at a time / stock kernel", ours, stock, "s", 0.5)
    row("Memory for a million / 30 MB", memory, 30, "MB", 1)
    row("Memory for ten million / 30 MB", flood_once([in_blocks, LOAD], harmless, 10**7)[1], 30, "MB", 1)
    for name, unique in (("lines that pass through", 0), ("such lines, no two alike", 1)):
        (ours, _), (stock, _) = (median(setup, unknown, 10**6, unique) for setup in ([LOAD], []))
        row(f"A million {name} / stock kernel", ours, stock, "s", 1.1)


def process(*command, **variables):
    env = clean_env(HOME, **variables)
    return lambda: subprocess.run(command, env=env, cwd=HOME, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def check():
    # Both in one environment with TensorFlow 2.21 and NVIDIA's wheels.
    python = environment("peers", None, ["tensorflow[and-cuda]==2.21.0", "numpy<2.6", "cuda-doctor==0.2.0"])
    for name, variables in (("with a GPU", {"LD_LIBRARY_PATH": standin() / "driver"}), ("with none", {})):
        commands = ((python, "-m", "tfnbcheck", "check"), (python.with_name("cuda-doctor"), "diagnose"))
        check, peer = (process(*command, **variables) for command in commands)

        def first_check(check=check):
            shutil.rmtree(HOME / "xdg_state_home" / "tfnbcheck", ignore_errors=True)
            check()

        first, again, theirs = alternate(11, first_check, check, peer)
        row(f"A repeated `tfnbcheck check` / `cuda-doctor diagnose`, {name}", again, theirs, "s", 0.5)
        row(f"The first one, with no cache / the same, {name}", first, theirs, "s", None)


BARE_LOOP = r"""
import re, sys
header = re.compile(r"(?:\d{4}-\d\d-\d\d [\d:.]+: ([IWEF])|([IWEF])\d{4} [\d:.]+ +\d+) (\S+):\d+\] (.*)")
for line in open(sys.argv[1], encoding="utf-8"): header.match(line)
"""


def random_name(rng, length):
    return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz0123456789", k=length))


WORDS = " ".join(pydoc_data.topics.topics.values()).split()  # Python's own manual, which often speaks of errors


def sentence(rng):
    return " ".join(" ".join(WORDS[start : start + 7]) for start in rng.sample(range(len(WORDS)), 2))


# The lines between the records that rules know. Numbers change from line to line, and in the last four so do the words.
LOGS = {
    "native records": None,
    "progress bars": lambda rng, n: f"{n}/480 {'━' * 20} 3s 6ms/step - accuracy: {rng.random():.4f} - loss: {rng.random():.4f}",
    "lines that never repeat": lambda rng, n: f"read /data/{''.join(rng.choices('ghijklmnopqrstuvwxyz', k=24))}.png in shard {n}" * 2,
    "such lines in JSON": lambda rng, n: f'{{"time": {rng.random() * 1e9}, "level": "info", "message": "processed", "id": "{random_name(rng, 16)}"}}',
    "such lines from native code": lambda rng, n: f"I0000 00:00:1900000000.{n:06} 4711 reader.cc:114] Opened shard {random_name(rng, 14)} of the training set",
    "sentences about programming": lambda rng, n: f"sample {n}: {sentence(rng)}",
}  # fmt: skip


def write_log(path, size, kind):
    """Seeded."""
    rng = random.Random(7)
    records = [*HARMLESS.values(), *("\n".join(lines) for _, _, lines in CAUSES[:30:6])]
    with path.open("w", encoding="utf-8") as file:
        while file.tell() < size:
            lines = [record.replace("070809", f"{rng.randrange(10**6):06}") for record in rng.choices(records, k=500)]
            if LOGS[kind]:
                lines[20:] = [LOGS[kind](rng, n) for n in range(480)]
            file.write("\n".join(lines) + "\n")


def explain():
    path = HOME / "big.log"
    ours, bare = (
        process(sys.executable, *command, path) for command in (("-m", "tfnbcheck", "explain"), ("-c", BARE_LOOP))
    )
    times = {}
    for kind in LOGS:
        write_log(path, 10**8, kind)
        times[kind], baseline = alternate(1 if kind.startswith("sentences") else 3, ours, bare)
        row(f"`explain`, 100 MB of {kind} / bare loop", times[kind], baseline, "s", 3)
    write_log(path, 10**9, "native records")
    began, child = (
        time.perf_counter(),
        psutil.Popen(
            [sys.executable, "-m", "tfnbcheck", "explain", path], env=clean_env(HOME), stdout=subprocess.DEVNULL
        ),
    )
    peak = 0
    while child.poll() is None:
        peak = max(peak, child.memory_info().rss / 1e6)
        time.sleep(0.05)
    row(
        f"`explain`, 1 GB (in {peak:.0f} MB of memory) / ten times 100 MB",
        time.perf_counter() - began,
        10 * times["native records"],
        "s",
        1.1,
    )
    write_log(path, 1, "native records")
    row("`explain`, 70 kB / bare loop", *alternate(11, ours, bare), "s", None)
    path.unlink()


def time_to_import():
    """What a user waits for without tfnbcheck, before TensorFlow says anything."""
    return alternate(3, process(tensorflow("2.21"), "-c", "import tensorflow"))[0]


def rows(rounds, baseline, steps):
    """A row for each step. They take turns in their order, so one can take back what another has done."""
    for name, took in zip(steps, alternate(rounds, *steps.values())):
        row(f"{name} / `import tensorflow`", took, baseline, "s", None)


def small_log():
    write_log(HOME / "small.log", 1, "native records")
    return "small.log"


def magics(baseline):
    def step(code):
        def run():
            assert kernel.run(code).error is None, code

        return run

    with start(tensorflow("2.21"), LOAD, gpu=True) as kernel:
        words = ["changes", "recommend", "log", "report", f"explain {small_log()}", "mute gpu-hidden"]
        words += ["unmute gpu-hidden", "fix --dry-run", "fix --remember", "undo"]
        rows(3, baseline, {f"`%tfcheck {one}`": step(f"%tfcheck {one}") for one in words})
    with start(tensorflow("2.21"), LOAD) as kernel:
        rows(1, baseline, {"`%tfcheck verify`, on the CPU": step("%tfcheck verify")})
    cluster = "import distributed; client = distributed.Client(n_workers=2, host='127.0.0.1', dashboard_address=None)"
    with start(sys.executable, LOAD, cluster) as kernel:
        rows(3, baseline, {"`%tfcheck workers`, for two": step("%tfcheck workers")})
        kernel.run("client.shutdown()")


def cards_and_panel(baseline):
    def show_card():
        cell = kernel.run(f"import os; os.write(2, {PROBLEM.encode()!r});")
        kernel.wait(lambda: "✖" in cell.shown)

    def until(words, action):
        def run():
            action()
            kernel.wait(lambda: words in kernel.widget_text + on_screen(kernel))

        return run

    def show_crash():
        cell = kernel.run(LOAD)
        kernel.wait(lambda: "✖" in cell.shown and "is looking" not in cell.shown)

    with start(tensorflow("2.21"), LOAD, "%tfcheck", gpu=True) as kernel:
        steps = {
            "Panel: Fix now": until("Fixed", lambda: kernel.click("Fix now")),
            "A card for a native error appears": show_card,
            "Panel: its line reaches the Log tab": until("1 line", lambda: None),
            "Panel: a search in it": until("0 lines", lambda: kernel.set(kernel.find("Search"), value="absent")),
            "Panel: Undo": until("cannot be unloaded", lambda: kernel.click("Undo")),
        }
        rows(1, baseline, steps)
    with start(tensorflow("2.21"), LOAD) as kernel:
        kernel.die(f"{NO_CORE}; import os; os.abort()")
        rows(1, baseline, {"The cause of a crash appears": show_crash})


def commands(baseline):
    def step(words, **variables):
        def run():
            assert process(tensorflow("2.21"), "-m", "tfnbcheck", *words.split(), **variables)().returncode < 2, words

        return run

    words = ["report", "changes", "recommend", "env", "fix --dry-run", "fix --remember", "undo", "enable", "disable"]
    rows(3, baseline, {f"`tfnbcheck {one}`": step(one, LD_LIBRARY_PATH=standin() / "driver") for one in words})
    rows(1, baseline, {"`tfnbcheck verify`, on the CPU": step("verify")})


def functions(baseline):
    """Each in a new script, with its imports, and without Python's own start."""
    script = "import time; began = time.perf_counter(); import tfnbcheck; {}; print(time.perf_counter() - began)"
    env = clean_env(HOME, LD_LIBRARY_PATH=standin() / "driver")
    for name, call in {
        "check()": "check()",
        "fix()": "fix()",
        "explain(text)": f"explain(open({small_log()!r}, encoding='utf-8').read())",
        "compare(reports)": "compare([tfnbcheck.check()] * 100)",
    }.items():
        command = [tensorflow("2.21"), "-c", script.format(f"tfnbcheck.{call}")]
        times = [float(subprocess.check_output(command, env=env, cwd=HOME)) for _ in range(3)]
        row(f"`tfnbcheck.{name}` / `import tensorflow`", statistics.median(times), baseline, "s", None)


def interfaces():
    """Every other feature, through every interface that has it. No peer does these, so they have no target."""
    baseline = time_to_import()
    for interface in (magics, cards_and_panel, commands, functions):
        interface(baseline)


def repair_set(number):
    cases, times = [case for case in CASES.values() if case["set"] == number], []
    for case in cases:
        (HOME / case["name"]).mkdir()
        result = follow(case, HOME / case["name"])
        if result.errors[0] and not result.errors[-1] and not result.is_harmed:
            times.append(result.seconds)
        print(case["name"], result._replace(errors=list(map(bool, result.errors))), file=sys.stderr, flush=True)
    row(f"Set {number}: repaired / broken", len(times), sum(not case.get("healthy") for case in cases), "cases", None)
    row(f"Set {number}: from a failure to a proved cure / 20 s", statistics.median(times), 20, "s", 1)


def repairs():
    """It downloads many GB from the package index, so it runs only by name."""
    for number in sorted({case["set"] for case in CASES.values()}):
        repair_set(number)


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}\n")
    print("| What / against what | tfnbcheck | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|")
    for benchmark in (loading, overhead, long_fits, floods, check, explain, interfaces, repairs):
        if benchmark.__name__ in sys.argv[1:] or not (sys.argv[1:] or benchmark in (long_fits, repairs)):
            benchmark()
    subprocess.run(["rm", "-r", HOME])
