"""Finding, trying, installing and undoing a cure, with real pip and uv on small packages that the tests build."""

import json
import os
import re
import socket
import subprocess
import sys

import pytest
from environments import clean_env, lacking, need
from faults import run
from front_end import check, problems
from misfit import COUNT_TRIALS, FIX, IMPORT, RENAMED, WORKS, World, said, uv_that
from wheels import linked_pip, serving, wheel


@pytest.fixture
def world(tmp_path, start):
    return World(tmp_path, start)


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_an_error_that_no_rule_knows_gets_a_card_a_tried_cure_and_an_exact_undo(world, installer):
    if installer == "pip":
        linked_pip(world.python)
    world.publish("helper", "1.5", f"import extra_need\n{WORKS}", ["extra-need"])
    world.publish("extra-need", "1.0", "")
    world.install("tensorflow-extra", "helper==2.0")
    kernel = world.kernel()
    failed = kernel.run(IMPORT)
    kernel.wait(lambda: "[package-conflict]" in failed.shown)
    assert "tensorflow_extra cannot be imported" in failed.shown
    assert "tensorflow-extra 1.0 and helper 2.0" in " ".join(failed.shown.split())

    plan = said(kernel, FIX)
    assert re.search(r"Tried in a copy, and it works.*helper 2.0 → 1.5 \(0.1 MB\) extra-need 1.0", plan)
    assert (" -m pip install" in plan) == (installer == "pip")
    world.assert_untouched()

    done = run(kernel, f"{FIX} --install")
    assert "Trying" not in done.stdout  # the cure is not searched for again
    assert "Restart the kernel" in " ".join(done.shown.split())
    assert "kernelmenu:restart" in done.html
    kernel.restart()
    run(kernel, IMPORT)
    assert "Put back: helper 1.5 → 2.0, extra-need 1.0 → removed" in world.command("undo", "--install").stdout
    world.assert_untouched()
    assert "nothing to undo" in world.command("undo", "--install").stdout


def test_undo_leaves_a_package_that_the_user_has_changed_since(world):
    world.publish("helper", "3.0", WORKS)
    run(world.broken_kernel(), f"{FIX} --install")
    world.install("helper==1.0")
    assert "helper has been changed since" in world.command("undo", "--install").stdout
    assert "helper-1.0" in world.installed()


def test_the_buttons_find_a_cure_and_install_it_only_at_the_second_click(world):
    kernel = world.broken_kernel()
    kernel.click("Find a cure…")
    assert "helper 2.0 → 1.0 (0.1 MB)" in kernel.widget_text
    world.assert_untouched()
    kernel.click("Install")
    assert "helper-1.0" in world.installed()
    assert "Restart the kernel…" in kernel.widget_text


@pytest.mark.parametrize("has_copies_without_dates", [False, True])
def test_pips_index_is_followed_and_the_release_of_the_plug_ins_own_time_is_tried_first(
    world, has_copies_without_dates
):
    for version in ("1.7", "1.8"):
        world.publish("helper", version, RENAMED)
    dates = {"tensorflow_extra-1.0": "2022-02-01", "helper-1.0": "2022-01-01", "helper-1.7": "2023-01-01"}
    with serving(world.index, {**dates, "helper-1.8": "2023-06-01", "helper-2.0": "2024-01-01"}) as (address, asked):
        (world.folder / "pip.conf").write_text(f"[global]\nindex-url = {address}\nextra-index-url = {address}\n")
        world.settings = {"PIP_CONFIG_FILE": world.folder / "pip.conf", "NO_PROXY": "127.0.0.1"}
        if has_copies_without_dates:
            world.settings["PIP_FIND_LINKS"] = world.index
        kernel = world.broken_kernel()
        assert problems(check(kernel)) == ["package-conflict"]
        assert asked == []  # not until the user asks
        cell = run(kernel, f"{FIX} --install")
    assert re.findall(r"Trying: (.*) \(", cell.stdout) == ["helper 2.0 → 1.0"]


