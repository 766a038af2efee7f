"""The commands of %niu that are about the server."""

import getpass
import json
import os
from dataclasses import replace
from functools import partial

from ...api.handles import inner_of
from ...api.options import arguments
from ...api.options.checked import Options
from ...backends import tapes
from ...backends.registry import BACKENDS
from ...config import choice, config_file
from ...config.local import Local
from ...config.profile import Profile, checked_key
from ...core.errors import UsageError
from ...core.secrets import Secret, quoted
from ...core.text import one_line, visible
from ...doctor import Doctor
from ...engine import connection
from ...engine.checks import check
from ...frontends.choice import current as current_frontend
from ...runtime.network import checked_address
from ...view.words.wording import allowed_names
from .. import from_flags
from ..flags import Flags, price
from ..session import Session

EXCHANGES_SHOWN = 5


def connect(session: Session, flags: Flags, target: str) -> None:
    """Run `%niu connect`: ask for a key, and send later cells to this profile or address."""
    file = config_file.load()
    target = target or session.settings.profile or choice.usual_target(file) or ""
    if not target:
        if not current_frontend().attended:
            raise UsageError("Nobody is here to type. Set NIU_BASE_URL and NIU_API_KEY.")
        target = input("The server's address, or a profile: ").strip()
    is_address = "://" in target
    address = target if is_address else choice.settings_of(file, target).get("base_url", "")
    key = _ask_for_key(checked_address(address)) if address else None
    profile = choice.connect_to(target, key, flags.get("--protocol"), flags.get("--agent"))
    session.settings.profile = ""
    session.standing = {}
    session.used = ""
    unchecked = "" if profile.sandbox else " Nothing was sent yet; %niu doctor tries it."
    print(visible(f"Cells now go to {_server(profile)}.{unchecked}"))


def use(session: Session, flags: Flags, target: str) -> None:
    """Run `%niu use`: send later cells to a model, or to the agent in a variable."""
    if flags and not target:
        flags = session.standing | flags
        target = session.used
        if not (target or flags.keys() & {"--instructions", "--agent-version", "--price"}):
            _require_that_it_can_offer(session, flags, session.profile({}))
            session.standing = flags
            print("Later cells have these flags.")
            return
    name, _, address = target.partition(" ")
    if not name or "://" in name or (address and "://" not in address):
        raise UsageError(
            "Name a model or a variable, as in: %niu use anthropic:MODEL, "
            "%niu use qwen3:8b http://localhost:11434/v1 or %niu use my_agent"
        )
    local = Local(name, flags.get("--instructions", ""), price=arguments.prices(price(flags)))
    if name.isidentifier() and not address:
        local = replace(local, model="", variable=name, look_up=partial(_agent_in, session, name))
    profile = choice.resolve(local=local, base_url=address or None)
    # All that can be refused is tried first, so that a mistake leaves the old choice in force.
    _require_that_it_can_offer(session, flags, profile)
    profile = choice.use(local, address, flags.get("--agent-version", ""))
    session.settings.profile = ""
    session.standing = flags
    session.used = target
    print(visible(f"Cells now go to {profile.title}."))


def _require_that_it_can_offer(session: Session, flags: Flags, profile: Profile) -> None:
    options = Options.of({"prompt": "?", **from_flags.keywords_of_use(session, flags)})
    check(connection.connect(profile).backend, options.request, options.policy)


def _agent_in(session: Session, name: str) -> object:
    if (agent := session.shell.user_ns.get(name)) is None:
        raise UsageError(
            f"There is no variable {quoted(name)}. Run the cell that makes the agent. "
            "A model is named as PROVIDER:MODEL, or with its address after it."
        )
    return agent


