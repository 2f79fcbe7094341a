"""What a kernel's children are handed, without TensorFlow itself."""

import sys

from commands import run
from environments import clean_env, need_linux
from native_lines import HARMLESS, OUT_OF_MEMORY


def test_a_functions_own_variables_still_reach_a_shell_line(kernel):
    assert kernel.run("def greet(name):\n    !echo $name\ngreet('Ada')").stdout.strip() == "Ada"


def test_an_old_log_that_is_printed_gets_no_card_and_no_fold(kernel, tmp_path):
    need_linux()
    (tmp_path / "old.log").write_text(HARMLESS + OUT_OF_MEMORY)
    for code in ("!cat old.log", "%%bash\ncat old.log >&2", f"!{sys.executable} -c \"print(open('old.log').read())\""):
        cell = kernel.run(code)
        assert ((cell.stdout + cell.stderr).split(), cell.shown) == ((HARMLESS + OUT_OF_MEMORY).split(), "")


def test_a_pythons_own_sitecustomize_and_path_are_as_without_us(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mark = 'theirs'")
    env = clean_env(tmp_path)
    env["PYTHONPATH"] += f":{tmp_path}"
    code = "import sys, sitecustomize; print(sitecustomize.mark, [one for one in sys.path if one.endswith('site')])"
    for python in (sys.executable, sys._base_executable):
        done = run(tmp_path, python, "-c", code, env=env)
        assert (done.stdout, done.stderr) == ("theirs []\n", "")


def test_a_child_can_check_before_it_imports_a_framework(tmp_path):
    done = run(tmp_path, sys.executable, "-c", "import tfnbcheck; print(tfnbcheck.check().faults)")
    assert (done.stdout, done.stderr) == ("()\n", "")
