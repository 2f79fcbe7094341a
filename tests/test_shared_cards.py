"""Cards that are full, exclusive or in MIG mode, a slow driver, and a ptxas that is too new for it."""

import json
import re
import subprocess
from dataclasses import replace

import pytest
from environments import clean_env, tensorflow
from faults import arrange, program, run
from hypothesis import given
from hypothesis import strategies as st
from samples import cuinit
from test_platforms import DRIVER, GPU, WORKING, install, judge

import tfnbcheck
from tfnbcheck.fixes import verify
from tfnbcheck.model.facts import Process, Stage
from tfnbcheck.model.findings import Step
from tfnbcheck.model.machine import Ending, Holder, System, Toolkit, Xla
from tfnbcheck.probes import cards

OTHER = 4194000  # a process id that is not ours
FOUR = {"STANDIN_GPU_COUNT": 4, "STANDIN_MEMORY_USED_MIB": "4000,2000,1500,100"}  # of 4096
TAKEN = {"STANDIN_COMPUTE_MODE": 3, "STANDIN_PROCESSES": f"{OTHER}:500@0"}
CHECK = "import json, tfnbcheck\nreport = tfnbcheck.check()\nprint(json.dumps(report.to_dict()))\n"


@pytest.fixture
def python(tmp_path):
    """Runs real TensorFlow's Python on a stand-in machine that is healthy but for these variables."""

    def python(*arguments, **variables):
        env = clean_env(tmp_path, **{**arrange(tmp_path / "lib", "2.21"), **variables})
        return subprocess.run([tensorflow("2.21"), *arguments], env=env, cwd=tmp_path, capture_output=True, text=True)

    return python


@pytest.fixture
def check(python):
    def check(before="", **variables):
        report = json.loads(python("-c", before + CHECK, **variables).stdout)
        assert report["faults"] == []
        return report

    return check


def chosen(report):
    (finding,) = report["findings"]
    return finding["fixes"][0]["title"], finding["fixes"][0]["env"]["CUDA_VISIBLE_DEVICES"]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ("Use GPU 3", "3")),
        ({"STANDIN_REVERSED": 1}, ("Use GPU 3", "0")),
        ({"CUDA_VISIBLE_DEVICES": "2, 0", "SLURM_JOB_ID": 7}, ("Use GPU 2", "2")),
        ({"CUDA_VISIBLE_DEVICES": "GPU-57a4d100,GPU-57a4d101"}, ("Use GPU 1", "GPU-57a4d101")),
        ({"STANDIN_COMPUTE_MODE": "0,0,0,2", "STANDIN_MEMORY_USED_MIB": "100,2000,1500,100"}, ("Use GPU 0", "0")),
    ],
)
def test_the_freest_of_the_visible_cards_is_offered(check, variables, expected):
    report = check(**{**FOUR, **variables})
    assert (report["verdict"], chosen(report)) == ("degraded", expected)


def test_the_headline_promises_no_more_than_a_listing_while_a_card_is_full(python):
    assert "can see your 4 GPUs" in python("-m", "tfnbcheck", "check", **FOUR).stdout


def test_a_full_card_that_is_not_visible_is_no_fault_and_no_other_is_offered_for_it(check):
    assert check(**FOUR, CUDA_VISIBLE_DEVICES="1,3")["verdict"] == "ok"
    (finding,) = check(**FOUR, CUDA_VISIBLE_DEVICES=0)["findings"]
    assert finding["title"] == "Your Stand-in GPU has only 96 MiB free"
    assert not any("CUDA_VISIBLE_DEVICES" in fix.get("env", {}) for fix in finding["fixes"])


@pytest.mark.parametrize(
    ("variables", "cause"),
    [  # the card that refuses is not the first
        ({**FOUR, "STANDIN_REVERSED": 1}, "gpu-memory-at-init"),
        pytest.param(
            {**TAKEN, "STANDIN_GPU_COUNT": 2, "STANDIN_REVERSED": 1}, "driver-init-failed", marks=pytest.mark.matrix
        ),
    ],
)
def test_one_card_stops_real_tensorflow_on_all_and_the_fix_gets_it_another(start, tmp_path, variables, cause):
    kernel = start(tensorflow("2.21"), **{**arrange(tmp_path / "lib", "2.21"), **variables})
    run(kernel, "import tfnbcheck\nfrom symptoms import *\nreach('imported')")
    failed = kernel.run("in_fork(lambda: reach('running'))").value
    assert "Traceback" in failed
    assert tfnbcheck.explain(failed).root.id == cause, failed
    assert "only if you ask" in run(kernel, "%load_ext tfnbcheck\n%tfcheck fix").shown
    assert "Fixed: Use GPU" in run(kernel, f"%tfcheck fix {cause}").shown
    assert kernel.run("import tensorflow as tf\n(tf.constant(1.0) + 1).device").value.endswith("GPU:0")


