"""A scripted model behind Anthropic's API, Chat Completions and Responses, with their rules.

A prompt is a plan: JSON with a list of rounds. Each round may `think`, `say` and make `calls`, and
may first `fail` once with a status. The answer depends only on the request, so two clients that
send the same get the same.
"""

import json


def plan(*rounds):
    return json.dumps(rounds)


class Providers:
    def __init__(self, server):
        self.bodies = []
        self.broken_rules = []
        self._failed = set()
        server.on("POST /v1/messages", lambda request: self._answer(request, _Anthropic))
        server.on("POST /v1/chat/completions", lambda request: self._answer(request, _Chat))
        server.on("POST /v1/responses", lambda request: self._answer(request, _Responses))

    def start_over(self):
        bodies, self.bodies = self.bodies, []
        self._failed.clear()
        return bodies

    def _answer(self, request, api):
        self.bodies.append(request.json)
        items = list(api.items(request.json))
        prompts = [at for at, (kind, _) in enumerate(items) if kind == "prompt"]
        since = items[prompts[-1] :]
        rounds = len({value.rpartition("x")[0] for kind, value in since if kind == "call"})
        step = json.loads(since[0][1])[rounds]
        name = f"t{len(prompts)}r{rounds}"
        if problem := _broken_rule(items, json.loads(since[0][1]), len(prompts), api):
            self.broken_rules.append(problem)
            return request.reply({"error": {"message": problem}}, 400)
        if step.get("fail") and name not in self._failed:
            self._failed.add(name)
            error = {"type": "error", "error": {"type": "api_error", "message": "A bad minute."}}
            return request.reply(error, step["fail"], retry_after="0.01")
        calls = [(f"{name}x{at}", *each) for at, each in enumerate(step.get("calls", ()))]
        events = list(api.events(name, step.get("think"), step.get("say"), calls))
        events = events[: -api.ending] if step.get("cut") else events
        lines = (
            f"event: {each.get('type')}\n" * ("type" in each) + f"data: {json.dumps(each)}\n\n"
            for each in events
        )
        return request.stream(*map(str.encode, lines))


def _broken_rule(items, rounds, turn, api):
    calls, results, thoughts = (
        [value for kind, value in items if kind == wanted]
        for wanted in ("call", "result", "thought")
    )
    if sorted(calls) != sorted(results):
        return f"The calls {calls} have the results {results}."
    for at, step in enumerate(rounds if api is not _Chat else ()):
        name = f"t{turn}r{at}"
        if step.get("think") and f"{name}x0" in calls and f"sealed-{name}" not in thoughts:
            return f"The calls of {name} came without their signed reasoning."
    return ""


def _arguments(given):
    return given if isinstance(given, str) else json.dumps(given)


def _text(content):
    return content if isinstance(content, str) else content[0]["text"]


class _Anthropic:
    ending = 2

    @staticmethod
    def items(body):
        for message in body["messages"]:
            content = message["content"]
            for at, part in enumerate(
                [{"type": "text", "text": content}] if isinstance(content, str) else content
            ):
                if (
                    part["type"] == "text"
                    and message["role"] == "user"
                    and part["text"][:2] == "[{"
                ):
                    yield "prompt", part["text"]
                for kind, field, name in (
                    ("tool_use", "id", "call"),
                    ("tool_result", "tool_use_id", "result"),
                    ("thinking", "signature", "thought"),
                ):
                    if part["type"] == kind and (name != "thought" or at == 0):
                        yield name, part[field]

    @staticmethod
    def events(name, thought, said, calls):
        usage = {"input_tokens": 7, "output_tokens": 5}
        head = {"id": name, "type": "message", "role": "assistant", "content": [], "usage": usage}
        yield {"type": "message_start", "message": head | {"model": "claude-sonnet-4-6"}}
        blocks = []
        if thought:
            signature = {"type": "signature_delta", "signature": f"sealed-{name}"}
            deltas = [{"type": "thinking_delta", "thinking": thought}, signature]
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        for words in [said] if isinstance(said, str) else said or ():
            blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": words}]))
        for call_id, tool, given in calls:
            block = {"type": "tool_use", "id": call_id, "name": tool, "input": {}}
            blocks.append(
                (block, [{"type": "input_json_delta", "partial_json": _arguments(given)}])
            )
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        reason = "tool_use" if calls else "end_turn"
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        yield {"type": "message_stop"}


