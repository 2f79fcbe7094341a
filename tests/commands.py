"""`tfnbcheck run`, through pipes and in a terminal."""

import os
import subprocess
import sys
import time

from environments import clean_env, need_linux

RUN = ("-m", "tfnbcheck", "run")


def run(home, *words, python=sys.executable, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.run([python, *RUN, *map(str, words)], env=env or clean_env(home), cwd=home, **options)


def start(home, code, **options):
    """A Python under `run`, in a session of its own, once it has printed its first line."""
    need_linux()
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [sys.executable, *RUN, sys.executable, "-u", "-c", code]
    process = subprocess.Popen(command, env=clean_env(home), cwd=home, text=True, start_new_session=True, **options)
    process.first_line = process.stdout.readline()
    return process


def in_terminal(home, *words, python=sys.executable, env=None):
    need_linux()
    import pexpect

    words = [*RUN, *map(str, words)]
    return pexpect.spawn(str(python), words, env=env or clean_env(home), cwd=home, dimensions=(31, 97), timeout=120)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def job_of(process):
    """Its two children, the command and the standby, once both are there."""
    import psutil

    until(lambda: len(psutil.Process(process.pid).children()) == 2)
    return [child.pid for child in psutil.Process(process.pid).children()]


def signal_all(pids, number):
    for pid in pids:
        os.kill(pid, number)
