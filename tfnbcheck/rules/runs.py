"""What held a run back. Each cause needs a large share of the time, so that a healthy run gets no card."""

from __future__ import annotations

from typing import Callable, Mapping, NamedTuple, Sequence

from ..model.runs import GpuUse, Retracing, Run, Share, Source, Wait, duration, size
from .base import Rule

BUSY_GPU = 0.8  # it works ahead of Python, so at this load nothing that Python does holds it back
WAITING = 0.5
NEVER_RESTING = 0.85  # a source that runs beside the steps is known to set their pace only above this share
EAGER = 0.3
COMPILING = 0.4
RETRACES = 12  # for each copy. A model needs several: to train, validate and predict, each with a short last batch
COPIES = 25  # fewer new functions may be a search over models, each of which needs its own
SLOWED = 0.3
OTHERS_LOAD = 0.2
GROWTH = 200 << 20


class Measured(NamedTuple):
    """A cause as one run showed it. An empty field is taken from the rule."""

    title: str
    detail: str = ""
    steps: str = ""


def _load(run: Run) -> float | None:
    loads = [gpu.load for gpu in run.gpus if gpu.load is not None]
    return sum(loads) / len(loads) if loads else None


def _keeps_gpu_busy(run: Run) -> bool:
    return (_load(run) or 0) >= BUSY_GPU


def _this_run(run: Run) -> str:
    return f"this {duration(run.seconds)} run"


def _lasts(share: Share, least: float) -> bool:
    """The first step is traced and compiled, which can take much of a short run."""
    return share.late >= least and share.whole >= 1 / 3


def _long_wait(run: Run) -> Wait | None:
    wait = run.wait
    if wait is None or _keeps_gpu_busy(run):
        return None
    return wait if _lasts(wait.seen, WAITING) or _lasts(wait.at_work, NEVER_RESTING) else None


def suspicion(run: Run) -> str:
    """For the run's line. Many small operations, as in a recurrent layer, look the same, so this gets no card."""
    if run.wait is None or not _lasts(run.wait.idle_in_step, WAITING):
        return ""
    share = f"{run.wait.idle_in_step.whole:.0%}"
    return (
        f"For {share} of the time a step was slow while the GPU was idle. It may be waiting for its `tf.data` pipeline."
    )


_PARALLEL_MAP = "`map(..., num_parallel_calls=tf.data.AUTOTUNE)`"
_FASTER = {
    "generator": "A generator makes one batch at a time. Do its slow work once, before training, or move it to a "
    "`keras.utils.PyDataset` with `workers=4`, which makes several batches at once.",
    "dataset": "Give it more workers: pass `workers=4` to `PyDataset.__init__` (in Keras 2, to `fit`), and "
    "`use_multiprocessing=True` if its work is plain Python. Or do the slow work once, before training.",
    "loader": "Give the `DataLoader` more workers, such as `num_workers=4`, or do the slow work once, before training.",
    "function": f"Call it through {_PARALLEL_MAP}, or write it with TensorFlow's own operations. If its result is the "
    "same in each epoch, put `cache()` after it.",
    "pipeline": f"Use {_PARALLEL_MAP}, put `cache()` after work that is the same in each epoch, and end the pipeline "
    "with `prefetch(tf.data.AUTOTUNE)`. If you do all that already, do the slow work once, before training.",
}


def _named(source: Source) -> str:
    if source.kind == "pipeline":
        return "its `tf.data` pipeline"
    return f"`{source.name}`" + (f" ({source.place})" if str(source.place) else "")


def _how_to_feed_faster(source: Source) -> str:
    if source.workers > 1:
        return (
            f"Its {source.workers} workers are too slow. Give it more workers, or do the slow work once, before "
            "training."
        )
    return _FASTER[source.kind]


def _waited(run: Run, wait: Wait) -> Measured:
    source, load = _named(wait.source), _load(run)
    if _lasts(wait.seen, WAITING):
        detail = f"For {wait.seen.whole:.0%} of the time it waited for {source}."
    else:
        share = f"{wait.at_work.whole:.0%}"
        detail = f"{source} was working for {share} of the time, and no step can start before its batch is ready."
    title = (
        f"Slow input delayed {_this_run(run)}"
        if load is None
        else f"The GPU was busy for {load:.0%} of {_this_run(run)}"
    )
    return Measured(title, detail, _how_to_feed_faster(wait.source))


