"""A line that the user can correct gets at most a quiet hint. Keras 2 is for libraries and files that need it."""

import json
import subprocess
from typing import NamedTuple

import pytest
from environments import clean_env, site_packages, tensorflow
from faults import run, throwaway
from front_end import REPORT, alarms, check, problems, record_displays, red_cards, settle
from kernels import Kernel

FIRST_CELL = """
import logging, pathlib, sys, warnings
import keras, numpy as np, tensorflow as tf

def small_model(*layers):
    model = keras.Sequential([keras.Input((4,)), *layers, keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model

def write_module(path, source):
    path = pathlib.Path(path).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(source)
    sys.path.append(str(path.parent))
    __import__("importlib").invalidate_caches()

x, y = np.ones((8, 4), "f"), np.ones(8, "f")
model = small_model()
model.save("model.keras")
"""
CAST_LAYER = """
class Cast(keras.layers.Layer):
    def call(self, inputs):
        return inputs * {}(2)
Cast()(x)
"""
GENERATOR = """
def rows():
    yield {}(1)
list(tf.data.Dataset.from_generator(rows, output_signature=tf.TensorSpec((), tf.int64)))
"""


class Notebook(NamedTuple):
    mistake: str
    says: str  # what Python, Keras or TensorFlow answers, which shows that the mistake is still one
    correction: str
    before: str = "pass"
    hint: str = ""


def misspelt(template, wrong, right, says, **more):
    """A notebook whose two cells differ in one place."""
    return Notebook(template.replace("{}", wrong), says, template.replace("{}", right), **more)


def own_words(template, text):
    """The user's own code says something that TensorFlow or CUDA could also say."""
    return Notebook(template.format(repr(text)), text, "pass")


