"""Makes runs that are checked but not started: a new turn, its replay, or its retry."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from ..backends.base import Backend
from ..backends.registry import only_with
from ..core import limits
from ..core.errors import UsageError
from ..core.secrets import masked
from ..core.text import join_surrogates
from ..core.turn import effects
from ..core.turn.events import Feature, Notice, Opened, Original
from ..core.turn.request import Request
from . import delivery
from .connection import Conversation
from .decisions import Policy
from .repair import Checking, Shape
from .run import Run
from .source import Recording
from .throttle import Throttle

_FEATURE_WORDS = {"approvals": "approvals", "keys": "idempotency key", "metadata": "metadata"}

_originals: WeakKeyDictionary[Run, Run] = WeakKeyDictionary()  # of each replay


def new_turn(
    conversation: Conversation,
    request: Request,
    policy: Policy,
    *,
    notices: tuple[Notice, ...] = (),
    magic_flags: str | None = None,
    throttle: Throttle | None = None,
    journal: Callable[[Conversation, Request, Policy], Recording] | None = None,
    shape: Shape | None = None,
) -> Run:
    backend = conversation.connection.backend
    check(backend, request, policy)
    prompt = shape.asking(request.prompt) if shape else request.prompt
    request = replace(request, prompt=masked(join_surrogates(prompt)))
    if recording := journal(conversation, request, policy) if journal else None:
        request = recording.request
    opened = Opened(request, backend.features, notices, magic_flags, journaled=bool(recording))
    source = partial(delivery.live, conversation, throttle=throttle)
    review = Checking(shape, throttle) if shape else None
    return Run(conversation, opened, policy, source, recording, review)


def replay_of(run: Run) -> Run:
    require_ended(run, "replayed")
    backend, first = run.conversation.connection.backend, _originals.get(run, run)
    if "keys" not in backend.features:
        raise UsageError(f"{backend.title} has no idempotency key, so no replay. Use the history.")
    state = first.state
    known = Original(
        state.sent, state.message_id, state.found_key, state.text, (*state.steps.rows,)
    )
    opened = replace(_next_try(run, run.request), original=known)
    # No rule approves anything here: a server that ignored the key would repeat the effect.
    source = partial(delivery.replay, run.conversation)
    recording = run.recording and run.recording.next_try(run.request, run.state, is_replay=True)
    replay = Run(run.conversation, opened, Policy(), source, recording, _review(run, None))
    _originals[replay] = first
    return replay


def last_sent(run: Run) -> Run:
    """A replay that never left says nothing about the turn's effects."""
    return run if run.state.sent else _originals.get(run, run)


def retry_of(run: Run, forced: bool, throttle: Throttle | None = None) -> Run:
    """The caller has seen to it that this is safe, or forced."""
    state, request = last_sent(run).state, run.request
    if state.error and state.error.code == "key_reused":
        request = replace(request, chosen_key=None)  # the key stays with its own prompt
    # A key that never left must go on guarding its turn.
    if state.sent or forced or not request.chosen_key:
        request = request.with_new_key()
    policy = _originals.get(run, run).decisions.policy
    source = partial(delivery.live, run.conversation, throttle=throttle)
    recording = run.recording and run.recording.next_try(request, run.state, is_replay=False)
    opened = _next_try(run, recording.request if recording else request)
    return Run(run.conversation, opened, policy, source, recording, _review(run, throttle))


def _review(run: Run, throttle: Throttle | None) -> Checking | None:
    return replace(run.review, throttle=throttle) if isinstance(run.review, Checking) else None


def require_ended(run: Run, verb: str) -> None:
    if not run.state.ended:
        raise UsageError(f"A turn that is still {run.state.status} cannot be {verb}. Wait first.")


def _next_try(run: Run, request: Request) -> Opened:
    so_far = effects.of_turn(run.state)
    about_the_prompt = tuple(n for n in run.state.opened.notices if n.topic == "shortened")
    return replace(
        run.state.opened,
        request=request,
        notices=about_the_prompt,
        earlier_effects=so_far,
        original=None,
    )


def check(backend: Backend, request: Request, policy: Policy) -> None:
    if not isinstance(request.prompt, str) or not request.prompt.strip():
        raise UsageError("The prompt is empty, or not text. Write what to ask.")
    needs: tuple[tuple[object, str, Feature], ...] = (
        (policy.allow, "--allow", "approvals"),
        (policy.allow_unattended, "--allow-unattended", "approvals"),
        (policy.on_action, "on_action", "approvals"),
        (request.permission_mode, "--permission-mode", "approvals"),
        (request.chosen_key, "--key", "keys"),
        (request.metadata, "--meta", "metadata"),
    )
    for used, option, feature in needs:
        if used and feature not in backend.features:
            lack = f"{backend.title} has no {_FEATURE_WORDS[feature]}"
            raise UsageError(f"{lack}, so {option} cannot work. Remove it.")
    for given, feature in ((request.tools, "tools"), (request.files, "files")):
        if given and feature not in backend.features:
            raise UsageError(f"{backend.title} takes no {feature}. {only_with(feature)}")
    if sum(each.size for each in request.files) > limits.ATTACHED_BYTES:
        raise UsageError(
            f"The files are past the limit of {limits.ATTACHED_BYTES:,} bytes together."
        )
    backend.check(request)
    if not request.stream and policy != Policy():
        raise UsageError(
            "Without streaming no approval is asked, so none can be given. "
            "Remove --no-stream, or the rule that approves."
        )
