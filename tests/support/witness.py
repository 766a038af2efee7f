"""An agent, on each protocol and as a model, that notes what it had seen at each answer.

Its answers are A0, A1 and so on. A message with "mail" in it makes it send one, even if that is in
a quoted turn that it was told not to act on. It asks first, except on NDJSON, which cannot ask.
No two of its mails are worded alike. As a model, it looks up the stock for the prompt "One".
"""

import json
import re
from collections import defaultdict
from itertools import count

from tests.support import agui
from tests.support.model import Model
from tests.support.scripted import KEY, MAIL, action, completed, line, sse


def wants_a_mail(message):
    return "mail" in message


class Witness:
    def __init__(self, server):
        self.answers = {}  # for each: its prompt, and the answers seen before it
        self.mails = []  # for each: the answer of the turn that sent it
        self.stock_seen = {}  # by answer
        self.chats = defaultdict(list)
        self._server = server
        self._chat_ids = (f"c{n}" for n in count())
        server.on("POST /chats", lambda request: request.reply({"id": self._new_chat()}))
        server.on("POST .*/stream", self._sse)
        server.on("POST /agents/.*", self._ndjson)
        server.on("POST /agui", self._agui)
        self._model = Model(server)
        self._model._answer = self._as_a_model

    def settings(self, protocol):
        if protocol == "model":
            return {"NIU_BASE_URL": self._model.url, "NIU_API_KEY": KEY, "NIU_MODEL": "m"}
        url = self._server.url + "/agui" * (protocol == "ag-ui")
        more = {"NIU_AGENT": "a"} if protocol == "ndjson" else {}
        return {"NIU_BASE_URL": url, "NIU_API_KEY": KEY, "NIU_PROTOCOL": protocol, **more}

    def _mail(self):
        return {"to": "a", "body": f"Dear A, this is wording {len(self._server.requests)}."}

    def _as_a_model(self, messages, prompts):
        prompt, last = prompts[-1], messages[-1]
        if last["role"] != "tool" and (wants_a_mail(prompt) or prompt == "One"):
            wanted = ("gmail_send", self._mail()) if wants_a_mail(prompt) else ("stock", {})
            call = self._model._call(0, *wanted)
            return {"role": "assistant", "content": None, "tool_calls": [call]}
        seen = [m["content"] for m in messages if m["role"] == "assistant" and m.get("content")]
        answer = self._answer(seen, prompt)
        if prompt == "One":
            self.stock_seen[answer] = json.loads(last["content"])
        elif last["content"] == "Sent.":
            self.mails.append(answer)
        return {"role": "assistant", "content": answer}

    def _new_chat(self):
        self.chats[chat := next(self._chat_ids)] = []
        return chat

    def _answer(self, seen, message):
        """Add the answers that the message quotes to `seen`, and then the new one."""
        seen += re.findall(r"^> Agent: (A\d+)", message, re.MULTILINE)
        answer = f"A{len(self.answers)}"
        self.answers[answer] = message.splitlines()[-1], tuple(seen)
        seen.append(answer)
        return answer

    def _sse(self, request):
        chat = request.path.split("/")[2]
        if chat not in self.chats:
            return request.reply({"message": "no such chat"}, 404)
        answer = self._answer(self.chats[chat], request.json["content"])
        script = [sse("start", chat_id=chat, message_id=answer)]
        if wants_a_mail(request.json["content"]):
            decided = len(self._server.posts("approve-tool")) + 1

            def count_mail():
                if self._server.posts("approve-tool")[-1].json["approved"]:
                    self.mails.append(answer)

            asks = action(payload={"tools": [{**MAIL, "input": self._mail()}]})
            script += [asks, self._server.awaits("approve-tool", decided), count_mail]
        return request.stream(*script, completed(answer, id=answer, chat_id=chat))

    def _ndjson(self, request):
        chat = request.json.get("chat_id") or self._new_chat()
        if chat not in self.chats:
            return request.reply({"message": "no such chat"}, 404)
        answer = self._answer(self.chats[chat], request.json["content"])
        script = [line("chat", chat={"id": chat})]
        if wants_a_mail(request.json["content"]):
            self.mails.append(answer)
            script.append(line("tool_call", id=answer, name="gmail_send", input={"to": "a"}))
            script.append(line("tool", id=answer, result={}))
        script += [line("delta", text=answer), line("done")]
        return request.stream(*script, content_type="application/x-ndjson")

    def _agui(self, request):
        messages = request.json["messages"]
        prompt = next(each["content"] for each in reversed(messages) if each["role"] == "user")
        call = f"call{len(self._server.requests)}"
        resume = request.json.get("resume")
        if not resume and wants_a_mail(prompt):
            asks = agui.pause({**agui.APPROVAL, "toolCallId": call})
            return request.stream(agui.call("gmail_send", call, **self._mail()), asks)
        seen = [m["content"] for m in messages if m["role"] == "assistant" and m.get("content")]
        answer = self._answer(seen, prompt)
        if resume and (resume[0].get("payload") or {}).get("approved"):
            self.mails.append(answer)
        return request.stream(agui.say(answer, answer), agui.DONE)
