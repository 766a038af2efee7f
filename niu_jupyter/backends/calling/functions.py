"""Checks and runs an agent's calls to the user's own functions."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from ...code.analysis import Analysis, Occasion
from ...core.calls.actions import TOOL, Ask
from ...core.calls.steps import PYTHON
from ...core.errors import Misfit
from ...core.secrets import scrubbed
from ...core.turn import replies
from ...core.turn.events import CodeRan, Image, Notice
from ...core.turn.request import Request, ToolResult
from ...runtime.threads import in_own_thread
from ..base import Sink, Toolbox
from .cards import Question
from .steps import StreamedCall

# What the agent is told in place of a call's result.
REJECTED = replies.REJECTED
NOT_RUN = "This call was not run."
NOT_IN_A_REPAIR = "No tool runs during a correction. Answer with what you have."
UNKNOWN = "The turn ended before this call's result came. It may or may not have run."


def card_for(call: StreamedCall) -> Question:
    """Return the card that asks whether a call may run. Its input can be edited."""
    shown = call.shown()
    payload = {"name": shown.name, "input": shown.input}
    return Question(Ask(call.id, TOOL, payload, (shown,), editable=True, takes_a_reason=True), call)


async def problem_with(call: StreamedCall, toolbox: Toolbox) -> str:
    """Check the call's arguments, with any edit. Return why they do not fit, or ""."""
    try:
        if call.checked and call.edited is not None:
            call.checked = await in_own_thread(toolbox.edit, call.checked, call.edited)
        else:
            call.checked = await in_own_thread(toolbox.check, call.name, call.arguments)
    except Misfit as misfit:
        return str(misfit)
    return ""


def watching(sink: Sink, name: str, code: str | None = None) -> AbstractContextManager[None]:
    """Return a context that notes what a call reads, if the turn has a journal."""
    return sink.reading.of_call(name, code) if sink.reading else nullcontext()


async def run(call: StreamedCall, toolbox: Toolbox, analysis: Analysis, sink: Sink) -> ToolResult:
    """Run a checked and approved call, and show the user its code's output or its pictures."""
    occasion = Occasion(analysis, sink.is_a_row)

    def watched() -> ToolResult:
        assert call.checked
        code = call.checked.values.get("code") if call.name == PYTHON else None
        if code and sink.reading:
            code = analysis.with_what_leads_to(code)
        with watching(sink, call.name, code):
            return toolbox.call(call.checked, occasion)

    try:
        result = await in_own_thread(watched)
    finally:
        occasion.is_over.set()
    call.traceback = result.traceback
    if result.code_run:
        sink.emit(CodeRan(result.code_run))
    else:
        for each in result.pictures:
            sink.emit(Image(f"data:{each.media_type};base64,{each.base64}", True))
    if kept := result.shortened:
        sink.emit(Notice(f"shortened {call.name}", "shortened", {"kept": kept}))
    return replace(result, text=scrubbed(result.text))


def status_of(result: ToolResult) -> str:
    """Return the status of the step whose call has this result."""
    return "skipped" if result.did_not_run else "failed" if result.failed else "completed"


def begin_analysis(analysis: Analysis, request: Request) -> Request:
    """Start a turn in the chat's analysis. Return the request, with a note if names are lost."""
    analysis.begin_turn(request.resumed_code, is_resumed=bool(request.resumes))
    if not analysis.has_lost_its_names:
        return request
    gone = (
        "The names that your code made in earlier turns are gone, and so are its changes to the "
        "user's variables. Make them again."
    )
    tools = (
        replace(tool, note=f"{tool.note}\n{gone}") if tool.name == PYTHON else tool
        for tool in request.tools
    )
    return replace(request, tools=tuple(tools))
