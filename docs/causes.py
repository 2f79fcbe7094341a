"""Writes causes.md from the rules."""

from pathlib import Path

from tfnbcheck.rules.catalog import HARMLESS, RULES

HEAD = """\
# Causes

<!-- Generated from tfnbcheck/rules by `python docs/causes.py`. -->

An id is what `--json`, `%tfcheck fix` and `%tfcheck mute` use. Where a log shows several, the earlier one here is the
likelier root. "Foreseen" causes are also found from the machine, before TensorFlow is imported, and their cards then
name your own files and versions. [Fixes](fixes.md) says which have a button.
"""


def page():
    parts = [HEAD]
    for rule in RULES:
        logged = rule.is_found_in_logs
        how = " and ".join(filter(None, [logged and "found in logs", rule.forecast and "foreseen"])).capitalize()
        parts.append(f"## {rule.id}\n\n**{rule.title}.** {rule.detail}\n\n{rule.steps}\n\n*{how}.*\n")
    rows = "".join(f"| `{kind.id}` | {kind.title} | {kind.why} |\n" for kind in HARMLESS)
    return "\n".join([*parts, f"## Harmless messages\n\n| Id | Message | Why it is harmless |\n|---|---|---|\n{rows}"])


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
