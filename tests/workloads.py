"""Real Keras and tf.data workloads, healthy or with one planted bottleneck, for the tests and the benchmark.

Those for the GPU run on the stand-in, whose kernels do nothing. Their load and the driver's other figures are scripted.
"""

from __future__ import annotations

import inspect
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

import faults
from environments import built_once, empty_library, standin

SETUP = """
import os, time, zlib
import numpy as np, keras
if keras.backend.backend() == "tensorflow":
    import tensorflow as tf
rng = np.random.default_rng(0)
X, Y = rng.random((4096, 64), "f"), rng.random((4096, 1), "f")
PACKED = zlib.compress(rng.integers(0, 9, 2_000_000, "u1").tobytes())

def net(*layers, shape=(64,), **options):
    layers = layers or [keras.layers.Dense(64, activation="relu")]
    model = keras.Sequential([keras.Input(shape), *layers, keras.layers.Dense(1)])
    model.compile("sgd", "mse", **options)
    return model

def wide():
    return net(*(keras.layers.Dense(1024, activation="relu") for _ in range(4)))

def for_a_while():
    end, step = time.monotonic() + SECONDS, 0
    while time.monotonic() < end:
        yield (step := step + 1)

def fit(model, *data, callbacks=(), **options):
    steps = for_a_while()
    def stop(*_):
        model.stop_training = next(steps, None) is None
    stopper = keras.callbacks.LambdaCallback(on_epoch_end=stop)
    model.fit(*data, epochs=10**6, verbose=0, shuffle=False, callbacks=[stopper, *callbacks], **options)

def script(**figures):
    for name, value in figures.items():
        with open("new-figure", "w") as file:
            file.write(str(value))
        os.replace("new-figure", os.path.join(os.environ["STANDIN_SCRIPT"], "STANDIN_" + name))
"""
HEALTHY_GPU = "script(UTILIZATION=96, THROTTLE=4, CLOCK_MHZ=1300, TEMPERATURE=70, PROCESSES=f'{os.getpid()}:900')"


class Workload(NamedTuple):
    cause: str | None
    code: str
    says: str = ""  # a pattern for its card, or for its line
    gpu: bool = False
    any_backend: bool = False


_HEAVY_MAP = """
def augment(x, y):
    noise = tf.sort(tf.random.uniform((300_000,)))
    return x + noise[:64], y
data = tf.data.Dataset.from_tensor_slices((X[:512], Y[:512])).batch(32).map(augment)
"""
_SCANS = """\
def read_scans():
    while True:
        x, y = X[:32], Y[:32]
        time.sleep(0.04)  # a slow disk
        yield x, y
"""
_TRAIN_STEP = """
model, optimizer = net(), keras.optimizers.SGD()
if hasattr(optimizer, "build"):
    optimizer.build(model.trainable_variables)
@tf.function
def train_step(x, y, rate=1.0):
    with tf.GradientTape() as tape:
        loss = rate * tf.reduce_mean((model(x) - y) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
"""
_CACHED = """\
def once():
    for _ in for_a_while():
        time.sleep(0.05)
        yield X[:32], Y[:32]
spec = tf.TensorSpec((None, 64)), tf.TensorSpec((None, 1))
data = tf.data.Dataset.from_generator(once, output_signature=spec).cache()
"""
_LENGTHS = """
def sentences():
    for length in range(5, 10**6):
        yield np.ones((8, length, 4), "f"), Y[:8]
layers = keras.layers.Dense(8), keras.layers.GlobalAveragePooling1D()
fit(net(*layers, shape=(None, 4), jit_compile=True), sentences(), steps_per_epoch=3)
"""