def status(session: Session, flags: Flags, _: str) -> None:
    """Run `%niu status`: print the server and chat that the next cell would use."""
    profile = session.profile(flags)
    turn = session.last
    is_documented = not BACKENDS[profile.protocol].is_guessed
    is_known = profile.confirmed or profile.sandbox or is_documented
    last_turn = "none"
    if turn:
        last_turn = turn.status + (f" ({turn.error.code})" if turn.error else "")
    rows = {
        "server": _server(profile),
        "protocol": profile.protocol + (f", agent {profile.agent}" if profile.agent else ""),
        "key": "not needed" if profile.sandbox else "set" if profile.key else "none",
        "confirmed": "yes" if is_known else "no; see %niu doctor",
        "chat": session.chat(flags).id or "none yet",
        "last turn": last_turn,
        "config file": config_file.location(),
    }
    if profile.local:
        standing = {
            name[2:]: ", ".join(session.standing.get(name, ()))
            for name in ("--tools", "--read-only")
        }
        own = {
            "instructions": one_line(profile.local.instructions, 200),
            **standing,
            "python": "offered" if "--python" in session.standing else "",
            "on-action": session.standing.get("--on-action", ""),
            "version": profile.agent_version,
        }
        rows = (
            {"in use": profile.title}
            | {name: value for name, value in own.items() if value}
            | {name: rows[name] for name in ("chat", "last turn", "config file")}
        )
    if allowed := inner_of(session.chat(flags)).chat.allowed:
        rows["allowed"] = f"{allowed_names(allowed)} (until %niu revoke)"
    print("\n".join(visible(f"{name:12} {value}") for name, value in rows.items()))


def doctor(session: Session, flags: Flags, tool_prompt: str) -> None:
    """Run `%niu doctor`: check the server, and print the findings and any settings to paste."""
    profile = session.profile(flags)
    if profile.local:
        raise UsageError("The doctor checks a server's protocol. To try a model, ask it something.")
    connected = connection.connect(profile)
    if tool_prompt and "approvals" not in connected.backend.features:
        title = connected.backend.title
        raise UsageError(f"{title} has no approvals, so a tool would just run. Give no prompt.")
    server = visible(profile.source if profile.name else profile.base_url)
    print(f"Checking {server} in a new chat. This spends a turn or two.\n", flush=True)
    examination = Doctor(connected, tool_prompt)
    for finding in examination.examine():
        detail = f": {finding.detail}" if finding.detail else ""
        print(visible(f"{finding.outcome:10} {finding.check}{detail}"), flush=True)
        if finding.reply:
            print(visible(f"{'':10} The server said: {finding.reply}"))
    if examination.lines:
        print("\n".join(map(visible, _to_paste(profile, examination.lines))))
    print(f"\n{examination.verdict()}")


def wire(session: Session, flags: Flags, count: str) -> None:
    """Run `%niu wire`: print the latest requests and replies, with secrets masked."""
    if count and not (count.isdecimal() and 0 < int(count[:9]) <= tapes.KEPT):
        raise UsageError(f"%niu wire takes a number from 1 to {tapes.KEPT}.")
    kept = tapes.recent.shown()
    session.bind(flags, last := kept[-int(count or EXCHANGES_SHOWN) :])
    if len(last) < len(kept):
        print(f"The last {len(last)} of {len(kept)}. %niu wire {len(kept)} shows all.\n")
    print("\n\n".join(map(str, last)) or "Nothing has been sent from this kernel yet.")


def _to_paste(profile: Profile, lines: list[str]) -> list[str]:
    if profile.name:
        where = f"[profiles.{profile.name}], in place of any line with the same name"
        return ["", f"Paste into {where}:", "", *lines]
    server = {"base_url": profile.base_url, "protocol": profile.protocol, "agent": profile.agent}
    if profile.key and profile.key.value == os.environ.get("NIU_API_KEY", "").strip():
        server["key_env"] = "NIU_API_KEY"
    head = [f"{name} = {json.dumps(value)}" for name, value in server.items() if value]
    head = [line for line in head if not any(each.split()[0] == line.split()[0] for each in lines)]
    advice = f"Paste into {config_file.location()}, then run %niu connect mine:"
    return ["", advice, "", "[profiles.mine]", *head, *lines]


def _ask_for_key(address: str) -> Secret | None:
    if not current_frontend().attended:
        return None
    return checked_key(getpass.getpass(f"Key for {address} (empty keeps the configured one): "))


def _server(profile: Profile) -> str:
    return profile.source if profile.sandbox else f"{profile.title} ({profile.source})"
