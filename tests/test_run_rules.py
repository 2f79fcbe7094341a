"""What is made of a run's figures, of an allocator's messages and of a container's files."""

import inspect
import os
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from machines import machine

import tfnbcheck
from tfnbcheck.diagnose.postmortem import examine, with_size
from tfnbcheck.diagnose.runs import with_runs
from tfnbcheck.frameworks.runs.base import Call, Role
from tfnbcheck.model.events import Snapshot
from tfnbcheck.model.findings import Report
from tfnbcheck.model.footprint import Footprint
from tfnbcheck.model.machine import Gpu, Holder
from tfnbcheck.model.runs import (
    Allocation,
    GpuUse,
    Holding,
    Place,
    Retracing,
    Round,
    Run,
    Share,
    Shortage,
    SlowLayer,
    Source,
    Visible,
    Wait,
)
from tfnbcheck.probes import host
from tfnbcheck.rules import allocations, placement, runs
from tfnbcheck.runs import loops, places
from tfnbcheck.runs.cards import Card
from tfnbcheck.runs.ledger import Ledger, Rounds
from tfnbcheck.views import html

MIB, GIB = 1 << 20, 1 << 30
RUN = Run("TensorFlow", 3, 48.0, is_long=True, trains=True)
READER, PIPELINE = Source("generator", "read", Place(2, line=7)), Source("pipeline")
IDLE, BUSY = (GpuUse(0, "T4", 0.07),), (GpuUse(0, "T4", 0.95),)
MOSTLY = Share(0.9, 0.9)


def report(**snapshot):
    return with_runs(Report("TensorFlow", "ok", True, facts=machine("linux", "3.12", "Tesla T4")), Snapshot(**snapshot))


def traced(times, copies=1, share=MOSTLY, is_models=False, is_reused=False):
    return Retracing("step", Place(2, line=1), times, copies, share, is_models, False, is_reused)


def epochs(*mebibytes):
    return tuple(Round(n, size * MIB, 0) for n, size in enumerate(mebibytes, 1))


def sampled(**figures):
    card = Card(Gpu(0))
    card.add(Gpu(0, **{"load": 99, **figures}))
    return (card.use(None),)


def holders(*loads, own=True):
    return tuple(Holder(pid, GIB, own=own and not pid, load=load) for pid, load in enumerate(loads))


