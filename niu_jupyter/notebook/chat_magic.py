"""Runs a `%%niuchat` cell as a turn."""

import os
import re
from dataclasses import replace

from ..api.handles import destination_of, inner_of
from ..api.turn import Turn
from ..backends.registry import only_with
from ..core.errors import Stopped, UsageError
from ..core.released import code_runs_in
from ..core.secrets import mask_keys_in, masked
from ..core.text import as_text, one_line, printable
from ..core.turn.events import Notice
from ..engine.conversation import Attempt, Conversation
from ..frontends import choice
from ..frontends.jupyter import run_all
from ..view import language
from ..view.words import wording
from . import from_flags
from .flags import BATCH_FLAGS, CHAT_FLAGS, SERVER, Flags, parse, refuse_flags_in
from .niu.code_commands import add_code_cell
from .prompt.builder import Prompt, with_values
from .prompt.cells import Cell
from .session import Session, lane_of


def niuchat(session: Session, line: str, body: str) -> None:
    """Run `%%niuchat`: parse its flags, then ask one turn or, with `--each`, a batch."""
    flags, question = parse(line, CHAT_FLAGS)
    if "--" not in line.split():
        refuse_flags_in(body, CHAT_FLAGS)
    mask_keys_in(os.environ)  # before a value is shortened, which could cut a key in two
    typed = "\n".join(filter(None, [question, body.strip("\n")]))
    flags = with_values(flags, session.shell.user_ns)
    stray = [flag.name for flag in BATCH_FLAGS if flag.name in flags]
    if stray and "--each" not in flags:
        raise UsageError(f"{stray[0]} is for a batch. Add --each ROWS, or remove it.")
    try:
        if "--each" in flags:
            from .batch_magic import ask_each

            ask_each(session, typed, flags)
        else:
            ask(session, typed, flags)
    except Stopped as stop:
        # Nothing follows a cell magic in its cell, so Run All can be stopped with no red error.
        is_calm = body and choice.is_attended()
        if not (is_calm and run_all.stop_after_this_cell(str(stop), is_said=False)):
            raise


def explain(session: Session, flags: Flags, question: str) -> None:
    """Run `%niu explain`: ask the agent about the last cell that raised an exception."""
    if not (failure := session.recorder.last_failure):
        raise UsageError("No cell has raised an exception yet, so there is nothing to explain.")
    mask_keys_in(os.environ)
    ask(session, question or "Explain this error, and how to fix it.", flags, failure)


def ask(session: Session, typed: str, flags: Flags, about: Cell | None = None) -> None:
    """Build the prompt, plan its turn, and run and show it.

    `about` is a failed cell to quote in the prompt. With `--dry-run`, the request is only printed.
    """
    language.check()
    if "--code" in flags and "--background" in flags:
        raise UsageError("--code needs the cell to wait. Remove --background, or use turn.code.")
    prompt = Prompt(session.shell.user_ns, session.recorder, session.settings.value_budget)
    text = prompt.build(typed, flags, about)
    options = from_flags.options(session, text, flags, prompt.pictures)
    notices = (
        [Notice("shortened", "shortened", {"kept": prompt.shortened})] if prompt.shortened else []
    )
    if "--key" in flags and "--chat" not in flags:
        notices.append(Notice("key", "key_without_chat"))
    session.check_output(flags)  # before the journal counts this turn as asked
    chat = session.chat(flags)
    conversation = inner_of(chat)
    if not flags.keys() & {"--new", "--chat", "--protocol", "--agent"} and session.has_moved(chat):
        notices.append(Notice("moved", "moved"))
    if prompt.pictures and "files" not in conversation.connection.backend.features:
        raise UsageError(
            f"Nothing was sent, because {{{{ {one_line(prompt.pictures[0].name, 60)} }}}} is not "
            f"text. Name the data behind it instead. {only_with('files')}"
        )
    how = options.for_the_engine(
        notices=tuple(notices),
        magic_flags=_follow_up_flags(flags),
        journaling=destination_of(chat).journaling_here(),
        dry_run="--dry-run" in flags,
        lane=lane_of(conversation.connection),
        starts_a_chat=bool(flags.keys() & {"--new", "--chat"}),
        attended=choice.is_attended(session.plain(flags), "--background" not in flags),
    )
    attempt = conversation.plan(replace(options.request, values=prompt.values), how)
    if how.dry_run:
        _show_request(conversation, attempt)
        return
    turn = Turn(chat, attempt)
    session.run(turn, flags)
    if "--code" in flags:
        add_code_cell(session, turn, code_runs_in(inner_of(turn).record.state))


def _follow_up_flags(flags: Flags) -> str:
    """Return the flags for the suggested command that asks the agent to finish this turn.

    They keep the variable, schema, server and tools. They leave out every rule that approves,
    because a repeat needs a person.
    """
    words = ["-o", flags["--output"]] if "--output" in flags else []
    if schema := flags.get("--schema"):
        words += ["--schema", f"{{{{ {schema} }}}}" if " " in schema else schema]
    for name in (flag.name for flag in SERVER):
        if value := flags.get(name):
            words += [name, value if re.fullmatch(r"[\w./-]+", value) else f'"{value}"']
    for name in ("--tools", "--read-only"):
        if name in flags:
            words += [name, ",".join(flags[name])]
    words += [name for name in ("--python", "--plain") if name in flags]
    return " ".join(words)


def _show_request(conversation: Conversation, attempt: Attempt) -> None:
    request = attempt.record.request
    chat_id, quote = conversation.chat.id, ""
    if attempt.recording:
        from ..engine.journaling.playing import preview

        chat_id, quote = preview(attempt.recording)
    connection = conversation.connection
    body = connection.backend.body(chat_id, replace(request, prompt="(below)"))
    lines = [f"Nothing was sent. This would go to {connection.profile.title}:", as_text(body)]
    lines += [*wording.extras(request), "", quote + request.prompt]
    print(printable(masked("\n".join(lines))))
