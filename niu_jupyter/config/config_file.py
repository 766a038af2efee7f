"""Reads the TOML file of profiles, and refuses what it does not understand."""

import math
import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from ..core.errors import ConfigError, suggest
from ..runtime.paths import typed_path


class VariableName(str):
    """Marks a setting whose value is the name of an environment variable that holds a key."""


SETTINGS: dict[str, type] = {
    "base_url": str,
    "protocol": str,
    "agent": str,
    "model": str,
    "instructions": str,
    "key_env": VariableName,
    "confirmed": bool,
    "allow_http": bool,
    "ca_bundle": Path,
    "image_hosts": list,
    "connect_timeout": float,
    "idle_timeout": float,
    "reply_timeout": float,
    "cancel_timeout": float,
    "recovery_timeout": float,
    "sandbox_model_url": str,
    "sandbox_model": str,
    "sandbox_model_key_env": VariableName,
    "sandbox_library": Path,
    "paths": dict,
    "headers": dict,
    "send": dict,
    "read": dict,
    "values": dict,
    "bodies": dict,
    "extra_headers": dict,
    "extra_body": dict,
}
# What people call a setting, where its spelling is too far off for `suggest`.
_OTHER_WORDS = {
    **dict.fromkeys(("url", "uri", "address", "endpoint", "host", "server"), "base_url"),
    **dict.fromkeys(("api_base", "api_url"), "base_url"),
    **dict.fromkeys(("prompt", "system", "system_prompt"), "instructions"),
    **dict.fromkeys(("ca", "cert", "verify"), "ca_bundle"),
    "env": "key_env",
}
_EXPECTED = {
    str: "text in quotes",
    VariableName: "text in quotes",
    Path: "a path in quotes",
    bool: "true or false, with no quotes",
    float: "a number of seconds above 0, with no quotes",
    list: 'a list such as ["images.example.com"]',
    dict: "a table",
}


@dataclass(frozen=True)
class ConfigFile:
    """The validated contents of the config file. Profile names are in lower case."""

    path: Path
    default: str | None = None
    profiles: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)


def location() -> Path:
    """Return the config file's path: NIU_CONFIG, or else the platform's usual place."""
    named = os.environ.get("NIU_CONFIG", "").strip()
    return typed_path(named) if named else _usual_location()


def _usual_location() -> Path:
    return user_config_path("niu_jupyter", appauthor=False) / "config.toml"


def load() -> ConfigFile:
    """Read and validate the config file. Raise ConfigError, with the fix, if it is invalid.

    A missing file counts as empty, unless NIU_CONFIG points somewhere other than the usual place.
    """
    path = location()
    if path == _usual_location() and not path.exists():
        return ConfigFile(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
        return _checked(path, tomllib.loads(text))
    except OSError as error:
        problem = f"{error.strerror}. Check the path, which NIU_CONFIG can set."
    except UnicodeDecodeError:
        problem = "The file is not UTF-8. Save it again with the encoding UTF-8."
    except tomllib.TOMLDecodeError as error:
        problem = f"Not valid TOML: {error}. {_syntax_fix(text, str(error))}"
    except ConfigError as error:
        problem = str(error)
    raise ConfigError(f"{path}: {problem}")


def _syntax_fix(text: str, error: str) -> str:
    place = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    if word := re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return f"Write {word[1].lower()} in lower case."
    table = re.match(r"\s*(?:\[.*\.([\w-]+)\s*\]|([\w-]+)\s*\.)", line)
    if table and re.search(rf"(?m)^\s*{(name := table[1] or table[2])}\s*=\s*{{", text):
        return (
            f"A table in braces takes no more lines. Put this setting inside {name} = {{ … }}, "
            f"after a comma and without {name}."
        )
    if "overwrite" in error or "twice" in error:
        return "That setting or heading is there already. Keep one of the two."
    return (
        "Text needs straight quotes, and a Windows path '…'. "
        "A paste can also bring no-break spaces or a ``` line."
    )


def known_names(table: dict[str, Any], known: Iterable[str], where: str) -> dict[str, Any]:
    """Return the table with normalised names. Raise ConfigError for unknown or repeated ones."""
    result = {}
    for typed, value in table.items():
        name = typed.lower().replace("-", "_")
        if name in ("key", "api_key", "token", "sandbox_model_key"):
            setting = "sandbox_model_key_env" if "sandbox" in name else "key_env"
            raise ConfigError(
                f"A key does not belong in the file ({where}). Put it in an environment "
                f"variable, and name that variable with {setting}."
            )
        if name == "default" and name not in known:
            raise ConfigError("default belongs at the top of the file, above the first heading.")
        if name not in known:
            meant = _OTHER_WORDS[name] if _OTHER_WORDS.get(name, "") in known else name
            raise ConfigError(f"Unknown setting {typed!r} in {where}. {suggest(meant, known)}")
        if name in result:
            raise ConfigError(f"{name} is set twice in {where}. Remove one.")
        result[name] = value
    return result


def _checked(path: Path, document: dict[str, Any]) -> ConfigFile:
    if stray := sorted(document.keys() & SETTINGS.keys()):
        raise ConfigError(f"{stray[0]} belongs under a heading such as [profiles.work].")
    # TOML is case-sensitive, so merge [Profiles.a] and [profiles.b] as the user intended.
    headings = [n for n, v in document.items() if n.lower() == "profiles" and isinstance(v, dict)]
    tables = [item for heading in headings for item in document.pop(heading).items()]
    if bare := [n for n, v in document.items() if isinstance(v, dict) and n.lower() != "default"]:
        example = "work" if bare[0].lower().startswith("prof") else bare[0]
        raise ConfigError(f"The heading [{bare[0]}] names no profile. Write [profiles.{example}].")
    top = known_names(document, ("default", "profiles"), "the top level")
    if "profiles" in top:
        raise ConfigError("Write each profile under a heading such as [profiles.work].")
    profiles = {}
    for name, table in tables:
        if not isinstance(table, dict):
            raise ConfigError(f"{name} belongs under a heading such as [profiles.work].")
        if name.lower() in profiles:
            raise ConfigError(f"Two profiles are called {name.lower()}. Rename one.")
        profiles[name.lower()] = {
            key: _typed(f"{key} in [profiles.{name}]", value, SETTINGS[key], path)
            for key, value in known_names(table, SETTINGS, f"[profiles.{name}]").items()
        }
    default = _typed("default", top["default"], str, path) if "default" in top else None
    return ConfigFile(path, default, profiles)


def _typed(name: str, value: Any, kind: type, file: Path) -> Any:
    if kind is float and type(value) in (int, float) and 0 < value < math.inf:
        return float(value)
    if kind is Path and isinstance(value, str):
        return (file.parent / typed_path(value)).absolute()
    if kind is list and isinstance(value, list) and all(isinstance(v, str) for v in value):
        return tuple(host.strip().lower() for host in value)
    if kind in (str, VariableName) and isinstance(value, str):
        if kind is VariableName and not re.fullmatch(r"[A-Za-z_]\w*", value.strip()):
            raise ConfigError(
                f"{name} must be a variable's name, with no $, and not the key itself."
            )
        return value.strip()
    if kind in (bool, dict) and isinstance(value, kind):
        return value
    raise ConfigError(f"{name} must be {_EXPECTED[kind]}.")
