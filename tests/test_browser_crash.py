"""One notice for each crash, under the cell that was running: in Chromium, with Jupyter's default settings."""

import json
import signal
import sys

import nbformat
import psutil
import pytest
from browser import Jupyter, until
from environments import clean_env, need_linux
from playwright.sync_api import expect

LOAD = "%load_ext tfnbcheck"
FATAL = "F0000 00:00:1.5 7 parse_flags_from_env.cc:234] Unknown flag in TF_XLA_FLAGS: --bogus"
CRASH = f"import os; os.write(2, b'{FATAL}\\n'); os.abort()"
SAY_PID = "import os, pathlib; pathlib.Path('pid').write_text(f'{os.getpid()}\\n')"
TRAIN = f"{SAY_PID}  # époque\nimport time; time.sleep(600)"
HOLD_GIL = f"{SAY_PID}\nimport ctypes\nwhile True: ctypes.PyDLL(None).system(b'sleep 15')"
# The page's next connection opens and then carries nothing, as when it has reached a dead kernel's ports.
GO_DEAF_ONCE = """() => {
    const settings = jupyterapp.shell.currentWidget.sessionContext.session.kernel.serverSettings;
    settings.WebSocket = class extends WebSocket {
        constructor(...values) { super(...values); settings.WebSocket = WebSocket; }
        send() {}
        set onmessage(_) {}
    };
}"""


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    need_linux()
    jupyter = Jupyter(tmp_path_factory.mktemp("jupyter"), base_url="/user/someone/")
    yield jupyter
    jupyter.close()


@pytest.fixture
def notebook(jupyter, tmp_path):
    opened = []

    def notebook(*cells, **options):
        opened.append(jupyter.open(cells, sys.executable, clean_env(tmp_path), **options))
        return opened[-1]

    yield notebook
    for one in opened:
        one.close()
        assert [error for error in one.errors if "tfnbcheck" in error] == []


def notices(lab):
    """The title of each, by its cell, as the notebook would be saved."""
    cells = lab.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")
    texts = [
        (index, "".join(output.get("data", {}).get("text/plain", "")))
        for index, cell in enumerate(cells)
        for output in cell.get("outputs", ())
    ]
    return [(index, text.splitlines()[0][2:]) for index, text in texts if "The previous kernel" in text]


def start_cell(lab, index):
    """Gives the kernel's process once the cell is running."""
    file = lab.path.with_name("pid")
    file.unlink(missing_ok=True)
    lab.run(index, wait=False)
    until(lambda: file.exists() and file.read_text().endswith("\n"))
    return psutil.Process(int(file.read_text()))


def kill_unseen(kernel, number):
    """Waits until Jupyter has started the next one."""
    server, command = kernel.parent(), kernel.cmdline()
    kernel.send_signal(number)

    def is_next(process):
        try:
            return process != kernel and process.cmdline() == command
        except psutil.Error:
            return False

    until(lambda: any(map(is_next, server.children())))


def leave(lab):
    """Saves the notebook and goes to another page. Gives the address to come back to."""
    address = lab.page.url
    lab.command("docmanager:save")
    lab.page.goto("about:blank")
    return address


