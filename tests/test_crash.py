"""The notebook's next kernel says, once, why the last one died."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from environments import empty_library, need_linux, tensorflow
from native_lines import HARMLESS, PROBLEM, UNKNOWN

from tfnbcheck.diagnose.postmortem import examine
from tfnbcheck.model.deaths import Death
from tfnbcheck.store.crashes import MAX_AGE, MAX_RECORDS, TAIL

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals; test_windows.py has its own")
RECORD = Path(__file__).parent / "records" / "4242-0a1b2c3d"  # of format 1: never make it anew
KILL = "import os; os.kill(os.getpid(), 9)"
NO_CORE = "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
HOLD_GIL = "import ctypes, os; open('busy', 'w').close()\nwhile True: ctypes.PyDLL(None).system(b'sleep 15')"


def notice(kernel):
    """What a kernel says of the one before it. An unattended cell ends only when all has been shown."""
    cell = kernel.run("%load_ext tfnbcheck", attended=False)
    assert cell.error is None
    kernel.wait(lambda: "is looking" not in cell.shown)
    return "".join(text for data in cell.displays if "previous kernel" in (text := data.get("text/plain", "")))


def watching(kernel):
    assert notice(kernel) == ""
    kernel.run(NO_CORE)
    return kernel


def kill(kernel, code=KILL):
    kernel.send(code)
    kernel.wait(lambda: not kernel.manager.is_alive())


@pytest.fixture
def records(tmp_path):
    folder = tmp_path / "tmpdir" / f"tfnbcheck-{os.getuid()}"
    folder.mkdir(0o700, parents=True)
    return folder


def plant(folder, name, age=0, note=None):
    for suffix in (".json", ".spool"):
        shutil.copyfile(RECORD.with_suffix(suffix), folder / f"{name}{suffix}")
    if note is not None:
        (folder / f"{name}.json").write_text(note)
    os.utime(folder / f"{name}.json", (time.time() - age,) * 2)


def test_a_note_that_an_interrupted_unloading_left_is_no_crash(start):
    kernel = watching(start())
    kernel.run("get_ipython().magics_manager.registry['TFCheck'].watcher._crash_note.journal.discard = lambda: None")
    kernel.run("%unload_ext tfnbcheck")
    assert notice(kernel) == ""


def test_an_abort_is_explained_once_with_its_cell_last_lines_cause_and_fix(start, records):
    kernel = watching(start())
    kernel.run("os.write(2, b'from an earlier cell\\n')")
    kernel.die(f"\n# train\nos.write(2, {(HARMLESS + PROBLEM + UNKNOWN).encode()!r}); os.abort()")
    text = notice(kernel)
    assert text.startswith("✖ The previous kernel crashed in cell 4\n")
    assert UNKNOWN.strip() in text
    assert "Fatal Python error: Aborted" in text
    assert "TensorFlow needs cuDNN 9.10.0, and got 9.2.0" in text
    assert "pip install" in text
    assert "earlier cell" not in text
    assert "ipykernel" not in text
    kernel.restart()
    assert notice(kernel) == ""
    kernel.restart()
    assert list(records.iterdir()) == []


@pytest.mark.parametrize(
    ("body", "trace", "title"),
    [
        ("*(volatile int *)0 = 1", "Segmentation fault", "A compiled library crashed"),
        ("__builtin_trap()", "Illegal instruction", "Compiled code used an instruction that this CPU does not have"),
    ],
)
def test_a_native_fault_with_no_message_of_its_own(start, tmp_path, body, trace, title):
    need_linux()
    empty_library(tmp_path / "libfault.so", source=f"void fault(void) {{ {body}; }}")
    kernel = watching(start())
    kernel.die("import ctypes; ctypes.CDLL('./libfault.so').fault()")
    text = notice(kernel)
    assert "crashed in cell 3\n" in text
    assert trace in text
    assert f"✖ {title}" in text


def test_a_kill_is_not_called_a_crash_even_after_a_pool_has_ended_its_workers(start):
    kernel = watching(start())
    pool = "with multiprocessing.get_context('fork').Pool(1) as pool: pool.apply(os.getpid); pool.apply_async(signal.pause)"
    kernel.die(f"import multiprocessing, signal\n{pool}\n{KILL}")
    text = notice(kernel)
    assert "ended abruptly in cell 3\n" in text
    assert "running out of RAM" in text
    kernel.run("1")
    kernel.manager.signal_kernel(signal.SIGKILL)
    kernel.restart(now=True)
    assert "ended abruptly between cells" in notice(kernel)


def test_a_requested_restart_shows_nothing(start, tmp_path):
    kernel = watching(start())
    kernel.restart()
    assert notice(kernel) == ""
    deaf = "import signal, time; signal.signal(2, signal.SIG_IGN); open('busy', 'w').close(); time.sleep(600)"
    for code in (deaf, HOLD_GIL):
        kernel.send(code)
        kernel.wait((tmp_path / "busy").exists)
        (tmp_path / "busy").unlink()
        kernel.restart()
        assert notice(kernel) == ""


def test_a_termination_during_a_cell_gets_a_notice_and_one_between_cells_may_be_a_shutdown(start):
    kernel = watching(start())
    kernel.manager.signal_kernel(signal.SIGTERM)
    kernel.wait(lambda: not kernel.manager.is_alive())
    kernel.restart(now=True)
    watching(kernel).die(f"os.write(2, {PROBLEM.encode()!r}); import time; time.sleep(2); os.kill(os.getpid(), 15)")
    text = notice(kernel)
    assert "ended abruptly in cell 3\n" in text
    assert "✖ Another program ended it, with SIGTERM" in text
    assert "[cudnn-version-mismatch]" not in text


def test_an_exit_is_named_and_a_forks_exit_is_not(start):
    kernel = watching(start())
    kernel.die("os._exit(0)")
    text = notice(kernel)
    assert "exit status 0" in text
    assert "RAM" not in text
    kernel.die(f"import os\nif not os.fork(): os._exit(7)\nos.wait(); {KILL}")
    assert "killed from outside" in notice(kernel)


def test_a_kernel_that_leaves_because_its_server_has_gone_leaves_no_record(start, records):
    kernel = watching(start())
    kill(kernel, "os.getppid = lambda: 1; import time; time.sleep(600)")  # what ipykernel looks at, once a second
    assert list(records.iterdir()) == []


def test_the_notice_is_out_before_the_next_line_dies_too(start):
    kernel = watching(start())
    kernel.die("os.abort()")
    cell = kernel.send("%load_ext tfnbcheck\nimport os; os.abort()")
    kernel.wait(lambda: not kernel.manager.is_alive())
    with suppress(AssertionError):
        kernel.idle(1)  # it ends with the last message of a dead kernel
    assert "crashed in cell 3\n" in cell.shown


def test_cells_keep_their_numbers_after_a_silent_load_and_the_report_keeps_the_crash(start):
    kernel = start()
    for code in (NO_CORE, "1", "2"):
        kernel.run(code)
    kernel.run("get_ipython().extension_manager.load_extension('tfnbcheck')", silent=True)
    kernel.run("if 1:\n    1\n  2")
    kernel.die("os.write(2, b'last words\\n'); os.abort()")
    assert "crashed in cell 5\n" in notice(kernel)
    assert "ended the process" not in kernel.run("%tfcheck report").shown.partition("This kernel")[2]
    kernel.run("1")
    report = kernel.run("%tfcheck report").shown
    assert report.index("crashed in cell 5") < report.index("last words") < report.index("This kernel")


@pytest.mark.parametrize(
    ("code", "kind", "is_told_of_ram"),
    [
        ("os.abort()", "aborted", False),
        ("import ctypes; ctypes.string_at(0)", "faulted", False),
        ("os.kill(os.getpid(), 15)", "terminated", False),
        ("os.kill(os.getpid(), 9)", "killed", True),
        ("os._exit(3)", "exited", False),
    ],
)
def test_each_way_to_end_is_told_apart_and_only_a_kill_hears_of_ram(code, kind, is_told_of_ram):
    done = subprocess.run([sys.executable, "-X", "faulthandler", "-c", f"{NO_CORE}; {code}"], capture_output=True)
    crash = examine(None, done.stderr, None, Death.from_returncode(done.returncode))
    assert crash.death.kind == kind
    assert ("RAM" in str(crash.cause.to_dict())) == is_told_of_ram
    assert examine(None, done.stderr, None).death.kind == (kind if crash.crashed else "vanished")


def test_the_exit_codes_of_windows_are_told_apart():
    codes = {3221225477: "faulted", -1073741819: "faulted", 3221226505: "aborted", 3: "exited"}
    assert {code: Death.from_returncode(code).kind for code in codes} == codes


def test_a_handler_that_the_user_sets_for_termination_outlasts_unloading(start):
    kernel = watching(start())
    kernel.run(
        "import signal; got = []; signal.signal(signal.SIGTERM, lambda *_: got.append(1))\n%unload_ext tfnbcheck"
    )
    assert kernel.run("signal.raise_signal(signal.SIGTERM); got").value == [1]


def test_notebooks_never_see_each_others_records(start, tmp_path):
    first, second = tmp_path / "first.ipynb", tmp_path / "second.ipynb"
    first.touch()
    living = watching(start(JPY_SESSION_NAME=first))
    kill(watching(start(JPY_SESSION_NAME=first)))  # so it did not take the living kernel's record for a dead one's
    assert notice(start(JPY_SESSION_NAME=second)) == ""
    child = (
        "from jupyter_client.manager import start_new_kernel\n"
        "manager, client = start_new_kernel(); shown = []\n"
        "client.execute_interactive('%load_ext tfnbcheck', allow_stdin=False, output_hook=shown.append)\n"
        "manager.shutdown_kernel(); 'tensorflow-missing' in str(shown), 'previous kernel' in str(shown)"
    )
    assert living.run(child).value == (True, False)  # it has only inherited the notebook's name
    first.rename(second)
    first.touch()
    assert notice(start(JPY_SESSION_NAME=first)) == ""
    second.replace(first)
    assert "ended abruptly in cell 3" in notice(start(JPY_SESSION_NAME=first))


def test_a_dead_kernels_record_is_private_and_is_trimmed_by_any_other_kernel(start, records):
    kernel = watching(start())
    flood = f"data = {HARMLESS.encode()!r} * 200_000 + b'last words\\n'"
    kill(kernel, f"import ctypes; {flood}; c = ctypes.PyDLL(None); c.write(2, data, len(data)); c.abort()")
    files = list(records.iterdir())
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600] * 2
    watching(start())
    assert all(file.stat().st_size <= TAIL for file in files)
    kernel.restart(now=True)
    assert "last words" in notice(kernel)


def test_a_folder_that_others_can_read_is_not_used(start, records):
    records.chmod(0o755)
    assert "is not private" in start().load().stderr
    assert list(records.iterdir()) == []


def test_a_record_of_format_1_still_opens(start, records):
    plant(records, "1-a")
    text = notice(start(JPY_SESSION_NAME="/nowhere/train.ipynb"))
    assert "crashed in cell 7\n" in text
    assert "model.fit" not in text
    assert "[cudnn-version-mismatch]" in text
    assert "an earlier cell" not in text


def test_old_and_surplus_records_are_cleared_and_unreadable_ones_do_no_harm(start, records):
    own = RECORD.with_suffix(".json").read_text()
    plant(records, "old", MAX_AGE + 60)
    unreadable = ["", "[]", own[:40], own.replace('"format": 1', '"format": 2'), own.replace("17", '"17"')]
    notes = unreadable + [own.replace("train", "other")] * MAX_RECORDS
    for number, note in enumerate(notes):
        plant(records, f"n{number}", 60 + number, note)
    (records / "orphan.spool").touch()
    kernel = start(JPY_SESSION_NAME="/nowhere/train.ipynb")
    assert notice(kernel) == ""
    assert kernel.run("%tfcheck log").stderr == ""
    kernel.restart()
    assert {file.stem for file in records.iterdir()} == {f"n{number}" for number in range(MAX_RECORDS)}


def test_lines_that_tensorflow_survives_are_not_blamed():
    noise = b"E0000 00:00:1.5 4 cuda_platform.cc:51] failed call to cuInit: CUDA_ERROR_UNKNOWN: unknown error\n"
    for ending, crashed in ((b"", False), (b"F0000 00:00:1.5 4 new.cc:1] Check failed: a == b\n", True)):
        crash = examine(1, noise + ending, None)
        assert (crash.crashed, crash.cause.id) == (crashed, "kernel-crashed")


def test_the_cause_in_the_fatal_line_comes_before_one_that_was_survived():
    fatal = "F0000 00:00:1.5 4 parse_flags_from_env.cc:234] Unknown flag in XLA_FLAGS: --new\n"
    for survived in (PROBLEM, "ModuleNotFoundError: No module named 'tensorflow'\n"):
        assert examine(1, (survived + fatal).encode(), None).cause.id == "xla-flag-unknown"


def test_a_fatal_line_counts_however_long_the_stack_after_it():
    stack = b"".join(b"    @     0x7f3a%08x  Eigen::Run()\n" % number for number in range(40))
    crash = examine(
        1, b"F0000 00:00:1.5 4 new.cc:1] Check failed: a == b\n" + stack + b"Fatal Python error: Aborted\n", None
    )
    assert crash.crashed
    assert any("Check failed: a == b" in line for line in crash.last_lines)


@pytest.mark.matrix
def test_a_bogus_flag_is_blamed_and_the_missing_driver_is_not(start):
    kernel = watching(start(tensorflow("2.22")))
    kernel.die("%env TF_XLA_FLAGS=--bogus\nimport tensorflow as tf\ntf.function(tf.add, jit_compile=True)(1.0, 2.0)")
    text = notice(kernel)
    assert "crashed in cell 3\n" in text
    assert "Unknown flag in TF_XLA_FLAGS: --bogus" in text
    assert text.count("✖") == 2
    assert "[xla-flag-unknown]" in text
    assert "--install" not in text  # the flag has gone with the kernel, so no trial could show it
