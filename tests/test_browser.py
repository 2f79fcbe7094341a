"""Each flow as a user meets it: Chromium, JupyterLab or Notebook 7, and real TensorFlow on the stand-in GPU."""

import re
import shutil
import sys
import zipfile

import pytest
from browser import Jupyter, until
from environments import ROOT, clean_env, empty_library, need_linux, tensorflow, uv
from lab_page import held_open
from misfit import IMPORT, World, uv_that
from overlays import Overlay
from playwright.sync_api import expect
from test_panel import monitors
from uv import find_uv_bin

LOAD, GPUS = "%load_ext tfnbcheck", "import tensorflow as tf\ntf.config.list_physical_devices('GPU')"
NO_GPU = re.compile(r"^✖TensorFlow: no GPU · 0\.2 of 8\.0 GiB")
WITH_GPU = re.compile(r"^✔TensorFlow: GPU · 0\.2 of 8\.0 GiB")

# As when a cell holds the GIL and nothing has changed after it: the kernel says no more until a new page speaks.
FALL_SILENT = """
from tfnbcheck.kernel.lab import Lab
send, receive = Lab._send, Lab._receive
def wake(self, page, data):
    if not data["has_news"]: Lab._send = send
    receive(self, page, data)
Lab._send, Lab._receive = lambda *_: None, wake
"""


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    need_linux()
    jupyter = Jupyter(tmp_path_factory.mktemp("jupyter"), base_url="/user/ada/")  # as JupyterHub has it
    yield jupyter
    jupyter.close()


@pytest.fixture
def notebook(jupyter, tmp_path, driver):
    """Opens a notebook with these cells. Afterwards: nothing came from the network, and our code raised nothing."""
    opened = []

    def notebook(*cells, python=None, variables=(), **options):
        env = clean_env(tmp_path, LD_LIBRARY_PATH=driver, **dict(variables))
        opened.append(jupyter.open(cells, python or tensorflow("2.21"), env, **options))
        return opened[-1]

    yield notebook
    for one in opened:
        one.close()
        assert [url for url in one.requests if not url.startswith((jupyter.url, "data:", "blob:"))] == []
        assert [error for error in one.errors if "tfnbcheck" in error] == []


def tab(place, title):
    return place.get_by_role("radio", name=title)


def hold(lab, index):
    """Start a cell that `held_open` has made, and wait until it runs."""
    expect(lab.run(index, wait=False)).to_contain_text("held")


def relay(gate, lines):
    """A held cell that prints each line which the test adds to a file, as native code would."""
    lines.touch()
    loop = f"while not os.path.exists('{gate}'): os.write(2, lines.read()); time.sleep(0.05)"
    return f"import os, time\nlines = open('{lines}', 'rb')\nprint('held', flush=True)\n{loop}"


def press_until_focused(lab, target, key="Tab"):
    for _ in range(40):
        if target.evaluate("target => target === document.activeElement"):
            return
        lab.page.keyboard.press(key)
    pytest.fail("the keyboard does not reach it")


def ask_palette(lab, words):
    lab.page.keyboard.press("Control+Shift+C")
    expect(lab.page.locator(".lm-CommandPalette-input")).to_be_focused()
    lab.page.keyboard.type(words)
    expect(lab.page.locator(".lm-CommandPalette-item.lm-mod-active")).to_contain_text(words)
    lab.page.keyboard.press("Enter")


def test_a_click_brings_the_gpu_even_after_a_reload_of_the_page(notebook):
    lab = notebook(LOAD, GPUS)
    expect(lab.run(0)).to_contain_text("TensorFlow 2.21.0 will not use your Stand-in GPU")
    expect(lab.status).to_have_text(NO_GPU)
    expect(lab.button("Fix now")).to_be_visible()
    lab.reload()
    expect(lab.status).to_have_text(NO_GPU)
    lab.button("Fix now").click()
    expect(lab.cell(0)).to_contain_text("Fixed: Load libcusolver.so.11")
    expect(lab.button("Fix now")).to_have_count(0)
    expect(lab.run(1)).to_contain_text("/physical_device:GPU:0")
    expect(lab.cell(1)).to_contain_text("harmless TensorFlow messages")
    expect(lab.status).to_have_text(WITH_GPU)


