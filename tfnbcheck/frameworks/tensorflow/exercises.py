"""The workloads of a trial. Run by path in its child process, so it imports nothing of the package.

Each gets the modules that the trial has imported, and writes only to the working folder, which is temporary.
"""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any, Sequence


def _keras(imports: Sequence[str]) -> Any:
    """The Keras that the user's code would get, with tracebacks that show every package."""
    debugging = getattr(sys.modules.get("tensorflow"), "debugging", None)
    if hasattr(debugging, "disable_traceback_filtering"):
        debugging.disable_traceback_filtering()  # type: ignore[union-attr]
    is_direct = imports[-1] in ("keras", "tf_keras")
    keras = import_module(imports[-1]) if is_direct else import_module("tensorflow").keras
    if hasattr(getattr(keras, "config", None), "disable_traceback_filtering"):
        keras.config.disable_traceback_filtering()
    return keras


def _fitted(keras: Any, callbacks: Sequence[Any] = ()) -> Any:
    numpy = import_module("numpy")
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    model.fit(numpy.ones((8, 4), "float32"), numpy.ones((8, 1), "float32"), verbose=0, callbacks=list(callbacks))
    return model


def fit(imports: Sequence[str]) -> None:
    _fitted(_keras(imports))


def save(imports: Sequence[str]) -> None:
    keras = _keras(imports)
    _fitted(keras).save("model.keras")
    keras.models.load_model("model.keras")


def export(imports: Sequence[str]) -> None:
    model = _fitted(_keras(imports))
    if hasattr(model, "export"):
        model.export("exported")
    import_module("tensorflow").saved_model.save(model, "saved")


def convert(imports: Sequence[str]) -> None:
    import_module("tensorflow").lite.TFLiteConverter.from_keras_model(_fitted(_keras(imports))).convert()


def callbacks(imports: Sequence[str]) -> None:
    keras = _keras(imports)
    kinds = keras.callbacks
    _fitted(keras, [kinds.EarlyStopping("loss"), kinds.TensorBoard("logs", histogram_freq=1, profile_batch=0)])


def augment(imports: Sequence[str]) -> None:
    generator = _keras(["tensorflow"]).preprocessing.image.ImageDataGenerator(rotation_range=20)
    next(generator.flow(import_module("numpy").ones((2, 8, 8, 3))))


def hub_layer(imports: Sequence[str]) -> None:
    """Someone who has imported tf_keras builds their models with it."""
    keras = _keras(["tf_keras" if "tf_keras" in imports else "tensorflow"])
    keras.Sequential([import_module("tensorflow_hub").KerasLayer(lambda inputs: inputs)])


def audio(imports: Sequence[str]) -> None:
    """TensorFlow I/O loads its library only for the first op."""
    import_module("tensorflow_io").audio.resample(import_module("tensorflow").zeros([800, 1]), 8000, 4000)


EXERCISES = {
    exercise.__name__: exercise for exercise in (fit, save, export, convert, callbacks, augment, hub_layer, audio)
}
