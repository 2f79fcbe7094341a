"""The default of a table in a named tuple. A `MappingProxyType` would not pickle."""

from __future__ import annotations

from typing import Any, Mapping

EMPTY: Mapping[Any, Any] = {}