@pytest.mark.parametrize("ipykernel", [7, pytest.param(6, marks=pytest.mark.matrix)])
def test_remember_and_restart_by_keyboard_ends_in_a_ready_kernel(notebook, tmp_path, ipykernel):
    python = Overlay(tmp_path / "env", "2.21").python
    if ipykernel == 6:  # it has no subshells
        uv(
            "pip",
            "install",
            "--python",
            python,
            "--target",
            tmp_path / "old",
            "--no-deps",
            "ipykernel<7",
            "nest-asyncio",
        )
    lab = notebook(LOAD, GPUS, python=python, variables={"PYTHONPATH": f"{ROOT}:{tmp_path / 'old'}"})
    lab.run(0)
    expect(lab.run(1)).to_contain_text("[]")
    lab.button("Remember and restart").press("Enter")
    expect(lab.cell(0)).to_contain_text("All variables will be lost")
    expect(lab.button("Restart")).to_be_visible()
    lab.page.keyboard.press("Tab")
    expect(lab.button("Restart")).to_be_focused()
    lab.page.keyboard.press("Enter")
    expect(lab.cell(0)).to_contain_text("The kernel was restarted for it")
    expect(lab.status).to_have_text(WITH_GPU)
    expect(lab.run(1)).to_contain_text("/physical_device:GPU:0")
    expect(lab.cell(1)).to_contain_text("applied what you asked it to remember")
    expect(lab.cell(1)).not_to_contain_text("Fixed")


@pytest.mark.matrix
def test_without_the_extension_jupyterlab_is_asked_to_restart(notebook, tmp_path):
    lab = notebook(LOAD, GPUS, python=Overlay(tmp_path / "env", "2.21").python, extension=False)
    lab.run(0)
    lab.run(1)
    for button in ("Remember and restart", "Restart", "Restart the kernel…", "Confirm Kernel Restart"):
        lab.button(button).click()
    expect(lab.button("Restart the kernel…")).to_be_hidden()
    lab.wait_for_kernel()
    expect(lab.run(1)).to_contain_text("/physical_device:GPU:0")


def test_an_install_is_shown_first_and_needs_a_second_click(notebook, tmp_path):
    env, index = Overlay(tmp_path / "env", "2.21"), tmp_path / "index" / "nvidia-cusolver-cu12"
    name = next(env.site.glob("nvidia_cusolver_cu12-*")).name[: -len(".dist-info")]
    env.remove("nvidia/cusolver", "nvidia_cusolver*")
    for link in env.site.glob("*.dist-info"):  # uv takes no notice of links
        link.unlink()
        shutil.copytree(env.base / link.name, link)
    index.mkdir(parents=True)
    (index / "index.html").write_text(f'<a href="{name}-py3-none-any.whl">{name}-py3-none-any.whl</a>')
    with zipfile.ZipFile(index / f"{name}-py3-none-any.whl", "w") as wheel:
        wheel.write(empty_library(tmp_path / "libcusolver.so.11"), "nvidia/cusolver/lib/libcusolver.so.11")
        metadata = f"Metadata-Version: 2.1\nName: {index.name}\nVersion: {name.partition('-')[2]}\n"
        for file, text in (
            ("METADATA", metadata),
            ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"),
            ("RECORD", ""),
        ):
            wheel.writestr(f"{name}.dist-info/{file}", text)
    offline = {"UV": find_uv_bin(), "UV_DEFAULT_INDEX": index.parent.as_uri(), "UV_OFFLINE": 1, "UV_NO_CACHE": 1}
    lab = notebook(LOAD, python=env.python, variables=offline)
    lab.run(0)
    lab.button("Install…").click()
    expect(lab.cell(0)).to_contain_text(re.compile(r"would install:\s*nvidia-cusolver-cu12"))
    assert not (env.site / "nvidia" / "cusolver").exists()
    lab.button("Install").click()
    expect(lab.cell(0)).to_contain_text("will use your Stand-in GPU")


