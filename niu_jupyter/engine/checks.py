"""Refuses a request that its backend cannot carry, before anything is sent."""

from collections.abc import Sequence

from ..backends.base import Backend
from ..backends.registry import only_with
from ..core import limits
from ..core.errors import UsageError
from ..core.turn.events import Feature
from ..core.turn.request import Attachment, Request
from .turn.options import Policy

_FEATURE_WORDS = {
    "approvals": "approvals",
    "keys": "idempotency key",
    "metadata": "metadata",
    "tools": "tools, and so no python",
    "files": "files",
}
CANNOT_DEFER = (
    "To defer, there must be a journal and an agent that can go on from it: a model, an agent in "
    "the kernel, a graph with a checkpointer of its own, or an AG-UI server."
)


def check(backend: Backend, request: Request, policy: Policy) -> None:
    """Raise UsageError if the request or its rules need something that the backend lacks."""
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
            title = "The sandbox" if backend.is_sandbox else backend.title
            raise UsageError(f"{title} takes no {_FEATURE_WORDS[feature]}. {only_with(feature)}")
    check_files(backend, [each for each in request.files if not each.read])
    backend.check(request, policy.toolbox)
    if not request.stream and policy != Policy():
        raise UsageError(
            "Without streaming no approval is asked, so none can be given. "
            "Remove --no-stream, or the rule that approves."
        )


def check_files(backend: Backend, files: Sequence[Attachment]) -> None:
    """Raise UsageError if the files are too large together, or the agent cannot read one."""
    if sum(each.size for each in files) > limits.ATTACHED_BYTES:
        raise UsageError(
            f"The files are past the limit of {limits.ATTACHED_BYTES:,} bytes together."
        )
    backend.check_files(files)
