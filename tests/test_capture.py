"""Every line is shown, folded or counted: a test for each trap of a kernel's native output."""

import re
import stat
import sys

import pytest
from installed import PROTOBUF_ERROR, failing_import, install
from kernels import WAIT_FOR_EVER
from native_lines import HARMLESS, PROBLEM, SYMPTOM, UNKNOWN

pytestmark = pytest.mark.quick


def test_harmless_records_fold_into_one_line_and_the_rest_passes_in_order(kernel):
    cell = kernel.run(f"say({HARMLESS + 'one' + chr(10) + HARMLESS + UNKNOWN + 'two' + chr(10)!r}); say({HARMLESS!r})")
    assert cell.stderr == f"one\n{UNKNOWN}two\n"
    assert cell.shown == "▸ 3 harmless TensorFlow messages"
    assert "3 × TensorRT not installed" in cell.html
    assert kernel.run(f"say({HARMLESS!r})").shown == "▸ 1 harmless TensorFlow message"
    assert kernel.run("%tfcheck log").stdout.count("TF-TRT") == 4
    assert kernel.run("pass").outputs == []


def test_a_cascade_is_one_card_and_is_not_repeated(kernel):
    cell = kernel.run(f"say({PROBLEM + SYMPTOM!r})")
    assert cell.stderr == ""
    assert len(cell.displays) == 1
    assert "TensorFlow needs cuDNN 9.10.0, and got 9.2.0" in cell.shown
    assert "DNN library initialization failed" in cell.html
    assert kernel.run(f"say({PROBLEM!r})").shown == "▸ 1 message about: TensorFlow needs cuDNN 9.10.0, and got 9.2.0"


def test_a_symptoms_card_gives_way_to_its_cause(kernel):
    symptom = "W0000 00:00:1.5 4 op_kernel.cc:1] UNKNOWN: Failed to get convolution algorithm.\n"
    cell = kernel.run(f"say({symptom!r}); time.sleep(1); say({PROBLEM!r})")
    assert cell.shown.count("✖") == 1
    assert "[cudnn-version-mismatch]" in cell.shown


def test_a_card_is_shown_again_when_its_cell_is_run_again(kernel):
    for _ in range(2):
        cell = kernel.run(f"say({PROBLEM!r})", cell_id="c1")
        assert "[cudnn-version-mismatch]" in cell.shown


def test_a_packages_exception_is_diagnosed_and_the_users_own_is_not(kernel, tmp_path):
    assert kernel.run("1 / 0").shown == ""
    assert kernel.run(PROTOBUF_ERROR).shown == ""
    assert "[protobuf-incompatible]" in kernel.run(failing_import(tmp_path)).shown


@pytest.mark.parametrize(
    ("code", "message", "cause"),
    [
        ("import warnings; warnings.warn({!r})", "file system plugins are not loaded", "plugin-abi-mismatch"),
        ("import logging; logging.getLogger('tensorflow').error({!r})", "Failed to launch ptxas", "ptxas-missing"),
    ],
)
def test_a_packages_warning_is_diagnosed_and_still_shown_and_the_users_own_is_only_shown(
    kernel, tmp_path, code, message, cause
):
    own = kernel.run(code.format(message))
    assert (message in own.stderr, own.shown) == (True, "")
    cell = kernel.run(failing_import(tmp_path, code.format(message)))
    assert message in cell.stderr
    assert f"[{cause}]" in cell.shown


def test_native_lines_come_before_the_traceback_and_a_last_line_needs_no_newline(kernel):
    assert [one["type"] for one in kernel.run("say('before\\n'); 1 / 0").outputs] == ["stream", "error"]
    assert kernel.run("say('no newline')").stderr == "no newline"


def test_a_progress_bar_passes_promptly_and_a_record_inside_it_is_folded(kernel):
    cell = kernel.send(f"say('\\r 10%'); time.sleep(2); say('\\r 20%' + {HARMLESS!r} + '\\r100%\\n')")
    kernel.wait(lambda: cell.stderr, 1.5)
    assert cell.stderr == "\r 10%"
    kernel.wait(lambda: cell.done)
    assert cell.stderr == "\r 10%\r 20%\r100%\n"
    assert cell.shown == "▸ 1 harmless TensorFlow message"


def test_logging_that_was_turned_up_on_purpose_is_not_folded(kernel):
    assert kernel.run(f"os.environ['TF_CPP_MAX_VLOG_LEVEL'] = '1'; say({HARMLESS!r})").stderr == HARMLESS


def test_the_spool_is_private_stays_small_and_goes_with_the_kernel(kernel, tmp_path):
    kernel.run(f"for _ in range(60): say({HARMLESS!r} * 8000)")
    (spool,) = tmp_path.glob("tmpdir/tfnbcheck-*/*.spool")
    assert stat.S_IMODE(spool.stat().st_mode) == 0o600
    assert stat.S_IMODE(spool.parent.stat().st_mode) == 0o700
    assert spool.stat().st_blocks * 512 < 20 << 20
    log = kernel.run("%tfcheck log").stdout.splitlines()
    assert int(re.match(r"\[([\d,]+) earlier lines dropped", log[0])[1].replace(",", "")) + len(log) - 1 == 480_000
    kernel.restart()
    assert list(spool.parent.iterdir()) == []


