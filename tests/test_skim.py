"""Among lines that never repeat only some are read, and the result is that of reading them all."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import CAUSES, HARMLESS, UNEXPLAINED
from test_rules import FORMS

from tfnbcheck.diagnose import scan, skim
from tfnbcheck.diagnose.report import read_log
from tfnbcheck.diagnose.sieve import Sieve
from tfnbcheck.diagnose.tally import Tally
from tfnbcheck.logs import formats
from tfnbcheck.logs.files import read_text
from tfnbcheck.model.messages import UNKNOWN, Origin

pytest.importorskip("ahocorasick_rs", reason="it has no wheel for this Python")

RECORDS = [*("\n".join(lines) for _, _, lines in CAUSES), *HARMLESS.values(), *UNEXPLAINED]
PARTS = [
    *[
        "E",
        "F",
        "W",
        "e",
        " ",
        ":",
        ": ",
        "0000 ",
        "1231 ",
        "00:00:1.5 7 ",
        "2030-02-03 04:05:06.7: ",
        "a.cc:12] ",
        "b.py:3] ",
        "x",
        "(core dumped)",
        "]",
        "[Op:",
    ],
    *[
        "Value",
        "Error",
        "Exception",
        "error",
        "ERROR",
        "Fatal",
        "FATAL",
        "CRITICAL",
        "Killed",
        "Bus error",
        "Abort trap",
        "terminate called",
    ],
    *["Traceback (most recent call last)", "Fatal Python error", "Windows fatal exception", "LLVM ERROR"],
    *[
        "\x1b[31m",
        "\\u001b[0m",
        "\\x1b[1m",
        "\\033[m",
        "␛[0m",
        "\x00",
        "\x7f",
        "\r",
        "\xa0",
        "&#69;",
        "&amp;",
        "段错误",
        "é",
    ],
]


def among_other_lines(form):
    rng, lines = random.Random(form), []
    for record in RECORDS:
        names = ("".join(rng.choices("ghijklmnopqrstuvwxyz", k=40)) for _ in range(rng.randrange(25, 60)))
        lines += [*(f"read /data/{name}.png" for name in names), FORMS[form](record)]
    return "\n".join([*lines, ""])


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_log_gives_the_same_sightings(form, monkeypatch):
    text, sizes, thin = among_other_lines(form), [], skim.without_idle_lines
    monkeypatch.setattr(scan, "LONG_LOG", 0)
    monkeypatch.setattr(skim, "without_idle_lines", lambda data: data)
    wanted = read_log(read_text(text))
    monkeypatch.setattr(
        skim, "without_idle_lines", lambda data: sizes.append(len(data) - len(thin(data))) or thin(data)
    )
    assert read_log(read_text(text)) == wanted
    assert sum(sizes) > 10_000


@pytest.mark.parametrize("form", ["clean", "ray", "typography", "html entities"])
def test_a_stream_passes_and_holds_the_same_lines_without_the_library(form, monkeypatch):
    def sift(data):
        sieve = Sieve(Tally(Origin("native")))
        passed = b"".join(sieve.feed(data[start : start + 30_000]) for start in range(0, len(data), 30_000))
        # Once there are enough examples of unknown errors, more are not looked for.
        return passed, sieve.held, [one.records if one.id == UNKNOWN else one for one in sieve.tally.sightings()]

    data = among_other_lines(form).encode()
    skimmed = sift(data)
    monkeypatch.setattr(skim, "IS_AVAILABLE", False)
    assert skimmed == sift(data)
    assert skimmed[1] > 50


@pytest.mark.parametrize(
    "line",
    [
        "E1231 00:00:1.5 7 a.cc:12] new words",
        "2030-02-03 04:05:06.7: F\tnew words",
        "E a.cc:12] new words",
        "W0000 00:00:1.5 7 a.cc:12] new words E0000 00:00:1.5 7 a.cc:12] and more",
        "Skipping registering GPU dev\x1b[0mices...",
        "Skipping registering GPU&#32;devices...",
        "oom\u2011kill",
    ],
)
def test_a_header_alone_or_a_phrase_in_disguise_is_chosen(line):
    lines = [b"before", line.encode(), b"after"]
    assert skim.lines_to_read(b"\n".join(lines), lines) == {1}


@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=5).map("".join), min_size=20, max_size=20))
def test_every_error_is_chosen_and_every_unclean_line_is_marked(texts):
    lines = [text.encode() for text in texts]
    errors = {n for n, line in enumerate(lines) if formats.parse(formats.clean(line)).level in ("E", "F")}
    assert errors <= skim.lines_to_read(b"\n".join(lines), lines)
    for line in lines:
        assert formats.clean(line).encode() == line or any(mark in line for mark in formats.UNCLEAN_MARKS)