def test_a_cure_is_found_by_a_click_and_its_install_can_be_cancelled(notebook, tmp_path):
    world = World(tmp_path, start=None)
    world.install("tensorflow-extra", "helper==2.0")
    variables = world.variables(UV=uv_that(world, "echo half way; sleep 600"))
    lab = notebook(LOAD, "%tfcheck fix", IMPORT, python=world.python, variables=variables)
    for index in range(3):
        lab.run(index)
    lab.button("Find a cure…").click()
    expect(lab.cell(2)).to_contain_text("Tried in a copy, and it works.")
    lab.button("Install").click()
    expect(lab.cell(2)).to_contain_text("half way")
    lab.button("Cancel").click()
    expect(lab.cell(2)).to_contain_text("It was cancelled. The environment is as it was")
    world.assert_untouched()


def test_a_failure_during_another_trial_gets_its_cure_and_the_offer_of_a_restart(notebook, tmp_path):
    world = World(tmp_path, start=None)
    world.publish("pandas", "1.0", "raise ImportError", ["numpy<1"])  # this conflict starts a trial of its own
    world.install("tensorflow-extra", "helper==2.0", "pandas")
    lab = notebook(LOAD, "%tfcheck fix", IMPORT, python=world.python, variables=world.variables())
    for index in range(3):
        lab.run(index)
    lab.button("Find a cure…").click()
    lab.button("Install").click()
    expect(lab.cell(2)).to_contain_text("Needs a restart")
    expect(lab.button("Install")).to_have_count(0)
    lab.button("Restart the kernel…").click()
    expect(lab.page.locator(".jp-Dialog")).to_contain_text("Restart Kernel?")
    lab.page.keyboard.press("Escape")


def test_nothing_runs_in_a_kernel_that_has_not_loaded_it_until_the_palette_asks(notebook, tmp_path):
    lab = notebook("import sys; 'tfnbcheck' in sys.modules", held_open(tmp_path / "go"))
    expect(lab.run(0)).to_contain_text("False")
    ours = [frame for frame in lab.sent if "tfnbcheck" in frame and "sys.modules" not in frame]
    assert [frame for frame in ours if "comm_info_request" not in frame] == []
    expect(lab.status).to_be_hidden()

    hold(lab, 1)
    ask_palette(lab, "Copy TensorFlow GPU Report")
    expect(lab.side).to_contain_text("this waits until it ends")
    lab.page.evaluate("const now = performance.now.bind(performance); performance.now = () => now() + 60_000; null")
    (tmp_path / "go").touch()
    expect(lab.page.get_by_text("The report is ready")).to_be_visible()
    assert "tfnbcheck report" not in lab.paste()  # by now the user may have copied something else
    lab.button("Copy").press("Enter")
    expect(lab.page.get_by_text("The report is on the clipboard")).to_be_visible()
    assert "libcusolver.so.11" in lab.paste()

    ask_palette(lab, "Fix TensorFlow GPU Problems")
    expect(lab.side).to_contain_text("Fixed: Load libcusolver.so.11")
    expect(lab.side).to_have_accessible_name("TensorFlow GPU")


def test_a_command_that_waits_for_a_silent_kernel_is_carried_out_or_answered(notebook, tmp_path):
    lab = notebook(LOAD, FALL_SILENT, held_open(tmp_path / "go"), held_open(tmp_path / "never"), python=sys.executable)
    hold(lab, 3)
    lab.page.evaluate("void jupyterapp.commands.execute('tfnbcheck:open')")
    expect(lab.side).to_contain_text("this waits until it ends")
    lab.restart()
    expect(lab.page.get_by_text("The kernel stopped before tfnbcheck could load")).to_be_visible()

    lab.run(0)
    expect(lab.side).to_contain_text("TensorFlow is not installed")
    lab.run(1)
    hold(lab, 2)
    lab.reload(busy=True)
    lab.page.evaluate("void jupyterapp.commands.execute('tfnbcheck:open')")
    expect(lab.side).to_contain_text("this waits until it ends")
    (tmp_path / "go").touch()
    expect(lab.side).to_contain_text("TensorFlow is not installed")


