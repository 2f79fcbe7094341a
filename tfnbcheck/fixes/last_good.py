"""The way back to the packages with which the framework last worked, for the user to run."""

from __future__ import annotations

import shlex

from ..model.facts import Facts
from ..model.fixes import Fix, Move
from ..probes.packages import Installed
from . import installers
from .programs import InstallError

_ID, _TITLE = "go-back", "Go back to the versions that worked"


def way_back(facts: Facts) -> Fix | None:
    """With the installer that a fix would use. None if no package of that time has changed."""
    differences = facts.last_good.differences(facts.setup) if facts.last_good else []
    moves = [Move(one.name, one.new, one.old) for one in differences if one.kind == "package" and one.old]
    if not moves:
        return None
    if by_hand := installers.by_hand(facts, moves):
        return by_hand
    installed = Installed()
    try:
        commands = installers.commands(facts, [installers.with_its_installer(facts, one, installed) for one in moves])
    except InstallError as error:  # there is neither pip nor uv
        return Fix(_ID, _TITLE, steps=str(error))
    return Fix(_ID, _TITLE, commands=tuple(map(shlex.join, commands)))
