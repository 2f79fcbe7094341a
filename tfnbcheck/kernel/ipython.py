"""Every private or undocumented part of IPython, ipykernel and their neighbours that tfnbcheck relies on."""

from __future__ import annotations

import gc
import os
import re
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, Callable, Iterator, TextIO


def is_terminal(shell: Any) -> bool:
    return not hasattr(shell, "kernel")


def is_attended(kernel: Any) -> bool:
    """nbconvert and papermill say that nobody can type; then nobody can click, and late output is dropped."""
    return bool(getattr(kernel, "_allow_stdin", False))


def running_result(shell: Any) -> Any:
    """The `ExecutionResult` of the cell that is running. There is none in a start-up file."""
    return getattr(shell.displayhook, "exec_result", None)


def cells_before(shell: Any) -> int:
    """How many cells have had a number, without the one that is running."""
    result = running_result(shell)
    if result is None or result.info.silent:
        return int(shell.execution_count) - 1
    if result.info.store_history:
        return int(result.execution_count) - 1
    return max(len(shell.history_manager.input_hist_raw) - 2, 0)  # inside another cell, as under `%%capture`


def cell_of(shell: Any, file: str) -> int | None:
    """The number of the cell that was last compiled under this file name."""
    named = re.match(r"<ipython-input-(\d+)-", file)
    return int(named[1]) if named else getattr(shell.compile, "_filename_map", {}).get(file)


def real_stderr(shell: Any) -> TextIO:
    """The kernel's own stream, even while `%%capture` or a redirect stands in for it."""
    return stderr_of(getattr(shell, "kernel", None))


def stderr_of(kernel: Any) -> TextIO:
    return (kernel and _kernel_stderr(kernel)) or sys.stderr


@lru_cache(maxsize=1)
def _kernel_stderr(kernel: Any) -> Any:
    def is_kernels(stream: Any) -> bool:
        return issubclass(type(stream), kind) and stream.name == "stderr"

    kind: Any = getattr(sys.modules.get("ipykernel.iostream"), "OutStream", None)
    if kind is None or is_kernels(stream := getattr(kernel, "_stderr", sys.stderr)):
        return kind and stream
    return next(filter(is_kernels, gc.get_objects()), None)  # Colab's ipykernel, 6.17, keeps no reference to it


def release_thread(shell: Any) -> None:
    """ipykernel opens a socket for each thread that sends output, and closes it late or, in older releases, never."""
    with suppress(AttributeError):
        shell.kernel.iopub_thread._local.event_pipe.close(linger=1000)


def forget_unsent(stream: Any) -> None:
    """For a forked child, which would send its copy of the stream's buffer again, or hang on its copy of the lock."""
    for name in ("_rotate_buffers", "_rotate_buffer"):
        if hasattr(stream, name):
            stream._buffer_lock = threading.RLock()
            getattr(stream, name)()


def current_request(publisher: Any) -> Any:
    """The header of the request that a display would now be addressed to."""
    return getattr(publisher, "parent_header", None)


@contextmanager
def addressed_to(publisher: Any, request: Any) -> Iterator[None]:
    """ipykernel 6 would address a thread's display to the latest request: another cell, or a completion."""

    def address(message: dict[str, Any]) -> dict[str, Any]:
        return {**message, "parent_header": request}

    if not request:
        yield
        return
    publisher.register_hook(address)
    try:
        yield
    finally:
        publisher.unregister_hook(address)


def requesting_page(shell: Any) -> str | None:
    """The session of the front end whose message this thread is handling."""
    page: str | None = shell.get_parent().get("header", {}).get("session")
    return page


def on_main_thread(shell: Any, function: Callable[[], None]) -> None:
    """Call it once the running cell has ended. With subshells, a click is handled while a cell runs."""
    shell.kernel.io_loop.add_callback(function)


@contextmanager
def interruptible() -> Iterator[None]:
    """ipykernel ignores an interrupt unless it is handling a request, and a queued click is not one."""
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def send_on_comm(shell: Any, comm_id: str, data: dict[str, Any]) -> None:
    shell.kernel.session.send(shell.kernel.iopub_socket, "comm_msg", {"comm_id": comm_id, "data": data})


def await_sending(shell: Any) -> None:
    """ipykernel sends output from a thread of its own, in order, and a flush waits for that thread."""
    real_stderr(shell).flush()


def is_served(shell: Any) -> bool:
    """Whether Jupyter Server has started this kernel, so that its page may have the lab extension."""
    return not is_terminal(shell) and "JPY_SESSION_NAME" in os.environ


def is_asked_before_termination(shell: Any) -> bool:
    """Whether a restart begins with a request that is heard during a cell. VS Code's is a bare SIGTERM."""
    if is_terminal(shell):
        return True  # nothing restarts it
    hears = getattr(shell.kernel, "control_thread", None) is not None  # from ipykernel 6
    return hears and "JPY_PARENT_PID" in os.environ and not vs_code_notebook(shell)


def is_leaving_with_the_server() -> bool:
    """Whether this is the thread by which ipykernel exits once the process that started it has gone."""
    return type(threading.current_thread()).__name__.startswith("ParentPoller")


@contextmanager
def listening_on_control(shell: Any, kind: str, receive: Callable[[dict[str, Any]], None]) -> Iterator[None]:
    """Take messages of a type of our own on the control channel, whose thread no cell holds up.

    ipykernel says "busy" and then "idle" for each message. In the middle of a cell, the page and the server's culler
    would believe the second, so for these it says neither.
    """
    kernel = shell.kernel
    publish_status = kernel._publish_status

    def publish_unless_ours(status: str, *arguments: Any, **options: Any) -> None:
        is_control = "control" in (*arguments[:1], options.get("channel"))
        if not (is_control and kernel.get_parent("control").get("header", {}).get("msg_type") == kind):
            publish_status(status, *arguments, **options)

    # Both stay in place afterwards, for a message that is on its way. A later load uses them again.
    if kind not in kernel.control_handlers:
        kernel._publish_status = publish_unless_ours
    kernel.control_handlers[kind] = lambda _stream, _identity, message: receive(message)
    try:
        yield
    finally:
        kernel.control_handlers[kind] = lambda *_: None


def connection_file(shell: Any) -> str | None:
    return getattr(getattr(shell.kernel, "parent", None), "abs_connection_file", None)


def vs_code_notebook(shell: Any) -> Any:
    """It is set after the start-up files have run."""
    return shell.user_ns.get("__vsc_ipynb_file__")


def colab_cell(shell: Any) -> Any:
    return ((getattr(shell, "parent_header", None) or {}).get("metadata") or {}).get("colab", {}).get("cell_id")


def is_wurlitzer_active() -> bool:
    return getattr(sys.modules.get("wurlitzer"), "_mighty_wurlitzer", None) is not None


def command_runner() -> Any:
    """The module whose `system` runs a `!` line. A wrapper any further out would hide a function's `$variables`."""
    module = sys.modules.get("ipykernel.zmqshell")
    return module if hasattr(module, "system") else None
