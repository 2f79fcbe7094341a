"""A saved model was written by a later release than the one that reads it."""

from __future__ import annotations

from .base import Evidence, NextStep, Rule
from .plugins import PLUG_IN_OPS
from .wording import pip

MODEL_TOO_NEW = "model-too-new"
_VERSION = "A `.keras` file is a zip archive, and its `metadata.json` names the version that saved it."


def _later_release(seen: Evidence) -> NextStep | None:
    if seen.says("batch_shape|DTypePolicy|keras.src.models|as_list"):
        steps = (
            f"Load it with Keras 3: run {pip('tensorflow>=2.16', 'keras>=3')}, and do not set `TF_USE_LEGACY_KERAS`. "
            "Or save the model again with the release that is installed here."
        )
        return NextStep(steps, "Keras 3 saved this model, and Keras 2 is reading it")
    if seen.says("quantization_config|keyword"):
        steps = f"Run {pip('keras', upgrade=True)}. Keras 3.13 and later need Python 3.11 or later. {_VERSION}"
        return NextStep(steps, "A later Keras saved this model")
    if seen.says("Op type not"):
        steps = (
            "Upgrade TensorFlow to the release that saved the model. If the operation comes from another package, "
            "import that package before you load the model."
        )
        return NextStep(steps, "The model has an operation that this TensorFlow does not know")
    if seen.says("builtin"):
        steps = (
            f"Use a newer runtime: run {pip('ai-edge-litert', upgrade=True)}, which replaces tflite-runtime, or "
            "upgrade TensorFlow. Or convert the model again, with the TensorFlow that has the same version as this "
            "runtime."
        )
        return NextStep(steps, "A later converter made this TensorFlow Lite model")
    return None


RULES = (
    Rule(
        MODEL_TOO_NEW,
        "The saved model needs a later TensorFlow or Keras",
        "Each release can read the models that earlier releases saved, but not always those that later releases saved.",
        f"Upgrade to the release that saved the model, or to a later one: {pip('tensorflow', 'keras', upgrade=True)}. "
        "Or save the model again with the release that is installed here.",
        broken="""
            Cannot deserialize computation
            XlaCallModuleOp with version ... is not supported by this build
            Check whether your GraphDef-interpreting binary is up to date with your GraphDef-generating binary
            GraphDef min consumer version ... above current version
            {Didn't find op for builtin opcode|Op builtin_code out of range}
            old TFLite binary with {a|} newer model
        """,
        # In a kernel, a trial reads the version from the file itself.
        in_saved_logs="""
            Unrecognized keyword arguments: [batch_shape
            {Unrecognized keyword arguments|Keyword argument not understood} ... {quantization_config|batch_shape}
            Unrecognized keyword arguments: [optional
            {Unknown dtype policy|Could not locate class|Unknown layer|Could not deserialize class} ... DTypePolicy$
            parent module keras.src.{models|layers.core.input_layer|dtype_policies} ... cannot be imported
            No module named keras.src.models.functional
            str object has no attribute as_list
            Op type not registered ... in binary running on
        """,
        unless=f"Op type not registered {{Nccl*|ConfigureDistributedTPU|TPU*|{PLUG_IN_OPS}}}",
        explains=("keras-incompatible", "xla-op-unsupported"),
        advise=_later_release,
        searchable=True,
    ),
)