def _starves_gpu(run: Run, wait: Wait) -> bool:
    return bool(run.gpus) and wait.source.kind == "pipeline"


def _input_wait(run: Run) -> Measured | None:
    wait = _long_wait(run)
    return _waited(run, wait) if wait and not _starves_gpu(run, wait) else None


def _gpu_starved(run: Run) -> Measured | None:
    wait = _long_wait(run)
    return _waited(run, wait) if wait and _starves_gpu(run, wait) else None


def _how_to_compile_once(found: Retracing) -> str:
    if found.for_shapes:
        return (
            "XLA compiles again for each new shape. Pad the batches to a few fixed shapes, or set `jit_compile=False`."
        )
    if found.is_models:
        return "Call `compile` once, and not in a loop. Pad the batches to a few fixed shapes."
    if found.copies * 2 > found.times:
        return "A new `tf.function` is made for each call. Make it once, outside the loop."
    return (
        "It is traced again for each new shape and each new Python value. Pass numbers as tensors, such as "
        "`tf.constant(step)`. If a dimension varies, give `tf.function` an `input_signature` that has `None` for it."
    )


def _retracing(run: Run) -> Measured | None:
    found = run.retracing
    if found is None or min(found.share) < COMPILING:
        return None
    is_made_for_each_call = found.copies >= COPIES and not (found.is_models or found.is_reused)
    if found.times < RETRACES * found.copies and not is_made_for_each_call:
        return None
    subject = "The model's step" if found.is_models else _named(Source("function", found.name, found.place))
    detail = f"{subject} was {'compiled' if found.for_shapes else 'traced'} at least {found.times:,} times."
    title = f"Compiling again and again took {found.share.whole:.0%} of {_this_run(run)}"
    return Measured(title, detail, _how_to_compile_once(found))


def _eager(run: Run) -> Measured | None:
    if run.eager < EAGER or _keeps_gpu_busy(run):
        return None
    detail = f"`{run.eager_switch}` is on, so for {run.eager:.0%} of the time Python ran one operation after another."
    steps = f"When you have finished debugging, change it to `{run.eager_switch.replace('True', 'False')}`."
    return Measured(f"Eager mode was on for {_this_run(run)}", detail, steps)


def _without_cudnn(run: Run) -> Measured | None:
    if not run.slow_layers:
        return None
    first, *others = run.slow_layers
    title = f"The {first.kind} layer `{first.name}`{f' and {len(others)} more' if others else ''} cannot use cuDNN"
    needs = " and ".join(f"`{need}`" for need in dict.fromkeys(need for one in run.slow_layers for need in one.needs))
    return Measured(title, steps=f"Set {needs}. That changes the model, so check its results again.")


def _slowed(gpu: GpuUse) -> float:
    return gpu.too_hot + gpu.lacks_power


def _throttled(run: Run) -> Measured | None:
    gpu = max(run.gpus, key=_slowed, default=None)
    if gpu is None or _slowed(gpu) < SLOWED:
        return None
    if gpu.too_hot >= gpu.lacks_power:
        why = "It was too hot" + (f" ({gpu.temperature} °C)." if gpu.temperature else ".")
        steps = "Check its fans and the air flow, or tell the administrator of the machine."
    else:
        why = "It did not get enough power."
        steps = (
            "If this is a laptop, connect its charger. Otherwise check the power supply, and the limit that "
            "`nvidia-smi -q -d POWER` shows."
        )
    clock = f" Its clock speed fell to {gpu.clock:.0%} of the maximum." if gpu.clock else ""
    return Measured(f"GPU {gpu.number} was slowed down for {_slowed(gpu):.0%} of {_this_run(run)}", why + clock, steps)


def _shared(run: Run) -> Measured | None:
    gpu = max(run.gpus, key=lambda gpu: gpu.others_load, default=None)
    if gpu is None or gpu.others_load < OTHERS_LOAD:
        return None
    return Measured(f"Other processes used GPU {gpu.number} for {gpu.others_load:.0%} of {_this_run(run)}")


