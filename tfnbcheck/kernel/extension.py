"""Loading and unloading, which mirror each other and are safe to repeat."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

# Here, before our threads need it. setuptools imports it too, with Python's import lock held, when TensorFlow asks for
# `distutils`. If one of our threads were halfway through it then, each would wait for the other for ever.
import packaging.markers  # noqa: F401

from ..store import crashes
from .identity import identities
from .magic import TFCheck

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def _magics(shell: InteractiveShell) -> TFCheck | None:
    found = shell.magics_manager.registry.get(TFCheck.__name__)
    return found if isinstance(found, TFCheck) else None


def load(shell: InteractiveShell) -> None:
    if _magics(shell) is None:
        magics = TFCheck(shell)
        shell.register_magics(magics)
        try:
            magics.watcher.start()
        except BaseException:  # IPython does not count it as loaded, so would never unload it
            unload(shell)
            raise


def tell_of_crash(shell: Any, is_unasked: bool) -> None:
    """Load the extension and show the notice, if the last kernel has left a record.

    The lab extension calls this by name, and it may be of another release, so the name must stay.
    """
    if remains := crashes.claim(identities(shell), is_unasked):
        shell.extension_manager.load_extension("tfnbcheck")
        if magics := _magics(shell):
            magics.watcher.tell_of_crash(remains)


def unload(shell: InteractiveShell) -> None:
    if magics := _magics(shell):
        magics.watcher.stop()
        del shell.magics_manager.registry[TFCheck.__name__]
        for table in shell.magics_manager.magics.values():
            table.pop("tfcheck", None)
        shell.configurables[:] = [other for other in shell.configurables if not isinstance(other, TFCheck)]
