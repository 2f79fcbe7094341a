"""The facts of a machine as JSON that can be shared, and back. A recording outlives changes to the facts' fields."""

import dataclasses
import enum
import functools
import importlib
import inspect
import pkgutil
import re

from tfnbcheck import model
from tfnbcheck.views import redact, summary

_PATH = re.compile(r"(?<![\w./])(?:[A-Za-z]:[\\/]|/)(?:(?![A-Za-z]:[\\/])[^:;,=\"'\n])*")
_SYSTEM = re.compile(r"/(?:usr/(?:local/(?:cuda|nvidia)|lib|bin)|lib|bin|opt/cuda|\.singularity\.d)")
_UUID = re.compile(r"(GPU|MIG)-[0-9a-fA-F]{2}[\w/-]*")
_OUTSIDE_TEXT = {"env", "starting_env", "variables", "message", "last_line", "error", "traceback"}


class _Scrubber:
    """A folder that is neither the system's nor the environment's gets a number in place of its name."""

    def __init__(self, prefix):
        self._prefix, self._folders = prefix, {}

    def _path(self, match):
        path = match[0]
        if path == self._prefix or path.startswith((f"{self._prefix}/", f"{self._prefix}\\")):
            return "/env" + path[len(self._prefix) :].replace("\\", "/")
        if _SYSTEM.match(path):
            return path
        folder, _, name = path.replace("\\", "/").rpartition("/")
        if not re.fullmatch(r"lib[\w.+-]*\.(?:so[.\d]*|bc)|\w+\.dll|(?:ptxas|python)[\w.]*", name):
            folder, name = path, ""
        return f"/folder-{self._folders.setdefault(folder, len(self._folders))}/{name}".rstrip("/")

    def __call__(self, text, is_outside):
        text = _PATH.sub(self._path, _UUID.sub(r"\1-0", text))
        return redact.outside(text, strict=True) if is_outside else redact.own(text, strict=True)


def _field_names(kind):
    return getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)]


def _encode(value, scrub, is_outside=False):
    kind = type(value)
    if isinstance(value, enum.Enum):
        return {"is": kind.__name__, "member": value.name}
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        fields = {name: _encode(getattr(value, name), scrub, name in _OUTSIDE_TEXT) for name in _field_names(kind)}
        return {"is": kind.__name__, "fields": fields}
    if hasattr(value, "items"):
        return {"items": [[_encode(key, scrub), _encode(one, scrub, is_outside)] for key, one in value.items()]}
    if isinstance(value, frozenset):
        return {"set": [_encode(one, scrub) for one in sorted(value)]}
    if isinstance(value, (tuple, list)):
        return [_encode(one, scrub, is_outside) for one in value]
    return scrub(value, is_outside) if isinstance(value, str) else value


def _without_pids(gpus):
    replace = dataclasses.replace
    return tuple(replace(gpu, holders=tuple(replace(one, pid=0, name="") for one in gpu.holders)) for gpu in gpus)


def encode(facts):
    """Only the variables that a report shows, and only the packages that bear on the framework."""
    replace, process, driver = dataclasses.replace, facts.process, facts.driver
    env = {name: value for name, value, _ in summary.variable_rows(facts)}
    starting_env = {name: value for name, value in process.starting_env.items() if name in env}
    shared = replace(
        facts,
        system=replace(facts.system, kernel=""),
        process=replace(process, env=env, starting_env=starting_env),
        driver=replace(driver, gpus=_without_pids(driver.gpus), visible=_without_pids(driver.visible)),
        versions={name: version for name, version in facts.versions.items() if name in facts.packages},
        history=(),
        elsewhere=(),
    )
    return _encode(shared, _Scrubber(process.prefix))


@functools.lru_cache(maxsize=None)
def _kinds():
    """A recording comes from a stranger, so it can name only the model's own classes."""
    modules = [importlib.import_module(f"{model.__name__}.{one.name}") for one in pkgutil.iter_modules(model.__path__)]
    classes = [pair for module in modules for pair in inspect.getmembers(module, inspect.isclass)]
    return {name: kind for name, kind in classes if kind.__module__.startswith(model.__name__)}


def decode(value):
    if isinstance(value, list):
        return tuple(map(decode, value))
    if not isinstance(value, dict):
        return value
    if "items" in value:
        return dict(decode(value["items"]))
    if "set" in value:
        return frozenset(decode(value["set"]))
    kind = _kinds()[value["is"]]
    if "member" in value:
        return kind[value["member"]]
    known = _field_names(kind)
    return kind(**{name: decode(one) for name, one in value["fields"].items() if name in known})
