"""Keras does not fit this TensorFlow, or a library or a saved model needs Keras 2."""

from __future__ import annotations

from typing import Iterator

from ..changes import Packages, Variable
from ..frameworks.tensorflow.names import LEGACY_KERAS_VARIABLE
from ..model.facts import Deadline, Facts
from ..model.fixes import Change, Fix
from ..model.messages import Origin
from .advice import packages as advice
from .base import Note, Rule, by_a_package
from .packages import KERAS, misfit, pin
from .releases import FIRST_WITH_KERAS_3
from .wording import env


def _has_keras_3(facts: Facts) -> bool:
    return facts.install is not None and facts.install.release >= FIRST_WITH_KERAS_3


def _wants_legacy(facts: Facts) -> bool:
    return _has_keras_3(facts) and facts.process.env.get(LEGACY_KERAS_VARIABLE) in ("1", "true", "True")


def _foresee(facts: Facts) -> Note | None:
    if not _wants_legacy(facts):
        return misfit(facts, KERAS)
    if "tf-keras" in facts.packages:
        return None
    detail = f"`{LEGACY_KERAS_VARIABLE}` is set, so `tf.keras` needs the `tf_keras` package, which is not installed."
    return Note("broken", "Keras 2 is asked for, but it is not installed", detail)


def _mend(facts: Facts) -> Iterator[Fix]:
    if misfit(facts, KERAS) and not _wants_legacy(facts):
        yield from pin(facts, KERAS)
    elif facts.install and _has_keras_3(facts):
        deadline = Deadline.PASSED if "keras" in facts.process.modules else Deadline.IMPORT
        switch: tuple[Change, ...] = ()
        if not _wants_legacy(facts):  # set after the import, the variable mixes Keras 2 and 3
            switch = (
                Variable(
                    LEGACY_KERAS_VARIABLE, "1", facts.process.env.get(LEGACY_KERAS_VARIABLE), final_after_import=True
                ),
            )
        if "tf-keras" not in facts.packages:
            package = Packages(("tf_keras=={}.{}.*".format(*facts.install.release),))
            yield Fix("install-keras-2", "Install and use Keras 2", (package, *switch), deadline, "install")
        elif switch:
            yield Fix("use-keras-2", "Use Keras 2 as tf.keras", switch, deadline, "choice")


def _by_a_package_or_a_saved_model(origin: Origin) -> bool:
    """The user can correct their own line. Under Keras 2 it might run and be wrong: `Adam(lr=0.1)` trains at 0.001."""
    return by_a_package(origin) or origin.loading_model


RULES = (
    Rule(
        "keras-incompatible",
        "Keras does not fit this TensorFlow, a library or a saved model",
        "Up to TensorFlow 2.15, Keras must have the same version as TensorFlow. From TensorFlow 2.16, `tf.keras` is "
        "Keras 3. Libraries and saved models that were made for Keras 2 then need the `tf_keras` package.",
        "With TensorFlow 2.16 or later, install `tf_keras` in the same version as TensorFlow, and run "
        f"{env(LEGACY_KERAS_VARIABLE, '1')} before TensorFlow is imported. With an earlier TensorFlow, "
        "install `keras` in the same version as TensorFlow.",
        broken="""
            version of Keras is Keras 3
            Keras cannot be imported. Check that it is installed
            Cannot register 2 metrics with the same name: /tensorflow/api/keras
            Only instances of keras.Layer can be added to a Sequential model ... tensorflow_hub
            Could not interpret optimizer identifier: ... AdamWeightDecay
            Please install the backwards-compatible tf-keras package
            tensorflow* ... requires keras ... but you have keras
            Your environment has TF_USE_LEGACY_KERAS set to True, but
            and this requires tf-keras package
            Failed to import TF-Keras
        """,
        indirect="""
            No module named {tf_keras|keras.src|keras.api|keras.engine|keras.__internal__|keras.saving|keras.legacy}
            No module named tensorflow.keras{$|.engine|.layers.experimental|.wrappers}
            No module named keras.{preprocessing.text|layers.|wrappers|utils.|optimizers.|backend.}
            Another metric with the same name already exists
            module tensorflow ... __internal__ has no attribute
            module {keras|tensorflow.keras} ... has no attribute {__internal__|__version__}
            module tensorflow.compat.v2 has no attribute __internal__
            module tensorflow.python. ... has no attribute {DistributedDatasetInterface|_TensorLike|enabled}
            module tensorflow.python.keras ... has no attribute
            module {keras|tensorflow.keras|keras._tf_keras.keras}.{backend|utils|layers} ... has no attribute
            has no attribute _TENSOR_LIKE_TYPES
            cannot import name {dtensor|type_spec_registry|get_config} from tensorflow
            cannot import name ... from {keras|tensorflow.python.keras|tensorflow.keras}
            is not {supported in|available with|available in} Keras 3
            Keras 3 only supports V3 .keras files
            Only instances of keras.Layer can be added to a Sequential model ... tf_keras
            A KerasTensor cannot be used as input to a TensorFlow function
            Could not interpret optimizer identifier: ... {keras.src|tf_keras}
            Unrecognized keyword arguments passed to ... {time_major|groups|batch_input_shape}
            parent module {keras.src.engine|keras.engine|tf_keras|keras.src.layers.core.tf_op} ... cannot be imported
            Could not {deserialize keras.metrics.|locate function }{mse|mae}
            Unknown layer: {TFOpLambda|SlicingOpLambda}
            legacy SavedModel format is not supported by load_model
            No module named tensorflow.compat.{v1|v2}.keras
        """,
        is_indirect=_by_a_package_or_a_saved_model,
        symptoms="Keras requires TensorFlow ... or higher",  # old Keras says so whenever the import fails
        in_saved_logs="""
            has no attribute {_keras_internal|_is_compiled|_get_save_spec}$
            has no attribute {_keras_history|_keras_shape|_distribute_strategy}$
            {Variable|KerasVariable} object has no attribute {read_value|ref|_unique_id|_in_graph_mode}$
            KerasTensor object has no attribute {get_shape|set_shape|node|op}$
            Exception encountered when calling ... can't set attribute kernel
            Error when deserializing class ... Unrecognized keyword arguments passed to
            when deserializing class {DepthwiseConv2D|SeparableConv2D|Conv2DTranspose} using config ... groups:
            when deserializing class {LSTM|GRU|SimpleRNN} using config ... time_major:
            variables, but received 0 variables during loading
            {Adam|SGD|RMSprop} object has no attribute {lr|get_updates|_decayed_lr|_set_hyper}$
            tuple object has no attribute {rank|as_list}$
            to_quantize can only either be a ... Sequential or Functional model
        """,
        forecast=_foresee,
        remedy=_mend,
        searchable=True,
        advise=advice.keras,
        unless="from keras_{nlp|hub|cv|tuner}",
    ),
)
