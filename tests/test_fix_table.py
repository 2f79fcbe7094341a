"""Each fix at each stage, on real TensorFlow in real kernels. An import is slow, so faults share their kernels."""

import pytest
from environments import tensorflow
from faults import FAULTS, RELEASES, STAGES, applying, arrange, assert_healthy, nvcc, run, shown, throwaway

PRELUDE = """
import os, tfnbcheck
from symptoms import *
def state(): return dict(os.environ), {l.split()[-1] for l in open("/proc/self/maps") if "libcu" in l or "libnv" in l}
"""


def on(*releases, quick="2.21"):
    marked = [pytest.param(one, marks=() if one == quick else pytest.mark.matrix) for one in releases]
    return pytest.mark.parametrize("release", marked)


def due(release, *deadlines):
    return [name for name in applying(release) if FAULTS[name].deadline in deadlines]


def causes(faults):
    return " ".join(FAULTS[name].cause for name in faults)


def assert_refused(kernel, faults):
    """The label says restart, and asking all the same changes nothing."""
    cell = run(kernel, f"before = state()\n%tfcheck fix {causes(faults)}\nstate() == before")
    assert cell.shown.count("Needs a restart") == len(faults), cell.shown
    assert cell.value


@pytest.fixture
def faulty(start, tmp_path, release):
    def faulty(faults, load=True):
        python = throwaway(tmp_path / "env", tensorflow(release))
        kernel = start(python, **arrange(tmp_path / "-".join(["lib", *faults]), release, faults))
        run(kernel, "%load_ext tfnbcheck\n" * load + PRELUDE)
        return kernel

    return faulty


@on(*RELEASES)
def test_stock_tensorflow_shows_each_fault_and_no_other(faulty, release, tmp_path):
    kernel = faulty(["keras 3"], load=False)
    run(kernel, "reach('imported')")

    def alone(*faults):
        variables = arrange(tmp_path / "lib-keras 3", release, [*faults, "keras 3"])
        first = "convolve" * (release == "2.10" and "old cudnn" in faults)  # later, XLA starts cuDNN too
        change = f"os.environ.pop('TF_FORCE_GPU_ALLOW_GROWTH'), os.environ.update({variables})"
        return kernel.run(f"in_fork(lambda: ({change}, exercise({first})))").value

    keras = ["keras 3"] * ("keras 3" in applying(release))  # the import has settled this one
    assert shown(log := alone(), release) == keras, log
    for name in {*applying(release)} - {"keras 3"}:
        log = alone(name)
        alike = [other for other in applying(release) if FAULTS[other].symptom == FAULTS[name].symptom]
        assert {*shown(log, release)} == {*alike, *keras}, f"{name}:\n{log}"


@pytest.mark.parametrize("stage", [*STAGES[:2], *(pytest.param(one, marks=pytest.mark.matrix) for one in STAGES[2:])])
@on(*RELEASES)
def test_before_its_deadline_a_fix_works_in_the_same_kernel(faulty, release, stage):
    faults = due(release, *STAGES[STAGES.index(stage) :])
    kernel = faulty(faults)
    run(kernel, f"reach({stage!r})")
    plain = [name for name in faults if name not in ("hidden", "greedy", "keras 3")]
    chosen = [name for name in faults if name not in plain]
    # A hidden card cannot be compiled for, and the stub hides that the card is hidden.
    masked = {"hidden", "ptxas"} if "stub" in faults else {"ptxas"} if "hidden" in faults else set()
    foreseen = kernel.run("{f.id: f.automatic.when for f in tfnbcheck.check().problems}").value
    assert {
        FAULTS[n].cause: "now" for n in faults if FAULTS[n].foreseen and n not in masked
    }.items() <= foreseen.items()
    steps = ["%tfcheck fix", *[f"%tfcheck fix {causes(chosen)}", "%tfcheck fix"] * bool(chosen)]
    said = run(kernel, "\n".join(steps)).shown
    assert "Fixed" in said
    assert "Not fixed" not in said, said
    assert "restart" not in said, said
    again = run(kernel, "before = state()\n%tfcheck fix --strict\nstate() == before")
    assert "Nothing needs fixing" in again.shown
    assert again.value
    assert kernel.run("os.environ['XLA_FLAGS']").value.startswith("--xla_gpu_autotune_level=0 ")
    assert_healthy(kernel.run("observe()").value, release)


