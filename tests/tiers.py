"""The quick tier, `pytest --quick`. It sorts the tests as they run, so a new test needs no mark.

A test that starts another process, or asks for a cached environment, is left out at that moment. One that is marked
`quick` may start processes, such as a kernel. It fails if it asks for an environment, a browser or another tool.
"""

import os
import subprocess
from pathlib import Path

import pytest

_WAYS_TO_START = [
    (subprocess.Popen, "__init__"),
    *((os, name) for name in ("posix_spawnp", "fork", "forkpty", "system")),
]
_running = []  # the test that is running, in the quick tier only


def _is_marked():
    return _running[0].get_closest_marker("quick") is not None


def not_in_quick_tier(what):
    """Called before anything that is large, or that a contributor may not have."""
    if _running and _is_marked():
        pytest.fail(f"This test is marked `quick`, but it asks for {what}.")
    if _running:
        pytest.skip(f"asks for {what}")


def _leave_out(*_, **__):
    pytest.skip("starts a process")


class _Module(pytest.Module):
    """The quick tier's environment lacks the large packages of the `test` extra, such as the browser's."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            missing = error.__cause__.name if isinstance(error.__cause__, ModuleNotFoundError) else None
            project = Path(self.config.inipath).read_text(encoding="utf-8")
            if missing and missing != "tfnbcheck" and f'"{missing}' in project:
                pytest.skip(f"needs {missing}", allow_module_level=True)
            raise


class QuickTier:
    """A plug-in for pytest."""

    def pytest_pycollect_makemodule(self, module_path, parent):
        return _Module.from_parent(parent, path=module_path)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        _running.append(item)
        try:
            with pytest.MonkeyPatch.context() as patch:
                if not _is_marked():
                    for owner, name in _WAYS_TO_START:
                        patch.setattr(owner, name, _leave_out, raising=False)
                return (yield)
        finally:
            _running.clear()

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.write_line("The skipped tests need a kernel, TensorFlow or a tool. `tasks.py test` runs them.")
