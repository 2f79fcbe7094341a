"""One trial, in a process of its own. Run by path, so it imports nothing of the package.

It prints a line of JSON before each step, and one for each step that fails.
"""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import re
import runpy
import signal
import sys
import traceback
from functools import partial
from typing import Any, Callable


def say(**step: object) -> None:
    os.write(1, f"\n{json.dumps(step)}\n".encode())


def put_ahead(folder: str) -> None:
    """A `.pth` file may have made a namespace such as `google` already, with only the environment's folder in it."""
    sys.path.insert(0, folder)
    for name in os.listdir(folder):
        module = sys.modules.get(name)
        if module and hasattr(module, "__path__") and not getattr(module, "__file__", None):
            module.__path__ = [os.path.join(folder, name), *module.__path__]


def blame(error: BaseException) -> dict[str, object]:
    """The first exception of a chain is the nearest to the cause, and so is the innermost of its calls."""
    chain = [error]
    while (earlier := chain[0].__cause__ or chain[0].__context__) and len(chain) < 10:
        chain.insert(0, earlier)
    modules: list[str] = []
    for link in chain:
        inward = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(link.__traceback__)]
        named = re.findall(r"(?:module|from) '([\w.]+)'|-packages[/\\](\w+)", str(link))
        modules += [*inward[-1:], *("".join(parts) for parts in named), *reversed(inward)]
    missing = [link.name for link in chain if isinstance(link, ModuleNotFoundError) and link.name]
    message = "".join(traceback.format_exception_only(type(error), error)).strip()[:1500]
    modules = [module for module in dict.fromkeys(modules) if isinstance(module, str)]
    return {"error": type(error).__name__, "message": message, "modules": modules, "missing": "".join(missing[:1])}


def attempt(step: str, module: str, action: Callable[[], object]) -> bool:
    say(step=step, module=module)
    try:
        action()
    except BaseException as error:
        say(step=step, module=module, **blame(error))
        return False
    return True


def look_up(dotted: str) -> None:
    owner, _, name = dotted.rpartition(".")
    if not owner or not hasattr(importlib.import_module(owner), name):
        importlib.import_module(dotted)


def main(request: dict[str, Any]) -> None:
    faulthandler.enable()
    if sys.platform != "win32":
        import resource

        signal.signal(signal.SIGINT, signal.SIG_DFL)  # or it would pass for an error of the step
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.alarm(int(request["limit"]) + 10)  # if the kernel has gone, nobody else would end this process
    os.chdir(request["folder"])
    own_folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [*request["path"], *(entry for entry in sys.path if entry not in (own_folder, *request["path"]))]
    if request["ahead"]:
        put_ahead(request["ahead"])
    for module in request["imports"]:
        if not attempt("import", module, partial(importlib.import_module, module)) and not request["go_on"]:
            return
    exercises = runpy.run_path(request["exercises_file"])["EXERCISES"] if request["exercises"] else {}
    for name in request["exercises"]:
        attempt(name, "", partial(exercises[name], request["imports"]))
    if request["wanted"]:
        attempt("look-up", request["wanted"], partial(look_up, request["wanted"]))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
    say(done=True)
    os._exit(0)  # the libraries' exit handlers are slow, and can hang
