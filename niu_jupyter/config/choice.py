"""Chooses the server. Arguments beat the environment, which beats the config file.

The key always comes from the same source as the address.
"""

import os
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ..core.errors import ConfigError, not_set_up, suggest
from ..core.secrets import Secret, quoted
from ..runtime.paths import typed_path
from . import config_file
from .config_file import ConfigFile
from .local import Local
from .profile import ONLY_FOR_A_MODEL, Profile, SandboxSetup, build

SANDBOX = "sandbox"
_NOTHING = Local()
_PLAINLY_A_NAME = re.compile(r"([A-Z]{1,14}\d?_)*(API)?(KEY|TOKEN|SECRET)(_[A-Z]{0,8}\d?)?")

# What %niu connect was told: keys by address, keys by profile and address, and the server to use.
_typed_keys: dict[str, Secret] = {}
_typed_for: dict[tuple[str, str], Secret] = {}
_connected: dict[str, Any] = {}


def connect_to(target: str, key: Secret | None, protocol: str | None, agent: str | None) -> Profile:
    """Make a profile or an address the default for this process. Nothing is saved to disk."""
    choice: dict[str, Any] = _present(protocol=protocol, agent=agent)
    if "://" in target:
        address = target.strip().rstrip("/")
        if key:
            _typed_keys[address] = key
        choice |= {"base_url": target, "api_key": _key_for(address)}
    else:
        choice["profile"] = target
        if key:
            address = settings_of(config_file.load(), target)["base_url"].strip().rstrip("/")
            _typed_keys[address] = key
            _typed_for[target.lower(), address] = key
    return _make_default(choice)


def use(local: Local, address: str, agent_version: str) -> Profile:
    """Make a model or an in-process agent the default for this process. Nothing is saved."""
    at = {"base_url": address, "api_key": _key_for(address.rstrip("/"))} if address else {}
    return _make_default({"local": local, "agent_version": agent_version, **at})


def _key_for(address: str) -> Secret | None:
    is_the_environments = address == env("NIU_BASE_URL").rstrip("/") and env("NIU_API_KEY")
    return _typed_keys.get(address) or (Secret(env("NIU_API_KEY")) if is_the_environments else None)


def _make_default(choice: dict[str, Any]) -> Profile:
    profile = resolve(**choice)
    _connected.clear()
    _connected.update(choice)
    return profile


def disconnect() -> None:
    """Forget the default set by `connect_to` or `use`, and every key that was typed."""
    _typed_keys.clear()
    _typed_for.clear()
    _connected.clear()


def usual_target(file: ConfigFile) -> str | None:
    """Return the default address or profile name from the environment or the config file."""
    return env("NIU_BASE_URL") or env("NIU_PROFILE") or file.default


def resolve(
    profile: str | None = None,
    *,
    base_url: str | None = None,
    api_key: Secret | None = None,
    protocol: str | None = None,
    agent: str | None = None,
    local: Local = _NOTHING,
    agent_version: str = "",
) -> Profile:
    """Return the profile to use, given these arguments. Raise ConfigError if they conflict.

    If they name no server, model or agent, it takes the default set by `connect_to` or `use`, then
    the environment, then the config file's default, and last the built-in sandbox.
    """
    flags = _present(protocol=protocol, agent=agent)
    if _connected and not (profile or base_url or api_key or local.names_one):
        local = _connected.get("local", _NOTHING).overridden_by(local)
        version = _present(agent_version=agent_version)
        return resolve(**{**_connected, **flags, **version, "local": local})
    if local.look_up or local.agent is not None:
        if profile or (base_url and not local.model):
            raise ConfigError("An agent in the kernel needs no profile or address. Remove it.")
        chosen = _at_address(
            "", api_key.value if api_key else None, model="?", base_url=base_url or ""
        )
        chosen = replace(chosen, local=_NOTHING)
    elif local.model and not (profile or base_url or api_key):
        chosen = _at_address("the name given", None, model=local.model)
    else:
        chosen = _choose(profile, base_url, api_key, flags | _present(model=local.model))
    if chosen.local:
        if flags:
            raise ConfigError("A model or an agent in the kernel has no protocol or agent's name.")
        chosen = replace(chosen, local=chosen.local.overridden_by(local).checked())
    elif local != _NOTHING:
        raise ConfigError(ONLY_FOR_A_MODEL)
    if agent_version:
        chosen = replace(chosen, agent_version=agent_version)
    is_named = chosen.protocol == "ndjson" or "{agent}" in "".join(chosen.wire.paths.values())
    if agent and not is_named:
        title = chosen.protocol.upper()
        raise ConfigError(f"{title} names no agent. Remove --agent, or add --protocol ndjson.")
    return chosen


