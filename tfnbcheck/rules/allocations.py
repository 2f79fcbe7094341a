"""Running out of GPU memory, in numbers: what was asked for, what was free, who held the rest, and what would fit."""

from __future__ import annotations

import math
import re

from ..model.runs import Allocation, Holding, Shortage, size

_SIZE = r"(\d{1,20}(?:\.\d{1,20})?) ?([KMGT]iB|B|bytes)?"
_UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
_REQUEST = "ran out of memory trying to allocate"
_REFUSAL = "OOM when allocating|Out of memory while|Dst tensor is not|failed to allocate"
_TENSOR = r"tensor (?:with|of) shape ?\[([\d, ]{0,200})\] and type (\w{1,20})"
_OP = r"(?:requested by op |\[Op:)([\w/.-]{1,200})"
_DUMP_LINE = r"\d+ Chunks of size .*|Sum Total of .*|(?:Limit|InUse|MaxInUse|NumAllocs|MaxAllocSize): .*"
# TensorFlow prints C++'s names for its types.
_WIDTHS = {"float": 4, "double": 8, "half": 2, "bool": 1}
_DTYPES = {"float": "float32", "double": "float64", "half": "float16"}
_DUMP_LINES = 16  # the last of them, which are the largest chunks and the totals
_LONGEST_LINE = 500
_NAMED = 4
_OTHERS_SHARE = 256 << 20  # bytes. Less of other processes is not worth a sentence


def _size_after(words: str, text: str) -> int | None:
    found = re.findall(rf"(?:{words}) {{0,40}}{_SIZE}", text)
    return int(float(found[-1][0]) * _UNITS.get(found[-1][1], 1)) if found else None


