"""Odd and hostile replies, TLS and proxies, on real sockets."""

import gzip
import select
import socket
import ssl
import subprocess
import sys
import threading
import tracemalloc
import zlib
from contextlib import contextmanager, suppress

import httpx
import pytest
import trustme

from niu_jupyter import Chat
from niu_jupyter.backends.http import transport
from niu_jupyter.runtime import loop, network
from tests.support.scripted import START, Scripted, completed, delta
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
    "a folded header": OK + b"A: b\r\n c\r\n" + HELLO[17:],
    "compressed": OK + b"Content-Encoding: gzip\r\n\r\n" + ZIPPED,
    "a second reply": HELLO + HELLO.replace(b"hello", b"stray"),
    "nothing": b"",
    "not HTTP": b"SSH-2.0-OpenSSH\r\n\r\n",
    "cut in the head": OK + b"Content-",
    "cut short": HELLO[:-1],
    "cut between chunks": CHUNKED + b"2\r\nhe\r\n",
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


def ours():
    return transport.Transport(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), None)


async def opened(transport, url, patience=TIMEOUT, **request):
    timeout = {"timeout": httpx.Timeout(patience, connect=TIMEOUT).as_dict()}
    return await transport.handle_async_request(
        httpx.Request("POST", url, extensions=timeout, **request)
    )


async def reading(transport, url):
    """The status, the headers and the body, or as much of the body as came before a failure."""
    body = b""
    is_ours = not isinstance(transport, httpx.AsyncHTTPTransport)  # which decompresses later
    try:
        response = await opened(transport, url)
        async for piece in response.aiter_raw() if is_ours else response.aiter_bytes():
            body += piece
    except httpx.TransportError:
        return "failed", body
    return response.status_code, body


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


@pytest.mark.parametrize(
    "reply",
    [
        OK + b"Content-Length: 1\r\n" + CHUNKED[17:] + b"2\r\nhe\r\n0\r\n\r\n",
        OK + b"Content-Length: 5\r\n" + HELLO[17:],
        CHUNKED + b"2\r\nhe\r\nxyz\r\n",
    ],
    ids=["chunked and sized", "the size twice", "a bad chunk"],
)
def test_a_reply_whose_length_is_in_doubt_fails(reply):
    with listening(lambda peer: peer.sendall(reply)) as url:
        assert loop.run(reading(ours(), url))[0] == "failed"


def test_a_gzip_body_of_several_members_is_read_whole():
    reply = OK + b"Content-Encoding: gzip\r\n\r\n" + ZIPPED + gzip.compress(b" again")
    with listening(lambda peer: peer.sendall(reply)) as url:
        assert loop.run(reading(ours(), url)) == (200, b"hello again")


def test_headers_that_drip_in_do_not_outlast_the_timeout():
    def drip(peer):
        peer.sendall(OK)
        while not select.select([peer], [], [], 0.02)[0]:
            peer.sendall(b"A")

    with listening(drip) as url, pytest.raises(TimeoutError):
        loop.run(opened(ours(), url, patience=0.3))


def test_a_connection_is_used_again_only_well_within_a_servers_keep_alive():
    closed = threading.Event()

    def twice(peer):
        peer.sendall(HELLO)
        peer.recv(65_536)
        peer.sendall(HELLO.replace(b"hello", b"again"))
        peer.settimeout(TIMEOUT)
        if peer.recv(65_536) == b"":
            closed.set()

    async def two(url):
        return [(await reading(client, url))[-1] for _ in range(2)]

    client = ours()
    with listening(twice) as url:
        assert loop.run(two(url)) == [b"hello", b"again"]
        assert closed.wait(TIMEOUT)
    assert transport.KEEP_ALIVE < 1  # the shortest that servers are set to


def test_a_request_after_the_keep_alive_takes_a_new_connection(monkeypatch):
    def closes_as_the_next_request_comes(peer):
        peer.sendall(HELLO)
        peer.recv(65_536)

    async def post(url):
        request = httpx.Request("POST", url, extensions={"timeout": httpx.Timeout(9).as_dict()})
        return await (await client.handle_async_request(request)).aread()

    client = ours()
    monkeypatch.setattr(transport, "KEEP_ALIVE", 1e-9)
    with listening(closes_as_the_next_request_comes, lambda peer: peer.sendall(HELLO)) as url:
        assert [loop.run(post(url)) for _ in range(2)] == [b"hello"] * 2


