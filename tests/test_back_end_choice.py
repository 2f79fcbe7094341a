"""Which back end is followed, and what is foreseen for it, from packages that are made up of a few files."""

import json
import sys
import types
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from machines import machine
from wheels import distribution

from tfnbcheck.diagnose.report import diagnose
from tfnbcheck.frameworks import choice
from tfnbcheck.frameworks.jax import settings
from tfnbcheck.frameworks.keras import back_end
from tfnbcheck.model.code import Code, Target
from tfnbcheck.model.events import Snapshot
from tfnbcheck.model.facts import Install, Package, Process
from tfnbcheck.probes.packages import Installed
from tfnbcheck.views import summary
from tfnbcheck.views.chain import chain

CONFIG = "keras.src.backend.config"
KERAS_3 = {
    "keras/__init__.py": "",
    "keras/src/backend/config.py": "",
    **{f"keras/src/backend/{name}/__init__.py": "" for name in ("tensorflow", "jax", "torch", "numpy")},
}
# As the wheels of JAX 0.10.2 and PyTorch 2.14.1 have them.
JAX_EXTRAS = [f'jax-cuda{major}-plugin[with-cuda]<=0.10.2,>=0.10.2; extra == "cuda{major}"' for major in (12, 13)]
CLIENT = """os.getenv('XLA_CLIENT_MEM_FRACTION'), os.getenv('XLA_PYTHON_CLIENT_MEM_FRACTION')
if allocator not in ('default', 'platform', 'bfc', 'cuda_async', 'vmm'):"""
TORCH_VERSION = "__version__ = '2.14.1'\ncuda: Optional[str] = {!r}\nhip: Optional[str] = {!r}\n"


class Site:
    """This process sees only these packages, beside the standard library and what it has imported."""

    def __init__(self, folder, monkeypatch):
        self.folder, self._patch = folder / "site-packages", monkeypatch
        self.folder.mkdir()
        monkeypatch.setattr("tfnbcheck.probes.files.import_folders", lambda: [str(self.folder)])
        monkeypatch.setattr(choice, "_sought", set())
        monkeypatch.setenv("KERAS_HOME", str(folder))
        monkeypatch.delenv("KERAS_BACKEND", raising=False)

    def add(self, name, version="1.0", files=None, requires=()):
        files = KERAS_3 if name == "keras" and files is None else {f"{name}/__init__.py": "", **(files or {})}
        for path, data in distribution(name, version, files, requires).items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_bytes(data)

    def imported(self, name, **names):
        module = types.ModuleType(name)
        vars(module).update(names)
        self._patch.setitem(sys.modules, name, module)

    def report(self, *cards, system="linux", env=None, **options):
        """With this site's facts, on a machine that is made up."""
        framework, installed = choice.active(), Installed()
        process = Process("/env/bin/python", "/env", "3.12.1", env=env or {}, starting_env=env or {})
        install = framework.locate(installed).install
        facts = machine(system, "3.12", *cards, process=process, **options)
        found = {
            "framework": framework.name,
            "install": install,
            "versions": installed.versions,
            "packages": dict(installed),
            "back_end": back_end.read(),
            "settings": tuple(framework.settings(install, process)) if install else (),
        }
        return diagnose(Snapshot((), replace(facts, **found)))


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch)


def causes(report):
    assert report.faults == ()
    return [(finding.id, finding.severity) for finding in report.problems]


@pytest.mark.parametrize(
    ("installed", "variable", "in_file", "imported", "expected"),
    [
        ("", None, None, "", "TensorFlow"),
        ("jax", None, None, "", "JAX"),
        ("torch", None, None, "", "PyTorch"),
        ("jax torch", None, None, "torch", "PyTorch"),
        ("tensorflow keras jax torch", None, None, "", "TensorFlow"),
        ("tensorflow keras jax torch", "jax", None, "", "JAX"),
        ("tensorflow keras jax torch", None, "torch", "", "PyTorch"),
        ("tensorflow keras jax torch", "jax", "torch", "", "JAX"),
        ("tensorflow keras jax torch", "", "torch", "", "PyTorch"),
        ("tensorflow keras jax torch", None, None, "jax", "JAX"),
        ("tensorflow keras jax torch", None, None, "tensorflow jax", "TensorFlow"),
        ("tensorflow keras jax torch", None, None, "torch", "TensorFlow"),
        ("tensorflow keras jax torch", "jax", None, "tensorflow tf_keras", "TensorFlow"),
        ("tensorflow jax", "jax", None, "", "TensorFlow"),
    ],
)
def test_the_framework_that_is_followed(site, monkeypatch, tmp_path, installed, variable, in_file, imported, expected):
    for name in installed.split():
        site.add(name)
    for name in imported.split():
        site.imported(name)
    if variable is not None:
        monkeypatch.setenv("KERAS_BACKEND", variable)
    if in_file:
        (tmp_path / "keras.json").write_text(json.dumps({"backend": in_file}))
    assert choice.active().name == expected


