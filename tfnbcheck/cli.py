"""The command line. Exit status: 1 if any verdict is broken, 2 for wrong usage or an unreadable input, else 0."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import json
import sys
from functools import partial
from typing import TYPE_CHECKING, Sequence

from .version import __version__

if TYPE_CHECKING:
    from .model.facts import Facts
    from .model.findings import Report
    from .model.recommendation import Recommendation


def _print(report: Report, as_json: bool) -> int:
    if as_json:
        print(json.dumps(report.to_dict()))
    else:
        from .views import text

        print(text.report(report, shell=True))
    return int(report.verdict == "broken")


def _check(arguments: argparse.Namespace) -> int:
    from . import survey

    return _print(survey.check(), arguments.json)


def _explain(arguments: argparse.Namespace) -> int:
    from .diagnose.report import explain
    from .logs.files import UnreadableError, read_file

    status = 0
    for name in arguments.files:
        if len(arguments.files) > 1 and not arguments.json:
            print(f"\n==> {name} <==")
        try:
            status = max(status, _print(explain(read_file(name)), arguments.json))
        except UnreadableError as error:
            message = f"{'standard input' if name == '-' else name} {error}"
            print(f"tfnbcheck: {message}", file=sys.stderr)
            if arguments.json and len(arguments.files) > 1:  # so that each line still answers the input in its place
                print(json.dumps({"schema": 1, "verdict": None, "gpu_usable": None, "findings": [], "error": message}))
            status = 2
    return status


def _verify(arguments: argparse.Namespace) -> int:
    from .fixes.verify import verify
    from .views import text

    result = verify(arguments.timeout)
    print(text.verification(result, shell=True))
    return int(result.report.verdict == "broken")


def _report(_: argparse.Namespace) -> int:
    from . import survey
    from .state import STATE
    from .views import markdown

    report = survey.check()
    print(markdown.report(report, STATE.snapshot.faults), end="")
    return int(report.verdict == "broken")


def _env(arguments: argparse.Namespace) -> int:
    from . import survey
    from .fixes import script, shell

    script.fix()
    for line in shell.lines(arguments.shell):
        print(line)
    return int(survey.report().verdict == "broken")


def _enable(_: argparse.Namespace) -> int:
    from .store import remembered

    remembered.remember(remembered.ENABLED)
    print(f"tfnbcheck will load in every new kernel of {sys.prefix}")
    return 0


def _disable(_: argparse.Namespace) -> int:
    from .store import remembered

    remembered.forget(remembered.ENABLED)
    print(f"tfnbcheck will not load by itself in kernels of {sys.prefix}")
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
    print(text.outcomes(outcomes, shell=True))
    return int(any(outcome.status not in ("fixed", "restart", "nothing") for outcome in outcomes))


def _changes(_: argparse.Namespace) -> int:
    from . import survey
    from .views import history

    print(history.changes(survey.read_facts()))
    return 0


def _recommend(arguments: argparse.Namespace) -> int:
    from . import survey
    from .rules.recommendation import recommend
    from .views import text

    facts = survey.read_facts()
    found = recommend(facts)
    if arguments.create is not None:
        return _create(arguments, found, facts)
    print(json.dumps(found.to_dict()) if arguments.json else text.recommendation(found, facts, shell=True))
    return int(not found.requirements)


def _create(arguments: argparse.Namespace, found: Recommendation, facts: Facts) -> int:
    from .fixes import new_kernel
    from .views import text

    progress = partial(print, file=sys.stderr if arguments.json else sys.stdout, flush=True)
    try:
        kernel = new_kernel.create(arguments.create, found, facts, progress)
    except new_kernel.KernelNameError as error:
        print(f"tfnbcheck: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(text.not_created(error, getattr(error, "output", ()), shell=True), file=sys.stderr)
        return 1
    print(json.dumps({**found.to_dict(), "kernel": kernel.to_dict()}) if arguments.json else text.new_kernel(kernel))
    return 0


def _undo(arguments: argparse.Namespace) -> int:
    from .fixes.undo import undo
    from .views import text

    outcomes = undo(install=arguments.install)
    print(text.outcomes(outcomes, shell=True))
    return int(any(outcome.status == "failed" for outcome in outcomes))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tfnbcheck", description="Find out why TensorFlow is not using your GPU.")
    parser.add_argument("--version", action="version", version=f"tfnbcheck {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    sub = {}
    for run, words in (
        (_check, "say whether TensorFlow will get the GPU here, without importing it"),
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
    except BrokenPipeError:
        sys.stdout = io.StringIO()  # or Python complains again as it exits
        return 0
    except OSError as error:
        print(f"tfnbcheck: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
