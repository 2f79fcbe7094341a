"""What `changes` prints."""

from __future__ import annotations

from ..model.facts import Facts
from ..model.fixes import Fix


def changes(facts: Facts, way_back: Fix | None) -> str:
    if not facts.history:
        return (
            f"{facts.framework} has not yet been seen to work here. tfnbcheck records that when a notebook computes "
            "with it, and when `%tfcheck verify` passes."
        )
    latest, earlier, lines = facts.history[0], facts.last_good, []
    if earlier is not latest:
        lines.append(f"Nothing has changed since {facts.framework} last worked here, on {latest.day}.")
    if earlier is None:
        return "\n".join(lines)
    differences = earlier.differences(facts.setup)
    lines.append(f"It also worked on {earlier.day}." if lines else f"{facts.framework} last worked on {earlier.day}.")
    lines += ["Since then:", *(f"  {difference}" for difference in differences)]
    if way_back:
        lines.append(f"To go back to those versions: {way_back.steps}".strip())
        lines += [f"  {command}" for command in way_back.commands]
    return "\n".join(lines)
