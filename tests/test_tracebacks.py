"""When no phrase knows an error, the frames of its traceback show the cause, or the right line is quoted."""

import json
import subprocess
import sys

import pytest
from environments import clean_env
from hypothesis import given
from hypothesis import strategies as st
from samples import HARMLESS, absl

import tfnbcheck
from tfnbcheck.logs import excerpt, tracebacks

SITE = "/srv/env/lib/python3.12/site-packages"
NO_HANDLE = "TypeError: Unable to convert function return value to a Python type! The signature was\n\t() -> handle"
FORMS = {
    "python": lambda path, name: f'  File "{path}", line 7, in {name}\n    raise ValueError(line)',
    "windows": lambda path, name: '  File "D:{}", line 7, in {}'.format(path.replace("/", "\\"), name),
    "ipython": lambda path, name: f"File {path}:7" + ("" if name == "<module>" else f", in {name}(self)"),
    "old ipython": lambda path, name: f"{path} in {name}\n----> 7 import that",
    "colab": lambda path, name: f"[{path}](https://localhost:8080/#) in {name}",
    "jupyterlab": lambda path, name: f"File [{path}:7](http://localhost:8888/lab/tree/a#line=6)" + ("" if name == "<module>" else f", in {name}()"),
    "pytest": lambda path, name: f"{path}:7: in {name}\n    import that",
    "rich": lambda path, name: f"│ {path}:7 in {name}      │",
    "docker": lambda path, name: f'app-1  |   File "{path}", line 7, in {name}',
}  # fmt: skip


def traceback(error, *places, form="python"):
    """Each place is a file under site-packages that is being imported, or `file:function`."""
    calls = [(place + ":<module>").split(":")[:2] for place in places]
    frames = [FORMS[form](f"{SITE}/{file}.py", name) for file, name in calls]
    return "\n".join(["Traceback (most recent call last):", FORMS[form]("/srv/train.py", "<module>"), *frames, error])


def cause(text):
    report = tfnbcheck.explain(text)
    return report.root.id if report.root else report.verdict


@pytest.mark.parametrize("form", FORMS)
def test_an_import_that_dies_on_another_packages_name_is_their_conflict(form):
    text = traceback("AttributeError: module 'chex' has no attribute 'next_year'", "optax/__init__", form=form)
    root = tfnbcheck.explain(text).root
    assert (root.id, root.title) == ("package-conflict", "optax does not fit the installed chex")
    assert "`python -m pip install -U optax chex`" in root.fixes[0].steps
    assert cause(traceback("KeyError: 'x'", "tensorflow/__init__", "h5py/__init__", form=form)) == "package-conflict"
    assert cause(traceback("KeyError: 'x'", "tensorflow/ops:add", "h5py/files:get", form=form)) == "unexplained"


@pytest.mark.parametrize(
    ("wanted", "error", "places"),
    [
        ("numpy-incompatible", "AttributeError: module 'numpy' has no attribute 'new'", ["tensorflow/a", "numpy/__init__:__getattr__"]),
        ("protobuf-incompatible", "TypeError: new words", ["tensorflow/a", "google/protobuf/descriptor:new"]),
        ("keras-incompatible", "ImportError: cannot import name 'new' from 'tensorflow.python.ops'", ["keras/src/a"]),
        ("keras-incompatible", "AttributeError: 'Functional' object has no attribute 'old'", ["tf2onnx/convert:run"]),
        ("keras-backend", "ModuleNotFoundError: No module named 'tensorflow'", ["keras/src/backend/__init__"]),
        ("keras-backend", "ModuleNotFoundError: No module named 'torch'", ["keras/src/backend/torch/core"]),
        ("install-damaged", "ImportError: cannot import name 'new' from 'tensorflow.python.ops'", ["tensorflow/a"]),
        ("install-damaged", "SyntaxError: source code string cannot contain null bytes", ["tensorflow/a"]),
        ("package-conflict", "TypeError: jit() got an unexpected keyword argument 'old'", ["flax/linen:apply"]),
        ("gpu-out-of-memory", "torch.OutOfMemoryError: CUDA out of memory.", ["keras/src/a:fit", "torch/nn:call"]),
        ("unexplained", "torch.OutOfMemoryError: CUDA out of memory.", ["torch/nn:call"]),
        ("unexplained", "AttributeError: module 'tensorflow' has no attribute 'reduce_summ'", []),
        ("unexplained", "AttributeError: module 'numpy' has no attribute 'zeroes'", []),
        ("unexplained", "AttributeError: 'NoneType' object has no attribute 'shape'", ["flax/linen:apply"]),
        ("unexplained", "PermissionError: [Errno 13] Permission denied: '/.keras'", ["keras/__init__", "absl/a:b"]),
        ("unexplained", "ImportError: cannot import name 'url_quote' from 'werkzeug.urls'", ["flask/app"]),
    ],
)  # fmt: skip
def test_the_frames_choose_the_cause(wanted, error, places):
    assert cause(traceback(error, *places)) == wanted


