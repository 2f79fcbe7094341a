"""What repairs store and read: the committed formats still open, and nothing damaged raises."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from tfnbcheck.fixes import index
from tfnbcheck.model.facts import Package, Setup
from tfnbcheck.model.fixes import Move
from tfnbcheck.model.requirements import fits, needs, normal_name
from tfnbcheck.store import files, history, installs, remembered

FORMAT_1 = Path(__file__).parent / "data" / "repairs-format-1"  # never make these anew
reusing_folders = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
KEYS = st.sampled_from(["states", "packages", "variables", "driver", "worked_at", "old", "new", "import_first", "a"])
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_dir", lambda *_, **__: tmp_path / "state")
    monkeypatch.setattr("platformdirs.user_config_dir", lambda *_, **__: tmp_path / "config")
    for folder in (files.state_file(""), remembered.folder()):
        folder.mkdir(parents=True)


def test_format_1_still_opens():
    for name in ("worked.json", "installs.json"):
        shutil.copy(FORMAT_1 / name, files.state_file(name))
    shutil.copy(FORMAT_1 / "import-clash.cure", remembered.folder())
    assert history.read() == [Setup({"keras": "3.3.3"}, "575.57", {"KERAS_BACKEND": "jax"}, 1798900000.5)]
    assert installs.read() == [Move("keras", "3.16.0", "3.3.3"), Move("cudnn", None, "9.3.0", by_conda=True)]
    assert remembered.read().cures == {"import-clash": ({"TF_USE_LEGACY_KERAS": ["1", None]}, ["triton"])}


def test_a_later_releases_files_are_not_written_over():
    for name in ("worked.json", "installs.json"):
        files.state_file(name).write_text('{"format": 2}')
    history.record(Setup({"keras": "3"}))
    with pytest.raises(OSError, match="newer tfnbcheck"):
        installs.add([Move("keras", "1", "2")])
    assert {path.read_text() for path in files.state_file("").iterdir()} == {'{"format": 2}'}


def test_a_second_install_of_a_package_keeps_the_version_from_before_the_first():
    installs.add([Move("keras", "1", "2"), Move("rich", "1", "2")])
    installs.add([Move("keras", "2", "3"), Move("rich", "2", "1")])
    assert installs.read() == [Move("keras", "1", "3")]


@reusing_folders
@given(st.dictionaries(KEYS, JSON), st.integers(0, 200))
def test_damaged_files_never_raise(content, length):
    text = json.dumps({"format": 1, **content})
    for damaged in (text, text[:length]):
        for path in (
            files.state_file("worked.json"),
            files.state_file("installs.json"),
            remembered.folder() / "a.cure",
        ):
            path.write_text(damaged)
        assert all(setup.day for setup in history.read())
        assert all(str(move) for move in installs.read())
        stored = remembered.read()
        assert len(stored.cures) + len(stored.damaged) == 1


@given(
    st.sampled_from(["numpy", "ml_dtypes", "Absl.Py"]),
    st.sampled_from(["", "[a]", " [a,b]"]),
    st.sampled_from(["", ">=1.2", " (<2,>=1.26.0)", "~=0.3.1", "==2.15.*", "!=4.21.0,<6.0.0dev"]),
    st.sampled_from(["", '; python_version < "3"', " ; python_version >= '3'", '; extra == "all"']),
)
def test_requirements_are_read_as_packaging_reads_them(name, extras, limits, marker):
    line = name + extras + limits + marker
    reference = Requirement(line)
    applies = reference.marker is None or reference.marker.evaluate({"extra": ""})
    expected = [(normal_name(reference.name), str(reference.specifier))] if applies else []
    assert list(needs(Package("a", "1", (line,)))) == expected


@given(st.text(" a1.<>=!~*;()[]@,\"'-_extrapython", max_size=30), st.text("0123.+-abcrpost", max_size=10))
def test_any_requirement_or_version_is_read_or_left_out(line, version):
    for _, limits in needs(Package("a", "1", (line,))):
        assert fits(version, limits) in (True, False)


def test_pips_variables_override_its_install_section_which_overrides_its_global_one(tmp_path):
    (tmp_path / "pip.conf").write_text(
        "[install]\nindex_url = b\ncert = b\n[global]\nindex-url = a\nproxy = a\ncert = a\n"
    )
    found = index.pip_settings({"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_CERT": "c"})
    assert [found[key] for key in ("proxy", "index-url", "cert")] == ["a", "b", "c"]


@reusing_folders
@given(st.lists(st.sampled_from([b"[global]\n", b"no-index = 1\n", b"  x\n", b"=", b"%(a)s", b"\xff", b"\0"])))
def test_a_damaged_pip_configuration_never_raises(tmp_path, parts):
    (tmp_path / "pip.conf").write_bytes(b"".join(parts))
    options, _ = index.for_uv({"PIP_CONFIG_FILE": str(tmp_path / "pip.conf")})
    assert options in ([], ["--no-index"])