@pytest.mark.parametrize(
    ("variables", "verdict"),
    [
        (TAKEN, "broken"),
        ({"STANDIN_COMPUTE_MODE": 2}, "broken"),
        ({"STANDIN_COMPUTE_MODE": 3}, "ok"),
        ({**TAKEN, "STANDIN_COMPUTE_MODE": 0}, "ok"),
        ({**TAKEN, "STANDIN_MPS": 1}, "ok"),
        ({**TAKEN, "STANDIN_PROCESS_NAME": "/usr/bin/nvidia-cuda-mps-server"}, "ok"),
    ],
)
def test_a_compute_mode_is_a_fault_only_where_it_keeps_this_process_out(check, variables, verdict):
    report = check(**variables)
    assert (report["verdict"], report["gpu_usable"]) == (verdict, True)
    assert "nvidia_uvm" not in json.dumps(report)


def test_a_card_that_this_process_may_hold_is_not_blamed_on_others(check):
    own = "import os\nos.environ['STANDIN_PROCESSES'] = f'{os.getpid()}:3900'\n"
    assert check(own, STANDIN_COMPUTE_MODE=3, STANDIN_MEMORY_USED_MIB=4000)["verdict"] == "ok"
    gpu = replace(GPU, mode="exclusive", holders=(Holder(OTHER, locks=True),))
    facts = {"driver": replace(WORKING, visible=(gpu,)), "libraries": DRIVER, "process": Process(driver_touched=True)}
    assert judge(**facts).verdict == "broken"
    assert judge(**facts, system=System(container="docker")).verdict == "ok"  # NVML gives the host's id for ours


def test_after_the_failure_an_exclusive_card_is_still_named_as_the_reason():
    gpu = replace(GPU, mode="exclusive", holders=(Holder(OTHER, locks=True),))
    driver, process = replace(WORKING, visible=(gpu,)), Process(stage=Stage.LISTED, listed=1)
    line = "InternalError: cudaSetDevice() on GPU:0 failed. Status: CUDA-capable device(s) is/are busy or unavailable"
    (finding,) = judge(line, driver=driver, libraries=DRIVER, process=process).problems
    assert finding.title == "Another process has reserved your RTX 4090"
    assert [fix.id for fix in finding.fixes] == ["await-gpu"]


def test_mig(check, python):
    (finding,) = check(STANDIN_MIG=0)["findings"]
    assert (finding["id"], "MIG mode" in finding["detail"]) == ("no-device", True)
    assert re.match(r"✔.*2 MIG instances", python("-m", "tfnbcheck", "check", STANDIN_MIG=2).stdout, re.S)
    # Only the instance has figures that any user may read.
    assert "only 96 MiB" in check(STANDIN_MIG=2, STANDIN_MEMORY_USED_MIB=4000)["findings"][0]["title"]
    assert "`MIG-`" in check(STANDIN_MIG=2, CUDA_VISIBLE_DEVICES=1)["findings"][0]["detail"]


@pytest.mark.parametrize(("driver", "used"), [("575.57.08", "1.0"), ("470.256.02", "1.5")])
def test_reserved_memory_is_not_free_and_is_shown_as_used_only_where_nvidia_smi_does(python, check, driver, used):
    machine = {"STANDIN_MEMORY_RESERVED_MIB": 512, "STANDIN_DRIVER_VERSION": driver}
    assert f"{used} of 4.0 GiB" in python("-m", "tfnbcheck", "check", **machine, STANDIN_MEMORY_USED_MIB=1024).stdout
    assert "only 84 MiB free" in check(**machine, STANDIN_MEMORY_USED_MIB=3500)["findings"][0]["title"]


@given(st.permutations(range(4)), st.integers(1, 4), st.booleans(), st.text("0123, -x", max_size=8))
def test_each_device_gets_its_own_cards_figures(order, count, has_uuids, junk):
    nvml = [{"index": n, "name": "A100", "uuid": f"{n}", "memory_used": n} for n in range(4)]
    cuda = [
        {"index": position, "name": "A100", "uuid": f"{n}" if has_uuids else "", "mps": False}
        for position, n in enumerate(order[:count])
    ]
    variable = junk if has_uuids else ", ".join(map(str, order[:count]))
    assert [gpu.memory_used for gpu in cards.visible(cuda, nvml, variable)] == order[:count]
    assert len(cards.visible(cuda, nvml, junk)) == count