def test_a_kernel_of_another_language_is_sent_nothing_and_shows_nothing(notebook):
    spec = {"display_name": "Echo", "language": "echo", "arguments": [str(ROOT / "tests" / "echo_kernel.py")]}
    lab = notebook("one", "two", spec=spec)
    expect(lab.run(0)).to_contain_text("one")
    for command in ("open", "fix", "report"):
        assert not lab.page.evaluate(f"jupyterapp.commands.isEnabled('tfnbcheck:{command}')")
        lab.command(f"tfnbcheck:{command}")
    expect(lab.run(1)).to_contain_text("two")
    assert [frame for frame in lab.sent if "tfnbcheck" in frame] == []
    expect(lab.status).to_be_hidden()
    expect(lab.side).to_have_count(0)


def test_after_a_reload_in_mid_cell_all_can_be_seen_and_copied_by_keyboard(notebook, tmp_path):
    gate, lines, script = tmp_path / "go", tmp_path / "lines", tmp_path / "script"
    script.mkdir()
    variables = {"STANDIN_SCRIPT": script, "STANDIN_GPU_COUNT": 8, "CUDA_VISIBLE_DEVICES": 3}
    lab = notebook(LOAD, "%tfcheck", relay(gate, lines), variables=variables, viewport={"width": 1400, "height": 1800})
    keyboard, inline = lab.page.keyboard, lab.cell(1)
    expect(lab.run(0)).to_contain_text("will not use")
    lab.run(1)
    lab.status.press("Enter")
    expect(lab.side).to_be_focused()
    hold(lab, 2)
    lab.reload(busy=True)

    (script / "STANDIN_MEMORY_USED_MIB").write_text("1024,1024,1024,5120,1024")
    expect(lab.status).to_have_text("✖TensorFlow: no GPU · 5.0 of 8.0 GiB")
    for place in (lab.side, inline):
        expect(place.get_by_role("group", name="GPU 3, given to this kernel")).to_contain_text("5.0 of 8.0 GiB")
        expect(place).to_contain_text("This kernel gets 1 of the 8 GPUs")
    expect(lab.page.get_by_text("Loading widget")).to_have_count(0)

    inline.locator("summary").last.focus()
    press_until_focused(lab, tab(inline, "Libraries"))
    keyboard.press("ArrowRight")
    expect(inline.get_by_role("cell", name="CUDA_VISIBLE_DEVICES")).to_be_visible()
    expect(inline.get_by_role("cell", name="libcusolver.so.11", exact=True)).to_be_hidden()
    keyboard.press("ArrowRight")
    keyboard.press("ArrowRight")
    lines.write_text("one needle\nsome hay\n")
    expect(inline.get_by_text("some hay")).to_be_visible()
    press_until_focused(lab, inline.get_by_role("textbox", name="Search"))
    keyboard.type("NEEDLE")
    expect(inline.locator(".tfnb-lines")).to_have_text("one needle", use_inner_text=True)
    press_until_focused(lab, inline.get_by_role("button", name="Copy report"), "Shift+Tab")
    keyboard.press("Enter")
    expect(lab.button("Copied")).to_be_visible()
    assert "| GPU 3 | Stand-in GPU, 5.0 of 8.0 GiB" in lab.paste()

    (script / "STANDIN_MEMORY_USED_MIB").write_text("7168")
    expect(lab.status).to_contain_text("7.0 of 8.0 GiB")
    ask_palette(lab, "Copy TensorFlow GPU Report")
    copied = lab.page.get_by_text("The report is on the clipboard")
    expect(copied.or_(lab.button("Copy"))).to_be_visible()  # the second, if a busy machine has made the report late
    if lab.button("Copy").count():
        lab.button("Copy").press("Enter")
        expect(copied).to_be_visible()
    assert "| GPU 3 | Stand-in GPU, 7.0 of 8.0 GiB" in lab.paste()

    lab.page.evaluate("delete Navigator.prototype.clipboard")  # as on a page that is served over plain HTTP
    lab.command("tfnbcheck:report")
    expect(lab.page.locator(".jp-Dialog").or_(lab.button("Copy"))).to_be_visible()
    if lab.button("Copy").count():
        lab.button("Copy").press("Enter")
    expect(lab.page.get_by_role("textbox", name="The report")).to_be_focused()
    keyboard.press("Escape")

    assert lab.kernel_state() == "busy"
    gate.touch()
    lab.command("application:toggle-right-area")
    inline.get_by_role("button", name="Fix now").press("Enter")
    expect(lab.cell(0)).to_contain_text("Fixed")


