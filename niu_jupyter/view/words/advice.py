"""How to finish the job of a turn that did not complete, without doing any of it again.

Commands and their explanations hold no markup and no placeholder, whatever a server has sent.
"""

import re

from ...core.calls.actions import A_TOOL
from ...core.phrases import Phrase
from ...core.turn import effects, go_on
from ...core.turn.events import Effects
from ...core.turn.state import TurnState
from ..language import english, say, translated

MOST_NAMED = 12
_OF_THE_ADDRESS = ("tls_error", "dns_error", "not_found", "not_the_api", "redirect")

_RAN = Phrase("already ran: {names}", "already ran: {names}")
_MAY_HAVE_RUN = Phrase("may have run: {names}", "may have run: {names}")


def next_steps(state: TurnState) -> list[tuple[str, str]]:
    """Return the commands that would finish this turn's job, in order, each with what it does."""
    if not state.ended or state.status == "completed":
        return []
    if state.status == "deferred":
        again = "turn.retry()" if state.opened.magic_flags is None else "%niu retry"
        return [(again, say("brings this back to be decided. So does asking the same again."))]
    error = state.error
    if error and (
        error.code in ("not_recorded", "journal_damaged") or error.next_step == "new_chat"
    ):
        return []  # these errors' messages already say what to do
    if state.opened.is_gone_on_with:
        return []
    if state.opened.journaled and state.sent and not effects.safe_to_retry(state):
        fresh = "fresh=True" if state.opened.magic_flags is None else "--fresh"
        again = say("asks it anew, effects and all; without that, the journal keeps it as it is")
        return [*_to_finish(state), (fresh, again)]
    return _to_finish(state)


def _to_finish(state: TurnState) -> list[tuple[str, str]]:
    error = state.error
    if effects.safe_to_retry(state):
        if error and error.code in _OF_THE_ADDRESS:
            does = say("asks again at this address. If you change the address, run the cell again")
        elif error and not error.retryable:
            does = say("asks again once the cause is fixed; nothing has run")
        else:
            does = say("asks again, as a new turn")
        return [("%niu retry", does)]
    so_far = _so_far(effects.of_turn(state))
    if error and error.code == "key_reused":
        shows = say(
            "shows what was done under this key{effects}. "
            "If this prompt is another job, give it another key.",
            effects=so_far,
        )
        return [("%niu history", shows)]
    if error and error.code == "redirect":
        return []  # any other command would be redirected too
    if state.chat_id is None:
        repeats = say(
            "would repeat this turn, which named no chat, "
            "so first see in the service's own UI what it did"
        )
        return [("%niu retry --force", repeats)]
    step = error.next_step if error else "cancel" if state.abandoned else "history"
    features = state.opened.features
    replayed = state.opened.original and state.ended_by_server
    if step == "replay" and not replayed:
        reads = say(
            "reads the stored result with the same key; no new turn{effects}", effects=so_far
        )
        return [("%niu replay", reads)]
    steps = [("%niu history", say("shows what happened{effects}", effects=so_far))]
    if step == "cancel" and "cancel" in features:
        steps.insert(0, ("%niu cancel", say("stops the turn on the server")))
    if error and error.code == "too_large":
        return steps
    if "keys" in features and state.message_id is None:
        # The agent may never have seen the prompt, so it could not go on with it.
        return [*steps, ("%niu replay", say("then finds the turn by its key, or else sends it"))]
    return [
        *steps,
        (_follow_up_command(state), say("then asks the agent to finish, in the same chat")),
    ]


def without_commands(state: TurnState) -> str:
    """Return advice for someone who cannot run commands: whether it is safe to send this again."""
    if not next_steps(state):
        return ""
    so_far = _so_far(effects.of_turn(state))
    if effects.safe_to_retry(state):
        return say("Nothing has run, so it is safe to send this again.")
    if not so_far:
        return say("It is not known how far the agent got.")
    return say(
        "This turn may have had effects{effects}. Sending it again could repeat them.",
        effects=so_far,
    )


def after_a_stop(state: TurnState) -> str:
    """Return the line for a turn that the user has stopped, with any tool that may have run."""
    stopped = say("Stopped{effects}.", effects=_so_far(effects.of_turn(state)))
    return f"{stopped} {say('The server did not confirm it.')}" if state.abandoned else stopped


def refusal(state: TurnState) -> str:
    """Return the message for a refused retry: why it needs `force`, and what to do instead."""
    if state.status == "completed":
        from_python = state.opened.magic_flags is None
        forced = "turn.retry(force=True)" if from_python else "%niu retry --force"
        return f"This turn completed, and may have had effects. {forced} repeats them."
    why = "This turn may have had effects, which a retry would repeat. Instead:"
    if not effects.of_turn(state):
        why = "It is not known how far the agent got, so a retry could repeat its work. Instead:"
    if not effects.may_have_run(state) and not effects.of_turn(state):
        why = "The same request would be refused again."
    with english():  # it is an exception's message
        return "\n".join([why, *as_lines(state)])


def as_lines(state: TurnState) -> list[str]:
    """Return the next steps as indented lines of plain text."""
    lines = []
    for command, does in next_steps(state):
        # A prompt runs to the end of its line, so its explanation goes on the next.
        takes_the_line = command.startswith(("%niuchat", "turn."))
        lines += [f"  {command}", f"    {does}"] if takes_the_line else [f"  {command} {does}"]
    return lines


def _follow_up_command(state: TurnState) -> str:
    prompt = go_on.prompt_for(state.opened.request.prompt)
    if state.opened.magic_flags is None:
        offered = [
            tool.name for tool in state.opened.request.tools if tool.parameters and not tool.note
        ]
        keywords = {
            "schema": state.opened.schema,
            "tools": f"[{', '.join(offered)}]" if offered else "",
        }
        more = "".join(f", {name}={value}" for name, value in keywords.items() if value)
        return f'turn.chat.ask("{prompt}"{more})'
    plain_id = re.fullmatch(r"\w[\w.:-]*", state.chat_id or "")
    chat = f"--chat {state.chat_id}" if plain_id and not state.opened.journaled else ""
    return " ".join(filter(None, ["%niuchat", state.opened.magic_flags, chat, prompt]))


def _so_far(found: Effects) -> str:
    remarks = []
    for certain, words in ((True, _RAN), (False, _MAY_HAVE_RUN)):
        names = [_plain(name) for name, ran in found.items() if ran == certain]
        if (count := len(names)) > MOST_NAMED:
            names[MOST_NAMED:] = [say("and {count} more", count=count - MOST_NAMED)]
        if names:
            remarks.append(translated(words, names=", ".join(names), count=count))
    return f" ({'; '.join(remarks)})" if remarks else ""


def _plain(name: str) -> str:
    return re.sub(r"[^\w./-]", "?", name[:60]) or translated(A_TOOL)
