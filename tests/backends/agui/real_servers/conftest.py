import pytest

from tests.support.real_agents import serving


@pytest.fixture(scope="module")
def module_agents():
    with serving() as running:
        yield running


@pytest.fixture
def url(module_agents):
    return module_agents[0]


@pytest.fixture
def sent(module_agents):
    module_agents[1].clear()
    return module_agents[1]
