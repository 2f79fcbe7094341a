"""`Frozen` behaves as the standard library's frozen dataclasses do."""

import dataclasses
import pickle

import pytest

from tfnbcheck.model.frozen import Frozen


class Ours(Frozen):
    name: str
    size: int = 3
    table: dict = dataclasses.field(default_factory=dict, hash=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Theirs:
    name: str
    size: int = 3
    table: dict = dataclasses.field(default_factory=dict, hash=False, repr=False)


@pytest.mark.parametrize(
    "code",
    [
        "dataclasses.asdict(It('a', table={1: 2}))",
        "dataclasses.astuple(dataclasses.replace(It('a', 4), name='b'))",
        "repr(It(size=1, name='a'))[len(It.__name__) :]",
        "It('a') == It('a', 3, {}), It('a') == It('a', table={1: 2}), It('a') == ('a', 3, {}), It('a') != It('b')",
        "hash(It('a', table={1: 2})), It('a').table is It('a').table",
        "pickle.loads(pickle.dumps(It('a'))) == It('a')",
        "It()",
        "It('a', 1, {}, 2)",
        "It('a', name='b')",
        "It('a', other=1)",
        "setattr(It('a'), 'size', 1)",
        "delattr(It('a'), 'size')",
    ],
)
def test_it_does_what_a_frozen_dataclass_does(code):
    def outcome(kind):
        try:
            return eval(code, {"It": kind, "dataclasses": dataclasses, "pickle": pickle})
        except (TypeError, AttributeError) as error:
            return type(error)

    assert outcome(Ours) == outcome(Theirs)