@pytest.mark.parametrize("has_frames", [True, False])
@pytest.mark.parametrize(
    "error",
    [
        "AttributeError: module 'jax.numpy' has no attribute 'zeroes'",
        "AttributeError: module 'jax.tree_util' has no attribute 'tree_mapp'",
        "AttributeError: module 'optax' has no attribute 'adamm'",
        "AttributeError: module 'haiku' has no attribute 'linear'. Did you mean: 'Linear'?",
        "AttributeError: module 'keras._tf_keras.keras.layers' has no attribute 'Conv2d'",
        "AttributeError: module 'tensorflow' has no attribute 'variable'",
        "AttributeError: module 'tensorflow_utils' has no attribute 'estimator'",
        "AttributeError: module 'pandas' has no attribute 'read_cvs'",
        "AttributeError: module 'numpy' has no attribute 'zeroes'",
        "ImportError: cannot import name 'Sequental' from 'tensorflow.keras.models'",
        "ImportError: cannot import name 'build' from 'keras_model' (/srv/keras_model.py)",
        "ModuleNotFoundError: No module named 'Tensorflow'",
        "ModuleNotFoundError: No module named 'tensorflow.Keras'",
        "ModuleNotFoundError: No module named 'jax.nunpy'",
        "ValueError: File format not supported: filepath=model.pkl. Keras 3 only supports V3 `.keras` files",
    ],
)
def test_a_typo_has_no_cause_and_is_quoted(error, has_frames):
    report = tfnbcheck.explain(traceback(error) if has_frames else error)
    assert (report.verdict, report.unexplained) == ("unexplained", (error,))


def test_a_typo_does_not_hide_a_true_cause_with_the_same_words():
    typo = traceback("ImportError: cannot import name 'Conv2d' from 'keras.layers'")
    true = traceback("ImportError: cannot import name 'Anything' from 'keras.layers'", "deepface/models")
    report = tfnbcheck.explain(f"{typo}\n{true}")
    assert (report.root.id, "Conv2d" in str(report.root.evidence)) == ("keras-incompatible", False)


@pytest.mark.parametrize(
    ("error", "places"),
    [
        ("ModuleNotFoundError: No module named 'my_layers'", ["keras/src/saving/lib:load"]),
        ("AttributeError: module '__main__' has no attribute 'Mine'", ["keras/src/saving/lib:load"]),
        ("ValueError: Shapes (3,) and (4,) are incompatible", ["my_project/model", "tensorflow/ops:add"]),
        ("NameError: name 'x' is not defined", ["tf_my_project/train"]),
        ("ValueError: Key backend: 'x' is not a valid value for backend", ["keras/__init__", "matplotlib/__init__"]),
        ("TypeError: Mine.__call__() got an unexpected keyword argument 'train'", ["flax/linen/module:call"]),
        ("AttributeError: 'DataFrame' object has no attribute 'ravel'", ["scikeras/a:fit", "keras/src/a:fit"]),
        ("AttributeError: 'tuple' object has no attribute 'rank'", []),
        ("TypeError: __init__() got an unexpected keyword argument 'syntax'", ["click/core:main"]),
        ("ImportError: cannot import name 'formatargspec' from 'inspect'", ["django/utils"]),
    ],
)
def test_the_users_own_bugs_and_other_programs_have_no_cause(error, places):
    assert cause(traceback(error, *places)) == "unexplained"


