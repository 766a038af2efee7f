import socket
import ssl
import traceback
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import pytest
import trustme

from niu_jupyter import Chat, ConfigError, ServiceError
from niu_jupyter.runtime.network import proxy_for
from tests.support.scripted import KEY, START, Scripted, completed, delta, shown, sse


@pytest.mark.parametrize(
    ("status", "code", "fix"),
    [
        (401, "unauthorized", "%niu connect"),
        (403, "forbidden", "admin"),
        (404, "not_found", "paths.stream"),
        (409, "conflict", "%niu history"),
        (422, "rejected", "send table"),
        (429, "rate_limited", "Wait"),
        (503, "server_error", "Try later"),
    ],
)
def test_each_status_names_its_cause_and_its_fix(server, connect, status, code, fix):
    body = {"message": "Because", "meta": {"error_details": {"request_id": "r7", "service": "ai"}}}
    server.on("POST .*/stream", lambda request: request.reply(body, status))
    error = connect().ask("Hello").error
    assert (error.code, error.request_id, error.details["service"]) == (code, "r7", "ai")
    assert f"HTTP {status}: Because" in str(error)
    assert fix in str(error)


@pytest.mark.parametrize("settings", [{}, {"protocol": "'ndjson'", "agent": "'a'"}])
@pytest.mark.parametrize(("status", "code"), [(200, "not_the_api"), (502, "server_error")])
def test_an_html_page_is_named_and_not_quoted(server, connect, status, code, settings):
    page = b"<html>Please log in</html>"
    server.on("POST .*", lambda request: request.reply(page, status, content_type="text/html"))
    error = connect(**settings).ask("Hello").error
    assert error.code == code
    assert "an HTML page" in str(error)
    assert "Please" not in str(error)


def test_a_huge_error_body_is_not_read_whole(server, connect):
    server.on("POST .*", lambda request: request.reply(b"x" * 5_000_000, 500))
    assert "past the limit of 64,000 bytes" in str(connect().ask("Hello").error)


def test_a_redirect_is_not_followed(server, connect):
    with Scripted() as other:
        server.on("POST .*", lambda request: request.reply({}, 307, location=f"{other.url}/chats"))
        assert connect().ask("Hello").error.code == "redirect"
        assert not other.requests


def test_a_name_that_is_not_found(monkeypatch):
    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    monkeypatch.setenv("no_proxy", "*")
    assert Chat(base_url="https://niu.invalid").ask("Hello").error.code == "dns_error"


def test_a_private_ca_needs_ca_bundle(configure, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Scripted(context) as server:
        server.streams(START, completed("Hi"))
        error = Chat(base_url=server.url).ask("Hello").error
        assert (error.code, "ca_bundle" in error.advice) == ("tls_error", True)
        configure(f"[profiles.work]\nbase_url = '{server.url}'\nca_bundle = 'ca.pem'")
        assert Chat(profile="work").ask("Hello").text == "Hi"


def test_a_proxy_is_for_remote_hosts_only(server, connect, monkeypatch):
    with Scripted() as proxy:
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "")
        server.streams(START, completed("Hi"))
        assert (connect().ask("Hello").text, proxy.requests) == ("Hi", [])
        error = Chat(base_url="https://niu.invalid").ask("Hello").error
        assert (error.code, "HTTPS_PROXY" in error.advice) == ("proxy_error", True)


def test_a_key_that_the_server_quotes_is_shown_nowhere(server, connect):
    server.streams(START, delta(KEY[:9]), delta(KEY[9:]), completed(f"It is {KEY}"))
    server.on("GET .*", lambda request: request.reply({"error": f"Bad key {KEY}"}, 401))
    chat = connect()
    turn = chat.ask("Hello")
    with pytest.raises(ServiceError) as caught:
        chat.history()
    trace = traceback.TracebackException.from_exception(caught.value)
    profile = chat._inner.connection.profile
    everything = [shown(turn), shown(turn, "text/html"), list(turn), chat, profile, *trace.format()]
    assert KEY not in repr(everything)
    assert turn.text == "It is [key hidden]"


def test_a_key_that_streams_letter_by_letter_is_never_mostly_shown(server, connect):
    server.streams(START, *map(delta, f"It is {KEY}, not {KEY[:12]}."), sse("cancelled"))
    turn = connect().ask("Hello")
    deltas = [event for event in turn if event.type == "delta"]
    before_masking = takewhile(lambda event: not event.replace, deltas)
    assert "".join(event.text for event in before_masking) == f"It is {KEY[:7]}"
    assert turn.text == f"It is [key hidden], not {KEY[:12]}."


@pytest.mark.parametrize(
    ("host", "direct"),
    [("10.1.2.3:8", True), ("[fd00::1]", True), ("11.0.0.1", False), ("niu.invalid", False)],
)
def test_no_proxy_takes_ranges(monkeypatch, host, direct):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", ".corp, 10.0.0.0/8,fd00::/8")
    assert proxy_for(f"https://{host}/api") == (None if direct else "http://proxy.invalid:3128")


@pytest.mark.parametrize(
    ("variable", "value", "fix"),
    [
        ("all_proxy", "socks://127.0.0.1:1", "socks5://"),
        ("SSL_CERT_FILE", "missing.pem", "SSL_CERT_FILE"),
    ],
)
def test_an_unusable_network_setting_says_what_to_change(monkeypatch, variable, value, fix):
    for name in ("no_proxy", "https_proxy"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv(variable, value)
    with pytest.raises(ConfigError) as refusal:
        Chat(base_url="https://niu.invalid")
    assert fix in str(refusal.value)
    assert Chat().ask("Count to 1").text == "1."


def test_https_for_a_plain_server(sandbox, configure):
    configure(
        f"[profiles.a]\nbase_url = '{sandbox.url.replace('http', 'https')}'\nconnect_timeout = 0.3"
    )
    said = shown(Chat(profile="a").ask("Go"))
    assert ("http" in said, "VPN" in said) == (True, False)


def test_a_413_is_about_size(server, connect):
    server.on("POST /", lambda request: request.reply(b"<html>", 413))
    said = shown(connect(protocol="'ag-ui'").ask("Go"))
    assert ("smaller files" in said, "send table" in said) == (True, False)


def test_retry_after_in_asctime_form(server, connect):
    later = (datetime.now(UTC) + timedelta(hours=1)).ctime()
    server.on("POST /chats", lambda request: request.reply({}, 429, retry_after=later))
    assert connect().ask("Go").error.retry_after > 3000