def test_a_large_download_waits_for_consent(world):
    world.install("tensorflow-extra", "helper==2.0")
    kernel = world.kernel()
    run(kernel, "import tfnbcheck.fixes.search as search; search.LARGE = 100")
    # As under Run All, the fix is asked for before the background has begun its trial.
    run(kernel, "import tfnbcheck.trials as trials; trials.are_due = lambda facts: False")
    assert kernel.run(IMPORT).error
    cell = run(kernel, FIX)
    assert "Trying" not in cell.stdout
    assert "– Search paused: package-conflict" in cell.shown
    assert re.search(r"needs a download of 0.1 MB: helper 2.0 → 1.0.*--install", " ".join(cell.shown.split()))
    assert "No cure" not in cell.shown
    assert "[package-conflict]" in cell.shown
    kernel.click("Find a cure…")
    assert "needs a download of 0.1 MB" in kernel.widget_text
    world.assert_untouched()
    kernel.click("Install")
    assert "helper-1.0" in world.installed()


def test_a_cure_that_would_break_another_package_is_not_taken(world):
    world.publish("bystander", "1.0", "from helper import new", ["helper"])
    world.install("bystander")
    assert "helper 2.0 → 1.0: bystander could no longer be imported" in said(world.broken_kernel(), f"{FIX} --install")
    assert "helper-2.0" in world.installed()


def test_a_package_whose_declared_need_would_break_moves_along(world):
    world.publish("bystander", "1.0", "", ["helper"])
    world.publish("bystander", "2.0", "", ["helper>=2"])
    world.install("bystander")
    run(world.broken_kernel(), f"{FIX} --install")
    assert world.installed() == ["bystander-1.0", "helper-1.0", "tensorflow_extra-1.0"]


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("raise KeyError", "the test failed with KeyError"),
        ("import os; os.abort()", "the test crashed"),
        ("import time; time.sleep(600)", "the test did not finish in time"),
    ],
)
def test_if_nothing_works_it_says_what_was_tried(world, source, result):
    world.publish("helper", "1.0", source)
    kernel = world.broken_kernel()
    check(kernel)
    run(kernel, "import tfnbcheck.probes.trial as trial; trial.TIME_LIMIT = 3")
    text = said(kernel, f"{FIX} --install")
    assert re.search(f"No cure was found.*no upload dates.*helper 2.0 → 1.0: {result}", text), text
    world.assert_untouched()


def test_with_no_network_it_says_so(world):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # it does not listen, so connections are refused
        address = f"http://127.0.0.1:{dead.getsockname()[1]}/simple"
        world.settings = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": address, "UV_HTTP_RETRIES": 0}
        text = said(world.broken_kernel(NO_PROXY="127.0.0.1"), f"{FIX} --install")
    assert "The package index cannot be reached" in text
    world.assert_untouched()


