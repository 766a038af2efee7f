"""The other end of every measurement, in a process of its own.

A prompt is JSON that says what to send.
It serves the same text as NiuCore's events and as an OpenAI-style stream.
"""

import asyncio
import json
import time
from itertools import count
from uuid import uuid4

from .texts import answer

ECHOED_KEY = "sk-benchmark-0123456789"

log = {"sent": [], "decided": [], "turn_seconds": []}
decisions = {}
message_ids = count(1)


def event(name, **data):
    return f"event: message.{name}\ndata: {json.dumps(data)}\n\n"


def deltas(shape="prose", size=32_000, step=4, marked=False, **_):
    text = answer(shape, size)
    parts = [text[at : at + step] for at in range(0, len(text), step)]
    return [f"{part} ⟦{n}⟧ " for n, part in enumerate(parts)] if marked else parts


async def paced(items, rate):
    """With no rate, as fast as the socket takes them."""
    began = time.monotonic()
    for number, item in enumerate(items, 1):
        if rate and (wait := began + number / rate - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        yield item


def odd_deltas(job):
    for _ in range(job.get("keys", 0)):
        yield event("delta", text=f"The key is {ECHOED_KEY[:5]}")
        yield event("delta", text=f"{ECHOED_KEY[5:]}.\n\n")
    for _ in range(job.get("rewrites", 0)):
        yield event("delta", text="word " * 2_000, replace=True)


async def niu_turn(job):
    began, said = time.monotonic(), []
    yield event("start", message_id=next(message_ids))
    await asyncio.sleep(job.get("before", 0))
    async for number in paced(range(job.get("steps", 0) * 2), job.get("rate")):
        call = {
            "tool_use_id": f"t{number // 2}",
            "name": "search",
            "input": {"query": "order 8842"},
        }
        status = ("running", "completed")[number % 2]
        yield event("step", steps=[{"key": "search", "status": status, "tool_calls": [call]}])
    for text in odd_deltas(job):
        yield text
    if calls := [{"tool_use_id": f"t{n}", "name": "search"} for n in range(job.get("calls", 0))]:
        yield event("step", steps=[{"key": "many", "status": "running", "tool_calls": calls}])
        for call in calls:
            yield event("step", steps=[{"key": "many", "tool_calls": [{**call, "input": "news"}]}])
    for _ in range(job.get("actions", 0)):
        decided = decisions[action_id := uuid4().hex] = asyncio.Event()
        tools = [{"name": "gmail_send", "input": {"to": "a@example.com"}}]
        yield event(
            "action_required", kind="tool_approval", action_id=action_id, payload={"tools": tools}
        )
        async for text in paced(
            deltas(size=job["burst"] * 20) if job.get("burst") else (), job.get("burst")
        ):
            if decided.is_set():
                break
            said.append(text)
            yield event("delta", text=text)
        await decided.wait()
    async for text in paced(deltas(**job), job.get("rate")):
        said.append(text)
        if job.get("marked"):
            log["sent"].append(time.time())
        yield event("delta", text=text, replace=False)
    await asyncio.sleep(job.get("after", 0))
    log["turn_seconds"].append(time.monotonic() - began)
    yield event("completed", content="".join(said), usage={"total_tokens": 1, "model": "bench"})


async def openai_turn(job):
    def chunk(choices, **more):
        head = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "bench"}
        return f"data: {json.dumps({**head, 'choices': choices, **more})}\n\n"

    await asyncio.sleep(job.get("before", 0))
    yield chunk([{"index": 0, "delta": {"role": "assistant", "content": ""}}])
    for text in deltas(**job):
        yield chunk([{"index": 0, "delta": {"content": text}}])
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    yield chunk([{"index": 0, "delta": {}, "finish_reason": "stop"}], usage=usage)
    yield "data: [DONE]\n\n"


def whole_openai_turn(job, body):
    is_typed = "response_format" in body
    text = '{"topic": "delivery", "stars": 4}' if is_typed else "".join(deltas(**job))
    message = {"role": "assistant", "content": text}
    head = {"id": uuid4().hex, "object": "chat.completion", "created": 1, "model": "bench"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return {**head, "choices": [choice], "usage": usage}


def reply_to(path, body):
    if path.endswith("/stream"):
        return niu_turn(json.loads(body["content"]))
    if path.endswith("/completions"):
        content = body["messages"][-1]["content"]
        job = json.loads(content if isinstance(content, str) else content[0]["text"])
        return openai_turn(job) if body.get("stream") else whole_openai_turn(job, body)
    if path.endswith("/approve-tool"):
        log["decided"].append(time.time())
        decisions.pop(body["action_id"]).set()
    if path == "/log":
        taken = dict(log)
        log.update({name: [] for name in log})
        return taken
    return {"id": uuid4().hex}


async def serve(reader, writer):
    try:
        while True:
            first, *headers = (await reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")
            length = next((int(h[15:]) for h in headers if h.startswith("content-length:")), 0)
            reply = reply_to(first.split()[1], json.loads(await reader.readexactly(length) or "{}"))
            if isinstance(reply, dict):
                data = json.dumps(reply).encode()
                head = b"Content-Type: application/json\r\nContent-Length: %d" % len(data)
                writer.write(b"HTTP/1.1 200 OK\r\n%s\r\n\r\n%s" % (head, data))
                continue
            head = b"Content-Type: text/event-stream\r\nTransfer-Encoding: chunked"
            writer.write(b"HTTP/1.1 200 OK\r\n%s\r\n\r\n" % head)
            async for text in reply:
                writer.write(b"%x\r\n%s\r\n" % (len(text), text.encode()))
                await writer.drain()
            writer.write(b"0\r\n\r\n")
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=512)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
