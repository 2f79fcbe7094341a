"""`%tfcheck` and `%%tfcheck`. They never prompt and never restart."""

from __future__ import annotations

import argparse
import shlex
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, magics_class

from .cell import Cell
from .settings import Settings
from .watcher import Watcher


class BrokenEnvironmentError(RuntimeError):
    """Raised by `%tfcheck --strict`."""

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `%tfcheck?`")


def _parse(line: str) -> argparse.Namespace:
    parser = _Parser("%tfcheck", add_help=False)
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("-h", "--help", action="store_const", const="help", dest="asked")
    commands = parser.add_subparsers(dest="command")
    names = ["fix", "undo", "changes", "recommend", "verify", "workers", "log", "report", "explain", "mute", "unmute"]
    sub = {name: commands.add_parser(name, add_help=False) for name in names}
    for name, count in (("fix", "*"), ("explain", "*"), ("mute", "+"), ("unmute", "+")):
        sub[name].add_argument("names", nargs=count)
    for option in ("--remember", "--install", "--dry-run"):
        sub["fix"].add_argument(option, action="store_true")
    sub["undo"].add_argument("--install", action="store_true")
    for name in ("fix", "verify", "workers"):
        sub[name].add_argument("--strict", action="store_true", default=argparse.SUPPRESS)
    for name in ("explain", "recommend"):
        sub[name].add_argument("--json", action="store_true")
    sub["recommend"].add_argument("--create")
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""  # a backslash is part of a Windows path
    try:
        words = list(lexer)
    except ValueError as error:
        raise UsageError(str(error)) from None
    return parser.parse_args(words[: words.index("#")] if "#" in words else words)


@magics_class
class TFCheck(Magics, Settings):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.watcher = Watcher(shell, self)

    @line_cell_magic
    def tfcheck(self, line: str, cell: str | None = None) -> None:
        """Will TensorFlow use the GPU, and if not, what mends it?

        %tfcheck [--strict]     the panel; --strict raises if the verdict is broken, also after fix, verify or workers
        %tfcheck fix [CAUSE ...] [--remember] [--install] [--dry-run]
                                apply remembered and process-only fixes, or those for the causes named;
                                --install also finds a cure by trying some, and installs it
        %tfcheck undo [--install]
                                take back what can be, and forget remembered fixes; --install puts old versions back
        %tfcheck changes        what differs from the last time that TensorFlow worked here
        %tfcheck recommend [--json] [--create NAME]
                                the newest TensorFlow that works on this machine; --create builds it as a new kernel
        %tfcheck verify         run real computations in a child process, and compare them with the CPU
        %tfcheck workers        check each worker of the notebook's Dask client
        %tfcheck log            every captured native line
        %tfcheck report         a redacted Markdown report for a bug tracker
        %tfcheck explain FILE   diagnose a saved log or notebook; %%tfcheck explain takes the log as the cell
        %tfcheck mute CAUSE     show no card for a cause; unmute reverses it

        Settings: %config TFCheck
        """
        from . import commands

        arguments = _parse(line)
        if arguments.asked:
            print(TFCheck.tfcheck.__doc__)
        elif cell is not None and arguments.command != "explain":
            raise UsageError("The cell form is only for `%%tfcheck explain`, with a log pasted under it.")
        else:
            arguments.text = cell
            why_broken = commands.run(self.watcher, Cell(self.shell), arguments)
            if why_broken:
                raise BrokenEnvironmentError(why_broken)