def test_run_all_that_dies_at_once_is_explained_each_time(notebook):
    lab = notebook(LOAD, CRASH, "pass")
    for attempt in range(2):
        if attempt:
            lab.page.evaluate(GO_DEAF_ONCE)
        lab.page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        lab.button("Ok").click()
        for words in (FATAL, "Remove the flag"):
            expect(lab.cell(1)).to_contain_text(words)
        assert notices(lab) == [(1, "The previous kernel crashed in cell 2")]
        lab.wait_for_kernel()
    expect(lab.run(0)).to_contain_text("TensorFlow is not installed")
    expect(lab.cell(0)).not_to_contain_text("already loaded")
    assert len(notices(lab)) == 1
    assert "tfnbcheck_crash" not in json.dumps(lab.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON()"))


def test_a_kill_after_a_reload_is_explained_and_an_interrupt_or_a_restart_is_not(notebook):
    lab = notebook(LOAD, TRAIN, HOLD_GIL, "pass")
    lab.run(0)
    start_cell(lab, 1)
    lab.command("notebook:interrupt-kernel")
    expect(lab.cell(1)).to_contain_text("KeyboardInterrupt")
    for index in (1, 2):
        start_cell(lab, index)
        lab.restart()
        expect(lab.run(0)).to_contain_text("TensorFlow is not installed")
    assert notices(lab) == []
    assert not any("tell_of_crash" in frame for frame in lab.sent)

    kernel = start_cell(lab, 1)
    lab.reload(busy=True)
    kernel.terminate()
    lab.button("Ok").click()
    expect(lab.cell(1)).to_contain_text("Another program ended it, with SIGTERM")
    assert notices(lab) == [(1, "The previous kernel ended abruptly in cell 2")]


def test_a_crash_with_the_page_closed_waits_for_any_browser_even_in_an_old_notebook(notebook, jupyter):
    lab = notebook(LOAD, "pass", TRAIN, "pass")
    lab.run(0)
    kernel = start_cell(lab, 2)
    until(lambda: any("tfnbcheck:watched" in file.read_text() for file in workspaces(jupyter, lab)))
    address = leave(lab)
    old = nbformat.read(lab.path, 4)
    old.nbformat_minor = 4  # its cells get new ids in each page
    for cell in old.cells:
        del cell["id"]
    lab.path.write_text(json.dumps(old))
    kill_unseen(kernel, signal.SIGSEGV)
    lab.page.goto(f"{jupyter.url}api")
    lab.page.evaluate("localStorage.clear()")
    lab.page.goto(address)
    expect(lab.cell(2)).to_contain_text("A compiled library crashed")
    assert notices(lab) == [(2, "The previous kernel crashed in cell 2")]


def test_each_tab_of_a_notebook_gets_the_notice(notebook):
    # A kernel that dies in its first ten seconds gets new ports, which the two tabs find at different times.
    die = (
        "import os, psutil, time\nwhile time.time() < psutil.Process().create_time() + 16: time.sleep(0.1)\nos._exit(3)"
    )
    first = notebook(LOAD, die, app="notebook")
    second = first.second_tab()
    first.run(0)
    expect(second.status).to_be_visible()
    first.run(1, wait=False)
    for lab in (first, second):
        expect(lab.cell(1)).to_contain_text("with exit status 3")
        assert notices(lab) == [(1, "The previous kernel ended abruptly in cell 2")]


def workspaces(jupyter, lab):
    return jupyter.home.glob(f"config/lab/workspaces/{lab.path.parent.name}*")


def test_notebook_7_remembers_too_and_a_notice_that_a_cell_brings_moves_to_its_place(notebook, jupyter):
    lab = notebook(LOAD, TRAIN, TRAIN + " ", app="notebook")
    lab.run(0)
    kernel = start_cell(lab, 1)
    lab.page.wait_for_function("localStorage['tfnbcheck:watched']")
    address = leave(lab)
    kill_unseen(kernel, signal.SIGKILL)
    lab.page.goto(address)
    expect(lab.cell(1)).to_contain_text("killed from outside")

    lab.wait_for_kernel()
    kernel = start_cell(lab, 2)
    leave(lab)
    kill_unseen(kernel, signal.SIGABRT)
    lab.page.goto(f"{jupyter.url}api")
    lab.page.evaluate("localStorage.clear()")  # as in another browser, which cannot know that tfnbcheck was there
    lab.page.goto(address)
    lab.wait_for_kernel()
    lab.run(0)
    expect(lab.cell(2)).to_contain_text("A compiled library ended the process")
    assert [index for index, _ in notices(lab)] == [1, 2]


def test_nothing_runs_in_a_kernel_that_never_had_it_and_a_late_load_keeps_the_cells_numbers(notebook):
    lab = notebook(SAY_PID, "'tfnbcheck' in get_ipython().extension_manager.loaded", "import os; os._exit(3)")
    kernel = start_cell(lab, 0)
    lab.wait_for_kernel()
    # Without tfnbcheck, nothing mends a page that has reconnected to the old ports.
    address = leave(lab)
    kill_unseen(kernel, signal.SIGABRT)
    lab.page.goto(address)
    lab.wait_for_kernel()
    for _ in range(4):
        expect(lab.run(1)).to_contain_text("False")
    assert not any("tell_of_crash" in frame for frame in lab.sent)
    lab.command("tfnbcheck:open")
    lab.run(2, wait=False)
    lab.button("Ok").click()
    expect(lab.cell(2)).to_contain_text("with exit status 3")
    assert notices(lab) == [(2, "The previous kernel ended abruptly in cell 5")]
    expect(lab.page.locator(".jp-InputPrompt").nth(2)).to_have_text("[5]:")
