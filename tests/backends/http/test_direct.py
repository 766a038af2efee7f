"""Our connection reads replies as httpx's own does, on real sockets."""

import asyncio
import gzip
import socket
import ssl
import struct
import threading
from contextlib import contextmanager, suppress
from unittest.mock import Mock, PropertyMock

import httpx
import pytest
import trustme

from niu_jupyter.backends.http import direct
from niu_jupyter.backends.http.reply import EAGER_READS, MOST_UNREAD, Reply
from niu_jupyter.runtime import loop
from tests.support.scripted import START, completed
from tests.support.waiting import TIMEOUT, until

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
ZIPPED = gzip.compress(b"hello")
REPLIES = {
    "sized": HELLO,
    "chunked": CHUNKED + b"2\r\nhe\r\n3;note=1\r\nllo\r\n0\r\nTrailer: 1\r\n\r\n",
    "until closed": b"HTTP/1.0 200 OK\r\n\r\nhello",
    "empty": b"HTTP/1.1 204 No Content\r\n\r\n",
    "no reason": b"HTTP/1.1 404\r\nContent-Length: 0\r\n\r\n",
    "after an interim reply": b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + HELLO,
    "bare line feeds": b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello",
    "padded": OK + b"A:  b \r\nTransfer-Encoding: chunked \r\n\r\n5 \r\nhello\r\n0\r\n\r\n",
    "chunked and sized": OK + b"Content-Length: 1\r\n" + CHUNKED[17:] + b"2\r\nhe\r\n0\r\n\r\n",
    "a folded header": OK + b"A: b\r\n c\r\n" + HELLO[17:],
    "the size twice": OK + b"Content-Length: 5\r\n" + HELLO[17:],
    "compressed": OK + b"Content-Encoding: gzip\r\n\r\n" + ZIPPED,
    "a second reply": HELLO + HELLO.replace(b"hello", b"stray"),
    "nothing": b"",
    "not HTTP": b"SSH-2.0-OpenSSH\r\n\r\n",
    "cut in the head": OK + b"Content-",
    "cut short": HELLO[:-1],
    "cut between chunks": CHUNKED + b"2\r\nhe\r\n",
    "a bad chunk": CHUNKED + b"2\r\nhe\r\nxyz\r\n",
    "two sizes": OK + b"Content-Length: 4\r\n" + HELLO[17:],
    "an endless header": OK + b"A: " + b"a" * 1_000_000 + b"\r\n" + HELLO[17:],
}


@contextmanager
def listening(*handlers, tls=None):
    """Each handler gets one connection, whose request has been read."""

    def serve():
        for handle in handlers:
            with suppress(OSError):
                accepted = listener.accept()[0]
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with tls.wrap_socket(accepted, server_side=True) if tls else accepted as peer:
                    peer.settimeout(TIMEOUT)
                    peer.recv(65_536)
                    handle(peer)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http{'s' * bool(tls)}://127.0.0.1:{listener.getsockname()[1]}"