PLANTED = {
    "generator that reads slowly": Workload(
        "input-wait",
        _SCANS + "fit(net(), read_scans(), steps_per_epoch=10)",
        r"`read_scans` \(cell \d+, line 4\)",
        any_backend=True,
    ),
    "PyDataset that decodes": Workload(
        "input-wait",
        """\
class Tiles(keras.utils.PyDataset):
    def __len__(self):
        return 20
    def __getitem__(self, index):
        pixels = [zlib.decompress(PACKED) for _ in range(3)]
        return X[:32], Y[:32]
fit(net(), Tiles())
""",
        r"`Tiles` \(cell \d+, line 5\)",
        any_backend=True,
    ),
    "PyDataset with too few workers": Workload(
        "input-wait",
        """\
class Remote(keras.utils.PyDataset):
    def __len__(self):
        return 20
    def __getitem__(self, index):
        time.sleep(0.08)
        return X[:32], Y[:32]
fit(net(), Remote(workers=2))
""",
        r"`Remote` \(cell \d+, line 5\).*Its 2 workers",
        any_backend=True,
    ),
    "plain Python in numpy_function": Workload(
        "input-wait",
        """\
def tokenize(x):
    total = sum(n * n for n in range(600_000))
    return x
def prepare(x, y):
    return tf.ensure_shape(tf.numpy_function(tokenize, [x], tf.float32), (None, 64)), y
fit(net(), tf.data.Dataset.from_tensor_slices((X[:512], Y[:512])).batch(32).map(prepare))
""",
        r"`tokenize` \(cell \d+, line 2\)",
    ),
    "generator hidden by steps_per_execution": Workload(
        "input-wait", _SCANS + "fit(net(steps_per_execution=5), read_scans(), steps_per_epoch=20)", "`read_scans`"
    ),
    "generator in a loop of one's own": Workload(
        "input-wait",
        _SCANS + _TRAIN_STEP + "for _, (x, y) in zip(for_a_while(), read_scans()):\n    train_step(x, y)",
        r"`read_scans` \(cell \d+, line 4\)",
    ),
    "heavy map after a cache, in a loop of one's own": Workload(
        "input-wait",
        _HEAVY_MAP.replace(".map(", ".cache().map(")
        + _TRAIN_STEP
        + "for epoch in for_a_while():\n    for x, y in data:\n        train_step(x, y)",
        "`tf.data` pipeline",
    ),
    "heavy map, on the CPU": Workload("input-wait", _HEAVY_MAP + "fit(net(), data)", "`tf.data` pipeline"),
    "Python number to a tf.function": Workload(
        "retracing",
        _TRAIN_STEP + "for step in for_a_while():\n    train_step(X[:32], Y[:32], 1 / step)",
        r"`train_step` \(cell \d+, line \d\) was traced",
    ),
    "tf.function made in a loop": Workload(
        "retracing",
        """\
model = net()
for _ in for_a_while():
    @tf.function
    def score(x):
        return tf.reduce_sum(model(x))
    score(X[:32])
""",
        "Make it once",
    ),
    "a new length in each batch, with XLA": Workload("retracing", _LENGTHS, "Pad the batches"),
    "run_eagerly": Workload("eager-mode", "fit(net(run_eagerly=True), X[:640], Y[:640])", "`run_eagerly=False`"),
    "run_functions_eagerly": Workload(
        "eager-mode",
        """\
tf.config.run_functions_eagerly(True)
try:
    fit(net(), X[:640], Y[:640])
finally:
    tf.config.run_functions_eagerly(False)
""",
        r"run_functions_eagerly\(False\)",
    ),
    "callback that keeps every epoch's output": Workload(
        "memory-grows",
        """\
kept = []
def keep(*_):
    kept.append(np.ones(int(600e6 / SECONDS * 0.3), "u1"))
    time.sleep(0.25)
fit(net(), X[:640], Y[:640], callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=keep)])
kept.clear()
""",
        "RAM grows",
        any_backend=True,
    ),
    "heavy map, GPU idle": Workload(
        "gpu-starved", "script(UTILIZATION=6)" + _HEAVY_MAP + "fit(net(), data)", "busy for 6% of", gpu=True
    ),
    "generator, GPU idle": Workload(
        "input-wait",
        _SCANS + "script(UTILIZATION=7)\nfit(net(), read_scans(), steps_per_epoch=10)",
        r"busy for 7% of(?s:.*)`read_scans`",
        gpu=True,
    ),
    "LSTM with recurrent dropout": Workload(
        "rnn-without-cudnn",
        """\
layer = keras.layers.LSTM(8, recurrent_dropout=0.2, name="reader")
model = keras.Sequential([keras.Input((8, 8)), layer, keras.layers.Dense(1, use_bias=False)])
model.compile("sgd", "mse")
fit(model, X.reshape(-1, 8, 8)[:256], Y[:256])
""",
        r"`reader` cannot use cuDNN(?s:.*)`recurrent_dropout=0`",
        gpu=True,
    ),
    "hot GPU": Workload(
        "gpu-throttled",
        "script(THROTTLE=0x20, CLOCK_MHZ=705, TEMPERATURE=91)\nfit(net(), X, Y)",
        r"too hot \(91 °C\). Its clock speed fell to 50%",
        gpu=True,
    ),
    "GPU shared with a busy process": Workload(
        "gpu-shared",
        "script(PROCESSES=f'{os.getpid()}:900,1:2000', PROCESS_LOADS='40,55')\nfit(net(), X, Y)",
        "used GPU 0 for 55%",
        gpu=True,
    ),
    "tensors kept on the GPU": Workload(
        "memory-grows",
        """\
kept = []
def keep(*_):
    kept.append(tf.zeros(int(600e6 / SECONDS * 0.3) // 4))
    time.sleep(0.25)
fit(net(), X[:640], Y[:640], callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=keep)])
kept.clear()
""",
        "GPU memory grows",
        gpu=True,
    ),
}

