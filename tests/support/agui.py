"""AG-UI's events, for a scripted server."""

import json

from niu_jupyter import Chat
from niu_jupyter.engine import connection
from niu_jupyter.journal.opened import forget_journals


def event(kind, **data):
    return f"data: {json.dumps({'type': kind, **data})}\n\n".encode()


def say(words, id="m", **more):
    return event("TEXT_MESSAGE_CHUNK", messageId=id, delta=words, **more)


def call(name, id="c", **arguments):
    start = event("TOOL_CALL_START", toolCallId=id, toolCallName=name)
    rest = event("TOOL_CALL_ARGS", toolCallId=id, delta=json.dumps(arguments))
    return start + rest + event("TOOL_CALL_END", toolCallId=id)


def held_call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    calls = [{"id": "c", "type": "function", "function": function}]
    return {"id": "a", "role": "assistant", "toolCalls": calls}


def pause(*interrupts):
    return event("RUN_FINISHED", outcome={"type": "interrupt", "interrupts": interrupts})


DONE = event("RUN_FINISHED")
APPROVAL = {"id": "i", "reason": "tool_call", "toolCallId": "c"}
ASKS = call("mail", to="a") + pause(APPROVAL)
RESULT = event("TOOL_CALL_RESULT", messageId="r", toolCallId="c", content="ok")


def results(body):
    return {m["toolCallId"]: m["content"] for m in body["messages"] if m["role"] == "tool"}


def reopened(path):
    connection.close_all()
    forget_journals()
    return Chat(journal=path)
