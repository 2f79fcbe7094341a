"""A program needs a part that its framework no longer has."""

from __future__ import annotations

from ..frameworks.tensorflow.dropped import PARTS
from .base import Evidence, NextStep, Rule
from .wording import pip, sentences


def _way_back(seen: Evidence) -> NextStep | None:
    part = next((part for part in PARTS if seen.says(part.word)), None)
    return (
        NextStep(sentences(f"Install an earlier release: {pip(part.requirement)}.", part.remark), part.title)
        if part
        else None
    )


RULES = (
    Rule(
        "feature-removed",
        "The program needs a part that this release no longer has",
        "The program was written for an earlier release. No setting can bring that part back.",
        "Install the last release that has it: TensorFlow 2.15 for Estimator, 2.17 for TensorRT, 1.15 for "
        "`tf.contrib`, and Transformers 4 for its TensorFlow models.",
        broken="""
            Tensorflow has not been built with TensorRT support
            Tensorflow needs to be built with TensorRT support enabled
        """,
        in_saved_logs="""
            module tensorflow ... has no attribute {estimator|contrib}$
            No module named tensorflow.{estimator|contrib|compat.v1.estimator|python.estimator}
            cannot import name {estimator|contrib} from tensorflow
            cannot import name {TFAuto*|TFBert*|TFPreTrained*|TFDistil*|TFRoberta*|TFGPT*|Flax*} ... from transformers
            module transformers has no attribute {TFAuto*|TFBert*|TFPreTrained*|Flax*}
            module mediapipe has no attribute solutions
        """,
        explains=("package-conflict",),
        advise=_way_back,
        searchable=True,
    ),
)
