"""A model's key goes only to the model."""

from niu_jupyter import Chat
from niu_jupyter.sandbox import Sandbox
from tests.support.scripted import KEY, Scripted


def test_the_key_of_a_local_model_goes_through_no_proxy(server, monkeypatch):
    with Scripted() as proxy, Sandbox(model_url=server.url, model="m", model_key=KEY) as sandbox:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Go")
        assert (len(server.requests), proxy.requests) == (1, [])


def test_the_sandbox_itself_hides_the_models_key(server):
    server.on("POST .*", lambda request: request.reply({"error": {"message": "Bad k3y9"}}, 401))
    with Sandbox(model_url=server.url, model="m", model_key="k3y9") as sandbox:
        error = Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Go").error
    assert "Bad [key hidden]" in error.message
