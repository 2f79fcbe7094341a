"""Whatever happens, the cell finishes, and each line is shown, folded or counted."""

import contextlib
import re
import subprocess
import sys

import psutil
import pytest
from environments import clean_env, empty_library, lacking, need, need_linux, tensorflow
from faults import arrange, run
from installed import failing_import
from kernels import WAIT_FOR_EVER
from native_lines import HARMLESS, PROBLEM, UNKNOWN

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, signals or sh")
linux = pytest.mark.skipif(sys.platform != "linux", reason="only there does /dev/stderr open the file anew")
REOPENED = "tfnbcheck: something reopened stderr"


def folded(cell):
    return sum(int(count.replace(",", "")) for count in re.findall(r"([\d,]+) harmless", cell.shown))


def assert_still_watching(kernel):
    cell = kernel.run(f"say({HARMLESS + UNKNOWN!r})")
    assert (cell.stderr, folded(cell)) == (UNKNOWN, 1)


@posix
def test_a_hundred_megabytes_written_while_the_gil_is_held(kernel):
    count = 10**8 // len(HARMLESS)
    cell = kernel.run(
        f"import ctypes\ndata = {HARMLESS.encode()!r} * {count} + b'last\\n'\n"
        "ctypes.PyDLL(None).write(2, data, len(data)) == len(data)"
    )
    assert (cell.value, cell.stderr, folded(cell)) == (True, "last\n", count)


def test_a_hundred_megabyte_line_passes_whole(kernel):
    cell = kernel.run(f"for _ in range(100): say(b'x' * 10**6)\nsay({chr(10) + HARMLESS!r})")
    text = cell.stderr
    assert (len(text), text.lstrip("x"), folded(cell)) == (10**8 + 1, "\n", 1)


def test_characters_split_across_reads_stay_whole_and_invalid_ones_are_marked(kernel):
    cell = kernel.run("for byte in 'é✓😀\\n'.encode(): say(bytes([byte])); sys.stderr.flush(); time.sleep(0.12)")
    assert cell.stderr == "é✓😀\n"
    assert kernel.run("say('✓' * 300_000)").stderr == "✓" * 300_000
    cell = kernel.run(f"say(b'a\\xff\\0b\\n' + {HARMLESS[:-1].encode()!r} + b'\\xc3\\nend\\xe2\\x9c')")
    assert (cell.stderr, folded(cell)) == ("a\ufffd\0b\nend\ufffd", 1)
    assert_still_watching(kernel)


@posix
def test_threads_forks_and_subprocesses_writing_at_once(kernel):
    cell = kernel.run(f"""
import multiprocessing, subprocess, threading, warnings
warnings.simplefilter('ignore')
def work(name):
    for number in range(500):
        say({HARMLESS!r} + f'{{name}} {{number}}\\n')
        if number % 100 == 0 and name[0] == 't': sys.stderr.flush()
script = 'n=0; while [ $n -lt 500 ]; do printf "%s%s\\\\n" "$1" "$0 $n" >&2; n=$((n+1)); done'
workers = [threading.Thread(target=work, args=[f't{{n}}']) for n in range(8)]
workers += [multiprocessing.get_context('fork').Process(target=work, args=[f'f{{n}}']) for n in range(4)]
workers += [threading.Thread(target=subprocess.run, args=[['sh', '-c', script, f's{{n}}', {HARMLESS!r}]]) for n in range(4)]
for worker in workers: worker.start()
for worker in workers: worker.join()
""")
    written = {}
    for name, number in map(str.split, cell.stderr.splitlines()):
        written.setdefault(name, []).append(int(number))
    assert list(written.values()) == [list(range(500))] * 16
    assert folded(cell) == 16 * 500


@linux
def test_children_that_reopen_stderr_lose_nothing(kernel):
    kernel.run(
        "import multiprocessing, subprocess, warnings\nwarnings.simplefilter('ignore')\n"
        "script = 'echo a >/dev/stderr; echo b | tee /dev/stderr >/dev/null; exit 3'\n"
        "def forked():\n"
        "    child = multiprocessing.get_context('fork').Process(target=os.system, args=[script])\n"
        "    child.start(); child.join(); sys.stderr.flush(); return 3"
    )
    for status in ("os.system(script) >> 8", "subprocess.call(script, shell=True)", "forked()"):
        cell = kernel.run(f"say('before\\n'); status = {status}; say('after\\n'); status")
        assert (cell.stderr, cell.value) == ("before\na\nb\nafter\n", 3)