def _steady_growth(sizes: Sequence[int]) -> int:
    """How much it grew, if it rose in nearly every step and was still rising at the end."""
    if len(sizes) < 4:
        return 0
    last = len(sizes) - 1
    steps = min(last, 6)  # a long run is cut into this many equal parts
    points = [sizes[round(step * last / steps)] for step in range(steps + 1)]
    rises = [after - before for before, after in zip(points, points[1:])]
    total = sizes[-1] - sizes[0]
    is_steady = all(rise * len(rises) * 4 >= total for rise in rises)
    return total if is_steady and total >= max(GROWTH, sizes[0] // 10) else 0


def _memory_grows(run: Run) -> Measured | None:
    rounds = run.rounds[1:]  # the first epoch fills caches and buffers
    for name, sizes in (("GPU memory", [one.gpu for one in rounds]), ("RAM", [one.host for one in rounds])):
        if growth := _steady_growth(sizes):
            epochs = rounds[-1].epoch - rounds[0].epoch
            detail = (
                f"In {epochs:,} epochs it went from {size(sizes[0])} to {size(sizes[-1])}, and it is still growing."
            )
            return Measured(f"{name} grows by about {size(growth / epochs)} in each epoch", detail)
    return None


_CAUSES: Sequence[tuple[Rule, Callable[[Run], Measured | None]]] = (
    (
        Rule(
            "input-wait",
            "The run waited for its input",
            "A generator, a `PyDataset` or a pipeline made batches more slowly than the model used them.",
            "Make several batches at once, or do the slow work once, before training.",
            link="none",
        ),
        _input_wait,
    ),
    (
        Rule(
            "gpu-starved",
            "The pipeline left the GPU idle",
            "A `tf.data` pipeline, which runs on the CPU, made batches more slowly than the GPU used them.",
            _FASTER["pipeline"],
            link="none",
        ),
        _gpu_starved,
    ),
    (
        Rule(
            "retracing",
            "A function was compiled again and again",
            "TensorFlow traces or compiles again for each new shape, each new Python value and each new `tf.function`.",
            "Make the function once, pass tensors, and pad the batches to a few fixed shapes.",
            link="none",
        ),
        _retracing,
    ),
    (
        Rule(
            "eager-mode",
            "Eager mode was left on",
            "Eager mode is for debugging. Python then runs one operation after another, and nothing is compiled.",
            "Remove `run_eagerly=True` from `compile`, and any `tf.config.run_functions_eagerly(True)`.",
            link="none",
        ),
        _eager,
    ),
    (
        Rule(
            "rnn-without-cudnn",
            "A recurrent layer cannot use cuDNN",
            "With these settings it runs as a loop of small operations, which on a GPU is often several times slower.",
            "Keep the default `activation`, `recurrent_activation`, `recurrent_dropout`, `use_bias` and `reset_after`.",
            link="none",
        ),
        _without_cudnn,
    ),
    (
        Rule(
            "gpu-throttled",
            "The driver slowed the GPU down",
            "The card was too hot, or did not get enough power.",
            "Check its cooling and its power supply. `nvidia-smi -q -d PERFORMANCE` gives the reason.",
            link="none",
        ),
        _throttled,
    ),
    (
        Rule(
            "gpu-shared",
            "Other processes computed on the same GPU",
            "Processes take turns on a GPU, so each of them runs more slowly.",
            "Wait until they finish, or choose another GPU with `CUDA_VISIBLE_DEVICES`. `%tfcheck` shows which "
            "processes they are.",
            link="none",
        ),
        _shared,
    ),
    (
        Rule(
            "memory-grows",
            "Memory grows in each epoch",
            "Something keeps data from every epoch, so a long run will run out of memory.",
            "Look for a callback, a generator or a loop that adds arrays or tensors to a list, or that makes a new "
            "model or dataset in each epoch. Keep only the numbers that you need.",
            link="none",
        ),
        _memory_grows,
    ),
)
RULES = tuple(rule for rule, _ in _CAUSES)
MEASURES: Mapping[str, Callable[[Run], Measured | None]] = {rule.id: measure for rule, measure in _CAUSES}