@pytest.mark.parametrize(
    ("own", "librarys", "wanted"),
    [
        ("load(splt='a')", "make(options)", "unexplained"),
        ("load(**mine)", "make(**kwargs)", "unexplained"),
        ("load()", "make(splt=1)", "package-conflict"),
    ],
)
def test_a_refused_argument_is_a_conflict_only_if_the_library_wrote_it(own, librarys, wanted):
    text = f"""Traceback (most recent call last):
  File "/srv/train.py", line 1, in <module>
    {own}
  File "{SITE}/tensorflow_datasets/load.py", line 2, in load
    {librarys}
TypeError: make() got an unexpected keyword argument 'splt'"""
    assert cause(text) == wanted


@pytest.mark.parametrize(
    ("error", "place", "own", "librarys"),
    [
        ("AttributeError: module 'tensorflow.python.distribute.input_lib' has no attribute 'DistributedDatasetInterface'", "tensorflow/python/keras/a:fit", "Import from `tensorflow.keras`", "Run `python -m pip install"),
        ("AttributeError: `np.Inf` was removed in the NumPy 2.0 release.", "numpy/__init__:__getattr__", "Change that line", "Run `python -m pip install"),
    ],
)  # fmt: skip
def test_the_first_step_for_the_programs_own_old_line_is_to_change_it(error, place, own, librarys):
    for places, start in (([place], own), (["deepface/a:run", place], librarys)):
        text = f"{HARMLESS['onednn']}\n{traceback(error, *places)}"
        assert tfnbcheck.explain(text).root.fixes[0].steps.startswith(start)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("cannot import name 'pywrap_tfe' from 'tensorflow.python' (/a/b.py)", "install-damaged"),
        ("module 'jax.core' has no attribute 'Gone'", "package-conflict"),
        ("ImportError: cannot import name 'np_utils' from 'keras.utils'", "keras-incompatible"),
        ("AttributeError: module 'jax.core' has no attribute 'Var2'. Did you mean: 'Var'?", "package-conflict"),
        ("a.service: Main process exited, code=killed, status=4/ILL", "cpu-no-avx"),
        ("Error when deserializing class 'LSTM' using config={'units': 4, 'time_major': False}.", "keras-incompatible"),
        ("OutOfMemoryError: Exception encountered when calling Dense.call().\n\nCUDA out of memory.", "gpu-out-of-memory"),
        (traceback(NO_HANDLE, "tensorflow/dtypes"), "numpy-incompatible"),
        (f"AttributeError: module 'ml_dtypes' has no attribute 'old'\n{traceback(NO_HANDLE, 'tensorflow/dtypes')}", "package-conflict"),
    ],
)  # fmt: skip
def test_a_part_of_a_failure_can_be_enough(text, wanted):
    assert cause(text) == wanted


@pytest.mark.parametrize(
    ("source", "wanted"),
    [("import h5py; h5py.gone", "package-conflict"), ("import faulthandler; faulthandler._sigsegv()", "import-clash")],
)
def test_what_python_itself_prints_is_read(tmp_path, source, wanted):
    site = tmp_path / "site-packages"
    site.mkdir()
    (site / "tensorflow_extra.py").write_text(source)
    (site / "h5py.py").write_text("")
    command = [sys.executable, "-X", "faulthandler", "-c", "import tensorflow_extra"]
    done = subprocess.run(command, env=clean_env(tmp_path, PYTHONPATH=str(site)), capture_output=True, text=True)
    assert cause(done.stderr) == wanted


def test_a_logs_own_names_never_become_a_command():
    texts = [
        traceback("ModuleNotFoundError: No module named 'evil'", "tensorflow/a"),
        traceback("AttributeError: module 'evil' has no attribute 'x'", "tensorflow/a"),
        traceback("AttributeError: jax.x was removed in JAX v0.6.0", "evil/a"),
        "tensorflow 2.19.0 requires evil>=1.0, but you have evil 0.9 which is incompatible.",
    ]
    for text in texts:
        commands = tfnbcheck.explain(text).root.fixes[0].steps.split("`")[1::2]
        assert not [command for command in commands if "evil" in command]


