"""Advice that is right where the user is, from facts as the probes would give them there."""

import re
from dataclasses import replace

import pytest
from samples import HARMLESS, NO_DEVICE, SKIPPING, absl, cuinit

import tfnbcheck
from tfnbcheck.diagnose.report import diagnose, read_log
from tfnbcheck.model.events import Snapshot
from tfnbcheck.model.facts import Defect, Facts, Install, Library, Package, Process, Stage
from tfnbcheck.model.machine import Driver, Gpu, System, Toolkit, Xla
from tfnbcheck.views import text

GPU = Gpu(0, "RTX 4090", (8, 9), 24 << 30, 1 << 30)
WORKING = Driver("575.57", "12.9", 0, 0, gpus=(GPU,), visible=(GPU,))
DRIVER = (Library("driver", "libcuda.so.1", path="/lib/libcuda.so.1"), Library("nvml", "libnvidia-ml.so.1", False))
NO_DRIVER = (Library("driver", "libcuda.so.1"), DRIVER[1])


def install(version="2.19.0", build="cuda", requires=()):
    return Install(
        "/v/tensorflow", Package("tensorflow", version, requires), build, "12.5", files={"cudart": "libcudart.so.12"}
    )


def packages(**versions):
    return {name.replace("_", "-"): Package(name.replace("_", "-"), version) for name, version in versions.items()}


def judge(*log, **facts):
    sightings = read_log([(None, "\n".join(log).encode())])
    return diagnose(Snapshot(sightings, Facts("TensorFlow", **{"install": install(), **facts})))


def test_driver_complaints_are_no_fault_without_a_card_and_an_alarm_with_one():
    log = (cuinit("UNKNOWN ERROR (303)"), *SKIPPING)
    laptop = judge(*log)
    assert (laptop.verdict, laptop.gpu_usable) == ("ok", False)
    for lines in (log, ()):
        desktop = judge(*lines, system=System(cards=1, family="ubuntu debian"), libraries=NO_DRIVER)
        assert [finding.id for finding in desktop.problems] == ["driver-missing"]
        assert desktop.problems[0].fixes[0].commands[0] == "sudo ubuntu-drivers install"


@pytest.mark.parametrize(
    "driver", [Driver(), replace(WORKING, init=999), replace(WORKING, init=803), replace(WORKING, cuda="11.4")]
)
def test_wsl_and_containers_are_never_told_to_install_a_linux_driver(driver):
    for place in ({"wsl": True}, {"container": "docker"}):
        report = judge(
            system=System(cards=1, family="ubuntu", **place),
            driver=driver,
            libraries=DRIVER if driver.version else NO_DRIVER,
        )
        fix, _without_root = report.problems[0].fixes
        assert not re.search(r"apt|dnf|pacman|ubuntu-drivers|package manager", " ".join([fix.steps, *fix.commands]))
        assert ("Windows" if "wsl" in place else "host") in fix.title + fix.steps


def test_wsls_driver_folder_is_used_when_it_is_off_the_path():
    spare = replace(NO_DRIVER[0], spare="/usr/lib/wsl/lib/libcuda.so.1")
    fix = judge(system=System(cards=1, wsl=True), libraries=(spare, DRIVER[1])).problems[0].automatic
    assert (fix.when, fix.export().preload) == ("now", [spare.spare])


def test_native_windows_from_2_11():
    report = judge(system=System("windows", cards=1), install=install("2.20.0", "cpu"))
    assert (report.problems[0].id, report.gpu_usable) == ("cpu-only-build", False)
    assert "Installing CUDA will not help" in report.problems[0].detail
    assert "WSL2" in report.problems[0].fixes[0].steps


def test_windows_without_the_visual_c_runtime():
    finding = judge(system=System("windows"), missing_runtime=("msvcp140_1.dll",)).problems[0]
    assert (finding.id, finding.blocks) == ("native-dll-load-failed", True)
    assert "msvcp140_1.dll" in finding.detail


@pytest.mark.parametrize(
    ("version", "metal", "verdict", "usable"),
    [
        ("2.18.0", "1.2.0", "ok", True),
        ("2.18.0", "1.1.0", "broken", False),
        ("2.20.0", "1.2.0", "broken", False),
        ("2.20.0", None, "ok", False),
    ],
)
def test_a_mac_shows_tensorflow_metal_and_never_hears_of_cuda(version, metal, verdict, usable):
    installed = packages(tensorflow_metal=metal) if metal else {}
    report = judge(system=System("macos", machine="arm64"), install=install(version, "cpu"), packages=installed)
    assert (report.verdict, report.gpu_usable) == (verdict, usable)
    assert "tensorflow-metal" in text.report(report)
    assert "CUDA" not in text.report(report)


def test_a_rocm_build_is_recognised_and_not_told_to_install_cuda():
    assert judge(install=install(build="rocm")).gpu_usable is None
    (finding,) = judge(*SKIPPING, install=install(build="rocm")).problems
    assert finding.id == "rocm-unavailable"
    assert "CUDA" not in finding.detail + finding.fixes[0].steps


def test_no_avx_is_foreseen_except_for_condas_builds_before_2_18():
    assert judge(system=System(avx=False)).problems[0].id == "cpu-no-avx"
    for version, verdict in (("2.17.0", "ok"), ("2.18.0", "broken")):
        conda = replace(install(), package=Package("tensorflow", version, installer="conda"))
        assert judge(system=System(avx=False), install=conda).verdict == verdict


