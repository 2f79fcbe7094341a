"""A variable of JAX's that stops it, or that does not do what it seems to."""

from __future__ import annotations

from typing import Iterator

from ...model.facts import Deadline, Facts, Setting
from ...model.fixes import Fix
from ..base import Note, Rule
from ..shared import no_gpu, set_variable
from ..wording import listed
from .base import change_variable

_WORST_FIRST = ("needed", "refused", "doubled", "too late", "too large", "misread")


def _worst(facts: Facts) -> Setting | None:
    """Without a card, only one that stops the import matters."""
    wrong = [one for one in facts.settings if one.effect == "needed" or (facts.has_card and one.effect in _WORST_FIRST)]
    return min(wrong, key=lambda one: _WORST_FIRST.index(one.effect), default=None)


def _foresee(facts: Facts) -> Note | None:
    setting = _worst(facts)
    if setting is None:
        return None
    name, written = setting.name, f"`{setting.name}={setting.value[:40]}`"
    if setting.effect == "needed":
        detail = f"It expects an `__init__.py` in `{setting.meant}`, and NVIDIA's newer wheels have none."
        return Note("broken", f"{facts.release_name} cannot be imported unless {name} is set", detail, blocks=True)
    if setting.effect == "doubled":
        detail = f"`{name}` and `{setting.accepted[0]}` are both set. JAX refuses that, and runs on the CPU."
        return Note("broken", no_gpu(facts), detail, blocks=True)
    if setting.effect == "refused":
        takes = f"one of {listed(setting.accepted)}" if setting.accepted else "a number such as `0.5`"
        return Note(
            "broken",
            no_gpu(facts),
            f"JAX refuses {written}, and runs on the CPU. The value must be {takes}.",
            blocks=True,
        )
    if setting.effect == "too late":
        detail = f"JAX reads this variable only once, and it had done so before {written} was set."
        return Note("degraded", f"{name} was set too late, and has no effect", detail)
    if setting.effect == "too large":
        detail = (
            f"The value in {written} is a fraction of the card's memory, where 1 means all of it. JAX will leave no "
            "memory for CUDA's libraries."
        )
        return Note("degraded", f"{name} asks for more memory than the card has", detail)
    detail = f"Only `false`, `False` and `0` turn it off. With {written}, JAX takes most of each card's memory at once."
    return Note("degraded", f"JAX reads {name} as true", detail)


def _mend(facts: Facts) -> Iterator[Fix]:
    setting = _worst(facts)
    if setting is None:
        return
    if setting.effect == "needed":
        change = set_variable(facts, setting.name, setting.meant)
        yield Fix("name-the-folder", f"Set {setting.name} to the wheel's folder", (change,), Deadline.IMPORT)
        yield Fix("upgrade-jax", "Upgrade JAX", steps="Later releases do not need the variable.")
    elif setting.effect == "too late":
        steps = (
            f"Move the line that sets `{setting.name}` above the first import of JAX or Keras, and restart the kernel."
        )
        yield Fix("move-line", "Set it first", steps=steps)
    else:
        yield from change_variable(facts, setting.name, setting.meant, Deadline.DEVICES)


RULES = (
    Rule(
        "jax-setting",
        "One of JAX's variables is wrong, or was set too late",
        "JAX reads its memory variables once, at its first computation, and runs on the CPU if it refuses a value.",
        "Set `XLA_PYTHON_CLIENT_PREALLOCATE=false`, or `XLA_PYTHON_CLIENT_MEM_FRACTION` to a number below 1, before "
        "JAX or Keras is imported. Then restart the kernel.",
        forecast=_foresee,
        remedy=_mend,
    ),
)