def _choose(
    profile: str | None, base_url: str | None, api_key: Secret | None, flags: dict[str, str]
) -> Profile:
    environment = _present(protocol=env("NIU_PROTOCOL"), agent=env("NIU_AGENT"))
    env_key = Secret(env("NIU_API_KEY")).value  # masked from now on, even if it goes unused

    if base_url:
        if profile:
            raise ConfigError("Give a profile or a base_url, not both.")
        key = api_key.value if api_key else None
        return _at_address("the address given", key, base_url=base_url, **environment | flags)
    if api_key:
        raise ConfigError("api_key needs the base_url that it belongs to.")
    if profile:
        return _named(config_file.load(), profile, environment, flags, is_flag=True)
    if model := env("NIU_MODEL"):
        address = env("NIU_BASE_URL")
        return _at_address("NIU_MODEL", env_key if address else None, base_url=address, model=model)
    if env("NIU_BASE_URL"):
        address = env("NIU_BASE_URL")
        return _at_address("NIU_BASE_URL", env_key, base_url=address, **environment | flags)

    file = config_file.load()
    name = env("NIU_PROFILE") or file.default
    claimed = name and any(p.get("key_env") == "NIU_API_KEY" for p in file.profiles.values())
    if env_key and not claimed:
        raise ConfigError(
            "NIU_API_KEY is set but NIU_BASE_URL is not. Set the address that the key belongs "
            "to, or unset the key to use the sandbox."
        )
    if name and not env("NIU_PROFILE") and name.lower() not in (SANDBOX, *file.profiles):
        choices = suggest(name, [*file.profiles, SANDBOX])
        raise not_set_up(f"In {file.path}, default = {quoted(name)} names no profile. {choices}")
    chosen = _named(file, name or SANDBOX, environment, flags, is_flag=False)
    return replace(chosen, by_default=not name)


@lru_cache(maxsize=8)  # a loop may make a Chat for each of its rows
def _at_address(source: str, key: str | None, **settings: str) -> Profile:
    return build("", source, key, settings)


def absent(name: str | None, why: str, protocol: str | None, agent: str | None) -> Profile:
    """Return a placeholder profile, with no address, for a server known only from a journal."""
    return build((name or "").lower(), why, None, _present(protocol=protocol, agent=agent))


def env(name: str) -> str:
    """Return an environment variable without surrounding whitespace, or "" if it is not set."""
    return os.environ.get(name, "").strip()


def settings_of(file: ConfigFile, name: str) -> dict[str, Any]:
    """Return the settings of the named profile. Raise ConfigError if there is no such profile."""
    profiles = {SANDBOX: {}, **file.profiles}
    if name.lower() not in profiles and re.search(r"[.:/]", name):
        raise not_set_up(
            f"No profile in {file.path} has that name. An address starts with https://."
        )
    if name.lower() not in profiles:
        raise not_set_up(f"No profile {quoted(name)} in {file.path}. {suggest(name, profiles)}")
    return profiles[name.lower()]


def _present(**values: str | None) -> dict[str, str]:
    return {name: value for name, value in values.items() if value}


