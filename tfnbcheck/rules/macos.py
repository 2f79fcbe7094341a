"""Faults of TensorFlow on a Mac."""

from __future__ import annotations

from ..model.facts import Facts
from ..model.versions import numbers
from .base import Note, Rule, native_only
from .releases import LAST_WITH_METAL
from .wording import dotted, pip

# The TensorFlow releases that each tensorflow-metal loads into. From 1.1, users report that the next release fails.
_METAL = (
    ((1, 2), (2, 13), (2, 19)),
    ((1, 1), (2, 13), (2, 17)),
    ((1, 0), (2, 13), (2, 14)),
    ((0, 8), (2, 12), (2, 12)),
    ((0, 7), (2, 11), (2, 11)),
    ((0, 6), (2, 10), (2, 10)),
    ((0, 5), (2, 9), (2, 9)),
)


def stale_metal(facts: Facts) -> Note | None:
    metal, tf = facts.packages.get("tensorflow-metal"), facts.install
    if metal is None or tf is None or not tf.release or facts.process.listed:
        return None
    for version, first, last in _METAL:
        if numbers(metal.version)[:2] == version and not first <= tf.release <= last:
            fitting = dotted(first) if first == last else f"{dotted(first)} to {dotted(last)}"
            fails = version >= (1, 1) and tf.release > last
            return Note(
                "broken" if fails else "degraded",
                f"tensorflow-metal {metal.version} does not fit {facts.release_name}",
                f"It is known to work with TensorFlow {fitting}. TensorFlow loads it during its own import, so the "
                f"wrong version can make that import fail. The newest pair that works is {LAST_WITH_METAL.name} with "
                f"tensorflow-metal {LAST_WITH_METAL.metal}. Install that pair, or uninstall tensorflow-metal.",
                blocks=True,
                link="metal",
            )
    return None


RULES = (
    Rule(
        "macos-mutex-clash",
        "TensorFlow clashes with another package's copy of Abseil",
        "TensorFlow and another package contain different versions of the C++ library Abseil. The other package is "
        "usually PyArrow, which pandas imports. On macOS the two copies get mixed, so the import hangs or crashes.",
        f"Run {pip('tensorflow==2.19.1')}. That release does not have this fault, and most reports are about 2.20. Or "
        "import TensorFlow before pandas and PyArrow, or upgrade PyArrow. If you do not use TensorFlow, uninstall it.",
        blocks=True,
        reads=native_only,
        broken="""
            mutex lock failed: Invalid argument
            RAW: Lock blocking
        """,
        searchable=True,
    ),
    Rule(
        "metal-xla-unsupported",
        "XLA cannot compile for the Mac's GPU",
        "tensorflow-metal does not support XLA. From version 2.11, Keras's optimisers use XLA by default.",
        "Pass `jit_compile=False` to `compile` and to the optimiser, or use `tf.keras.optimizers.legacy`.",
        broken="""
            could not find registered platform with id
            could not find registered {transfer manager|compiler} for platform METAL
        """,
    ),
)
