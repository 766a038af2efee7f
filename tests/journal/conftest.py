import pytest

from tests.support.notebook import Notebook


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.niu.jsonl"


@pytest.fixture
def notebook(path, sandbox, monkeypatch):
    monkeypatch.setenv("NIU_BASE_URL", sandbox.url)
    monkeypatch.setenv("NIU_API_KEY", sandbox.token)
    yield (running := Notebook(path, monkeypatch))
    running.close()
