"""The packages that a saved log can name. A command names only these: a log's own text never becomes one."""

from __future__ import annotations

import re

# The frameworks, and what is built on them.
_BUILT_ON_THEM = (
    r"tensorflow|tf[_2]|tfx$|tflite|keras|tensorboard|jax|ml_dtypes$|(?:flax|haiku|optax|orbax|chex|numpyro|equinox"
    r"|diffrax|distrax|brax|blackjax|sonnet|deepface|retinaface|mtcnn|mediapipe|object_detection|official|scikeras"
    r"|autokeras|segmentation_models|efficientnet|colabfold|alphafold3?|ai_edge_litert|onnx_tf|onnx2tf|tflearn|gpflow"
    r"|horovod|bayesflow|n2v|kapre|visualkeras|spleeter|stardist|csbdeep|tensorstore|dopamine|trax|reverb)$"
)
_SAME_NAME = """
    astunparse blackjax brax chex deepface diffrax distrax equinox flatbuffers flax gast h5py importlib_resources jax
    jax_dataclasses jaxlib jaxtyping keras keras_cv keras_hub keras_nlp keras_tuner matplotlib mediapipe ml_dtypes
    namex numba numpy numpyro onnx opt_einsum optax optree packaging pandas pyarrow requests rich scikeras scipy
    setuptools six tensorboard tensorflow tensorflow_addons tensorflow_datasets tensorflow_decision_forests
    tensorflow_hub tensorflow_io tensorflow_metadata tensorflow_probability tensorflow_text tensorflowjs tensorstore
    termcolor tf2onnx tf_agents tf_keras torch transformers typeguard typing_extensions urllib3 werkzeug wrapt
"""
_DISTRIBUTIONS = {
    "absl": "absl-py",
    "cv2": "opencv-python",
    "google.protobuf": "protobuf",
    "grpc": "grpcio",
    "haiku": "dm-haiku",
    "OpenSSL": "pyopenssl",
    "orbax": "orbax-checkpoint",
    "PIL": "pillow",
    "sklearn": "scikit-learn",
    "sonnet": "dm-sonnet",
    "tree": "dm-tree",
    "yaml": "pyyaml",
    **{name: name.replace("_", "-") for name in _SAME_NAME.split()},
}


def is_built_on_a_framework(package: str) -> bool:
    return bool(re.match(_BUILT_ON_THEM, package))


def distribution(name: str) -> str:
    """What pip calls a module or a distribution, or "" if it is not one of ours."""
    spelt = name.lower().replace("_", "-")
    return _DISTRIBUTIONS.get(name) or (spelt if spelt in _DISTRIBUTIONS.values() else "")
