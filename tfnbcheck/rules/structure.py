"""The cause of a saved traceback that no phrase names, from whose code asked whom for what.

A living kernel does not guess in this way: it repeats the failure in a trial.
"""

from __future__ import annotations

import re

from ..model.tracebacks import Traceback
from . import typos
from .absence import Absence, absence
from .neighbours import distribution, is_built_on_a_framework

KERAS_BACKEND = "keras-backend"
_KERAS = ("keras", "tf_keras")
_FRAMEWORKS = ("tensorflow", "jax", "jaxlib", *_KERAS)
_OWN_RULES = {
    "numpy": "numpy-incompatible",
    "google.protobuf": "protobuf-incompatible",
    **dict.fromkeys(_KERAS, "keras-incompatible"),
}
# These come from the machine, the data or the user, at whatever moment.
_NOT_OF_PACKAGES = r"(?:OS|IO|Permission|FileNotFound|Memory|Connection\w*|Timeout|URL|HTTP|Unicode\w+|JSONDecode)Error"
_OF_A_SETTING = r"is not a valid value|invalid literal|could not convert string|invalid truth value"
_MISUSED = (
    r"\(\) got an unexpected keyword|Unrecognized keyword arguments|Argument\(s\) not recognized"
    r"|got multiple values for"
    r"|AttributeError: [^\n]{0,200}?'(?!NoneType|str|list|tuple|dict|int|float|function|numpy|DataFrame|Series)"
    r"\w{1,60}' object has no attribute"
)
_OF_KERAS = r"'(?:Keras\w+|Functional|Sequential|Model|InputLayer|Dense|Conv\dD|Adam\w?|SGD|RMSprop)' object"
# PyTorch's errors are ours only where Keras runs on it.
_OF_PYTORCH = (
    ("CUDA out of memory", "gpu-out-of-memory"),
    ("no kernel image", "gpu-arch-unsupported"),
    ("not compiled with CUDA", "cpu-only-build"),
    ("driver on your system is too old", "driver-too-old"),
    ("Found no NVIDIA driver", "driver-missing"),
)
_TAKEN_FOR_GRANTED = ("distutils", "pkg_resources", "imp", "imghdr", "jaxlib", "ml_dtypes", "keras")
_FOUNDATIONS = ("numpy", "google.protobuf", "scipy", "typing_extensions", "absl", "wrapt", "h5py")
_OF_CODE = ("ImportError", "SyntaxError", "TypeError", "AttributeError", "NameError", "SystemError")
_KERAS_SAYS = "Exception encountered when calling"
_NOT_A_MODEL = r"filepath=\S{1,300}\.(?:txt|csv|json|pkl|pickle|joblib|pth?|onnx|tflite|npy|zip)\. "
_UNREADABLE = r"null bytes|bad marshal data|EOF read where|marshal data too short"


def asker(traceback: Traceback) -> str:
    """The installed package whose own line failed, or "" if it was the user's or the log does not show it.

    Some packages raise for a name that they have dropped, and Keras's wrappers only raise again.
    """
    for frame in reversed(traceback.below_the_user):
        if not re.search(r"deprecation|lazy_loader|module_wrapper|traceback_util|^numpy$|^scipy$", frame.module):
            return frame.package
    return ""


def asked_for(traceback: Traceback) -> str:
    """The module that an error, in a package's own words, says to install. It is one that we know, or ""."""
    said = re.search(r"pip install (?:-\S{1,9} )?['\"]?([\w-]{1,40})", traceback.message)
    is_import = traceback.error in ("ImportError", "ModuleNotFoundError")
    return said[1].replace("-", "_") if said and is_import and distribution(said[1]) else ""


def is_own_line(traceback: Traceback) -> bool:
    return any(frame.owner == "user" for frame in traceback.frames) and not asker(traceback)


def is_direct(traceback: Traceback) -> bool:
    """Whether the program called the framework itself, with no library in between."""
    return any(frame.owner == "user" for frame in traceback.frames) and {*traceback.packages} <= {*_FRAMEWORKS}


def is_own_mistake(traceback: Traceback) -> bool:
    """Whether the error is the author's to correct, even if its words are those of a known cause."""
    said = traceback.message.partition("\n")[0]
    if re.search(_NOT_A_MODEL, said):
        return True
    absent = absence(said)
    return absent is not None and not asker(traceback) and typos.is_likely(absent, said)


def _is_related(traceback: Traceback, absent: Absence | None) -> bool:
    if _KERAS_SAYS in traceback.message:
        return True
    if absent and not traceback.frames and (absent.package in _TAKEN_FOR_GRANTED or absent.package in _FOUNDATIONS):
        return True
    named = [absent.package if absent else "", asked_for(traceback)]
    return any(map(is_built_on_a_framework, [*(frame.package for frame in traceback.frames), *named]))


