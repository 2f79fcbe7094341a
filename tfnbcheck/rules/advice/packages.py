"""Next steps for NumPy, protobuf, Keras and the plug-ins: the version that the message calls for."""

from __future__ import annotations

from ...model.facts import Facts
from ...model.versions import numbers
from ..base import Evidence, NextStep
from ..neighbours import distribution
from ..releases import FIRST_WITH_KERAS_3, FIRST_WITH_NUMPY_2, LAST_WITH_METAL, is_before
from ..wording import RESTART, env, lower_first, pip, sentences
from .conflicts import as_pip_asks, is_own_line
from .tailoring import in_step, is_jax, pip_in_step, tensorflow_release

_NUMPY_1 = f"{pip('numpy<2')}, which installs NumPy 1.26.4"
_NUMPY_IS_OLD = (
    r"numpy\W(?:_core|exceptions|dtypes)|attribute\W{1,3}(?:dtypes|exceptions)|StringDType|API version"
    r"|argument\W{1,3}copy"
)
_NUMPY_DROPPED_IT = "It uses a name or a behaviour that NumPy no longer has."
_KERAS_2 = f"run {env('TF_USE_LEGACY_KERAS', '1')} before TensorFlow is imported"


def numpy(seen: Evidence) -> NextStep:
    title, release = "A package was made for another NumPy", tensorflow_release(seen.machine)
    if asked := as_pip_asks(seen, "numpy"):
        return asked
    if found := seen.says(r"Numba needs NumPy (\d)\.(\d{1,2}) or less"):
        return NextStep(f"Upgrade Numba, or run {pip(f'numpy<{found[1]}.{int(found[2]) + 1}')}.", title)
    if seen.says("_tf_api_names"):
        detail = "TensorFlow up to 2.22 cannot be imported with NumPy 2.6 or later."
        return NextStep(f"Run {pip('numpy<2.6')}. {RESTART}", "NumPy is too new for this TensorFlow", detail)
    if seen.says(r"no attribute|was removed|avoid copy") and not seen.says(_NUMPY_IS_OLD) and is_own_line(seen):
        limit = "numpy<2" if seen.says("NumPy 2|avoid copy") else "numpy<1.24"
        steps = f"Change that line as NumPy's message says. To keep the code as it is, run {pip(limit)}."
        return NextStep(steps, "The program was written for an earlier NumPy", _NUMPY_DROPPED_IT)
    if seen.says(r"no attribute\W{1,3}(?:object|bool|int|float|typeDict|str|complex)\b|symbolic"):
        limit = "numpy<1.20" if seen.says("symbolic") else "numpy<1.24"
        steps = (
            f"Upgrade the last package in the traceback. To keep that package as it is, run {pip(limit)}, which needs "
            "Python 3.11 or earlier."
        )
        return NextStep(steps, title, _NUMPY_DROPPED_IT)
    if seen.says(_NUMPY_IS_OLD) and not seen.says("failed to import.{0,300}numpy<2|NumPy 1.x"):
        newer = "numpy>=1.26,<2" if is_before(release, FIRST_WITH_NUMPY_2) else "numpy>=2"
        steps = (
            f"Upgrade NumPy: run {pip(newer)}. If another package needs the old NumPy, install an older release of "
            "the package that failed."
        )
        return NextStep(steps, title, "A package or a saved file needs a later NumPy than the one that is installed.")
    detail = "It was built for NumPy 1, and NumPy 2 is installed. TensorFlow works with NumPy 2 from release 2.18."
    if is_jax(seen.machine):
        detail = "It was built for NumPy 1, and NumPy 2 is installed."
    upgrade = _upgrade_the_old_one(seen)
    if release >= FIRST_WITH_NUMPY_2:
        return NextStep(f"{upgrade}. {RESTART} To keep that package as it is, run {_NUMPY_1}.", title, detail)
    return NextStep(f"Run {_NUMPY_1}. {RESTART} To keep NumPy 2, {lower_first(upgrade)}.", title, detail)


def _upgrade_the_old_one(seen: Evidence) -> str:
    """NumPy's warning has a stack of its own, which ends in the package that was built for NumPy 1."""
    running = (package for traceback in seen.context.tracebacks for package in traceback.packages if package != "numpy")
    name = distribution(next(running, ""))
    return f"Run {pip(name, upgrade=True)}" if name else "Upgrade the last package in the traceback"


