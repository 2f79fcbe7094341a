"""`tfnbcheck run`. The command starts first, and the rules are imported only once there is something to read."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import NoReturn, Sequence

from ..fixes import handover
from ..frameworks.tensorflow.names import is_verbose
from ..probes import host
from ..store import remembered
from . import ranks
from .channel import Channel
from .command import Command, end_as
from .relay import Relay, write_out

NOTICE_EVERY = 5.0  # seconds. A shorter command gets only the verdict


def _say(text: str) -> None:
    if text:
        encoding = sys.stderr.encoding if sys.stderr else "utf-8"
        if sys.platform == "win32" and os.isatty(2):  # a console takes no UTF-8 bytes
            print(text, file=sys.stderr, flush=True)
        else:
            write_out(f"{text}{os.linesep}".encode(encoding, "replace"))  # in one piece, since ranks share a file


def _environment() -> dict[str, str]:
    """Ours as it was given to us, with the variables of the remembered cures, which any import may read."""
    if remembered.read().cures:
        from ..fixes.stored_cures import set_variables

        set_variables()
    env = dict(os.environ)
    with suppress(OSError), open("/proc/self/environ", "rb") as given:
        if b"\0LC_CTYPE=" not in b"\0" + given.read():  # Python sets it for itself in the C locale
            env.pop("LC_CTYPE", None)
    return env


class _Notices:
    """Names a cause while a long command is still running, so that nobody waits hours to hear of it."""

    def __init__(self, folder: str) -> None:
        self._folder, self._looked_at = folder, time.monotonic()
        self._known: object = None
        self._told: set[str] = set()

    def look(self) -> None:
        from ..state import STATE

        if time.monotonic() - self._looked_at < NOTICE_EVERY or ranks.rank() is not None:
            return
        self._looked_at = time.monotonic()
        known = STATE.snapshot.revision, {entry.name: entry.stat().st_mtime for entry in os.scandir(self._folder)}
        if known != self._known:
            from ..views import verdicts
            from .verdict import so_far

            self._known = known
            for finding in so_far(self._folder):
                if finding.id not in self._told:
                    self._told.add(finding.id)
                    _say(verdicts.notice(finding))


def _has_gpu() -> bool:
    """With the fixes that the command would get. If not, it says why."""
    from ..views import verdicts
    from .verdict import foresee

    report = foresee()
    if not report.gpu_usable:
        _say(verdicts.refusal(report, ranks.label()))
    return bool(report.gpu_usable)


def _supervise(words: Sequence[str], env: dict[str, str], folder: str, folds: bool) -> int:
    kills, channel = host.footprint().kills, None
    with suppress(OSError):  # it then writes straight to our stderr
        channel = Channel()
    try:
        command = Command(words, env, channel)
    except OSError as error:
        is_absent = isinstance(error, FileNotFoundError)
        _say(f"tfnbcheck: {words[0]}: {'command not found' if is_absent else error.strerror}")
        return 127 if is_absent else 126
    relay = Relay(channel, command.standby, folds, _Notices(folder).look) if channel else None
    status = command.wait()
    try:
        if relay:
            relay.finish()
        _conclude(folder, status, kills, relay, folds)
    except Exception as error:
        _say(f"tfnbcheck had a fault of its own, so it gives no verdict: {error!r}")
    return status


def _is_granted_a_gpu() -> bool:
    from ..probes import jobs

    job = jobs.read(os.environ)
    return job is not None and bool(job.grant)


def _conclude(folder: str, status: int, kills: int | None, relay: Relay | None, folds: bool) -> None:
    from ..state import STATE

    is_of_interest = STATE.snapshot.sightings or STATE.snapshot.faults or os.listdir(folder) or not 0 <= status <= 128
    if is_of_interest or ranks.rank() is not None or _is_granted_a_gpu():
        from ..views import verdicts
        from .verdict import conclude

        ending = conclude(folder, status, relay.tail if relay else b"", kills)
        text = verdicts.ending(ending, ranks.label(), folds)
        _say(os.linesep + text if text and relay and relay.is_mid_line else text)


def run(words: Sequence[str], require_gpu: bool, folds: bool) -> NoReturn:
    env = _environment()
    with TemporaryDirectory(prefix="tfnbcheck-run-") as folder:
        has_console = sys.platform == "win32" and os.isatty(2)
        env = handover.changed(env, handover.current()._replace(folder=folder, is_run=True, has_console=has_console))
        status = 1 if require_gpu and not _has_gpu() else _supervise(words, env, folder, folds and not is_verbose())
    end_as(status)
