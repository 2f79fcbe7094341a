"""Next steps for an import that kills the process, or finds its own files gone."""

from __future__ import annotations

from ..base import Evidence, NextStep
from ..wording import pip
from . import jax
from .tailoring import in_step, is_jax


def clash(seen: Evidence) -> NextStep | None:
    if seen.says(r"OMP: |libiomp|libomp"):
        steps = "Install NumPy, PyTorch and TensorFlow all with pip or all with conda, in a new environment."
        unsafe = "`KMP_DUPLICATE_LIB_OK=TRUE` lets the program go on, and can give wrong results."
        return NextStep(f"{steps} {unsafe}", "Two copies of OpenMP were loaded")
    if seen.says("more than once") and is_jax(seen.machine):
        return jax.reinstall(seen)
    if seen.says("static TLS"):
        return NextStep("Import the package that fails first, before TensorFlow, or put its library in `LD_PRELOAD`.")
    crash = next((one for one in seen.context.tracebacks if not one.error and one.packages), None)
    if crash is None:
        return None
    package = crash.packages[0]
    if package == "tensorflow":
        steps = (
            "Import TensorFlow first, before PyTorch, PyArrow and pandas. If it dies alone, install another release."
        )
    else:
        steps = (
            f"Import {package} before TensorFlow. If you do not use TensorFlow, uninstall it, so that "
            "nothing imports it."
        )
    return NextStep(steps, f"Importing {package} killed the process")


def damage(seen: Evidence) -> NextStep | None:
    if seen.says("Long Path"):
        steps = (
            "Turn on long paths in Windows (`LongPathsEnabled`), or use an environment with a short path. Then "
            "install again."
        )
        return NextStep(steps, detail="One of its files has a longer path than Windows allows, so the install stopped.")
    if not seen.context.text:
        return None
    steps = (
        "Run `pip uninstall tensorflow tensorflow-intel tensorflow-cpu`, and delete the `tensorflow` folder "
        "that is left "
        f"in `site-packages`. If you need TensorFlow, run {pip(in_step('tensorflow', seen.machine))} after that. Also "
        "check that no file or folder of your own is called `tensorflow`."
    )
    detail = (
        "Its folder is empty, lacks files, or holds those of two releases, as after an interrupted install "
        "or uninstall."
    )
    return NextStep(steps, detail=detail)