NOTEBOOKS = {
    "a keyword that protobuf also has": misspelt("def f(x): pass\nf({})", "1, syntax='md'", "1", "argument 'syntax'"),
    "logging about memory": own_words("logging.warning({})", "Cannot allocate memory, retrying"),
    "logging through TensorFlow's logger": own_words("tf.get_logger().error({})", "Cannot allocate memory for row 7"),
    "a warning about Keras 3": own_words("warnings.warn({})", "My old loader is not supported in Keras 3"),
    "a warning about memory": own_words("warnings.warn({})", "The cache ran out of memory trying to allocate a page"),
    "printing an old log": own_words("print({}, file=sys.stderr)", "CUDA_ERROR_ILLEGAL_ADDRESS"),
    "raising about settings": own_words("raise RuntimeError({})", "Settings cannot be modified after initialization"),
    "raising about an address": own_words("raise ValueError({})", "misaligned address in row 3 of customers.csv"),
    "raising about an instruction": own_words("raise ValueError({})", "Illegal instruction: MUL"),
    "raising to try a handler": own_words("raise RuntimeError({})", "OOM when allocating tensor with shape[9,9]"),
    "raising about descriptors": own_words("raise TypeError({})", "Descriptors cannot be created directly"),
    "asserting about a job": own_words("assert False, {}", "job 12 was OOMKilled"),
    "raising inside a callback": own_words(
        "def stop(*_): raise RuntimeError({})\n"
        "model.fit(x, y, verbose=0, callbacks=[keras.callbacks.LambdaCallback(on_train_begin=stop)])",
        "exceeded memory limit of my own budget",
    ),
    "raising inside a generator": own_words(
        "def rows(): yield 1; raise RuntimeError({})\n"
        "list(tf.data.Dataset.from_generator(rows, output_signature=tf.TensorSpec((), tf.int64)))",
        "misaligned address in tensorflow_data.csv",
    ),
    "raising inside a tf.function": own_words(
        "@tf.function\ndef step(): raise RuntimeError({})\nstep()", "exceeded memory limit of my own budget"
    ),
    "raising inside a layer during fit": own_words(
        "class Strict(keras.layers.Layer):\n"
        "    def call(self, inputs, training=False):\n"
        "        if training: raise RuntimeError({})\n"
        "        return inputs\n"
        "small_model(Strict()).fit(x, y, verbose=0)",
        "exceeded memory limit of my own budget",
    ),
    "a typo in a layer that is being loaded": misspelt(
        "class Mine(keras.layers.Identity):\n"
        "    def __init__(self, **options):\n"
        "        super().__init__(**options)\n"
        "        keras.backend.{}()\n"
        "keras.models.load_model('mine.keras', custom_objects=dict(Mine=Mine))",
        "epsilonn",
        "epsilon",
        "has no attribute",
        before="class Mine(keras.layers.Identity): pass\nsmall_model(Mine()).save('mine.keras')",
    ),
    "a mistyped op library": Notebook("tf.load_op_library('./my_opps.so')", "my_opps.so", "pass"),
    "a class of one's own called MessageFactory": Notebook(
        "MessageFactory().GetPrototype()",
        "has no attribute 'GetPrototype'",
        "MessageFactory().prototype()",
        before="class MessageFactory:\n    def prototype(self): pass",
    ),
    "lr": misspelt("keras.optimizers.Adam({}=0.1)", "lr", "learning_rate", "not recognized", hint="learning_rate"),
    "save_weights without the suffix": misspelt(
        "model.save_weights({})", "'w'", "'w.weights.h5'", "must end in", hint=".weights.h5"
    ),
    "save without the suffix": misspelt("model.save({})", "'x'", "'x.keras'", "Invalid filepath extension"),
    "a checkpoint without the suffix": misspelt(
        "keras.callbacks.ModelCheckpoint({})", "'best.ckpt'", "'best.keras'", "must end in"
    ),
    "load_model without the suffix": misspelt(
        "keras.models.load_model({})", "'model'", "'model.keras'", "Keras 3 only supports"
    ),
    "load_model of a mistyped name": misspelt(
        "keras.models.load_model({})", "'modle.keras'", "'model.keras'", "File not found"
    ),
    "load_model of a mistyped h5": misspelt("keras.models.load_model({})", "'modle.h5'", "'model.keras'", "modle.h5"),
    "load_model of the folder around the file": misspelt(
        "keras.models.load_model({})",
        "'runs'",
        "'runs/last.keras'",
        "Keras 3 only supports",
        before="pathlib.Path('runs').mkdir(exist_ok=True)\nmodel.save('runs/last.keras')",
    ),
    "load_model of what Keras 3 exported": misspelt(
        "{}('exported')",
        "keras.models.load_model",
        "tf.saved_model.load",
        "Keras 3 only supports",
        before="model.export('exported', verbose=False)",
    ),
    "fit with workers": misspelt("model.fit(x, y, verbose=0{})", ", workers=2", "", "argument 'workers'"),
    "time_major": misspelt("keras.layers.LSTM(2{})", ", time_major=True", "", "Unrecognized keyword"),
    "batch_input_shape": misspelt("keras.layers.Dense(2{})", ", batch_input_shape=(1, 4)", "", "Unrecognized keyword"),
    "a legacy optimizer": misspelt("keras.optimizers.{}()", "legacy.Adam", "Adam", "not supported in Keras 3"),
    "a loss in the optimizer's place": misspelt(
        "small_model().compile({}keras.losses.Huber())", "", "'sgd', ", "Could not interpret optimizer"
    ),
    "a tf op on a KerasTensor": misspelt("{}.sin(keras.Input((4,)))", "tf", "keras.ops", "A KerasTensor cannot be"),
    "a layer's class in place of a layer": misspelt("small_model(keras.layers.Flatten{})", "", "()", "Only instances"),
    "a mistyped layer": misspelt("tf.keras.layers.{}(1)", "Dence", "Dense", "has no attribute 'Dence'"),
    "a mistyped import of a layer": misspelt("from keras.layers import {}", "Dence", "Dense", "cannot import name"),
    "a mistyped module of Keras": misspelt("import tensorflow.keras.{}", "layer", "layers", "No module named"),
    "a mistyped module of TensorFlow": misspelt("import tensorflow.{}", "kears", "keras", "No module named"),
    "a mistyped name of protobuf": misspelt("from google.protobuf import {}", "mesage", "message", "cannot import"),
    "a mistyped module of protobuf": misspelt("import google.protobuf.{}", "jsonformat", "json_format", "No module"),
    "a mistyped attribute of a descriptor": misspelt(
        "tf.train.Example.DESCRIPTOR.fields[0].{}", "nmae", "name", "has no attribute 'nmae'"
    ),
    "keras.engine from an old tutorial": misspelt(
        "from keras.{} import Layer", "engine.topology", "layers", "No module named 'keras.engine'"
    ),
    "Tokenizer from an old tutorial": Notebook(
        "from keras.preprocessing.text import Tokenizer",
        "No module named",
        "from keras.layers import TextVectorization",
    ),
    "a back-end function from an old tutorial": misspelt("keras.{}.mean(x)", "backend", "ops", "has no attribute"),
    "a session from an old tutorial": misspelt("tf.{}", "Session", "compat.v1.Session", "has no attribute"),
    "importing the distribution's name": misspelt("import tensorflow{}", "_gpu", "", "No module named"),
    "np.float": misspelt("{}(1)", "np.float", "float", "has no attribute 'float'"),
    "np.Inf": misspelt("np.{}", "Inf", "inf", "was removed"),
    "np.float in a custom layer": misspelt(CAST_LAYER, "np.float", "float", "has no attribute 'float'"),
    "np.float in a tf.function": misspelt(
        "@tf.function\ndef double(value):\n    return value * {}(2)\ndouble(x)",
        "np.float",
        "float",
        "has no attribute 'float'",
    ),
    "np.int in a dataset's generator": misspelt(GENERATOR, "np.int", "int", "has no attribute 'int'"),
    "np.object in a module beside the notebook": misspelt(
        "import helpers\nhelpers.{}()",
        "old",
        "new",
        "has no attribute 'object'",
        before="write_module('helpers.py', 'import numpy\\nold = lambda: numpy.object\\nnew = lambda: object')",
    ),
    "lr in a module beside the notebook": misspelt(
        "import training\ntraining.optimizer({}=0.1)",
        "lr",
        "learning_rate",
        "not recognized",
        before="write_module('training.py', 'import keras\\noptimizer = lambda **given: keras.optimizers.SGD(**given)')",
    ),
    "keras.engine in a folder of one's own packages": Notebook(
        "import my_layers",
        "No module named 'keras.engine'",
        "write_module('my-packages/my_layers.py', 'import keras.layers  # mended')\nimport my_layers",
        before="write_module('my-packages/my_layers.py', 'import keras.engine')",
    ),
    "shapes that do not multiply": misspelt("tf.matmul(x, {})", "x", "x.T", "Matrix size-incompatible"),
    "a reshape that does not fit": misspelt("tf.reshape(x, {})", "(5, 5)", "(4, 8)", "Input to reshape"),
    "data of the wrong width": misspelt("model.predict({}, verbose=0)", "x[:, :3]", "x", "incompatible with the layer"),
    "a label out of range": misspelt(
        "classifier.fit(x, y * {}, verbose=0)",
        "7",
        "0",
        "outside the valid range",
        before="classifier = small_model()\nclassifier.compile('sgd', 'sparse_categorical_crossentropy')",
    ),
    "a wrong file name": misspelt("tf.io.read_file({})", "'cat.jpg'", "'model.keras'", "No such file"),
    "a wrong file name in a dataset": misspelt(
        "list(tf.data.TextLineDataset({}))",
        "'row.txt'",
        "'rows.txt'",
        "No such file",
        before="pathlib.Path('rows.txt').write_text('one')",
    ),
    "an array that no machine could hold": misspelt("np.empty({})", "10**17", "17", "Unable to allocate"),
}

