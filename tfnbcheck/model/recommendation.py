"""The newest stack that works on a machine."""

from __future__ import annotations

from typing import Any, NamedTuple

from .frozen import Frozen


def quoted(path: str) -> str:
    """For a command that a user copies into any shell."""
    return f'"{path}"' if " " in path else path


class Recommendation(Frozen):
    """With no requirements, no wheel runs on this machine, and the reasons say what to do instead."""

    python: str  # such as 3.12
    why: tuple[str, ...]
    requirements: tuple[str, ...] = ()
    name: str = ""  # the framework and its version
    uses_gpu: bool = False
    needs_own_environment: bool = False  # it cannot go into this one
    is_installed: bool = False
    command: str = ""  # as it is written in a notebook

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "python": self.python,
            "requirements": list(self.requirements),
            "why": list(self.why),
            "uses_gpu": self.uses_gpu,
            "installed": self.is_installed,
        }


class Checked(NamedTuple):
    """What a check in a new environment found, by the findings' titles."""

    problems: tuple[str, ...] | None  # None if the check could not be finished
    mended: tuple[str, ...] = ()  # by fixes that its kernels apply as they start


class NewKernel(NamedTuple):
    """A recommendation that has been built and registered."""

    name: str
    executable: str
    folders: tuple[str, ...]  # all that was made
    checked: Checked | None  # None if tfnbcheck could not be installed there

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "executable": self.executable, **(self.checked or Checked(None))._asdict()}