_CPU_LINE, _GPU_LINE = (
    r"for \d+ s on the CPU: [\d.]+ of \d+ cores busy, peak memory",
    r"on GPU 0 .*busy \d+% of the time",
)
HEALTHY = {
    "small model on arrays": Workload(None, "fit(net(), X, Y)", _CPU_LINE, any_backend=True),
    "wide model with validation": Workload(
        None, "fit(wide(), X, Y, batch_size=256, validation_split=0.2)", _CPU_LINE, any_backend=True
    ),
    "convolutions on a good pipeline": Workload(
        None,
        """\
images = tf.data.Dataset.from_tensor_slices((rng.random((512, 32, 32, 3), "f"), Y[:512]))
flip = lambda x, y: (tf.image.random_flip_left_right(x), y)
data = images.shuffle(512).map(flip, num_parallel_calls=tf.data.AUTOTUNE).batch(64).prefetch(tf.data.AUTOTUNE)
fit(net(keras.layers.Conv2D(32, 3), keras.layers.Conv2D(32, 3), keras.layers.Flatten(), shape=(32, 32, 3)), data)
""",
        _CPU_LINE,
    ),
    "small model on a plain pipeline": Workload(
        None, "fit(net(), tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(4096).batch(32))", _CPU_LINE
    ),
    "small model on a quick generator": Workload(
        None,
        "def batches():\n    while True:\n        yield rng.random((32, 64), 'f'), Y[:32]\nfit(net(), batches(), steps_per_epoch=100)",
        _CPU_LINE,
        any_backend=True,
    ),
    "generator that keeps ahead": Workload(
        None,
        "def batches():\n    while True:\n        time.sleep(0.005)\n        yield X[:512], Y[:512]\nfit(wide(), batches(), steps_per_epoch=10)",
        _CPU_LINE,
        any_backend=True,
    ),
    "slow first epoch that fills a cache": Workload(
        None,
        _CACHED + "net().fit(data, epochs=3, verbose=0)",
        _CPU_LINE,
    ),
    "a loop of one's own": Workload(
        None,
        _TRAIN_STEP
        + "data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(100)\nfor epoch in for_a_while():\n    for x, y in data:\n        train_step(x, y)",
        _CPU_LINE,
    ),
    "search over many small models": Workload(
        None, "for _ in for_a_while():\n    net().fit(X[:256], Y[:256], verbose=0)", _CPU_LINE, any_backend=True
    ),
    "cache that a loop of one's own fills": Workload(
        None,
        _TRAIN_STEP + _CACHED + "for epoch in range(3):\n    for x, y in data:\n        train_step(x, y)",
        _CPU_LINE,
    ),
    "cache that takes many short epochs to fill": Workload(
        None, _CACHED + "fit(net(), data.repeat(), steps_per_epoch=10)", _CPU_LINE
    ),
    "folds, each with fit, evaluate and predict": Workload(
        None,
        """\
for _ in for_a_while():
    model = net(jit_compile=True)
    model.fit(X[:100], Y[:100], validation_data=(X[:50], Y[:50]), verbose=0)
    model.predict(X[:70], verbose=0)
""",
        _CPU_LINE,
    ),
    "search with a step for each model": Workload(
        None,
        "for _ in for_a_while():"
        + textwrap.indent(_TRAIN_STEP + "for rows in [32] * 30 + [7]:\n    train_step(X[:rows], Y[:rows])", "    "),
        _CPU_LINE,
    ),
    "predict in a loop": Workload(
        None, "model = net()\nfor n in for_a_while():\n    model.predict(X[: 1 + n % 5], verbose=0)", _CPU_LINE
    ),
    "batches from a mapped file": Workload(
        None,
        """\
rows = np.memmap("rows", "u1", "w+", shape=(4096, 1 << 20))
def batches():
    start = time.monotonic()
    while True:
        rows[int((time.monotonic() - start) * 600 / SECONDS) :][:4, ::4096].sum()
        yield X[:512], Y[:512]
fit(wide(), batches(), steps_per_epoch=4)
""",
        _CPU_LINE,
    ),
    "recurrent dropout, on the CPU": Workload(
        None,
        "fit(net(keras.layers.LSTM(8, recurrent_dropout=0.2), shape=(8, 8)), X.reshape(-1, 8, 8)[:256], Y[:256])",
        _CPU_LINE,
        any_backend=True,
    ),
    "busy GPU at its power limit": Workload(None, "fit(net(), X, Y)", _GPU_LINE, gpu=True),
    "model too small to load the GPU": Workload(
        None,
        "script(UTILIZATION=9)\nfit(net(), tf.data.Dataset.from_tensor_slices((X, Y)).batch(32).prefetch(2))",
        _GPU_LINE,
        gpu=True,
    ),
    "heavy map hidden by steps_per_execution, which can only be suspected": Workload(
        None,
        "script(UTILIZATION=6)" + _HEAVY_MAP + "fit(net(steps_per_execution=4), data)",
        "may be waiting for its `tf.data` pipeline",
        gpu=True,
    ),
    "GPU beside an idle notebook": Workload(
        None,
        "script(PROCESSES=f'{os.getpid()}:900,1:2048', PROCESS_LOADS='95,0')\nfit(net(), X, Y)",
        "Other processes held 2.0 GiB",
        gpu=True,
    ),
}
# These get no card and no line.
IDLE = {
    "sleep": Workload(None, "keras.ops.ones(3)\ntime.sleep(SECONDS)\nkeras.ops.ones(3);", "^$", any_backend=True),
    "download through a generator": Workload(
        None,
        "def chunks():\n    for _ in for_a_while():\n        time.sleep(0.05)\n        yield b'x'\nsize = sum(map(len, chunks()))",
        "^$",
    ),
    "saving and exporting": Workload(
        None, "model = net()\nmodel(X[:2])\nfor _ in for_a_while():\n    model.export('saved', verbose=False)", "^$"
    ),
}
WORKLOADS = {**PLANTED, **HEALTHY, **IDLE}


