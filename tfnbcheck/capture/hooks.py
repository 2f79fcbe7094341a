"""Changes to other people's objects, each undone by `close`."""

from __future__ import annotations

import functools
from contextlib import ExitStack
from types import ModuleType
from typing import Any, Callable

from .. import forks


class Hooks(ExitStack):
    """Used by one thread at a time."""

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
        forks.BEFORE.append(hook)
        self.callback(forks.BEFORE.remove, hook)

    def in_forked_child(self, hook: Callable[[], object]) -> None:
        forks.IN_CHILD.append(hook)
        self.callback(forks.IN_CHILD.remove, hook)
