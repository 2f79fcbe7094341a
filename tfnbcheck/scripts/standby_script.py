"""Runs beside the command, with nothing but the standard library. `standby.py` says why.

Its stdin brings questions, and ends when `run` does. Its first argument is the descriptor of the command's channel.
"""

import os
import signal
import sys
import time
from contextlib import suppress

RECENT = 2.0  # seconds for which a signal counts as the one that `run` asks about


def answer_questions(watched: "list[int]") -> None:
    heard: dict[int, float] = {}
    for number in watched:
        signal.signal(number, lambda number, _: heard.update({number: time.monotonic()}))
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)
    while question := os.read(0, 1):
        is_recent = question[0] in heard and time.monotonic() - heard.pop(question[0]) < RECENT
        os.write(1, bytes([is_recent]))


def copy(channel: int) -> None:
    while block := os.read(channel, 1 << 16):
        while block:
            block = block[os.write(2, block) :]


def main() -> None:
    channel = int(sys.argv[1])
    if sys.platform == "win32":
        import msvcrt

        channel = msvcrt.open_osfhandle(channel, os.O_RDONLY | os.O_BINARY)
        msvcrt.setmode(2, os.O_BINARY)
    with suppress(OSError):
        answer_questions([int(word) for word in sys.argv[2].split()])
    with suppress(OSError):
        copy(channel)


if __name__ == "__main__":
    main()