def test_the_server_log_still_gets_every_line_once(kernel):
    kernel.run(f"say({HARMLESS + UNKNOWN!r})")
    assert kernel.server_log.read_text().count(HARMLESS + UNKNOWN) == 1


def test_subprocesses_and_forked_children_are_captured(kernel):
    cell = kernel.run(
        "import multiprocessing, subprocess\n"
        "subprocess.run('echo child >&2', shell=True)\n"
        f"def work(): say({HARMLESS!r} + 'forked\\n'); sys.stderr.flush()\n"
        "worker = multiprocessing.get_context('fork').Process(target=work); worker.start(); worker.join()"
    )
    assert [line for line in cell.stderr.splitlines() if line in ("child", "forked")] == ["child", "forked"]
    assert cell.shown == "▸ 1 harmless TensorFlow message"


def test_another_programs_traceback_stays_whole(kernel):
    cell = kernel.run("import subprocess; subprocess.run([sys.executable, '-c', 'import tensorflow']);")
    assert cell.stderr.endswith("ModuleNotFoundError: No module named 'tensorflow'\n")


def test_capture_magic_gives_one_card(kernel, tmp_path):
    cell = kernel.run(f"%%capture\nsay({HARMLESS!r})\n{failing_import(tmp_path)}")
    assert cell.shown.count("[protobuf-incompatible]") == 1
    assert cell.shown.count("1 harmless") == 1


def test_loading_under_the_capture_magic(start):
    kernel = start()
    kernel.run("%%capture\n%load_ext tfnbcheck")
    cell = kernel.run(f"import os; os.write(2, {(HARMLESS + UNKNOWN).encode()!r});")
    kernel.idle(0.5)
    assert (cell.stderr, cell.shown) == (UNKNOWN, "▸ 1 harmless TensorFlow message")


@pytest.mark.parametrize("order", [("wurlitzer", "tfnbcheck"), ("tfnbcheck", "wurlitzer")])
def test_wurlitzer_in_either_order(start, order):
    kernel = start()
    for name in order:
        kernel.run(f"%load_ext {name}")
    for _ in range(2):
        cell = kernel.run(f"import os; os.write(2, {(HARMLESS + UNKNOWN).encode()!r});", timeout=20)
        assert (cell.stderr, cell.shown) == (UNKNOWN, "▸ 1 harmless TensorFlow message")
    assert kernel.run("%unload_ext tfnbcheck", timeout=20).error is None
    assert kernel.run("1", timeout=20).value == 1


def test_wurlitzer_pipes_nest(kernel):
    cell = kernel.run("import wurlitzer\nwith wurlitzer.pipes() as (out, err): say('in')\nsay('out\\n'); err.read()")
    assert (cell.value, cell.stderr) == ("in", "out\n")


def test_a_restart_is_not_held_up(kernel):
    assert kernel.run(WAIT_FOR_EVER).error is None
    kernel.manager.request_shutdown()
    kernel.wait(lambda: not kernel.manager.is_alive())
    assert kernel.manager.provisioner.process.returncode == 0


