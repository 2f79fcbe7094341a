"""Runs inside the process under test: what TensorFlow itself does, with no help from tfnbcheck."""

import contextlib
import ctypes
import itertools
import os
import tempfile
import traceback

_sizes = itertools.count(2)


def reach(stage):
    """Take TensorFlow as far as this stage."""
    if stage != "fresh":
        import tensorflow as tf

        if stage in ("listed", "running"):
            tf.config.list_physical_devices("GPU")
        if stage == "running":
            tf.constant(1.0) + 1


def compile_with_xla():
    import tensorflow as tf

    option = "experimental_compile" if tf.__version__.startswith("2.4.") else "jit_compile"
    tf.function(lambda x: tf.math.atan(x) + tf.sin(x), **{option: True})(tf.constant([1.0] * next(_sizes)))


def convolve():
    import tensorflow as tf

    tf.nn.conv2d(tf.constant(1.0, shape=(1, 4, 4, 1)), tf.constant(1.0, shape=(2, 2, 1, 1)), 1, "VALID")


def profile():
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder, tf.profiler.experimental.Profile(folder):
        reach("running")


def say(text):
    os.write(2, f"{text}\n".encode())


def exercise(*more):
    """Use all that a fault can spoil, and put each result among TensorFlow's own lines."""
    import tensorflow as tf

    gpus = len(tf.config.list_physical_devices("GPU"))
    say(f"GPUs listed: {gpus}")
    say(f"tf.keras is {tf.keras.Model.__module__}")
    for step in (*more, compile_with_xla, profile) if gpus else ():
        try:
            step()
            say(f"{step.__name__} ran")
        except Exception:
            say(traceback.format_exc())
    if gpus:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        driver = ctypes.CDLL("libcuda.so.1")
        tf.constant([1.0] * 4096) + 1
        assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
        say("took the whole card" if free.value < total.value / 2 else "took little memory")
        with open("/proc/self/maps") as maps:
            say({line.split()[-1] for line in maps if "libcudnn" in line})


@contextlib.contextmanager
def _logging_to(log):
    saved = os.dup(2)
    os.dup2(log.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        log.seek(0)


def observe():
    with tempfile.TemporaryFile("a+") as log:
        with _logging_to(log):
            exercise()
        return log.read()


def in_fork(action):
    """What an action prints in a copy of this process. The import is shared; nothing after it is."""
    with tempfile.TemporaryFile("a+") as log:
        with _logging_to(log):
            if not (child := os.fork()):
                try:
                    action()
                except BaseException:
                    say(traceback.format_exc())
                os._exit(0)
            os.waitpid(child, 0)
        return log.read()
