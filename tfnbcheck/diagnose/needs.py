"""What one package's own source expected of another, in a call that failed.

A trial cannot repeat the user's call, but it can see whether a name is there, or whether a function takes those
arguments. Only what a package spells out counts: a name or an object that the user gave it may be their mistake.
"""

from __future__ import annotations

import ast
import linecache
import re
import sys
from traceback import walk_tb
from types import FrameType, ModuleType
from typing import Iterator, Sequence

from ..frameworks.base import Framework
from ..logs import arguments, calls
from ..model.repairs import Need
from ..rules.absence import absence
from .python import WARNING_LIMIT, Link

_MISCALLED = r"(?:(?P<owner>\w+)\.)?(?P<function>\w+)\(\) (?:got|takes|missing) "


def read(error: BaseException, link: Link, imported: Sequence[str], framework: Framework) -> Need | None:
    """`error` is the link's, or the one that it was raised in place of."""
    text = link.text[:WARNING_LIMIT]
    if isinstance(error, TypeError):
        return _arguments(text, list(walk_tb(link.error.__traceback__)))
    frames = [frame for frame in link.frames if frame.f_code.co_name != "__getattr__" and calls.read([frame])]
    if not frames or not _package(frames[-1]):
        return None
    if not isinstance(error, AttributeError) or absence(text):
        return _name(text, frames[-1])
    name, owner = getattr(error, "name", None), getattr(error, "obj", None)  # Python has these from 3.10
    last = link.frames[-1]
    if last.f_code is getattr(last.f_globals.get("__getattr__"), "__code__", None):  # a module's, in its own words
        name, path = last.f_locals.get(last.f_code.co_varnames[0]), last.f_globals["__name__"]
    else:
        path = _class_that_should_have_it(owner, name, frames, imported, framework) if isinstance(name, str) else ""
    if not path or name not in frames[-1].f_code.co_names:
        return None
    return Need(f"{path}.{name}", frames[-1].f_globals["__name__"], str(name))


def _package(frame: FrameType) -> str:
    return next((call.package for call in calls.read([frame])), "")


def absent_name(text: str) -> str:
    """The dotted name that an error says a module does not have."""
    return str(absence(text) or "")


def _name(text: str, asker: FrameType) -> Need | None:
    absent, spelled = absence(text), asker.f_code.co_names
    if absent is None:
        return None
    if not absent.name:
        module = next((name for name in spelled if f"{name}.".startswith(f"{absent.module}.")), None)
        return Need(module, asker.f_globals["__name__"], module) if module else None
    if absent.name in spelled and calls.package_of(absent.module):
        return Need(str(absent), asker.f_globals["__name__"], absent.name)
    return None


def _class_that_should_have_it(
    owner: object, name: str, frames: Sequence[FrameType], imported: Sequence[str], framework: Framework
) -> str:
    """Empty if the object may just be the wrong one for the user to have passed."""
    asker, kind = _package(frames[-1]), type(owner)
    home, path = calls.package_of(kind.__module__), f"{kind.__module__}.{kind.__qualname__}"
    parts = (*framework.own_modules, *framework.repairs.copies)
    if not home or asker in parts or "<locals>" in path:
        return ""
    if owner is frames[-1].f_locals.get("self"):
        inherits = any(calls.package_of(base.__module__) not in ("", asker) for base in kind.__mro__)
        return path if inherits else ""
    if home in parts:
        return framework.repairs.class_that_had(kind, name)
    # Arrays and tables, and what is taken out of them, are the user's data wherever they turn up.
    if home in (asker, *framework.repairs.foundations) or home not in calls.packages_in(frames[-1].f_globals):
        return ""
    users = [*arguments.held_by_the_user(frames), *(arguments.given_by_the_user(frames) if home in imported else ())]
    return "" if kind in map(type, users) else path


def _arguments(text: str, lines: Sequence[tuple[FrameType, int]]) -> Need | None:
    found = re.search(_MISCALLED, text)
    if not found:
        return None
    callee = found["owner"] if found["function"] in ("__init__", "__new__") else found["function"]
    for frame, line in reversed(lines[-arguments.WRAPPERS :]):
        if calls.is_users(frame):
            break
        for need in _calls_on(line, frame) if _package(frame) else ():
            if callee is None or need.name.endswith((f".{callee}", f".{found['function']}")):
                return need
    return None


def _calls_on(line: int, frame: FrameType) -> Iterator[Need]:
    """Those whose function is a dotted name that starts at a module, a global or `self`."""
    source = "".join(linecache.getlines(frame.f_code.co_filename))
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and node.lineno <= line <= (node.end_lineno or 0):
            first, *rest = _dotted(node.func) or [""]
            start = _start(first, frame)
            if start and not any(isinstance(argument, ast.Starred) for argument in node.args):
                keywords = tuple(keyword.arg for keyword in node.keywords if keyword.arg)
                # A method is looked up on its class, so it takes the object too.
                positional = len(node.args) + (1 if first == "self" else 0)
                is_whole = len(keywords) == len(node.keywords)
                spelling = ast.get_source_segment(source, node) or ""
                yield Need(
                    ".".join([start, *rest]), frame.f_globals["__name__"], spelling, positional, keywords, is_whole
                )


def _dotted(node: ast.expr) -> list[str] | None:
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute) and (start := _dotted(node.value)):
        return [*start, node.attr]
    return None


def _start(name: str, frame: FrameType) -> str:
    """How a trial finds what this name holds, or "" if it cannot, or if that may have come from the user."""
    value = frame.f_locals.get(name)
    if name not in frame.f_locals or frame.f_locals is frame.f_globals:
        return f"{frame.f_globals['__name__']}.{name}" if name in frame.f_globals else ""
    if name == "self":
        own = next((kind for kind in type(value).__mro__ if calls.package_of(kind.__module__) == _package(frame)), None)
        return f"{own.__module__}.{own.__qualname__}" if own else ""
    if issubclass(type(value), ModuleType) and name not in frame.f_code.co_varnames[: frame.f_code.co_argcount]:
        module = vars(value).get("__name__", "")
        return str(module) if module in sys.modules else ""
    return ""
