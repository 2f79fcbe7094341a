"""Whether a name that a program's own line asks for in vain was mistyped, or is lacking from this installation."""

from __future__ import annotations

import re

from .absence import Absence
from .neighbours import distribution, is_built_on_a_framework

# Every TensorFlow 2 has these, so one that lacks them is damaged. Markdown takes the underscores off `__version__`.
ALWAYS_IN_TENSORFLOW = (
    "Tensor|TensorShape|Variable|Module|__version__|version|constant|function|float32|get_logger"
    "|keras|io|config|compat|data|nn|math|lite|random"
)
# The release of JAX that dropped each name, from its change log.
_DROPPED_BY_JAX = (
    (r"DeviceArray|jax\.ShapedArray", "0.4.14"),
    (r"abstract_arrays", "0.4.17"),
    (r"jax\.linear_util|KeyArray", "0.4.24"),
    (r"jax\.config|define_bool_state", "0.4.25"),
    (r"experimental\.maps", "0.4.31"),
    (r"xla_computation", "0.4.34"),
    (r"host_callback", "0.4.35"),
    (r"jax\.tree_[a-z]+$|xla_extension", "0.6.0"),
    (r"pytype_aval_mappings", "0.7.0"),
    (r"jax\.util|xla_bridge", "0.8.0"),
    (r"xla_pmap_p|device_put_(?:replicated|sharded)|\ba_m(?:in|ax)\b", "0.10.0"),
)
# Where people type new names all day. Elsewhere, a name has usually been copied from code that once ran.
_EVERYDAY = (
    r"tensorflow|numpy|optax|jax(?:\.(?:numpy|nn|random|lax|tree|tree_util|debug|image|scipy\.special))?|flax(?:\.(?:linen|nnx))?"
    r"|keras(?:\.(?:layers|models|utils|optimizers|losses|metrics|callbacks|activations|applications|datasets|ops))?"
)
_INTERNAL = r"ml_dtypes|jaxlib|\.(?:_|(?:python|src|core|lib|backend|interpreters|experimental)\b)"
# The names there that some releases have and others lack. A private name is never typed by chance.
_COME_AND_GO = {
    "tensorflow": rf"{ALWAYS_IN_TENSORFLOW}|estimator|contrib|dtensor",
    "numpy": r"object|bool|int|float|str|complex|typeDict|dtypes|exceptions|strings|char|rec|core|_\w+"
    r"|(?:float|complex|string|unicode|round)_|bool8|NaN|Inf|\w+Warning|trapz|in1d|product|alltrue",
    "optax": r"tree|tree_utils|contrib|losses|projections",
    "jax": r"tree|Array|sharding|extend|export|shard_map|make_mesh|set_mesh|P|NamedSharding|typing|key|_\w+"
    r"|core|lib|interpreters|experimental|ops|api|trapz|in1d|product|alltrue|shuffle|tree_multimap|register_\w+|\w+_with_path|float\d_\w+|u?int[24]",
    "flax": r"nnx|optim|nn|typing",
    "keras": r"\w+_utils|_\w+|src|api|engine|legacy\w*|experimental|wrappers|preprocessing|saving|ops|tree|random"
    r"|distribution|KerasTensor|Operation|Layer|Variable|TFSMLayer|CuDNN\w+|LocallyConnected\dD|ThresholdedReLU"
    r"|AbstractRNNCell|DenseFeatures|Random(?:Height|Width)|multi_gpu_model|model_from_\w+|register_keras_serializable"
    r"|get_custom_objects|to_categorical|Sequence|PyDataset|Adam|AdamW|SGD|RMSprop|core|convolutional|normalization"
    r"|recurrent|merge|embeddings|pooling|advanced_activations|optimizer_v\d|optimizer_experimental|dtensor",
}


def release_that_dropped(name: str) -> str:
    """Of JAX, or "" if none is known."""
    return next((release for pattern, release in _DROPPED_BY_JAX if re.search(pattern, name)), "")


def is_likely(absent: Absence, message: str) -> bool:
    """Whether the name is more likely the author's mistake than a sign of the wrong release."""
    path = re.sub(r"^(?:tensorflow(?:\.compat\.v\d)?|keras\.(?:api\.)?_\w+)\.keras\b", "keras", str(absent))
    module, _, name = path.rpartition(".")
    if not module:
        return name != "tensorflow" and name.lower() == "tensorflow"
    if release_that_dropped(path) or "was removed" in message:
        return False
    if absent.name and not distribution(absent.package):  # such as the author's own `keras_model.py`
        return not is_built_on_a_framework(absent.package) or bool(re.match("tensorflow_|keras_|tf_", module))
    if module == "tensorflow" and not absent.name:  # its folders are more than its documented names
        return name != name.lower()
    if re.fullmatch(_EVERYDAY, module):
        return not re.fullmatch(_COME_AND_GO[module.partition(".")[0]], name)
    return "Did you mean" in message and not re.search(_INTERNAL, module)
