"""The GPU works, and the notebook's own code keeps the work off it."""

from __future__ import annotations

from ..model.runs import Run, Visible
from .base import Rule
from .runs import Measured

ON_CPU = Rule(
    "ran-on-cpu",
    "Code keeps the work on the CPU",
    'The GPU works, but `set_visible_devices` has hidden it, or the work ran inside `with tf.device("/CPU:0")`.',
    "If you want to use the GPU, remove that line. If it was `set_visible_devices`, also restart the kernel.",
    link="gpu",
)
GPUS_UNUSED = Rule(
    "gpus-unused",
    "Training used only some of the GPUs",
    "By default, a model runs on one GPU. TensorFlow still takes the memory of all of them.",
    "To use all of them, build and compile the model inside `tf.distribute.MirroredStrategy().scope()`, or use "
    "`keras.distribution` on JAX. To leave the unused GPUs to other people, set `CUDA_VISIBLE_DEVICES` before the "
    "import.",
    link="none",
)
RULES = (ON_CPU, GPUS_UNUSED)


def hidden(visible: Visible) -> Measured:
    if visible.is_in_notebook:
        who = str(visible.place)
    else:
        who = f"code that {visible.place} ran" if visible.place.cell else "code in this process"
    detail = f"The GPU works, but `{visible.call}` was called with no GPU in its list."
    steps = "If you want to use the GPU, remove that call, and restart the kernel."
    if not visible.is_in_notebook:
        steps = f"Look for `{visible.call}` in the modules that it imports or calls. Remove it, and restart the kernel."
    return Measured(f"{visible.framework} runs on the CPU, because {who} hid the GPU", detail, steps)


def _subject(run: Run) -> str:
    return f"Cell {run.cell}" if run.cell else "The script"


def scoped(run: Run) -> Measured:
    title = f"{_subject(run)} {'trained' if run.trains else 'computed'} on the CPU"
    if run.scope and run.scope.line:
        is_its_own = run.cell and run.scope.cell == run.cell
        title += f", as its line {run.scope.line} asks" if is_its_own else f", as {run.scope} asks"
    detail = "The GPU works, but the work was inside a `device` block that names the CPU."
    return Measured(title, detail, "If you want to use the GPU, build the model and run it outside that block.")


def unused(run: Run) -> Measured:
    return Measured(f"{_subject(run)} trained on {len(run.gpus)} of {run.gpus_offered} GPUs")
