"""What the user has asked for, and how to tell them the next step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable


@dataclass(frozen=True)
class Request:
    """With no cause named: the remembered fixes, and of every finding's fixes those that touch only this process."""

    causes: tuple[str, ...] = ()
    remember: bool = False
    install: bool = False
    dry_run: bool = False
    script: bool = False  # next steps are given as Python, not as magics
    progress: Callable[[str], None] = print  # gets each line that an installer prints

    def command(self, cause: str, install: bool = False) -> str:
        if self.script:
            return f'`tfnbcheck.fix("{cause}", install=True)`' if install else f'`tfnbcheck.fix("{cause}")`'
        return f"`%tfcheck fix {cause} --install`" if install else f"`%tfcheck fix {cause}`"

    def restart_with_fix(self, cause: str, framework: str) -> str:
        if self.script:
            return f"Start Python again, and call {self.command(cause)} before importing {framework}."
        return f"Run `%tfcheck fix {cause} --remember`, then restart the kernel."

    def restart(self) -> str:
        return "Start Python again to use it." if self.script else "Restart the kernel to use it."
