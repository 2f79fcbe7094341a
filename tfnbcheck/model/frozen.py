"""Frozen dataclasses that are quick to define.

`@dataclass(frozen=True)` compiles six methods for each class. For all of ours, that took an eighth of a whole check.
Here the classes share one set. `field`, `replace` and `asdict` work as for any dataclass.
"""

from __future__ import annotations

from dataclasses import MISSING, FrozenInstanceError, dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dataclasses import Field

    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen:
    """A subclass declares its fields as a dataclass does."""

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` takes its time to make one up
        dataclass(init=False, repr=False, eq=False)(cls)

    def __init__(self, *values: object, **named: object) -> None:
        fields, kind = _fields(self), type(self).__name__
        given = dict(zip(fields, values), **named)
        if len(given) != len(values) + len(named) or not given.keys() <= fields.keys():
            raise TypeError(f"{kind} was given too many values, one twice, or one that it has no field for")
        own = vars(self)
        for name, one in fields.items():
            if name in given:
                own[name] = given[name]
            elif one.default is not MISSING:
                own[name] = one.default
            elif one.default_factory is not MISSING:
                own[name] = one.default_factory()
            else:
                raise TypeError(f"{kind} needs a value for {name}")

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"cannot delete field {name!r}")

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(vars(self)[name] for name, one in _fields(self).items() if one.hash is not False))

    def __repr__(self) -> str:
        shown = (f"{name}={vars(self)[name]!r}" for name, one in _fields(self).items() if one.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"


def _fields(record: Any) -> dict[str, Field[Any]]:
    fields: dict[str, Field[Any]] = record.__dataclass_fields__
    return fields