def test_in_notebook_7_a_click_in_mid_cell_waits_can_be_taken_back_and_outlasts_a_reload(notebook, tmp_path):
    is_fixed = "print('libcusolver' in open('/proc/self/maps').read(), file=open('during', 'w'), flush=True)"
    lab = notebook(LOAD, held_open(tmp_path / "go", is_fixed), held_open(tmp_path / "never"), app="notebook")
    lab.run(0)
    expect(lab.button("Fix now")).to_be_visible()
    hold(lab, 1)
    lab.button("Fix now").press("Enter")
    expect(lab.cell(0)).to_contain_text("Waiting for the running cell to end")
    press_until_focused(lab, lab.button("Cancel"))
    lab.page.keyboard.press("Enter")
    expect(lab.cell(0)).to_contain_text("Cancelled. Nothing was changed.")
    lab.button("Fix now").click()
    expect(lab.cell(0)).to_contain_text("Waiting for the running cell to end")
    lab.reload(busy=True)
    expect(lab.status).to_have_text(NO_GPU)
    expect(lab.cell(0)).to_contain_text("Waiting for the running cell to end")
    (tmp_path / "go").touch()
    expect(lab.cell(0)).to_contain_text("Fixed")
    assert (lab.path.parent / "during").read_text() == "False\n"

    lab.status.click()
    hold(lab, 2)
    tab(lab.side, "Fixes").check()
    lab.button("Undo").click()
    expect(lab.side).to_contain_text("Waiting for the running cell to end")
    lab.restart()
    expect(lab.page.get_by_text("tfnbcheck stopped before it could act on your click")).to_be_visible()
    expect(lab.status).to_be_hidden()


def test_without_the_extension_the_panel_works_in_mid_cell_and_a_click_says_that_it_waits(notebook, tmp_path):
    gate, lines = tmp_path / "go", tmp_path / "lines"
    view = {"viewport": {"width": 1200, "height": 1600}}
    lab = notebook(LOAD, "%tfcheck", relay(gate, lines), extension=False, **view)
    expect(lab.run(0)).to_contain_text("will not use")
    inline = lab.run(1)
    expect(tab(inline, "Libraries")).to_be_visible()
    hold(lab, 2)
    tab(inline, "Libraries").press("ArrowLeft")
    lines.write_text("a new line\n")
    expect(inline.get_by_text("a new line")).to_be_visible()
    lab.button("Copy report").press("Enter")
    expect(lab.button("Copied")).to_be_visible()
    assert "libcusolver.so.11" in lab.paste()
    note = lab.cell(0).get_by_text("A click waits until it is free")
    expect(note).to_be_hidden()
    lab.cell(0).get_by_role("button", name="Fix now").press("Enter")
    expect(note).to_be_visible()
    gate.touch()
    expect(lab.cell(0)).to_contain_text("Fixed")