class _Chat:
    ending = 1

    @staticmethod
    def items(body):
        for message in body["messages"]:
            if message["role"] == "user" and _text(message["content"])[:2] == "[{":
                yield "prompt", _text(message["content"])
            if message["role"] == "tool":
                yield "result", message["tool_call_id"]
            yield from (("call", call["id"]) for call in message.get("tool_calls") or ())

    @staticmethod
    def events(name, thought, said, calls):
        def chunk(delta, reason=None):
            head = {"id": name, "created": 1, "model": "gpt-4o", "object": "chat.completion.chunk"}
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

        yield chunk({"role": "assistant"} | ({"reasoning_content": thought} if thought else {}))
        if said:
            yield chunk({"content": said})
        for index, (call_id, tool, given) in enumerate(calls):
            function = {"name": tool, "arguments": _arguments(given)}
            call = {"index": index, "id": call_id, "type": "function", "function": function}
            yield chunk({"tool_calls": [call]})
        yield chunk({}, "tool_calls" if calls else "stop")


class _Responses:
    ending = 1

    @staticmethod
    def items(body):
        for item in body["input"]:
            if item.get("role") == "user" and _text(item["content"])[:2] == "[{":
                yield "prompt", _text(item["content"])
            for kind, field, name in (
                ("function_call", "call_id", "call"),
                ("function_call_output", "call_id", "result"),
                ("reasoning", "encrypted_content", "thought"),
            ):
                if item.get("type") == kind:
                    yield name, item[field]

    @staticmethod
    def events(name, thought, said, calls):
        output = []
        if thought:
            summary = [{"type": "summary_text", "text": thought}]
            sealed = {"summary": summary, "encrypted_content": f"sealed-{name}"}
            output.append({"type": "reasoning", "id": f"rs_{name}", **sealed})
        for at, words in enumerate([said] if isinstance(said, str) else said or ()):
            content = [{"type": "output_text", "text": words, "annotations": []}]
            message = {"role": "assistant", "status": "completed", "content": content}
            output.append({"type": "message", "id": f"msg_{name}{at}", **message})
        for call_id, tool, given in calls:
            call = {"call_id": call_id, "name": tool, "arguments": _arguments(given)}
            output.append({"type": "function_call", "id": f"fc_{call_id}", **call})
        head = {
            "id": name,
            "object": "response",
            "created_at": 1,
            "model": "gpt-6.1-sol",
            "tools": [],
        }
        head |= {"parallel_tool_calls": True, "tool_choice": "auto"}
        yield {
            "type": "response.created",
            "response": head | {"status": "in_progress", "output": []},
        }
        for index, item in enumerate(output):
            place = {"output_index": index, "item_id": item["id"]}
            empty = {"message": {"content": []}, "function_call": {"arguments": ""}}
            begun = item | empty.get(item["type"], {"summary": [], "encrypted_content": None})
            yield {"type": "response.output_item.added", "item": begun, **place}
            if item["type"] == "message":
                delta = {"delta": item["content"][0]["text"], "content_index": 0, "logprobs": []}
                yield {"type": "response.output_text.delta", **delta, **place}
            elif item["type"] == "function_call":
                delta = {"delta": item["arguments"]}
                yield {"type": "response.function_call_arguments.delta", **delta, **place}
            else:
                part = {"summary_index": 0, "part": {"type": "summary_text", "text": ""}}
                yield {"type": "response.reasoning_summary_part.added", **part, **place}
                delta = {"summary_index": 0, "delta": thought}
                yield {"type": "response.reasoning_summary_text.delta", **delta, **place}
            yield {"type": "response.output_item.done", "item": item, **place}
        yield {
            "type": "response.completed",
            "response": head | {"status": "completed", "output": output},
        }
