"""The only code that changes anything: apply, re-check, undo, remember, install."""
