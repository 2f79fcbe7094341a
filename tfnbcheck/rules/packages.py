"""NumPy or protobuf does not fit this TensorFlow."""

from __future__ import annotations

import re
from typing import Iterator, NamedTuple

from ..frameworks.tensorflow.names import NAME
from ..model.facts import Deadline, Facts, Install
from ..model.fixes import Fix
from ..model.messages import Origin
from ..model.requirements import declared, fits
from .advice import packages as advice
from .base import Evidence, Note, Rule
from .releases import FIRST_WITH_KERAS_3, FIRST_WITH_NUMPY_2
from .shared import install
from .wording import RESTART, pip

# Limits that these releases need and did not declare: (package, first release that is free of it, limit).
_UNDECLARED = (
    ("numpy", (2, 23), "<2.6"),
    ("numpy", FIRST_WITH_NUMPY_2, "<2"),
    ("numpy", (2, 6), "<1.24"),
    ("protobuf", (2, 9), "<3.21"),
)


class Dependency(NamedTuple):
    name: str
    label: str
    module: str


NUMPY = Dependency("numpy", "NumPy", "numpy")
PROTOBUF = Dependency("protobuf", "protobuf", "google.protobuf")
KERAS = Dependency("keras", "Keras", "keras")


def undeclared_limits(package: str, release: tuple[int, ...]) -> list[str]:
    """The strictest comes last."""
    return [limit for name, until, limit in _UNDECLARED if name == package and release < until]


def _breaking_limits(dependency: Dependency, tf: Install, asked: str) -> list[str]:
    """Past these, TensorFlow is known to break. Past the rest of what it declares, it often works."""
    limits = undeclared_limits(dependency.name, tf.release)
    floor = re.search(r">=\d+\.\d+", asked)
    if dependency is KERAS and asked:
        limits.append(asked if tf.release < FIRST_WITH_KERAS_3 else ">=3")
    elif dependency is NUMPY and floor:
        limits.append(floor[0] if tf.release < FIRST_WITH_NUMPY_2 else ">=1.23")
    elif dependency is PROTOBUF and floor:
        limits.append(floor[0])  # generated code refuses an older runtime
        if tf.release < (2, 12):
            limits.append("<4")
    return limits


def _limits(facts: Facts, dependency: Dependency) -> tuple[str, str]:
    """All the limits on a package, and those of them that are known to break TensorFlow when passed."""
    tf, package = facts.install, facts.packages.get(dependency.name)
    if tf is None or package is None or not tf.release or facts.framework != NAME:
        return "", ""
    # conda builds against its own NumPy and protobuf, and its solver keeps them in step.
    if tf.package.installer == "conda" and package.installer == "conda":
        return "", ""
    asked = declared(tf.package, dependency.name)
    breaking = _breaking_limits(dependency, tf, asked)
    passed = [limit for limit in breaking if not fits(package.version, limit)]
    further = [limit for limit in passed if not (limit.startswith(">=") and limit in asked)]  # a floor that it declares
    return ",".join(filter(None, dict.fromkeys([asked, *further]))), ",".join(breaking)


def misfit(facts: Facts, dependency: Dependency) -> Note | None:
    limits, breaking = _limits(facts, dependency)
    if not limits or fits(version := facts.packages[dependency.name].version, limits):
        return None
    detail = f"{facts.release_name} needs `{dependency.name}{limits}`, and this environment has {version}."
    if fits(version, breaking):
        title = f"{facts.release_name} was not tested with {dependency.label} {version}"
        return Note("degraded", title, f"{detail} It often still works.", quiet=True)
    return Note("broken", f"{facts.release_name} cannot run with {dependency.label} {version}", detail)


def pin(facts: Facts, dependency: Dependency) -> Iterator[Fix]:
    if misfit(facts, dependency):
        limits, _ = _limits(facts, dependency)
        title = f"Install a {dependency.label} that {facts.release_name} accepts"
        deadline = Deadline.PASSED if dependency.module in facts.process.modules else Deadline.IMPORT
        yield install(f"pin-{dependency.name}", title, [dependency.name + limits], deadline)


def _another_package(_: Evidence, facts: Facts | None) -> Note | None:
    """These words are used only if the versions do not show that TensorFlow itself is the one that does not fit."""
    if facts is None or "numpy" not in facts.packages:
        return None
    title = f"A package does not work with NumPy {facts.packages['numpy'].version}"
    return Note(
        title=title, detail="A package that your code imported or called was made for another version of NumPy."
    )


def _package_asked_numpy(origin: Origin) -> bool:
    """NumPy itself raises for a name that it has dropped, so the package before it is the one that asked."""
    return origin.importing or (origin.packages[-1:] == ("numpy",) and len(origin.packages) > 1)