def test_polling_stops_with_the_side_panel_the_figure_gets_its_time_and_no_kernel_leaves_no_trace(notebook):
    lab = notebook(LOAD, "import os; os.getpid()")
    lab.run(0)
    expect(lab.run(1)).to_contain_text(re.compile(r"\d{2,}"))
    pid = int(lab.cell(1).locator(".jp-OutputArea-output").inner_text())
    for leave in (lambda: lab.command("application:toggle-right-area"), lab.reopen):
        lab.status.click()
        expect(lab.side.locator("polyline").first).to_be_attached()
        until(lambda: monitors(pid))
        leave()
        until(lambda: not monitors(pid))
    expect(lab.status).to_have_text(re.compile(r"0\.2 of 8\.0 GiB at \d+:\d\d"))

    expect(lab.button("Fix now")).to_be_visible()
    lab.open_with_no_kernel()
    expect(lab.cell(0)).to_contain_text("Run %tfcheck fix")
    expect(lab.cell(0).locator(".tfnb-mirror")).to_be_empty()
    expect(lab.page.get_by_text("Loading widget")).to_have_count(0)


def test_a_log_line_full_of_html_stays_text(notebook):
    markup = "<img src=x onerror=window.hit=1></pre><script>window.hit=1</script> $a$"
    lines = f"W0000 00:00:1.5 7 gpu_device.cc:1] Cannot dlopen some GPU libraries. {markup}\\nI0000 00:00:1.5 7 port.cc:1] oneDNN custom operations are on. {markup}\\n"
    lab = notebook(LOAD, f"import os; os.write(2, b'{lines}')", "%tfcheck")
    expect(lab.run(0)).to_contain_text("will not use")
    lab.run(1)
    lab.run(2)
    tab(lab.cell(2), "Log").check()
    for place in (lab.cell(0), lab.cell(1), lab.cell(2).locator(".tfnb-live").first):
        expect(place).to_contain_text(markup)
    lab.button("Copy report").click()
    expect(lab.button("Copied")).to_be_visible()
    assert "libcusolver.so.11" in lab.paste()
    expect(lab.page.locator(".jp-OutputArea").locator("img, script, mjx-container")).to_have_count(0)
    assert lab.page.evaluate("window.hit") is None


def test_without_the_extension_a_narrow_dark_window_works_and_reopens_well(notebook):
    view = {"theme": "dark", "viewport": {"width": 480, "height": 2400}}
    lab = notebook(LOAD, "%tfcheck", variables={"STANDIN_GPU_COUNT": 8}, extension=False, **view)
    lab.errors.clear()
    lab.run(0)
    expect(lab.run(1).get_by_role("group", name=re.compile(r"^GPU \d"))).to_have_count(8)
    expect(lab.cell(1).get_by_role("listitem").filter(has=lab.page.get_by_role("img", name="Broken"))).to_contain_text(
        "CUDA libraries"
    )
    expect(lab.cell(1).locator(".tfnb-title")).to_have_css("color", re.compile(r"rgba?\(255, 255, 255"))
    assert lab.page.locator(".jp-OutputArea-output").evaluate_all(
        "all => all.every(e => e.scrollWidth <= e.clientWidth)"
    )
    assert lab.errors == []
    expect(lab.status).to_have_count(0)

    lab.command("docmanager:save")
    saved = lab.path.read_text()
    assert saved.count("model_id") == 2
    lab.restart()
    lab.path.write_text(saved)
    lab.page.reload()
    expect(lab.cell(0)).to_contain_text("Run %tfcheck fix")
    dead = lab.page.locator(".jp-OutputArea-output.jupyter-widgets")
    expect(dead).to_have_count(2)
    expect(dead.filter(visible=True)).to_have_count(0)
    expect(lab.button("Fix now")).to_have_count(0)

    lab.open_with_no_kernel()
    expect(lab.page.get_by_text("Loading widget")).to_have_count(2)
    expect(lab.page.get_by_text("Loading widget").filter(visible=True)).to_have_count(0)