def _protobuf_limit(seen: Evidence) -> tuple[str, str]:
    """A limit on its version, and why."""
    if found := seen.shows(r"gencode (\d{1,2}\.\d{1,2}\.\d{1,2}) runtime (\d{1,2}\.\d{1,2}\.\d{1,2})"):
        why = f"A package's code was generated for protobuf {found[1]}, and {found[2]} is installed."
        return f">={found[1]},<{numbers(found[1])[0] + 1}", why
    reasons = (
        (
            "Descriptors (?:can|should)|3\\.20\\.x|out of date",
            "==3.20.3",
            "Code that was generated for protobuf 3 needs `protobuf<3.21`.",
        ),
        (
            "GetPrototype",
            "<6",
            "protobuf 6 no longer has `GetPrototype`. TensorFlow 2.18 and earlier call it, and so do some other "
            "packages.",
        ),
        ("FieldDescriptor", "<7", "protobuf 7 removed an attribute that a package still reads."),
        ("including_default_value_fields", "<5", "protobuf 5 removed an argument that a package still passes."),
        ("runtime_version", ">=5.28", "A package's code was generated for protobuf 5.28 or later."),
        ("builder", ">=3.20.3", "A package's code was generated for protobuf 3.20 or later."),
    )
    return next(((limit, why) for pattern, limit, why in reasons if seen.says(pattern)), ("", ""))


def protobuf(seen: Evidence) -> NextStep | None:
    if asked := as_pip_asks(seen, "protobuf"):
        return asked
    limit, why = _protobuf_limit(seen)
    if not limit:
        return None
    if limit.startswith(">"):
        other = "If another package needs the old protobuf, install an older release of the package in the traceback."
    elif limit.startswith("="):
        other = "Or upgrade the package in the traceback, or set `PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python`."
    else:
        other = "Or upgrade the package that calls it."
    return NextStep(f"Run {pip(f'protobuf{limit}')}. {RESTART} {other}", "protobuf does not fit another package", why)


def _keras_2(seen: Evidence) -> str:
    return f"Run {pip_in_step('tf-keras', seen.machine)}. Then {_KERAS_2}."


def _matching_keras(machine: Facts) -> str:
    release = tensorflow_release(machine)
    if release >= FIRST_WITH_KERAS_3:
        return f"Run {pip('keras>=3')}. If you use tf-keras, also run {pip(in_step('tf-keras', machine))}."
    if release:
        return f"Run {pip(in_step('keras', machine))}, and do not set `TF_USE_LEGACY_KERAS`."
    return (
        f"Upgrade them together: {pip('tensorflow', 'keras', 'tf-keras', upgrade=True)}. To keep your TensorFlow, "
        "install `tf-keras` in the same version as TensorFlow. If that version is below 2.16, do the same for `keras`."
    )


