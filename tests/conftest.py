import pytest

from niu_jupyter import Chat
from niu_jupyter.config import choice as config
from niu_jupyter.engine import connection
from niu_jupyter.engine.turn import resending
from niu_jupyter.journal.opened import forget_journals
from niu_jupyter.sandbox import Sandbox
from tests.support import leaks, libraries
from tests.support.kernel import Kernel
from tests.support.model import Model
from tests.support.providers import Providers
from tests.support.scripted import KEY, Scripted


def pytest_runtest_setup():
    libraries.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        result = yield
    finally:
        leaked = leaks.stop_all()
    assert not leaked, "The test left these turns running. Wait for them, or cancel them."
    return result


@pytest.fixture(autouse=True)
def fresh_connections():
    yield
    connection.close_all()
    config.disconnect()
    forget_journals()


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


@pytest.fixture(scope="session")
def shared_kernel(tmp_path_factory):
    # Away from the checkout, so that it imports the package as installed.
    with Kernel(cwd=tmp_path_factory.mktemp("kernel")) as kernel:
        yield kernel


@pytest.fixture
def kernel(shared_kernel, sandbox):
    """A real kernel with the extension freshly loaded, talking to this test's sandbox."""
    kernel = shared_kernel

    def use(url, key=KEY, **more):
        kernel.run(f"os.environ.update(NIU_BASE_URL={url!r}, NIU_API_KEY={key!r}, **{more})")

    kernel.use = use
    kernel.run(f"__import__('runpy').run_path({libraries.__file__!r})['freeze']()")
    kernel.run("import os; saved_environment = dict(os.environ)\n%load_ext niu_jupyter")
    use(sandbox.url, sandbox.token)
    yield kernel
    if kernel.busy:
        kernel.interrupt()
    kernel.run("import os; os.environ.clear(); os.environ.update(saved_environment)")
    kernel.run("%unload_ext niu_jupyter\n%reset -f")
    kernel.until(lambda: not kernel.widgets)  # or the next test could click one that is closing
    kernel.prompts.clear()
    assert kernel.value(f"__import__('runpy').run_path({leaks.__file__!r})['stop_all']()") == []


@pytest.fixture
def model(server, monkeypatch):
    """Every model library is given the scripted server's address."""
    scripted = Model(server)
    monkeypatch.setenv("OPENAI_BASE_URL", scripted.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai-0123456789")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-anthropic-0123456789")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    yield scripted
    assert not scripted.refused


@pytest.fixture
def providers(model, server):
    """The same addresses, for a model that follows a plan and holds its providers' rules."""
    yield (scripted := Providers(server))
    assert not scripted.broken_rules


@pytest.fixture(autouse=True)
def short_waits_for_a_model(monkeypatch):
    for name in ("MODEL_DELAYS", "RATE_LIMIT_DELAYS"):
        monkeypatch.setattr(resending, name, (0.001,) * len(getattr(resending, name)))
