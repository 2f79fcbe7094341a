"""The quick tier stays quick whatever tests are added."""

import os
import re
import subprocess
import sys

from environments import ROOT, need_linux

TESTS = """
import subprocess, sys, pytest
from environments import need, tensorflow

def test_plain(): pass
def test_process(): subprocess.run([sys.executable, "-c", ""])
def test_environment(): tensorflow("2.21")
@pytest.mark.quick
def test_marked_process(): subprocess.run([sys.executable, "-c", ""])
@pytest.mark.quick
def test_marked_environment(): tensorflow("2.21")
@pytest.mark.quick
def test_marked_browser(): need("chromium")
"""


def test_it_leaves_out_what_is_slow_and_fails_a_marked_test_that_is(tmp_path):
    need_linux()
    (tmp_path / "test_new.py").write_text(TESTS)
    options = ["-c", ROOT / "pyproject.toml", "-p", "conftest", "-p", "no:cacheprovider", "--quick", "-v"]
    command = [sys.executable, "-m", "pytest", *options, tmp_path]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": str(ROOT / "tests")}, capture_output=True, text=True
    )
    assert dict(re.findall(r"::test_(\w+) ([A-Z]+)", done.stdout)) == {
        "plain": "PASSED",
        "process": "SKIPPED",
        "environment": "SKIPPED",
        "marked_process": "PASSED",
        "marked_environment": "FAILED",
        "marked_browser": "FAILED",
    }, done.stdout + done.stderr
