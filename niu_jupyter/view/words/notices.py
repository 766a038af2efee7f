"""The words for each notice's code."""

from collections.abc import Callable
from typing import Any

from ...core import moments
from ...core.calls import actions
from ...core.phrases import Phrase
from ...core.turn.events import Notice
from ..language import is_english, say, translated

_CAUSES = {
    "ended_early": Phrase("The stream ended before the turn did."),
    "connection_lost": Phrase("The connection was cut."),
    "silence": Phrase("The server went silent."),
    "key_running": Phrase("This key's turn has not finished."),
    "kernel_lost": Phrase("This turn had not ended when its kernel was lost."),
}
_UNATTENDED = {
    actions.TOOL: Phrase(
        "Rejected {subject}: nobody is here to decide.",
        "Rejected {subject}: nobody is here to decide.",
    ),
    actions.PLAN: Phrase("Rejected the plan: nobody is here to decide."),
    actions.QUESTION: Phrase("Declined the question: nobody is here to decide."),
    actions.CONFIRM: Phrase("Declined the request: nobody is here to decide."),
    actions.AUTH: Phrase("Cancelled {subject}: nobody is here to decide."),
}


def _subject(asks: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the words for what these asks are about, and how many things that is."""
    words = (translated(actions.subject_of(**each)) for each in asks)
    return {"subject": ", ".join(words), "count": sum(len(each["tools"]) or 1 for each in asks)}


def _after_a_break(words: Phrase) -> Callable[..., str]:
    def worded(cause: str, detail: str, **values: Any) -> str:
        if is_english():
            said = detail
        elif cause in _CAUSES:
            said = translated(_CAUSES[cause])
        else:
            said = say("Contact with the turn was lost. (Detail: {detail})", detail=detail)
        return translated(words, cause=said, **values)

    return worded


def _nobody_there(asks: list[dict[str, Any]]) -> str:
    (ask,) = asks
    said = [translated(_UNATTENDED[ask["kind"]], **_subject(asks))]
    if ask["kind"] == actions.TOOL and ask["tools"]:
        tools = ",".join(ask["tools"]).replace(" ", "")
        said.append(say("To approve it in such runs: --allow-unattended {tools}", tools=tools))
    return " ".join(said)


def _shortened(kept: dict[str, str]) -> str:
    said = [
        say("Of {name}, the prompt holds {part}.", name=name, part=part)
        for name, part in kept.items()
    ]
    return " ".join([*said, say("%config Niu.value_budget sets the size.")])


def _not_again(asks: list[dict[str, Any]], at: str) -> str:
    return say(
        "Rejected {subject}: the journal shows the same call as approved on {date}, "
        "and only a person can approve it again.",
        "Rejected {subject}: the journal shows the same call as approved on {date}, "
        "and only a person can approve it again.",
        date=moments.shown(at),
        **_subject(asks),
    )


def _repair_refused(asks: list[dict[str, Any]]) -> str:
    return say(
        "Rejected {subject}: nothing is approved during a correction.",
        "Rejected {subject}: nothing is approved during a correction.",
        **_subject(asks),
    )


def _quoted(count: int, is_cut: bool) -> str:
    said = say(
        "The server's chat has moved on or is gone, so this went to a new one, "
        "with the {count:,} turn above quoted.",
        "The server's chat has moved on or is gone, so this went to a new one, "
        "with the {count:,} turns above quoted.",
        count=count,
    )
    return f"{said} {say('The quote was shortened.')}" if is_cut else said


_WORDS: dict[str, Phrase | Callable[..., str]] = {
    "queued": Phrase("Queued behind an earlier turn in this chat."),
    "resending": Phrase("{cause} Trying again in {seconds:.2g} s."),
    "looking": _after_a_break(Phrase("{cause} Looking for the answer in the history ({reads})…")),
    "looking_after_card": _after_a_break(
        Phrase("{cause} Once you decide, the answer is read from the history.")
    ),
    "looking_cut_off": _after_a_break(
        Phrase(
            "{cause} Looking for the answer in the history ({reads})… "
            "An approval cannot reach you now. If none is needed, wait; or else stop the turn."
        )
    ),
    "looking_blocked": _after_a_break(
        Phrase(
            "{cause} Looking for the answer in the history ({reads})… "
            "The agent waits for a decision that cannot reach you. Stop the turn, then go on."
        )
    ),
    "recovered": _after_a_break(Phrase("{cause} The answer was read from the history.")),
    "key_used": Phrase("This key was used before, so nothing was sent again."),
    "key_without_chat": Phrase(
        "A key counts only in its chat. Add --chat ID to keep it safe across a restart."
    ),
    "moved": Phrase(
        "The profile now has another address, protocol or agent, so this is a new chat."
    ),
    "nothing_held": Phrase(
        "This kernel holds no history of this chat, so the agent was sent none."
    ),
    "new_thread": Phrase(
        "This went to a new thread on the server, with the whole chat. A server that goes by its "
        "own copy of a chat, as Agno does, will have forgotten the earlier turns."
    ),
    "no_result": Phrase(
        "{names} was approved, but no result came. The agent may have forgotten the call."
    ),
    "answered_by_server": Phrase(
        "Your function {name} did not run: the server answered for it. If the agent has a tool "
        "of that name, rename yours."
    ),
    "key_masked": Phrase("The prompt holds a key, which is sent and stored as [key hidden]."),
    "nodes_ran": Phrase(
        "These nodes have finished: {names}. A retry goes on after them "
        "while the graph keeps its checkpoint."
    ),
    "other_agent": Phrase(
        "This prompt has a call that was deferred with another server or version of the agent, or "
        "with other tools, files or data. That call is not run, and this was asked anew."
    ),
    "patch_skipped": Phrase("A change to the agent's state did not apply, and was left out."),
    "not_offered": Phrase(
        "No result came for {names}, which you did not offer. It was not run here."
    ),
    "replayed": Phrase("A replay: this is the stored result of the same turn."),
    "no_approvals": Phrase("Sent without streaming, so no approval could be asked."),
    "no_chat": Phrase(
        "The server named no chat, so the next turn starts another. Check read.chat_id."
    ),
    "unconfirmed": Phrase(
        "This server is unconfirmed: if it ignores our request fields it may act without asking, "
        "or read Reject as yes. %niu doctor checks that."
    ),
    "unconfirmed_never_asks": Phrase(
        "This server is unconfirmed, and {protocol} has no approvals: its agent runs tools without "
        "asking. %niu doctor checks the settings."
    ),
    "stop_unconfirmed": Phrase(
        "Stopped here, but the server did not confirm it: the turn may still be running."
    ),
    "no_way_to_decline": Phrase(
        "This question has no answer that is known to mean no, and the agent might take another "
        "for yes. So nothing was sent, and the turn was stopped."
    ),
    "goes_on": Phrase("This goes on with: {prompt}"),
    "starts_anew": Phrase(
        "This starts a new chat, though it last followed other turns. "
        "To follow them, run the cells above first."
    ),
    "not_run": Phrase("A chat cell above has not run, so the agent has not seen it: {prompt}"),
    "edited_above": Phrase(
        "A cell above was edited since it ran, and this follows its old answer: {prompt}"
    ),
    "not_seen": Phrase("The agent has not seen this turn above, which was added later: {prompt}"),
    "rests_on_deleted": Phrase("The agent has also seen a turn that is no longer above: {prompt}"),
    "older_data": Phrase("This rests on a turn above that read another value of {names}: {prompt}"),
    "chain_shortened": Phrase("The turns above are long, so the agent saw only a part of them."),
    "quoted": _quoted,  # which journals of format 1 hold
    "seen_others": Phrase("The agent has also seen other turns of this chat than those above."),
    "read_a_tools_state": Phrase(
        "This answer read another value of {names}, which a tool changes. --fresh asks again."
    ),
    "unrestored_state": Phrase(
        "This answer read {names}, which a recorded turn's tool had changed. That tool did not run "
        "again, so the change may be missing. Keep such values in a file or a database."
    ),
    "gone_on": Phrase(
        "A later turn has gone on with this one, so it does not stop the cells below."
    ),
    "asked_elsewhere": Phrase("Another process is asking this now. Waiting for its answer…"),
    "callback_failed": Phrase("on_action raised {error}"),
    "nobody_there": _nobody_there,
    "not_again": _not_again,
    "repairing": Phrase(
        "The answer does not fit the schema ({problems}). Asking for a correction…"
    ),
    "repaired": Phrase(
        "The first answer did not fit the schema ({problems}), so this is a correction."
    ),
    "repair_refused": _repair_refused,
    "shortened": _shortened,
    "odd_steps": Phrase("A {event} event held no list of steps, so some may be missing here."),
    "left_out": Phrase(
        "A line of the type {kind} could not be read, and is left out. Check read.{kind}."
    ),
}


def worded(notice: Notice | None) -> str:
    """Return a notice's text in the current language, or "" for no notice.

    A notice stored by another release may be unknown here. It is shown as its code and values.
    """
    if notice is None or not notice.code:
        return ""
    arguments: dict[str, Any] = notice.arguments
    try:
        words = _WORDS[notice.code]
        return words(**arguments) if callable(words) else translated(words, **arguments)
    except (LookupError, TypeError, ValueError, AttributeError):
        return " ".join([notice.code, *map(str, arguments.values())])
