"""Real TensorFlow trains in a real kernel on the stand-in GPU. benchmarks/runs.py has the whole set of workloads."""

import re
import textwrap

import pytest
from environments import need_linux, tensorflow
from faults import run
from test_crash import kill, notice, watching
from workloads import HEALTHY, HEALTHY_GPU, SETUP, cards, gpu_variables

# Its steps are traced and compiled beforehand, so that a busy machine does not change the shares.
MODEL = """\
def read_scans(pause):
    while True:
        time.sleep(pause)
        yield X[:32], Y[:32]
model = net()
model.fit(read_scans(0), steps_per_epoch=2, verbose=0, shuffle=False)
model.fit(X[:64], Y[:64], verbose=0);
"""


@pytest.fixture
def training(start, tmp_path):
    def training(*cells, **variables):
        kernel = start(tensorflow("2.21"), **{**gpu_variables(tmp_path), **variables})
        kernel.forecast = kernel.load()
        for code in ("%config TFCheck.run_threshold = 1", f"{SETUP}\nSECONDS = 3\n{HEALTHY_GPU}", *cells):
            run(kernel, code)
        return kernel

    return training


def words(cell):
    return " ".join(cell.shown.split())


def check(kernel):
    code = "import tfnbcheck; r = tfnbcheck.check(); r.verdict, r.gpu_usable, [one.id for one in r.problems], r.faults"
    *result, faults = kernel.run(code).value
    assert faults == ()
    return tuple(result)


def test_each_run_gets_a_line_or_a_card_and_the_verdict_follows_its_device(training):
    kernel = training(MODEL, STANDIN_GPU_COUNT=2)
    healthy = run(kernel, "fit(model, X, Y)")
    assert cards(healthy) == []
    assert re.search(r"Trained for \d+ s on GPU 0 of 2 \(Stand-in GPU\): .*peak memory .* of 4.0 GiB", healthy.shown)
    assert "uses 1 of your 2 GPUs" in kernel.forecast.shown
    assert check(kernel) == ("degraded", True, ["gpus-unused"])

    run(kernel, "script(UTILIZATION=7)")
    for _ in range(2):  # each run has its own card, and the earlier one stays
        starved = run(kernel, "fit(model, read_scans(0.2), steps_per_epoch=5)")
        assert cards(starved) == ["input-wait"]
        assert "it waited for `read_scans` (cell 4, line 3)" in words(starved)
        assert starved.shown.count("Trained for") == 1
    assert "input-wait" in check(kernel)[2]
    assert "input-wait" not in check(kernel)[2]
    assert cards(starved) == ["input-wait"]
    assert run(kernel, "time.sleep(1.5)").shown == ""

    on_cpu = run(kernel, "with tf.device('/CPU:0'):\n    fit(net(), X[:64], Y[:64])")
    assert cards(on_cpu) == []
    assert re.search(r"Cell 13 trained on the CPU, as its line 1 asks. Trained for \d+ s on the CPU", on_cpu.shown)
    assert check(kernel) == ("broken", False, ["ran-on-cpu"])
    assert "Cell 13 trained on the CPU" in kernel.run("%tfcheck --strict").error
    # TensorFlow passes over a GPU that is not there.
    assert kernel.run("with tf.device('/GPU:5'):\n    fit(model, X, Y)\n%tfcheck --strict").error is None

    for name in ("cache that a loop of one's own fills", "cache that takes many short epochs to fill"):
        block = textwrap.indent(HEALTHY[name].code, "    ")  # the stand-in runs only steps that XLA has compiled
        filling = run(kernel, f"with tf.device('/CPU:0'):\n{block}")
        assert cards(filling) == []
        assert "Trained for" in filling.shown


def test_a_gpu_that_is_hidden_after_the_listing_takes_the_tick_away(training):
    kernel = training("tf.config.list_physical_devices('GPU');")
    hiding = run(kernel, "# tf.config.set_visible_devices(gpus)\ntf.config.set_visible_devices([], 'GPU')")
    sentence = "TensorFlow runs on the CPU, because cell 5, line 2 hid the GPU"
    assert hiding.shown == f"{sentence}."
    assert kernel.forecast.shown == f"– {sentence}"
    assert sentence in kernel.run("%tfcheck --strict").error
    assert kernel.run("from tensorflow.python.eager import context; context._context._initialized").value is False
    run(kernel, "tf.config.set_visible_devices(tf.config.list_physical_devices('GPU'), 'GPU')")
    assert check(kernel) == ("ok", True, [])


def test_out_of_memory_names_the_holders_and_a_batch_that_fits(training):
    layers = "keras.layers.Dense(4096, 'relu'), keras.layers.Dense(4096, 'relu'), keras.layers.GlobalMaxPooling1D()"
    kernel = training(f"cache = {{'a': [tf.zeros(100 << 20)]}}\nsame = cache\nmodel = net({layers}, shape=(64, 1))")
    failed = kernel.run("model.fit(X[..., None], Y, batch_size=2048, verbose=0)")
    assert failed.error.startswith("ResourceExhaustedError")
    asked = float(re.search(r"trying to allocate ([\d.]+)GiB", failed.error)[1])
    assert cards(failed) == ["gpu-out-of-memory"]
    assert re.search(rf"{asked:.1f} GiB was needed, and 2.[23] GiB was free", failed.shown)  # of 2,790 MiB
    assert "held by: `cache` 400 MiB, the model `model` 64 MiB" in words(failed)
    assert "Dst tensor" not in failed.html
    assert "MaxInUse" in failed.html
    assert "messages about" not in failed.shown
    assert "bfc_allocator" not in failed.stderr
    batch = int(re.search(r"batch size from 2,048 to about (\d+)", words(failed))[1])
    assert batch >= 128
    card = failed.shown
    kernel.run("net().fit(X[:64], Y[:64], verbose=0); 1 / 0")
    assert failed.shown == card
    run(kernel, f"model.fit(X[:{batch}, :, None], Y[:{batch}], batch_size={batch}, verbose=0)")


def test_with_no_framework_a_long_cell_is_silent_and_the_panel_marks_it(kernel):
    kernel.run("%config TFCheck.run_threshold = 1")
    kernel.run("%tfcheck")
    cell = kernel.send("def chunks():\n    while not os.path.exists('go'): yield time.sleep(0.05)\nlist(chunks());")
    kernel.wait(lambda: ">[5]<" in kernel.widget_text)
    assert "CPU and RAM" in kernel.widget_text
    (kernel.server_log.parent / "go").touch()
    kernel.wait(lambda: cell.done)
    assert cell.outputs == []


def test_a_killed_kernel_leaves_its_last_size(start):
    need_linux()
    kernel = watching(start())
    note = "glob.glob(os.environ['TMPDIR'] + '/*/*.json')[0]"
    kill(
        kernel,
        f"import glob, json, time\nheld = b'x' * (400 << 20)\n"
        f"while (json.load(open({note}))['memory'] or [0])[0] < 400 << 20: time.sleep(0.05)\nos.kill(os.getpid(), 9)",
    )
    kernel.restart(now=True)
    assert re.search(r"it used [45]\d\d MiB of the [\d.]+ GiB that", " ".join(notice(kernel).split()))
