"""Python packages that do not fit this TensorFlow."""

from __future__ import annotations

import re
from contextlib import suppress
from importlib import import_module
from typing import Iterator

from ..model import DISTRIBUTIONS, Facts, Fix, Package, Stage, numbers
from .base import Note, Rule, Sighting, before, install, tensorflow
from .macos import stale_metal

# Limits that these releases need and did not declare: (package, first release that is free of it, limit).
_UNDECLARED = (
    ("numpy", (2, 23), "<2.6"),
    ("numpy", (2, 18), "<2"),
    ("numpy", (2, 6), "<1.24"),
    ("protobuf", (2, 9), "<3.21"),
)
_IN_PACKAGE = "File ... -packages/"
_PLUGINS = ("text", "io", "addons", "decision-forests", "compression", "quantum")


def declared(package: Package, name: str, extra: str = "") -> str:
    """The versions of `name` that a package asks for on this Python."""
    from packaging.specifiers import SpecifierSet

    limits = []
    for line in package.requires:
        # packaging.requirements would do this too, but importing it takes a tenth of a whole check.
        if found := re.match(name.replace("-", "[-_.]") + r"(?![\w.-])(?:\[.*?\])?([^;@]*)(?:;(.*))?$", line, re.I):
            with suppress(ValueError):
                if not found[2] or import_module("packaging.markers").Marker(found[2]).evaluate({"extra": extra}):
                    limits.append(str(SpecifierSet(found[1].strip(" ()"))))
    return ",".join(filter(None, limits))


def fits(version: str, limits: str) -> bool:
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(limits).contains(".".join(map(str, numbers(version))) or "0", prereleases=True)


def _limits(facts: Facts, name: str) -> tuple[str, str]:
    """All the limits on a package, and those of them that are known to break TensorFlow when passed."""
    tf = facts.tensorflow
    if tf is None or name not in facts.packages or not tf.release:
        return "", ""
    asked = declared(tf.package, name)
    hard = [limit for package, until, limit in _UNDECLARED if package == name and tf.release < until]
    # conda builds against its own NumPy and protobuf, and its solver keeps them in step.
    if tf.package.installer == "conda" and facts.packages[name].installer == "conda":
        return "", ""
    floor = re.search(r">=(\d+)\.(\d+)", asked)
    if name == "keras":
        hard.append(asked if tf.release < (2, 16) else ">=3")
    elif name == "protobuf" and floor:  # generated code refuses an older runtime
        hard += [floor[0], *(["<4"] if tf.release < (2, 12) else [])]
    elif floor:
        hard.append(floor[0] if tf.release < (2, 18) else ">=1.23")
    hard = [limit for limit in hard if limit and (name != "keras" or asked)]
    version = facts.packages[name].version
    return ",".join(filter(None, [asked, *(limit for limit in hard if not fits(version, limit))])), ",".join(hard)


def _misfit(facts: Facts, name: str, label: str) -> Note | None:
    limits, hard = _limits(facts, name)
    if not limits or fits(version := facts.packages[name].version, limits):
        return None
    detail = f"{tensorflow(facts)} needs `{name}{limits}`, and this environment has {version}."
    if fits(version, hard):
        title = f"{label} {version} is outside what {tensorflow(facts)} was tested with"
        return Note("degraded", title, f"{detail} It often works all the same.", quiet=True)
    return Note("broken", f"{tensorflow(facts)} cannot run with {label} {version}", detail)


def _pin(facts: Facts, name: str, label: str) -> Iterator[Fix]:
    if _misfit(facts, name, label):
        in_use = any(module.endswith(name) for module in facts.process.modules)
        title = f"Install a {label} that {tensorflow(facts)} accepts"
        yield install(facts, title, [name + _limits(facts, name)[0]], Stage.FRESH if in_use else Stage.IMPORTED)


def _own_code(seen: Sighting, facts: Facts | None) -> Note | None:
    """A name that does not exist is an ordinary error, or a typo, when the user's own code asks for it."""
    absent = re.search(
        r"has no attribute|was removed|cannot import name|No module named '(?:tensorflow\.)?keras\.", seen.text
    )
    return Note("harmless") if facts and absent and not re.search(r"File .*-packages", seen.text) else None


def _wants_legacy(facts: Facts) -> bool:
    return facts.process.env.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")


def _has_keras_3(facts: Facts) -> bool:
    return facts.tensorflow is not None and facts.tensorflow.release >= (2, 16)


def _keras(facts: Facts) -> Note | None:
    if _has_keras_3(facts) and _wants_legacy(facts):
        if "tf-keras" in facts.packages:
            return None
        detail = "`TF_USE_LEGACY_KERAS` is set, so `tf.keras` needs the `tf_keras` package, which is not installed."
        return Note("broken", "Keras 2 is asked for and not installed", detail)
    return _misfit(facts, "keras", "Keras")


