"""Changes to other people's objects, each undone by `close`."""

from __future__ import annotations

import functools
import os
from contextlib import ExitStack
from types import ModuleType
from typing import Any, Callable

# Python cannot unregister a fork hook, so one pair stays for good and serves whatever is listed here.
_BEFORE_FORK: list[Callable[[], object]] = []
_IN_CHILD: list[Callable[[], object]] = []


def _before_fork() -> None:
    for hook in _BEFORE_FORK[:]:
        hook()


def _in_child() -> None:
    hooks = _IN_CHILD[:]
    del _BEFORE_FORK[:], _IN_CHILD[:]
    for hook in hooks:
        hook()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


class Hooks(ExitStack):
    def replace(self, owner: Any, name: str, value: object) -> None:
        original, own = getattr(owner, name), name in vars(owner)

        def restore() -> None:
            if vars(owner).get(name) is value:  # if another has wrapped it since, ours stays in
                setattr(owner, name, original) if own else delattr(owner, name)

        setattr(owner, name, value)
        self.callback(restore)

    def around(self, owner: Any, name: str, hook: Callable[..., Any]) -> None:
        """Call `hook` in place of a function, with that function as its first argument."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*arguments: Any, **options: Any) -> Any:
            return hook(original, *arguments, **options)

        if isinstance(owner, ModuleType):  # pickle looks it up by name, as for `pool.map(os.system, commands)`
            wrapper.__module__ = owner.__name__
        self.replace(owner, name, wrapper)

    def before(self, owner: Any, name: str, hook: Callable[..., object]) -> None:
        def both(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
            hook(*arguments, **options)
            return original(*arguments, **options)

        self.around(owner, name, both)

    def before_fork(self, hook: Callable[[], object]) -> None:
        _BEFORE_FORK.append(hook)
        self.callback(_BEFORE_FORK.remove, hook)

    def in_forked_child(self, hook: Callable[[], object]) -> None:
        _IN_CHILD.append(hook)
        self.callback(_IN_CHILD.remove, hook)