RULES = (
    Rule(
        "numpy-incompatible",
        "NumPy does not fit this TensorFlow",
        "TensorFlow was built for another version of NumPy. TensorFlow 2.18 to 2.22 needs a NumPy older than 2.6. "
        "TensorFlow 2.6 to 2.17 needs NumPy 1, and earlier releases need a NumPy older than 1.24. NumPy can also be "
        "too old.",
        f"Run {pip('numpy<2.6')}, or {pip('numpy<2')} if your TensorFlow is older than 2.18. {RESTART} If NumPy is "
        "too old, install your version of TensorFlow again, so that pip chooses a NumPy for it.",
        blocks=True,
        broken="""
            A module that was compiled using NumPy 1.x cannot be run
            {_ARRAY_API not found|numpy.dtype size changed, may indicate binary incompatibility. Expected}
            numpy.{ndarray|ufunc} size changed, may indicate binary incompatibility. Expected
            module compiled against {API|ABI} version
            {numpy.core|numpy._core}.{multiarray|umath|_multiarray_umath} failed to import
            No module named numpy.{core._multiarray_umath|_core|exceptions}
            Check failed: PyBfloat16_Type.tp_base
            initialization of _pywrap_checkpoint_reader raised unreported exception
            tensorflow* ... requires numpy ... but you have numpy
            downgrade to numpy<2 or try to upgrade the affected module
            modules must be compiled with NumPy 2
            builtin_function_or_method object has no attribute _tf_api_names
        """,
        indirect="""
            module numpy has no attribute {object|bool|int|float|typeDict|dtypes|str|complex|exceptions}
            np.{complex_|float_|string_|unicode_|Inf} was removed in the NumPy
            Cannot convert a symbolic {Tensor|tf.Tensor} ( ... strided_slice ... ) to a numpy array
        """,
        is_indirect=_package_asked_numpy,
        symptoms="""
            Unable to convert function return value to a Python type
        """,
        unless="RuntimeWarning: numpy.",
        in_saved_logs="""
            module numpy.dtypes has no attribute StringDType
            numpy.{core|_core} has no attribute multiarray
            Unable to avoid copy while creating an array as requested
            No module named numpy.{strings|char|rec|dtypes}$
            is not a known BitGenerator module
            Numba needs NumPy
            asarray() got an unexpected keyword argument copy
        """,
        explains=("native-dll-load-failed", "package-conflict"),
        forecast=lambda facts: misfit(facts, NUMPY),
        refine=_another_package,
        remedy=lambda facts: pin(facts, NUMPY),
        searchable=True,
        advise=advice.numpy,
    ),
    Rule(
        "protobuf-incompatible",
        "protobuf does not fit this TensorFlow",
        "TensorFlow works only with certain versions of protobuf, and installing another package has changed that "
        "version. TensorFlow 2.11 and earlier need protobuf 3.20 or older. TensorFlow 2.18 and later need a recent "
        "one.",
        "Run `%pip check` to see which versions TensorFlow accepts, and install one of them. For TensorFlow 2.11 and "
        f"earlier, that is {pip('protobuf<3.20')}. {RESTART}",
        blocks=True,
        broken="""
            Descriptors cannot {not |}be created directly
            Downgrade the protobuf package to
            cannot import name ... from google.protobuf
            cannot import name {builder|runtime_version|symbol_database} ... protobuf
            No module named google.protobuf
            module {google.protobuf|google._upb} ... has no attribute
            {MessageFactory object has no attribute GetPrototype|FieldDescriptor object has no attribute}
            Detected {mismatched|incompatible} Protobuf Gencode/Runtime
            {requires|was compiled against} version ... of the Protocol Buffer runtime library
            MessageTo{Json|Dict}() got an unexpected keyword argument including_default_value_fields
            Couldn't build proto file into descriptor pool
            tensorflow* ... requires protobuf ... but you have protobuf
            your generated code is out of date and must be regenerated with protoc
            Runtime version cannot be older than the linked gencode version
            {RepeatedCompositeFieldContainer|RepeatedCompositeContainer} object has no attribute {append|_values}
            Descriptors should not be created directly
            {SymbolDatabase|MessageFactory} object has no attribute {GetPrototype|GetMessages}
        """,
        indirect="""
            __{new|init}__() got an unexpected keyword argument {serialized_options|syntax}
            module object has no attribute Default
            TypeError: bases must be types
        """,
        is_indirect=lambda origin: origin.importing,
        explains=("native-dll-load-failed", "package-conflict"),
        forecast=lambda facts: misfit(facts, PROTOBUF),
        remedy=lambda facts: pin(facts, PROTOBUF),
        searchable=True,
        advise=advice.protobuf,
    ),
)
