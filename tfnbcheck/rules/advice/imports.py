"""Next steps for an import that kills the process, or finds its own files gone."""

from __future__ import annotations

from ..base import Evidence, NextStep
from ..wording import pip
from . import jax
from .tailoring import in_step, is_jax


def clash(seen: Evidence) -> NextStep | None:
    if seen.says(r"OMP: |libiomp|libomp"):
        steps = (
            "Make a new environment. Install NumPy, PyTorch and TensorFlow there with the same tool: only pip, or "
            "only conda."
        )
        unsafe = "Setting `KMP_DUPLICATE_LIB_OK=TRUE` lets the program continue, but it can give wrong results."
        return NextStep(f"{steps} {unsafe}", "Two copies of OpenMP were loaded")
    if seen.says("more than once") and is_jax(seen.machine):
        return jax.reinstall(seen)
    if seen.says("static TLS"):
        return NextStep(
            "Move the import that fails to the top, before TensorFlow's. Or add its library to `LD_PRELOAD`."
        )
    crash = next((one for one in seen.context.tracebacks if not one.error and one.packages), None)
    if crash is None:
        return None
    package = crash.packages[0]
    if package == "tensorflow":
        steps = (
            "Import TensorFlow first, before PyTorch, PyArrow and pandas. If it also crashes when it is the only "
            "import, install another release."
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
        "Run `%pip uninstall -y tensorflow tensorflow-intel tensorflow-cpu`, and delete the `tensorflow` folder that "
        f"is left in `site-packages`. If you need TensorFlow, run {pip(in_step('tensorflow', seen.machine))} after "
        "that. Also check that no file or folder of your own is called `tensorflow`."
    )
    detail = (
        "Its folder is empty, lacks some files, or has the files of two releases. This happens when an install or an "
        "uninstall is interrupted."
    )
    return NextStep(steps, detail=detail)
