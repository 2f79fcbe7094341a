"""The command must not notice `tfnbcheck run`. What it would do alone is taken from running it alone."""

import os
import signal
import subprocess
import sys

import pytest
from commands import RUN, in_terminal, job_of, run, signal_all, start, until
from environments import clean_env, need, need_linux
from native_lines import HARMLESS, OUT_OF_MEMORY

from tfnbcheck.diagnose.report import explain
from tfnbcheck.logs.files import read_text
from tfnbcheck.probes import host
from tfnbcheck.scripts.verdict import conclude

PYTHON = sys.executable
COUNTS_SIGNALS = """
import signal, sys
def note(number, _): print(signal.Signals(number).name)
for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGXCPU"): signal.signal(getattr(signal, name), note)
print("ready")
sys.stdin.readline()
"""


@pytest.fixture(autouse=True)
def _linux():
    need_linux()


def says(text):
    return f"import os; os.write(2, {text.encode()!r})"


@pytest.mark.parametrize(
    "script",
    [
        "cat; printf 'no end \\377' >&2; exit 3",
        "echo one >&2; echo two >/dev/stderr; echo three >&2",
        "kill -TERM $$",
        "kill -USR1 $$",
        "exit 255",
        "env | grep -v '^TFNBCHECK_HANDOVER=\\|^PYTHONPATH=' | sort",
        "grep '^SigIgn\\|^SigBlk' /proc/self/status | cut -c18-",  # the signals from 1 to 28
        "(sleep 0.5; echo late >&2) & echo early >&2",
    ],
)
def test_streams_variables_and_status_are_as_without_it(tmp_path, script):
    env = {name: value for name, value in clean_env(tmp_path).items() if not name.startswith(("LC_", "LANG"))}
    words, data = [need("sh"), "-c", script], bytes(range(256)) * 999
    alone = subprocess.run(words, env=env, cwd=tmp_path, input=data, capture_output=True)
    under = run(tmp_path, *words, env=env, input=data, text=False)
    assert (under.returncode, under.stdout, under.stderr) == (alone.returncode, alone.stdout, alone.stderr)


def test_stdout_and_stderr_that_share_a_file_keep_their_order(tmp_path):
    script = 'for n in $(seq 2000); do echo "out $n"; echo "err $n" >&2; done; echo "Built with CUDA: False"'
    with open(tmp_path / "log", "w") as log:
        run(tmp_path, "sh", "-c", script, stdout=log, stderr=log)
    wanted = [*(f"{name} {n}" for n in range(1, 2001) for name in ("out", "err")), "Built with CUDA: False"]
    assert (tmp_path / "log").read_text().splitlines()[:4001] == wanted


def test_options_after_the_command_other_descriptors_and_bare_scripts_reach_it(tmp_path):
    (tmp_path / "job").write_text('echo "$@" >/proc/self/fd/$FD')
    (tmp_path / "job").chmod(0o755)
    with open(tmp_path / "out", "w") as out:
        env = clean_env(tmp_path, FD=out.fileno())
        run(tmp_path, "--", "./job", "--help", "--", "--require-gpu", "a  b", env=env, pass_fds=[out.fileno()])
    assert (tmp_path / "out").read_text() == "--help -- --require-gpu a  b\n"


@pytest.mark.parametrize(("words", "status"), [(["no-such-program"], 127), (["/dev/null"], 126), ([], 2)])
def test_a_command_that_cannot_start_gets_a_shells_status(tmp_path, words, status):
    done = run(tmp_path, *words)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1", "SIGINT", "SIGXCPU"])
def test_a_signal_arrives_once_however_it_is_sent(tmp_path, name):
    number = getattr(signal, name)
    process = start(tmp_path, COUNTS_SIGNALS)
    job = [process.pid, *job_of(process)]
    for send in (process.send_signal, lambda n: os.killpg(process.pid, n), lambda n: signal_all(job, n)):
        send(number)
        assert process.stdout.readline() == f"{number.name}\n"
        until(lambda: not int(open(f"/proc/{process.pid}/status").read().split("ShdPnd:")[1].split()[0], 16))  # noqa: SIM115
        process.send_signal(signal.SIGUSR2)  # it is passed on after a second copy would have been
        assert process.stdout.readline() == "SIGUSR2\n"
    assert process.communicate("\n") == ("", "")
    assert process.returncode == 0