def _mend_keras(facts: Facts) -> Iterator[Fix]:
    if _misfit(facts, "keras", "Keras") and not (_has_keras_3(facts) and _wants_legacy(facts)):
        yield from _pin(facts, "keras", "Keras")
    elif facts.tensorflow and _has_keras_3(facts):
        # Set after the import, the variable mixes Keras 2 and 3.
        when = "restart" if "keras" in facts.process.modules else before(facts, Stage.IMPORTED)
        env = {} if _wants_legacy(facts) else {"TF_USE_LEGACY_KERAS": "1"}
        if "tf-keras" not in facts.packages:
            wanted = "tf_keras=={}.{}.*".format(*facts.tensorflow.release)
            yield Fix("Install and use Keras 2", when, "install", env=env, install=(wanted,))
        elif env:
            yield Fix("Use Keras 2 as tf.keras", when, "choice", env=env)


def _stale_plugins(facts: Facts) -> Iterator[tuple[Package, str]]:
    for name in (*(f"tensorflow-{plugin}" for plugin in _PLUGINS), "tf-keras"):
        plugin = facts.packages.get(name)
        limits = declared(plugin, "tensorflow", extra="tensorflow") if plugin else ""
        if plugin and limits and facts.tensorflow and not fits(facts.tensorflow.version, limits):
            yield plugin, limits


def _plugins(facts: Facts) -> Note | None:
    stale = [f"{p.name} {p.version} was built for `tensorflow{limits}`." for p, limits in _stale_plugins(facts)]
    detail = " ".join([*stale, "That matters only when you import it."])
    title = f"A plug-in does not fit {tensorflow(facts)}"
    return stale_metal(facts) or (Note("degraded", title, detail, quiet=True) if stale else None)


def _match_plugins(facts: Facts) -> Iterator[Fix]:
    # Only these two share TensorFlow's version numbers.
    names = [plugin.name for plugin, _ in _stale_plugins(facts) if plugin.name in ("tensorflow-text", "tf-keras")]
    if names and facts.tensorflow:
        wanted = ["{}=={}.{}.*".format(name, *facts.tensorflow.release) for name in names]
        yield install(facts, "Install the matching release", wanted)


def overlapping(facts: Facts) -> list[Package]:
    """The distributions that own the `tensorflow` folder, if there are several. A shim and its real build are one."""
    present = [facts.packages[name] for name in DISTRIBUTIONS if name in facts.packages]
    present = [one for one in present if facts.tensorflow and one.folder == facts.tensorflow.package.folder]
    owners = [one for one in present if not any(declared(one, other.name) for other in present if other is not one)]
    return owners if len(owners) > 1 else []


def reinstall(facts: Facts, requirement: str) -> Fix:
    names = " ".join(name for name in DISTRIBUTIONS if name in facts.packages)
    return Fix(
        "Remove every TensorFlow, then install one",
        steps="They share one folder, so removing only one breaks the other. Run these, then restart the kernel.",
        commands=(f"%pip uninstall -y {names}", f'%pip install "{requirement}"'),
    )


def _overlap(facts: Facts) -> Note | None:
    owners = overlapping(facts)
    if not owners or (facts.has_card and facts.tensorflow and facts.tensorflow.build == "cpu"):
        return None  # the finding about the CPU build says so
    names = " and ".join(f"{package.name} {package.version}" for package in owners)
    detail = f"{names} are installed into the same folder, where the later one overwrote the other's files."
    return Note("degraded", detail=detail, quiet=len({package.version for package in owners}) == 1)


def _one_tensorflow(facts: Facts) -> Iterator[Fix]:
    if facts.tensorflow and overlapping(facts):
        extra = "[and-cuda]" if facts.has_card and facts.system.os == "linux" else ""
        yield reinstall(facts, f"tensorflow{extra}=={facts.tensorflow.version}")


def _which_plugin(seen: Sighting, _: Facts | None) -> Note | None:
    name = re.search(r"tensorflow[_-](?:text|io|addons|decision_forests|compression)|metal_plugin|horovod", seen.text)
    plugin = name and name[0].replace("metal_plugin", "tensorflow-metal")
    return Note(title=f"{plugin} was built for another TensorFlow release") if plugin else None


