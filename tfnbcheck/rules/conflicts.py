"""Any other packages that do not fit each other. In a kernel, a trial in a child process finds these."""

from __future__ import annotations

from ..frameworks.tensorflow.names import NAME
from ..model.facts import Conflict, Facts
from .advice.conflicts import conflict as mend_conflict
from .advice.imports import clash
from .base import Note, Rule, saved_only
from .misfits import CLASH_PHRASES, CONFLICT_PHRASES, LOOSE_CONFLICT_PHRASES
from .packages import KERAS, NUMPY, PROTOBUF, misfit

PACKAGE_CHANGED = "package-changed"
PACKAGE_CONFLICT = "package-conflict"
IMPORT_CLASH = "import-clash"
SHOWN = 4  # conflicts that a card names
_WITH_OWN_RULES = (NUMPY, PROTOBUF, KERAS)
# The causes that a declared conflict foretells, and that a trial of the usual work can clear.
DECLARED = (PACKAGE_CONFLICT, *(f"{dependency.name}-incompatible" for dependency in _WITH_OWN_RULES))


def needs_trial(facts: Facts) -> bool:
    """Whether the metadata shows something wrong, and no other rule already knows that the import fails."""
    if not (facts.conflicts or facts.incomplete) or facts.install is None or facts.damage or facts.faults:
        return False
    if facts.system.avx is False or facts.missing_runtime:
        return False
    notes = (misfit(facts, dependency) for dependency in _WITH_OWN_RULES)
    return not any(note and note.severity == "broken" for note in notes)


def _describe(conflict: Conflict) -> str:
    has = f"this environment has {conflict.found}" if conflict.found else "it is not installed"
    return f"{conflict.asker.name} {conflict.asker.version} needs `{conflict.name}{conflict.limits}`, and {has}."


def declared_faults(facts: Facts, conflicts: tuple[Conflict, ...]) -> str:
    sentences = [*(f"Some files of {name} are missing." for name in facts.incomplete), *map(_describe, conflicts)]
    if len(sentences) > SHOWN:
        sentences[SHOWN:] = [f"There are {len(sentences) - SHOWN} more, which `%pip check` lists."]
    return " ".join(sentences)


def _declared(facts: Facts) -> Note | None:
    """Such a conflict is often harmless, so it stays in the panel unless a trial fails."""
    own = facts.install.package if facts.install and facts.framework == NAME else None
    covered = [dependency.name for dependency in _WITH_OWN_RULES]
    conflicts = tuple(one for one in facts.conflicts if not (one.asker == own and one.name in covered and one.found))
    if not (conflicts or facts.incomplete) or not needs_trial(facts):
        return None
    return Note(
        "degraded",
        "Some packages do not have the versions that others ask for",
        declared_faults(facts, conflicts),
        quiet=True,
    )


def _replaced(facts: Facts) -> Note | None:
    if not facts.replaced:
        return None
    changes = [
        f"{one.package.name} {one.imported} is in use, and {one.package.version} is now installed."
        for one in facts.replaced
    ]
    return Note("degraded", detail=" ".join([*changes, "Any further import mixes files of the two versions."]))


RULES = (
    Rule(
        PACKAGE_CHANGED,
        "A package was changed after it was imported",
        "Python keeps the modules that it has already imported, and takes any further ones from the new files. So it "
        "mixes two versions of the package.",
        "Restart the kernel.",
        forecast=_replaced,
    ),
    Rule(
        PACKAGE_CONFLICT,
        "Some installed packages do not work together",
        "An import or a call fails inside TensorFlow, or inside a package that is used with it. It fails in the same "
        "way in a test that has none of your code.",
        "Run `%tfcheck fix package-conflict --install`. It tries other versions in a temporary folder, and installs "
        "the smallest change that works. `%pip check` lists the requirements that are not met.",
        reads=saved_only,
        broken=CONFLICT_PHRASES,
        in_saved_logs=LOOSE_CONFLICT_PHRASES,
        forecast=_declared,
        advise=mend_conflict,
        searchable=True,
    ),
    Rule(
        IMPORT_CLASH,
        "An import killed the process",
        "Two packages that contain compiled code can crash when they are in the same process. Often this happens only "
        "in one order of the imports.",
        "Import that package before TensorFlow, or use another release of it. `%tfcheck fix import-clash --install "
        "--remember` tries both.",
        reads=saved_only,
        broken=CLASH_PHRASES,
        advise=clash,
        searchable=True,
    ),
)
