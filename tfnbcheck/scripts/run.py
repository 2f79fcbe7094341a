"""`tfnbcheck run`. The command starts first, and the rules are imported only once there is something to read."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from typing import Iterator, NoReturn, Sequence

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
    try:
        if remembered.read().cures:
            from ..fixes.stored_cures import set_variables

            set_variables()
    except Exception as error:
        _say(f"tfnbcheck had a fault of its own ({error!r}). The command starts without the remembered variables.")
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
        from . import accounts

        if time.monotonic() - self._looked_at < NOTICE_EVERY or ranks.rank() is not None:
            return
        self._looked_at = time.monotonic()
        known = STATE.snapshot.revision, accounts.written(self._folder)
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


def _supervise(words: Sequence[str], env: dict[str, str], folder: str, folds: bool, has_stderr: bool) -> int:
    kills, channel = host.footprint().kills, None
    with suppress(OSError):  # it then writes straight to our stderr
        channel = Channel() if has_stderr else None
    try:
        command = Command(words, env, channel)
    except OSError as error:
        from ..views import verdicts

        is_absent = isinstance(error, FileNotFoundError)
        _say(verdicts.not_started(words[0], "command not found" if is_absent else str(error.strerror), ranks.label()))
        return 127 if is_absent else 126
    relay = Relay(channel, command.standby, folds, _Notices(folder).look) if channel else None
    status = command.wait()

    def last_words() -> None:
        try:
            if relay:
                relay.finish()
            _conclude(folder, status, kills, relay, folds)
        except Exception as error:
            _say(f"tfnbcheck had a fault of its own, so it gives no verdict: {error!r}")

    command.follow_with(last_words)
    return status


def _is_granted_a_gpu() -> bool:
    from ..probes import jobs

    job = jobs.read(os.environ)
    return job is not None and bool(job.grant)


def _conclude(folder: str, status: int, kills: int | None, relay: Relay | None, folds: bool) -> None:
    from ..state import STATE
    from . import accounts

    heard = STATE.snapshot
    is_of_interest = heard.sightings or heard.faults or accounts.written(folder) or not 0 <= status <= 128
    if is_of_interest or ranks.rank() is not None or _is_granted_a_gpu():
        from ..views import verdicts
        from .verdict import conclude

        ending = conclude(folder, status, relay.tail if relay else b"", kills)
        text = verdicts.ending(ending, ranks.label(), folds)
        _say(os.linesep + text if text and relay and relay.is_mid_line else text)


def _fill_closed_streams() -> list[int]:
    """Or our own pipes would get their numbers. The command inherits none of these, and so finds them closed."""
    filled = []
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        filled.append(descriptor)
    os.close(descriptor)
    return filled


@contextmanager
def _private_folder() -> Iterator[str]:
    """Empty if none can be made, as on a full disk. The command still gets the fixes, but cannot report."""
    folder = ""
    with suppress(OSError):
        folder = tempfile.mkdtemp(prefix="tfnbcheck-run-")
    try:
        yield folder
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)  # a child that lives on may be writing there


def run(words: Sequence[str], require_gpu: bool, folds: bool) -> NoReturn:
    has_stderr = 2 not in _fill_closed_streams()
    env, folds = _environment(), folds and not is_verbose()
    with _private_folder() as folder:
        has_console = sys.platform == "win32" and os.isatty(2)
        env = handover.changed(env, handover.current()._replace(folder=folder, is_run=True, has_console=has_console))
        status = 1 if require_gpu and not _has_gpu() else _supervise(words, env, folder, folds, has_stderr)
    end_as(status)
