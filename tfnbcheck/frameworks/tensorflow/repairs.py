"""What a search for a cure needs to know of TensorFlow's packages."""

from __future__ import annotations

import os
import re
from typing import Iterator, NamedTuple, Sequence

from ...model.facts import Facts
from ...model.repairs import IMPORT, Reproduction
from ..base import Switch

_LEGACY, _BACKEND = "TF_USE_LEGACY_KERAS", "KERAS_BACKEND"
_PROTOBUF = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
# Modules whose distribution has another name, or no longer has them.
_PROVIDERS = {
    "pkg_resources": "setuptools<81",
    "distutils": "setuptools",
    "google": "protobuf",
    "absl": "absl-py",
    "PIL": "pillow",
    "cv2": "opencv-python-headless",
    "sklearn": "scikit-learn",
    "tree": "dm-tree",
    "yaml": "pyyaml",
    "grpc": "grpcio",
    "attr": "attrs",
    "dateutil": "python-dateutil",
    "importlib_resources": "importlib-resources",
    "importlib_metadata": "importlib-metadata",
}
# These have TensorFlow's own version number.
_IN_STEP = ("tf_keras", "tensorflow_estimator", "tensorflow_text", "tensorboard")
# Modules that packages do without until they are used, with the words by which they then ask for them.
_ASKED_FOR = {
    "tf_keras": "tf[-_]keras",
    "tensorflow_text": "tensorflow[-_]text",
    "tensorboard": "tensorboard",
    "PIL": "PIL|pillow",
    "cv2": "cv2|opencv",
    "yaml": "(?:py)?yaml",
    "sklearn": "sklearn|scikit-learn",
    "importlib_resources": "importlib[-_]resources",
    **{name: name for name in ("scipy", "pandas", "matplotlib", "h5py")},
}


class _Exercise(NamedTuple):
    activity: str
    modules: str  # a pattern for the modules whose failed call it stands for


# Keras hides its own calls from a traceback, so the first three cannot be told apart.
_EXERCISES = {
    "fit": _Exercise("train a model", ""),
    "save": _Exercise("save and load a model", ""),
    "export": _Exercise("export a SavedModel", ""),
    "convert": _Exercise("convert a model to TensorFlow Lite", r"\.lite\b"),
    "callbacks": _Exercise("run Keras's callbacks", r"callbacks|summary|tensorboard"),
    "augment": _Exercise("augment images", r"preprocessing\.image"),
    "hub_layer": _Exercise("use a layer of TensorFlow Hub", r"\btensorflow_hub\b"),
    "audio": _Exercise("run an op of TensorFlow I/O", r"\btensorflow_io\b"),
}


class Repairs:
    exercises_file = os.path.join(os.path.dirname(__file__), "exercises.py")
    # TensorFlow and Keras import these if they are installed, though they do not ask for them.
    optional_imports: tuple[str, ...] = ("jax", "jaxlib", "scipy", "pandas", "scikit-learn", "matplotlib")
    neighbours: tuple[str, ...] = ("jax", "jaxlib", "transformers")
    foundations: tuple[str, ...] = ("numpy", "h5py", "ml_dtypes", "scipy", "pandas", "sklearn", "matplotlib")
    # The variables that bear on whether it works. None of them holds a secret.
    variables: tuple[str, ...] = (
        _LEGACY,
        _BACKEND,
        "CUDA_VISIBLE_DEVICES",
        "CUDA_HOME",
        "LD_LIBRARY_PATH",
        _PROTOBUF,
        "WRAPT_DISABLE_EXTENSIONS",
    )

    def exercises(self, imports: Sequence[str], running: Sequence[str] | None) -> tuple[str, ...]:
        if not {"tensorflow", "keras", "tf_keras"}.intersection(imports):
            return ()
        if running is None:
            return ("fit",)
        # A package that was only imported counts too: Keras may refuse its layer, with none of its calls running.
        modules = " ".join([*running, *imports])
        return tuple(name for name, exercise in _EXERCISES.items() if re.search(exercise.modules, modules))

    def activity(self, exercise: str) -> str:
        return _EXERCISES[exercise].activity

    def switches(self, reproduction: Reproduction, facts: Facts) -> Iterator[Switch]:
        env, error = facts.process.env, reproduction.error
        words = " ".join([error.message, *error.modules])
        if _LEGACY in env and re.search(r"(?i)keras", words):
            yield Switch(_LEGACY, None, is_choice=True)
        elif error.step != IMPORT and "tf-keras" in facts.versions and re.search(r"(?i)keras", words):
            yield Switch(_LEGACY, "1", is_choice=True)
        if _PROTOBUF in env and "protobuf" in words:
            yield Switch(_PROTOBUF, None, is_choice=True)
        if error.step == IMPORT and "keras" in (error.module, *error.modules):
            installed = [name for name in ("tensorflow", "jax", "torch") if name in facts.versions]
            current = env.get(_BACKEND, "tensorflow")
            if current not in installed:
                yield from (Switch(_BACKEND, name, is_choice=True) for name in installed)
        # From Python 3.12, wrapt's C extension fails a check that TensorFlow makes as it saves.
        if re.search(r"_DictWrapper|_TupleWrapper|wrapt", words) and "WRAPT_DISABLE_EXTENSIONS" not in env:
            yield Switch("WRAPT_DISABLE_EXTENSIONS", "1", is_choice=False)

    def named_modules(self, message: str) -> list[str]:
        without_paths = re.sub(r"\S*[/\\]\S*", "", message)
        return [module for module, words in _ASKED_FOR.items() if re.search(rf"(?i)\b(?:{words})\b", without_paths)]

    def provider(self, module: str, facts: Facts) -> str | None:
        if module in _IN_STEP and facts.install and facts.install.release:
            return "{}=={}.{}.*".format(module.replace("_", "-"), *facts.install.release)
        return _PROVIDERS.get(module, module if module in _ASKED_FOR else None)
