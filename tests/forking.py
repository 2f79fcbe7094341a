"""Runs inside the kernel under test: forks that stay alive until they are dismissed, and well-timed interrupts.

A stock kernel has weaknesses of its own, which are kept out of reach: a child never prints, and is ended by a signal or
by `os._exit`; an interrupt reaches this process alone, inside a cell, and never while a fork is being made.
"""

import importlib
import multiprocessing
import os
import select
import signal
import sys
import threading
import time
import traceback

PATIENCE = 60
_children = []


def idle():
    pass


def import_libraries():
    for name in ("ipywidgets", "html", "packaging.specifiers", "packaging.markers"):
        importlib.import_module(name)


def check():
    importlib.import_module("tfnbcheck").check()


def attempt(work):
    try:
        work()
    except Exception:
        return traceback.format_exc()[-2000:]
    return "done"


class Fork:
    """A bare `os.fork`. After its work, the child keeps all that it inherited open."""

    def __init__(self, work):
        self.answers, writer = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.write(writer, attempt(work).encode())
                time.sleep(10 * PATIENCE)
            finally:
                os._exit(0)
        os.close(writer)

    def dismiss(self):
        answer = "hung"
        if select.select([self.answers], [], [], PATIENCE)[0]:
            answer = os.read(self.answers, 4096).decode() or "died"
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.answers)
        return answer


class Pool:
    def __init__(self, work):
        self.pool = multiprocessing.get_context("fork").Pool(2)
        self.answer = self.pool.apply_async(attempt, [work])

    def dismiss(self):
        with self.pool:
            self.answer.wait(PATIENCE)
            return self.answer.get() if self.answer.ready() else "hung"


class ForksFromAThread:
    """Forks while the next cells run. The children stay idle, since the cell's own thread may have held any lock."""

    def __init__(self, pauses):
        self.forks = []
        self.thread = threading.Thread(target=self.fork, args=[pauses])
        self.thread.start()

    def fork(self, pauses):
        for pause in pauses:
            time.sleep(pause)
            self.forks.append(Fork(idle))

    def dismiss(self):
        self.thread.join()
        failures = [answer for answer in map(Fork.dismiss, self.forks) if answer != "done"]
        return failures[0] if failures else "done"


def fork(kind, work, pauses):
    """One fork after each pause. The last does the work, and the others only hold what they inherited."""
    for pause in pauses[:-1]:
        time.sleep(pause)
        _children.append(Fork(idle))
    time.sleep(pauses[-1])
    _children.append(kind(work))


def fork_from_a_thread(pauses):
    _children.append(ForksFromAThread(pauses))


def dismiss_children():
    """What went wrong in any of them."""
    answers = [child.dismiss() for child in _children]
    _children.clear()
    return [answer for answer in answers if answer != "done"]


def slow_down_background_import(package):
    """An event that is set when a thread starts to import a file of this package. That thread then pauses."""
    importing = threading.Event()

    def audit(event, arguments):
        if event != "exec" or importing.is_set() or threading.current_thread() is threading.main_thread():
            return
        if f"/{package}/" in getattr(arguments[0], "co_filename", ""):
            importing.set()
            time.sleep(0.3)

    sys.addaudithook(audit)
    return importing


def interrupt(action, after):
    """Press the stop button this many seconds into an action, unless it has ended by then."""
    armed = True

    def press(*_):
        if armed:
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGALRM, press)
    try:
        signal.setitimer(signal.ITIMER_REAL, after)
        action()
        armed = False
    except KeyboardInterrupt:
        pass
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
