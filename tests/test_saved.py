"""What is saved with a notebook reads well without a kernel, stays small, and names nobody."""

import json
import subprocess
import sys

import nbformat
from environments import clean_env, tensorflow
from kernels import WIDGET

from tfnbcheck.model.findings import Finding, Report
from tfnbcheck.views import html

NOISE = "I0000 00:00:%d.5 7 port.cc:153] oneDNN custom operations are on. You may see slightly different numerical results\\n"
FAULT = "W0000 00:00:%d.5 7 gpu_device.cc:2365] Cannot dlopen some GPU libraries.\\n"


def nbconvert(tmp_path, notebook, *options, **variables):
    nbformat.write(notebook, tmp_path / "in.ipynb")
    command = [sys.executable, "-m", "nbconvert", "--stdout", *options, tmp_path / "in.ipynb"]
    done = subprocess.run(command, env=clean_env(tmp_path, **variables), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return done.stdout


def test_execute_saves_the_findings_and_no_widget_and_stays_small_after_a_flood(tmp_path, driver):
    spec = tmp_path / "kernels" / "tensorflow" / "kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [str(tensorflow("2.21")), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "TensorFlow", "language": "python"}))
    flood = f"import os\nfor n in range(50_000): os.write(2, b'{NOISE}{FAULT}' % (n, n))"
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(code) for code in ("%load_ext tfnbcheck", flood, "%tfcheck")]
    )
    options = "--execute", "--to=notebook", "--ExecutePreprocessor.kernel_name=tensorflow"
    saved = nbconvert(tmp_path, notebook, *options, JUPYTER_PATH=tmp_path, LD_LIBRARY_PATH=driver)
    assert WIDGET not in saved
    assert len(saved) < 30_000
    page = nbconvert(tmp_path, nbformat.reads(saved, 4), "--to=html", "--template=basic")
    for words in (
        "will not use your Stand-in GPU",
        "%tfcheck fix",
        "50,000 harmless",
        "0.2 of 8.0 GiB",
        "in another folder",
    ):
        assert words in page
    assert "is looking" not in page


def test_a_notebook_saved_with_live_buttons_exports_without_them(start, tmp_path, driver):
    python = tensorflow("2.21")
    variables = {"LD_LIBRARY_PATH": driver, "STANDIN_PROCESSES": "4194000:512", "HOME": python.parents[2]}
    kernel = start(python, **variables)
    cells = [kernel.load(), kernel.run("%tfcheck")]
    kernel.wait(lambda: "4194000" in kernel.widget_text)
    notebook = nbformat.v4.new_notebook()
    for cell in cells:
        outputs = [nbformat.v4.new_output(one["type"], one["data"], metadata=one["metadata"]) for one in cell.outputs]
        notebook.cells.append(nbformat.v4.new_code_cell(outputs=outputs))
    saved = nbformat.writes(notebook)
    assert saved.count(WIDGET) == 2
    assert "4194000" not in saved
    assert str(python.parents[2]) not in saved
    page = nbconvert(tmp_path, notebook, "--to=html", "--template=basic")
    assert page.count("It needs <code>libcusolver.so.11</code>") == 2
    assert "Fix now" not in page
    assert "widget-view" not in page


def test_an_output_carries_only_the_rules_that_it_uses():
    line = html.page(html.line("ok", "All is well"))
    card = html.page(html.finding(Finding("cause", "broken", "Title", "It needs `this`.")))
    assert len(line) < 600
    assert ".tfnb-ok{" in line
    assert all(rule in card for rule in (".tfnb-card{", ".tfnb-broken{", " code{"))
    assert not any(rule in card for rule in (".tfnb-ok", ".tfnb-chain", " table", "url(", "@import"))


def test_every_field_of_a_finding_stays_text():
    tag = '"><img src=x>'
    findings = (
        Finding("cause", "broken", tag, f"`{tag}`", (tag,)),
        Finding("noise", "harmless", tag, tag, (tag,), count=1),
    )
    markup = html.overview(Report("TensorFlow", "degraded", None, findings, (tag,)))
    assert "<img" not in markup
    assert markup.count("&quot;&gt;&lt;img src=x&gt;") == 8
