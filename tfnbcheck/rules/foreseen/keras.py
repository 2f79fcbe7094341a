"""Keras's back end is misnamed, is not installed, or was chosen too late."""

from __future__ import annotations

from typing import Iterator

from ...changes import Variable
from ...frameworks.names import BACK_END_VARIABLE as VARIABLE
from ...frameworks.names import BACK_ENDS
from ...model.facts import BackEnd, Deadline, Facts
from ...model.fixes import Fix
from ..base import Note
from ..recommendation import as_fix, recommend
from ..shared import install
from ..structure import KERAS_BACKEND
from ..wording import PYTORCH_BUILDS, RESTART, in_backticks, listed
from .base import Treatment, set_in_notebook
from .jax import cuda_for, with_plug_in

CAUSE = KERAS_BACKEND
_ALIASES = {"tf": "tensorflow", "pytorch": "torch"}


def _label(name: str) -> str:
    return BACK_ENDS.get(name) or f"`{name[:40]}`"


def _origin(back_end: BackEnd) -> str:
    if back_end.is_default:
        return "No back end is set, so Keras uses its default."
    return f"That name comes from `{back_end.file}`." if back_end.file else f"That name comes from `{VARIABLE}`."


def _is_too_late(back_end: BackEnd) -> bool:
    """Keras has taken another than the one that is asked for now, and that one would do."""
    is_asked_for = not back_end.is_default or back_end.has_failed
    return back_end.settled not in (None, back_end.name) and is_asked_for and back_end.is_installed


def _too_late(back_end: BackEnd) -> Note:
    taken, wanted = _label(back_end.settled or ""), _label(back_end.name)
    if back_end.has_failed:
        detail = f"Keras chose {taken} during the import that failed, and it chooses only once in each process."
        return Note("broken", f"Keras will not use {wanted} until you restart the kernel", detail)
    detail = (
        f"{wanted} was set after Keras had been imported, and Keras chooses its back end only once. `import "
        "tensorflow` and some other packages also import Keras."
    )
    return Note("degraded", f"Keras runs on {taken}, not {wanted}: the back end was set too late", detail, link="none")


def _not_installed(back_end: BackEnd, facts: Facts) -> Note | None:
    others = [_label(name) for name in back_end.installed]
    here = f" {listed(others)} {'is' if len(others) == 1 else 'are'} installed." if others else ""
    title = f"Keras is set to run on {_label(back_end.name)}, which is not installed"
    detail = f"{_origin(back_end)} `import keras` will fail.{here}"
    if not back_end.is_default or (others and back_end.has_failed):
        return Note("broken", title, detail)
    # A notebook often sets the variable in its first cell, or does without Keras.
    if others and not facts.process.modules:
        detail = f"{_origin(back_end)} If you use Keras, set `{VARIABLE}` before you import it.{here}"
        return Note("degraded", title, detail, quiet=True, link="none")
    return None


def foresee(facts: Facts) -> Note | None:
    back_end = facts.back_end
    if back_end is None:
        return None
    if _is_too_late(back_end):
        return _too_late(back_end)
    if back_end.is_installed:
        return None
    if back_end.settled and not back_end.has_failed:
        return None if back_end.is_default else _not_now(back_end)
    if back_end.name in back_end.known:
        return _not_installed(back_end, facts)
    detail = f"{_origin(back_end)} `import keras` will fail. The valid names are {in_backticks(back_end.known)}."
    return Note("broken", f"Keras has no back end called {_label(back_end.name)}", detail)


def _not_now(back_end: BackEnd) -> Note | None:
    """What is asked for would not work, but it came too late to matter in this process."""
    if back_end.settled == back_end.name:
        return None
    why = "is not installed" if back_end.name in back_end.known else "is not the name of a back end"
    detail = f"{_label(back_end.name)} was chosen after Keras had been imported, and it {why}."
    title = f"Keras runs on {_label(back_end.settled or '')}: the back end was set too late"
    return Note("degraded", title, detail, link="none")


def stops_the_import(facts: Facts) -> bool:
    note = foresee(facts)
    return note is not None and note.severity == "broken"


def _stand_in(back_end: BackEnd) -> str | None:
    """The installed back end that was probably meant, or else the first."""
    from difflib import get_close_matches

    typed = back_end.name.strip("\"' ").lower()
    meant = get_close_matches(_ALIASES.get(typed, typed[:40]), back_end.installed, n=1)
    return next(iter([*meant, *back_end.installed]), None)


def _switch(back_end: BackEnd, facts: Facts) -> Iterator[Fix]:
    name = _stand_in(back_end)
    if name is None:
        return
    is_own = set_in_notebook(facts, VARIABLE)
    if not (is_own and back_end.settled):  # after a restart, the same line would set it again
        change = Variable(VARIABLE, name, facts.process.env.get(VARIABLE), final_after_import=True)
        deadline = Deadline.PASSED if back_end.settled else Deadline.NONE
        yield Fix("switch-back-end", f"Run Keras on {_label(name)}", (change,), deadline, "choice")
    place = "Change the line that sets it to" if is_own else "Above the first import of Keras, write"
    steps = f'{place} `os.environ["{VARIABLE}"] = "{name}"`. If Keras has already been imported, restart the kernel.'
    yield Fix("set-back-end", f"Choose {_label(name)} in your code", steps=steps)


def _install(name: str, facts: Facts) -> Iterator[Fix]:
    """Only a name from our own table is installed."""
    if name == "tensorflow":
        yield as_fix(recommend(facts))
    elif name == "jax":
        major = cuda_for(facts) if facts.has_card and facts.system.os == "linux" else None
        yield install("install-jax", "Install JAX", with_plug_in(facts, major) if major else ["jax"], Deadline.NONE)
    elif name == "torch":
        steps = f"{PYTORCH_BUILDS} gives the command for this system and driver."
        yield Fix("install-torch", "Install PyTorch", steps=steps)


def mend(facts: Facts) -> Iterator[Fix]:
    back_end = facts.back_end
    if back_end is None or (back_end.is_installed and not _is_too_late(back_end)):
        return
    if back_end.settled not in (None, back_end.name):
        steps = f"Set `{VARIABLE}` at the start of your code, before every import of Keras or TensorFlow. {RESTART}"
        yield Fix("set-first", "Choose the back end first", steps=steps)
        return
    switches, installs = list(_switch(back_end, facts)), list(_install(back_end.name, facts))
    # What the notebook's own line asks for is wanted. What it has inherited may be left from another project.
    yield from (installs + switches) if set_in_notebook(facts, VARIABLE) else (switches + installs)


TREATMENT = Treatment(foresee, mend, f"Install that back end, or set `{VARIABLE}` before Keras is imported.")
