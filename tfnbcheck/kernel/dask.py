"""`check()` on each worker of the notebook's Dask client. The workers import this too."""

from __future__ import annotations

import asyncio
import re
import sys
from typing import Any

from ..model.findings import Report
from ..version import __version__

PATIENCE = 180.0  # seconds for one worker, which may have to run a trial
_NOT_INSTALLED = "This release of tfnbcheck is not installed there. Install it in the workers' environment."


class NoClientError(RuntimeError):
    """The message says what to do."""


async def _check() -> Report:
    """On a thread, since a worker that blocks its own loop is taken for dead."""
    from .. import survey
    from ..views.summary import with_shown_variables_only

    report = await asyncio.wait_for(asyncio.get_running_loop().run_in_executor(None, survey.check), PATIENCE)
    return with_shown_variables_only(report)


def _client() -> Any:
    how = "Make a `dask.distributed.Client` first"
    if "distributed" not in sys.modules:
        raise NoClientError(f"This notebook has no Dask client. {how}; `%pip install distributed` installs it.")
    try:
        client = sys.modules["distributed"].default_client()
    except ValueError:
        raise NoClientError(f"This notebook has no open Dask client. {how}.") from None
    if client.asynchronous:
        raise NoClientError("This Dask client is asynchronous. Use `await client.run(tfnbcheck.check)` with it.")
    return client


def _why_not(error: object) -> str:
    if isinstance(error, asyncio.TimeoutError):
        return f"The check gave no answer within {PATIENCE:.0f} seconds."
    return f"The check failed there ({type(error).__name__})."


def _ask_who_they_are(client: Any) -> dict[str, Any]:
    """By each one's address: its name and its release of tfnbcheck, or the error that it gave."""

    def introduce(dask_worker: Any) -> tuple[object, str | None]:
        """A nested function is sent whole, so it runs on a worker that has no tfnbcheck."""
        from importlib import import_module

        try:
            return dask_worker.name, import_module("tfnbcheck.kernel.dask").__version__
        except ImportError:
            return dask_worker.name, None

    return dict(client.run(introduce, on_error="return"))


def _label(address: str, name: object) -> str:
    """One that has only its address for a name gets its port, since notebooks are shared."""
    is_named = isinstance(name, (int, str)) and re.fullmatch(r"[\w-]{1,40}", str(name))
    return f"worker {name}" if is_named else f"the worker on port {address.rpartition(':')[2]}"


def check_workers() -> list[tuple[str, Report | str]]:
    """Only those that can answer are asked. Dask would print the others' tracebacks, with their addresses."""
    client = _client()
    workers = _ask_who_they_are(client)
    able = [address for address, who in workers.items() if isinstance(who, tuple) and who[1] == __version__]
    checks = client.run(_check, workers=able, on_error="return") if able else {}
    answers: list[tuple[str, Report | str]] = []
    for address, who in workers.items():
        if not isinstance(who, tuple):
            answers.append((_label(address, None), _why_not(who)))
            continue
        answer = checks.get(address, _NOT_INSTALLED)
        answers.append((_label(address, who[0]), answer if isinstance(answer, (Report, str)) else _why_not(answer)))
    return sorted(answers, key=lambda one: (len(one[0]), one[0]))