def test_on_a_full_disk_it_says_so(world, start):
    private = [need("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*private, "true"]).returncode:
        lacking("needs user namespaces")
    world.publish("helper", "1.0", WORKS, **{"helper/big": bytes(20 << 20)})
    world.install("tensorflow-extra", "helper==2.0")
    script = 'mount -t tmpfs -o size=8m none "$TMPDIR" && exec "$0" -m ipykernel_launcher "$@"'
    kernel = start(private[0], [*private[1:], script, str(world.python)], **world.variables())
    kernel.load()
    kernel.run(IMPORT)
    assert "The disk is full" in said(kernel, f"{FIX} --install")
    world.assert_untouched()


def test_a_cancelled_install_is_taken_back(world):
    kernel = world.broken_kernel(UV=uv_that(world, "echo half way; sleep 600"))
    cell = kernel.send(f"{FIX} --install")
    kernel.wait(lambda: "half way" in cell.stdout)
    kernel.manager.interrupt_kernel()
    kernel.wait(lambda: cell.done)
    assert "The environment is as it was" in cell.stdout
    world.assert_untouched()
    kernel.take_reply(cell, 60)
    again = run(kernel, FIX)
    assert ("Would apply: helper 2.0 → 1.0" in again.shown, again.stdout) == (True, "")  # with no second search


def test_a_failed_install_is_taken_back(world):
    text = said(world.broken_kernel(UV=uv_that(world, "exit 1")), f"{FIX} --install")
    assert "The installer failed. The environment is as it was" in text
    world.assert_untouched()


def test_a_failed_install_that_cannot_be_taken_back_is_called_damaged_and_can_be_undone_later(world):
    hidden = world.folder / "hidden"
    kernel = world.broken_kernel(UV=uv_that(world, f"mv {world.index} {hidden}; exit 1"))
    assert "These packages may be damaged: helper" in said(kernel, f"{FIX} --install")
    hidden.rename(world.index)
    assert "Put back" in said(kernel, "%tfcheck undo --install")
    world.assert_untouched()


@pytest.mark.parametrize(
    ("arrange", "advice"),
    [
        (
            "os.makedirs(sys.prefix + '/conda-meta'); open(sys.prefix + '/conda-meta/pixi', 'w')",
            "pixi add --pypi helper==1.0",
        ),
        ("os.symlink(sys.prefix, 'pypoetry'); sys.prefix = os.path.abspath('pypoetry')", "poetry add helper==1.0"),
        (
            "os.access = lambda path, mode: 'site-packages' not in str(path)",
            "do not have permission to write to this environment",
        ),
        (
            "sys.base_prefix = sys.prefix; open('EXTERNALLY-MANAGED', 'w'); path = sysconfig.get_path\n"
            "sysconfig.get_path = lambda name, *a, **k: os.getcwd() if name == 'stdlib' else path(name, *a, **k)",
            "(PEP 668)",
        ),
    ],
    ids=["pixi", "poetry", "read-only", "PEP 668"],
)
def test_an_environment_that_is_not_ours_to_change_gets_the_proved_cure_as_a_command(world, arrange, advice):
    kernel = world.broken_kernel()
    run(kernel, f"import os, sys, sysconfig\n{arrange}")
    text = said(kernel, f"{FIX} --install")
    assert advice in text
    assert re.search("Tried in a copy.*helper==1.0", text)
    world.assert_untouched()


def test_a_name_in_a_message_is_never_installed_and_a_declared_one_is(world):
    world.publish("stranger", "1.0", "")
    world.publish("tensorflow-extra", "2.0", "import stranger")
    world.publish("tensorflow-extra", "3.0", "import stranger", ['stranger; extra == "all"'])
    world.install("tensorflow-extra==2.0")
    (world.index / "tensorflow_extra-1.0-py3-none-any.whl").unlink()
    for version, is_cured in (("2.0", False), ("3.0", True)):
        world.install(f"tensorflow-extra=={version}")
        kernel = world.kernel()
        kernel.run(IMPORT)
        run(kernel, f"{FIX} --install")
        assert ("stranger-1.0" in world.installed()) == is_cured


def test_files_that_are_gone_are_put_back(world):
    world.publish("helper", "2.0", "from .inner import old", **{"helper/inner.py": WORKS})
    world.install("tensorflow-extra", "helper==2.0")
    (world.site / "helper" / "inner.py").unlink()
    kernel = world.kernel()
    kernel.run(IMPORT)
    assert "helper 2.0 again" in said(kernel, f"{FIX} --install")
    kernel.restart()
    run(kernel, IMPORT)


def test_a_module_of_the_users_that_hides_a_package_is_no_conflict_and_is_never_run_by_a_trial(world):
    world.install("tensorflow-extra", "helper==1.0")
    (world.folder / "helper.py").write_text("open('runs', 'a').write('x')")
    kernel = world.kernel()
    run(kernel, "import sys; sys.path.insert(0, '')")
    assert "has no attribute 'old'" in kernel.run(IMPORT).error
    assert (problems(check(kernel)), (world.folder / "runs").read_text()) == ([], "x")


def test_an_import_that_kills_the_kernel_in_one_order_is_cured_by_the_other_and_remembered(world):
    world.publish("clashing", "1.0", "import os, sys\nif 'tensorflow' in sys.modules: os.abort()")
    world.install("clashing")
    kernel, cell = world.kernel(), "import tensorflow\nimport clashing"
    kernel.die(cell)
    notice = kernel.load()
    kernel.wait(lambda: "Importing clashing killed the kernel" in notice.shown)
    assert "imports `clashing` first" in said(kernel, "%tfcheck fix import-clash --install --remember")
    kernel.restart()
    assert "Imports `clashing` first" in run(kernel, cell).stdout
    assert "no longer remembered" in world.command("undo").stdout


def test_the_healthy_path_starts_no_trial_and_an_empty_leftover_is_no_fault(world, start):
    (world.site / "numpy-1.19.0.dist-info").mkdir()
    kernel = start(world.python)
    run(kernel, COUNT_TRIALS)
    kernel.load()
    run(kernel, "%tfcheck fix --install --strict\nimport tensorflow as tf\ntf.ones(2) + 1")
    assert check(kernel)["verdict"] == "ok"
    assert kernel.run("trials").value == []


def test_a_declared_conflict_that_does_no_harm_is_tried_once_and_stays_in_the_panel(world, start):
    world.publish("pandas", "1.0", "raise ImportError", ["numpy<1"])
    world.install("pandas")
    for count in (1, 0):
        kernel = start(world.python)
        run(kernel, COUNT_TRIALS)
        first = kernel.load()
        assert (check(kernel)["verdict"], len(kernel.run("trials").value)) == ("ok", count)
        assert first.shown.startswith("✔")
    assert re.search("pandas 1.0 needs `numpy<1`.*trains a model with them", said(kernel, "%tfcheck"))


def test_the_command_line_foresees_a_conflict_says_what_changed_and_goes_back_to_the_last_good_state(world):
    assert "not yet been seen to work" in world.command("changes").stdout
    for version, source in (("1.0", "raise ImportError"), ("1.5", "raise KeyError"), ("2.0", "raise KeyError")):
        world.publish("jax", version, source, ["numpy<1"] if version == "2.0" else [])
    world.install("jax==1.0")  # TensorFlow imports JAX if it is there, and does without if that is an ImportError
    kernel = world.kernel(WRAPT_DISABLE_EXTENSIONS="", API_TOKEN="made-up")
    run(kernel, "import tensorflow as tf\ntf.ones(2) + 1")
    kernel.wait(lambda: list(world.folder.glob("xdg_state_home/**/worked.json")))
    assert "Nothing has changed since" in run(kernel, "%tfcheck changes").stdout
    assert "made-up" not in next(world.folder.glob("xdg_state_home/**/worked.json")).read_text()

    world.install("jax==2.0")
    changes = world.command("changes", WRAPT_DISABLE_EXTENSIONS="").stdout
    assert re.search(r"last worked on .*\n  jax 1.0 → 2.0\nTo go back.*\n.* jax==1.0\n", changes, re.S), changes
    checked = world.command("check", "--json", WRAPT_DISABLE_EXTENSIONS="")
    root = json.loads(checked.stdout)["findings"][0]
    assert (checked.returncode, root["id"]) == (1, "package-conflict")
    assert re.search(r"jax 2.0 needs `numpy<1`.*It last worked on .* Since then: jax 1.0 → 2.0", root["detail"], re.S)

    assert world.command("fix", WRAPT_DISABLE_EXTENSIONS="").returncode == 1
    fixed = world.command("fix", "--install", WRAPT_DISABLE_EXTENSIONS="")
    assert (fixed.returncode, world.installed()) == (0, ["jax-1.0"]), fixed.stdout + fixed.stderr
    assert "%tfcheck" not in fixed.stdout


def test_a_package_that_is_changed_under_a_running_kernel_asks_for_a_restart(world):
    for version in ("1.0", "2.0"):
        world.publish("pandas", version, f"__version__ = {version!r}")
    world.install("pandas==1.0")
    kernel = world.kernel()
    run(kernel, "import numpy, pandas")
    assert problems(check(kernel)) == []  # or the reading after that cell could see the change, and put the card there
    world.install("pandas==2.0")
    cell = run(kernel, "pass")
    kernel.wait(lambda: "[package-changed]" in cell.shown)
    assert "pandas 1.0 is in use, and 2.0 is now installed" in cell.shown


def test_a_leftover_folder_is_not_taken_for_tensorflow(tmp_path):
    (tmp_path / "site-packages" / "tensorflow" / "python").mkdir(parents=True)
    script = "import sys, tfnbcheck; sys.path.append('site-packages'); print(tfnbcheck.check().findings[0].id)"
    done = subprocess.run([sys.executable, "-c", script], env=clean_env(tmp_path), cwd=tmp_path, capture_output=True)
    assert done.stdout == b"install-damaged\n"


def test_a_fix_from_the_command_line_says_that_it_ends_with_the_command_unless_remembered(world, driver):
    once = world.command("fix", LD_LIBRARY_PATH=driver)
    assert (once.returncode, "Fixed" in once.stdout, "Add `--remember`" in once.stdout) == (1, False, True)
    assert world.command("fix", "--remember", LD_LIBRARY_PATH=driver).returncode == 0
    kernel = world.kernel(LD_LIBRARY_PATH=driver)
    assert "applied what you asked it to remember" in run(kernel, "import tensorflow").stdout


@pytest.mark.parametrize("line", ["helper.old()", "from helper import old"])
def test_a_call_that_needs_a_name_that_has_gone_is_cured_and_a_name_of_the_users_is_not(world, line):
    source = f"import helper\ndef run():\n    {line}\ndef get(name): return getattr(helper, name)"
    world.publish("tensorflow-extra", "1.0", source, ["helper"])
    world.install("tensorflow-extra", "helper==2.0")
    kernel = world.kernel()
    assert "no attribute 'typo'" in kernel.run(f"{IMPORT}\ntensorflow_extra.get('typo')").error
    assert problems(check(kernel)) == []
    failed = kernel.run("tensorflow_extra.run()")
    kernel.wait(lambda: "`helper.old` is needed" in failed.shown)
    run(kernel, f"{FIX} --install")
    kernel.restart()
    run(kernel, f"{IMPORT}\ntensorflow_extra.run()")


def test_a_back_end_that_does_not_exist_is_replaced_by_one_that_is_installed(world):
    kernel = world.kernel(KERAS_BACKEND="pytorch")
    assert "backend : pytorch" in kernel.run("import tensorflow as tf\ntf.keras.Sequential()").error
    assert "Trying: sets `KERAS_BACKEND=tensorflow`" in run(kernel, f"{FIX} --remember").stdout
    kernel.restart()
    run(kernel, "import tensorflow as tf\ntf.keras.Sequential()")


def test_a_package_that_says_in_its_own_words_what_it_lacks_gets_it(world):
    source = (
        "try: import yaml\nexcept ImportError: yaml = None\n"
        "def run():\n    if yaml is None: raise ImportError('This needs PyYAML. Or `pip install stranger`.')"
    )
    world.publish("tensorflow-extra", "1.0", source)
    world.publish("stranger", "1.0", "")
    wheel(world.index, "pyyaml", "1.0", {"yaml/__init__.py": ""})
    world.install("tensorflow-extra")
    kernel = world.kernel()
    assert "needs PyYAML" in kernel.run(f"{IMPORT}\ntensorflow_extra.run()").error
    assert problems(check(kernel)) == ["package-conflict"]
    run(kernel, f"{FIX} --install")
    assert world.installed() == ["pyyaml-1.0", "tensorflow_extra-1.0"]
