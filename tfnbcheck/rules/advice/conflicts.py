"""Next steps for any other two packages that do not fit: the version that the message names, or that is known."""

from __future__ import annotations

import re

from ...model.tracebacks import Traceback
from .. import structure
from ..absence import absence
from ..base import Evidence, NextStep
from ..neighbours import distribution, is_built_on_a_framework
from ..wording import pip, sentences
from . import jax
from .tailoring import VERSION, pip_in_step

_LIMITS = r"((?:[<>=!~]=?[\d.*]{1,12}(?:dev|rc\d)?\d?,?){1,12})"
_NAME = r"([A-Za-z][\w.-]{0,40})"
# What a message says, what to run, and why.
_KNOWN = (
    (
        r"_(?:Dict|Tuple|List)Wrapper",
        f"Set `WRAPT_DISABLE_EXTENSIONS=1` before Python starts, or run {pip('wrapt<1.15')}.",
        "From wrapt 1.15, its compiled part fails a check that TensorFlow makes when it saves a model.",
    ),
    (r"formatargspec", f"Run {pip('wrapt>=1.14.1')}.", "This wrapt is too old for Python 3.11 and later."),
    (
        r"named\W{1,3}distutils",
        f"Run {pip('setuptools')}.",
        "Python 3.12 no longer has `distutils`. setuptools provides it.",
    ),
    (
        r"pkg_resources",
        f"Run {pip('setuptools<81')}.",
        "A package needs `pkg_resources`, which setuptools no longer has.",
    ),
    (
        r"ImpImporter",
        f"Run {pip('setuptools', 'pip', upgrade=True)}, or use Python 3.11.",
        "An old setuptools does not run on Python 3.12.",
    ),
    (
        r"named\W{1,3}imp\b",
        f"If the traceback ends in flatbuffers, run {pip('flatbuffers', upgrade=True)}. Otherwise use Python 3.11.",
        "Python 3.12 no longer has the `imp` module.",
    ),
    (
        r"named\W{1,3}imghdr",
        f"Run {pip('tensorboard', upgrade=True)}, or use Python 3.12.",
        "Python 3.13 no longer has the `imghdr` module.",
    ),
    (
        r"float8_e4m3b11\b",
        f"Run {pip('jax', 'jaxlib', upgrade=True)}, or {pip('ml-dtypes==0.2.0')}.",
        "This JAX is too old for the installed ml_dtypes.",
    ),
    (
        r"ml_dtypes\W{1,3}has no attribute|from\W{1,3}ml_dtypes",
        f"Run {pip('ml-dtypes>=0.5')}. TensorFlow 2.18.1 and later accept that version. With an older TensorFlow, "
        "install an older release of the package that needs it, or uninstall that package. It is usually jax or onnx "
        "(`onnx<1.19`).",
        "A package needs a later ml_dtypes than the one that is installed. Usually TensorFlow is what keeps ml_dtypes "
        "at the old version.",
    ),
    (
        r"scipy\.linalg\W{1,3}has no attribute\W{1,3}tri|tri[lu]\W{1,3}from\W{1,3}scipy",
        f"Run {pip('scipy<1.13')}, or upgrade the package that uses these functions, which is usually JAX.",
        "SciPy 1.13 no longer has `tril` and `triu`.",
    ),
    (
        r"from\W{1,3}typing_extensions",
        f"Run {pip('typing-extensions', upgrade=True)}, and restart the kernel. TensorFlow 2.13 asks for an old "
        "version, but it also works with the new one.",
        "A package needs a later typing_extensions than the one that is installed.",
    ),
    (r"get_registered_object", f"Run {pip('keras', 'keras-hub', upgrade=True)}.", "KerasNLP needs Keras 3."),
    (
        r"__sklearn_tags__",
        f"Run {pip('scikit-learn<1.6')}.",
        "scikit-learn 1.6 changed an interface that SciKeras uses.",
    ),
    (
        r"StableHLO|default_memory_space",
        f"Run {pip('jax==0.4.34', 'jaxlib==0.4.34')} for jax-metal, or uninstall jax-metal and use the CPU.",
        "jax-metal does not work with recent releases of JAX.",
    ),
)


