"""`changes` gives the way back with the installer that owns each package."""

import shlex
import sys

import pytest
from faults import program

from tfnbcheck.fixes.last_good import way_back
from tfnbcheck.model.facts import Facts, Install, Package, Process, Setup
from tfnbcheck.views import history

THEN = {"tensorflow": "2.19.0", "ml-dtypes": "0.4.1", "helper": "1.0"}
NOW = {"tensorflow": "2.19.0", "ml-dtypes": "0.5.1", "helper": "2.0"}


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """The commands that `changes` prints where this installer made TensorFlow and ml_dtypes, and pip made `helper`."""

    def commands(installer):
        for name, version in NOW.items():
            metadata = tmp_path / f"{name.replace('-', '_')}-{version}.dist-info"
            metadata.mkdir()
            (metadata / "METADATA").touch()
            (metadata / "INSTALLER").write_text("pip" if name == "helper" else installer)
        monkeypatch.syspath_prepend(tmp_path)
        program(tmp_path / "mamba", "")
        process = Process(sys.executable, str(tmp_path), env={"MAMBA_EXE": str(tmp_path / "mamba")})
        install = Install("", Package("tensorflow", "2.19.0", installer=installer))
        facts = Facts("TensorFlow", process=process, install=install, versions=NOW, history=(Setup(THEN),))
        way = history.changes(facts, way_back(facts)).partition("To go back")[2]
        return [shlex.split(line) for line in way.splitlines()[1:]]

    return commands


def test_condas_packages_go_back_with_conda_and_pips_with_pip(commands, tmp_path):
    by_conda, by_pip = commands("conda")
    assert by_conda[:2] == [str(tmp_path / "mamba"), "install"]
    assert by_conda[-2:] == ["ml_dtypes=0.4.1", "tensorflow==2.19.0"]
    assert by_pip[-2:] == ["--no-deps", "helper==1.0"]


def test_poetrys_environment_goes_back_with_poetry(commands):
    assert commands("Poetry 1.8.3") == [["poetry", "add", "helper==1.0", "ml-dtypes==0.4.1"]]
