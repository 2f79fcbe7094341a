"""TensorFlow's own files are incomplete."""

from __future__ import annotations

from typing import Iterator

from ..model.facts import Damage, Facts
from ..model.fixes import Fix
from .advice import imports as advice
from .base import Note, Rule, saved_only
from .typos import ALWAYS_IN_TENSORFLOW
from .wording import RESTART, RUN_THEN_RESTART


def _what_is_lost(damage: Damage) -> str:
    if not damage.package.version:
        return f"`{damage.package.folder}` has a folder with that name, but no installer has a record of it."
    if not damage.files:
        return "The installer did not record that it had finished."
    first, *others = damage.files
    more = f" The same is true of {len(others):,} more of its files." if others else ""
    return f"`{first}` is missing or incomplete.{more}"


def _damaged(facts: Facts) -> Note | None:
    damage = facts.damage
    if damage is None:
        return None
    name = f"{facts.framework} {damage.package.version}".strip()
    if not damage.stops_import:
        detail = f"{_what_is_lost(damage)} The import still works, but any feature that needs such a file will fail."
        return Note("degraded", f"Some files of {name} are missing", detail)
    detail = f"{_what_is_lost(damage)} An install or an upgrade was probably interrupted."
    return Note("broken", f"{name} is only partly installed, and cannot be imported", detail, evidence=damage.last_line)


def _install_again(facts: Facts) -> Iterator[Fix]:
    if facts.damage is None:
        return
    package = facts.damage.package
    requirement = f"{package.name}=={package.version}" if package.version else package.name
    if package.installer == "conda":
        commands: tuple[str, ...] = (f'%conda install --force-reinstall "{requirement}"',)
    else:  # pip cannot uninstall what has no RECORD, so the files are written over. The second adds what it needs
        commands = (f'%pip install --ignore-installed --no-deps "{requirement}"', f'%pip install "{requirement}"')
    yield Fix("install-again", "Install it again", steps=RUN_THEN_RESTART, commands=commands)


RULES = (
    Rule(
        "install-damaged",
        "TensorFlow is only partly installed",
        "Some of its files are missing or incomplete. This happens when an install is interrupted, or when the disk "
        "is full. The installer may still list it as installed.",
        "Install the same version again, with `%pip install --ignore-installed --no-deps tensorflow==VERSION`. "
        f"{RESTART}",
        blocks=True,
        reads=saved_only,
        broken=f"""
            module tensorflow has no attribute {{{ALWAYS_IN_TENSORFLOW}}}$
            No module named tensorflow.{{python|compat|core|tsl|_api|tools|python.platform|python.tools|python.util}}$
            cannot import name {{pywrap_tensorflow|pywrap_tfe|tf2}} from tensorflow.python$
            from tensorflow (unknown location)
            partially initialized module tensorflow has no attribute
            tensorflow.__spec__ is {{None|not set}}
            this system does not have Windows Long Path support enabled
            libtensorflow* ... file too short
        """,
        degraded="""
            Ignoring invalid distribution {~|-}ensorflow*
        """,
        explains=(
            "tensorflow-missing",
            "wrong-architecture",
            "native-dll-load-failed",
            "tensorflow-overlap",
            "plugin-abi-mismatch",
            "op-library-missing",
            "keras-incompatible",
            "package-conflict",
        ),
        forecast=_damaged,
        remedy=_install_again,
        searchable=True,
        advise=advice.damage,
    ),
)