def test_the_command_and_its_output_outlive_a_kill_of_run(tmp_path):
    process = start(tmp_path, "import os; print('ready'); input(); os.write(2, b'x' * 999); print('done')")
    job_of(process)
    process.kill()
    process.wait()
    assert process.communicate("\n") == ("done\n", "x" * 999)


@pytest.mark.parametrize(
    "part",
    [
        "diagnose.sieve:Sieve.feed",
        "scripts.relay:Relay._pass_sorted",
        "scripts.verdict:conclude",
        "store.remembered:read",
    ],
)
def test_a_fault_of_ours_costs_no_line_and_not_the_status(tmp_path, part):
    module, name = part.split(":")
    broken = f"import sys, tfnbcheck.cli, tfnbcheck.{module} as m; m.{name} = None; tfnbcheck.cli.main(sys.argv[1:])"
    script = f"echo first >&2; sleep 0.3; echo '{HARMLESS.strip()}' >&2; echo last >&2; exit 7"
    command = [PYTHON, "-c", broken, "run", "sh", "-c", script]
    done = subprocess.run(command, env=clean_env(tmp_path), capture_output=True, text=True)
    assert done.returncode == 7
    assert {"first", "last"} <= set(done.stderr.splitlines())
    assert "fault of its own" in done.stderr


def test_a_reader_that_leaves_ends_the_command_as_it_would(tmp_path):
    line = f'"$0" {" ".join(RUN)} yes 2>&1 | head -1; echo ${{PIPESTATUS[0]}}'
    done = subprocess.run([need("bash"), "-c", line, PYTHON], env=clean_env(tmp_path), capture_output=True, text=True)
    assert done.stdout == f"y\n{128 + signal.SIGPIPE}\n"


def test_in_a_terminal_it_has_a_terminal_with_its_size_colours_prompts_and_ctrl_c(tmp_path):
    code = f"""
import os, sys, signal, time
print([os.isatty(n) for n in range(3)], tuple(os.get_terminal_size(2)))
{says(HARMLESS)}
os.write(2, b"\\r\\x1b[32m 10%\\x1b[0m")
print("got", input("name? "))
while os.get_terminal_size(2).columns == 97: time.sleep(0.01)
try:
    print(tuple(os.get_terminal_size(2))); time.sleep(600)
except KeyboardInterrupt:
    time.sleep(0.5); print("saved"); raise
"""
    terminal = in_terminal(tmp_path, PYTHON, "-c", code)
    terminal.expect_exact("name? ")
    assert terminal.before == b"[True, True, True] (97, 31)\r\n\r\x1b[32m 10%\x1b[0m"
    terminal.sendline("Ada")
    terminal.expect_exact("got Ada\r\n")
    terminal.setwinsize(20, 60)
    terminal.expect_exact("(60, 20)\r\n")
    terminal.sendintr()
    rest = terminal.read().decode()
    terminal.close()
    assert ("saved" in rest, rest.count("KeyboardInterrupt"), terminal.signalstatus) == (True, 1, signal.SIGINT)
    assert "1 harmless TensorFlow message" in rest


def test_a_full_screen_program_gets_its_keys_at_once(tmp_path):
    code = "import curses\ndef main(s): s.addstr('press'); return s.getkey()\nprint('key', curses.wrapper(main))"
    terminal = in_terminal(tmp_path, PYTHON, "-c", code, env=clean_env(tmp_path, TERM="xterm"))
    terminal.expect_exact("press")
    terminal.send("q")
    terminal.expect_exact("key q")
    assert terminal.wait() == 0


def test_noise_is_folded_and_the_cause_comes_last(tmp_path):
    code = says(HARMLESS * 3 + "mine\n" + OUT_OF_MEMORY) + "; raise SystemExit(1)"
    done = run(tmp_path, PYTHON, "-c", code)
    own = [line for line in done.stderr.splitlines() if line.startswith("tfnbcheck: ")]
    assert done.stderr.startswith("mine\ntfnbcheck: Folded: 3 harmless TensorFlow messages")
    assert own[-1].endswith("[gpu-out-of-memory]")
    assert run(tmp_path, "--no-fold", PYTHON, "-c", code).stderr.startswith(HARMLESS * 3 + "mine\n" + OUT_OF_MEMORY)


