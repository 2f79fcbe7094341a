"""Cards, verdict lines, the panel and the kernel's end of the lab extension, in real kernels."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
from environments import clean_env, site_packages, tensorflow, uv
from kernels import WIDGET
from lab_page import Page, held_open
from overlays import Overlay

OOM = r"import os; os.write(2, b'W0000 00:00:1.5 7 op_kernel.cc:1] OOM when allocating tensor with shape[9,9] on GPU:0 by allocator GPU_0_bfc\n')"
NO_HANDLE = r"import os; os.write(2, b'E0000 00:00:1.5 7 cuda_dnn.cc:1] Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR\n')"
# The offer changes before this cell ends, and so before a widget's click is heard.
PASSES_THE_DEADLINE = "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)\n%tfcheck fix --dry-run"
HANG = """
import sys, tfnbcheck
from tfnbcheck.probes import queries
real, queries.TIME_LIMIT = queries.command, 0.5
queries.command = lambda **_: ["sh", "-c", 'echo \\'{"loading": "the driver"}\\'; exec sleep 600']
is_slow = tfnbcheck.check().facts.driver.is_slow
queries.command = real
is_slow
"""


@pytest.fixture
def gpu(start, driver):
    """Starts a kernel in which TensorFlow 2.21 would miss a library."""
    return lambda **variables: start(tensorflow("2.21"), LD_LIBRARY_PATH=driver, **variables)


def monitors(pid):
    """The children that poll the driver."""
    found = []
    for child in psutil.Process(pid).children():
        try:
            found += [child] * ('"interval"' in " ".join(child.cmdline()))
        except psutil.NoSuchProcess:
            continue
    return found


def polling(kernel):
    return monitors(kernel.manager.provisioner.pid)


def view(kernel, cell, count):
    """Tell the kernel how many views of this cell's panel there are, as a front end does."""
    kernel.set(next(data[WIDGET]["model_id"] for data in cell.displays if WIDGET in data), _view_count=count)


def click(kernel, fix):
    """On the button for this fix, without waiting for the kernel to hear it."""
    (button,) = (key for key, state in kernel.widgets.items() if (state.get("tooltip") or "").startswith(fix))
    data = {"method": "custom", "content": {"event": "click"}}
    kernel._request("comm_msg", {"comm_id": button, "data": data}, {})


def test_no_line_goes_on_promising_a_gpu_that_is_lost(gpu):
    kernel = gpu()
    first = kernel.load()
    kernel.click("Fix now")
    assert "will use your Stand-in GPU" in first.shown
    second = kernel.run("%env CUDA_VISIBLE_DEVICES=7")
    kernel.wait(lambda: "[gpu-hidden]" in second.shown and "will use" not in first.shown)
    assert "Fixed: Load libcusolver" in first.shown
    kernel.run("%env CUDA_VISIBLE_DEVICES=0")
    kernel.wait(lambda: "will use your Stand-in GPU" in second.shown)
    kernel.run("%env CUDA_VISIBLE_DEVICES=-1")
    kernel.wait(lambda: "will use" not in first.shown + second.shown)


def test_a_fix_in_the_cell_of_the_card_is_announced_once(gpu):
    cell = gpu().run("%load_ext tfnbcheck\n%tfcheck fix --dry-run\n%tfcheck fix")
    assert (cell.shown.count("Fixed"), cell.shown.count("will use"), cell.shown.count("will not")) == (1, 1, 0)


def test_a_card_that_still_holds_comes_back_in_its_cell_when_that_is_run_again(gpu):
    kernel = gpu()
    kernel.run("%load_ext tfnbcheck", cell_id="a")
    kernel.wait(lambda: kernel.find("Fix now"))
    again, other = kernel.send("%load_ext tfnbcheck", cell_id="a"), kernel.run("pass", cell_id="b")
    kernel.wait(lambda: "[cuda-library-missing]" in again.shown and len(again.displays) == 2)
    assert other.outputs == []
    assert [state.get("description") for state in kernel.widgets.values()].count("Fix now") == 1


@pytest.mark.parametrize("fault", [OOM, NO_HANDLE])
def test_a_card_for_what_happened_once_comes_back_only_if_it_recurs(start, fault):
    kernel = start(tensorflow("2.21"))
    first = kernel.load()
    line = first.shown
    failed = kernel.run(fault, cell_id="a")
    kernel.wait(lambda: "✖" in failed.shown)
    mended, later = kernel.run("pass", cell_id="a"), kernel.run("%env OTHER=1\n%tfcheck fix --dry-run", cell_id="b")
    again = kernel.run(fault, cell_id="a")
    kernel.wait(lambda: "✖" in again.shown)
    assert "✖" not in mended.shown + later.shown
    assert first.shown == line


