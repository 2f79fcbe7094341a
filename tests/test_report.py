"""What is shared names no user, host or secret, and log text stays text."""

import getpass
import platform
import subprocess
import sys

import pytest
from environments import clean_env
from samples import absl

import tfnbcheck
from tfnbcheck.views import markdown, redact


@pytest.fixture(autouse=True)
def somebody(monkeypatch):
    monkeypatch.setenv("HOME", "/data/people/jroe")
    monkeypatch.setattr(getpass, "getuser", lambda: "jroe")
    monkeypatch.setattr(platform, "node", lambda: "rack9.lab.example")
    redact._patterns.cache_clear()
    yield
    redact._patterns.cache_clear()


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("/data/people/jroe/env and /data/people/jroe2", "~/env and /data/people/jroe2"),
        ("/scratch/jroe/x /home/other/x /Users/other", "/scratch/<user>/x ~/x ~"),
        ("C:\\Users\\J Roe\\env c:\\\\Users\\\\x\\\\y", "~\\env ~\\\\y"),
        ("on rack9.lab.example, rack9:22", "on <host>, <host>:22"),
        ("hostname: node-17; on this host (node-17)", "hostname: <host>; on this host (<host>)"),
        ("GPU-8932f937-d72c-4106-c12f-20bd9faed9f6,GPU-8932f937", "GPU-<uuid>,GPU-<uuid>"),
        ("http://127.0.0.1:8888/lab?token=0a1b2c3d&x=1", "http://127.0.0.1:8888/lab?token=<token>&x=1"),
        ("https://me:hunter22@mirror.example/simple", "https://<token>@mirror.example/simple"),
        ("hf_" + "a" * 30 + " AWS_SECRET_ACCESS_KEY=abcd/efg", "<token> AWS_SECRET_ACCESS_KEY=<token>"),
        ("Authorization: Bearer abcdefgh.123", "Authorization: Bearer <token>"),
        ("2 root error(s); libcudnn.so.9; bearer token failed", "2 root error(s); libcudnn.so.9; bearer token failed"),
    ],
)
def test_redaction(text, clean):
    assert redact.redact(text, strict=True) == clean


def test_log_text_cannot_break_out_of_the_markdown():
    line = absl("E", "x.cc:1", "Unknown flag in XLA_FLAGS: <img>[a](b) ``` /data/people/jroe/f")
    page = markdown.report(tfnbcheck.explain(line))
    assert "\\<img\\>\\[a\\](b)" in page
    assert f"````text\n{line.replace('/data/people/jroe', '~')}\n````" in page


def test_the_report_has_only_the_variables_that_matter(tmp_path):
    env = clean_env(
        tmp_path,
        HOME=tmp_path,
        XLA_FLAGS=f"--xla_dump_to={tmp_path}/dump",
        TF_TOKEN_app="secret",
        EDITOR="ed",
        CUDA_VISIBLE_DEVICES="GPU-8932f937",
    )
    page = subprocess.run([sys.executable, "-m", "tfnbcheck", "report"], env=env, capture_output=True, text=True).stdout
    rows = page.partition("### Variables")[2].partition("###")[0].replace("\\", "").strip().splitlines()[2:]
    assert rows == ["| CUDA_VISIBLE_DEVICES | GPU-<uuid> |  |", "| XLA_FLAGS | --xla_dump_to=~/dump |  |"]
    assert str(tmp_path) not in page.replace("\\", "")


def test_a_command_to_copy_still_runs_and_json_in_a_notebook_is_redacted():
    assert redact.redact_command('"/data/people/jroe/My Envs/python" -m pip') == '"$HOME/My Envs/python" -m pip'
    assert redact.redact_values({"evidence": ["/data/people/jroe/x"], "count": 1}) == {"evidence": ["~/x"], "count": 1}