def _width(dtype: str) -> int | None:
    bits = re.search(r"\d+$", dtype)
    return _WIDTHS.get(dtype) or (int(bits[0]) // 8 if bits else None)


def _lines_with(pattern: str, text: str) -> list[str]:
    return [line.strip()[:_LONGEST_LINE] for line in text.splitlines() if re.search(pattern, line)]


def read(error: str, log: str = "") -> Allocation:
    """From an error's text, and the native log up to it. The log counts only if its last request is that one."""
    tensors = re.findall(_TENSOR, error)
    dimensions, dtype = tensors[-1] if tensors else ("", "")
    shape = tuple(map(int, re.findall(r"\d+", dimensions)))
    asked = _size_after("Out of memory while trying to allocate", error)
    is_whole_step = asked is not None and not shape
    if shape and (width := _width(dtype)):
        asked = math.prod(shape) * width
    dump = log[log.rfind(_REQUEST) :] if _REQUEST in log else ""
    logged = _size_after(_REQUEST, dump)
    if asked and not (logged and abs(asked - logged) * 20 <= asked):
        dump = ""
    op = re.search(_OP, dump[:300]) or re.search(_OP, error)
    lines = (found[0].strip() for found in re.finditer(_DUMP_LINE, dump))
    return Allocation(
        min(asked or logged or 0, 1 << 80) or None,
        shape,
        _DTYPES.get(dtype, dtype),
        "" if op is None or op[1].startswith("__inference") else op[1],
        is_whole_step,
        _size_after("Limit:|memory_limit_:", dump),
        _size_after(r"\bInUse:|Sum Total of in-use chunks:", dump),
        tuple(lines)[-_DUMP_LINES:],
        (*_lines_with(_REQUEST, log if dump else "")[-1:], *_lines_with(_REFUSAL, error)[-1:]),
    )


def _free(allocation: Allocation) -> int | None:
    if allocation.limit is None or allocation.in_use is None:
        return None
    return max(allocation.limit - allocation.in_use, 0)


def title(allocation: Allocation) -> str:
    """Empty if the size is not known."""
    if allocation.asked is None:
        return ""
    needed, free = f"The GPU ran out of memory: {size(allocation.asked)} was needed", _free(allocation)
    return needed if free is None else f"{needed}, and {size(free)} was free"


def request(allocation: Allocation) -> str:
    """What was asked for, and how full the allocator was."""
    sentences = []
    if allocation.shape:
        who = f"`{allocation.op}` asked for" if allocation.op else "There was no room for"
        sentences.append(f"{who} a {allocation.dtype} tensor of shape {list(allocation.shape)}.")
    elif allocation.is_whole_step:
        sentences.append("A function that XLA compiled asked for all its memory in one piece.")
    elif allocation.op:
        sentences.append(f"`{allocation.op}` asked for more memory than it could get.")
    if allocation.limit is not None and allocation.in_use is not None:
        sentences.append(f"This process may use {size(allocation.limit)}, and {size(allocation.in_use)} was in use.")
        if (allocation.asked or math.inf) < allocation.limit - allocation.in_use:
            sentences.append("The free memory was in pieces that were too small, or another process had taken it.")
    return " ".join(sentences)


def _worth_naming(shortage: Shortage) -> list[Holding]:
    least = (shortage.allocation.limit or shortage.allocation.asked or 0) // 100
    return [holding for holding in shortage.holdings[:_NAMED] if holding.size >= max(least, 1 << 20)]


def _label(holding: Holding) -> str:
    if holding.name == "Out":
        return "results that cells have shown (`Out`)"
    return f"the model `{holding.name}`" if holding.is_model else f"`{holding.name}`"


def holders(shortage: Shortage) -> str:
    parts = [f"{_label(holding)} {size(holding.size)}" for holding in _worth_naming(shortage)]
    in_use, named = shortage.allocation.in_use, sum(holding.size for holding in shortage.holdings)
    if in_use and shortage.lasting is not None:
        rests = {
            "other objects and padding": min(shortage.lasting, in_use) - named,
            "the computation that failed": in_use - shortage.lasting,
        }
        parts += [
            f"{words} {size(rest)}" for words, rest in rests.items() if rest * 20 > (shortage.allocation.limit or 0)
        ]
    sentences = [f"It was held by: {', '.join(parts)}."] if parts else []
    if shortage.others_memory >= _OTHERS_SHARE:
        sentences.append(
            f"Other processes hold {size(shortage.others_memory)} of the card's memory. `%tfcheck` shows which."
        )
    return " ".join(sentences)


def _margin(shortage: Shortage) -> float:
    """Op by op, the step had not yet asked for all that it needs. Its gradients take about as much again."""
    if shortage.allocation.is_whole_step:
        return 0.9
    return 0.3 if shortage.trains else 0.45


def batch_that_fits(shortage: Shortage) -> int | None:
    """A power of two, or 0 if none would. None if the request is not known to grow with the batch."""
    allocation, batch = shortage.allocation, shortage.batch
    if not (batch and allocation.asked and allocation.limit and allocation.in_use is not None):
        return None
    lasting = min(allocation.in_use, allocation.in_use if shortage.lasting is None else shortage.lasting)
    rows = allocation.shape[0] if allocation.shape else None
    # A tensor that is larger than all the weights together cannot be the gradient of one.
    grows = rows == batch or (rows is not None and rows % batch == 0 and allocation.asked > lasting)
    if not (grows or allocation.is_whole_step):
        return None
    needed = allocation.in_use - lasting + allocation.asked
    most = min(batch * _margin(shortage) * (allocation.limit - lasting) / needed, batch / 2)
    return 1 << int(math.log2(most)) if most >= 1 else 0


def steps(shortage: Shortage) -> str:
    """Empty if the numbers suggest nothing."""
    allocation, fits, sentences = shortage.allocation, batch_that_fits(shortage), []
    if fits:
        sentences.append(f"Lower the batch size from {shortage.batch:,} to about {fits:,}.")
    elif fits == 0:
        sentences.append("Even a batch size of 1 may not fit. Use smaller inputs, a smaller model or mixed precision.")
    elif shortage.trains:
        sentences.append("Use a smaller model, smaller inputs or batches, or mixed precision.")
    elif len(allocation.shape) > 1 and allocation.asked and (free := _free(allocation)) is not None:
        rows = allocation.shape[0] * free // allocation.asked
        if 0 < rows < allocation.shape[0]:
            fit = f"At most {rows:,} of the tensor's {allocation.shape[0]:,} rows fit"
            sentences.append(f"{fit}, so make it smaller, or work on it in batches.")
    large = [one for one in _worth_naming(shortage) if one.size * 10 >= (allocation.limit or allocation.asked or 0)]
    if names := ", ".join(one.name for one in large if one.name != "Out"):
        sentences.append(f"If you no longer need them, `del {names}` frees their memory.")
    if any(one.name == "Out" for one in large):
        sentences.append("`%reset -f out` frees the results that cells have shown.")
    if allocation.asked and shortage.others_memory * 2 >= allocation.asked:
        sentences.append(
            "Stop other notebooks and programs that use the GPU. Then restart the kernel, so that it can use their "
            "memory."
        )
    return " ".join(sentences)
