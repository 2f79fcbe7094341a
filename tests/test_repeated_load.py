"""What the load cell and the cards say after a second load, an undo, or a fix that could not be remembered."""

import pytest
from environments import tensorflow
from faults import arrange, run
from front_end import red_cards, settle

LOAD = "%load_ext tfnbcheck"
NO_HANDLE = "E0000 00:00:1.5 7 cuda_dnn.cc:1] Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR\n"


@pytest.fixture
def gpu(start, tmp_path):
    def gpu(*faults, **options):
        return start(tensorflow("2.21"), **arrange(tmp_path / "lib", "2.21", faults), **options)

    return gpu


def test_the_load_cell_gets_the_forecast_though_the_page_or_another_cell_loaded_it_first(gpu):
    kernel = gpu()
    kernel.run("get_ipython().extension_manager.load_extension('tfnbcheck')", silent=True)
    first = kernel.run(LOAD)
    kernel.wait(lambda: first.shown)
    assert (first.stdout, first.shown.count("will use your Stand-in GPU")) == ("", 1)
    hidden = kernel.run("%env CUDA_VISIBLE_DEVICES=7")
    kernel.wait(lambda: red_cards(hidden))
    again = kernel.run(LOAD)
    kernel.wait(lambda: again.shown)
    assert again.shown.startswith("✖")
    assert (again.stdout, red_cards(again)) == ("", [])
    assert "already loaded" in kernel.run("%load_ext autoreload\n%load_ext autoreload").stdout


def test_no_fixed_stays_after_an_undo(gpu):
    kernel = gpu("greedy", CUDA_VISIBLE_DEVICES=7)
    kernel.load()

    def says_fixed():
        return "Fixed" in kernel.widget_text + "".join(cell.shown for cell in kernel.cells.values())

    kernel.click("Fix now")
    kernel.wait(says_fixed)
    failed = run(kernel, f"import os\nos.write(2, {NO_HANDLE.encode()!r})")
    kernel.wait(lambda: red_cards(failed))
    settle(kernel)  # the incident is over, and its card stays with its buttons
    kernel.click("Fix now")
    kernel.wait(lambda: "Fixed" in kernel.widget_text)
    run(kernel, "%tfcheck undo")
    kernel.wait(lambda: not says_fixed())


def test_a_fix_that_could_not_be_remembered_is_still_fixed(gpu, tmp_path):
    (tmp_path / "file").touch()
    kernel = gpu(CUDA_VISIBLE_DEVICES=7, XDG_CONFIG_HOME=tmp_path / "file")
    said = kernel.run(f"{LOAD}\n%tfcheck fix gpu-hidden --remember").shown
    assert "✔ Fixed" in said
    assert "✖ The fix could not be remembered" in said
    assert "Not fixed" not in said
