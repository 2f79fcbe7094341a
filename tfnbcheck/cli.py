"""The command line.

Exit status: 1 if any verdict is broken, 2 for wrong usage or an unreadable input, else 0. `run` gives its command's.
"""

from __future__ import annotations

import argparse
import atexit
import errno
import gc
import io
import json
import os
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Callable, NoReturn, Sequence

from .version import __version__

if TYPE_CHECKING:
    from .model.facts import Facts
    from .model.findings import Report
    from .model.recommendation import Recommendation


def _say(words: str, end: str = "\n") -> None:
    """A reader that has left, such as `head`, changes neither what the command does nor its exit status."""
    try:
        print(words, end=end, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is a closed pipe on Windows
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _print(report: Report, as_json: bool) -> int:
    from .views import commands, text

    _say(json.dumps(commands.report_for_shell(report).to_dict()) if as_json else text.report(report, shell=True))
    return int(report.verdict == "broken")


def _check(arguments: argparse.Namespace) -> int:
    from . import survey

    report = survey.check()
    status = _print(report, arguments.json)
    if arguments.require_gpu and not report.gpu_usable:
        print("tfnbcheck: `--require-gpu` was given, and no GPU is sure to be used.", file=sys.stderr)
        return 1
    return status


def _run(arguments: argparse.Namespace) -> int:
    from .scripts.run import run

    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not words:
        print("tfnbcheck: name the command to run, as in: tfnbcheck run python train.py", file=sys.stderr)
        return 2
    return run(words, arguments.require_gpu, folds=not arguments.no_fold)


def _explain(arguments: argparse.Namespace) -> int:
    from .diagnose.ranks import explain_each
    from .diagnose.report import explain
    from .logs.files import UnreadableError, read_file
    from .views import groups

    status = 0
    reports: list[tuple[str, Report]] = []
    for file in arguments.files:
        name = "standard input" if file == "-" else file
        try:
            if arguments.json:
                status = max(status, _print(explain(read_file(file)), as_json=True))
            else:
                reports += explain_each(name, read_file(file))
        except UnreadableError as error:
            message = f"{name} {error}"
            print(f"tfnbcheck: {message}", file=sys.stderr)
            if arguments.json and len(arguments.files) > 1:  # so that each line still answers the input in its place
                _say(json.dumps({"schema": 1, "verdict": None, "gpu_usable": None, "findings": [], "error": message}))
            status = 2
    if len(reports) == 1 == len(arguments.files):
        _print(reports[0][1], as_json=False)
    elif reports:
        _say(groups.plain(reports, shell=True))
    return max(status, any(report.verdict == "broken" for _, report in reports))


def _verify(arguments: argparse.Namespace) -> int:
    from .fixes.verify import verify
    from .views import text

    result = verify(arguments.timeout)
    _say(text.verification(result, shell=True))
    return int(result.report.verdict == "broken")


def _report(_: argparse.Namespace) -> int:
    from . import survey
    from .state import STATE
    from .views import commands, markdown

    report = survey.check()
    _say(markdown.report(commands.report_for_shell(report), STATE.snapshot.faults), end="")
    return int(report.verdict == "broken")


def _env(arguments: argparse.Namespace) -> int:
    from . import survey
    from .fixes import script, shell

    script.fix()
    for line in shell.lines(arguments.shell):
        _say(line)
    return int(survey.report().verdict == "broken")


def _enable(_: argparse.Namespace) -> int:
    from .store import remembered

    remembered.remember(remembered.ENABLED)
    _say(f"tfnbcheck will load in every new kernel of {sys.prefix}")
    return 0


def _disable(_: argparse.Namespace) -> int:
    from .store import remembered

    remembered.forget(remembered.ENABLED)
    _say(f"tfnbcheck will not load by itself in kernels of {sys.prefix}")
    return 0


def _fix(arguments: argparse.Namespace) -> int:
    from .fixes import plan, script
    from .views import text

    try:
        plan.check_causes(arguments.causes)
    except ValueError as error:
        print(f"tfnbcheck: {error}", file=sys.stderr)
        return 2
    outcomes = script.fix_from_command_line(arguments.causes, arguments.remember, arguments.install, arguments.dry_run)
    _say(text.outcomes(outcomes, shell=True))
    return int(any(outcome.status not in ("fixed", "restart", "nothing") for outcome in outcomes))


def _changes(_: argparse.Namespace) -> int:
    from . import survey
    from .fixes.last_good import way_back
    from .views import history

    facts = survey.read_facts()
    _say(history.changes(facts, way_back(facts)))
    return 0


def _recommend(arguments: argparse.Namespace) -> int:
    from . import survey
    from .rules.recommendation import recommend
    from .views import text

    facts = survey.read_facts()
    found = recommend(facts)
    if arguments.create is not None:
        return _create(arguments, found, facts)
    _say(json.dumps(found.to_dict()) if arguments.json else text.recommendation(found, facts, shell=True))
    return int(not found.requirements)


def _create(arguments: argparse.Namespace, found: Recommendation, facts: Facts) -> int:
    from .fixes import new_kernel
    from .views import text

    progress = partial(print, file=sys.stderr, flush=True) if arguments.json else _say
    try:
        kernel = new_kernel.create(arguments.create, found, facts, progress)
    except new_kernel.KernelNameError as error:
        print(f"tfnbcheck: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(text.not_created(error, getattr(error, "output", ()), shell=True), file=sys.stderr)
        return 1
    _say(json.dumps({**found.to_dict(), "kernel": kernel.to_dict()}) if arguments.json else text.new_kernel(kernel))
    return 0


def _undo(arguments: argparse.Namespace) -> int:
    from .fixes.undo import undo
    from .views import text

    outcomes = undo(install=arguments.install, progress=_say)
    _say(text.outcomes(outcomes, shell=True))
    return int(any(outcome.status == "failed" for outcome in outcomes))


def _add_options(command: str, add: Callable[..., object]) -> None:
    def switch(name: str, words: str) -> None:
        add(name, action="store_true", help=words)

    if command in ("check", "explain"):
        switch("--json", "print one line of JSON for each report")
    if command == "check":
        switch("--require-gpu", "exit with 1 unless a GPU will be used")
    elif command == "run":
        switch("--require-gpu", "do not start unless a GPU will be used")
        switch("--no-fold", "show every line")
        add("words", nargs=argparse.REMAINDER, metavar="COMMAND ...", help="such as: python train.py")
    elif command == "explain":
        add("files", nargs="+", metavar="FILE", help="a log or a notebook; - is standard input")
    elif command == "fix":
        add("causes", nargs="*", metavar="CAUSE", help="fix these, even if that changes a choice of yours")
        switch("--install", "allow installs")
        switch("--remember", "keep the fixes for new kernels and for `run`")
        switch("--dry-run", "only say what would change")
    elif command == "recommend":
        switch("--json", "print one line of JSON")
        add("--create", metavar="NAME", help="build it, and register it as a kernel of this name")
    elif command == "undo":
        switch("--install", "also put back the versions that were replaced")
    elif command == "verify":
        add("--timeout", type=float, default=180, metavar="SECONDS", help="default: %(default)s")
    elif command == "env":
        default = "powershell" if sys.platform == "win32" else "sh"
        add("--shell", choices=("sh", "fish", "powershell", "cmd"), default=default)


_COMMANDS = {
    "check": (_check, "say whether TensorFlow will get the GPU here, without importing it"),
    "run": (_run, "run a command with the fixes, fold its noise, and end with the cause of any trouble"),
    "explain": (_explain, "name the root cause in saved logs or notebooks"),
    "fix": (_fix, "apply the fixes; with --install, also find a cure by trying some, and install it"),
    "changes": (_changes, "list what differs from the last time that TensorFlow worked here"),
    "recommend": (_recommend, "name the newest TensorFlow that works with this card, driver, system and Python"),
    "verify": (_verify, "run real computations on the GPU and compare them with the CPU"),
    "report": (_report, "print a redacted Markdown report for a bug tracker"),
    "env": (_env, 'print shell lines that give a script the fixes: eval "$(tfnbcheck env)"'),
    "enable": (_enable, "load tfnbcheck in every kernel of this environment"),
    "disable": (_disable, "stop loading it in every kernel"),
    "undo": (_undo, "forget this environment's remembered fixes"),
}


def _parse(words: Sequence[str]) -> argparse.Namespace:
    """The other commands' parsers are made only for the help, or for a word that is no command."""
    parser = argparse.ArgumentParser("tfnbcheck", description="Find out why TensorFlow is not using your GPU.")
    parser.add_argument("--version", action="version", version=f"tfnbcheck {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for name in [word for word in words[:1] if word in _COMMANDS] or _COMMANDS:
        run, purpose = _COMMANDS[name]
        own = commands.add_parser(name, help=purpose, description=purpose)
        own.set_defaults(run=run)
        _add_options(name, own.add_argument)
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a legacy code page has no ✔
    try:
        return int(arguments.run(arguments))
    except OSError as error:
        print(f"tfnbcheck: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def program() -> NoReturn:
    """Nearly all that a command makes lives until its end, so looking for garbage and freeing it only costs time."""
    statuses: list[int] = []

    def end_at_once() -> None:
        with suppress(OSError, AttributeError):  # a stream that is closed or full gets Python's own handling
            for status in statuses:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    gc.set_threshold(100_000)
    atexit.register(end_at_once)  # first, so that it runs after every other handler
    statuses.append(main())
    sys.exit(statuses[0])