STATE = """(
    os.fstat(2).st_ino, sum(link.exists() and 'ipythondir' not in str(link.resolve()) for link in list(pathlib.Path('/proc/self/fd').iterdir())) - len(psutil.Process().net_connections()), {one.laddr.port for one in psutil.Process().net_connections()}, sorted(thread.name for thread in threading.enumerate()),
    {name: len(hooks) for name, hooks in get_ipython().events.callbacks.items()}, sorted(set(vars(sys.stderr)) - {'write'}),
    faulthandler.is_enabled(), id(warnings.showwarning), len(logging.getLogger().filters), 'do_shutdown' in vars(get_ipython().kernel),
    id(os.system), id(sys.modules['_posixsubprocess'].fork_exec), id(faulthandler.enable), id(subprocess.Popen.__init__), id(subprocess.Popen.wait), psutil.Process().num_threads(), re.search('SigCgt.*', pathlib.Path('/proc/self/status').read_text())[0],
    get_ipython().find_line_magic('tfcheck') is None, any(type(one).__name__ == "TFCheck" for one in get_ipython().configurables),
)"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_two_hundred_loads_and_unloads_leave_the_kernel_as_it_was(start, tmp_path):
    kernel = start()
    kernel.run("import faulthandler, logging, os, pathlib, psutil, re, subprocess, sys, threading, warnings")
    # The test's client opens its five channels in its own time. The count of descriptors must not fall between two.
    kernel.wait(lambda: kernel.run("sum(bool(one.raddr) for one in psutil.Process().net_connections())").value >= 5)
    before = kernel.run(STATE).value
    kernel.load()
    assert kernel.run("%reload_ext tfnbcheck\n%unload_ext tfnbcheck").error is None
    cell = kernel.run(
        "for _ in range(200):\n    %load_ext tfnbcheck\n    os.system('echo x >&2')\n    %unload_ext tfnbcheck"
    )
    assert cell.stderr == "x\n" * 200
    kernel.wait(lambda: kernel.run(STATE).value == before)  # a client may be connecting just then
    assert list(tmp_path.glob("tmpdir/tfnbcheck-*/*")) == []
    cell = kernel.run(f"os.write(2, {HARMLESS.encode()!r}); import time; time.sleep(0.5)")
    assert cell.stderr == HARMLESS


def test_mute_and_settings(kernel):
    assert kernel.run("%tfcheck mute cudnn-version-mismatch").stdout == "Muted: cudnn-version-mismatch\n"
    assert kernel.run(f"say({PROBLEM!r})").shown.startswith("▸ 1 message about")
    assert "no cause called 'nonsense'" in kernel.run("%tfcheck mute nonsense").stderr
    kernel.run("%config TFCheck.fold = False")
    assert kernel.run(f"say({HARMLESS!r})").stderr == HARMLESS
    kernel.run("%config TFCheck.log_limit = 10")
    assert (
        kernel.run("say('1\\n' * 9)\n%tfcheck log").stdout
        == "[6 earlier lines dropped, past TFCheck.log_limit]\n" + "1\n" * 5
    )


def test_loading_leaves_the_slow_imports_to_another_thread(start):
    kernel = start()
    kernel.run(
        "import sys, threading\nimported = {}\n"
        "class Spy:\n"
        "    def find_spec(name, *_): imported[name] = threading.current_thread() is threading.main_thread()\n"
        "sys.meta_path.insert(0, Spy)"
    )
    kernel.load()
    kernel.wait(lambda: kernel.find("Install…"))
    by_main_thread = kernel.run("imported").value
    slow = ("tfnbcheck.model.facts", "tfnbcheck.rules.catalog", "tfnbcheck.views.html", "ipywidgets")
    assert [by_main_thread[name] for name in ("tfnbcheck.capture.spool", *slow)] == [True, False, False, False, False]


@pytest.mark.parametrize("use", ["%tfcheck fix", "tfnbcheck.check()", "tfnbcheck.fix()", "tfnbcheck.explain('a')"])
def test_use_while_the_slow_imports_are_half_done(start, use):
    cell = start().run(
        "import sys, threading, time, tfnbcheck\nhalf = threading.Event()\n"
        "def audit(event, arguments):\n"
        "    if event == 'exec' and 'rules/driver' in str(arguments).replace(chr(92), '/'): half.set(); time.sleep(1)\n"
        f"sys.addaudithook(audit)\n%load_ext tfnbcheck\nassert half.wait(60)\n{use}\ntfnbcheck.check().faults"
    )
    assert cell.value == ()
    assert "fault of its own" not in cell.stderr


def test_a_fault_of_a_package_that_has_nothing_to_do_with_tensorflow_gets_no_card(kernel, tmp_path):
    source = "raise ImportError('numpy.core.umath failed to import')"
    assert kernel.run(failing_import(tmp_path, source, "pandas_like")).shown == ""
    assert "[numpy-incompatible]" in kernel.run(failing_import(tmp_path, source, "keras_like")).shown


def test_an_error_that_a_library_brings_back_from_a_worker_is_the_users_own(kernel, tmp_path):
    pool = "from concurrent.futures import ProcessPoolExecutor\ndef run(f): ProcessPoolExecutor(1).submit(f).result()"
    kernel.run(install(tmp_path, "parallel", pool))
    work = "def work(): raise AttributeError(\"module 'keras.backend' has no attribute 'summ'\")"
    cell = kernel.run(f"import parallel\n{work}\nparallel.run(work)")
    assert ("summ" in cell.error, cell.shown) == (True, "")


def test_a_call_in_cython_belongs_to_its_package_though_it_names_no_folder(kernel, tmp_path):
    error = "raise ValueError('numpy.dtype size changed, may indicate binary incompatibility. Expected 96')"
    source = f"exec(compile({error!r}, 'tensorflow_extra/_errors.pyx', 'exec'))"
    assert "[numpy-incompatible]" in kernel.run(failing_import(tmp_path, source)).shown


def test_a_bug_report_still_has_the_incident_that_looking_at_the_panel_ended(kernel):
    line = "W0000 00:00:1.5 7 op_kernel.cc:1] OOM when allocating tensor with shape[9] by allocator GPU_0_bfc\n"
    kernel.run(f"say({line!r})")
    kernel.run("%tfcheck")
    assert re.search(r"which is over \(gpu-out-of-memory\).*shape\[9\]", kernel.run("%tfcheck report").shown, re.S)


def test_a_name_that_numpy_has_dropped_is_a_fault_only_if_a_package_asks_for_it(kernel, tmp_path):
    dropped = "def __getattr__(name): raise AttributeError(f'module {__name__!r} has no attribute {name!r}')"
    kernel.run(install(tmp_path, "numpy", dropped))
    kernel.run(install(tmp_path, "keras", "import numpy\ndef call(f): f()\ndef own(): numpy.float"))
    kernel.run("import keras, numpy")
    assert kernel.run("keras.call(lambda: numpy.float)").shown == ""
    assert "[numpy-incompatible]" in kernel.run("keras.own()").shown