@pytest.mark.parametrize("before", [0, 100_000, 900_000])
@pytest.mark.parametrize("after", [0, 100_000, 900_000])
def test_a_traceback_is_found_anywhere_in_a_long_log(before, after):
    steps = ["step 1 done\n" * (size // 12) for size in (before, after)]
    assert cause(f"{steps[0]}{traceback('KeyError: 3', 'jax/a', 'scipy/b')}\n{steps[1]}") == "package-conflict"


def test_a_traceback_in_one_record_of_a_json_log_is_read():
    record = {"level": 40, "msg": traceback("KeyError: 3", "jax/a", "scipy/b")}
    assert {cause(json.dumps(record)), cause(json.dumps([record], indent=1))} == {"package-conflict"}


def test_an_error_that_its_frames_explain_is_not_also_called_unknown():
    report = tfnbcheck.explain(traceback("KeyError: 3", "jax/a", "scipy/b"))
    assert (report.root.evidence, report.unexplained) == (("KeyError: 3",), ())


def test_the_line_that_is_quoted_is_the_reason():
    plain = traceback("ZeroDivisionError: division by zero")
    assert tfnbcheck.explain(f"{HARMLESS['onednn']}\n{plain}").unexplained == ("ZeroDivisionError: division by zero",)
    graph = traceback(
        "InvalidArgumentError: Graph execution error:\n\nDetected at node a defined at (most recent call last):\n"
        '  File "/srv/train.py", line 3, in f\n\nThe reason\n\t [[{{node a}}]] [Op:__inference_f_1]'
    )
    assert tfnbcheck.explain(graph).unexplained[0] == "InvalidArgumentError: Graph execution error: The reason"
    layer = "ValueError: Exception encountered when calling Dense.call()."
    assert tfnbcheck.explain(traceback(f"{layer}\n\nThe reason")).unexplained[0] == f"{layer} The reason"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("Something that no release has printed yet", "unexplained"),
        (absl("W", "new.cc:1", "Something new"), "unexplained"),
        (f"{HARMLESS['onednn']}\nCould not start the new thing", "unexplained"),
        (f"{HARMLESS['onednn']}\nNum GPUs Available:  0", "unexplained"),
        (f"Could not start the new thing\n{HARMLESS['onednn']}", "unexplained"),
        (f"{HARMLESS['onednn']}\n{absl('W', 'new.cc:1', 'The new thing failed')}", "unexplained"),
        (f"INFO:jax:Unable to initialize backend 'cuda': new words\n{HARMLESS['other-platforms']}", "unexplained"),
        (f"{HARMLESS['onednn']}\nLoading my data", "ok"),
        ("Epoch 1/3\n9/9 ━━━━━━━━━━ 1s 2ms/step - loss: 0.5", "ok"),
        (absl("W", "py_utils.cc:38", "TF-TRT Warning:\nCould not find TensorRT"), "ok"),
        (absl("I", "root_dataset.cc:1", "Input of GeneratorDatasetOp::Dataset will not be optimized because the dataset does not implement the AsGraphDefInternal() method"), "ok"),
    ],
)  # fmt: skip
def test_ok_needs_lines_that_are_known_and_no_failure_beside_them(text, verdict):
    assert tfnbcheck.explain(text).verdict == verdict


FAILED = """
Terminated|KeyboardInterrupt|AssertionError|SystemExit: 1|make: *** [all] Error 1|Command exited with code 2
No space left on device|mine.Stop: now|10:00:00 ERROR worker died|Connection refused|Timed out
"""
WENT_WELL = "error rate 0.05|0 failed, 3 passed|failed: 0|Process finished with exit code 0"


@pytest.mark.parametrize(("lines", "verdict"), [(FAILED, "unexplained"), (WENT_WELL, "ok")], ids=["failed", "well"])
def test_a_run_is_ok_only_if_it_ended_well(lines, verdict):
    endings = lines.strip().replace("\n", "|").split("|")
    assert [one for one in endings if tfnbcheck.explain(f"{HARMLESS['onednn']}\n{one}").verdict != verdict] == []


PIECES = [line for form in FORMS for line in traceback("a.BError: c", "jax/a", "b/c:d", form=form).split("\n")]


@given(st.lists(st.sampled_from([*PIECES, "Fatal Python error: Aborted", "Current thread"]) | st.text(max_size=9)))
def test_every_traceback_quotes_a_line_of_the_log(lines):
    for found in tracebacks.read(lines):
        assert any(found.line.partition(" ")[0] in line for line in lines)
        assert len(found.frames) < len(lines)


@given(st.lists(st.binary(max_size=50), max_size=30))
def test_the_excerpt_passes_every_block_on(blocks):
    assert [block for _, block in excerpt.Excerpt().watch((None, block) for block in blocks)] == blocks
