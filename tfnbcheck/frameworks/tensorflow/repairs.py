"""What a search for a cure needs to know of TensorFlow's packages."""

from __future__ import annotations

import os
import re
from types import FrameType
from typing import Iterator, NamedTuple, Sequence

from ...model.facts import Facts
from ...model.repairs import IMPORT, Need, Reproduction, StepError
from ..base import Switch
from ..names import BACK_END_VARIABLE
from . import copies, dropped, exercises, saved
from .exercises import EXERCISES
from .names import LEGACY_KERAS_VARIABLE

_PROTOBUF = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
# Variables that the packages read. Terraform's start with `TF_` too, and some of those hold secrets.
_SETTINGS = re.compile(
    r"TF_(?:USE|XLA|ENABLE|DISABLE|NUM|DETERMINISTIC|KERAS|OVERRIDE|RUN)|TF_CONFIG$|KERAS_(?!HOME)"
    r"|JAX_|XLA_|NUMPY_|NPY_|USE_(?:TF|TORCH|JAX)$|MPLBACKEND$"
)
_IN_STEP = "in step"  # it has TensorFlow's own version number


class _Module(NamedTuple):
    """One that packages use without declaring it."""

    requirement: str = ""  # if its name does not say
    words: str = ""  # a pattern for how a package asks for it in an error of its own
    is_imported: bool = False  # TensorFlow or Keras imports it if it is installed


_ASKED_FOR_BY_NAME = """
    einops onnx psutil pyarrow pycocotools pydot sentencepiece tf2onnx tqdm
    tensorflow_datasets tensorflow_hub tensorflow_probability
"""
_ONLY_IMPORTED = "importlib_metadata joblib packaging regex requests rich setuptools six toml"
_MODULES = {
    "absl": _Module("absl-py"),
    "attr": _Module("attrs"),
    "cv2": _Module("opencv-python-headless", "cv2|opencv"),
    "dateutil": _Module("python-dateutil"),
    "distutils": _Module("setuptools"),
    "google": _Module("protobuf"),
    "grpc": _Module("grpcio", "grpc(?:io)?"),
    "h5py": _Module(words="h5py", is_imported=True),
    "importlib_resources": _Module(words="importlib[-_]resources"),
    "jax": _Module(is_imported=True),
    "jaxlib": _Module(is_imported=True),
    "matplotlib": _Module(words="matplotlib", is_imported=True),
    "ml_dtypes": _Module(is_imported=True),
    "numpy": _Module(is_imported=True),
    "pandas": _Module(words="pandas", is_imported=True),
    "PIL": _Module("pillow", "PIL|pillow"),
    "pkg_resources": _Module("setuptools<81", "pkg_resources"),
    "scipy": _Module(words="scipy", is_imported=True),
    "sklearn": _Module("scikit-learn", "sklearn|scikit-learn", is_imported=True),
    "tensorboard": _Module(_IN_STEP, "tensorboard"),
    "tensorflow_estimator": _Module(_IN_STEP),
    "tensorflow_text": _Module(_IN_STEP, "tensorflow[-_]text"),
    "tf_keras": _Module(_IN_STEP, "tf[-_]keras"),
    "tree": _Module("dm-tree", "dm-tree"),
    "yaml": _Module("pyyaml", "(?:py)?yaml"),
    **{name: _Module(words=name.replace("_", "[-_]")) for name in _ASKED_FOR_BY_NAME.split()},
    **dict.fromkeys(_ONLY_IMPORTED.split(), _Module()),
}
# Unlike a renamed argument, these have no other spelling in Keras 3.
_V1_LAYER, _LAZY_LOADER = re.compile(r"`\w+` is not available with Keras 3"), "tensorflow.python.util.lazy_loader"
_V1_LAYERS = Need("tensorflow.compat.v1.layers.Dense")
_XLA_FLAGS = re.compile(r"in ((?:TF_)?XLA_FLAGS): (.*)")