def hidden(env, starting_env=None, stage=Stage.FRESH):
    process = Process(stage=stage, env=env, starting_env=env if starting_env is None else starting_env)
    driver = replace(WORKING, init=100, hidden=True, visible=())
    (finding,) = judge(NO_DEVICE, process=process, driver=driver, libraries=DRIVER).problems
    return finding


def test_a_deliberately_hidden_gpu_is_quiet_and_a_schedulers_set_is_never_widened():
    assert hidden({"CUDA_VISIBLE_DEVICES": "-1", "NVIDIA_VISIBLE_DEVICES": "all"}).quiet
    assert hidden({"CUDA_VISIBLE_DEVICES": "3"}).automatic.export().env == {"CUDA_VISIBLE_DEVICES": None}
    slurm = {"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": ""}
    assert hidden(slurm).automatic is None
    given = {**slurm, "CUDA_VISIBLE_DEVICES": "0"}
    assert hidden({**slurm, "CUDA_VISIBLE_DEVICES": "3"}, given).automatic.export().env == {"CUDA_VISIBLE_DEVICES": "0"}


def test_a_missing_cupti_is_quiet_until_the_profiler_is_used():
    facts = {"driver": WORKING, "libraries": (*DRIVER, Library("cupti", "libcupti.so.12", False))}
    assert judge(**facts).problems[0].quiet
    used = judge(absl("E", "cupti_tracer.cc:1", "CUPTI could not be loaded or symbol could not be found."), **facts)
    assert not used.problems[0].quiet
    assert used.verdict == "degraded"


def test_a_package_just_outside_the_pin_is_quiet_and_a_stale_plug_in_is_named():
    tf = install(requires=("numpy<2.2.0,>=1.26.0", "keras>=3.5.0"))
    (numpy,) = judge(install=tf, packages=packages(numpy="2.3.1", keras="3.9.0")).problems
    assert (numpy.id, numpy.severity, numpy.quiet) == ("numpy-incompatible", "degraded", True)
    assert judge(install=tf, packages=packages(keras="2.15.0")).verdict == "broken"
    text_ops = Package("tensorflow-text", "2.17.0", ("tensorflow (<2.18,>=2.17.0)",))
    (plugin,) = judge(packages={"tensorflow-text": text_ops}).problems
    assert plugin.automatic.export().install == ["tensorflow-text==2.19.*"]


def test_pytorchs_pin_on_cudnn_is_named():
    torch = Package("torch", "2.5.1", ("nvidia-cudnn-cu12==9.1.0.70",))
    cudnn = Library("cudnn", "libcudnn.so.9", path="/v/libcudnn.so.9", version="9.1.0", defect=Defect("wrong version"))
    report = judge(
        install=replace(install(), cudnn="9.3"),
        packages={"torch": torch},
        driver=WORKING,
        libraries=(*DRIVER, cudnn),
    )
    assert report.problems[0].title == "TensorFlow 2.19.0 needs cuDNN 9.3 or later, and gets 9.1.0"
    assert "PyTorch 2.5.1 pinned that version" in report.problems[0].detail
    assert report.gpu_usable is True


@pytest.mark.parametrize(
    ("version", "capability", "fault"),
    [
        ("13.0.88", (7, 0), "too new"),
        ("13.0.88", (7, 5), None),
        ("12.5.82", (12, 0), "too old"),
        ("12.9.86", (12, 0), None),
    ],
)
def test_ptxas_against_this_card(version, capability, fault):
    gpu = replace(GPU, capability=capability)
    xla = Xla("/c/libdevice.10.bc", Toolkit("/c", ptxas="/c/bin/ptxas", version=version))
    problems = judge(driver=replace(WORKING, cuda="13.0", visible=(gpu,)), libraries=DRIVER, xla=xla).problems
    assert [one.id for one in problems] == (["ptxas-too-old"] if fault else [])
    assert all(fault in one.detail for one in problems)


def test_an_old_display_card_beside_a_good_one_is_no_fault():
    old, tf = Gpu(1, "GT 710", (3, 5)), replace(install(), capabilities=((6, 0), (8, 9)))
    xla = Xla("/c/libdevice.10.bc", Toolkit("/c", ptxas="/c/bin/ptxas", version="12.5.82"))
    facts = {"install": tf, "libraries": DRIVER, "xla": xla}
    assert judge(driver=replace(WORKING, visible=(GPU, old)), **facts).verdict == "ok"
    assert judge(driver=replace(WORKING, visible=(old,)), **facts).problems[0].id == "gpu-arch-unsupported"
    ignored = absl("I", "gpu_device.cc:1", "Ignoring visible gpu device (device: 1) with Cuda compute capability 3.0.")
    assert tfnbcheck.explain(f"{ignored}\n{HARMLESS['gpu-created']}").verdict == "ok"


def test_a_driver_that_answers_is_not_called_missing_for_want_of_its_proc_folder():
    line = absl(
        "I",
        "cuda_diagnostics.cc:156",
        "kernel driver does not appear to be running on this host (h): /proc/driver/nvidia/version does not exist",
    )
    report = judge(NO_DEVICE, line, driver=replace(WORKING, init=100, visible=()), libraries=DRIVER)
    assert [finding.id for finding in report.problems] == ["no-device"]
    assert tfnbcheck.explain(f"{NO_DEVICE}\n{line}").problems[0].id == "driver-missing"