def test_what_came_before_a_cut_is_kept_though_it_is_read_late():
    with listening(lambda peer: peer.sendall(CHUNKED + b"2\r\nhe\r\n")) as url:
        response = loop.run(opened(ours(), url))
        until(response.stream._response.content.exception)
        assert loop.run(anext(response.aiter_raw())) == b"he"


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


def test_a_header_cannot_add_another():
    with listening() as url, pytest.raises(httpx.TransportError):
        loop.run(opened(ours(), url, headers={"A": "b\r\nInjected: 1"}))


def test_a_body_that_nobody_reads_is_not_held_in_memory():
    with listening(lambda peer: peer.sendall(OK + b"\r\n" + b"a" * 20_000_000)) as url:
        response = loop.run(opened(ours(), url))
        inner = response.stream._response
        until(lambda: not inner.connection.transport.is_reading())
        assert inner.content.total_bytes < 2_000_000
        assert len(loop.run(response.aread())) == 20_000_000


@pytest.mark.parametrize("protocol", ["sse", "ndjson", "ag-ui"])
def test_an_endless_gzip_line_ends_within_100_mb(protocol):
    packer = zlib.compressobj(wbits=31)
    start = packer.compress(b"data: ") + packer.flush(zlib.Z_FULL_FLUSH)
    megabyte = packer.compress(b"a" * 1_000_000) + packer.flush(zlib.Z_FULL_FLUSH)
    head = OK + b"Content-Type: text/event-stream\r\nContent-Encoding: gzip\r\n\r\n"
    with listening(lambda peer: peer.sendall(head + start + megabyte * 2_000)) as url:
        chat = Chat("c1", base_url=url, protocol=protocol, agent="a" * (protocol == "ndjson"))
        tracemalloc.start()
        error = chat.ask("Go").error
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (error.code, peak < 100_000_000) == ("too_large", True)


def tunnel(peer, port):
    with socket.create_connection(("127.0.0.1", port)) as server:
        other = {peer: server, server: peer}
        while ready := select.select(list(other), [], [], TIMEOUT)[0]:
            if not (data := ready[0].recv(65_536)):
                return
            other[ready[0]].sendall(data)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_stream_over_tls_through_a_proxy(configure, tmp_path, monkeypatch, scheme):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    tunnels = []

    def proxy(peer):
        if scheme == "socks5":
            peer.sendall(b"\5\0")
            peer.recv(65_536)
        peer.sendall(b"\5\0\0\1" + bytes(6) if scheme == "socks5" else OK + b"\r\n")
        tunnels.append(peer)
        tunnel(peer, int(server.url.rpartition(":")[2]))

    with Scripted(context) as server, listening(proxy) as url:
        server.streams(START, *[delta("a")] * 50, completed("Hi"))
        monkeypatch.setattr(network, "is_loopback", lambda _: False)
        monkeypatch.setenv("https_proxy", url.replace("http", scheme))
        monkeypatch.setenv("no_proxy", "")
        configure(f"[profiles.work]\nbase_url = '{server.url}'\nca_bundle = 'ca.pem'")
        assert (Chat("c1", profile="work").ask("Hello").text, len(tunnels)) == ("Hi", 1)


def test_a_script_ends_without_a_complaint():
    command = [sys.executable, "-c", "import niu_jupyter; niu_jupyter.Chat().ask('Count to 9')"]
    assert subprocess.run(command, capture_output=True, text=True, timeout=60).stderr == ""


def test_a_load_balancers_cookie_goes_back(server, connect):
    server.on("POST /chats", lambda request: request.reply({"id": "c1"}, set_cookie="node=7"))
    server.streams(START, completed("Hi"))
    connect().ask("Hello")
    assert server.posts("stream")[0].headers["cookie"] == "node=7"
