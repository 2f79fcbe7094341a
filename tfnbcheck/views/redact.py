"""Taking what identifies a person or a machine out of text that will be shared."""

from __future__ import annotations

import getpass
import os
import platform
import re
from contextlib import suppress
from functools import lru_cache

# Names that identify nobody, and are also words of ordinary messages.
_COMMON = re.compile(r"(?i)root|user|admin|host|localhost|cuda|gpu|cpu|nvidia|tensorflow|keras|python|jupyter|ubuntu|.")
_SECRETS = (
    (r"\b(?:GPU|MIG)-[0-9a-fA-F]{8}[0-9a-fA-F-]{0,28}", "GPU-<uuid>"),
    (r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b", "<uuid>"),
    (r"(://)[^/\s:@]{1,200}(?::[^/\s@]{0,200})?@", r"\1<token>@"),
    (r"(?i)((?:token|secret|password|passwd|signature|credential|api[_-]?key|access[_-]?key)\w{0,12}['\"]?[=:] ?['\"]?)"
     r"[^\s&'\"`,;]{4,}", r"\1<token>"),
    (r"(?i)(authorization: ?\w{1,12} |\bbearer (?!token))[\w.~+/=-]{8,}", r"\1<token>"),
    (r"\b(?:hf_|gh[pousr]_|github_pat_|sk-|xox[abps]-|AKIA|AIza|ya29\.|eyJ)[\w.-]{16,}", "<token>"),
    (r"(\bhostname: |for host: |on this host \(|in binary running on )[\w.-]{1,255}", r"\1<host>"),
)  # fmt: skip
_HOMES = r"(?:(?:[A-Za-z]:)?[\\/]{1,2}(?:home|Users)[\\/]{1,2}(?:[^\\/\n'\"`:]{1,40}(?=[\\/])|[\w.-]{1,40}))"


def _word(name: str) -> str:
    return rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])"


@lru_cache(maxsize=None)
def _patterns(home: str, strict: bool) -> list[tuple[re.Pattern[str], str]]:
    host = platform.node()
    patterns = [(rf"(?<![\w.]){re.escape(home)}(?![\w.-])", "~")] if len(home) > 3 else []
    patterns += _SECRETS
    patterns += [
        (_word(name), "<host>") for name in (host, host.partition(".")[0]) if name and not _COMMON.fullmatch(name)
    ]
    if strict:
        patterns += [(_HOMES, "~"), (r"\b[\w.+-]{1,64}@[\w-]{1,63}\.[A-Za-z][\w.]{1,63}", "<user>@<host>")]
        names = {os.path.basename(home)}
        with suppress(OSError, KeyError, ImportError):
            names.add(getpass.getuser())
        patterns += [(_word(name), "<user>") for name in names if name and not _COMMON.fullmatch(name)]
    return [(re.compile(pattern), replacement) for pattern, replacement in patterns]


def redact(text: str, strict: bool = False) -> str:
    """Shorten the home folder, and remove host names, UUIDs and tokens. `strict` also removes every user's name."""
    for pattern, replacement in _patterns(os.path.expanduser("~"), strict):
        text = pattern.sub(replacement, text)
    return text


def redact_values(value: object) -> object:
    if isinstance(value, dict):
        return {key: redact_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_values(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def redact_command(command: str) -> str:
    """It must still run: a shell does not expand `~` inside quotes, and cmd never does."""
    return redact(command).replace('"~/', '"$HOME/').replace("~\\", "%USERPROFILE%\\")
