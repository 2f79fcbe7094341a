"""Which installer this environment belongs to, and its commands."""

from __future__ import annotations

import importlib.util
import re
import shlex
from typing import Mapping, Sequence

from ..frameworks.choice import active
from ..model.facts import Facts, Package
from ..model.fixes import Fix, Move
from ..probes import files
from ..rules.recommendation import KEPT, framework_requirements
from . import conda, index, programs

# A trial takes only wheels, apart from these. They are plain Python, TensorFlow Datasets and others need them, and they
# have never had one.
SOURCE_ONLY = (Package("promise", "2.3", ("six",)), Package("docopt", "0.6.2"))


def _uses_pip(facts: Facts) -> bool:
    is_uvs = re.search(r"(?m)^uv *=", files.read(facts.process.prefix, "pyvenv.cfg"))
    return not is_uvs and importlib.util.find_spec("pip") is not None


def _pip_or_uv(facts: Facts, verb: str, *arguments: str) -> list[str]:
    if _uses_pip(facts):
        return [facts.process.executable, "-m", "pip", verb, *arguments]
    return programs.uv(facts, verb, *arguments)


def pins(moves: Sequence[Move]) -> list[str]:
    return [move.new_source or f"{move.name}=={move.new}" for move in moves if move.new]


def fetch_command(facts: Facts, moves: Sequence[Move], folder: str) -> list[str]:
    """For a trial. It is the same installer, so its cache saves a second download."""
    built = [word for package in SOURCE_ONLY for word in ("--no-binary", package.name)]
    options = ["--no-compile", "--no-user", "--no-warn-conflicts"] if _uses_pip(facts) else []
    return _pip_or_uv(
        facts, "install", "--no-deps", "--only-binary", ":all:", *built, "--target", folder, *options, *pins(moves)
    )


def _wheel_commands(facts: Facts, moves: Sequence[Move]) -> list[list[str]]:
    """The moves are complete, so the installer must add nothing of its own."""
    commands = []
    if removed := [move.name for move in moves if move.new is None]:
        commands.append(_pip_or_uv(facts, "uninstall", *(["--yes"] if _uses_pip(facts) else []), *removed))
    if changed := pins([move for move in moves if move.old != move.new]):
        commands.append(_pip_or_uv(facts, "install", "--no-deps", *changed))
    if again := pins([move for move in moves if move.old == move.new]):
        # pip cannot uninstall what has no RECORD, so there the files are written over.
        option = "--ignore-installed" if _uses_pip(facts) else "--reinstall"
        commands.append(_pip_or_uv(facts, "install", "--no-deps", option, *again))
    return commands


def _conda_commands(facts: Facts, moves: Sequence[Move]) -> list[list[str]]:
    commands = []
    hold = not any(move.name in active().distributions for move in moves)
    if specs := [f"{move.name}={move.new}" for move in moves if move.new]:
        again = ["--force-reinstall"] if any(move.old == move.new for move in moves) else []
        commands.append(conda.command(facts, "install", [*again, *specs], hold))
    if removed := [move.name for move in moves if move.new is None]:
        commands.append(conda.command(facts, "remove", ["--force", *removed]))
    return commands


def with_its_installer(facts: Facts, move: Move, installed: Mapping[str, Package]) -> Move:
    """A package that conda installed is moved by conda, under conda's name for it."""
    package = installed.get(move.name)
    if package and package.installer == "conda" and conda.program(facts):
        return move._replace(name=conda.name_of(move.name), by_conda=True)
    return move


def commands(facts: Facts, moves: Sequence[Move]) -> list[list[str]]:
    by_conda, wheels = [one for one in moves if one.by_conda], [one for one in moves if not one.by_conda]
    return [*_conda_commands(facts, by_conda), *_wheel_commands(facts, wheels)]


def _may_break_system_packages(facts: Facts) -> bool:
    return index.is_on(index.pip_settings(facts.process.env), "break-system-packages")


def by_hand(facts: Facts, moves: Sequence[Move]) -> Fix | None:
    """What the user has to do instead, if this environment is not ours to change."""
    keeper, wanted = facts.keeper, shlex.join(pins(moves))
    if not keeper or (keeper == "system" and _may_break_system_packages(facts)):
        return None
    why = KEPT[keeper]
    if keeper == "pixi":
        return Fix(
            "pixi", "Add it with pixi", steps=f"{why} Run this in the project.", commands=(f"pixi add --pypi {wanted}",)
        )
    if keeper == "poetry":
        return Fix(
            "poetry", "Add it with Poetry", steps=f"{why} Run this in the project.", commands=(f"poetry add {wanted}",)
        )
    python = "~/my-env/bin/python"
    if facts.install:
        name = facts.install.package.name
        version = next((move.new for move in moves if move.name == name and move.new), facts.install.version)
        others = [move for move in moves if move.name != name]
        wanted = shlex.join([*framework_requirements(name, version, facts), *pins(others)])
    steps = (
        f"{why} Make an environment of your own, in a folder that does not exist yet. Add the other packages that you "
        "use to the second command. Then choose it under Kernel > Change Kernel."
    )
    lines = (
        f"{shlex.quote(facts.process.executable)} -m venv ~/my-env",
        f"{python} -m pip install ipykernel {wanted}",
        f"{python} -m ipykernel install --user --name my-env",
    )
    return Fix("own-environment", "Use an environment of your own", steps=steps, commands=lines)
