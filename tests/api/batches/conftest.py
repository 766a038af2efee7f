import pytest

from niu_jupyter import ask_many


@pytest.fixture
def ask(model):
    return lambda *prompts, **options: ask_many(*prompts, model="m", base_url=model.url, **options)