def as_pip_asks(seen: Evidence, needed: str = "") -> NextStep | None:
    """For pip's report of a requirement that is not met."""
    wanted = f"({needed})" if needed else _NAME
    pattern = rf"{_NAME} {VERSION}\S{{0,12}} (?:requires|has requirement|depends on) {wanted} ?{_LIMITS}"
    reported = list(re.finditer(pattern, " ".join(seen.text.split()), re.I))
    if not reported:
        return None
    # pip lists every conflict of the environment, in any order.
    found = max(reported, key=lambda one: (is_built_on_a_framework(one[1]), is_built_on_a_framework(one[3])))
    asker, version, name, limits = found[1], found[2], found[3], found[4].rstrip(",.")
    has = seen.says(rf"you(?:.ll)? have {re.escape(name)} {VERSION}")
    title = f"{asker} {version} needs `{name}{limits}`{f', and {has[1]} is installed' if has else ''}"
    if not has:
        steps = (
            "pip lists the requirements that conflict. Change one of them, so that it allows such a version of "
            f"`{name}`. Or use two environments."
        )
    elif known := distribution(name):
        steps = (
            f"Run {pip(known + limits)}. If another package needs {name} {has[1]}, install a release of {asker} that "
            "accepts that version."
        )
    else:
        steps = f"Install such a version of {name}, or install a release of {asker} that accepts {name} {has[1]}."
    return NextStep(steps, title, "pip has found that the requirements of these packages cannot all be met.")


def _between(asker: str, owner: str, what: str) -> NextStep:
    """Neither's version is known, and the one that asks is more often the older."""
    title = f"{asker or 'The program'} does not fit the installed {owner}"
    detail = f"It needs {what}, which this {owner} does not have." if what else f"Its import fails inside {owner}."
    known = [name for name in map(distribution, (asker, owner)) if name]
    if not asker:
        steps = (
            f"Check how the name is spelt. If it is right, the code was written for another version of {owner}. Then "
            f"update the code, or install the {owner} that its requirements name, which is usually an older one."
        )
        return NextStep(steps, title, detail)
    if not distribution(owner) and not is_built_on_a_framework(owner):
        steps = (
            f"Check that no file of your own is called {owner}.py, and rename it if one is. Otherwise upgrade {asker}, "
            "or use the Python and the packages that were current when it was released."
        )
        return NextStep(steps, f"{asker} cannot use the module `{owner}` that Python found", detail)
    steps = sentences(
        f"Upgrade both together: {pip(*known, upgrade=True)}." if len(known) == 2 else "",
        "" if len(known) == 2 else f"Upgrade {asker}.",
        f"If that does not help, install the {owner} that was current when {asker} was released.",
        "On that machine, `%tfcheck fix --install` tries such versions, and installs the first that works.",
    )
    return NextStep(steps, title, detail)


def _absent_module(seen: Evidence, asker: str, module: str) -> NextStep:
    name = distribution(module)
    is_in_step = name in ("tensorboard", "tensorflow-text", "tf-keras")
    command = pip_in_step(name, seen.machine) if is_in_step else pip(name)
    steps = f"With the Python that runs the program, run {command}." if name else "Install the package that has it."
    title = f"{asker or 'A package'} needs {module}, which is not installed"
    return NextStep(
        steps, title, "It does not list that package as a requirement, or it was installed without its requirements."
    )


def _traceback(seen: Evidence) -> Traceback | None:
    return next((one for one in seen.context.tracebacks if one.message and one.message[:60] in seen.text), None)


def is_own_line(seen: Evidence) -> bool:
    """Whether the log shows that the program's own line, and no package's, met this error."""
    traceback = _traceback(seen)
    return traceback is not None and structure.is_own_line(traceback)


def conflict(seen: Evidence) -> NextStep | None:
    for pattern, steps, why in _KNOWN:
        if seen.says(pattern):
            return NextStep(steps, detail=why)
    traceback, absent = _traceback(seen), absence(seen.text)
    asker = structure.asker(traceback) if traceback else ""
    if asker not in ("jax", "jaxlib") and (step := jax.dropped_name(seen, str(absent or seen.text), asker)):
        return step
    if step := as_pip_asks(seen) or jax.parts(seen):
        return step
    if absent and not absent.name and absent.module == absent.package:
        return _absent_module(seen, asker, absent.module)
    if traceback and (wanted := structure.asked_for(traceback)):
        return _absent_module(seen, asker, wanted)
    if seen.says("TensorBoard is not installed"):
        return _absent_module(seen, "`tf.summary`", "tensorboard")
    if seen.says("No solution found|solving failed|Cannot install"):
        steps = (
            "The message lists the requirements that conflict. Change one of them, so that it allows more versions. "
            "Or use an earlier Python, or use two environments."
        )
        return NextStep(steps, "No set of versions meets all the requirements", "The installer has changed nothing.")
    if absent and absent.package != asker:
        return _between(asker, absent.package, f"`{absent}`")
    if traceback and len(traceback.packages) > 1:
        return _between(traceback.packages[1], traceback.packages[0], "")
    if not seen.context.text:
        return None
    steps = (
        "Run `%pip check`, and install the versions that it asks for. On that machine, `%tfcheck fix --install` tries "
        "other versions, and installs the first that works."
    )
    return NextStep(steps, detail=f"The error comes from {asker or 'an installed package'}, and not from your code.")
