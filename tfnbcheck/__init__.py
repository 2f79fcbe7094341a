"""Find out why TensorFlow is not using your GPU, and fix it without leaving the notebook."""

from __future__ import annotations

from .version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .model.findings import Report
    from .model.fixes import Outcome

__all__ = ["__version__", "check", "explain", "fix"]


def check() -> Report:
    """Say whether TensorFlow will get the GPU in this process. Imports no TensorFlow and changes nothing."""
    from . import survey

    return survey.check()


def explain(text: str) -> Report:
    """Diagnose a log from its text alone. Raises ValueError if the text is empty or not a log."""
    from .diagnose.report import explain
    from .logs.files import read_text

    return explain(read_text(text))


def fix(*causes: str, install: bool = False, dry_run: bool = False) -> list[Outcome]:
    """Apply the remembered fixes and every process-only fix that is due, or the fixes for `causes`.

    Call it before importing TensorFlow. What stays unfixed is also said on stderr.
    """
    from .fixes.script import fix

    return fix(causes, install=install, dry_run=dry_run)


def load_ipython_extension(shell: InteractiveShell) -> None:
    from .kernel.extension import load

    load(shell)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    from .kernel.extension import unload

    unload(shell)


def _start_kernel(shell: InteractiveShell, folder: str) -> None:
    """Called by the start-up files that users have stored, so the name must stay."""
    from .fixes.startup import start

    start(shell, folder)