@posix
def test_a_childs_own_stderr_is_left_as_it_was_asked_for(kernel):
    kernel.run("import subprocess, wurlitzer")
    assert kernel.run("subprocess.run('echo a >&2', shell=True, capture_output=True).stderr").value == b"a\n"
    assert kernel.run("subprocess.Popen('echo a >&2', -1, None, None, None, -1, shell=True).stderr.read()").value
    cell = kernel.run("with wurlitzer.pipes() as (_, err): os.system(b'echo a >&2')\nerr.read()")
    assert (cell.value, cell.stderr) == ("a\n", "")


@posix
def test_pools_and_asyncio_start_commands_as_before(kernel):
    kernel.run("import asyncio, multiprocessing, warnings; warnings.simplefilter('ignore')")
    for method in ("fork", "spawn"):
        pool = f"multiprocessing.get_context({method!r}).Pool(1)"
        cell = kernel.run(f"with {pool} as pool: done = pool.map(os.system, ['echo a >&2'])\ndone")
        assert (cell.value, cell.stderr) == ([0], "a\n")
    cell = kernel.run("await (await asyncio.create_subprocess_shell('echo a >&2; exit 3')).wait()")
    assert (cell.value, cell.stderr) == (3, "a\n")


@linux
def test_every_other_truncation_is_owned_up_to(kernel):
    kernel.run("def reopen(text):\n    with open('/dev/stderr', 'w') as file: file.write(text)")
    long = "a line that is longer than the end which is compared, so that a rewritten file ends as the old one did\n"
    for text in ("same\n", "same\n", "", "", long, long, long * 2):
        cell = kernel.run(f"reopen({text!r})")
        kernel.wait(lambda: REOPENED in cell.stderr)  # noqa: B023
        assert re.sub(f"{REOPENED}.*\n", "", cell.stderr) == text
        kernel.run("pass")
    cell = kernel.run(
        "with open('/dev/stderr', 'w', 1) as file:\n    for n in range(3): print(n, file=file); sys.stderr.flush()"
    )
    assert re.sub(f"{REOPENED}.*\n", "", cell.stderr) == "0\n1\n2\n"
    assert_still_watching(kernel)


@linux
def test_a_child_that_outlives_the_extension_is_still_shown(kernel):
    kernel.run("import subprocess; child = subprocess.Popen('read a; echo late >&2', shell=True, stdin=-1)")
    kernel.run("%unload_ext tfnbcheck")
    kernel.run("child.communicate(b'\\n')")
    kernel.wait(lambda: any("late\n" in cell.stderr for cell in kernel.cells.values()))


@linux
@pytest.mark.parametrize("magic", ["%unload_ext", "%reload_ext"])
def test_a_child_that_native_code_started_is_still_shown_and_is_not_followed_for_ever(kernel, tmp_path, magic):
    kernel.run("import ctypes, threading; ctypes.CDLL(None).system(b'mkfifo go; (read a <go; echo late >&2) &')")
    kernel.run(f"{magic} tfnbcheck")
    kernel.run("with open('go', 'w') as go: go.write('\\n')")
    kernel.wait(lambda: any("late\n" in cell.stderr for cell in kernel.cells.values()))
    kernel.run("%unload_ext tfnbcheck")
    kernel.wait(lambda: not kernel.run("[1 for one in threading.enumerate() if 'tfnbcheck' in one.name]").value)


@linux
def test_a_child_that_never_stops_holds_up_no_cell_and_fills_no_disk(kernel, tmp_path):
    kernel.run(f"import subprocess; child = subprocess.Popen(['sh', '-c', 'exec yes \"$0\" >&2', {HARMLESS[:-1]!r}])")
    assert kernel.run("time.sleep(1); 1", timeout=60).value == 1
    (spool,) = tmp_path.glob("tmpdir/tfnbcheck-*/*.spool")
    assert spool.stat().st_blocks * 512 < 30 << 20
    kernel.run("child.kill(); child.wait()")
    assert "".join(cell.stderr for cell in kernel.cells.values()) == ""


def test_lines_held_back_in_the_cell_that_unloads_are_counted(kernel):
    assert folded(kernel.run(f"say({HARMLESS * 2!r})\n%unload_ext tfnbcheck")) == 2