def test_a_long_command_hears_of_its_cause_before_it_ends(tmp_path):
    process = start(tmp_path, f"{says(OUT_OF_MEMORY)}; print('ready'); input()")
    assert process.stderr.readline().endswith("[gpu-out-of-memory]\n")
    assert process.poll() is None
    process.communicate("\n")


@pytest.mark.parametrize("name", ["SIGABRT", "SIGSEGV", "SIGKILL"])
def test_a_death_with_no_words_is_named_and_is_passed_on(tmp_path, name):
    done = run(tmp_path, "sh", "-c", f"ulimit -c 0; kill -{name[3:]} $$")
    assert done.returncode == -getattr(signal, name)
    assert "[kernel-crashed]" in done.stderr
    assert "kernel" not in done.stderr.replace("[kernel-crashed]", "")
    assert ("time limit" in done.stderr, "RAM" in done.stderr) == (name == "SIGKILL", False)


def test_a_kill_that_the_system_has_counted_is_put_down_to_ram(tmp_path):
    now = host.footprint().kills
    assert conclude(str(tmp_path), -signal.SIGKILL, b"", kills=now - 1).report.root.id == "host-memory-pressure"
    assert conclude(str(tmp_path), 128 + signal.SIGKILL, b"", kills=now - 1).report.root.id == "host-memory-pressure"
    assert conclude(str(tmp_path), -signal.SIGKILL, b"", kills=now).report.root.id == "kernel-crashed"


@pytest.mark.parametrize(
    ("before", "redirection"),
    [("", "<&-"), ("", ">&-"), ("", "2>&-"), ("ulimit -f 0;", "")],  # with the last, no temporary folder will do
)
def test_a_closed_stream_or_a_full_disk_changes_nothing(tmp_path, before, redirection):
    script = "for n in 0 1 2; do [ -e /proc/$$/fd/$n ] || s=$s$n; done; (sleep 1; echo late >&2) & exit 1$s"

    def outcome(*words):
        line = ["sh", "-c", f'{before} exec "$@" {redirection}', "sh", *words, "sh", "-c", script]
        done = subprocess.run(line, env=clean_env(tmp_path), cwd=tmp_path, input=b"", capture_output=True)
        return done.returncode, done.stdout, done.stderr

    assert outcome(PYTHON, "-B", *RUN) == outcome()


def test_a_command_may_empty_the_temporary_folder(tmp_path):
    done = run(tmp_path, "sh", "-c", 'rm -r "$TMPDIR"/tfnbcheck-run-*; exit 3')
    assert (done.returncode, done.stderr) == (3, "")


def test_a_signal_ends_a_verdict_that_hangs(tmp_path):
    hangs = "import time, tfnbcheck.scripts.verdict as v; v.conclude = lambda *_: (print(flush=True), time.sleep(600))"
    code = f"{hangs}; import tfnbcheck.scripts.command as c; c.LAST_WORDS = 0; import tfnbcheck.__main__"
    words = [PYTHON, "-c", code, "run", "sh", "-c", "exit 134"]
    with subprocess.Popen(words, env=clean_env(tmp_path), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        try:
            assert process.wait(20) == 134
        finally:
            process.kill()


def test_only_a_framework_that_is_missing_is_called_missing(tmp_path):
    looks = run(tmp_path, PYTHON, "-c", "import importlib.util; importlib.util.find_spec('torch'); import nosuch")
    assert "tfnbcheck:" not in looks.stderr
    imports = run(tmp_path, PYTHON, "-c", "import tensorflow")
    assert ("[tensorflow-missing]" in imports.stderr, "fault of" in imports.stderr) == (True, False)


@pytest.mark.parametrize("words", [["no-such-program"], ["sh", "-c", "kill $$"]])
def test_explain_does_not_clear_a_rank_that_did_not_finish(tmp_path, words):
    log = run(tmp_path, *words, env=clean_env(tmp_path, PMI_RANK=1)).stderr
    assert explain(read_text(log)).verdict == "unexplained"


def test_a_script_that_waits_for_all_its_threads_finds_none_of_ours(tmp_path):
    (tmp_path / "tensorflow").mkdir()
    (tmp_path / "tensorflow" / "__init__.py").touch()
    done = run(
        tmp_path, PYTHON, "-c", "import sys, tensorflow, threading; sys.argv.clear(); print(threading.active_count())"
    )
    assert (done.stdout, "fault of" in done.stderr) == ("1\n", False)
