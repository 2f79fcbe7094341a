"""The targets of the GPU code in a library, from the headers of its fat binaries. `cuobjdump` is the reference.

A library has up to thousands of them, in hundreds of megabytes. Reading stops as soon as every card is served, which
is nearly always at the first. So a card is ruled out only after all have been read.
"""

from __future__ import annotations

import re
import struct
import time
from functools import lru_cache
from typing import BinaryIO, Callable, Iterator

from ..model.code import Capability, Code, Target
from . import cache, elf

_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # with the format's version and the header's size
_HEADER = struct.Struct("<8sQ")  # the magic, and the size of the images that follow
_IMAGE = struct.Struct("<H2xIQ12xI8xQ")  # its kind, the sizes of its header and its code, its target, its flags
_PTX, _CUBIN = 1, 2
_ONE_CAPABILITY, _ONE_FAMILY = 1 << 20, 1 << 21
_START_OF_IMAGE = 400  # bytes. They hold its header and the first lines of its PTX
_PTX_FOR_ONE_CAPABILITY = re.compile(rb"\.target sm_\d+a\b")
_BLOCK = 1 << 16


def compiled(path: str, cards: tuple[Capability, ...]) -> Code:
    """The code that a CUDA compiler has put in. What is given holds for these cards, and may say less of others."""
    return _read(path, ".nv_fatbin", cards, Code.is_built_for, cache.stamp([path]))


def embedded(path: str, cards: tuple[Capability, ...]) -> Code:
    """The code that lies among the library's constants. Finding it takes a search through tens of megabytes."""
    return _read(path, ".rodata", cards, Code.runs_on, cache.stamp([path]))


@lru_cache(maxsize=64)
def _read(
    path: str, section: str, cards: tuple[Capability, ...], serves: Callable[[Code, Capability], bool], _stamp: str
) -> Code:
    question, asked_at = ("GPU code", path, section, cards), time.time()
    if kept := cache.recall(question):
        return Code(frozenset(Target((major, minor), *rest) for (major, minor), *rest in kept.answer))
    code = Code()
    try:
        with open(path, "rb", buffering=0) as file:
            for targets in binaries(file, *elf.section(file, section)):
                code = Code(code.targets | targets)
                if code.targets and all(serves(code, card) for card in cards):
                    break
    except (OSError, ValueError, OverflowError):
        return Code()  # a part of the targets would rule out cards that the rest may serve
    cache.keep(question, list(code.targets), [path], asked_at)
    return code


def binaries(file: BinaryIO, start: int, end: int) -> Iterator[frozenset[Target]]:
    """The targets of each fat binary between two offsets. Raises ValueError for one that is damaged."""
    while (found := _find(file, start, end)) is not None:
        first, size = found
        start = first + size
        if start > end:
            raise ValueError("a fat binary is cut short")
        yield frozenset(_targets(file, first, start))


def _find(file: BinaryIO, start: int, end: int) -> tuple[int, int] | None:
    """Where the images of the next fat binary start, and their size."""
    wanted = _HEADER.size  # most follow one another directly
    while end - start >= _HEADER.size:
        file.seek(start)
        block = file.read(min(wanted, end - start))
        if len(block) < _HEADER.size:
            raise ValueError("the file is cut short")
        at = block.find(_MAGIC, 0, len(block) - _HEADER.size + len(_MAGIC))
        if at >= 0:
            return start + at + _HEADER.size, _HEADER.unpack_from(block, at)[1]
        start, wanted = start + len(block) - _HEADER.size + 1, _BLOCK
    return None


def _targets(file: BinaryIO, start: int, end: int) -> Iterator[Target]:
    while start < end:
        file.seek(start)
        data = file.read(min(_START_OF_IMAGE, end - start))
        if len(data) < _IMAGE.size:
            raise ValueError("an image is cut short")
        kind, header, size, number, flags = _IMAGE.unpack_from(data)
        start += header + size
        if header < _IMAGE.size or start > end:
            raise ValueError("an image has an impossible size")
        if kind not in (_PTX, _CUBIN):
            continue
        # LLVM's tools do not set the flag. PTX is compressed, but its first lines have nothing to refer back to.
        if flags & _ONE_CAPABILITY or (kind == _PTX and _PTX_FOR_ONE_CAPABILITY.search(data[header : header + size])):
            yield Target(divmod(number, 10), kind == _PTX, "a")
        else:
            yield Target(divmod(number, 10), kind == _PTX, "f" if flags & _ONE_FAMILY else "")
