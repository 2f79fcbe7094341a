"""The choice of a stack. What is expected comes from the wheels' names and files, and from NVIDIA's support tables."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
from environments import clean_env, need_linux, tensorflow
from hypothesis import given
from hypothesis import strategies as st
from machines import CARDS, DRIVERS, SYSTEMS, machine
from packaging.requirements import Requirement

from tfnbcheck.diagnose.report import diagnose
from tfnbcheck.model.events import Snapshot
from tfnbcheck.model.facts import Install, Library, Package, Process
from tfnbcheck.model.machine import System
from tfnbcheck.probes import system
from tfnbcheck.rules.recommendation import framework_requirements, newest_for, recommend, working_release
from tfnbcheck.rules.stack import loses_the_gpu
from tfnbcheck.views import text

CUDA_2_22, CUDA_2_20, CUDA_2_16 = (f"tensorflow[and-cuda]=={version}" for version in ("2.22.1", "2.20.0", "2.16.2"))
# For each version: the minor Pythons in its wheels' names, its CUDA, and the first target in its cuda_config.h.
WHEELS = {
    "2.22.1": (range(10, 15), 12, (6, 0)),
    "2.20.0": (range(9, 14), 12, (6, 0)),
    "2.19.1": (range(9, 13), 12, (6, 0)),
    "2.16.2": (range(9, 13), 12, (5, 0)),
    "2.14.1": (range(9, 12), 11, (3, 5)),
    "2.13.0": (range(8, 12), 11, (3, 5)),
    "2.10.1": (range(7, 11), 11, (3, 5)),
}


def allows(found, name, version):
    return all(one.specifier.contains(version) for one in map(Requirement, found.requirements) if one.name == name)


def with_tensorflow(facts, version, name="tensorflow", build="cuda", installer="pip", **versions):
    versions = {**facts.versions, name: version, **{key.replace("_", "-"): one for key, one in versions.items()}}
    packages = {key: Package(key, one, installer=installer) for key, one in versions.items()}
    return replace(
        facts, install=Install("/env/tensorflow", packages[name], build), packages=packages, versions=versions
    )


def first_problem(facts):
    return diagnose(Snapshot((), facts)).problems[0]


@pytest.mark.parametrize(
    ("card", "driver", "python", "expected", "words"),
    [
        ("GTX 680", "470.256.02", "3.12", ("3.12", "tensorflow-cpu==2.22.1"), "ignores cards below 3.5"),
        ("Tesla K80", "470.256.02", "3.11", ("3.11", "tensorflow==2.14.1"), "compute capability 3.7"),
        ("Tesla K80", "470.256.02", "3.12", ("3.11", "tensorflow==2.14.1"), "needs Python 3.9 to 3.11"),
        ("Tesla K80", "418.87", "3.10", ("3.10", "tensorflow==2.14.1"), "Update it to 450 or later"),
        ("GTX 970", "470.256.02", "3.10", ("3.10", "tensorflow==2.14.1"), "supports CUDA 11"),
        ("GTX 970", "580.65.06", "3.13", ("3.12", CUDA_2_16), "Keras stays at 3.10.0"),
        ("Tesla P100", "525.60.13", "3.12", ("3.12", CUDA_2_22), "cuDNN must be older than 9.11"),
        ("RTX 3090", "470.256.02", "3.11", ("3.11", "tensorflow==2.14.1"), "2.22.1 needs driver 525"),
        ("RTX 4090", "520.61.05", "3.11", ("3.11", "tensorflow==2.14.1"), "supports CUDA 11"),
        ("RTX 3090", "418.87", "3.12", ("3.12", CUDA_2_22), "Update it to 525 or later"),
        ("RTX 4090", "580.65.06", "3.14", ("3.14", CUDA_2_22), "NumPy must be older than 2.6"),
        ("RTX 4090", "575.57.08", "3.15", ("3.12", CUDA_2_22), "this is Python 3.15"),
        ("H100", "575.57.08", "3.9", ("3.9", CUDA_2_20), "2.22.1 needs Python 3.10 to 3.14"),
        ("Tesla T4", "575.57.08", "3.8", ("3.12", CUDA_2_22), "this is Python 3.8"),
        ("RTX 5090", "575.57.08", "3.9", ("3.12", CUDA_2_22), "2.21 or later"),
    ],
)
def test_linux_with_a_card(card, driver, python, expected, words):
    found = recommend(machine("linux", python, card, driver=driver))
    assert (found.python, found.requirements[0]) == expected
    assert words in " ".join(found.why)
    assert found.needs_own_environment == (found.python != python) == ("--create" in found.command)


@pytest.mark.parametrize(
    ("system", "python", "cards", "expected", "words"),
    [
        ("linux", "3.13", [], ("3.13", "tensorflow==2.22.1"), "No NVIDIA card"),
        ("linux", "3.8", [], ("3.8", "tensorflow==2.13.0"), "2.22.1 needs Python 3.10"),
        ("wsl", "3.12", ["RTX 4090"], ("3.12", CUDA_2_22), "Never install one inside WSL"),
        ("centos 7", "3.11", ["Tesla V100"], ("3.11", CUDA_2_20), "glibc 2.17, and TensorFlow 2.22.1 needs 2.27"),
        ("centos 7", "3.11", ["RTX 5090"], ("3.11", "tensorflow-cpu==2.20.0"), "Use a container"),
        ("arm linux", "3.12", ["H100"], ("3.12", "tensorflow==2.22.1"), "NVIDIA's own build"),
        ("windows", "3.13", [], ("3.13", "tensorflow==2.22.1"), "No NVIDIA card"),
        ("windows", "3.12", ["RTX 3090"], ("3.10", "tensorflow==2.10.1"), "CUDA 11.2 and cuDNN 8.1"),
        ("windows", "3.12", ["RTX 5090"], ("3.12", "tensorflow==2.22.1"), "wsl --install"),
        ("mac", "3.12", [], ("3.12", "tensorflow==2.19.1"), "tensorflow-metal 1.2.0 lets"),
        ("mac", "3.13", [], ("3.13", "tensorflow==2.22.1"), "GPU needs TensorFlow 2.19.1"),
        ("intel mac", "3.13", [], ("3.12", "tensorflow==2.16.2"), "Intel processor"),
    ],
)
def test_other_systems(system, python, cards, expected, words):
    found = recommend(machine(system, python, *cards))
    assert (found.python, found.requirements[0]) == expected
    assert words in " ".join(found.why)


@pytest.mark.parametrize(
    ("system", "words"),
    [
        ("no avx", "conda-forge"),
        ("centos 6", "glibc 2.17 or later, and this system has 2.12"),
        ("alpine", "need the C library glibc"),
        ("macos 11", "macOS 12.0 or later"),
        ("power", "ppc64le"),
        ("arm windows", "no wheel"),
    ],
)
def test_where_no_wheel_runs_nothing_is_installed(system, words):
    facts = machine(system)
    assert recommend(facts).requirements == ()
    missing = first_problem(facts)
    assert (missing.id, missing.automatic) == ("tensorflow-missing", None)
    assert words in missing.fixes[0].steps


@given(
    st.sampled_from(sorted(SYSTEMS)),
    st.integers(8, 16),
    st.lists(st.sampled_from(sorted(CARDS)), max_size=3),
    st.sampled_from(sorted(DRIVERS)),
)
def test_no_answer_falls_into_a_known_trap(system, minor, cards, driver):
    facts = machine(system, f"3.{minor}", *cards, driver=driver)
    found = recommend(facts)
    assert found.why
    assert all(sentence.endswith(".") for sentence in found.why)
    assert "None" not in text.recommendation(found, facts, shell=True)
    if not found.requirements:
        return
    version = found.requirements[0].partition("==")[2]
    pythons, cuda, oldest_card = WHEELS[version]  # so never 2.21.0 or 2.16.1
    assert int(found.python[2:]) in pythons
    assert version not in ("2.20.0", "2.22.1") or not allows(found, "numpy", "2.6.0")
    assert version != "2.10.1" or not allows(found, "numpy", "2.0.0")
    assert version != "2.16.2" or not allows(found, "keras", "3.16.0")
    if found.uses_gpu and "mac" not in system:
        capabilities = [CARDS[card] for card in cards]
        assert max(capabilities) >= oldest_card
        assert max(capabilities) < (10, 0) or version == "2.22.1"
        assert float(DRIVERS[driver]) >= cuda or "Update it to" in " ".join(found.why)
        if version in ("2.20.0", "2.22.1") and any(oldest_card <= card < (7, 5) for card in capabilities):
            assert allows(found, "nvidia-cudnn-cu12", "9.10.2.21")
            assert not allows(found, "nvidia-cudnn-cu12", "9.11.0.98")


def test_the_newest_card_decides_and_an_older_one_is_kept_if_it_can_be():
    with_display = recommend(machine("linux", "3.12", "GT 710", "RTX 3090"))
    assert allows(with_display, "nvidia-cudnn-cu12", "9.29.0.40")
    assert "Your GT 710 is too old for TensorFlow 2.22.1. Hide it with `CUDA_VISIBLE_DEVICES`." in with_display.why
    assert not allows(recommend(machine("linux", "3.12", "RTX 3090", "GTX 1080")), "nvidia-cudnn-cu12", "9.11.0.98")


def test_a_card_without_a_driver_gets_the_stack_that_suits_most_cards():
    found = recommend(replace(machine(), system=System(cards=1)))
    assert found.requirements[:2] == (CUDA_2_22, "nvidia-cudnn-cu12<9.11")
    assert "no driver is working" in found.why[0]


def test_cuda_compat_lets_an_old_driver_run_the_newest():
    facts = machine("linux", "3.12", "Tesla T4", driver="470.256.02")
    assert recommend(replace(facts, driver=replace(facts.driver, cuda="12.2"))).requirements[0] == CUDA_2_22
    assert recommend(replace(facts, driver=replace(facts.driver, cuda=""))).requirements[0] == "tensorflow==2.14.1"


def test_a_python_of_an_unusual_build_needs_another():
    found = recommend(machine(process=Process(python="3.13.1", is_usual_build=False)))
    assert (found.python, found.needs_own_environment) == ("3.12", True)
    assert "32-bit" in " ".join(found.why)


@pytest.mark.parametrize(
    ("installed", "words"),
    [
        ({"name": "tensorflow-cpu"}, "has tensorflow-cpu"),
        ({"installer": "conda"}, "conda installed"),
        ({"nvidia_cudnn_cu13": "9.20.0"}, "has nvidia-cudnn-cu13"),
    ],
)
def test_it_is_not_installed_over_files_that_another_package_owns(installed, words):
    facts = machine("linux", "3.12", "RTX 3090")
    assert recommend(with_tensorflow(facts, "2.19.0")).command.startswith("%pip install")
    found = recommend(with_tensorflow(facts, "2.19.0", **installed))
    assert found.command == "%tfcheck recommend --create tf-2.22"
    assert words in found.why[-1]


def test_an_amd_card_is_not_told_to_take_the_cpu_build():
    assert recommend(with_tensorflow(machine(), "2.19.0", "tensorflow-rocm", "rocm")).requirements == ()


def test_advice_that_has_been_followed_is_not_given_again():
    facts = with_tensorflow(machine("linux", "3.12", "GTX 970"), "2.16.2", keras="3.10.0")
    assert recommend(facts).is_installed
    assert working_release(facts) is None
    assert "install" not in text.recommendation(recommend(facts), facts)
    assert not recommend(replace(facts, libraries=(Library("cudnn", "libcudnn.so.8"),))).is_installed
    assert not recommend(with_tensorflow(facts, "2.16.2", keras="3.16.0")).is_installed


def test_the_command_names_this_python_in_a_terminal():
    facts = machine(process=Process("/my env/bin/python", python="3.12.1"))
    for versions, installer in (({"pip": "25"}, ["pip"]), ({}, ["uv", "pip"])):
        facts = replace(facts, versions=versions)
        found = recommend(facts)
        (line,) = (one for one in text.recommendation(found, facts, shell=True).splitlines() if "--only" in one)
        start = ["/my env/bin/python", "-m", *installer, "install", "--only-binary", ":all:"]
        assert shlex.split(line) == [*start, *found.requirements]


def test_a_missing_tensorflow_is_offered_the_recommendation():
    fix = first_problem(machine("linux", "3.12", "GTX 1080")).automatic
    assert fix.export().install == [CUDA_2_22, "nvidia-cudnn-cu12<9.11", "keras<3.17", "numpy<2.6"]
    too_new = first_problem(machine("linux", "3.15"))
    assert too_new.automatic is None
    assert "TensorFlow 2.22.1 and Python 3.12" in text.finding(too_new)
    assert "\n      tfnbcheck recommend --create tf-2.22" in text.finding(too_new, shell=True)


def test_other_cards_get_a_sentence_and_a_fix_that_name_the_release():
    facts = with_tensorflow(machine("linux", "3.11", "Tesla K80", driver="470.256.02"), "2.19.0")
    sentence, fix = working_release(facts)
    assert sentence == "TensorFlow 2.14.1 can use your Tesla K80 with driver 470.256.02."
    assert (fix.when, fix.title) == ("manual", "Install TensorFlow 2.14.1")
    pascal = with_tensorflow(machine("linux", "3.11", "GTX 1080"), "2.22.1", nvidia_cudnn_cu12="9.29.0.40")
    assert working_release(pascal).sentence.startswith("TensorFlow 2.22.1 with cuDNN 9.10 can use your GTX 1080")
    assert working_release(with_tensorflow(machine("linux", "3.11", "RTX 5090"), "2.22.1")) is None
    assert working_release(machine("linux", "3.11", "GTX 680")) is None
    assert working_release(machine("linux", "3.11", "RTX 3090", driver="418.87")) is None
    names = [newest_for((3, 7)), newest_for((5, 2)), newest_for((12, 0)), newest_for((8, 6), cuda=11)]
    assert names == [f"TensorFlow {version}" for version in ("2.14.1", "2.16.2", "2.22.1", "2.14.1")]


def test_a_metal_plugin_that_does_not_fit_is_given_the_pair_that_does():
    found = first_problem(with_tensorflow(machine("mac"), "2.20.0", build="cpu", tensorflow_metal="1.2.0"))
    assert '"tensorflow==2.19.1" "tensorflow-metal==1.2.0"' in found.manual[0].commands[0]


def test_a_cpu_build_is_not_blamed_for_a_card_that_no_release_can_use():
    def report(card):
        facts = machine("linux", "3.12", card, driver="470.256.02")
        return diagnose(Snapshot((), with_tensorflow(facts, "2.22.1", "tensorflow-cpu", "cpu")))

    assert report("GTX 680").verdict == "ok"
    assert report("Tesla K80").problems[0].fixes[0].commands == ("%tfcheck recommend --create tf-2.14",)


def test_glibc_is_read_as_the_system_gives_it():
    need_linux()
    stated = subprocess.run(["getconf", "GNU_LIBC_VERSION"], capture_output=True, text=True).stdout.split()[1]
    assert ".".join(map(str, system.read().base_version)) == stated


def test_asking_opens_no_connection_and_starts_no_installer(driver, tmp_path):
    script = """if True:
        import sys
        from tfnbcheck.cli import main
        def watch(event, arguments):
            if event.startswith("socket.") or (event == "os.posix_spawn" and arguments[0] != sys.executable):
                print(event, arguments, file=sys.stderr)
        sys.addaudithook(watch)
        sys.exit(main(["recommend", "--json"]))
    """
    env = clean_env(
        tmp_path,
        LD_LIBRARY_PATH=driver,
        STANDIN_CC=3.7,
        STANDIN_DRIVER_VERSION="470.256.02",
        STANDIN_CUDA_VERSION=11040,
    )
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "nvidia-cudnn-cu11==8.7.0.84" in json.loads(done.stdout)["requirements"]


def test_the_magic_gives_the_command_for_a_notebook(start, driver):
    kernel = start(LD_LIBRARY_PATH=driver, STANDIN_CC=6.1)
    kernel.load()
    assert "nvidia-cudnn-cu12<9.11" in json.loads(kernel.run("%tfcheck recommend --json").stdout)["requirements"]
    assert "compute capability 6.1" in kernel.run("%tfcheck recommend").stdout
    assert "cannot be a kernel's name" in kernel.run("%tfcheck recommend --create ../x").error


@pytest.mark.matrix
def test_a_real_2_22_is_what_a_recent_card_is_recommended_and_it_checks_green(driver, tmp_path):
    def ask(command, capability):
        env = clean_env(tmp_path, LD_LIBRARY_PATH=driver, STANDIN_CC=capability)
        done = subprocess.run([tensorflow("2.22"), "-m", "tfnbcheck", command, "--json"], env=env, capture_output=True)
        return json.loads(done.stdout)

    assert (ask("recommend", 8.6)["installed"], ask("check", 8.6)["verdict"]) == (True, "ok")
    assert not ask("recommend", 6.1)["installed"]


@pytest.mark.parametrize(
    ("card", "installed", "kept", "lost"),
    [
        ("RTX 5090", "2.22.1", [(2, 21)], [(2, 20), (2, 15)]),
        ("H100", "2.19.0", [(2, 15), (2, 22)], [(2, 14)]),
        ("GTX 970", "2.16.1", [(2, 15), (2, 14)], [(2, 19), (2, 22)]),
        ("RTX 5090", "2.19.0", [(2, 15), (2, 22)], []),  # there is nothing to lose
    ],
)
def test_a_cure_never_moves_to_a_release_that_has_no_code_for_the_card(card, installed, kept, lost):
    facts = with_tensorflow(machine("linux", "3.12", card), installed)
    assert [series for series in (*kept, *lost) if loses_the_gpu(series, facts)] == lost


def test_a_cure_that_moves_tensorflow_keeps_a_cudnn_that_runs_on_the_card():
    for card, more in (("GTX 1080", ["nvidia-cudnn-cu12<9.11"]), ("RTX 3090", [])):
        facts = with_tensorflow(machine("linux", "3.12", card), "2.19.0", nvidia_cudnn_cu12="9.3.0.75")
        assert framework_requirements("tensorflow", "2.22.1", facts) == [CUDA_2_22, *more]


@pytest.mark.parametrize("keeper", ["pixi", "poetry", "system", "read-only"])
def test_an_environment_that_is_not_ours_to_change_gets_a_kernel_of_its_own(keeper):
    facts = machine("linux", "3.12", "RTX 3090")
    assert recommend(facts).command.startswith("%pip install")
    assert "--create" in recommend(replace(facts, process=replace(facts.process, keeper=keeper))).command
