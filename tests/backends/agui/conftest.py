import pytest
from ag_ui.core import RunAgentInput

from tests.support.agui import DONE, say


@pytest.fixture
def sent(server):
    def bodies():
        return [request.json for request in server.requests]

    yield bodies
    for body in bodies():
        RunAgentInput.model_validate(body)


@pytest.fixture
def agent(server, connect, sent):
    def handler(run):
        return run if callable(run) else lambda request: request.stream(run)

    def make(*runs, lines=()):
        server.requests.clear()
        server.on("POST /.*", *map(handler, [*runs, say("Next", "n") + DONE]))
        return connect(*lines, protocol="'ag-ui'")

    return make


@pytest.fixture
def ran():
    return []


@pytest.fixture
def stock(ran):
    def stock(item: str):
        ran.append(item)
        return 4

    return stock