def test_eight_gpus_their_holders_and_a_figure_that_is_missing(gpu, driver, tmp_path):
    holding = [sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1'); print(flush=True); input()"]
    others = [
        subprocess.Popen(holding, env=clean_env(tmp_path, LD_LIBRARY_PATH=driver, **more), stdin=-1, stdout=-1)
        for more in ({"JPY_SESSION_NAME": "/a/<b>.ipynb"}, {})
    ]
    try:
        assert all(other.stdout.readline() for other in others)
        held = f"{others[0].pid}:2048,{others[1].pid}:1024,{os.getpid()}:512"
        kernel = gpu(STANDIN_GPU_COUNT=8, STANDIN_TEMPERATURE=-1)
        kernel.run(f"import os; os.environ['STANDIN_PROCESSES'] = f'{held},{{os.getpid()}}:3072'")
        kernel.load()
        view(kernel, kernel.run("%tfcheck"), 1)
        kernel.wait(lambda: ".ipynb" in kernel.widget_text)
        program = psutil.Process(others[1].pid).name()
    finally:
        for other in others:
            other.communicate(b"\n")
    for words in (
        "This kernel</span><span>3.0 GiB",
        f"&lt;b&gt;.ipynb (PID {others[0].pid})</span><span>2.0 GiB",
        f"{program} (PID {others[1].pid})",
        f"Another process (PID {os.getpid()})",  # it has no driver loaded, so the id is from another namespace
        "55 of 250 W</span>",
        "7% load</span>",
    ):
        assert kernel.widget_text.count(words) == 8, words
    assert "°C" not in kernel.widget_text


def test_the_history_moves_while_a_cell_runs_and_polling_stops_with_the_last_view(gpu):
    kernel = gpu()
    kernel.load()
    assert polling(kernel) == []
    panels = [kernel.run("%tfcheck"), kernel.run("%tfcheck")]
    for panel in panels:
        view(kernel, panel, 1)
    busy, seen = kernel.send("import time; time.sleep(200)"), set()
    kernel.wait(lambda: seen.add(kernel.widget_text) or len(seen) > 5)
    assert (busy.done, len(polling(kernel))) == (False, 1)
    kernel.manager.interrupt_kernel()
    for panel in panels:
        view(kernel, panel, 0)
    kernel.wait(lambda: not polling(kernel))


def test_a_stuck_driver_stops_only_the_figures_and_they_come_back(gpu):
    kernel = gpu()
    kernel.load()
    view(kernel, kernel.run("%tfcheck"), 1)
    kernel.wait(lambda: polling(kernel))
    polling(kernel)[0].send_signal(signal.SIGSTOP)
    assert kernel.run("import tfnbcheck.kernel.meters as m\nm.SILENCE = 1\n6 * 7").value == 42
    kernel.wait(lambda: "The driver is not answering" in kernel.widget_text)
    kernel.run("import tfnbcheck.probes.monitor as m\nm.PATIENCE = 2")
    kernel.wait(lambda: "The driver is not answering" not in kernel.widget_text)  # that child never woke up
    kernel.run("%unload_ext tfnbcheck")
    kernel.wait(lambda: not polling(kernel) and not kernel.widgets)


def test_the_meters_outlast_facts_that_were_read_while_the_driver_hung(gpu, tmp_path):
    kernel = gpu(STANDIN_SCRIPT=tmp_path, STANDIN_GPU_COUNT=2, CUDA_VISIBLE_DEVICES=1, JPY_SESSION_NAME="work.ipynb")
    kernel.load()
    page = Page(kernel, "side")
    kernel.wait(lambda: polling(kernel))
    assert kernel.run(HANG).value
    (tmp_path / "STANDIN_MEMORY_USED_MIB").write_text("1024,3072")
    kernel.wait(lambda: page.status.get("text", "").endswith(" · 3.0 of 8.0 GiB"))


def test_with_no_gpu_the_panel_is_calm_and_polls_nothing(start):
    kernel = start(tensorflow("2.21"))
    kernel.load()
    panel = kernel.run("%tfcheck")
    view(kernel, panel, 1)
    assert panel.shown.startswith("✔ TensorFlow 2.21.0 will run on the CPU: no NVIDIA GPU here")
    assert "tfnb-broken" not in panel.html
    assert polling(kernel) == []


@pytest.mark.parametrize("widgets", [8, pytest.param(7, marks=pytest.mark.matrix)])
def test_the_panel_fixes_undoes_and_searches(gpu, tmp_path, widgets):
    python, old = tensorflow("2.21"), tmp_path / "old"
    if widgets == 7:
        uv("pip", "install", "--python", python, "--target", old, "--no-deps", "ipywidgets==7.8.5", "ipython_genutils")
    kernel = gpu(CUDA_VISIBLE_DEVICES=7)
    assert (
        kernel.run(f"import sys; sys.path.insert(0, '{old}')\nimport ipywidgets as w\nint(w.__version__[0])").value
        == widgets
    )
    kernel.run("%load_ext tfnbcheck\n%tfcheck fix\nimport os\nos.write(2, b'one needle\\nsome hay\\n')")
    panel = kernel.run("%tfcheck")
    assert "[gpu-hidden]" in panel.shown
    assert f"{site_packages(python).name}/nvidia/cusolver/lib/libcusolver.so.11" in kernel.widget_text
    kernel.click("Fix now")
    assert panel.shown.startswith("✔ TensorFlow 2.21.0 will use")
    kernel.click("Undo")
    assert "[gpu-hidden]" in panel.shown
    assert kernel.run("os.environ['CUDA_VISIBLE_DEVICES']").value == "7"
    assert "some hay" in kernel.widget_text
    kernel.set(kernel.find("Search"), value="NEEDLE")
    assert "one needle" in kernel.widget_text
    assert "some hay" not in kernel.widget_text


def test_the_lab_gets_a_status_and_no_comm_is_opened(gpu):
    def statuses():
        return [one["data"]["status"]["text"] for one in kernel.comms if one["data"].get("status")]

    kernel = gpu(JPY_SESSION_NAME="work.ipynb")
    kernel.load()
    kernel.wait(statuses)
    assert statuses() == ["TensorFlow: no GPU · 0.2 of 8.0 GiB"]
    kernel.run("import os; os.environ['STANDIN_MEMORY_USED_MIB'] = '4096'")
    Page(kernel).send(fix=True)
    kernel.wait(lambda: statuses()[-1] == "TensorFlow: GPU · 4.0 of 8.0 GiB" and not polling(kernel))
    kernel.send("import time; time.sleep(200)")
    kernel.wait(lambda: polling(kernel))
    kernel.manager.interrupt_kernel()
    kernel.wait(lambda: not polling(kernel))
    kernel.run("%unload_ext tfnbcheck")
    assert kernel.comms[-1]["data"]["unloaded"]
    assert {one["type"] for one in kernel.comms} == {"comm_msg"}


def test_a_page_is_heard_in_mid_cell_and_nobody_is_told_that_the_kernel_is_idle(gpu, tmp_path):
    kernel = gpu(JPY_SESSION_NAME="work.ipynb", STANDIN_GPU_COUNT=8, STANDIN_MEMORY_USED_MIB="1024,2048,4096")
    kernel.load()
    kernel.run("import tfnbcheck.kernel.pages as p\np.ROLL_CALL, p.ASKED_AFTER, p.GONE_AFTER = 0.1, 10**6, 10**6")
    cell = kernel.send("import os; os.environ['CUDA_VISIBLE_DEVICES'] = '2,0'\n" + held_open(tmp_path / "go"))
    kernel.wait(lambda: cell.stdout)
    states, take = [], kernel._take
    kernel._take = lambda message: (states.append(message["content"].get("execution_state")), take(message))
    page = Page(kernel, "side")
    for junk in ({"click": ["x"]}, {"enter": None, "value": {}}, {"shown": 7, "watched": [{}]}):
        page.send(**junk)
    page.send()
    kernel.wait(lambda: page.status.get("text") == "TensorFlow: no GPU · 5.0 of 16.0 GiB")
    assert page.status["title"].endswith("This kernel gets 2 of the 8 GPUs: GPU 0, 2")
    kernel.wait(lambda: page.markup.count("Given to this kernel") == 2)
    kernel.wait(lambda: [kernel.client.session.session] in page.told("pages"))
    assert not any(states)
    assert "fault of its own" not in cell.stderr


def test_a_page_that_has_gone_without_a_word_stops_costing_anything(gpu, tmp_path):
    kernel = gpu(JPY_SESSION_NAME="work.ipynb")
    kernel.load()
    page = Page(kernel, "side")
    kernel.wait(lambda: polling(kernel))
    kernel.send("import tfnbcheck.kernel.pages as p\np.ROLL_CALL = 0.01\n" + held_open(tmp_path / "go"))
    kernel.wait(lambda: [] in page.told("pages") and not polling(kernel) and not page.parts)


@pytest.mark.parametrize("has_extension", [True, False])
def test_a_click_whose_cell_passes_the_deadline_is_answered(gpu, tmp_path, has_extension):
    kernel = gpu(JPY_SESSION_NAME="work.ipynb", CUDA_VISIBLE_DEVICES=7)
    first = kernel.load()
    kernel.wait(lambda: sum(WIDGET in data for data in first.displays) == 2)  # the second is for a missing library
    cell = kernel.send(held_open(tmp_path / "go", PASSES_THE_DEADLINE))
    kernel.wait(lambda: cell.stdout)
    if has_extension:
        page = Page(kernel, next(data[WIDGET]["model_id"] for data in first.displays if WIDGET in data))
        page.click("Fix now")
        kernel.wait(lambda: "Waiting for the running cell" in page.markup)
    else:
        click(kernel, "Unset CUDA_VISIBLE_DEVICES")
    (tmp_path / "go").touch()
    kernel.wait(lambda: "It is too late to fix this process" in kernel.widget_text)
    assert kernel.find("Remember and restart")
    assert kernel.run("os.environ['CUDA_VISIBLE_DEVICES']").value == "7"


def test_a_restart_that_had_to_wait_for_a_cell_is_left_to_the_user(start, driver, tmp_path):
    python = Overlay(tmp_path / "env", "2.21").python  # the fix is remembered in its prefix
    kernel = start(python, LD_LIBRARY_PATH=driver, JPY_SESSION_NAME="work.ipynb", CUDA_VISIBLE_DEVICES=7)
    kernel.load()
    kernel.run(PASSES_THE_DEADLINE)
    page = Page(kernel, "side")
    cell = kernel.send(held_open(tmp_path / "go"))
    kernel.wait(lambda: cell.stdout)
    page.click("Remember and restart")
    page.click("Restart")
    kernel.wait(lambda: "Waiting for the running cell" in page.markup)
    (tmp_path / "go").touch()
    kernel.wait(lambda: "Now restart the kernel" in page.markup)
    assert page.told("restart") == []


def test_a_click_that_waits_is_not_carried_out_by_a_restart_of_the_kernel(gpu, tmp_path):
    kernel = gpu(JPY_SESSION_NAME="work.ipynb")
    kernel.load()
    kernel.run(
        "from tfnbcheck.fixes import plan; plan.fix = lambda _: open('fixed', 'w').close() or []\n"
        "from tfnbcheck.kernel import clicks; clicks.SHUTDOWN_WITHIN = 60"
    )
    page = Page(kernel, "side")
    cell = kernel.send(held_open(tmp_path / "never"))
    kernel.wait(lambda: cell.stdout)
    page.click("Fix now")
    kernel.wait(lambda: "Waiting for the running cell" in page.markup)
    kernel.manager.interrupt_kernel()  # a restart begins with this, so the cell ends a moment before the kernel
    kernel.wait(lambda: cell.done)
    kernel.manager.shutdown_kernel()
    assert not (tmp_path / "fixed").exists()


def test_the_side_panel_keeps_no_result_that_a_later_click_has_reversed(gpu):
    kernel = gpu(JPY_SESSION_NAME="work.ipynb")
    kernel.load()
    page = Page(kernel, "side")
    page.send(fix=True)
    kernel.wait(lambda: "Fixed: Load libcusolver" in page.markup)
    page.click("Undo")
    kernel.wait(lambda: "cannot be unloaded" in page.markup)
    assert "Fixed:" not in page.markup

    kernel.run("import os; os.environ['CUDA_VISIBLE_DEVICES'] = '7'")
    page.click("Fix now")
    page.click("Undo")
    kernel.wait(lambda: "Undone" in page.markup)
    page.click("Fix now")
    kernel.wait(lambda: page.find("Undo"))
    assert "Undone" not in page.markup


def test_a_click_on_a_button_that_its_cell_takes_away_is_refused_in_words(gpu, tmp_path):
    kernel = gpu()
    first = kernel.load()
    kernel.wait(lambda: any(WIDGET in data for data in first.displays))
    cell = kernel.send(held_open(tmp_path / "go", "%tfcheck fix"))
    kernel.wait(lambda: cell.stdout)
    click(kernel, "Load libcusolver")
    (tmp_path / "go").touch()
    kernel.wait(lambda: "Your click on “Fix now” came when that button no longer applied" in cell.shown)


def test_where_the_link_to_the_lab_cannot_be_made_the_widgets_remain(gpu):
    kernel = gpu(JPY_SESSION_NAME="work.ipynb")
    first = kernel.run("del get_ipython().kernel.control_handlers\n%load_ext tfnbcheck")
    kernel.wait(lambda: any(WIDGET in data for data in first.displays))
    assert [kind for data in first.displays for kind in data if "tfnbcheck" in kind] == []
    kernel.click("Fix now")
    kernel.wait(lambda: "Fixed" in first.shown)


def test_outside_jupyter_server_the_lab_gets_nothing(kernel):
    kernel.run("%tfcheck")
    assert kernel.comms == []