@on(*RELEASES, quick=None)
def test_past_its_deadline_a_fix_is_refused_and_works_after_a_restart(faulty, release):
    late = []
    for last, deadline in enumerate(STAGES[:3]):
        faults = due(release, deadline)
        kernel = faulty(faults + ["cupti"] * (deadline == "listed"))
        for stage in STAGES[last + 1 :]:
            run(kernel, f"reach({stage!r})")
            assert_refused(kernel, faults)
        if deadline == "listed":  # CUPTI's deadline is the first profile
            run(kernel, "profile()")
            assert_refused(kernel, ["cupti"])
            faults.append("cupti")
        else:  # no worse than before: there is no GPU, the CPU computes, and Keras is of one kind
            model = "tf.keras.Sequential([tf.keras.layers.ReLU()])"
            assert kernel.run(f"import tensorflow as tf\nfloat({model}(tf.constant([[6.0]]))[0, 0])").value == 6
        late.append((kernel, faults))
    for kernel, faults in late:
        said = run(kernel, f"%tfcheck fix {causes(faults)} --remember").shown
        assert said.count("Remembered for this environment. Restart the kernel") == len(faults), said

    kernel = faulty(applying(release), load=False)
    first = run(kernel, "import tensorflow")
    assert first.stdout.startswith("tfnbcheck applied what you asked it to remember: ")
    assert first.stdout.count("\n") == 1
    assert "tfnbcheck " not in first.stderr
    assert "tfnbcheck:" not in first.stderr
    assert_healthy(kernel.run("observe()").value, release)


@on("2.4", "2.10")
def test_the_runtime_is_never_loaded_after_the_import(faulty, release):
    """TensorFlow would then list the GPU and fail at every operation."""
    kernel = faulty(["no cudart", "unreachable"])
    kernel.wait(lambda: kernel.find("Fix now"))
    run(kernel, "import tensorflow as tf")
    assert_refused(kernel, ["unreachable"])
    run(kernel, "%tfcheck fix --remember")
    assert kernel.run("len(tf.config.list_physical_devices('GPU')), float(tf.constant(2.0) * 3)").value == (0, 6)
    kernel.restart()
    run(kernel, "import tensorflow" + PRELUDE)
    assert_healthy(kernel.run("observe()").value, release)


@on("2.10", "2.21", quick=None)
def test_a_silent_listing_ends_the_time_for_libraries_even_under_an_old_button(faulty, release):
    kernel = faulty(["unreachable"])
    kernel.wait(lambda: kernel.find("Fix now"))
    button = kernel.find("Fix now")
    listing = kernel.send("import tensorflow as tf\ntf.test.is_gpu_available()")
    kernel.comm(button, {"method": "custom", "content": {"event": "click"}})  # waits behind the cell
    assert listing.value is False
    assert kernel.run("[path for path in state()[1] if 'cusolver' in path]").value == []
    assert_refused(kernel, ["unreachable"])
    kernel.wait(lambda: kernel.find("Remember and restart"))


@on("2.21", quick=None)
def test_a_silent_listing_ends_the_time_for_growth_and_xla(faulty, release):
    """It creates the devices. A listing through `tf.config` afterwards must not pass for the first."""
    faults = ["libdevice", "greedy"]
    kernel = faulty(faults)
    run(kernel, "import tensorflow as tf\ntf.test.is_gpu_available()")
    assert_refused(kernel, faults)
    run(kernel, "reach('listed')")
    assert_refused(kernel, faults)
    by_hand = f"os.environ.update(TF_FORCE_GPU_ALLOW_GROWTH='true', XLA_FLAGS='--xla_gpu_cuda_data_dir={nvcc()}')"
    assert shown(kernel.run(f"{by_hand}\nobserve()").value, release) == faults
