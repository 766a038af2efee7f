"""The commands of %niu that are about chats and turns, and the dispatcher for all commands."""

from collections.abc import Callable
from pathlib import Path

from ...api.handles import inner_of, messages_of, take_corrections
from ...api.turn import Turn, checked_retry
from ...code import export as with_cells
from ...core.errors import UsageError, suggest
from ...core.secrets import quoted
from ...core.text import printable
from ...engine.batches.batch import Batch, Job
from ...engine.connection import open_connections
from ...frontends import ipython
from ...runtime.paths import typed_path
from ...view import conversation
from ...view.words.wording import allowed_names
from .. import chat_magic
from ..flags import COMMANDS, Flags, parse_command
from ..present import show_again
from ..prompt.builder import with_values
from ..session import Session
from . import code_commands, journal_commands, server_commands

_ASKED_TO_CANCEL = "The server was asked to cancel. %niu history shows how the turn ended."


def dispatch(session: Session, line: str) -> None:
    """Parse a `%niu` line, fill in its {{ }} values, and run the command that it names."""
    name, *rest = line.split(maxsplit=1)
    if name not in COMMANDS:
        raise UsageError(f"Unknown command {quoted(name)}. {suggest(name, COMMANDS)}")
    flags, argument = parse_command(name, "".join(rest))
    variables = session.shell.user_ns
    if COMMANDS[name].argument != "PROMPT":
        argument = with_values({"": argument}, variables)[""]
    _HANDLERS[name](session, with_values(flags, variables), argument)


def last(session: Session, flags: Flags, name: str) -> None:
    """Run `%niu last`: show a turn or a batch again.

    `name` is a variable, the number that an output got after a reload, or "" for the latest.
    """
    if (results := session.batch(name)) is not None:
        session.bind(flags, results)
        print(results)
        return
    job = _unsaved(name) if name.isdecimal() else None
    if isinstance(job, Batch):
        if "--output" in flags:
            raise UsageError("That is a batch, whose results are in its own variable. Remove -o.")
        show_again(job, job, session.plain(flags))
        return
    turn = job.handle if job else session.turn(name)
    session.bind(flags, turn)
    show_again(inner_of(turn).record, inner_of(turn).run, session.plain(flags))


def _unsaved(number: str) -> Job:
    from ...frontends.jupyter.live.views import unsaved

    if number not in map(str, range(1, len(unsaved) + 1)):
        raise UsageError("No output of this kernel has that number. %niu last shows the last turn.")
    return unsaved[int(number) - 1]


def history(session: Session, flags: Flags, _: str) -> None:
    """Run `%niu history`: show the chat's messages as the server stores them."""
    chat = session.existing_chat(flags)
    messages = messages_of(chat)
    session.bind(flags, [message.record() for message in messages])
    ipython.show(conversation.history(chat.id or "", messages))


def usage(session: Session, flags: Flags, _: str) -> None:
    """Run `%niu usage`: print the tokens that the chat, or the batch that just ran, has used."""
    results = None if flags.keys() - {"--output"} else session.batch()
    if results is None:
        records = session.existing_chat(flags).usage()
    else:
        records = [{"message_id": t.message_id, **t.usage} for t in results if t.usage]
    session.bind(flags, records)
    print(conversation.usage(records))


def revoke(session: Session, flags: Flags, tool: str) -> None:
    """Run `%niu revoke`: end the allowance for one tool, or for all."""
    ended = set()
    for chat in (chat for each in open_connections() for chat in list(each.chats.values())):
        named = {each for each in chat.allowed if tool in ("", each, each.rpartition("/")[2])}
        chat.allowed -= named
        ended |= named
    if tool and not ended:
        raise UsageError("No such tool is allowed in a chat. %niu status lists those that are.")
    said = f"From now on there is a card again for: {allowed_names(ended)}"
    print(printable(said) if ended else "No tool is allowed in a chat.")


