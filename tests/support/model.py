"""A scripted model behind OpenAI's and Anthropic's APIs. The first refuses a bad history.

`call [["mail", {"to": "a"}]]` makes those calls, and `say TEXT` is answered with that text.
`fail 429` gets that status. Results are listed back, and any other prompt gets a count of prompts.
"""

import json
import re
from itertools import count


class Model:
    def __init__(self, server):
        self.url = f"{server.url}/v1"
        self.refused = []
        self.finish_reason = "stop"
        self._server = server
        self._ids = count()
        server.on("POST /v1/chat/completions", self.complete)
        server.on("POST /v1/messages", self._as_anthropic)

    @property
    def requests(self):
        return self._server.posts("/v1/")

    def complete(self, request):
        messages = [m for m in request.json["messages"] if m["role"] != "user" or _parts(m)]
        if problem := _problem(messages):
            self.refused.append(problem)
            return request.reply({"error": {"message": problem}}, 400)
        prompts = [part for each in messages if each["role"] == "user" for part in _parts(each)]
        if failure := re.match(r"fail (\d+) ?(.*)", prompts[-1]):
            return request.reply({"error": {"message": failure[2] or "Scripted."}}, int(failure[1]))
        message = self._answer(messages, prompts)
        finish = "tool_calls" if "tool_calls" in message else self.finish_reason
        usage = {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12}
        head = {"id": f"m{next(self._ids)}", "created": 1, "model": request.json["model"]}
        if not request.json.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return request.reply(
                {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
            )
        chunks = [
            {"choices": [{"index": 0, "delta": message}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {"choices": [], "usage": usage},
        ]
        head["object"] = "chat.completion.chunk"
        events = (f"data: {json.dumps(head | each)}\n\n".encode() for each in chunks)
        return request.stream(*events, b"data: [DONE]\n\n")

    def _as_anthropic(self, request):
        messages = [
            {"role": "tool", "content": part["content"]}
            if part["type"] == "tool_result"
            else {"role": each["role"], "content": [part]}
            for each in request.json["messages"]
            for part in each["content"]
        ]
        prompts = [part for each in messages if each["role"] == "user" for part in _parts(each)]
        answer = self._answer(messages, prompts)
        block, delta = (
            {"type": "text", "text": ""},
            {"type": "text_delta", "text": answer["content"]},
        )
        for call in answer.get("tool_calls", ()):
            block = {
                "type": "tool_use",
                "id": call["id"],
                "name": call["function"]["name"],
                "input": {},
            }
            delta = {"type": "input_json_delta", "partial_json": call["function"]["arguments"]}
        usage = {"input_tokens": 700, "output_tokens": 500}
        head = {"id": "m", "type": "message", "role": "assistant", "content": [], "usage": usage}
        if not request.json.get("stream"):
            whole = (
                {"input": json.loads(delta["partial_json"])}
                if "id" in block
                else {"text": delta["text"]}
            )
            about = {"model": request.json["model"], "stop_reason": "end_turn"}
            return request.reply(head | about | {"content": [block | whole]})
        events = {
            "message_start": {"message": head | {"model": request.json["model"]}},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": "end_turn"}, "usage": usage},
            "message_stop": {},
        }
        lines = (f"event: {n}\ndata: {json.dumps({'type': n, **e})}\n\n" for n, e in events.items())
        return request.stream(*map(str.encode, lines))

    def _answer(self, messages, prompts):
        last_prompt = max(at for at, each in enumerate(messages) if each["role"] == "user")
        results = [" ".join(_parts(m)) for m in messages[last_prompt:] if m["role"] == "tool"]
        if results:
            return {"role": "assistant", "content": "Results: " + "; ".join(results)}
        if prompts[-1].startswith("call "):
            wanted, _ = json.JSONDecoder().raw_decode(prompts[-1][5:])
            calls = [self._call(at, *each) for at, each in enumerate(wanted)]
            return {"role": "assistant", "content": None, "tool_calls": calls}
        if feedback := re.search(r"Feedback: (\w+)", prompts[-1]):  # CrewAI asks what was meant
            return {"role": "assistant", "content": json.dumps({"outcome": feedback[1]})}
        said = re.match("say (.*)", prompts[-1])
        return {"role": "assistant", "content": said[1] if said else f"Prompts: {len(prompts)}"}

    def _call(self, index, name, arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {
            "index": index,
            "id": f"call_{next(self._ids)}",
            "type": "function",
            "function": function,
        }


def _parts(message):
    content = message["content"]
    parts = [content] if isinstance(content, str) else [part.get("text") for part in content]
    # Pydantic AI tells a model in this form that a tool is no longer offered.
    return [part for part in parts if part and not part.startswith("<system")]


def _problem(messages):
    owed = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                return f"The result for {message['tool_call_id']} follows no call."
            owed.remove(message["tool_call_id"])
        elif owed:
            break
        else:
            owed = {call["id"] for call in message.get("tool_calls") or ()}
    return f"No result follows {sorted(owed)}." if owed else ""


def running(*pieces):
    """The prompt that makes the model call the python tool with each of these."""
    return f"call {json.dumps([['python', {'code': code}] for code in pieces])}"