SAVE_WITH_KERAS_2 = """
import tensorflow as tf

layers = tf.keras.layers
tf.keras.Sequential([layers.Input((4,)), layers.Dense(1)]).save("folder")
tf.keras.Sequential([layers.Input((3, 4)), layers.LSTM(2)]).save("recurrent.h5")
tf.keras.Sequential([layers.Input((8, 8, 3)), layers.DepthwiseConv2D(3)]).save("depthwise.h5")
"""


def prepare(kernel):
    kernel.load()
    run(kernel, FIRST_CELL)


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    home = tmp_path_factory.mktemp("mistakes")
    kernel = Kernel(tensorflow("2.21"), clean_env(home), home)
    try:
        prepare(kernel)
        yield kernel
    finally:
        kernel.close()


@pytest.fixture
def healthy(shared_kernel):
    """One import of TensorFlow serves every notebook, unless one that failed has left a false verdict behind."""
    if problems(check(shared_kernel)):
        shared_kernel.restart()
        prepare(shared_kernel)
    return shared_kernel


def assert_environment_is_not_blamed(kernel):
    """In one cell, since any cell that ends cleanly would clear a false incident."""
    report = json.loads(kernel.run(f"%tfcheck --strict\n{REPORT}").value)
    assert report["verdict"] not in ("broken", "degraded"), report
    assert "TF_USE_LEGACY_KERAS" not in json.dumps(report["findings"])


