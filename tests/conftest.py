import pytest

from niu_jupyter import Chat
from niu_jupyter.client import config, connection
from niu_jupyter.sandbox import Sandbox
from tests.support.scripted import KEY, Scripted


@pytest.fixture(autouse=True)
def fresh_connections():
    yield
    connection.close_all()
    config.disconnect()


@pytest.fixture
def sandbox():
    with Sandbox(pace=0) as running:
        yield running


@pytest.fixture
def chat(sandbox):
    return Chat(base_url=sandbox.url, api_key=sandbox.token)


@pytest.fixture
def server():
    with Scripted() as running:
        yield running


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(text):
        path = tmp_path / "config.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        monkeypatch.setenv("NIU_CONFIG", str(path))
        return path

    return write


@pytest.fixture
def connect(server, configure, monkeypatch):
    """Makes a chat on the scripted server, with short waits and any more lines of its profile."""

    def make(*lines, id=None, **settings):
        settings = {"confirmed": "true", "recovery_timeout": 0.3, "cancel_timeout": 0.5, **settings}
        monkeypatch.setenv("SCRIPTED_KEY", KEY)
        head = ["default = 'test'", "[profiles.test]", f"base_url = '{server.url}'"]
        head += ["key_env = 'SCRIPTED_KEY'", *(f"{n} = {v}" for n, v in settings.items())]
        configure("\n".join([*head, *lines]))
        return Chat(id)

    return make
