"""Words an exception from an agent in this process: its cause, and the fix."""

import re
import ssl
import traceback
from collections.abc import Iterator

from ...core.errors import PASSING, ServiceError, described, own_frames
from ...core.secrets import Redactor, current_redactor, without_pieces
from ...core.text import one_line
from .keys import keys_in

_OF_A_MODEL = {"ModelAPIError", "OpenAIError", "AnthropicError"}
_FULL_CONTEXT = re.compile(r"context.(length|window|size)|prompt is too long", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low|billing", re.IGNORECASE)
_BY_STATUS = {
    401: (
        "unauthorized",
        "Check the key: the provider's usual variable, or the one for this address.",
    ),
    403: ("forbidden", "Check what the key may use."),
    404: (
        "unknown_model",
        "Check the model's name, and that an address ends as its API does, as in /v1.",
    ),
    413: ("too_large", "Send less, or smaller files, in a new chat (--new)."),
    429: ("rate_limited", "Wait, or lower the concurrency."),
}
_TOO_LONG = ("length", "max_tokens", "max_output_tokens")
_REFUSED = ("content_filter", "refusal")


def refuse_if_cut(finish_reason: object, is_unfinished: bool) -> None:
    """Raise ServiceError for a model's answer that is not whole."""
    if finish_reason in _TOO_LONG:
        said = "The answer was cut at the model's length limit."
        raise ServiceError(
            "model_error", said, "Ask for less, or raise max_tokens.", retryable=True
        )
    if finish_reason in _REFUSED:
        raise _refusal()
    if is_unfinished:
        said = "The model's stream ended before its answer did."
        raise ServiceError("model_error", said, "Ask again.", retryable=True, cause="cut")


def broken_arguments() -> ServiceError:
    """Return the error for a graph's model whose call has arguments that are no JSON."""
    said = "The model called a tool with arguments that are no JSON, so the call was not run."
    return ServiceError("model_error", said, "Ask again.", retryable=True, cause=PASSING)


def _refusal() -> ServiceError:
    said = "The model refused, or the provider's content filter cut its answer."
    return ServiceError("model_error", said, "Reword the prompt.", retryable=True, cause="refusal")


def error_for(raised: BaseException) -> ServiceError:
    """Return the error with which an exception fails its turn."""
    while isinstance(raised, BaseExceptionGroup):  # as when each fallback model has failed
        raised = raised.exceptions[-1]
    if isinstance(raised, ServiceError):
        return raised
    _learn_the_keys_sent(raised)
    said = one_line(without_pieces(described(raised)), 600).rstrip(".") + "."
    kinds = {kind.__name__ for kind in type(raised).__mro__}
    if "ContentFilterError" in kinds:
        return _refusal()
    if kinds & {"OutputRetriesExceeded", "StructuredOutputError"}:
        said = f"The answer does not fit its type. {said}"
        return ServiceError("bad_shape", said, retryable=True)
    # A tool's own request may fail with a status too, and that is no failure of the model.
    if kinds & _OF_A_MODEL:
        return _of_a_model(raised, said, kinds)
    details = {"traceback": own_frames(raised)}
    return ServiceError(
        "agent_error", said, "Fix that, and ask again.", retryable=True, details=details
    )


def _of_a_model(raised: BaseException, said: str, kinds: set[str]) -> ServiceError:
    status = getattr(raised, "status_code", None)
    cause = ""
    if "ModelContextWindowExceededError" in kinds or _FULL_CONTEXT.search(said):
        code, advice = "context_full", "Start a chat with --new, or send less."
    elif "ModelQuotaExceededError" in kinds or status == 402 or _NO_CREDIT.search(said):
        code, advice = "no_credit", "The account has no credit left. Add some at the provider."
    elif status in _BY_STATUS:
        code, advice = _BY_STATUS[status]
        cause = {429: PASSING, 413: "rejected"}.get(status, "")
    elif any(isinstance(each, ssl.SSLCertVerificationError) for each in _causes(raised)):
        code, advice = (
            "tls_error",
            "The server's certificate is not trusted. Set ca_bundle in a profile.",
        )
    elif status is None:
        code = "model_error"
        advice = "Check that its server runs, its address, and http against https."
        is_absent = any(isinstance(each, ConnectionRefusedError) for each in _causes(raised))
        is_silent = any("Timeout" in type(each).__name__ for each in _causes(raised))
        advice = "It went silent. If it needs longer, raise idle_timeout." if is_silent else advice
        cause = "" if is_absent or is_silent else PASSING
    elif status >= 500 or status == 408 or status < 400:  # an error may follow a stream's 200
        code, advice, cause = "model_error", "Try again later.", PASSING
    else:
        code, advice, cause = "model_error", "Check the settings and the files.", "rejected"
    error = ServiceError(code, said, advice, status=status, cause=cause).before_any_effect()
    if wait := _retry_after(raised):
        error.details["retry_after"] = wait
    if code in ("context_full", "too_large"):
        error.next_step = "new_chat"
    return error


def _retry_after(raised: BaseException) -> float | None:
    headers = getattr(getattr(raised, "response", None), "headers", {})
    given = getattr(raised, "retry_after", None) or headers.get("retry-after", "")
    return float(given) if re.fullmatch(r"\d{1,9}(\.\d+)?", str(given)) else None


def _causes(raised: BaseException | None, depth: int = 12) -> Iterator[BaseException]:
    """Yield the exception and those that led to it."""
    if raised and depth:
        yield raised
        inner = raised.exceptions[-1] if isinstance(raised, BaseExceptionGroup) else None
        yield from _causes(inner or raised.__cause__ or raised.__context__, depth - 1)


def _learn_the_keys_sent(raised: BaseException) -> None:
    """Learn the key of a client that the agent made only as it ran, since a server may quote it."""
    for each in filter(None, (raised, raised.__cause__)):
        for frame, _ in traceback.walk_tb(each.__traceback__):
            client = frame.f_locals.get("self")
            if type(client).__module__.startswith(("openai", "anthropic")):
                current_redactor.get(Redactor()).learn(keys_in(client))


def of_setting(raised: Exception, model: str) -> ServiceError:
    """Return the error for a model that cannot even be set up."""
    said = one_line(without_pieces(str(raised)), 400).rstrip(".") + "."
    if isinstance(raised, ImportError):
        provider = model.partition(":")[0]
        error = ServiceError(
            "not_installed", said, f'Or: pip install "pydantic-ai-slim[{provider}]"'
        )
    elif variable := re.search(r"`(\w+_(?:KEY|TOKEN))`", said):
        error = ServiceError("unauthorized", f"{variable[1]} is not set.", "Set it to your key.")
    else:
        advice = "Name it as PROVIDER:MODEL, or give its server's address after the name."
        error = ServiceError("unknown_model", said, advice)
    return error.before_any_effect()
