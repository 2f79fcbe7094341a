"""Two distributions of TensorFlow share one folder."""

from __future__ import annotations

from typing import Iterator

from ..frameworks.tensorflow.names import DISTRIBUTIONS
from ..model.facts import Facts, Package
from ..model.fixes import Fix
from ..model.requirements import declared
from .base import Note, Rule
from .recommendation import with_cuda_wheels
from .wording import pip_command


def overlapping(facts: Facts) -> list[Package]:
    """The distributions that own the `tensorflow` folder, if there are several. A shim and its real build are one."""
    present = [facts.packages[name] for name in DISTRIBUTIONS if name in facts.packages]
    present = [one for one in present if facts.install and one.folder == facts.install.package.folder]
    owners = [one for one in present if not any(declared(one, other.name) for other in present if other is not one)]
    return owners if len(owners) > 1 else []


def reinstall(facts: Facts, version: str) -> Fix:
    uses_wheels = facts.has_card and facts.system.os == "linux"
    requirements = with_cuda_wheels(version, facts) if uses_wheels else [f"tensorflow=={version}"]
    names = " ".join(name for name in DISTRIBUTIONS if name in facts.packages)
    return Fix(
        "install-one",
        "Remove every TensorFlow, then install one",
        steps="They share one folder, so removing only one of them breaks the other. Run these commands, then restart "
        "the kernel.",
        commands=(f"%pip uninstall -y {names}", pip_command(requirements)),
    )


def _overlap(facts: Facts) -> Note | None:
    owners = overlapping(facts)
    if not owners or (facts.has_card and facts.install and facts.install.build == "cpu"):
        return None  # the finding about the CPU build says so
    names = " and ".join(f"{package.name} {package.version}" for package in owners)
    detail = (
        f"{names} are installed in the same folder. The one that was installed last has overwritten the other's files."
    )
    return Note("degraded", detail=detail, quiet=len({package.version for package in owners}) == 1)


def _one_tensorflow(facts: Facts) -> Iterator[Fix]:
    if facts.install and overlapping(facts):
        yield reinstall(facts, facts.install.version)


RULES = (
    Rule(
        "tensorflow-overlap",
        "Two TensorFlow packages have overwritten each other's files",
        "`tensorflow`, `tensorflow-cpu`, `tensorflow-gpu` and `tf-nightly` all use the same folder. If two of them "
        "are installed, Python loads a mix of their files.",
        "Uninstall all of them, install the one that you want, and restart the kernel.",
        broken="""
            tensorflow/core/kernels/libtfkernel ... undefined symbol
            {_pywrap*|libtensorflow_cc} ... .so ... : undefined symbol: _ZN
        """,
        unless="{libmetal_plugin|tensorflow_text|tensorflow_io|tensorflow_addons}",
        explains=("plugin-abi-mismatch", "native-dll-load-failed"),
        forecast=_overlap,
        remedy=_one_tensorflow,
        searchable=True,
    ),
)
