"""Looks at a running cell up to ten times a second, and sums up what it saw as a Run."""

from __future__ import annotations

import time
import weakref
from types import CodeType
from typing import Callable, Hashable, Sequence

from ..frameworks.runs import frames, keras
from ..frameworks.runs.backends import BACKENDS, WITHOUT_KERAS
from ..frameworks.runs.base import Backend, Call, Role, Step
from ..model.machine import Gpu
from ..model.runs import Place, Retracing, Run, Share, SlowLayer, Wait
from ..probes import host
from . import loops, places, stacks
from .compiles import Compiles, has_new_shapes
from .devices import Devices
from .inputs import Inputs
from .ledger import Ledger, Rounds

# A look lands where a thread lets go of the GIL, as it does to fetch a batch that is ready. So a wait counts only if a
# second look, this much later, finds it going on. The longer pause tells a compilation or a slow step from a quick one.
WAIT_PAUSE, STEP_PAUSE = 0.003, 0.015
LONGEST_LOOK = 1.0  # seconds that one look can stand for, when the GIL or a suspended machine has kept this thread out
MOST_FAILED_LOOKS = 20
CALM_PAUSE = 0.35
ALERT_FOR = 1.0
LONG_RUN = 60.0
MEMORY_EVERY = 0.5
IDLE_GPU = 15  # per cent. A small model with enough input also leaves its GPU idle much of the time
FEWEST_WAITS = 0.05  # of the time
FEWEST_STALLS = 5  # one long wait is a buffer that fills, and one long step a compilation

_INPUT = (Role.INPUT, Role.FETCH)
_FEEDING = (*_INPUT, Role.PYTHON_OP)
_DECIDING = (Role.CALLBACK, Role.TRACE, *_INPUT)  # the outermost of these says what the thread is doing
_MODELS_WORK = (Role.LOOP, Role.STEP, Role.LEARN)
_WORK = (*_MODELS_WORK, Role.EXECUTE, Role.OP, *_INPUT)
# Headings in the ledger. A function's code is the heading for the time that it took to compile.
_WAITING, _FEEDING_ALONE, _IDLE_IN_STEP, _EAGER, _SLOW_LAYERS = range(5)
_SUSPECT = {_WAITING, _FEEDING_ALONE, _IDLE_IN_STEP}