def test_a_failed_import_of_tensorflow_turns_to_it_unless_another_framework_is_at_work(site):
    site.add("torch")
    choice.note_import("tensorflow")
    assert causes(site.report()) == [("tensorflow-missing", "broken")]
    site.imported("torch")
    site.imported("torch.cuda", _initialized=True)
    assert choice.active().name == "PyTorch"


@given(
    text=st.text()
    | st.recursive(st.text() | st.none(), lambda inner: st.dictionaries(st.just("backend"), inner)).map(json.dumps)
)
def test_any_settings_file_gives_a_name(tmp_path_factory, text):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.getbasetemp()
        (folder / "keras.json").write_text(text, encoding="utf-8")
        patch.setenv("KERAS_HOME", str(folder))
        patch.delenv("KERAS_BACKEND", raising=False)
        name, source = back_end.asked_for()
    assert (source == "default") == (name == "tensorflow")


@pytest.mark.parametrize(
    ("variable", "title", "first_fix"),
    [
        ("pytorch", "Keras has no back end called `pytorch`", {"KERAS_BACKEND": "torch"}),
        ("Torch", "Keras has no back end called `Torch`", {"KERAS_BACKEND": "torch"}),
        ("../../x; rm", "Keras has no back end called `../../x; rm`", {"KERAS_BACKEND": "tensorflow"}),
        ("jax", "Keras is set to run on JAX, which is not installed", {"KERAS_BACKEND": "tensorflow"}),
    ],
)
def test_a_back_end_that_is_misnamed_or_absent(site, monkeypatch, variable, title, first_fix):
    for name in ("keras", "tensorflow", "torch"):
        site.add(name, "2.21.0")
    monkeypatch.setenv("KERAS_BACKEND", variable)
    report = site.report(env={"KERAS_BACKEND": variable})
    assert causes(report) == [("keras-backend", "broken")]
    assert (report.root.title, report.root.automatic.export().env) == (title, first_fix)
    assert report.root.automatic.consent == "choice"
    assert {one for fix in report.root.fixes for one in fix.export().install} <= {"jax"}


def test_a_back_end_that_is_set_after_the_import_is_not_the_one_followed(site, monkeypatch):
    for name in ("keras", "tensorflow", "jax"):
        site.add(name, "2.21.0")
        site.imported(name)
    site.imported(CONFIG, _BACKEND="tensorflow")
    assert causes(site.report()) == []
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    report = site.report()
    assert (report.framework, causes(report)) == ("TensorFlow", [("keras-backend", "degraded")])
    assert report.root.title == "Keras runs on TensorFlow, not JAX: the back end was set too late"
    assert report.root.automatic is None


def test_after_a_failed_import_that_settled_it_only_a_restart_helps(site, monkeypatch):
    site.add("keras")
    site.add("jax")
    site.imported(CONFIG, _BACKEND="tensorflow")
    assert site.report().root.automatic.when == "restart"
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    assert site.report().root.title == "Keras will not use JAX until you restart the kernel"


def test_a_back_end_that_is_not_checked_gets_neither_a_card_nor_a_promise(site, monkeypatch):
    site.add("keras")
    site.add("numpy")
    monkeypatch.setenv("KERAS_BACKEND", "numpy")
    report = site.report("RTX 4090")
    assert (causes(report), report.gpu_usable, summary.brief(report, ())) == ([], None, "Keras: numpy")
    assert "`numpy` back end" in summary.headline(report).text


def add_jax(site, plug_in=None, major=12, jaxlib="0.10.2", is_strict=True):
    site.add("jax", "0.10.2", requires=JAX_EXTRAS)
    site.add(
        "jaxlib", jaxlib, {"jaxlib/xla_client.py": CLIENT, **({"jaxlib/plugin_support.py": ""} if is_strict else {})}
    )
    if plug_in:
        site.add(f"jax_cuda{major}_plugin", plug_in)
        site.add(f"jax_cuda{major}_pjrt", plug_in, {f"jax_plugins/xla_cuda{major}/__init__.py": ""})


@pytest.mark.parametrize(
    ("card", "driver", "neighbour", "wanted"),
    [
        ("RTX 4090", "575.57.08", None, ["jax[cuda12]==0.10.2"]),
        ("RTX 4090", "580.65.06", "nvidia_cudnn_cu13", ["jax[cuda13]==0.10.2"]),
        ("RTX 4090", "575.57.08", "nvidia_cudnn_cu13", ["jax[cuda12]==0.10.2"]),
        ("GTX 1080", "580.65.06", "nvidia_cudnn_cu13", ["jax[cuda12]==0.10.2", "nvidia-cudnn-cu12<9.11"]),
        ("RTX 4090", "470.256.02", None, None),
        ("Tesla K80", "525.60.13", None, None),
    ],
)
def test_the_plug_in_that_is_offered_suits_the_card_the_driver_and_the_neighbours(
    site, card, driver, neighbour, wanted
):
    add_jax(site)
    if neighbour:
        site.add(neighbour)
    report = site.report(card, driver=driver)
    assert causes(report) == [("cpu-only-build", "broken")]
    assert (report.root.automatic and report.root.automatic.export().install) == wanted
    assert summary.brief(report, ()) == "JAX: no GPU"


