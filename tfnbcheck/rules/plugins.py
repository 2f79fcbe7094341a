"""A package with native ops was built for another TensorFlow, or its library is not there."""

from __future__ import annotations

import re
from typing import Iterator

from ..model.facts import Facts, Package
from ..model.fixes import Fix
from ..model.requirements import declared, fits
from .advice import packages as advice
from .base import Evidence, Note, Rule
from .macos import stale_metal
from .recommendation import working_release
from .shared import install

PLUG_IN_OPS = "Sentencepiece*|CaseFoldUTF8|RegexSplit*|NormalizeUTF8|TFText*|SimpleML*|Addons*"
_PLUGINS = ("text", "io", "addons", "decision-forests", "compression", "quantum")


def _stale_plugins(facts: Facts) -> Iterator[tuple[Package, str]]:
    for name in (*(f"tensorflow-{plugin}" for plugin in _PLUGINS), "tf-keras"):
        plugin = facts.packages.get(name)
        limits = declared(plugin, "tensorflow", extra="tensorflow") if plugin else ""
        if plugin and limits and facts.install and facts.install.release and not fits(facts.install.version, limits):
            yield plugin, limits


def _plugins(facts: Facts) -> Note | None:
    stale = [f"{p.name} {p.version} was built for `tensorflow{limits}`." for p, limits in _stale_plugins(facts)]
    detail = " ".join([*stale, "That matters only when you import it."])
    title = f"A plug-in does not fit {facts.release_name}"
    return stale_metal(facts) or (Note("degraded", title, detail, quiet=True) if stale else None)


def _match_plugins(facts: Facts) -> Iterator[Fix]:
    if stale_metal(facts) and (advice := working_release(facts)):
        yield advice.fix
    # Only these two share TensorFlow's version numbers.
    names = [plugin.name for plugin, _ in _stale_plugins(facts) if plugin.name in ("tensorflow-text", "tf-keras")]
    if names and facts.install:
        wanted = ["{}=={}.{}.*".format(name, *facts.install.release) for name in names]
        yield install("match-plugins", "Install the matching release", wanted)


def _which_plugin(seen: Evidence, _: Facts | None) -> Note | None:
    name = re.search(r"tensorflow[_-](?:text|io|addons|decision_forests|compression)|metal_plugin|horovod", seen.text)
    plugin = name and name[0].replace("metal_plugin", "tensorflow-metal")
    return Note(title=f"{plugin} was built for another TensorFlow release") if plugin else None


RULES = (
    Rule(
        "plugin-abi-mismatch",
        "A plug-in was built for another TensorFlow release",
        "Packages that add compiled operations to TensorFlow (tensorflow-text, tensorflow-io, tensorflow-addons, "
        "tensorflow-metal, Horovod) use its C++ interface. That interface changes with every release.",
        "Install the release of the plug-in that was made for your TensorFlow. tensorflow-text must have the same "
        "version as TensorFlow, and the other plug-ins list their versions on their web pages. If the operations are "
        "your own, compile them again. If you do not use the plug-in, uninstall it.",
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
        searchable=True,
        advise=advice.plug_in,
    ),
    Rule(
        "op-library-missing",
        "A file with compiled operations is missing",
        "TensorFlow was asked to load a library of operations, and the file is not there. There are three usual "
        "reasons. A tool such as PyInstaller or cx_Freeze left it out of an app, because no `import` names it. Or the "
        "package has no such file for this system. Or a custom operation was never compiled.",
        "For an app made with PyInstaller, upgrade `pyinstaller-hooks-contrib`, or add the file with `--add-binary` "
        "at the path that the message shows. For a package, check that it supports this system. For an operation of "
        "your own, compile it first.",
        indirect=f"Op type not registered {{{PLUG_IN_OPS}}}"
        + """
            NotFoundError ... {.so|.dll|.dylib}: cannot open shared object file
            NotFoundError ... {.so|.dll|.dylib} not found
            NotFoundError: dlopen( ... {image not found|no such file}
            {_ops|_op}.so: cannot open shared object file
            custom c++ tensorflow ops ... .so not found
        """,
        unless="NotFoundError: {libcud*|libcub*|libcus*|libcuf*|libcur*|libnv*}",
        searchable=True,
        advise=advice.op_library,
    ),
)