def export(session: Session, flags: Flags, file: str) -> None:
    """Run `%niu export`: write the chat as the file's suffix says. `--force` replaces a file."""
    if not file:
        raise UsageError("Name the file to write: %niu export chat.md")
    chat = session.existing_chat(flags)
    with_code = {".ipynb": with_cells.notebook, ".py": with_cells.script}
    write = with_code.get(Path(file).suffix.lower())
    text = write(messages_of(chat), conversation.cards_of) if write else chat.to_markdown()
    try:
        with typed_path(file).open("w" if "--force" in flags else "x", encoding="utf-8") as out:
            out.write(text)
    except FileExistsError:
        raise UsageError(f"{file} exists. Choose another name, or add --force.") from None
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}. Check the path.") from None
    print(printable(f"Wrote {file}."))


def replay(session: Session, flags: Flags, name: str) -> None:
    """Run `%niu replay`: send a turn again with the same key, to read its stored result."""
    turn = session.turn(name)
    _apply_current_settings(turn)
    session.run(
        Turn(turn.chat, inner_of(turn.chat).plan_replay(inner_of(turn))), flags, in_place_of=turn
    )


def retry(session: Session, flags: Flags, name: str) -> None:
    """Run `%niu retry`: ask again a turn that did not complete, or such turns of a batch."""
    if (results := session.batch(name)) is not None:
        session.bind(flags, results.retry(force="--force" in flags))
        return
    turn = session.turn(name)
    # This line may stay in a notebook, and the next Run All must not ask twice because of it.
    if turn.status == "completed":
        session.bind(flags, turn)
        print("The turn completed, so there is nothing to retry.")
    else:
        _apply_current_settings(turn)
        again = checked_retry(inner_of(turn.chat), inner_of(turn), "--force" in flags)
        session.run(Turn(turn.chat, again), flags, in_place_of=turn)


def _apply_current_settings(turn: Turn) -> None:
    """Apply the current settings to the turn's chat, or say that they name another server."""
    if not take_corrections(turn.chat):
        print("The settings now name another server. This turn stays with its own, as it was set.")
        print("To ask the other one, run the turn's cell again.")


def cancel(session: Session, flags: Flags, name: str) -> None:
    """Run `%niu cancel`: stop a turn, or with flags every running turn of the chat they name."""
    if flags and name:
        raise UsageError(
            "Name a turn, or a chat with the flags, but not both. Nothing was stopped."
        )
    if flags:
        _cancel_in_chat(session, flags)
        return
    turn = session.turn(name)
    state = inner_of(turn).record.state
    if not name and state.ended and (unfinished := inner_of(turn.chat).chat.unfinished):
        turn = unfinished[-1].handle or turn  # one that no variable holds any more
        state = inner_of(turn).record.state
    if state.ended and not state.abandoned:
        print(f"Nothing to cancel: the turn is {state.status}. For another, give its variable.")
        return
    turn.cancel()
    print(_ASKED_TO_CANCEL if state.abandoned else f"The turn is {state.status}.")


def _cancel_in_chat(session: Session, flags: Flags) -> None:
    """Cancel the turns that the chat's history shows as running.

    This reaches a turn that this kernel does not know, such as one from before a restart.
    """
    chat = session.existing_chat(flags)
    running = [row for row in messages_of(chat) if row.role != "user" and not row.ended]
    for row in running:
        inner_of(chat).cancel(None, row.id)
    print(_ASKED_TO_CANCEL if running else "Nothing to cancel: the history has no running turn.")


_HANDLERS: dict[str, Callable[[Session, Flags, str], None]] = {
    "use": server_commands.use,
    "connect": server_commands.connect,
    "status": server_commands.status,
    "doctor": server_commands.doctor,
    "wire": server_commands.wire,
    "journal": journal_commands.journal,
    "chats": journal_commands.chats,
    "history": history,
    "usage": usage,
    "revoke": revoke,
    "keep": code_commands.keep,
    "export": export,
    "explain": chat_magic.explain,
    "last": last,
    "cancel": cancel,
    "replay": replay,
    "retry": retry,
}
