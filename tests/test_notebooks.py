"""Every notebook in notebooks/ runs on real TensorFlow, and shows what its text says that it will."""

import shutil

import nbformat
import pytest
from environments import ROOT, site_packages, tensorflow

FOLDER = ROOT / "notebooks"
# The causes that get a card, in order, and other words to be seen. All but the first run with no GPU.
EXPECTED = {
    "missing-library": (["cuda-library-missing"], ["Would apply", "Fixed", "PhysicalDevice(name='/physical_device:GPU:0'"]),
    "tour": (
        ["protobuf-incompatible", "package-changed", "xla-flag-unknown", "input-wait", "cupti-missing"],
        ["no NVIDIA GPU here", "It last worked on", "Tried in a copy, and it works. Installed: protobuf 3.19.6 →", "The previous kernel crashed in cell 2", "harmless TensorFlow messages", "waited for `read_batches`"],
    ),
    "libdevice-ptxas": (["libdevice-missing"], ["0.84147"]),
    "cupti": (["cupti-missing"], ["profile_batch=0", "1 profile written"]),
    "dead-kernel": (["xla-flag-unknown"], ["The previous kernel crashed in cell 2", "--bogus"]),
}  # fmt: skip


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.ipynb")))
def test_the_notebook_runs_and_shows_its_case(start, request, tmp_path, name):
    shutil.copy(FOLDER / "scratch.py", tmp_path)
    packages = sorted(site_packages(tensorflow("2.21")).glob("*.dist-info"))
    gpu = {"LD_LIBRARY_PATH": request.getfixturevalue("driver")} if name == "missing-library" else {}
    kernel, notebook = start(tensorflow("2.21"), **gpu), nbformat.read(FOLDER / f"{name}.ipynb", 4)
    nbformat.validate(notebook)
    cells = []
    for before, cell in zip(notebook.cells, notebook.cells[1:]):
        tags = cell.metadata.get("tags", ())
        if "kills-the-kernel" in tags:
            kernel.die(cell.source)
        elif cell.cell_type == "code":
            cells.append(kernel.run(cell.source, attended=False))
            assert (cells[-1].error is not None) == ("raises-exception" in tags), cells[-1].error
            assert cell.source.startswith("%%tfcheck explain") == ("Recorded log" in before.source)
    causes, phrases = EXPECTED[name]
    shown = "\n".join(cell.shown for cell in cells)
    cards = [line[line.rindex("[") + 1 : -1] for line in shown.splitlines() if line[:1] in "✖▲" and line.endswith("]")]
    assert list(dict.fromkeys(cards)) == causes, shown
    results = [one["data"]["text/plain"] for cell in cells for one in cell.outputs if one["type"] == "execute_result"]
    everything = " ".join(" ".join([shown, *results, *(cell.stdout for cell in cells)]).split())
    assert [phrase for phrase in phrases if phrase not in everything] == []
    assert [cell.stderr for cell in cells if cell.stderr] == []
    if name == "tour":
        assert cells[-1].shown.startswith("✔")
        assert everything.count("tf.Tensor(6,") == 2  # before the environment was broken, and after its repair
        assert "For you to do" not in shown
        assert sorted(site_packages(tensorflow("2.21")).glob("*.dist-info")) == packages
        assert list(tmp_path.glob("tmpdir/tfnbcheck-tour-*")) == []
