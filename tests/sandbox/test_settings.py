"""Wrong arguments, and what the environment says about the way to a model."""

import os
import sys

import pytest

from niu_jupyter import Chat, UsageError
from niu_jupyter.runtime import network
from niu_jupyter.sandbox import Sandbox
from tests.support.scripted import Scripted

HI = b'data: {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}\n\n'


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("port", "a"),
        ("port", 1.5),
        ("port", -1),
        ("port", 70_000),
        *(("pace", value) for value in (None, "a", -1, float("nan"))),
        *(("library", value) for value in (5, b"a", "~no one", "a\0", "a" * 300)),
        ("model_url", 3),
        ("model_url", "http://localhost/v1"),
        ("model", ["a"]),
        ("model_key", b"a"),
        ("allow_http", "no"),
    ],
)
def test_a_wrong_argument_is_named(name, value):
    with pytest.raises(UsageError, match=name):
        Sandbox(**{name: value})


def test_a_port_in_use_is_named(sandbox):
    with pytest.raises(UsageError, match=r"^Cannot listen on port"):
        Sandbox(port=int(sandbox.url.rpartition(":")[2]))


def test_a_missing_certificate_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
    with pytest.raises(UsageError, match=r"^SSL_CERT_FILE names .*gone.pem"):
        Sandbox(model_url="https://127.0.0.1/v1", model="m")


@pytest.fixture
def ask(server, monkeypatch):
    """Asks a model on loopback that the sandbox takes for a remote one."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setitem(sys.modules, "socksio", None)
    server.on("POST .*", lambda request: request.stream(HI))

    def ask(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with Sandbox(model_url=server.url, model="m") as sandbox:
            host = sandbox.url
            monkeypatch.setattr(network, "is_loopback", lambda address: address == host)
            return Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Go")

    return ask


@pytest.mark.parametrize(
    ("no_proxy", "proxied"),
    [("a.test, fd00::/8, 127.0.0.0/8", 0), ("127.0.0.1", 0), ("*", 0), ("10.0.0.0/8,::1", 1)],
)
def test_no_proxy_takes_ranges(ask, server, no_proxy, proxied):
    with Scripted() as proxy:
        proxy.on("POST .*", lambda request: request.stream(HI))
        assert ask(HTTP_PROXY=proxy.url, NO_PROXY=no_proxy).text == "Hi"
    assert (len(proxy.requests), len(server.requests)) == (proxied, 1 - proxied)


@pytest.mark.parametrize(("scheme", "fix"), [("socks5", "httpx[socks]"), ("socks4", "ALL_PROXY")])
def test_a_proxy_that_cannot_be_used_says_what_to_change(ask, server, scheme, fix):
    proxy = server.url.replace("http://", f"{scheme}://me:hunter2@")
    message = ask(ALL_PROXY=proxy).error.message
    assert fix in message
    assert "hunter2" not in message
    assert ask(ALL_PROXY=proxy, NO_PROXY="127.0.0.0/8").text == "Hi"
