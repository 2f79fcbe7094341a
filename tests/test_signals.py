"""Another runtime's signal handlers are never displaced, and never restored over."""

import os
import signal

import pytest
from environments import empty_library, need, need_linux
from faults import run
from front_end import NO_CORE, all_stderr, settle
from neighbours import neighbours

# The JVM finds a null pointer, and wasmtime a bad address or a trap, by the signal that the processor raises.
JAVA = """
import jpype
jpype.startJVM()

def provoke():
    try:
        jpype.java.util.ArrayList(jpype.JObject(None, jpype.java.util.Collection))
    except jpype.java.lang.NullPointerException:
        return "caught"
"""
WASM = """
import wasmtime
store = wasmtime.Store()
module = wasmtime.Module(store.engine, '''(module (memory 1)
    (func (export "read") (drop (i32.load (i32.const 1000000))))
    (func (export "trap") unreachable))''')
exports = wasmtime.Instance(store, module, []).exports(store)

def traps(name):
    try:
        exports[name](store)
    except wasmtime.Trap:
        return True

def provoke():
    if traps("read") and traps("trap"):
        return "caught"
"""
TERMINATION_HANDLER = """
#include <signal.h>
static volatile int sender;
static void note(int number, siginfo_t *about, void *context) { sender = about->si_pid; }
void install(void) { struct sigaction action = {.sa_sigaction = note, .sa_flags = SA_SIGINFO}; sigaction(SIGTERM, &action, 0); }
int last_sender(void) { return sender; }
"""
AWAIT_SENDER = "import time\nwhile not handler.last_sender(): time.sleep(0.01)\nhandler.last_sender()"

# What happens before the other runtime sets its handlers, and what happens after.
ORDERS = {
    "before loading": ([], ["load_ext"]),
    "before loading and unloading": ([], ["load_ext", "unload_ext"]),
    "between loading and unloading": (["load_ext"], ["unload_ext"]),
    "between loading and reloading": (["load_ext"], ["reload_ext"]),
}
in_every_order = pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)


def set_handlers(kernel, code, order):
    before, after = order
    run(kernel, NO_CORE)
    for cell in [*(f"%{magic} tfnbcheck" for magic in before), code, *(f"%{magic} tfnbcheck" for magic in after)]:
        run(kernel, cell)
        settle(kernel)


def assert_exceptions_are_still_caught(kernel):
    assert kernel.run("[provoke() for _ in range(3)]", timeout=60).value == ["caught"] * 3
    settle(kernel)
    assert "Fatal Python error" not in all_stderr(kernel)


@in_every_order
def test_java_still_catches_a_null_pointer(start, order):
    need("java")
    kernel = start(neighbours())
    set_handlers(kernel, JAVA, order)
    assert_exceptions_are_still_caught(kernel)


@in_every_order
def test_wasmtime_still_catches_a_trap(start, order):
    kernel = start(neighbours())
    set_handlers(kernel, WASM, order)
    assert_exceptions_are_still_caught(kernel)


@in_every_order
def test_a_native_handler_for_termination_gets_the_signal_first_hand(start, tmp_path, order):
    need_linux()
    empty_library(tmp_path / "libhandler.so", source=TERMINATION_HANDLER)
    kernel = start()
    set_handlers(kernel, "import ctypes\nhandler = ctypes.CDLL('./libhandler.so')\nhandler.install()", order)
    os.kill(kernel.manager.provisioner.pid, signal.SIGTERM)
    assert kernel.run(AWAIT_SENDER, timeout=60).value == os.getpid()


@in_every_order
def test_the_users_own_faulthandler_still_writes_to_its_file(start, tmp_path, order):
    need_linux()
    kernel = start()
    set_handlers(kernel, "import faulthandler\ntraces = open('traces.txt', 'w')\nfaulthandler.enable(traces)", order)
    kernel.send("import ctypes\nctypes.string_at(0)")
    kernel.wait(lambda: not kernel.manager.is_alive())
    assert "Segmentation fault" in (tmp_path / "traces.txt").read_text()
