"""`check()` on each worker of the notebook's Dask client. The workers import this too."""

from __future__ import annotations

import asyncio
import re
import sys
from typing import Any

from ..model.findings import Report

PATIENCE = 180.0  # seconds for one worker, which may have to run a trial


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
    if isinstance(error, ModuleNotFoundError) and (error.name or "").startswith("tfnbcheck"):
        return "This release of tfnbcheck is not installed there. Install it in the workers' environment."
    if isinstance(error, asyncio.TimeoutError):
        return f"The check gave no answer within {PATIENCE:.0f} seconds."
    return f"The check failed there ({type(error).__name__})."


def check_workers() -> list[tuple[str, Report | str]]:
    """By each worker's name. One that has only its address for a name gets its port, since notebooks are shared."""
    client = _client()
    workers = client.run(lambda dask_worker: dask_worker.name, on_error="return")  # it needs no tfnbcheck there
    answers = []
    for address, answer in client.run(_check, on_error="return").items():
        name = workers.get(address)
        is_named = isinstance(name, (int, str)) and re.fullmatch(r"[\w-]{1,40}", str(name))
        label = f"worker {name}" if is_named else f"the worker on port {address.rpartition(':')[2]}"
        answers.append((label, answer if isinstance(answer, Report) else _why_not(answer)))
    return sorted(answers, key=lambda one: (len(one[0]), one[0]))
