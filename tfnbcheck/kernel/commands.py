"""What each form of `%tfcheck` does."""

from __future__ import annotations

import json
from argparse import Namespace

from IPython.core.error import UsageError

from ..diagnose.report import explain
from ..fixes import plan
from ..logs.files import UnreadableError, read_file, read_text
from ..session import SESSION
from ..views import html, markdown, text
from ..views.redact import redact, redact_values
from .cell import Cell
from .outputs import bundle
from .watcher import Watcher


def run(watcher: Watcher, cell: Cell, arguments: Namespace) -> str | None:
    """With `--strict`, returns the root cause's title if the verdict is broken."""
    watcher.catch_up()
    command = arguments.command
    if command in ("fix", "mute", "unmute"):
        try:
            plan.check_causes(arguments.names)
        except ValueError as error:
            raise UsageError(str(error)) from None
    judged = None
    if command is None:
        from .panel import open_panel

        open_panel(watcher, SESSION.check(), cell)
    elif command in ("fix", "undo"):
        _change(cell, arguments)
    elif command == "verify":
        from ..fixes.verify import verify

        key = cell.show({"text/plain": "Running a matmul, a convolution, an XLA compile and the profiler…"})
        result = verify(SESSION)
        cell.show(bundle(html.verification(result), text.verification(result)), None, key)
        judged = result.report
    elif command == "log":
        print(redact(watcher.log.text()) or "No native output so far.\n", end="")
    elif command == "report":
        report = markdown.report(SESSION.check())
        cell.show(bundle(html.copyable(report, "Copy report"), report))
    elif command == "explain":
        _explain(cell, arguments)
    else:
        kept = [name for name in watcher.settings.muted if name not in arguments.names]
        watcher.settings.muted = kept + arguments.names * (command == "mute")
        print(f"Muted: {', '.join(watcher.settings.muted) or 'nothing'}")
    if arguments.strict and (now := judged or SESSION.report()).verdict == "broken":
        roots = [f"{one.title} [{one.id}]" for one in now.problems if one.severity == "broken"]
        return roots[0] if roots else "A computation failed, or differs from the CPU's"
    return None


def _change(cell: Cell, arguments: Namespace) -> None:
    if arguments.command == "undo":
        outcomes = plan.undo(SESSION)
    else:
        options = {name: getattr(arguments, name) for name in ("remember", "install", "dry_run")}
        outcomes = plan.fix(SESSION, arguments.names, progress=lambda line: print(redact(line)), **options)
    cell.show(bundle(html.outcomes(outcomes), text.outcomes(outcomes)))


def _explain(cell: Cell, arguments: Namespace) -> None:
    sources = [(name, read_file(name)) for name in arguments.names if name != "-"]
    if arguments.text is not None:
        sources.append(("The cell", read_text(arguments.text)))
    if not sources:
        raise UsageError("Name a file, or paste the log under `%%tfcheck explain`.")
    for name, blocks in sources:
        try:
            report = explain(blocks)
        except UnreadableError as error:
            raise UsageError(f"{name} {error}") from None
        if arguments.json:
            print(json.dumps(redact_values(report.to_dict())))
        else:
            label = f"{name}\n" * (len(sources) > 1)
            cell.show(bundle(html.prose(label) + html.overview(report), label + text.report(report)))
