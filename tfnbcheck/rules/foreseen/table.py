"""Gives each rule the forecast and the fixes of the back end in use. A cause keeps its one rule and its id."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator

from ...frameworks.names import JAX, PYTORCH
from ...model.facts import Facts
from ...model.fixes import Fix
from .. import jobs
from ..base import Evidence, Note, Rule
from . import cuda, jax, keras, settings, torch
from .base import Treatment, no_fix

_MISSING, _HIDDEN = "tensorflow-missing", "gpu-hidden"
# These rules name no framework, and hold for any.
_AS_THEY_ARE = (
    "install-damaged",
    "package-changed",
    "package-conflict",
    "driver-version-mismatch",
    "driver-missing",
    "driver-slow",
    "no-device",
    *(rule.id for rule in (*settings.RULES, *jobs.RULES)),
)


def _impostor(facts: Facts) -> Note | None:
    if not facts.impostor:
        return None
    return Note(
        "broken",
        f"A file of yours hides {facts.framework}",
        f"The import loads `{facts.impostor}` in place of {facts.framework}.",
    )


_FOR_BOTH = {
    **dict.fromkeys(_AS_THEY_ARE, Treatment()),
    _MISSING: Treatment(_impostor, no_fix, "Give that file any other name, and restart the kernel."),
    _HIDDEN: Treatment(
        steps="Remove the setting that hides the GPU, and restart the kernel.", adjust=cuda.on_cpu_by_choice
    ),
    "restart-needed": Treatment(cuda.looked_too_early, steps=cuda.RESTART),
}
# Nothing else is foreseen or mended for them: the other rules read TensorFlow's version.
_TREATMENTS = {JAX: {**_FOR_BOTH, **jax.TREATMENTS}, PYTORCH: {**_FOR_BOTH, **torch.TREATMENTS}}


def _treatment(rule: Rule, facts: Facts) -> Treatment | None:
    if rule.id == keras.CAUSE:
        return keras.TREATMENT
    if rule.id == _MISSING and not facts.impostor and _is_kerass_choice(facts):
        return None
    return _TREATMENTS[facts.framework].get(rule.id) if facts.framework in _TREATMENTS else Treatment()


def _is_kerass_choice(facts: Facts) -> bool:
    """Whether Keras has no need of TensorFlow, or its own finding says that it has."""
    return facts.back_end is not None and (facts.back_end.is_unchecked or keras.stops_the_import(facts))


def _foresee(rule: Rule, facts: Facts) -> Note | None:
    treatment = _treatment(rule, facts)
    if treatment is None:
        return None
    forecast = treatment.forecast or rule.forecast
    note = forecast(facts) if forecast else None
    return treatment.adjust(note, facts) if treatment.adjust else note


def _mend(rule: Rule, facts: Facts) -> Iterator[Fix]:
    treatment = _treatment(rule, facts)
    if treatment is None:
        return
    remedy = treatment.remedy or rule.remedy or no_fix
    fixes = [*(cuda.allow_gpu(facts) if rule.id == _HIDDEN else ()), *remedy(facts)]
    yield from fixes
    if treatment.steps and all(fix.changes for fix in fixes) and _foresee(rule, facts):
        yield Fix("by-hand", "What to do", steps=treatment.steps)


def _refine_missing(rule: Rule, seen: Evidence, facts: Facts | None) -> Note | None:
    """The rule takes any install in the facts for TensorFlow's."""
    if facts and keras.stops_the_import(facts):
        return Note("harmless")
    is_tensorflows = facts is None or facts.framework not in _TREATMENTS or "tensorflow" in facts.versions
    return rule.refine(seen, facts) if rule.refine and is_tensorflows else None


def for_every_back_end(rule: Rule) -> Rule:
    treatments = [
        table[rule.id] for table in (*_TREATMENTS.values(), {keras.CAUSE: keras.TREATMENT}) if rule.id in table
    ]
    extended = rule
    if rule.forecast or any(one.forecast for one in treatments):
        extended = replace(extended, forecast=lambda facts: _foresee(rule, facts))
    if rule.remedy or any(one.remedy or one.steps for one in treatments):
        extended = replace(extended, remedy=lambda facts: _mend(rule, facts))
    if rule.id == _MISSING:
        extended = replace(extended, refine=lambda seen, facts: _refine_missing(rule, seen, facts))
    return extended
