"""Keeps a fork from landing in the middle of what our threads do.

A fork copies every lock as it is, and only the forking thread lives on in the child. If one of our threads were
importing a module just then, the child would wait for that module for ever. So a fork waits for such work to end.
There are no locks in here: an interrupt could leave one held.
"""

from __future__ import annotations

import _thread
import os
import time
from contextlib import contextmanager
from threading import get_ident
from typing import Callable, Iterator

PATIENCE = 5.0  # seconds after which a fork goes ahead all the same
_PAUSE = 0.001

BEFORE: list[Callable[[], object]] = []  # Python cannot unregister a fork hook, so ours calls whatever is listed here
IN_CHILD: list[Callable[[], object]] = []
_working: set[int] = set()  # our threads that a fork must wait for
_admitted: set[int] = set()  # those of them that have begun their work
_forking: dict[int, float] = {}  # threads that are about to fork, and until when each will wait
_interrupted: set[int] = set()


def _start_work() -> None:
    """Each side announces itself before it looks at the other, so they cannot both go ahead.

    A fork goes first, unless it is waiting for another of our threads anyway: that one may be waiting for this one.
    """
    _working.add(get_ident())
    while not _admitted and any(time.monotonic() < deadline for deadline in list(_forking.values())):
        _working.discard(get_ident())
        time.sleep(_PAUSE)
        _working.add(get_ident())
    _admitted.add(get_ident())


def _end_work() -> None:
    _admitted.discard(get_ident())
    _working.discard(get_ident())


@contextmanager
def held_off() -> Iterator[None]:
    """Forks wait until this block has ended."""
    try:
        _start_work()
        yield
    finally:
        _end_work()


@contextmanager
def allowed() -> Iterator[None]:
    """For a wait, during which this thread holds no lock. Forks go ahead, even inside `held_off`."""
    was_working = get_ident() in _working
    _end_work()
    try:
        yield
    finally:
        if was_working:
            _start_work()


def _before() -> None:
    for hook in BEFORE[:]:
        hook()
    deadline = _forking[get_ident()] = time.monotonic() + PATIENCE
    while _working - {get_ident()} and time.monotonic() < deadline:
        try:
            time.sleep(_PAUSE)
        except KeyboardInterrupt:  # Python would print it, drop it, and fork at once
            _interrupted.add(get_ident())


def _in_parent() -> None:
    _forking.pop(get_ident(), None)
    if get_ident() in _interrupted:
        _interrupted.discard(get_ident())
        _thread.start_new_thread(_thread.interrupt_main, ())  # from another thread, so that it lands outside this hook


def _in_child() -> None:
    hooks = IN_CHILD[:]
    for collection in (BEFORE, IN_CHILD, _working, _admitted, _forking, _interrupted):
        collection.clear()
    for hook in hooks:
        hook()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
