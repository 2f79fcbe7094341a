"""An import hook that acts just before a framework's code first runs. It is imported often, so it imports little."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec

from ..frameworks.names import BACK_ENDS, KERAS
from ..frameworks.tensorflow.names import MODULE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class BeforeImport:
    """It calls `serve` once for each framework that the process comes to use, and leaves after the default one."""

    def __init__(self) -> None:
        self._searching = False
        self._served: set[str] = set()

    def serve(self, module: str) -> None:
        raise NotImplementedError

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in (*BACK_ENDS, KERAS) or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        # Other packages call find_spec only to see whether it is installed, so wait for the real import.
        loader: Any = spec and spec.loader
        if spec and spec.origin and hasattr(loader, "__dict__"):

            def create_module(spec: ModuleSpec) -> Any:
                del loader.create_module
                self._apply(name)
                return loader.create_module(spec)

            loader.create_module = create_module
        return spec

    def _apply(self, name: str) -> None:
        from ..state import STATE

        try:
            self._apply_if_due(name)
        except Exception as error:  # the import goes ahead whatever happens here
            STATE.keep_fault("remembered fixes", error)
            print(f"tfnbcheck could not apply the remembered fixes: {error!r}", file=sys.stderr)

    def _apply_if_due(self, name: str) -> None:
        from ..frameworks.choice import active, note_import
        from ..state import STATE

        note_import(name)
        module = active().module
        if self not in sys.meta_path or name not in (module, KERAS) or module in self._served:
            return
        # Once the hook has gone, the forecast no longer counts on its fixes, so nothing is drawn until they are in.
        with STATE.changing():
            sys.meta_path.remove(self)
            self.serve(module)
            self._served.update((module, active().module))  # a fix may have chosen another
            if MODULE not in self._served:
                sys.meta_path.insert(0, self)