def test_a_slow_driver_is_neither_broken_nor_cleared(python):
    script = "import sys, tfnbcheck.cli, tfnbcheck.probes.queries as it\nit.TIME_LIMIT = 3\nsys.exit(tfnbcheck.cli.main(['check']))"
    done = python("-c", script, STANDIN_CUINIT_SECONDS=600)
    assert done.stdout.startswith("▲ The driver is slow to answer, so it is not known yet"), done.stdout
    assert (re.findall(r"\[([\w-]+)\]", done.stdout), done.returncode) == (["driver-slow"], 0)


def test_slowness_ends_with_a_listing_and_hides_no_fault_that_cuda_has_named():
    slow = replace(WORKING, init=None, visible=(), failure=Ending(20))
    assert judge(driver=slow, libraries=DRIVER, process=Process(stage=Stage.LISTED, listed=1)).verdict == "ok"
    assert judge(driver=replace(slow, init=803), libraries=DRIVER).root.id == "driver-version-mismatch"
    assert judge(cuinit("UNKNOWN ERROR (999)"), driver=slow, libraries=DRIVER).root.id == "driver-init-failed"
    assert judge(driver=replace(slow, failure=Ending(status=-11)), libraries=DRIVER).verdict == "broken"


@pytest.mark.parametrize(("cuda", "verdict"), [(12090, "degraded"), (13000, "ok")])
def test_cuda_13s_ptxas_needs_driver_580_and_the_wheels_takes_its_place(python, check, tmp_path, cuda, verdict):
    program(tmp_path / "bin" / "ptxas", "#!/bin/sh\necho 'Cuda compilation tools, release 13.0, V13.0.88'")
    machine = {"PATH": f"{tmp_path}/bin:/usr/bin", "STANDIN_CC": "8.0", "STANDIN_CUDA_VERSION": cuda}
    assert check(**machine)["verdict"] == verdict
    if verdict == "degraded":
        script = "import tfnbcheck\ntfnbcheck.fix()\nreport = tfnbcheck.check()\nprint(report.verdict, report.facts.xla.ptxas.ptxas)"
        assert re.search(r"ok .*/nvidia/cuda_nvcc/bin/ptxas\n$", python("-c", script, **machine).stdout)


def test_a_driver_that_is_too_old_for_the_build_is_not_also_blamed_on_ptxas():
    xla = Xla("/c/libdevice.10.bc", Toolkit("/c", ptxas="/c/bin/ptxas", version="12.5.82"))
    report = judge(install=install(), driver=replace(WORKING, cuda="11.4"), libraries=DRIVER, xla=xla)
    assert [finding.id for finding in report.problems] == ["driver-too-old"]


def verify_while_holding(python, **variables):
    """The stand-in's figures do not follow allocations, so they are set as NVML would give them."""
    script = (
        "import os, sys, tfnbcheck.cli\nos.environ['STANDIN_PROCESSES'] = f'{os.getpid()}:3000@0'\n"
        "sys.exit(tfnbcheck.cli.main(['verify']))"
    )
    return python("-c", script, **variables)


@pytest.mark.parametrize(
    "variables",
    [
        {"STANDIN_MEMORY_USED_MIB": 3900},
        {"STANDIN_COMPUTE_MODE": 3},
        pytest.param({"STANDIN_MEMORY_USED_MIB": 3300, "STANDIN_CONTEXT_MIB": 900}, marks=pytest.mark.matrix),
    ],
)
def test_verify_does_not_blame_the_machine_for_what_this_process_holds(python, variables):
    done = verify_while_holding(python, **variables)
    assert "The checks cannot run while this process is using the GPU" in done.stdout, done.stdout
    assert (done.stdout.count("– not run"), "✖" in done.stdout, done.returncode) == (4, False, 0)
    assert "not yet been seen to work" in python("-m", "tfnbcheck", "changes").stdout


@pytest.mark.matrix
def test_verify_takes_another_card_if_one_is_free(python):
    done = verify_while_holding(python, **FOUR)
    assert re.search(r"xla +✖ wrong result", done.stdout), done.stdout  # which is all that the stand-in can compute


def test_a_wrong_result_or_another_cause_is_not_excused_by_a_lack_of_memory():
    no_memory = tfnbcheck.explain("failed to create cublas handle: CUBLAS_STATUS_ALLOC_FAILED")
    failed = Step("matmul", "failed")
    assert verify._ran_out_of_memory(no_memory, (failed,))
    assert not verify._ran_out_of_memory(no_memory, (failed, Step("xla", "wrong")))
    assert not verify._ran_out_of_memory(tfnbcheck.explain("libdevice not found at ./libdevice.10.bc"), (failed,))
