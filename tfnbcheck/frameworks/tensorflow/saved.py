"""Saved models: whether a call is reading one, and which Keras wrote it."""

from __future__ import annotations

import json
import os
import re
import sys
from contextlib import suppress
from types import FrameType
from typing import Sequence

from ...model.repairs import Need
from ...model.versions import numbers

_METADATA_LIMIT = 4096  # bytes
# The user can pass a class of their own that the file names, whichever Keras wrote it.
_LACKS_A_CLASS = re.compile(r"custom_object|register_keras_serializable|Could not locate|safe_mode")
_OF_KERAS_3 = re.compile(r"\bbatch_shape\b|\bDTypePolicy\b")


def is_loading(frame: FrameType) -> bool:
    function = frame.f_code.co_name
    if function not in ("load_model", "model_from_json") or "keras" not in frame.f_globals.get("__name__", ""):
        return False
    if function == "model_from_json":
        return True
    path = frame.f_locals.get("filepath")
    if not isinstance(path, (str, os.PathLike)):
        return path is not None  # an open file
    if os.path.isfile(os.path.join(path, "keras_metadata.pb")):  # a SavedModel that Keras 2 wrote
        return True
    return os.path.isfile(path) and str(path).endswith((".h5", ".hdf5", ".keras"))


def _written_by(path: object) -> tuple[int, ...]:
    """Empty if the file does not say. Keras has imported h5py by now, if it could."""
    import zipfile

    version = ""
    with suppress(OSError, KeyError, ValueError, TypeError, zipfile.BadZipFile):
        if isinstance(path, (str, os.PathLike)) and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive, archive.open("metadata.json") as file:
                version = json.loads(file.read(_METADATA_LIMIT))["keras_version"]
        elif isinstance(path, (str, os.PathLike)):
            with sys.modules["h5py"].File(path, "r") as file:
                version = file.attrs["keras_version"]
    return numbers(version)[:3] if isinstance(version, str) else ()


def need_for(text: str, frames: Sequence[FrameType], is_direct: bool) -> Need | None:
    """For a model that a later Keras has saved. With `is_direct`, the user has imported Keras by name."""
    loading = next(filter(is_loading, frames), None)
    if loading is None or _LACKS_A_CLASS.search(text):
        return None
    package = sys.modules[loading.f_globals["__name__"].partition(".")[0]]
    running = numbers(getattr(package, "__version__", ""))[:2]
    written = _written_by(loading.f_locals.get("filepath"))
    if not written and _OF_KERAS_3.search(text):  # a model's JSON need not have a version
        written = (3, 0)
    if not running or written[:2] <= running or written[0] < 3:
        return None
    name = "keras.__version__" if is_direct else "tensorflow.keras.__version__"
    return Need(name, at_least=written[:2], requirement="keras=={}.{}.*".format(*written))