RUNS = {
    "a slow generator": ("input-wait", {"wait": Wait(READER, MOSTLY)}),
    "in a short cell": (None, {"wait": Wait(READER, MOSTLY), "is_long": False}),
    "slow only at first": (None, {"wait": Wait(READER, Share(0.6, 0.05))}),
    "slow only at the end": (None, {"wait": Wait(READER, Share(0.2, 0.6))}),
    "Python waits, and the GPU works ahead": (None, {"wait": Wait(READER, MOSTLY), "gpus": BUSY}),
    "a source that runs beside the steps, and rests": (None, {"wait": Wait(READER, Share(), Share(0.7, 0.7))}),
    "one that never rests": ("input-wait", {"wait": Wait(READER, Share(), MOSTLY)}),
    "a slow pipeline": ("gpu-starved", {"wait": Wait(PIPELINE, MOSTLY), "gpus": IDLE}),
    "a small model": (None, {"gpus": IDLE}),
    "traced in each step": ("retracing", {"retracing": traced(40)}),
    "a few buckets": (None, {"retracing": traced(10)}),
    "folds that train, validate and predict": (None, {"retracing": traced(30, 5, is_models=True)}),
    "a step for each of forty models": (None, {"retracing": traced(80, 40, is_reused=True)}),
    "traced only at first": (None, {"retracing": traced(40, share=Share(0.5, 0.0))}),
    "a function for each of twelve models": (None, {"retracing": traced(12, 12)}),
    "a function for each call": ("retracing", {"retracing": traced(60, 60)}),
    "a search over sixty models": (None, {"retracing": traced(60, 60, is_models=True)}),
    "eager": ("eager-mode", {"eager": 0.9, "eager_switch": "run_eagerly=True"}),
    "eager, with a busy GPU": (None, {"eager": 0.9, "eager_switch": "run_eagerly=True", "gpus": BUSY}),
    "no cuDNN": ("rnn-without-cudnn", {"slow_layers": (SlowLayer("lstm", "LSTM", ("use_bias=True",)),)}),
    "hot": ("gpu-throttled", {"gpus": sampled(slowed_by=("heat",), clock=0.5)}),
    "warm, and hardly slowed": (None, {"gpus": sampled(slowed_by=("heat",), clock=0.9)}),
    "idle, with a reason": (None, {"gpus": sampled(slowed_by=("heat",), clock=0.1, load=0)}),
    "at its usual power limit": (None, {"gpus": sampled(slowed_by=("cap",), clock=0.6)}),
    "at a very low one": ("gpu-throttled", {"gpus": sampled(slowed_by=("cap",), clock=0.2)}),
    "shared": ("gpu-shared", {"gpus": sampled(holders=holders(40, 55))}),
    "beside an idle notebook": (None, {"gpus": sampled(holders=holders(95, 0))}),
    "in a container, where our own id is not known": (None, {"gpus": sampled(holders=holders(95, 3, own=False))}),
    "shared in a container": ("gpu-shared", {"gpus": sampled(holders=holders(50, 45, own=False))}),
    "a leak": ("memory-grows", {"rounds": epochs(500, 900, 1000, 1100, 1200, 1300)}),
    "a cache that the first epoch fills": (None, {"rounds": epochs(500, 3000, 3001, 3002, 3003, 3004)}),
    "growth that ends": (None, {"rounds": epochs(500, 900, 1300, 1700, 1710, 1710)}),
    "one step up": (None, {"rounds": epochs(500, 500, 501, 502, 1500, 1501)}),
    "a little growth": (None, {"rounds": epochs(500, 510, 520, 530, 540, 550)}),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gets_a_card_only_if_there_is_something_to_do(name):
    cause, figures = RUNS[name]
    found = report(measured=RUN._replace(**figures))
    assert [one.id for one in found.problems] == ([cause] if cause else [])
    assert (found.verdict, found.faults) == ("degraded" if cause else "ok", ())


def test_slow_steps_on_an_idle_gpu_get_a_sentence_and_no_card():
    run = RUN._replace(wait=Wait(PIPELINE, Share(), idle_in_step=MOSTLY), gpus=IDLE)
    assert report(measured=run).verdict == "ok"
    assert "may be waiting for its `tf.data` pipeline" in runs.suspicion(run)
    assert runs.suspicion(RUN._replace(wait=Wait(PIPELINE, Share()), gpus=IDLE)) == ""


def test_a_dataset_with_eight_workers_is_not_told_to_take_four():
    (fix,) = report(measured=RUN._replace(wait=Wait(Source("dataset", "Tiles", workers=8), MOSTLY))).root.fixes
    assert fix.steps.startswith("Its 8 workers are too slow.")


def test_a_gpu_that_a_package_hid_gets_a_card_once_training_misses_it():
    hidden = Visible("TensorFlow", (), "set_visible_devices", Place(2))
    assert report(visible=hidden).root.quiet
    missed = report(visible=hidden, placed=RUN)
    assert missed.root.title == "TensorFlow runs on the CPU, because code that cell 2 ran hid the GPU"
    assert (missed.root.quiet, missed.verdict, missed.gpu_usable) == (False, "broken", False)
    assert report(visible=hidden._replace(is_in_notebook=True), placed=RUN).root.quiet
    assert report(visible=hidden._replace(framework="Another")).verdict == "ok"


def test_a_gpu_that_was_chosen_among_eight_is_no_fault():
    assert report(placed=RUN._replace(gpus=BUSY, gpus_offered=8)).root.id == "gpus-unused"
    chosen = report(placed=RUN._replace(gpus=BUSY, gpus_offered=8, scope=Place(3)))
    assert (chosen.verdict, chosen.gpus_in_use) == ("ok", 1)


def test_a_name_from_the_notebook_stays_text():
    layer = SlowLayer("<img src=x>", "GRU", ("use_bias=True",))
    assert "<img" not in html.finding(report(measured=RUN._replace(slow_layers=(layer,))).root)


def test_the_device_block_around_a_line_is_found():
    class tf:
        device = staticmethod(lambda _: open(os.devnull))  # noqa: SIM115

    def here():
        found = places.device_scope([Call(Role.USER, inspect.currentframe().f_back)], lambda _: None)
        return found and found[0]

    with tf.device("/cpu:0"):
        for _ in range(1):
            assert here() == "CPU:0"
        with tf.device("/job:localhost/device:GPU:1"):
            assert here() == "GPU:1"
        assert here() == "CPU:0"
    assert here() is None


def test_only_a_loop_that_trains_waits_for_its_generator():
    def batches():
        frame = inspect.currentframe()
        yield loops.feeding_generator([Call(Role.USER, frame.f_back), Call(Role.USER, frame)]) is frame

    model = SimpleNamespace(train_on_batch=lambda _: None)
    for is_input in batches():
        assert not is_input
    for is_input in batches():
        # a comment
        model.train_on_batch(is_input)
        assert is_input


@given(st.lists(st.tuples(st.floats(0.01, 30), st.booleans()), min_size=1, max_size=400))
def test_the_ledger_loses_no_time_as_it_merges_its_periods(looks):
    ledger = Ledger()
    for seconds, waits in looks:
        ledger.add(seconds, ["wait"] if waits else [])
    expected = sum(seconds for seconds, waits in looks if waits) / sum(seconds for seconds, _ in looks)
    assert ledger.share("wait").whole == pytest.approx(expected)


def test_a_long_run_keeps_few_periods_and_epochs():
    ledger, rounds = Ledger(), Rounds()
    for epoch in range(30_000):
        ledger.add(0.1, ["wait"] if epoch < 15_000 else [])
        rounds.note_epoch(epoch)
        rounds.note_memory(epoch, 0)
    assert ledger.share("wait") == (pytest.approx(0.5), 0)
    assert len(ledger._periods) <= 32
    assert len(rounds.all()) <= 128
    assert rounds.all()[-1].epoch > 29_000


def test_each_fold_in_a_loop_of_ones_own_starts_its_epochs_anew():
    rounds = Rounds()
    for fold in range(10):
        for epoch in range(3):
            rounds.note_epoch(epoch)
            rounds.note_memory(GIB + fold * 100 * MIB, 0)
    assert report(measured=RUN._replace(rounds=rounds.all())).verdict == "ok"


# As TensorFlow 2.10 and 2.21 print them: the first gives bytes where the second gives units.
ERROR = "OOM when allocating tensor with shape[256,64,224,224] and type float on /device:GPU:0 by allocator GPU_0_bfc"
LOG = """\
W0000 00:00:1.5 7 bfc_allocator.cc:502] Allocator (GPU_0_bfc) ran out of memory trying to allocate 3.06GiB (rounded to 3288334336)requested by op net/conv1/Conv2D
I0000 00:00:1.5 7 bfc_allocator.cc:1113] 1 Chunks of size 6442450944 totalling 6.00GiB
I0000 00:00:1.5 7 bfc_allocator.cc:1128] Stats:\x20
Limit:                         {}
InUse:                       {}
MaxInUse:                    7.50GiB
"""


@pytest.mark.parametrize("figures", [("8.00GiB", "6.00GiB"), (8 * GIB, 6 * GIB)])
def test_the_allocators_numbers_are_read(figures):
    found = allocations.read(ERROR, LOG.format(*figures))
    assert found[:7] == (3288334336, (256, 64, 224, 224), "float32", "net/conv1/Conv2D", False, 8 * GIB, 6 * GIB)
    assert allocations.title(found) == "The GPU ran out of memory: 3.1 GiB was needed, and 2.0 GiB was free"


def test_the_dump_of_an_earlier_failure_is_not_taken():
    found = allocations.read("Out of memory while trying to allocate 1048576 bytes.", LOG.format(1, 1))
    assert (found.asked, found.limit, found.dump) == (MIB, None, ())


def test_a_pasted_log_gets_its_numbers_and_no_error_that_it_lacks():
    found = tfnbcheck.explain(f"{LOG.format(1, 1)}ResourceExhaustedError: {ERROR}").root
    assert "3.1 GiB was needed" in found.title
    assert "[256, 64, 224, 224]" in found.detail
    assert "Dst tensor" not in found.detail


def test_a_smaller_batch_is_advised_only_for_a_tensor_that_grows_with_it():
    allocation = allocations.read(ERROR, LOG.format(8 * GIB, 6 * GIB))
    shortage = Shortage(allocation, (Holding("old", 2 * GIB, True),), 2 * GIB, 256, True, others_memory=7 * GIB)
    assert "from 256 to about 64" in allocations.steps(shortage)
    assert "`del old`" in allocations.steps(shortage)
    assert "Other processes hold 7.0 GiB" in allocations.holders(shortage)
    assert "batch size" not in allocations.steps(shortage._replace(batch=48))
    assert "batch size" not in allocations.steps(shortage._replace(batch=32, lasting=5 * GIB))
    assert "batch size" in allocations.steps(shortage._replace(batch=32))
    assert allocations.steps(Shortage(Allocation())) == ""


_PIECES = st.one_of(st.text("0123456789.,[] ", max_size=25), st.sampled_from([ERROR, *LOG.format("", "").split(" ")]))


@given(st.lists(_PIECES), st.lists(_PIECES), st.integers(0, 512))
def test_any_message_gives_words(error, log, batch):
    shortage = Shortage(allocations.read(" ".join(error), " ".join(log)), batch=batch)
    assert (allocations.batch_that_fits(shortage) or 0) <= batch / 2
    assert bool(allocations.title(shortage.allocation)) == bool(shortage.allocation.asked)
    assert "None" not in allocations.request(shortage.allocation) + allocations.steps(shortage)


# The files, as the kernel's documents of cgroups v1 and v2 have them.
CONTAINERS = {
    "v2, with the limit on a parent": {
        "proc/self/cgroup": "0::/pod/app\n",
        "sys/fs/cgroup/pod/memory.max": f"{512 * MIB}\n",
        "sys/fs/cgroup/pod/app/memory.max": "max\n",
        "sys/fs/cgroup/pod/app/memory.events": "oom 9\noom_kill 2\n",
        "sys/fs/cgroup/pod/app/cpu.max": "50000 100000\n",
    },
    "v1, mounted at the top": {
        "proc/self/cgroup": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{512 * MIB}\n",
        "sys/fs/cgroup/memory/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
    },
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_containers_limits_are_read(tmp_path, kind):
    assert host.footprint(str(tmp_path))[2:] == (False, None)
    for name, text in CONTAINERS[kind].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert host.footprint(str(tmp_path))[1:] == (512 * MIB, True, 2)
    assert host.cores(str(tmp_path)) == 1


@pytest.mark.parametrize(
    ("used", "kills", "cause"),
    [(3.9, 0, "host-memory-pressure"), (1.0, 1, "host-memory-pressure"), (1.0, 0, "kernel-crashed")],
)
def test_a_kill_is_put_down_to_ram_only_on_evidence(used, kills, cause):
    last = Footprint(int(used * GIB), 4 * GIB, True, 0)
    found = with_size(examine(1, b"", None), last, kills).cause
    assert found.id == cause
    assert f"used {used} GiB of the 4.0 GiB that its container" in found.detail
    assert "GiB" not in with_size(examine(1, b"Fatal Python error: Aborted\n", None), last, kills).cause.detail


def test_a_script_is_not_called_a_cell():
    run = RUN._replace(cell=0, gpus_offered=2, scope=Place(0, "train.py", 3))
    assert placement.scoped(run).title == "The script trained on the CPU, as train.py, line 3 asks"
    assert placement.unused(run).title.startswith("The script trained")
