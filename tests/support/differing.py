"""Scripted servers that each differ from our guesses in several ways."""

from tests.support.scripted import KEY, MAIL, USAGE, action, answer, delta, line, sse

TOOL_PROMPT = "Send the mail."


def renamed(row, names):
    result = {}
    for name, value in row.items():
        parent, _, leaf = names.get(name, name).rpartition(".")
        (result.setdefault(parent, {}) if parent else result)[leaf] = value
    return result


class Differing:
    """An SSE server that keeps its promises. `by_hand` is what no reply can show."""

    by_hand = ()
    new_chat, decide = "/chats", "/chats/c1/actions/approve-tool"
    field, yes, no = "approved", True, False

    def __init__(self, server):
        self.server, self.rows, self.stored, self.sent, self.decisions = server, [], {}, [], []
        server.routes.clear()
        server.on(f"POST {self.new_chat}", self._create)
        server.on("POST /chats/c1/messages/stream", self._stream)
        server.on("GET /chats/c1/messages", lambda request: request.reply(self.history()))
        server.on(f"POST {self.decide}", self._decide)

    def created(self):
        return {"id": "c1"}

    def history(self):
        return self.rows

    def prompt(self, body):
        return body.get("content")

    def refusal(self, request):
        return None

    def _create(self, request):
        if request.headers["authorization"] != f"Bearer {KEY}":
            request.reply({"message": "bad key"}, 401)
        elif said := self.refusal(request):
            request.reply({"message": said}, 422)
        else:
            self.rows = []
            request.reply(self.created())

    def _decide(self, request):
        word = request.json.get(self.field)
        if word not in (self.yes, self.no):
            request.reply({"message": f"{self.field} must be {self.yes} or {self.no}"}, 422)
            return
        with self.server.changed:
            self.decisions.append(word == self.yes)
            self.server.changed.notify_all()
        request.reply({})

    def _stream(self, request):
        key, prompt = request.headers["idempotency-key"], self.prompt(request.json)
        if prompt is None:
            request.reply({"message": "input.text is required"}, 422)
            return
        if key in self.stored:
            request.reply(self.stored[key])
            return
        number, before = 100 + 2 * len(self.stored), len(self.decisions)
        row = self.stored[key] = answer("Done", id=number + 1, metadata=request.json["metadata"])
        self.rows += [{"id": number, "role": "user", "content": prompt}, row]

        def use_the_tool():
            with self.server.changed:
                if not self.server.changed.wait_for(lambda: self.decisions[before:], 30):
                    return
            approved = self.decisions[before]
            if approved:
                self.sent.append(MAIL)
            status = "completed" if approved else "rejected"
            event = sse("step", steps=[{"key": "k", "status": status, "tool_calls": [MAIL]}])
            request.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

        script = [sse("start", message_id=row["id"]), delta("Done")]
        if prompt == TOOL_PROMPT:
            script += [action(action_id=f"act_{number}"), use_the_tool]
        request.stream(*script, sse("completed", **row))


class Nested(Differing):
    def created(self):
        return {"conversation": {"uuid": "c1"}, "owner": {"id": 4}}

    def history(self):
        names = {"content": "body.text", "role": "author.kind", "usage": "stats.tokens"}
        return {"result": {"items": [renamed(row, names) for row in reversed(self.rows)]}}


class Wordy(Differing):
    by_hand = (
        "bodies.new_chat = { workspace_id = 31 }",
        'paths.approve_tool = "/v2/actions/{action_id}"',
        'send.approved = "decision"',
        'values.approved = "approve"',
        'values.rejected = "deny"',
    )
    decide, field, yes, no = r"/v2/actions/act_\d+", "decision", "approve", "deny"

    def refusal(self, request):
        return None if request.json == {"workspace_id": 31} else "workspace_id is required"

    def created(self):
        return {"data": {"threadId": "c1"}}

    def history(self):
        return {"data": [renamed(row, {"id": "uuid", "metadata": "extra"}) for row in self.rows]}


class Documented(Differing):
    """The example at the top of docs/reference/wire.md."""

    new_chat = "/v2/conversations"

    def refusal(self, request):
        return None if request.headers["x-tenant"] == "acme" else "the X-Tenant header is required"

    def prompt(self, body):
        return body.get("input", {}).get("text")


class Tenanted(Documented):
    by_hand = (
        'paths.new_chat = "/v2/conversations"',
        'send.content = "input.text"',
        'extra_headers.X-Tenant = "acme"',
    )

    def created(self):
        return {"session_id": "c1"}

    def history(self):
        roles = {"user": "HUMAN", "assistant": "AI"}
        return {"turns": [row | {"role": roles[row["role"]]} for row in self.rows]}


def serve_other_lines(server):
    def turn(request):
        number = len(server.rows)
        pair = [
            {"id": number, "role": "user", "text": request.json["content"]},
            {"id": number + 1, "role": "assistant", "text": "1 2 3", "usage": USAGE},
        ]
        server.rows += pair
        lines = [line("chat", thread_id="c1"), line("delta", chunk="1 2 3"), line("done", all=pair)]
        script = [each.replace(b'"type"', b'"event"') for each in lines]
        request.stream(*script, content_type="application/x-ndjson")

    server.on("POST /agents/.*", turn)
