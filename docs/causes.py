"""Writes causes.md from the rules."""

from pathlib import Path

from tfnbcheck.model.messages import Lifetime
from tfnbcheck.rules import placement, runs
from tfnbcheck.rules.catalog import HARMLESS, RULES, SLIPS

HEAD = """\
# Look up a cause

<!-- Generated from tfnbcheck/rules by `python docs/causes.py`. -->

Each card shows the name of its cause, such as `cuda-library-missing`. Find that name below, to read what it means and
what to do. You also use the name in commands, and `--json` gives it as `id`:

```python
%tfcheck fix cuda-library-missing
%tfcheck mute cuda-library-missing
```

The advice on this page is general. A card is more exact, because it names your own files and versions.
[Fixes](fixes.md) says which causes have a button. If a log shows several causes, the one that comes first on this page
is more likely to be the root cause.

The last line of each entry says how tfnbcheck finds that cause:

- *Foreseen*: from the installed files and the driver, before TensorFlow is imported.
- *Found in logs*: from messages and errors. Such a cause is an *incident*, which belongs to one cell, or a *state*,
  which lasts until it is fixed. See [how long a fault counts](use.md#how-long-a-fault-counts).
"""
HINTS = """\
## Hints

If a line of your own was right for Keras 2 and fails with Keras 3, you get one of these hints, and no card.
"""
HARMLESS_TABLE = """\
## Harmless messages

TensorFlow prints these on a healthy run. tfnbcheck folds them into one line.

| Id | Message | Why it is harmless |
|---|---|---|"""


def how_it_is_found(rule):
    if rule in (*placement.RULES, *runs.RULES):
        return "Seen [while a cell runs](runs.md)."
    ways = []
    if rule.forecast:
        ways.append("Foreseen.")
    if rule.is_found_in_logs:
        kind = "an incident" if rule.lifetime is Lifetime.CELL else "a state"
        ways.append(f"Found in logs, as {kind}.")
    return " ".join(ways)


def entry(rule):
    return f"## {rule.id}\n\n**{rule.title}.** {rule.detail}\n\n{rule.steps}\n\n*{how_it_is_found(rule)}*\n"


def page():
    hints = "".join(f"- {slip.advice}\n" for slip in SLIPS)
    rows = "".join(f"| `{kind.id}` | {kind.title} | {kind.why} |\n" for kind in HARMLESS)
    return "\n".join([HEAD, *map(entry, RULES), HINTS, hints, HARMLESS_TABLE, rows])


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
