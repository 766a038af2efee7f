"""The text that is shown for errors.

An error's message is never translated, since programs read it and journals store it. Any other
language shows a translated headline for the error's code, with the message as the detail.
"""

import re

from ...core.errors import NiuError, ServiceError, UsageError
from ...core.phrases import Phrase
from ..language import is_english, say, translated

_FOR_THE_AUTHOR = re.compile(
    r"%niu|%config|(?<!\w)--[a-z]|\b(NIU_\w+|key_env|base_url|(paths|headers|read|send)\.\w)"
)
HEADLINES = {
    "timeout": Phrase("The answer took too long."),
    "bad_file": Phrase("A file cannot be sent."),
    "turn_timeout": Phrase("The turn ran past the service's deadline."),
    "upstream_error": Phrase("The service or its model provider failed."),
    "persistence_failed": Phrase("The turn finished, but the service may not have saved it."),
    "outcome_unknown": Phrase("The service does not know what it stored."),
    "idempotency_outcome_unknown": Phrase("The service does not know what it stored."),
    "no_answer": Phrase("The agent did not finish its answer."),
    "run_error": Phrase("The agent failed."),
    "agent_error": Phrase("The agent's own code failed."),
    "model_error": Phrase("The model failed."),
    "unknown_model": Phrase("There is no such model."),
    "no_credit": Phrase("The account has no credit left."),
    "context_full": Phrase("The chat is too long for the model."),
    "not_installed": Phrase("A library is missing."),
    "expired": Phrase("The agent's question expired."),
    "turn_lost": Phrase("Contact with the turn was lost, and it may still be running."),
    "key_reused": Phrase("This key was used for another prompt in this chat."),
    "key_ignored": Phrase("The server started a new turn in place of a replay."),
    "unknown_action": Phrase("This client cannot answer what the agent asks."),
    "decision_failed": Phrase("A decision could not be delivered."),
    "cancelled": Phrase("The turn ended first."),
    "unauthorized": Phrase("The server wants a valid key."),
    "forbidden": Phrase("The server denied access."),
    "not_found": Phrase("The server has no such chat or path."),
    "conflict": Phrase("This is already running or settled."),
    "rejected": Phrase("The server refused the request."),
    "rate_limited": Phrase("The server is getting too many requests."),
    "server_error": Phrase("The server or a gateway before it failed."),
    "redirect": Phrase("The server redirects to another address."),
    "not_the_api": Phrase("What answered is not the API."),
    "bad_reply": Phrase("The server's reply could not be read."),
    "dns_error": Phrase("The server's name was not found."),
    "connection_refused": Phrase("The server accepts no connections."),
    "connect_timeout": Phrase("The server did not answer."),
    "tls_error": Phrase("No secure connection could be made."),
    "proxy_error": Phrase("The proxy did not connect us to the server."),
    "connection_lost": Phrase("The connection was cut."),
    "silence": Phrase("The server went silent."),
    "not_recorded": Phrase("This is not recorded, and no server can be asked."),
    "interrupted": Phrase("This turn had not ended when its kernel was lost."),
    "journal_unwritable": Phrase("The journal cannot be written."),
    "journal_damaged": Phrase("The journal is damaged."),
    "bad_shape": Phrase("The answer does not fit the schema."),
    "schema_error": Phrase("The schema's own code failed."),
    "not_sent": Phrase("The batch stopped before this was sent."),
    "too_large": Phrase("A size limit was passed."),
    "client_error": Phrase("This package has a bug."),
}


def explained(error: ServiceError, detail: str) -> str:
    """Return `detail` as it is in English, and otherwise after the error's translated headline."""
    if is_english():
        return detail
    if not detail.strip():
        return headline(error)
    return say("{headline} (Detail: {detail})", headline=headline(error), detail=detail.strip())


def headline(error: ServiceError) -> str:
    """Return what the error's code means, in one translated sentence."""
    return translated(HEADLINES.get(error.code, Phrase("Something failed.")))


def in_a_line(error: ServiceError) -> str:
    """Return the error's code, message and advice as one line."""
    return f"{error.code}: {explained(error, f'{error.message} {error.advice}')}".strip()


def failed_send(error: ServiceError, in_doubt: bool) -> str:
    """Return the text for a decision whose sending failed.

    `in_doubt` means that it may have reached the server all the same.
    """
    if in_doubt:
        return say(
            "{cause} Your decision may have arrived, so only it can be sent again.",
            cause=explained(error, error.message),
        )
    return say("Not sent. {cause}", cause=explained(error, f"{error.message} {error.advice}"))


def refusal(error: UsageError) -> str:
    """Return the translated reason why the user's answer was refused."""
    return translated(error.args[0])


def is_for_the_author(text: str) -> bool:
    """Return whether the text names a command or a setting, which an app's visitor cannot use."""
    return bool(_FOR_THE_AUTHOR.search(text))


def for_a_visitor(error: NiuError) -> str:
    """Return an error's message for a visitor to an app, without sentences that name commands."""
    sentences = re.split(r"(?<=\.) ", str(error))
    cause = " ".join(each for each in sentences if not is_for_the_author(each))
    return say("This app cannot go on. Tell whoever runs it: {cause}", cause=cause)
