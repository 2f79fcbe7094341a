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
from functools import partial
from typing import TYPE_CHECKING, Sequence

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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tfnbcheck", description="Find out why TensorFlow is not using your GPU.")
    parser.add_argument("--version", action="version", version=f"tfnbcheck {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    sub = {}
    for run, words in (
        (_check, "say whether TensorFlow will get the GPU here, without importing it"),
        (_run, "run a command with the fixes, fold its noise, and end with the cause of any trouble"),
        (_explain, "name the root cause in saved logs or notebooks"),
        (_fix, "apply the fixes; with --install, also find a cure by trying some, and install it"),
        (_changes, "list what differs from the last time that TensorFlow worked here"),
        (_recommend, "name the newest TensorFlow that works with this card, driver, system and Python"),
        (_verify, "run real computations on the GPU and compare them with the CPU"),
        (_report, "print a redacted Markdown report for a bug tracker"),
        (_env, 'print shell lines that give a script the fixes: eval "$(tfnbcheck env)"'),
        (_enable, "load tfnbcheck in every kernel of this environment"),
        (_disable, "stop loading it in every kernel"),
        (_undo, "forget this environment's remembered fixes"),
    ):
        sub[run] = commands.add_parser(run.__name__[1:], help=words, description=words)
        sub[run].set_defaults(run=run)
    for run in (_check, _explain):
        sub[run].add_argument("--json", action="store_true", help="print one line of JSON for each report")
    sub[_check].add_argument("--require-gpu", action="store_true", help="exit with 1 unless a GPU will be used")
    sub[_run].add_argument("--require-gpu", action="store_true", help="do not start unless a GPU will be used")
    sub[_run].add_argument("--no-fold", action="store_true", help="show every line")
    sub[_run].add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND ...", help="such as: python train.py")
    sub[_explain].add_argument("files", nargs="+", metavar="FILE", help="a log or a notebook; - is standard input")
    sub[_fix].add_argument(
        "causes", nargs="*", metavar="CAUSE", help="fix these, even if that changes a choice of yours"
    )
    sub[_fix].add_argument("--install", action="store_true", help="allow installs")
    sub[_fix].add_argument("--remember", action="store_true", help="keep the fixes for new kernels")
    sub[_fix].add_argument("--dry-run", action="store_true", help="only say what would change")
    sub[_recommend].add_argument("--json", action="store_true", help="print one line of JSON")
    sub[_recommend].add_argument("--create", metavar="NAME", help="build it, and register it as a kernel of this name")
    sub[_undo].add_argument("--install", action="store_true", help="also put back the versions that were replaced")
    sub[_verify].add_argument("--timeout", type=float, default=180, metavar="SECONDS", help="default: %(default)s")
    default = "powershell" if sys.platform == "win32" else "sh"
    sub[_env].add_argument("--shell", choices=("sh", "fish", "powershell", "cmd"), default=default)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # Nearly all that a command makes lives until its end. Looking for garbage in it would take a tenth of a check.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a legacy code page has no ✔
    try:
        return int(arguments.run(arguments))
    except OSError as error:
        print(f"tfnbcheck: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
