"""Words an exception from an agent in this process: its cause, and the fix."""

import re
import traceback

from ...core.errors import ServiceError, described
from ...core.jsons import JsonObject
from ...core.secrets import Redactor, current_redactor, without_pieces
from ...core.text import one_line
from .keys import keys_in

ERROR = "error"  # in a RUN_ERROR event, it holds the ServiceError itself
_FULL_CONTEXT = re.compile(r"context.(length|window|size)|prompt is too long", re.IGNORECASE)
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
    429: ("rate_limited", "Wait, or lower the concurrency. If the quota is used up, raise it."),
}
_TOO_LONG = (
    "The answer was cut at the model's length limit.",
    "Ask for less, or raise max_tokens.",
)
_CUT = {
    "length": _TOO_LONG,
    "max_tokens": _TOO_LONG,
    "content_filter": ("The provider's content filter cut the answer.", "Reword the prompt."),
}


def event(raised: BaseException) -> JsonObject:
    error = raised if isinstance(raised, ServiceError) else _error_for(raised)
    return {"type": "RUN_ERROR", ERROR: error}


def refuse_if_cut(finish_reason: object) -> None:
    if words := _CUT.get(str(finish_reason)):
        raise ServiceError("model_error", *words, retryable=True)


def _mask_the_keys_sent(raised: BaseException) -> None:
    """A server may quote the key of a client that the agent made only as it ran."""
    for each in filter(None, (raised, raised.__cause__)):
        for frame, _ in traceback.walk_tb(each.__traceback__):
            client = frame.f_locals.get("self")
            if type(client).__module__.startswith(("openai", "anthropic")):
                current_redactor.get(Redactor()).learn(keys_in(client))


def _error_for(raised: BaseException) -> ServiceError:
    while isinstance(raised, BaseExceptionGroup):  # as when each fallback model has failed
        raised = raised.exceptions[-1]
    _mask_the_keys_sent(raised)
    said = one_line(without_pieces(described(raised)), 600).rstrip(".") + "."
    kinds = {kind.__name__ for kind in type(raised).__mro__}
    status = getattr(raised, "status_code", None)
    if "UnexpectedModelBehavior" in kinds and "output" in said.partition(": ")[2][:40]:
        return ServiceError(
            "bad_shape", f"The answer does not fit its type. {said}", retryable=True
        )
    # A tool's own request may fail with a status too, and that is no failure of the model.
    if not kinds & {"ModelAPIError", "OpenAIError", "AnthropicError"}:
        frames = traceback.extract_tb(raised.__traceback__)
        own = [
            frame for frame in frames if not re.search("site-packages|niu_jupyter", frame.filename)
        ]
        lines = "".join(traceback.format_list(own or frames[-3:]))
        details = {"traceback": without_pieces(lines.rstrip())}
        advice = "Fix that, and ask again."
        return ServiceError("agent_error", said, advice, retryable=True, details=details)
    if "ModelContextWindowExceededError" in kinds or _FULL_CONTEXT.search(said):
        code, advice = "context_full", "Start a chat with --new, or send less."
    elif status in _BY_STATUS:
        code, advice = _BY_STATUS[status]
    elif status is None:
        code, advice = (
            "model_error",
            "Check that its server runs, its address, and http against https.",
        )
    else:
        code, advice = "model_error", "Try again later." if status >= 500 else "Check the settings."
    wait = getattr(raised, "retry_after", None)
    can_wait = code == "rate_limited" and "ModelQuotaExceededError" not in kinds
    retry_after = (1.0 if wait is None else wait) if can_wait else None
    error = ServiceError(code, said, advice, status=status, retry_after=retry_after)
    error.before_any_effect()
    error.next_step = "new_chat" if code in ("context_full", "too_large") else error.next_step
    return error


def of_setting(raised: Exception, model: str) -> ServiceError:
    """For a model that cannot even be set up."""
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
