"""What one line of a log is, from its syntax alone."""

from __future__ import annotations

import re
from typing import Container, NamedTuple

# Every repeat is bounded, so each search is linear in the length of the line.
_PLACE = r"(?:\S{1,300}\.(?:cc|h|mm|cpp|cu|py|C)|\S{0,300}\.(?:cc|h)):\d{1,6}\] ?"
_HEADER = re.compile(
    r"(?:\d{4}\D\d\d\D\d\d \d\d:\d\d:\d\d\.\d{1,9}: {1,2}(?P<dated>[IWEF])\b"
    r"|(?P<absl>[IWEF])\d{4} [\d:.]{3,32}(?: {1,16}\d{1,20}\b)?"
    rf"|(?<!\w)(?P<bare>[IWEF])(?= {_PLACE}))"
    rf"(?: {{1,2}}(?P<place>{_PLACE}))?"
)
_START = re.compile(rf"{_HEADER.pattern}|Traceback \(most recent call last\)")
_MAYBE_HEADER = re.compile(r"[IWEF](?![a-z])")  # many times quicker
_PLACE_ONLY = re.compile(r"\.(?:cc|h):\d{1,6}\] ?")
_SIGNALS = (
    "Killed",
    "Aborted",
    "Abort trap",
    "Segmentation fault",
    "Illegal instruction",
    "Bus error",
    "Floating point exception",
)
# Each branch starts with a letter, which lets the search skip ahead.
_FATAL = re.compile(
    "|".join(rf'{signal}(?: ?\((?:core dumped|核心已转储)\)|: \d{{1,2}})?\s{{0,9}}(?:$|")' for signal in _SIGNALS)
    + "|Fatal Python error|Windows fatal exception|terminate called"
)
_ERROR = re.compile(
    r"E(?<=\wE)(?:rror|xception)(?: ?[:：]| \(see above| {2,80}Traceback)|Traceback \(most recent call last"
    r"|\[Op:|Graph execution error|root error\(s\) found|: [Ee]rror[: ][ #*A-Z]|LLVM ERROR"
)
_EXCEPTION = re.compile(r"[\w.]{0,80}(?:Error|Exception): ")
_RELAYED = re.compile(rf"(?:UNKNOWN:|INVALID_ARGUMENT:|Unknown:|Invalid argument:) {_EXCEPTION.pattern}")
_LEVEL = re.compile(r"\W{0,12}(?:ERROR|FATAL|CRITICAL|[Ee]rror|[Ff]atal)(?: error)? ?[:\]]")
_PYTHON = re.compile(r"WARNING:(?:tensorflow|absl|root):|INFO:(?:tensorflow|absl|root):|W(?<=\wW)arning: ")
# Lines that TensorFlow prints as the rest of the record before them.
MORE = re.compile(
    rb"\s{1,16}\[\[[{A-Za-z]|=== Source Location Trace|(?:external|tensorflow|third_party|xla|\./)\S{1,200}:\d{1,6}\s?$"
)
_ESCAPES = re.compile(r"(?:\x1b|\\u001b|\\x1b|\\033|␛)\[[0-9;?]{0,32}[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")
_CHINESE = {"段错误": "Segmentation fault", "非法指令": "Illegal instruction", "已杀死": "Killed"}
# A line that `parse` does not call plain has one of these words, in any case, or one of these marks. So has one that
# `clean` would change.
WORDS = frozenset(
    b"i w e f cc h tensorflow absl root op killed aborted abort segmentation illegal fatal error critical terminate "
    b"traceback".split()
)
_ESCAPE_MARKS = (b"\x1b", b"1b[", b"33[", *map(str.encode, ["␛", *_CHINESE]))
MARKS = (b"rror", b"xception", b"arning", *_ESCAPE_MARKS)
# A line of UTF-8 that `clean` would change has one of these.
UNCLEAN_MARKS = (*_ESCAPE_MARKS, *(chr(code).encode() for code in (*range(9), *range(11, 32), 127, 160)), b"&")
# Numbers, decimal or hexadecimal, are what differs between two prints of one message.
_NUMBERS = b"0123456789abcdef"
SAMPLE = 1 << 14  # bytes that show whether the lines of a text repeat


class Line(NamedTuple):
    """`kind` is one letter, so that a regular expression can group lines into records.

    N: native record. D: its date and level, cut off before the source file. T: its tail, from the source file on.
    X: a message from Python or the shell. P: plain text.
    """

    kind: str
    level: str = ""  # I, W, E or F
    start: int = 0  # where the record starts: a progress bar or a launcher's prefix can come first
    body: int = 0  # where its message starts


_PLAIN = Line("P")


def parse(text: str) -> Line:
    if _MAYBE_HEADER.search(text) and (header := _HEADER.search(text)):
        level = header["dated"] or header["absl"] or header["bare"]
        return Line("N" if header["place"] else "D", level, header.start(), header.end())
    if place := _PLACE_ONLY.search(text):
        return Line("T", body=place.end())
    if fatal := _FATAL.search(text):
        return Line("X", "F", body=fatal.start())
    if _PYTHON.search(text):
        return Line("X", "W")
    if _ERROR.search(text) or _LEVEL.match(text):
        return Line("X", "E")
    return _PLAIN


def error_marks() -> list[bytes]:
    """A clean line to which `parse` gives the level E or F has one of these."""
    levels = [form.format(level) for level in "EF" for form in ("{} ", ": {}", ":  {}")]
    dates = [f"{level}{month:02}" for level in "EF" for month in range(100)]
    words = ["rror", "xception", "atal", "ERROR", "FATAL", "CRITICAL", "Traceback", "[Op:", "terminate called"]
    return [mark.encode() for mark in (*levels, *dates, *words, *_SIGNALS)]


def relays_exception(text: str, bare_too: bool) -> bool:
    """Whether native code is quoting an exception from Python code that it called, such as a dataset's generator.

    It puts a status first, and then repeats the traceback, whose source lines and last line are `bare`.
    """
    return bool(_RELAYED.search(text) or (bare_too and (_EXCEPTION.match(text) or text.startswith("    "))))


def separate(text: str) -> list[str]:
    """The records of a line that holds several, as when threads print at once or a paste has lost its line ends."""
    starts = [found.start() for found in _START.finditer(text)][1:]
    return [text[start:end] for start, end in zip([0, *starts], [*starts, len(text)])]


def clean(data: bytes) -> str:
    """The text without colours, control characters, and the HTML entities that pasting leaves."""
    text = data.decode("utf-8", "replace")
    if not text.replace("\n", "").isprintable() or "[" in text:
        text = _ESCAPES.sub("", text).replace("\xa0", " ")
    for foreign, english in () if text.isascii() else _CHINESE.items():  # the shell's; phrases hold only ASCII
        text = text.replace(foreign, english)
    if "&" in text and ";" in text:
        import html

        return html.unescape(text)
    return text


def shape(data: bytes) -> bytes:
    """A key that is equal for lines that differ only in their numbers. Line ends stay where they are."""
    return data.translate(None, _NUMBERS)


def new_shapes(data: bytes, known: Container[bytes]) -> list[bytes]:
    return [one for one in set(shape(data).split(b"\n")) if one not in known]
