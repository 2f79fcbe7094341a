"""What each form of `%tfcheck` does."""

from __future__ import annotations

import json
from argparse import Namespace

from IPython.core.error import UsageError

from ..diagnose import explain
from ..logs.files import UnreadableError, read_file, read_text
from ..rules import BY_ID
from ..session import SESSION
from ..views import html, markdown, text
from ..views.redact import redact
from .cell import Cell
from .outputs import bundle
from .watcher import Watcher


def run(watcher: Watcher, cell: Cell, arguments: Namespace) -> str | None:
    """With `--strict`, returns the root cause's title if the verdict is broken."""
    watcher.catch_up()
    command = arguments.command
    if command in ("fix", "mute", "unmute") and (unknown := [name for name in arguments.names if name not in BY_ID]):
        raise UsageError(f"There is no cause called {unknown[0]!r}. The causes are: {', '.join(sorted(BY_ID))}")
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
    if arguments.strict and (now := SESSION.report()).verdict == "broken":
        return f"{now.problems[0].title} [{now.problems[0].id}]"
    return None


def _change(cell: Cell, arguments: Namespace) -> None:
    from ..fixes import plan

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
            print(json.dumps(report.to_dict()))
        else:
            label = f"{name}\n" * (len(sources) > 1)
            cell.show(bundle(html.prose(label) + html.overview(report), label + text.report(report)))
