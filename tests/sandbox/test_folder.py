import json
import os

import pytest

from niu_jupyter import Chat, ConfigError
from niu_jupyter.sandbox import folder

NOTE = "# Café hours\n\nThe café opens at nine.\n\n# Parking\n\nBehind the house.\n"


@pytest.fixture
def library(tmp_path, monkeypatch):
    root = tmp_path / "library"
    (root / "team").mkdir(parents=True)
    monkeypatch.setenv("NIU_SANDBOX_LIBRARY", str(root))
    return root


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.md", NOTE.encode()),
        ("A.MD", NOTE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a b.txt", NOTE.replace("\n", "\r").encode()),
        ("a.ipynb", json.dumps({"cells": [{"source": NOTE.splitlines(True)}]}).encode()),
    ],
)
def test_the_sources_are_the_users_files_however_they_were_saved(library, name, saved):
    (library / "team" / name).write_bytes(saved)
    turn = Chat().ask("When does the cafe open?")
    assert turn.text == "From **Café hours**:\n\nThe café opens at nine."
    assert [source["title"] for source in turn.sources] == [f"team/{name}"]


def test_the_bundled_documents_are_gone(library):
    (library / "a.md").write_text(NOTE)
    assert "Nothing in your library" in Chat().ask("Where is order 8842?").text


def test_nothing_hidden_or_outside_is_read(library, tmp_path):
    (library / ".git").mkdir()
    for path in (
        tmp_path / "outside.md",
        library / ".env.md",
        library / ".git/a.md",
        library / "a.py",
    ):
        path.write_text("secret")
    (library / "link.md").symlink_to(tmp_path / "outside.md")
    (library / "to-hidden.md").symlink_to(library / ".env.md")
    (library / "up").symlink_to(tmp_path)
    os.mkfifo(library / "pipe.md")
    (library / "a.ipynb").write_text(
        json.dumps({"cells": [{"source": "x", "outputs": ["secret"]}]})
    )
    assert folder.documents(library) == [("a.ipynb", "x")]


def test_a_file_that_cannot_be_read_is_named_and_the_rest_is_kept(library, caplog):
    (library / "good.md").write_text(NOTE)
    (library / "wide.txt").write_text(NOTE, encoding="utf-16")
    (library / "broken.ipynb").write_text("{")
    assert [name for name, _ in folder.documents(library)] == ["good.md"]
    assert "'wide.txt': not UTF-8" in caplog.text
    assert "'broken.ipynb': not a notebook" in caplog.text


def test_a_missing_empty_or_huge_library_is_an_error(library, monkeypatch):
    with pytest.raises(ConfigError, match="file to read"):
        Chat()
    with (library / "huge.txt").open("wb") as file:
        file.truncate(folder.MOST_BYTES + 1)
    with pytest.raises(ConfigError, match="smaller folder"):
        Chat()
    monkeypatch.setenv("NIU_SANDBOX_LIBRARY", str(library / "missing"))
    with pytest.raises(ConfigError, match="not a folder"):
        Chat()
