"""What the user has asked for, and how to tell them the next step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Literal


@dataclass(frozen=True)
class Request:
    """With no cause named: the remembered fixes, and of every finding's fixes those that touch only this process."""

    causes: tuple[str, ...] = ()
    remember: bool = False
    install: bool = False
    dry_run: bool = False
    interface: Literal["magic", "python", "command line"] = "magic"  # in whose terms next steps are given
    progress: Callable[[str], None] = print  # gets each step of a search, and each line that an installer prints

    def command(self, cause: str, install: bool = False) -> str:
        if self.interface == "python":
            return f'`tfnbcheck.fix("{cause}", install=True)`' if install else f'`tfnbcheck.fix("{cause}")`'
        program = "%tfcheck" if self.interface == "magic" else "tfnbcheck"
        return f"`{program} fix {cause} --install`" if install else f"`{program} fix {cause}`"

    def restart_with_fix(self, cause: str, framework: str) -> str:
        if self.interface == "magic":
            return f"Run `%tfcheck fix {cause} --remember`, then restart the kernel."
        return f"Start Python again, and call {self.command(cause)} before importing {framework}."

    def restart(self) -> str:
        return "Restart the kernel to use it." if self.interface == "magic" else "Start Python again to use it."

    def restart_for_remembered(self) -> str:
        return "Restart the kernel to use it; its variables will be lost." if self.interface == "magic" else ""
