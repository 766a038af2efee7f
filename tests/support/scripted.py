"""A server that says exactly what a test tells it to. It has no code in common with the sandbox."""

import json
import re
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import TIMEOUT

KEY = "sk-scripted-0123456789"
USAGE = {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12, "model": "m-1"}
MAIL = {"tool_use_id": "t1", "name": "gmail_send", "server": "gmail", "input": {"to": "a@b.c"}}
CUT = object()


def sse(name, **data):
    name = name if name == "ping" else f"message.{name}"
    return f"event: {name}\ndata: {json.dumps(data)}\n\n".encode()


def line(kind, **data):
    return (json.dumps({"type": kind, **data}, ensure_ascii=False) + "\n").encode()


def answer(content, **more):
    return {
        "id": 9,
        "chat_id": "c1",
        "role": "assistant",
        "content": content,
        "usage": USAGE,
    } | more


def completed(content, **more):
    return sse("completed", **answer(content, **more))


def delta(text, replace=False):
    return sse("delta", text=text, replace=replace)


def action(kind="tool_approval", payload=None, action_id="act_1"):
    payload = {"tools": [MAIL]} if payload is None else payload
    return sse("action_required", kind=kind, action_id=action_id, payload=payload)


def shown(turn, kind="text/plain"):
    return turn._repr_mimebundle_()[kind]


START = sse("start", chat_id="c1", message_id=9, request_id="req-1")


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.json = json.loads(body) if body else None
        self.close_connection = True
        owner = self.server.owner
        with owner.changed:
            owner.requests.append(self)
            owner.changed.notify_all()
        with suppress(ConnectionError):
            for pattern, handler in reversed(owner.routes):
                if re.fullmatch(pattern, f"{self.command} {self.path.partition('?')[0]}"):
                    return handler(self)
            self.reply({"message": "no route"}, 404)
        return None

    do_POST = do_GET

    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._head(status, {"content_type": "application/json", **headers}, len(data))
        self.wfile.write(data)

    def stream(self, *script, content_type="text/event-stream"):
        """Sends bytes, calls what is callable, and at CUT breaks the connection."""
        self._head(200, {"content_type": content_type, "transfer_encoding": "chunked"})
        for part in script:
            if part is CUT:
                self.cut()
                return
            if callable(part):
                part()
            elif part:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")

    def cut(self):
        self.connection.shutdown(socket.SHUT_RDWR)

    def _head(self, status, headers, length=None):
        self.send_response(status)
        for name, value in {**headers, "content_length": length, "connection": "close"}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()


class Scripted:
    def __init__(self, tls=None):
        self.requests, self.routes, self.rows = [], [], []
        self.changed, self._closed = threading.Condition(), False
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Request)
        self._server.owner = self
        self._server.socket.listen(128)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"
        self.on("POST /chats", lambda request: request.reply({"id": "c1"}))
        self.on("POST /chats/.*/(actions/.*|cancel)", lambda request: request.reply({}))
        self.on("GET /chats/.*/messages", lambda request: request.reply(self.rows))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        with self.changed:
            self._closed = True
            self.changed.notify_all()
        self._server.shutdown()
        self._server.server_close()

    def on(self, pattern, *handlers):
        """Each handler takes one request, and the last takes all the rest."""
        queue = list(handlers)
        self.routes.append((pattern, lambda r: (queue.pop(0) if queue[1:] else queue[0])(r)))

    def streams(self, *script):
        self.on("POST .*/stream", lambda request: request.stream(*script))

    def lines(self, *script):
        kind = "application/x-ndjson"
        self.on("POST /agents/.*", lambda request: request.stream(*script, content_type=kind))

    def posts(self, part):
        return [r for r in self.requests if r.command == "POST" and part in r.path]

    def awaits(self, part, count=1, timeout=TIMEOUT):
        """A step of a script that holds it up until such a POST has come."""

        def wait():
            with self.changed:
                self.changed.wait_for(
                    lambda: self._closed or len(self.posts(part)) >= count, timeout
                )

        return wait

    def silence(self):
        self.awaits("never")()
