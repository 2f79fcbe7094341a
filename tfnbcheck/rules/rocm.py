"""TensorFlow for AMD cards prints some of the same lines as the CUDA build, and must not get the same advice."""

from __future__ import annotations

from ..model.facts import Facts
from ..model.messages import Lifetime
from .base import Evidence, Note, Rule


def _is_rocm(_: Evidence, facts: Facts | None) -> Note | None:
    return Note("broken") if facts and facts.install and facts.install.build == "rocm" else None


RULES = (
    Rule(
        "rocm-unavailable",
        "This ROCm build of TensorFlow cannot reach the AMD GPU",
        "There are three usual reasons: ROCm is not installed, this build was made for another release of ROCm, or "
        "ROCm does not support the card.",
        "Check that `rocminfo` lists the card and that you are in the `render` and `video` groups. Install the "
        "`tensorflow-rocm` that AMD lists for your ROCm release.",
        blocks=True,
        lifetime=Lifetime.PROCESS,
        broken="""
            Could not load dynamic library {libamdhip64|libhip_hcc|librocblas|libMIOpen|libhipfft|librocfft|librocrand}
            {libamdhip64|librccl|libhsa-runtime64} ... cannot open shared object file
            failed call to hipInit
            Ignoring visible gpu device ... with AMDGPU version
            {hipErrorNoBinaryForGpu|Cannot dlopen all ROCm libraries}
            RuntimeError: {Unable to initialize backend|Backend} rocm
        """,
        clues="{Cannot dlopen some GPU libraries|but available devices are}",
        explains=("cuda-library-missing", "cpu-only-build"),
        refine=_is_rocm,
    ),
)