def _named(
    file: ConfigFile, name: str, environment: dict[str, str], flags: dict[str, str], is_flag: bool
) -> Profile:
    """Build the named profile. The environment overrides its settings, unless `is_flag`.

    `is_flag` means that the profile was named explicitly, so the environment only fills gaps.
    """
    own = dict(settings_of(file, name))
    name = name.lower()
    for_sandbox = {key: own.pop(key) for key in list(own) if key.startswith("sandbox_")}
    settings = {**environment, **own, **flags} if is_flag else {**own, **environment, **flags}
    try:
        if settings.get("base_url") and for_sandbox:
            raise ConfigError(f"It has a base_url, so {min(for_sandbox)} does nothing. Remove one.")
        if settings.get("base_url"):
            return build(name, f"profile {name}", _key_of(name, settings), settings)
        if settings.get("model"):
            if "key_env" in settings:
                raise ConfigError("Remove key_env: this model uses its provider's own variable.")
            return build(name, f"profile {name}", None, settings)
        if "key_env" in settings or not (name == SANDBOX or for_sandbox):
            raise ConfigError("It has no base_url. Add the server's address.")
        setup = _sandbox_setup(for_sandbox, is_flag, settings.get("allow_http", False))
        source = "the built-in sandbox" + (f", on {setup.model}" if setup.model else "")
        return build(name, source, None, {**settings, "sandbox": setup})
    except ConfigError as error:
        if name not in file.profiles:
            raise
        error.args = (f"{file.path}, profile {name}: {error}",)
        raise error from None


def _sandbox_setup(own: dict[str, Any], profile_first: bool, allow_http: bool) -> SandboxSetup:
    def choose(name: str) -> Any:
        in_file = own.get(f"sandbox_{name}")
        in_environment = env(f"NIU_SANDBOX_{name.upper()}")
        return (in_file or in_environment) if profile_first else (in_environment or in_file)

    url = choose("model_url") or ""
    model = choose("model") or ""
    library = choose("library")
    key = Secret(env("NIU_SANDBOX_MODEL_KEY"))
    variable = own.get("sandbox_model_key_env")
    # Take the key from the same source as the address, so it never goes to another server.
    if url != env("NIU_SANDBOX_MODEL_URL") or (variable and url == own.get("sandbox_model_url")):
        if variable == "NIU_SANDBOX_MODEL_KEY" and env("NIU_SANDBOX_MODEL_URL") not in ("", url):
            raise ConfigError(
                f"{variable} belongs to NIU_SANDBOX_MODEL_URL. Name another variable."
            )
        if variable and not env(variable):
            raise ConfigError("The variable that sandbox_model_key_env names is not set. Set it.")
        key = Secret(env(variable) if variable else "")
    folder = typed_path(library).absolute() if library else None
    return SandboxSetup(url, model, key, folder, allow_http)


def _key_of(name: str, settings: dict[str, Any]) -> str | None:
    address = settings["base_url"]
    variable = settings.get("key_env")
    place = address.strip().rstrip("/")
    # Two profiles at one address may be two accounts, so a key that one names for itself wins.
    shared = None if variable and env(variable) else _typed_keys.get(place)
    if typed := _typed_for.get((name, place), shared):
        return typed.value
    if not variable:
        return None
    other_address = env("NIU_BASE_URL").rstrip("/") not in ("", address.rstrip("/"))
    if variable == "NIU_API_KEY" and other_address:
        raise ConfigError(
            "NIU_API_KEY belongs to the server in NIU_BASE_URL. Give this profile a variable "
            "of its own in key_env."
        )
    if not env(variable):
        fix = f"Set it to the key, or run %niu connect {name}."
        if _PLAINLY_A_NAME.fullmatch(variable):
            raise not_set_up(f"{variable} is not set. {fix}")
        # It may be the key itself, pasted in the wrong place.
        raise not_set_up(
            f"The variable that key_env names is not set. {fix} "
            "key_env takes a variable's name, never the key itself."
        )
    return env(variable)