class Recorder:
    """One cell's run. It is used by one thread, which is not the cell's, and keeps none of the cell's objects."""

    def __init__(self, thread: int, cell: int, cell_of: places.CellOf) -> None:
        self._thread, self._cell, self._cell_of = thread, cell, cell_of
        self.worked = 0.0  # seconds in the framework
        self.devices = Devices()
        self._backend: Backend = WITHOUT_KERAS
        self._ledger, self._rounds, self._compiles, self._inputs = Ledger(), Rounds(), Compiles(), Inputs(cell_of)
        self._looked_at: float | None = None
        self._memory_at = self._suspected_at = 0.0
        self._between = 0.0  # seconds in other code since the last computation
        self._trains = self._has_loop = self._has_workers = self._hides_waits = False
        self._model: Callable[[], object] = lambda: None
        self._is_model_slow = self._own_loop_fills_cache = False
        self._slow_layers: tuple[SlowLayer, ...] = ()
        self._first_epoch: int | None = None
        self._awaits_epoch = False  # a new call of a loop has been seen, but none of its epochs
        self._batch: int | None = None
        self._eager_switch = ""
        self._stalls = self._failed_looks = 0
        self._headings: list[Hashable] = []  # of the look in hand
        self._question: tuple[Role, float, Callable[[], None]] | None = None  # what a second look has to settle

    def look(self) -> None:
        """It reads objects that another thread is changing, so one look may fail. Many in a row are a fault."""
        try:
            self._look()
            self._failed_looks = 0
        except Exception:
            self._failed_looks += 1
            if self._failed_looks >= MOST_FAILED_LOOKS:
                raise

    def _look(self) -> None:
        now = time.monotonic()
        if self._looked_at and now - self._looked_at < CALM_PAUSE and not self._is_alert(now):
            return
        seconds, self._looked_at = min(now - (self._looked_at or now), LONGEST_LOOK), now
        self._headings, self._question = [], None
        if not self._read(stacks.of(self._thread), seconds):
            return
        if self._question:  # no frame is held during the pause, since it would keep its tensors
            role, pause, if_it_lasts = self._question
            time.sleep(pause)
            if any(call.role is role and frames.was_seen(call.frame) for call in stacks.of(self._thread)):
                if_it_lasts()
        self._ledger.add(seconds, self._headings)
        if _SUSPECT.intersection(self._headings) or any(type(one) is CodeType for one in self._headings):
            self._suspected_at = now
        if now - self._memory_at >= MEMORY_EVERY:
            self._memory_at = now
            resident, gpus = host.resident(), self._backend.gpus()
            self.devices.note_memory(resident, gpus)
            self._rounds.note_memory(host.unshared(), sum(memory.current for memory in gpus.values()))

    def _is_alert(self, now: float) -> bool:
        """A short or a held-back run needs every look that it can get. A healthy or a long one does with fewer."""
        return self.worked < ALERT_FOR or (now - self._suspected_at < ALERT_FOR and self.worked < LONG_RUN)

    def _read(self, calls: Sequence[Call], seconds: float) -> bool:
        """Whether the thread is in a run. Other code counts as a part of it only if more computing follows."""
        roles = {call.role for call in calls}
        generator = loops.feeding_generator(calls) if roles.isdisjoint((*_MODELS_WORK, *_FEEDING)) else None
        if Role.AWAY in roles or not (generator or roles.intersection(_WORK)):
            self._between += seconds if self.worked else 0.0
            return False
        if self._between:
            self._ledger.add(self._between)
        self.worked, self._between = self.worked + seconds, 0.0
        loop, deciding = self._read_loop(calls), stacks.first(calls, _DECIDING)
        if not (loop or self._trains):
            users = (call.frame for call in calls if call.role is Role.USER)
            self._trains = Role.LEARN in roles or any(map(loops.is_in_training_loop, users))
        if generator:
            self._inputs.note_function(generator)
            self._headings.append(_WAITING)
        elif deciding is None or deciding.role is Role.TRACE:
            self._read_computation(calls, loop)
        elif deciding.role in _INPUT:
            self._read_wait(calls, loop)
        elif loop:
            self._read_feeders(loop)
        return True

    def _read_loop(self, calls: Sequence[Call]) -> keras.Loop | None:
        call = stacks.first(calls, [Role.LOOP])
        loop = keras.read_loop(call.frame) if call else None
        if call and loop:
            self._note_loop(loop, is_new_call=frames.is_first_sight(call.frame))
            frames.drop_copies(call.frame, call.position)
        if self._trains and self._first_epoch is None:
            users = stacks.first(calls, [Role.USER])
            epoch = users.frame.f_globals.get("epoch") if users else None  # the usual name in a loop of the user's own
            if type(epoch) is int:
                self._rounds.note_epoch(epoch)
        return loop

    def _note_loop(self, loop: keras.Loop, is_new_call: bool) -> None:
        self._has_loop, self._trains = True, self._trains or loop.trains
        self._backend, self._batch = BACKENDS.get(loop.backend, Backend()), loop.batch or self._batch
        self._inputs.note_data(loop.data, is_new_call)
        if self._model() is not loop.model:
            self._meet(loop.model)
        if self._is_model_slow:
            self._headings.append(_SLOW_LAYERS)
        self._awaits_epoch = self._awaits_epoch or is_new_call
        if loop.epoch is None:
            return
        is_first, self._awaits_epoch = self._awaits_epoch, False
        if is_first:
            self._first_epoch = loop.epoch
        if is_first or not self._fills_cache(loop):  # a cache that is filling is no leak
            self._rounds.note_epoch(loop.epoch, is_first)

    def _meet(self, model: object) -> None:
        self._rounds = Rounds()  # each new model may take more memory, and that is no leak
        self._model = weakref.ref(model)
        slow_layers = keras.slow_layers(model) if self._backend.has_cudnn_layers else ()
        self._is_model_slow, self._slow_layers = bool(slow_layers), slow_layers or self._slow_layers

    def _fills_cache(self, loop: keras.Loop | None) -> bool:
        """Whether it may. With a set number of steps, any number of epochs can pass before the data has ended."""
        if loop is None:
            return self._own_loop_fills_cache
        return self._inputs.is_cached and (loop.has_set_steps or loop.epoch in (None, self._first_epoch))

    def _read_wait(self, calls: Sequence[Call], loop: keras.Loop | None) -> None:
        fetch = stacks.first(calls, [Role.FETCH])
        if fetch and loop is None and (found := self._backend.iterator(fetch.frame)):
            self._own_loop_fills_cache = self._inputs.fills_cache(*found)
        if self._fills_cache(loop):
            return
        if frame := stacks.users_below(calls, _FEEDING):
            self._inputs.note_function(frame)
        if frame or self._read_feeders(loop):
            self._headings.append(_WAITING)
        elif fetch and self._inputs.given.kind != "arrays":
            self._ask_if_it_stalls(fetch, WAIT_PAUSE, _WAITING)

    def _read_feeders(self, loop: keras.Loop | None) -> bool:
        """Whether the user's code is making a batch on another thread. Alone and never resting, it sets the pace."""
        if self._inputs.given.kind == "arrays" or self._fills_cache(loop):
            return False
        others = stacks.of_others(self._thread)
        feeders = [frame for calls in others if (frame := stacks.users_below(calls, _FEEDING))]
        if feeders:
            self._inputs.note_function(feeders[0])
            self._has_workers = self._has_workers or len(feeders) > 1
            if not self._has_workers or any(stacks.first(calls, [Role.FETCH]) for calls in others):
                self._headings.append(_FEEDING_ALONE)
        return bool(feeders)

    def _ask_if_it_stalls(self, call: Call, pause: float, heading: int) -> None:
        def note() -> None:
            self._stalls += is_new
            self._inputs.note_given()
            self._headings.append(heading)

        if is_new := frames.is_first_sight(call.frame):
            self._question = call.role, pause, note
        else:
            note()

    def _read_computation(self, calls: Sequence[Call], loop: keras.Loop | None) -> None:
        step = self._backend.step(calls)
        if self._backend.has_scopes:
            self.devices.note_scope(step.device if step else None, places.device_scope(calls, self._cell_of))
        switch = self._backend.eager_switch() if loop or step else ""
        if not switch and loop and loop.is_eager and not self._backend.is_always_eager:
            switch = "run_eagerly=True"
        if switch:
            self._eager_switch = switch
            self._headings.append(_EAGER)
        is_fed = (loop is not None or self._trains) and self._read_feeders(loop)
        if step is None or step.code is None:
            return
        self._trains = self._trains or loops.learns(step.code)
        if step.shapes and step.shapes[0] and not (loop and loop.batch):
            self._batch = step.shapes[0][0]
        if not switch and not self._read_compilation(calls, step, loop) and step.fetches:
            self._hides_waits = True
            if not (is_fed or self._fills_cache(loop)):
                self._read_hidden_wait(calls)

    def _read_compilation(self, calls: Sequence[Call], step: Step, loop: keras.Loop | None) -> bool:
        """Whether this call compiles, or may."""
        call, code = stacks.first(calls, (Role.STEP, Role.TRACE)), step.code
        if call is None or code is None:
            return False
        if frames.was_seen(call.frame):
            self._headings.append(code)
            return True
        is_models = loop is not None and keras.is_models_step(code)
        if not (is_models or places.is_users(code)):
            return step.has_traced
        if not (has_new_shapes(step) or step.has_traced):
            if stacks.first(calls, [Role.EXECUTE]):
                self._compiles.note_run(code)
            return False
        owner, has_traced = weakref.ref(loop.model if loop and is_models else step.function), step.has_traced

        def note() -> None:
            self._compiles.add(code, owner, has_traced)
            self._headings.append(code)

        frames.is_first_sight(call.frame)
        if has_traced:
            note()
        else:
            self._question = call.role, STEP_PAUSE, note
        return True

    def _read_hidden_wait(self, calls: Sequence[Call]) -> None:
        """The step fetches its own batch. If it is slow while the GPU is idle, it is waiting for that."""
        execution, load = stacks.first(calls, [Role.EXECUTE]), self.devices.latest_load
        if execution and self._inputs.is_mapped and load is not None and load < IDLE_GPU:
            self._ask_if_it_stalls(execution, STEP_PAUSE, _IDLE_IN_STEP)

    def _wait(self, is_on_gpu: bool) -> Wait | None:
        source, share = self._inputs.slowest(), self._ledger.share
        if source is None or not (self._has_loop or self._trains):
            return None
        if source.kind == "pipeline" and self._stalls < FEWEST_STALLS:
            return None
        # Where waits can be seen and there are none, a busy source is only keeping ahead. One that holds the GIL makes
        # the step wait at every turn, so that only a part of its cost is seen.
        seen = share(_WAITING)
        at_work = share(_FEEDING_ALONE) if self._hides_waits or seen.late >= FEWEST_WAITS else Share()
        return Wait(source, seen, at_work, share(_IDLE_IN_STEP) if is_on_gpu else Share())

    def _retracing(self) -> Retracing | None:
        counts = self._compiles.counts
        if not counts:
            return None
        code = max(counts, key=self._ledger.total)
        count, place = counts[code], places.place(code, code.co_firstlineno, self._cell_of)
        share, for_shapes = self._ledger.share(code), count.for_shapes * 2 > count.times
        is_models = keras.is_models_step(code)
        return Retracing(code.co_name, place, count.times, count.copies, share, is_models, for_shapes, count.is_reused)

    def has_moved(self, last: Run | None) -> bool:
        """Whether it trains, and may do so elsewhere than the last run did."""
        devices = self.devices
        if not self._trains or last is None:
            return self._trains
        here = self._backend.name, len(devices.used), devices.offered
        return (
            bool(devices.chosen or last.scope)
            or here != (last.framework, len(last.gpus), last.gpus_offered)
            or not last.trains
        )

    def run(self, visible: Sequence[Gpu], is_long: bool) -> Run:
        """All that has been seen so far. `visible` are CUDA's devices."""
        self.devices.note_memory(host.resident(), self._backend.gpus())
        devices, gpus = self.devices, self.devices.gpus(visible)
        has_slow_layers = gpus and self._ledger.share(_SLOW_LAYERS).whole >= 0.5
        return Run(
            self._backend.name,
            self._cell,
            self._ledger.seconds,
            is_long,
            self._trains,
            gpus,
            devices.offered,
            (devices.scope or Place(self._cell)) if devices.chosen else None,
            devices.cores,
            host.cores(),
            devices.peak,
            self._wait(bool(gpus)),
            self._retracing(),
            self._ledger.share(_EAGER).whole,
            self._eager_switch,
            self._slow_layers if has_slow_layers else (),
            self._rounds.all(),
            self._batch,
            "" if gpus or devices.chosen else self._backend.other_device(),
        )