def hints(cell):
    return [line for line in cell.shown.splitlines() if line.startswith("Hint: ")]


@pytest.mark.parametrize("notebook", NOTEBOOKS.values(), ids=NOTEBOOKS)
def test_a_mistake_and_its_correction_raise_no_alarm(healthy, notebook):
    displays = record_displays(healthy)
    run(healthy, notebook.before)

    mistake = healthy.run(notebook.mistake)
    assert notebook.says in f"{mistake.error}\n{mistake.stderr}\n{mistake.stdout}"
    assert_environment_is_not_blamed(healthy)
    if notebook.hint:
        healthy.wait(lambda: hints(mistake))
        assert [notebook.hint in line for line in hints(mistake)] == [True]

    correction = run(healthy, notebook.correction)
    assert_environment_is_not_blamed(healthy)
    settle(healthy)
    assert hints(correction) == []
    assert alarms("\n".join(displays)) == []
    assert "TF_USE_LEGACY_KERAS" not in "\n".join(displays)


def assert_keras_2_is_offered(kernel, cell):
    assert cell.error
    kernel.wait(lambda: red_cards(cell))
    assert red_cards(cell) == ["keras-incompatible"]
    (finding,) = [one for one in check(kernel)["findings"] if one["id"] == "keras-incompatible"]
    assert "TF_USE_LEGACY_KERAS" in json.dumps(finding["fixes"])


def test_an_installed_library_that_needs_keras_2_gets_the_card(start, tmp_path):
    python = throwaway(tmp_path / "env", tensorflow("2.21"))
    files = {
        "old_layers/__init__.py": "import keras.engine\n",
        "old_layers-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: old-layers\nVersion: 1.0\n",
        "old_layers-1.0.dist-info/RECORD": "old_layers/__init__.py,,\n",
    }
    for name, text in files.items():
        path = site_packages(python) / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    kernel = start(python)
    kernel.load()
    assert_keras_2_is_offered(kernel, kernel.run("import old_layers"))


@pytest.fixture(scope="module")
def keras_2_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras-2")
    subprocess.run([tensorflow("2.10"), "-c", SAVE_WITH_KERAS_2], env=clean_env(folder), cwd=folder, check=True)
    return folder


@pytest.mark.matrix
@pytest.mark.parametrize("name", ["folder", "recurrent.h5", "depthwise.h5"])
def test_a_saved_model_that_needs_keras_2_gets_the_card(start, keras_2_files, name):
    kernel = start(tensorflow("2.21"))
    kernel.load()
    cell = kernel.run(f"import keras\nkeras.models.load_model({str(keras_2_files / name)!r})")
    assert_keras_2_is_offered(kernel, cell)
