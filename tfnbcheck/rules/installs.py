"""An installer finds nothing to install."""

from .advice import startup
from .base import Rule, saved_only

_PACKAGES = (
    "{tensorflow*|tf-nightly|tflite-runtime|jaxlib|jax-cuda*|nvidia-cu*|nvidia-nccl*|tensorrt*|libtpu*|ai-edge-litert"
    "|tf_nightly|tflite_runtime|ai_edge_litert}"
)

RULES = (
    Rule(
        "no-wheel",
        "There is no release for this Python or this system",
        "Each release can be installed only on a few versions of Python, and only on 64-bit systems.",
        "Make an environment with a Python that the release supports. `%tfcheck recommend` names a release and a "
        "Python that work together. Install `tensorflow`, and not `tensorflow-gpu`, which has been withdrawn.",
        blocks=True,
        reads=saved_only,
        broken=f"""
            {{No matching distribution found for|Could not find a version that satisfies the requirement}} {_PACKAGES}
            Unable to find installation candidates for {_PACKAGES}
            Distribution {_PACKAGES} ... can't be installed because it doesn't have a source distribution or wheel
            {_PACKAGES} ... {{has|have}} no wheels with a matching
            {_PACKAGES} ... no wheels are available with a matching
            only found wheels for {_PACKAGES}
            The tensorflow-gpu package has been removed
            Expected end or semicolon (after name and no valid version specifier) ... python_version>"3.7"
            {{Failed building wheel for|Failed to build}} tensorflow-gpu
            Collecting tensorflow-gpu ... {{subprocess-exited-with-error|did not run successfully}}
            packages are not available from current channels: - {_PACKAGES}
        """,
        explains=("tensorflow-missing", "package-conflict"),
        advise=startup.no_wheel,
    ),
)
