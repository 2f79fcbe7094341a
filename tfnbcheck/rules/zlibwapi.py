"""cuDNN 8 for Windows loads `zlibwapi.dll`, which it does not include."""

from __future__ import annotations

from typing import Iterator

from ..model.facts import Facts, Library
from ..model.fixes import Fix
from ..model.messages import Lifetime
from ..model.versions import numbers
from .base import Note, Rule
from .shared import load
from .wording import RESTART


def _lacks_zlib(facts: Facts) -> Library | None:
    user, zlib = facts.library("cudnn"), facts.library("zlibwapi")
    return zlib if user and zlib and not zlib.ok and numbers(user.version) >= (8, 3) else None


def _no_zlib(facts: Facts) -> Note | None:
    zlib = _lacks_zlib(facts)
    if zlib is None:
        return None
    where = (
        f"is installed (`{zlib.spare}`), but its folder is not on `PATH`"
        if zlib.spare
        else "is not installed, or is a 32-bit file"
    )
    if any(one.name == "cudnn" and numbers(one.version) >= (8, 9, 4) for one in facts.libraries):
        return Note(
            "degraded",
            "cuDNN may need zlibwapi.dll",
            f"That file {where}. The last builds of cuDNN 8.9 do not need it.",
            quiet=True,
        )
    return Note("broken", detail=f"That file {where}. So the first convolution will crash Python.")


def _reach_zlib(facts: Facts) -> Iterator[Fix]:
    zlib = _lacks_zlib(facts)
    if zlib and zlib.spare:  # the process would be dead if cuDNN had asked for it
        yield Fix("load-zlib", "Load zlibwapi.dll from the right place", load(facts, [zlib]))


RULES = (
    Rule(
        "zlib-missing",
        "cuDNN needs zlibwapi.dll",
        "On Windows, cuDNN 8.3 to 8.9 needs `zlibwapi.dll`, but does not include it. If the file is missing or is a "
        "32-bit one, Python crashes at the first convolution.",
        "Put a 64-bit `zlibwapi.dll` in a folder that is on `PATH`. `%conda install -c conda-forge zlib-wapi` "
        f"installs one. Or use cuDNN 8.1, which does not need it. {RESTART}",
        link="cudnn",
        lifetime=Lifetime.PROCESS,
        broken="""
            zlibwapi.dll
            Could not load library cudnn_cnn_{infer|train}64_8.dll. Error code {126|193}
        """,
        explains=("cuda-library-missing",),
        forecast=_no_zlib,
        remedy=_reach_zlib,
    ),
)