def ours(tls=None):
    return direct.Direct(tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


async def opened(transport, url, **request):
    timeout = {"timeout": httpx.Timeout(TIMEOUT).as_dict()}
    return await transport.handle_async_request(
        httpx.Request("GET", url, extensions=timeout, **request)
    )


async def reading(transport, url):
    """The status, the headers and the body, or as much of the body as came before a failure."""
    body = b""
    try:
        response = await opened(transport, url)
        async for piece in response.aiter_bytes():
            body += piece
    except httpx.TransportError:
        return "failed", body
    return response.status_code, dict(response.headers), body


@pytest.mark.parametrize("piece", [3, 10_000_000])
@pytest.mark.parametrize("name", REPLIES)
def test_a_reply_reads_as_it_does_through_httpx(name, piece, monkeypatch):
    monkeypatch.setattr(loop, "FRAME", 0.001)
    reply = REPLIES[name]
    parts = [reply[at : at + piece] for at in range(0, min(len(reply), 300), piece)]
    parts.append(reply[len(b"".join(parts)) :])

    def send(peer):
        for part in parts:
            peer.sendall(part)

    with listening(send, send) as url:
        transports = (ours(), httpx.AsyncHTTPTransport(verify=False))
        mine, theirs = (loop.run(reading(each, url)) for each in transports)
    for each in transports:
        loop.run(each.aclose())
    assert mine == theirs


def test_a_connection_is_used_again_unless_the_server_has_hung_up():
    hung_up = threading.Event()

    def twice(peer):
        peer.sendall(HELLO)
        peer.recv(65_536)
        peer.sendall(HELLO.replace(b"hello", b"again"))
        is_read.wait(TIMEOUT)
        peer.shutdown(socket.SHUT_RDWR)
        hung_up.set()

    async def three(transport, url):
        bodies = [(await reading(transport, url))[-1] for _ in range(2)]
        is_read.set()
        hung_up.wait(TIMEOUT)  # so that the loop has no chance to notice
        bodies.append((await reading(transport, url))[-1])
        await transport.aclose()
        return bodies

    is_read = threading.Event()
    with listening(twice, lambda peer: peer.sendall(HELLO)) as url:
        assert loop.run(three(ours(), url)) == [b"hello", b"again", b"hello"]


def test_a_reset_is_not_the_end_of_a_reply_that_has_no_size():
    def reset(peer):
        peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nhel")
        has_begun.wait(TIMEOUT)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    has_begun = threading.Event()
    with listening(reset) as url:
        response = loop.run(opened(ours(), url))
        has_begun.set()
        with pytest.raises(httpx.RemoteProtocolError):
            loop.run(response.aread())


def test_the_rest_of_a_reply_that_was_left_is_never_read_as_the_next():
    def late(peer):
        peer.sendall(OK + b"Content-Length: 500\r\n\r\n")
        if peer.recv(65_536):
            peer.sendall(HELLO.replace(b"hello", b"stale"))

    async def two(transport, url):
        await (await opened(transport, url)).aclose()
        second = await reading(transport, url)
        await transport.aclose()
        return second[-1]

    with listening(late, lambda peer: peer.sendall(HELLO)) as url:
        assert loop.run(two(ours(), url)) == b"hello"


@pytest.mark.parametrize("header", [{"A": "b\r\nInjected: 1"}, {"A b": "c"}, {"A: b": "c"}])
def test_a_header_cannot_add_another(header):
    with listening() as url, pytest.raises(httpx.LocalProtocolError):
        loop.run(opened(ours(), url, headers=header))


@pytest.mark.parametrize("secure", [False, True])
def test_a_trickle_is_read_once_a_frame_and_whole(secure, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(trusting := ssl.create_default_context())
    monkeypatch.setattr(loop, "FRAME", 1e9)
    go_on, all_sent = threading.Semaphore(0), threading.Event()

    def trickle(peer):
        peer.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
        for _ in range(EAGER_READS):
            go_on.acquire(timeout=TIMEOUT)
            peer.sendall(b"a")
        go_on.acquire(timeout=TIMEOUT)
        for _ in range(50):
            peer.sendall(b"b")
        all_sent.set()

    async def read(url):
        reply = (await opened(ours(trusting), url)).stream
        pieces = aiter(reply)
        for _ in range(EAGER_READS):
            go_on.release()
            assert await anext(pieces) == b"a"
        go_on.release()
        await asyncio.to_thread(all_sent.wait, TIMEOUT)
        assert not reply._unread
        monkeypatch.setattr(loop, "FRAME", 0.001)
        reply._end_rest()
        return [piece async for piece in pieces]

    with listening(trickle, tls=context if secure else None) as url:
        assert b"".join(loop.run(read(url))) == b"b" * 50


def test_a_body_that_nobody_reads_is_not_held_in_memory():
    with listening(lambda peer: peer.sendall(OK + b"\r\n" + b"a" * 20_000_000)) as url:
        response = loop.run(opened(ours(), url))
        until(lambda: not response.stream._line.socket.is_reading())
        assert len(response.stream._unread) < 3 * MOST_UNREAD
        assert len(loop.run(response.aread())) == 20_000_000


def test_silence_times_out_but_not_while_the_request_moves_or_a_reply_lies_unread():
    async def waits(*unsent, is_quiet=True):
        line = Mock(is_quiet=lambda: is_quiet)
        type(line).unsent = PropertyMock(side_effect=unsent)
        await Reply(line, patience=0).more()

    loop.run(waits(900, 400))
    loop.run(waits(0, 0, is_quiet=False))
    with pytest.raises(httpx.ReadTimeout):
        loop.run(waits(400, 400))


def test_a_load_balancers_cookie_goes_back(server, connect):
    server.on("POST /chats", lambda request: request.reply({"id": "c1"}, set_cookie="node=7"))
    server.streams(START, completed("Hi"))
    connect().ask("Hello")
    assert server.posts("stream")[0].headers["cookie"] == "node=7"
