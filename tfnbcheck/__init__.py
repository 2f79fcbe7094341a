"""Find out why TensorFlow is not using your GPU, and fix it without leaving the notebook."""

from __future__ import annotations

from .version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable, Mapping

    from IPython.core.interactiveshell import InteractiveShell

    from .model.findings import Report
    from .model.fixes import Outcome

__all__ = ["__version__", "check", "compare", "explain", "fix"]


def _in_the_callers_words(report: Report) -> Report:
    """Only IPython knows magics."""
    import sys

    from .views.commands import report_for_shell

    is_in_ipython = "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None
    return report if is_in_ipython else report_for_shell(report)


def check() -> Report:
    """Say whether TensorFlow will get the GPU in this process. Imports no TensorFlow and changes nothing."""
    from . import survey
    from .views.summary import with_shown_variables_only

    return _in_the_callers_words(with_shown_variables_only(survey.check()))


def explain(text: str) -> Report:
    """Diagnose a log from its text alone. Raises ValueError if the text is empty or not a log."""
    from .diagnose.report import explain
    from .logs.files import read_text

    return _in_the_callers_words(explain(read_text(text)))


def compare(reports: Iterable[Report] | Mapping[object, Report]) -> str:
    """The reports of many workers as text: those that agree are shown once, and the odd one comes first."""
    from collections.abc import Mapping

    from .views import groups

    if isinstance(reports, Mapping):
        return groups.plain([(str(name), report) for name, report in reports.items()])
    return groups.plain([(f"worker {number}", report) for number, report in enumerate(reports)])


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