RULES = (
    Rule(
        "numpy-incompatible",
        "NumPy does not fit this TensorFlow",
        "TensorFlow was built for another NumPy. Releases up to 2.22 need one older than 2.6, those before 2.18 need "
        "1.x, those before 2.6 need one older than 1.24, and each release has a minimum.",
        'Run `pip install "numpy<2.6"`, or `"numpy<2"` before TensorFlow 2.18, and restart the kernel. If NumPy is too '
        "old, reinstall your TensorFlow version so that pip picks one for it.",
        blocks=True,
        broken="""
            A module that was compiled using NumPy 1.x cannot be run
            {_ARRAY_API not found|numpy.dtype size changed, may indicate binary incompatibility. Expected}
            numpy.{ndarray|ufunc} size changed, may indicate binary incompatibility. Expected
            module compiled against {API|ABI} version
            {numpy.core|numpy._core}.{multiarray|umath|_multiarray_umath} failed to import
            No module named numpy.{core._multiarray_umath|_core|exceptions}
            Unable to convert function return value to a Python type ... () -> handle
            module numpy has no attribute {object|bool|int|float|typeDict|dtypes|str|complex|exceptions}
            np.{complex_|float_|string_|unicode_|Inf} was removed in the NumPy
            Cannot convert a symbolic {Tensor|tf.Tensor} ( ... strided_slice ... ) to a numpy array
            Check failed: PyBfloat16_Type.tp_base
            initialization of _pywrap_checkpoint_reader raised unreported exception
            tensorflow* ... requires numpy ... but you have numpy
            downgrade to numpy<2 or try to upgrade the affected module
            modules must be compiled with NumPy 2
            builtin_function_or_method object has no attribute _tf_api_names
        """,
        clues=_IN_PACKAGE,
        symptoms="""
            Unable to convert function return value to a Python type
        """,
        unless="RuntimeWarning: numpy.",
        explains=("native-dll-load-failed",),
        forecast=lambda facts: _misfit(facts, "numpy", "NumPy"),
        refine=_own_code,
        remedy=lambda facts: _pin(facts, "numpy", "NumPy"),
    ),
    Rule(
        "protobuf-incompatible",
        "protobuf does not fit this TensorFlow",
        "TensorFlow's generated code needs a certain range of the protobuf package, and another package moved it. "
        "Releases up to 2.11 need 3.20 or older; from 2.18 they need a recent one.",
        'Run `pip check` to see the range, install a protobuf inside it (up to 2.11: `pip install "protobuf<3.20"`), '
        "and restart the kernel.",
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
            got an unexpected keyword argument {serialized_options|syntax|including_default_value_fields}
            Couldn't build proto file into descriptor pool
            tensorflow* ... requires protobuf ... but you have protobuf
            your generated code is out of date and must be regenerated with protoc
            Runtime version cannot be older than the linked gencode version
            {RepeatedCompositeFieldContainer|RepeatedCompositeContainer} object has no attribute {append|_values}
            module object has no attribute Default
            Descriptors should not be created directly
            TypeError: bases must be types
        """,
        explains=("native-dll-load-failed",),
        forecast=lambda facts: _misfit(facts, "protobuf", "protobuf"),
        remedy=lambda facts: _pin(facts, "protobuf", "protobuf"),
    ),
    Rule(
        "keras-incompatible",
        "Keras does not fit this TensorFlow or this code",
        "Up to 2.15, Keras must have TensorFlow's own version number. From 2.16, `tf.keras` is Keras 3, and code or "
        "models written for Keras 2 need the `tf_keras` package.",
        "From 2.16: install `tf_keras` with TensorFlow's version number, and set `TF_USE_LEGACY_KERAS=1` before "
        "importing TensorFlow. Before 2.16: install the `keras` that has TensorFlow's version number.",
        broken="""
            version of Keras is Keras 3
            No module named {tf_keras|keras.src|keras.api|keras.engine|keras.__internal__|keras.saving|keras.legacy}
            No module named tensorflow.keras{$|.engine|.layers.experimental|.wrappers}
            Keras cannot be imported. Check that it is installed
            Cannot register 2 metrics with the same name: /tensorflow/api/keras
            Another metric with the same name already exists
            module tensorflow ... __internal__ has no attribute
            module {keras|tensorflow.keras} ... has no attribute {__internal__|__version__}
            module tensorflow.compat.v2 has no attribute __internal__
            module tensorflow.python. ... has no attribute {DistributedDatasetInterface|_TensorLike|enabled}
            cannot import name {dtensor|type_spec_registry|get_config} from tensorflow
            cannot import name ... from {keras|tensorflow.python.keras|tensorflow.keras}
            is not {supported in|available with|available in} Keras 3
            Keras 3 only supports V3 .keras files
            Only instances of keras.Layer can be added to a Sequential model ... {tensorflow_hub|tf_keras}
            A KerasTensor cannot be used as input to a TensorFlow function
            Could not interpret optimizer identifier: ... {keras.src|tf_keras|AdamWeightDecay}
            Unrecognized keyword arguments: [batch_shape
            Unrecognized keyword arguments passed to ... {time_major|groups|batch_input_shape}
            Please install the backwards-compatible tf-keras package
            module {keras|tensorflow.keras|keras._tf_keras.keras}.{backend|utils|layers} ... has no attribute
            tensorflow* ... requires keras ... but you have keras
            Argument(s) not recognized: ... lr
            is deprecated in the new Keras optimizer
            module tensorflow.python.keras ... has no attribute
            has no attribute _TENSOR_LIKE_TYPES
            No module named keras.{preprocessing.text|layers.|wrappers|utils.|optimizers.|backend.}
            The {filepath provided|filename} must end in {.keras|.weights.h5}
            TensorFlowTrainer.fit() got an unexpected keyword argument {workers|use_multiprocessing}
        """,
        symptoms="Keras requires TensorFlow ... or higher",  # old Keras says so whenever the import fails
        clues=_IN_PACKAGE,
        forecast=_keras,
        refine=_own_code,
        remedy=_mend_keras,
    ),
    Rule(
        "tensorflow-overlap",
        "Two TensorFlow distributions are installed over each other",
        "`tensorflow`, `tensorflow-cpu`, `tensorflow-gpu` and `tf-nightly` all install into one folder, so a mix of "
        "their files is loaded.",
        "Uninstall all of them, install the one that you want, and restart the kernel.",
        broken="""
            tensorflow/core/kernels/libtfkernel ... undefined symbol
            {_pywrap*|libtensorflow_cc} ... .so ... : undefined symbol: _ZN
        """,
        unless="{libmetal_plugin|tensorflow_text|tensorflow_io|tensorflow_addons}",
        explains=("plugin-abi-mismatch", "native-dll-load-failed"),
        forecast=_overlap,
        remedy=_one_tensorflow,
    ),
    Rule(
        "plugin-abi-mismatch",
        "A plug-in was built for another TensorFlow release",
        "Packages with native ops (tensorflow-text, -io, -addons, -metal, Horovod) link to TensorFlow's C++ symbols, "
        "which change with every release.",
        "Install the plug-in's release that was made for your TensorFlow: tensorflow-text has TensorFlow's own number, "
        "and the others list theirs on their pages. Rebuild your own ops. Uninstall a plug-in that you do not use.",
        broken="""
            NotFoundError ... {undefined symbol|Symbol not found}
            {undefined symbol|Symbol not found}: {_ZN|_ZNK|_ZTIN|_ZTVN|_ZNR}{10tensorflow|3tsl|4absl|3xla}
            {tensorflow_text|tensorflow_addons|tensorflow_io|tensorflow-plugins|horovod} ... undefined symbol
            libmetal_plugin ... {Symbol not found|Library not loaded}
            platform is already registered with name: METAL
            NotFoundError: libtensorflow_framework.so ... cannot open shared object file
            Library not loaded: @rpath/libtensorflow_framework
            HorovodVersionMismatchError
            This version of TensorFlow {Probability|Hub} requires TensorFlow version
            NotImplementedError: unable to open file: libtensorflow_io
        """,
        degraded="""
            unable to load libtensorflow_io_plugins
            file system plugins are not loaded
            TensorFlow Decision Forests ... is compatible with the following TensorFlow Versions
            Tensorflow Addons supports using Python ops for all Tensorflow versions above
            TensorFlow Addons has compiled its custom ops against TensorFlow
            is not supported. Some things might work, some things might not
        """,
        explains=("op-library-missing",),
        forecast=_plugins,
        refine=_which_plugin,
        remedy=_match_plugins,
    ),
    Rule(
        "op-library-missing",
        "An op library's file is missing",
        "TensorFlow was asked to load a library of ops that is not there. A frozen app (PyInstaller, cx_Freeze) "
        "leaves such files out because no `import` names them; a package may have none for this system; or a custom "
        "op was never compiled.",
        "In a frozen app, upgrade `pyinstaller-hooks-contrib` or add the file with `--add-binary`, at the path shown "
        "in the message. For a package, check that it supports this system. For your own op, compile it first.",
        broken="""
            NotFoundError ... {.so|.dll|.dylib}: cannot open shared object file
            NotFoundError ... {.so|.dll|.dylib} not found
            NotFoundError: dlopen( ... {image not found|no such file}
            {_ops|_op}.so: cannot open shared object file
            custom c++ tensorflow ops ... .so not found
        """,
        unless="NotFoundError: {libcud*|libcub*|libcus*|libcuf*|libcur*|libnv*}",
    ),
)