def gpu_variables(folder):
    """For a kernel in which TensorFlow 2.21 trains on the stand-in, with figures that `script` can change."""
    variables = faults.arrange(folder / "libraries", "2.21")

    def build(out):
        for name in ("libcublas.so.12", "libcublasLt.so.12"):
            empty_library(out / name, faults.SOURCES / "cublas.c")
        empty_library(out / "libcusolver.so.11")  # the real one needs the real cuBLAS

    faults.link_all(
        folder / "libraries", built_once("cublas", standin().name + inspect.getsource(build), build).glob("lib*")
    )
    Path(folder, "figures").mkdir(exist_ok=True)
    variables["XLA_FLAGS"] += " --xla_gpu_enable_command_buffer="  # the stand-in has no CUDA graphs
    return {**variables, "STANDIN_SCRIPT": folder / "figures"}


def cards(cell):
    return re.findall(r"(?m)^[▲✖] .* \[([a-z-]+)\]$", cell.shown)


def play(kernel, workload):
    """The cell, once the kernel has run SETUP."""
    if workload.gpu:
        faults.run(kernel, HEALTHY_GPU)
    return faults.run(kernel, workload.code)


def is_right(workload, cell):
    words = " ".join(line.strip() for line in cell.shown.splitlines() if not line.startswith("▸"))
    return cards(cell) == ([workload.cause] if workload.cause else []) and bool(re.search(workload.says, words))