def test_cpu_only_jax_is_fine_without_a_card_and_quiet_where_the_cpu_is_asked_for(site):
    add_jax(site)
    assert causes(site.report()) == []
    report = site.report(system="mac")
    assert [part.label for part in chain(report, report.facts)] == ["JAX"]
    assert "metal" not in summary.headline(report).text
    on_purpose = site.report("H100", env={"JAX_PLATFORMS": "cpu"})
    assert [(one.id, one.quiet) for one in on_purpose.problems] == [("gpu-hidden", True)]
    assert "WSL2" in site.report("H100", system="windows").root.fixes[0].title


@pytest.mark.parametrize(
    ("jaxlib", "plug_in", "is_strict", "fits"),
    [
        ("0.10.2", "0.10.2", True, True),
        ("0.10.2", "0.10.1", True, False),
        ("0.4.34", "0.4.35", False, True),  # what `jax[cuda12]==0.4.35` installs
        ("0.4.34", "0.6.2", False, False),
    ],
)
def test_jaxlib_against_its_plug_in(site, jaxlib, plug_in, is_strict, fits):
    add_jax(site, plug_in, jaxlib=jaxlib, is_strict=is_strict)
    assert causes(site.report("H100")) == ([] if fits else [("plugin-abi-mismatch", "broken")])


def test_a_plug_in_for_a_later_cuda_than_the_drivers_is_exchanged(site):
    add_jax(site, "0.10.2", major=13)
    report = site.report("H100", driver="575.57.08")
    assert (causes(report), report.gpu_usable) == ([("driver-too-old", "broken")], False)
    assert report.root.fixes[0].commands[-1] == '%pip install "jax[cuda12]==0.10.2"'
    assert causes(site.report("H100", driver="580.65.06")) == []


@pytest.mark.parametrize(
    ("name", "value", "severity", "instead"),
    [
        ("MEM_FRACTION", ".50", None, None),
        ("MEM_FRACTION", "50%", "broken", "0.5"),
        ("MEM_FRACTION", "0,8", "broken", "0.8"),
        ("MEM_FRACTION", ".XX", "broken", None),
        ("MEM_FRACTION", "80", "degraded", "0.8"),
        ("PREALLOCATE", "False", None, None),
        ("PREALLOCATE", "true", None, None),
        ("PREALLOCATE", "FALSE", "degraded", "false"),
        ("ALLOCATOR", "Platform", None, None),
        ("ALLOCATOR", "async", "broken", None),
    ],
)
def test_jaxs_memory_variables(site, name, value, severity, instead):
    add_jax(site, "0.10.2")
    env = {f"XLA_PYTHON_CLIENT_{name}": value}
    report = site.report("H100", env=env)
    assert causes(report) == ([("jax-setting", severity)] if severity else [])
    assert report.gpu_usable == (severity != "broken")
    assert not severity or report.root.automatic.export().env == dict.fromkeys(env, instead)


@given(st.text(max_size=8) | st.floats().map(str) | st.integers(0, 200).map("{}%".format))
def test_a_fraction_that_is_offered_is_one_that_jax_takes(text):
    meant = settings._fraction_meant(text)
    assert meant is None or 0 < float(meant) <= 1


@pytest.mark.parametrize(
    ("cuda", "hip", "driver", "cause", "usable"),
    [
        (None, None, "580.65.06", "cpu-only-build", False),
        ("13.0", None, "575.57.08", "driver-too-old", False),
        ("12.9", None, "525.60.13", None, True),
        (None, "6.4", "580.65.06", None, None),
    ],
)
def test_pytorchs_build_against_the_driver(site, cuda, hip, driver, cause, usable):
    site.add("torch", "2.14.1", {"torch/version.py": TORCH_VERSION.format(cuda, hip), "torch/lib/cudart64_12.dll": ""})
    report = site.report("H100", system="windows", driver=driver)
    assert (causes(report), report.gpu_usable) == ([(cause, "broken")] if cause else [], usable)
    assert "TensorFlow" not in json.dumps(report.to_dict())
    assert [part.label for part in chain(report, report.facts)][-2:] == ["cuDNN", "PyTorch"]


@pytest.mark.parametrize(("card", "word"), [("Tesla K80", "too old"), ("RTX 4090", None), ("RTX 5090", "too new")])
def test_pytorchs_kernels_against_the_card(card, word):
    """The targets are those of `torch.cuda.get_arch_list()` in 2.5.1."""
    code = Code(frozenset(Target(divmod(number, 10)) for number in (50, 60, 70, 75, 80, 86, 90)))
    facts = machine("linux", "3.12", card, install=Install("/torch", Package("torch", "2.5.1"), cuda="12.4", code=code))
    report = diagnose(Snapshot((), replace(facts, framework="PyTorch")))
    assert [one.title for one in report.problems] == ([f"Your {card} is {word} for PyTorch 2.5.1"] if word else [])