def keras(seen: Evidence) -> NextStep:
    machine, release = seen.machine, tensorflow_release(seen.machine)
    if asked := as_pip_asks(seen, "keras"):
        return asked
    if seen.context.correction:
        steps = f"{seen.context.correction} If the code is not yours, {lower_first(_keras_2(seen))}"
        return NextStep(steps, "The program was written for Keras 2", "From TensorFlow 2.16, `tf.keras` is Keras 3.")
    if seen.shows(r"tensorflow.addons[/\\]"):
        steps = (
            "Remove tensorflow-addons, which is no longer developed. Or install the last TensorFlow that it works "
            f"with: {pip('tensorflow==2.15.*', 'keras<3')}."
        )
        detail = "It imports private parts of Keras 2, so tf-keras does not help."
        return NextStep(steps, "TensorFlow Addons does not work with this Keras", detail)
    if seen.says(r"named\W{1,3}keras(?![\w.])"):
        command = pip(in_step("keras", machine) if is_before(release, FIRST_WITH_KERAS_3) else "keras")
        return NextStep(f"Run {command} with the Python that runs the program.", "Keras is not installed")
    if seen.shows("has TF_USE_LEGACY_KERAS set") and is_before(release, FIRST_WITH_KERAS_3):
        steps = (
            "Unset `TF_USE_LEGACY_KERAS`, or set it to `0`. This release already has Keras 2, and does not need "
            "`tf_keras`."
        )
        return NextStep(steps, "`TF_USE_LEGACY_KERAS` is set for a TensorFlow that does not need it")
    if seen.shows("has TF_USE_LEGACY_KERAS set"):
        steps = f"Run {pip_in_step('tf-keras', machine)}. Before TensorFlow 2.16, unset `TF_USE_LEGACY_KERAS` instead."
        return NextStep(steps, "Keras 2 is asked for, but it is not installed")
    if seen.says(r"(?:deserialize|locate function)\W{1,3}(?:keras\.metrics\.)?(?:mse|mae)"):
        steps = (
            "Pass `compile=False` to `load_model`, and compile the model again. To use Keras 2 instead, "
            f"{lower_first(_keras_2(seen))}"
        )
        return NextStep(steps, "Keras 3 cannot read the loss that is named in this file")
    is_mixed = seen.says(
        r"__internal__\W{1,3}has no|register_\w+_function|2 metrics|Another metric|Keras cannot be imp"
    )
    if (is_mixed and not seen.says(r"keras\W{1,3}has no")) or is_before(release, FIRST_WITH_KERAS_3):
        return NextStep(_matching_keras(machine), "The versions of Keras and TensorFlow do not fit each other")
    old = (
        "Or install TensorFlow 2.15 (`tensorflow<2.16`), which is the last release with Keras 2, and needs Python "
        "3.11 or earlier."
    )
    how = "Import Keras as `tensorflow.keras` or `tf_keras`, not as `keras`."
    detail = (
        "From TensorFlow 2.16, `tf.keras` is Keras 3. Code and models that were made for Keras 2 need the `tf_keras` "
        "package."
    )
    path = "Check that the path is a SavedModel's folder: a wrong path gives the same error."
    steps = sentences(path if seen.says("only supports V3") else "", _keras_2(seen), how, old)
    return NextStep(steps, "A library, a program or a saved model needs Keras 2", detail)


def plug_in(seen: Evidence) -> NextStep | None:
    machine = seen.machine
    if seen.says("metal"):
        pair = pip(f"tensorflow=={LAST_WITH_METAL.version}", f"tensorflow-metal=={LAST_WITH_METAL.metal}")
        steps = (
            f"Run {pair}. That tensorflow-metal works with TensorFlow 2.18 and 2.19, but not with later releases. Or "
            "uninstall tensorflow-metal."
        )
        return NextStep(steps, detail="It uses TensorFlow's C++ interface, which changes with every release.")
    if seen.says("icudt"):
        steps = (
            "A part is missing from this build of tensorflow-text. Install the release before it: "
            f"{pip('tensorflow-text==2.20.*', 'tensorflow==2.20.*')}."
        )
        return NextStep(steps)
    if seen.says("tensorflow.text"):
        return NextStep(f"Run {pip_in_step('tensorflow-text', machine)}. {RESTART}")
    if seen.says("addons"):
        return NextStep(
            "tensorflow-addons is no longer developed. Its last release, 0.23, is for TensorFlow 2.13 to 2.15. Use "
            "one of those releases, or uninstall tensorflow-addons."
        )
    if seen.says("tensorflow.io"):
        return NextStep(
            "The last release of tensorflow-io, 0.37, is for TensorFlow 2.16. Use that pair, or uninstall "
            "tensorflow-io if you do not need it."
        )
    if found := seen.says(r"Probability requires TensorFlow version >= ?(\d\.\d{1,2})"):
        return NextStep(f"Run {pip(f'tensorflow>={found[1]}')}, or install an older tensorflow-probability.")
    return None


def op_library(seen: Evidence) -> NextStep | None:
    if not seen.says("Op type not registered"):
        return None
    module = "tensorflow_decision_forests" if seen.says("SimpleML") else "tensorflow_text"
    if seen.says("Addons"):
        module = "tensorflow_addons"
    steps = (
        f"Run `import {module}` before you load the model. If it is not installed, install the release that was made "
        "for your TensorFlow."
    )
    return NextStep(
        steps, f"The model needs the operations of {module}", "TensorFlow knows them only after that import."
    )