class Repairs:
    exercises_file = exercises.__file__
    foundations = tuple(name for name, module in _MODULES.items() if module.is_imported)
    optional_imports = tuple(_MODULES[name].requirement or name.replace("_", "-") for name in foundations)
    neighbours: tuple[str, ...] = ("jax", "jaxlib", "transformers")
    copies = copies.PACKAGES
    # The variables that bear on whether it works. None of them holds a secret.
    variables: tuple[str, ...] = (
        LEGACY_KERAS_VARIABLE,
        BACK_END_VARIABLE,
        "CUDA_VISIBLE_DEVICES",
        "CUDA_HOME",
        "LD_LIBRARY_PATH",
        _PROTOBUF,
        "WRAPT_DISABLE_EXTENSIONS",
    )

    def exercises(self, imports: Sequence[str], running: Sequence[str] | None) -> tuple[str, ...]:
        has_keras = bool({"tensorflow", *copies.PACKAGES}.intersection(imports))
        if running is None:
            return ("fit",) if has_keras else ()
        # A package that was only imported counts too: Keras may refuse its layer, with none of its calls running.
        modules = " ".join([*running, *imports])
        patterns = {
            name: one.modules for name, one in EXERCISES.items() if one.modules or (has_keras and one.modules == "")
        }
        return tuple(name for name, pattern in patterns.items() if re.search(pattern, modules))

    def activity(self, exercise: str) -> str:
        return EXERCISES[exercise].activity

    def mix(self, given: Sequence[object], running: Sequence[FrameType], imported: Sequence[str]) -> str:
        return copies.mix(given, running, imported) or copies.refused_subclass(running)

    def public_name(self, dotted: str) -> str:
        return re.sub(r"^(?:tf_)?keras(?:\.api)?\.(?:_tf_keras|_v2)\.keras\b", "tensorflow.keras", dotted)

    def is_private_copy(self, module: str) -> bool:
        return module.startswith("tensorflow.python.keras")

    def class_that_had(self, kind: type, attribute: str) -> str:
        return copies.class_that_had(kind, attribute)

    def known_need(self, absent: str, text: str, frames: Sequence[FrameType], imported: Sequence[str]) -> Need | None:
        for part in dropped.PARTS:
            if part.names and re.fullmatch(part.names, absent):
                return Need(part.sample, requirement=part.requirement)
        if _V1_LAYER.search(text) and any(frame.f_globals.get("__name__") == _LAZY_LOADER for frame in frames[-1:]):
            return _V1_LAYERS
        return saved.need_for(text, frames, is_direct="keras" in imported)

    def late_variables(self) -> tuple[str, ...]:
        return (LEGACY_KERAS_VARIABLE,) if LEGACY_KERAS_VARIABLE in os.environ and copies.has_chosen_keras_3() else ()

    def switches(self, reproduction: Reproduction, facts: Facts) -> Iterator[Switch]:
        env, error = facts.process.env, reproduction.error
        words = " ".join([error.message, *error.modules])
        yield from self._keras_switches(error, facts, names_keras="keras" in words.lower())
        if _PROTOBUF in env and "protobuf" in words:
            yield Switch(_PROTOBUF, None, is_choice=True)
        elif "protobuf" in words:  # it is slower, but reads what an old compiler wrote
            yield Switch(_PROTOBUF, "python", is_choice=True, is_last_resort=True)
        if "segmentation_models" in reproduction.failure.imports and "SM_FRAMEWORK" not in env:
            yield Switch("SM_FRAMEWORK", "tf.keras", is_choice=False)
        if error.step == IMPORT and "keras" in (error.module, *error.modules):
            installed = [name for name in ("tensorflow", "jax", "torch") if name in facts.versions]
            current = env.get(BACK_END_VARIABLE, "tensorflow")
            if current not in installed:
                yield from (Switch(BACK_END_VARIABLE, name, is_choice=True) for name in installed)
        # From Python 3.12, wrapt's C extension fails a check that TensorFlow makes as it saves.
        if re.search(r"_DictWrapper|_TupleWrapper|wrapt", words) and "WRAPT_DISABLE_EXTENSIONS" not in env:
            yield Switch("WRAPT_DISABLE_EXTENSIONS", "1", is_choice=False)
        if (refused := _XLA_FLAGS.search(error.message)) and refused[1] in env:
            known = [flag for flag in env[refused[1]].split() if flag not in refused[2].split()]
            yield Switch(refused[1], " ".join(known) or None, is_choice=True)
        for name in filter(_SETTINGS.match, env):
            if name in error.message or name in facts.process.starting_env:  # the packages set others by themselves
                yield Switch(name, None, is_choice=True, is_last_resort=name not in error.message)

    def _keras_switches(self, error: StepError, facts: Facts, names_keras: bool) -> Iterator[Switch]:
        env = facts.process.env
        if env.get(LEGACY_KERAS_VARIABLE, "0") != "0":
            # A package that has set it in this process would do so again, unless it finds a value there.
            value = None if LEGACY_KERAS_VARIABLE in facts.process.starting_env else "0"
            yield Switch(LEGACY_KERAS_VARIABLE, value, is_choice=True)
        elif (names_keras or error.step in EXERCISES) and facts.install and facts.install.release >= (2, 16):
            needs = "" if "tf-keras" in facts.versions else self.provider("tf_keras", facts) or ""
            is_a_plug_ins = error.step in EXERCISES and error.step not in self.exercises(["keras"], ())
            is_likely = is_a_plug_ins or error.module.startswith(("tensorflow.keras.", _V1_LAYERS.name))
            yield Switch(LEGACY_KERAS_VARIABLE, "1", True, needs, is_last_resort=not (names_keras and is_likely))

    def named_modules(self, message: str) -> list[str]:
        without_paths = re.sub(r"\S*[/\\]\S*", "", message)
        asked_for = {name: module.words for name, module in _MODULES.items() if module.words}
        return [name for name, words in asked_for.items() if re.search(rf"(?i)\b(?:{words})\b", without_paths)]

    def provider(self, module: str, facts: Facts) -> str | None:
        if module not in _MODULES:
            return None
        name, requirement = module.replace("_", "-"), _MODULES[module].requirement
        if requirement != _IN_STEP:
            return requirement or name
        release = facts.install.release if facts.install else ()
        return "{}=={}.{}.*".format(name, *release) if len(release) == 2 else name