def _for_absence(absent: Absence, traceback: Traceback) -> str:
    asking, owner = asker(traceback), absent.package
    is_keras = owner in _KERAS or bool(re.match(r"tensorflow(?:\.[\w.]*)?\.keras", str(absent)))
    if asking in _KERAS and absent.module in ("tensorflow", "jax", "torch", "openvino") and not absent.name:
        return KERAS_BACKEND
    if asking == owner == "tensorflow" and not is_keras:
        return "install-damaged"
    if asking in _KERAS and owner == "tensorflow":
        return "keras-incompatible"
    if asking and not (traceback.is_importing or distribution(owner) or owner in _TAKEN_FOR_GRANTED):
        return ""  # a saved model, a pickle or a setting names a module of the user's own
    if asking:
        return "keras-incompatible" if is_keras else _OWN_RULES.get(owner, "package-conflict")
    # The program's own line, or a paste with no frames.
    if absent.module.startswith("tensorflow.python.") or str(absent) in _TAKEN_FOR_GRANTED:
        return "keras-incompatible" if is_keras else "package-conflict"
    if owner == "tensorflow" or owner in _KERAS or (owner == "numpy" and traceback.frames):
        return ""  # a typo, or a name from an old tutorial, which is for the author to correct
    is_a_part = bool(absent.name) or "." in absent.module
    is_ours = distribution(owner) and (is_built_on_a_framework(owner) or not traceback.frames)
    return _OWN_RULES.get(owner, "package-conflict") if is_a_part and is_ours else ""


def _for_import(traceback: Traceback) -> str:
    packages = traceback.packages
    if re.search(_UNREADABLE, traceback.message):
        return "install-damaged"
    if re.fullmatch(_NOT_OF_PACKAGES, traceback.error) or re.search(_OF_A_SETTING, traceback.message):
        return ""
    imported = [frame.package for frame in traceback.below_the_user if frame.is_import][-1]
    is_misused = traceback.error == "ImportError" or re.search(_MISUSED, f"{traceback.error}: {traceback.message}")
    if not distribution(imported) and not is_misused:
        return ""  # it may be the user's own project, which does its work as it is imported
    if packages[0] in _OWN_RULES and len(packages) > 1 and packages[0] not in _KERAS:
        return _OWN_RULES[packages[0]]
    if traceback.below_the_user[-1].module.endswith("_pb2"):
        return "protobuf-incompatible"
    if {"keras", "tf_keras"} & {*packages[:2]} and "tensorflow" in packages[:2]:
        return "keras-incompatible"
    if "pywrap_tensorflow" in traceback.below_the_user[-1].module:
        return ""  # the loader's words say why, and phrases read those
    return "package-conflict" if len(packages) > 1 or traceback.error in _OF_CODE else ""


def _passes_on_an_argument(traceback: Traceback) -> bool:
    """Whether the argument that was refused is the user's, which a library only handed on."""
    keyword = re.search(r"(?:argument|arguments passed to \w+:|recognized:) \{?'(\w{1,60})'", traceback.message)
    if not keyword:
        return False
    if re.match(r"[\w.]{0,99}\b(?:__call__|call|setup)\(\)", traceback.message):
        return True
    own = "\n".join(frame.source for frame in traceback.frames if frame.owner == "user")
    is_forwarded = traceback.error == "TypeError" and "**" in traceback.frames[-1].source
    return is_forwarded or bool(re.search(rf"\b{keyword[1]} ?=", own))


def _for_call(traceback: Traceback) -> str:
    """A library has used a framework in a way that it no longer takes, or does not take yet."""
    packages = traceback.packages
    if "keras" in packages or _KERAS_SAYS in traceback.message:
        of_pytorch = next((cause for words, cause in _OF_PYTORCH if words in traceback.message), "")
        if of_pytorch or "torch" in packages:
            return of_pytorch
    libraries = [one for one in packages if is_built_on_a_framework(one) and one not in _FRAMEWORKS]
    if not libraries or not re.search(_MISUSED, f"{traceback.error}: {traceback.message}"):
        return ""
    if _passes_on_an_argument(traceback):
        return ""
    if "keras" in packages or re.search(_OF_KERAS, traceback.message):
        return "keras-incompatible"
    # An object that the user gave it may just be the wrong one.
    return "package-conflict" if traceback.error == "TypeError" and asker(traceback) in libraries else ""


def cause_of(traceback: Traceback) -> str:
    absent = absence(traceback.message.partition("\n")[0])
    if not _is_related(traceback, absent) or is_own_mistake(traceback):
        return ""
    if not traceback.error:
        return "import-clash" if traceback.is_importing and "Illegal" not in traceback.message else ""
    if absent:
        return _for_absence(absent, traceback)
    if asked_for(traceback):
        return _OWN_RULES.get(asked_for(traceback), "package-conflict")
    return _for_import(traceback) if traceback.is_importing else _for_call(traceback)
