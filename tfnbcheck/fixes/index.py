"""pip's index settings, as variables for uv, which does not read them itself."""

from __future__ import annotations

import configparser
import os
import sys
from contextlib import suppress
from typing import Mapping, NamedTuple, Sequence

from platformdirs import site_config_dir, user_config_dir


def _files(env: Mapping[str, str]) -> list[str]:
    """In the order in which pip reads them: a later one overrides an earlier."""
    named, name = env.get("PIP_CONFIG_FILE"), "pip.ini" if sys.platform == "win32" else "pip.conf"
    if named == os.devnull:
        return []
    system = [*site_config_dir("pip", False, multipath=True).split(os.pathsep), "/etc"]
    user = [
        os.path.expanduser("~/.pip"),
        os.path.expanduser("~/.config/pip"),
        user_config_dir("pip", False, roaming=True),
    ]
    folders = [*system, sys.prefix] if named and os.path.exists(named) else [*system, *user, sys.prefix]
    paths = [os.path.join(folder, name) for folder in folders]
    return [*paths, named] if named else paths


def pip_settings(env: Mapping[str, str]) -> dict[str, str]:
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _files(env):
        parser = configparser.RawConfigParser()
        with suppress(configparser.Error, UnicodeError):
            parser.read(path)
        for section in sections.keys() & parser.sections():
            sections[section].update({key.replace("_", "-"): value for key, value in parser.items(section) if value})
    variables = {
        key[4:].lower().replace("_", "-"): value for key, value in env.items() if key.startswith("PIP_") and value
    }
    return {**sections["global"], **sections["install"], **variables}


def is_on(settings: Mapping[str, str], key: str) -> bool:
    """pip takes these words for yes."""
    return settings.get(key, "").lower() in ("1", "true", "t", "yes", "y", "on")


class UvSettings(NamedTuple):
    """Addresses go in the variables, and not in the options, since they can hold passwords."""

    options: list[str]
    variables: dict[str, str]

    @property
    def constraint_files(self) -> list[str]:
        return self.variables.get("UV_CONSTRAINT", "").split()

    @property
    def wheel_folders(self) -> list[str]:
        return list(filter(None, self.variables.get("UV_FIND_LINKS", "").split(",")))

    def with_wheel_folders(self, folders: Sequence[str]) -> UvSettings:
        return self._replace(variables={**self.variables, "UV_FIND_LINKS": ",".join(folders)})


def for_uv(env: Mapping[str, str]) -> UvSettings:
    """A variable that the user has set for uv comes before pip's setting."""
    settings = pip_settings(env)

    def joined(key: str, separator: str = " ") -> str:
        return separator.join(settings.get(key, "").split())

    # pip passes over a folder of wheels or an index that is not there, and uv would stop.
    links = [link for link in settings.get("find-links", "").split() if "://" in link or os.path.exists(link)]
    variables = {
        "UV_DEFAULT_INDEX": "" if "UV_INDEX_URL" in env else settings.get("index-url", ""),
        "UV_EXTRA_INDEX_URL": joined("extra-index-url"),
        "UV_INDEX_STRATEGY": "unsafe-best-match" if "extra-index-url" in settings else "",  # which is what pip does
        "UV_FIND_LINKS": ",".join(links),
        "UV_CONSTRAINT": joined("constraint"),
        "UV_INSECURE_HOST": joined("trusted-host"),
        "SSL_CERT_FILE": settings.get("cert", ""),
        "SSL_CLIENT_CERT": settings.get("client-cert", ""),
        "ALL_PROXY": settings.get("proxy", ""),
        "UV_NATIVE_TLS": "1",  # pip trusts the system's certificates too
    }
    options = ["--no-index"] if is_on(settings, "no-index") else []
    return UvSettings(
        options, {name: env.get(name, value) for name, value in variables.items() if value or name in env}
    )
