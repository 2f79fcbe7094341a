"""Faults of TensorFlow on a Mac."""

from __future__ import annotations

from ..model.facts import Facts
from ..model.versions import numbers
from .base import Note, Rule, native_only
from .releases import LAST_WITH_METAL
from .wording import dotted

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
                f"It is known to load into TensorFlow {fitting}. TensorFlow loads it during its own import, so a "
                f"mismatch can stop the import. {LAST_WITH_METAL.name} with tensorflow-metal {LAST_WITH_METAL.metal} "
                "is the newest pair that fits. Install that, or uninstall tensorflow-metal.",
                blocks=True,
                link="metal",
            )
    return None


RULES = (
    Rule(
        "macos-mutex-clash",
        "TensorFlow clashes with another package's copy of Abseil",
        "On macOS, TensorFlow and another native package (usually PyArrow, which pandas imports) share C++ symbols "
        "of different versions, so the import hangs or aborts on a lock.",
        'Run `pip install "tensorflow==2.19.1"`, which is not affected; 2.20 is the release most reported. Or import '
        "TensorFlow before pandas and PyArrow, or upgrade PyArrow. If you do not use TensorFlow, uninstall it.",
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
        "tensorflow-metal has no XLA back end, and Keras's optimisers from 2.11 compile with XLA by default.",
        "Pass `jit_compile=False` to `compile` and to the optimiser, or use `tf.keras.optimizers.legacy`.",
        broken="""
            could not find registered platform with id
            could not find registered {transfer manager|compiler} for platform METAL
        """,
    ),
)
