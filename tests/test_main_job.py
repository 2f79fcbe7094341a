"""Catch, explain and fix, in real kernels on real TensorFlow."""

import pytest
from environments import tensorflow

GPUS = "import tensorflow as tf\nlen(tf.config.list_physical_devices('GPU'))"
matrix = pytest.mark.matrix


def test_forecast_names_the_library_and_a_click_brings_the_gpu(start, driver):
    kernel = start(tensorflow("2.21"), LD_LIBRARY_PATH=driver)
    first = kernel.load()
    assert "TensorFlow 2.21.0 will not use your Stand-in GPU" in first.shown
    assert "It needs `libcusolver.so.11`. The file is installed" in first.shown
    kernel.click("Fix now")
    assert "Fixed: Load libcusolver.so.11" in first.shown
    assert kernel.find("Fix now") is None
    second = kernel.run(GPUS)
    assert second.value == 1
    assert second.stderr == ""
    assert "harmless TensorFlow message" in second.shown


@pytest.mark.parametrize("release", ["2.21", pytest.param("2.16", marks=matrix)])
def test_load_variables_fix_and_import_in_one_cell(start, driver, release):
    kernel = start(tensorflow(release), LD_LIBRARY_PATH=driver, STANDIN_GPU_COUNT=3)
    cell = kernel.run(f"%load_ext tfnbcheck\n%env CUDA_VISIBLE_DEVICES=0,2\n%tfcheck fix\n{GPUS}")
    assert cell.value == 2
    kernel.idle(1)
    assert "Fixed" in cell.shown
    assert "will not use" not in cell.shown
    assert cell.stderr == ""


@matrix
def test_a_healthy_install_is_left_alone(start, driver):
    kernel = start(tensorflow("2.22"), LD_LIBRARY_PATH=driver)
    assert kernel.load().shown == "✔ TensorFlow 2.22.1 will use your Stand-in GPU"
    assert kernel.run("%tfcheck fix").shown == "✔ Nothing needs fixing."
    assert kernel.run(GPUS).value == 1


def test_loading_after_the_import_and_a_real_native_error_becomes_one_card(start, driver):
    kernel = start(tensorflow("2.21"), LD_LIBRARY_PATH=driver)
    kernel.run("import tensorflow as tf")
    first = kernel.load()
    kernel.wait(lambda: kernel.find("Fix now"))
    listing = kernel.run(GPUS)
    assert listing.value == 0
    assert listing.stderr == ""
    assert "about: TensorFlow 2.21.0 will not use" in listing.shown
    assert "[cuda-library-missing]" not in listing.shown
    assert "Cannot dlopen some GPU libraries" in first.shown
    assert kernel.find("Fix now") is None
    assert kernel.find("Remember and restart")
    assert "Needs a restart" in kernel.run("%tfcheck fix").shown
    assert "cuda-library-missing" in kernel.run("%tfcheck --strict").error


def test_a_native_error_that_was_not_foreseen_gets_its_card_in_its_own_cell(start, driver):
    kernel = start(tensorflow("2.21"), LD_LIBRARY_PATH=driver)
    kernel.run("%load_ext tfnbcheck\n%tfcheck fix")
    cell = kernel.run(f"%env CUDA_VISIBLE_DEVICES=7\n{GPUS}")
    assert cell.value == 0
    assert cell.stderr == ""
    assert cell.shown.count("✖") == 1
    assert "[gpu-hidden]" in cell.shown
    assert "CUDA_ERROR_NO_DEVICE" in cell.shown


def test_watching_changes_nothing(start, driver):
    kernel = start(tensorflow("2.21"), LD_LIBRARY_PATH=driver)
    kernel.run(
        "import os, sys, psutil\ndef state(): return dict(os.environ), {one.laddr.port for one in psutil.Process().net_connections()}"
    )
    kernel.run("before = state()")  # by their own ports, since the test's client may still be connecting to those
    kernel.load()
    panel = kernel.run("%tfcheck")
    kernel.run("%tfcheck report\n%tfcheck fix --dry-run")
    assert "Stand-in GPU" in panel.html
    assert "8.0 GiB" in kernel.widget_text
    assert kernel.run("[m for m in sys.modules if m.startswith(('tensorflow', 'pynvml', 'numpy'))]").value == []
    assert kernel.run("[l for l in open('/proc/self/maps') if 'libcu' in l or 'libnv' in l]").value == []
    assert kernel.run("before == state()").value


@pytest.mark.parametrize(
    "release", ["2.21", *(pytest.param(r, marks=matrix) for r in ("2.10", "2.16", "2.19", "2.22"))]
)
def test_an_ordinary_fit_on_a_laptop_leaves_no_raw_line_and_no_card(start, release):
    kernel = start(tensorflow(release))
    first = kernel.load()
    assert "will run on the CPU: no NVIDIA GPU here" in first.shown
    cell = kernel.run(
        "import numpy as np, tensorflow as tf, warnings\n"
        "warnings.simplefilter('ignore')\n"
        "model = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(1)])\n"
        "model.compile('adam', 'mse', jit_compile=True)\n"
        "data = tf.data.Dataset.from_tensor_slices((np.ones((8, 4), 'f'), np.ones(8, 'f'))).shuffle(4).batch(2)\n"
        "model.fit(data, epochs=2, verbose=0)\n"
        "len(list(data))"
    )
    assert cell.value == 4
    assert cell.stderr == ""
    assert len(cell.displays) == 1
    assert "harmless TensorFlow message" in cell.shown
    assert kernel.run("import tfnbcheck\ntfnbcheck.check().verdict").value == "ok"

    assert kernel.run("tf.matmul(tf.ones((2, 3)), tf.ones((2, 3)))").shown == ""
    late = kernel.run("tf.config.threading.set_inter_op_parallelism_threads(3)")
    assert "[config-after-init]" in late.shown


def test_a_card_appears_in_the_middle_of_a_fit(start):
    kernel = start(tensorflow("2.21"))
    kernel.load()
    kernel.run("import numpy as np, os, tensorflow as tf")
    cell = kernel.send(
        "def fault(epoch, logs):\n"
        "    if epoch == 3:\n"
        "        os.write(2, b'E0000 00:00:1.5 7 cuda_dnn.cc:1] Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR\\n')\n"
        "model = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(1)])\n"
        "model.compile('adam', 'mse')\n"
        "callback = tf.keras.callbacks.LambdaCallback(on_epoch_end=fault)\n"
        "model.fit(np.ones((64, 4)), np.ones(64), epochs=10**6, verbose=0, callbacks=[callback])"
    )
    kernel.wait(lambda: "[gpu-memory-at-init]" in cell.shown)
    assert not cell.done
