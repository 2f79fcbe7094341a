"""A box for each GPU and one for the kernel itself. Live ones show load and memory over time, with the cells marked."""

from __future__ import annotations

from itertools import groupby
from typing import AbstractSet, Callable, Optional, Sequence

from ..model.machine import Gpu
from ..model.runs import Moment
from . import summary
from .html import escape

Own = Optional[AbstractSet[int]]  # the numbers of the GPUs that this kernel gets, if that is known

HOLDERS = 4  # named for each GPU
_NARROWEST = 0.04  # of a chart, in which a cell's number fits
_KEYS = {
    "memory": '<span class="tfnb-key tfnb-area" aria-hidden="true">■</span>',
    "load": '<span class="tfnb-key" aria-hidden="true">━</span>',
}


def _spans(cells: Sequence[int | None], start: int) -> list[tuple[int, int, int]]:
    """Each cell's number, and where its moments start and end."""
    spans = []
    for cell, group in groupby(cells):
        end = start + len(list(group))
        if cell:
            spans.append((cell, start, end))
        start = end
    return spans


def _chart(points: Sequence[tuple[int | None, float | None, float | None]], length: int) -> str:
    """From each moment's cell, memory and load in per cent. Memory is an area and load a line, newest at the right."""
    start = length - len(points) + 1
    memory = " ".join(f"{x},{100 - one[1]:.0f}" for x, one in enumerate(points, start) if one[1] is not None)
    load = " ".join(f"{x},{100 - one[2]:.0f}" for x, one in enumerate(points, start) if one[2] is not None)
    spans = _spans([cell for cell, _, _ in points], start - 1)
    edges = "".join(f"M{left} 0v100M{right} 0v100" for _, left, right in spans)
    marks = "".join(
        f'<span style="left:{left / length:.1%};width:{(right - left) / length:.1%}">[{cell}]</span>'
        for cell, left, right in spans
        if right - left >= _NARROWEST * length
    )
    label = "Recent memory (area) and load (line)"
    return (
        f'<svg viewBox="0 0 {length} 100" preserveAspectRatio="none" role="img" aria-label="{label}">'
        f'<title>{label}</title><polygon points="{start},100 {memory} {length},100"/><path d="{edges}"/>'
        f'<polyline points="{load}"/></svg><div class="tfnb-cells">{marks}</div>'
    )


def _pair(*sides: str, dim: bool = False) -> str:
    classes = "tfnb-pair tfnb-dim" if dim else "tfnb-pair"
    return f'<div class="{classes}"><span>{sides[0]}</span><span>{sides[1]}</span></div>'


def _box(label: str, body: str, is_marked: bool = False) -> str:
    classes = "tfnb-gpu tfnb-own" if is_marked else "tfnb-gpu"
    return f'<div class="{classes}" role="group" aria-label="{label}">{body}</div>'


def _holders(gpu: Gpu) -> str:
    holders, rows = sorted(gpu.holders, key=lambda holder: (not holder.own, -(holder.memory or 0))), ""
    for holder in holders[:HOLDERS]:
        who = "This kernel" if holder.own else f"{holder.name or 'Another process'} (PID {holder.pid})"
        rows += _pair(escape(who), f"{summary.gibibytes(holder.memory)} GiB" if holder.memory else "", dim=True)
    return rows + (_pair(f"and {len(holders) - HOLDERS} more", "", dim=True) if holders[HOLDERS:] else "")


def _gpu(gpu: Gpu, is_marked: bool, chart: str = "") -> str:
    """Only a live box, which has a chart, names other processes."""
    figures = summary.figures(gpu)
    heat = " · ".join(figures[name] for name in ("temperature", "power") if name in figures)
    heading = _pair(f"<b>{gpu.index} · {escape(gpu.name)}</b>", f'<span class="tfnb-dim">{heat}</span>')
    if chart:
        figures.update({name: key + figures[name] for name, key in _KEYS.items() if name in figures})
    body = heading + chart + _pair(figures.get("memory", ""), figures.get("load", ""))
    if chart:
        body += _holders(gpu)
    if is_marked:
        return _box(f"GPU {gpu.index}, given to this kernel", f"{body}<b>Given to this kernel</b>", is_marked)
    return _box(f"GPU {gpu.index}", body)


def _gpu_chart(index: int, history: Sequence[Moment], length: int) -> str:
    points = [
        (moment.cell, 100 * (gpu.memory_used or 0) / gpu.memory_total if gpu.memory_total else None, gpu.load)
        for moment in history
        for gpu in moment.gpus
        if gpu.index == index
    ]
    return _chart(points, length)


def _kernel(history: Sequence[Moment], length: int) -> str:
    points = [(one.cell, 100 * one.footprint.used / one.footprint.limit, 100 * one.cpu_load) for one in history]
    _, _, load, (used, limit, _, _) = history[-1]
    memory = f"{_KEYS['memory']}{summary.gibibytes(used)} of {summary.gibibytes(limit)} GiB"
    body = _pair("<b>CPU and RAM</b>", "") + _chart(points, length) + _pair(memory, f"{_KEYS['load']}{load:.0%} load")
    return _box("CPU and RAM", body)


def _row(boxes: Sequence[str]) -> str:
    return f'<div class="tfnb-gpus">{"".join(boxes)}</div>' if boxes else ""


def _marked(latest: Sequence[Gpu], own: Own) -> list[int]:
    """Where the kernel gets them all, there is nothing to mark."""
    numbers = [gpu.index for gpu in latest if own and gpu.index in own]
    return numbers if len(numbers) < len(latest) else []


def share(latest: Sequence[Gpu], own: Own) -> str:
    """Which of several GPUs this kernel gets."""
    if own is None or len(latest) < 2:
        return ""
    if not own:
        return f"This kernel gets none of the {len(latest)} GPUs"
    if marked := _marked(latest, own):
        return f"This kernel gets {len(marked)} of the {len(latest)} GPUs: GPU {', '.join(map(str, marked))}"
    return f"This kernel gets all {len(latest)} GPUs"


def _boxes(latest: Sequence[Gpu], own: Own, chart: Callable[[Gpu], str], last: Sequence[str] = ()) -> str:
    """The kernel's own come first."""
    marked, words = _marked(latest, own), share(latest, own)
    ordered = sorted(latest, key=lambda gpu: gpu.index not in marked)
    boxes = [_gpu(gpu, gpu.index in marked, chart(gpu)) for gpu in ordered]
    return (f"<div>{words}.</div>" if words else "") + _row([*boxes, *last])


def gpus(latest: Sequence[Gpu], own: Own) -> str:
    return _boxes(latest, own, lambda _: "")


def live(latest: Sequence[Gpu], own: Own, history: Sequence[Moment], length: int) -> str:
    kernel = [_kernel(history, length)] if history else []
    return _boxes(latest, own, lambda gpu: _gpu_chart(gpu.index, history, length), kernel)