def test_the_spool_stays_small_where_holes_cannot_be_punched(kernel, tmp_path):
    kernel.run("import tfnbcheck.capture.spool as spool; spool._punch_hole = lambda *_: False")
    assert folded(kernel.run(f"say({HARMLESS!r} * 150_000)")) == 150_000
    assert next(tmp_path.glob("tmpdir/tfnbcheck-*/*.spool")).stat().st_size == 1
    assert_still_watching(kernel)


@pytest.fixture
def start_on_small_disk(start):
    """The kernel's temporary folder is a file system of 8 MB that no other process sees."""
    need_linux()
    private = [need("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*private, "true"]).returncode:
        lacking("needs user namespaces")
    script = 'mount -t tmpfs -o size=8m none "$TMPDIR" && exec "$0" -m ipykernel_launcher "$@"'
    kernel = start(private[0], [*private[1:], script, sys.executable])
    kernel.run(
        "import contextlib, os, tempfile\ndef say(text): os.write(2, text.encode())\n"
        "def fill():\n"
        "    with contextlib.suppress(OSError), open(tempfile.gettempdir() + '/big', 'wb') as big: big.write(bytes(9 << 20))"
    )
    return kernel


def assert_flows_as_before(kernel, tmp_path):
    cell = kernel.run(f"say({HARMLESS!r})")
    kernel.wait(lambda: HARMLESS in kernel.server_log.read_text())
    assert cell.shown == ""
    assert "[protobuf-incompatible]" in kernel.run(failing_import(tmp_path)).shown


def test_lines_written_as_the_disk_fills_up_are_kept(start_on_small_disk, tmp_path):
    kernel = start_on_small_disk
    kernel.load()
    cell = kernel.run(f"fill(); say({UNKNOWN!r} * 500)")
    kernel.wait(lambda: "is full" in cell.stderr and cell.stderr.count(UNKNOWN) == 500)
    assert_flows_as_before(kernel, tmp_path)


def test_a_flood_that_fills_the_disk_is_owned_up_to(start_on_small_disk):
    kernel = start_on_small_disk
    kernel.load()
    cell = kernel.run(
        f"import ctypes; data = {HARMLESS.encode()!r} * 10**5; ctypes.PyDLL(None).write(2, data, len(data))"
    )
    kernel.wait(lambda: "Lines written just now may be missing" in cell.stderr and folded(cell))
    assert abs(folded(cell) - cell.value / len(HARMLESS)) < 1


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [("fill()", "No space left"), ("os.system('mount -o remount,ro ' + tempfile.gettempdir())", "Read-only")],
)
def test_loading_on_a_full_or_read_only_disk(start_on_small_disk, tmp_path, spoil, reason):
    kernel = start_on_small_disk
    kernel.run(f"tempfile.gettempdir(); {spoil}")
    assert f"cannot make its spool file ({reason}" in kernel.load().stderr
    assert_flows_as_before(kernel, tmp_path)


@posix
def test_a_limit_on_file_size_counts_as_a_full_disk(kernel, tmp_path):
    cell = kernel.run("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, -1)); say('x\\n')")
    kernel.wait(lambda: "is full" in cell.stderr)
    assert_flows_as_before(kernel, tmp_path)


@posix
def test_interrupts_during_a_drain_neither_lose_nor_double_a_line(kernel):
    cell = kernel.run(f"""
import signal
from tfnbcheck.state import STATE
def interrupt(*_):
    if waiting: raise KeyboardInterrupt
waiting, interrupts = False, 0
signal.signal(signal.SIGALRM, interrupt); signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for number in range(200):
    say({HARMLESS!r} * 1000 + f'{{number}}\\n')
    try:
        waiting = True
        STATE.catch_up()
        waiting = False
    except KeyboardInterrupt:
        waiting, interrupts = False, interrupts + 1
signal.setitimer(signal.ITIMER_REAL, 0); interrupts
""")
    assert cell.value > 0
    assert (cell.stderr.split(), folded(cell)) == ([str(number) for number in range(200)], 200_000)


@posix
def test_an_interrupt_while_the_end_of_a_cell_drains(kernel):
    cell = kernel.send(f"say(b'first\\n' + {HARMLESS.encode()!r} * 500_000 + b'last\\n')")
    kernel.wait(lambda: cell.stderr)
    kernel.manager.interrupt_kernel()
    kernel.wait(lambda: cell.done and "last" in cell.stderr and folded(cell) == 500_000)
    assert cell.stderr == "first\nlast\n"
    assert "Error in callback" not in cell.stdout
    assert_still_watching(kernel)


def test_an_interrupt_during_a_fix_leaves_it_to_be_run_again(start, driver, tmp_path):
    kernel = start(tensorflow("2.21"), LD_LIBRARY_PATH=driver)
    kernel.load()
    kernel.run(
        "import os, signal, sys\n"
        "armed = [True]\n"
        "def audit(event, arguments):\n"
        "    if event == 'ctypes.dlopen' and 'cusolver' in str(arguments) and armed:\n"
        "        armed.clear(); signal.raise_signal(signal.SIGINT)\n"
        "sys.addaudithook(audit)"
    )
    cell = kernel.run("%tfcheck fix")
    assert cell.error.startswith("KeyboardInterrupt")
    assert "Fixed" not in cell.shown
    assert "Fixed" in kernel.run("%tfcheck fix").shown
    assert kernel.run("import tensorflow as tf; len(tf.config.list_physical_devices('GPU'))").value == 1


def sick_driver(folder, body):
    need_linux()
    source = f"#include <stdlib.h>\n#include <unistd.h>\nint CALL() {{ {body}; }}\n"
    empty_library(folder / "libcuda.so.1", source=source.replace("CALL", "cuInit"))
    empty_library(folder / "libnvidia-ml.so.1", source=source.replace("CALL", "nvmlInitWithFlags"))
    return folder


@pytest.mark.parametrize("attended", [True, False])
def test_a_driver_that_hangs_blocks_no_cell_and_no_restart(start, tmp_path, attended):
    kernel = start(LD_LIBRARY_PATH=sick_driver(tmp_path / "driver", "for (;;) pause()"))
    kernel.run("from tfnbcheck.probes import queries; queries.TIME_LIMIT = 3600")  # so a wait for the driver would hang
    kernel.run("%load_ext tfnbcheck", attended=attended)
    process = psutil.Process(kernel.manager.provisioner.pid)
    kernel.wait(lambda: len(process.children()) == 2)
    stuck = process.children()
    cells = [kernel.run(f"import os; os.write(2, {line.encode()!r})", attended=attended) for line in (UNKNOWN, PROBLEM)]
    assert cells[0].stderr == UNKNOWN
    assert "[cudnn-version-mismatch]" in cells[1].shown
    assert all(child.is_running() for child in stuck)  # so nothing has waited for them
    kernel.manager.request_shutdown()
    kernel.wait(lambda: not kernel.manager.is_alive())
    for child in stuck:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()


def test_a_driver_that_crashes_is_a_finding(start, tmp_path):
    kernel = start(tensorflow("2.21"), LD_LIBRARY_PATH=sick_driver(tmp_path / "driver", "abort()"))
    cell = kernel.load()
    assert "crashed" in cell.shown
    assert cell.stderr == ""
    assert kernel.run("%tfcheck\n1").value == 1


def test_tqdm_on_either_stderr(kernel):
    for file in ("sys.stderr", "sys.__stderr__"):
        cell = kernel.run(f"import tqdm\nfor _ in tqdm.tqdm(range(50), file={file}, mininterval=0): say({HARMLESS!r})")
        assert [f" {number}/50 " in cell.stderr for number in range(51)] == [True] * 51
        assert ("TensorRT" in cell.stderr, folded(cell)) == (False, 50)


def test_inside_an_output_widget_lines_land_in_the_widget_and_the_fold_outside_it(kernel):
    kernel.run("import ipywidgets; out = ipywidgets.Output()")
    kernel.run("out.observe(lambda change: print('closed' if change.old else 'opened', flush=True), 'msg_id')")
    cell = kernel.run(f"with out: say({HARMLESS + UNKNOWN!r})")
    events = [one.get("text") or one["data"]["text/plain"] for one in cell.outputs]
    assert events == ["opened\n", UNKNOWN, "closed\n", "▸ 1 harmless TensorFlow message"]


def test_a_stream_that_flushes_as_it_is_written_to(kernel):
    tee = "write = sys.stderr.write\nsys.stderr.write = lambda text: (write(text), sys.stderr.flush())[0]\n"
    assert (
        kernel.run(f"{WAIT_FOR_EVER}{tee}say('a\\n'); sys.stderr.flush(); say('b\\n')", timeout=60).stderr == "a\nb\n"
    )


def test_a_kernel_that_echoes_to_its_own_stderr_does_not_loop(start):
    flags = ["--IPKernelApp.quiet=False", "--IPKernelApp.capture_fd_output=False"]
    kernel = start(argv=["-m", "ipykernel_launcher", *flags])
    kernel.load()
    cell = kernel.run("import os, sys, time; os.write(2, b'a\\n'); sys.stderr.flush(); print('b', file=sys.stderr)")
    kernel.idle(0.5)
    assert cell.stderr == "a\nb\n"


def test_a_fault_in_the_sorting_is_reported_once_and_costs_no_line(kernel):
    sabotage = "import tfnbcheck.diagnose.matcher as it; it.match = lambda _: 1 / 0"
    cell = kernel.run(
        f"say({HARMLESS * 2 + PROBLEM[:40]!r}); sys.stderr.flush()\n{sabotage}\nsay({PROBLEM[40:] + UNKNOWN!r})"
    )
    kernel.wait(lambda: "fault of its own" in cell.stderr)
    assert (cell.error, cell.stderr.partition("tfnbcheck had")[0], folded(cell)) == (None, PROBLEM + UNKNOWN, 2)
    assert kernel.run("%tfcheck log").stdout == HARMLESS * 2 + PROBLEM + UNKNOWN
    assert kernel.run(f"say({HARMLESS!r})").stderr == HARMLESS
    assert "ZeroDivisionError" in kernel.run("%tfcheck report").shown
    assert kernel.run("import tfnbcheck; tfnbcheck.check().facts.process.watched").value is False


def test_a_rule_that_raises_costs_only_its_own_finer_words(kernel):
    kernel.run(
        "from tfnbcheck.rules.catalog import BY_ID\n"
        "def my_refinement(*_): 1 / 0\n"
        "object.__setattr__(BY_ID['cudnn-version-mismatch'], 'refine', my_refinement)"
    )
    cell = kernel.run(f"say({HARMLESS + PROBLEM + UNKNOWN!r})")
    assert "The cuDNN that was loaded does not fit" in cell.shown
    assert (cell.stderr, folded(cell)) == (UNKNOWN, 1)
    assert re.search(r"cudnn-version-mismatch rule.*in my_refinement", kernel.run("%tfcheck report").shown, re.S)
    assert_still_watching(kernel)


@pytest.mark.parametrize(
    "probe", ["system.read", "conflicts.read", "driver.gpus", "libraries._resolve", "xla.read", "integrity.read"]
)
def test_a_probe_that_raises_blames_nothing_and_gives_no_green_tick(tmp_path, probe):
    module, name = probe.split(".")
    script = (
        f"import sys, tfnbcheck.cli, tfnbcheck.probes.{module} as probe\n"
        f"def my_probe(*_): 1 / 0\nprobe.{name} = my_probe\n"
        "sys.exit(tfnbcheck.cli.main(['report']))"
    )
    env = clean_env(tmp_path, **arrange(tmp_path / "lib", "2.21"))
    done = subprocess.run([tensorflow("2.21"), "-c", script], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "**unexplained**: tfnbcheck could not finish its checks" in done.stdout
    assert "in my_probe" in done.stdout


def test_if_nothing_can_be_drawn_every_line_passes_and_the_held_ones_are_owned_up_to(kernel):
    kernel.run("from tfnbcheck.kernel.remarks import Remarks; Remarks.fold = lambda *_: 1 / 0")
    cell = kernel.run(f"say({HARMLESS * 2!r})")
    kernel.wait(lambda: "held back until now: 2." in cell.stderr)
    assert kernel.run(f"say({HARMLESS!r})").stderr == HARMLESS
    assert "[tensorflow-missing]" in kernel.run("%tfcheck").shown


def test_a_reader_that_is_stuck_holds_up_one_cell_briefly_and_then_catches_up(kernel):
    run(
        kernel,
        "import threading, tfnbcheck.diagnose.matcher as matcher, tfnbcheck.capture.reader as reader\n"
        "reader.STALL, free, match = 0.2, threading.Event(), matcher.match\n"
        "matcher.match = lambda text: free.wait() and match(text)",
    )
    assert kernel.run("say('one\\n'); sys.stderr.flush()", timeout=30).stderr == ""
    cell = kernel.run("say('two\\n'); free.set()")
    kernel.wait(lambda: cell.stderr == "one\ntwo\n")


def test_an_exception_that_cannot_be_printed_is_not_our_fault(kernel):
    assert "tfnbcheck" not in kernel.run("class Odd(Exception):\n    def __str__(self): 1 / 0\nraise Odd").stderr
    assert_still_watching(kernel)
