import json
import logging
import os
import threading

import pytest

from niu_jupyter import Chat, ConfigError
from niu_jupyter.sandbox import Sandbox
from niu_jupyter.sandbox.library import folder
from tests.support.waiting import TIMEOUT, finished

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
    assert folder.Folder(library).changes() == [("a.ipynb", "x")]


def test_a_file_that_cannot_be_read_is_named_and_the_rest_is_kept(library, caplog):
    (library / "good.md").write_text(NOTE)
    (library / "wide.txt").write_text(NOTE, encoding="utf-16")
    (library / "broken.ipynb").write_text("{")
    assert [name for name, _ in folder.Folder(library).changes()] == ["good.md"]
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


def test_edits_are_seen_and_only_changed_files_are_read(library, monkeypatch, tmp_path):
    (library / "a.md").write_text(NOTE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NIU_SANDBOX_LIBRARY", "library")
    chat, read, text = Chat(), [], folder._text
    monkeypatch.chdir(library)
    monkeypatch.setattr(folder, "_text", lambda path: read.append(path.name) or text(path))
    plan = library / "team" / "plan.md"
    plan.write_text("# Pelican project\n\n## Deadline\n\nMarch 3.")
    assert chat.ask("Pelican project deadline").text == "From **Deadline**:\n\nMarch 3."
    plan.write_text("# Pelican project\n\n## Deadline\n\nApril 14.")
    assert chat.ask("Pelican project deadline").text.endswith("April 14.")
    assert not chat.ask("March").sources
    plan.unlink()
    assert not chat.ask("Pelican project deadline").sources
    assert chat.ask("parking").sources
    assert read == ["plan.md", "plan.md"]


def test_a_file_that_turns_unreadable_is_dropped_and_named_once(library, caplog):
    (library / "a.md").write_text(NOTE)
    chat = Chat()
    (library / "a.md").write_text(NOTE, encoding="utf-16")
    assert [chat.ask("parking").sources for _ in range(2)] == [[], []]
    assert caplog.text.count("not UTF-8") == 1


def test_a_folder_that_has_gone_is_named_until_it_is_back(library, tmp_path):
    (library / "a.md").write_text(NOTE)
    chat = Chat()
    library.rename(tmp_path / "moved")
    assert "not a folder" in chat.ask("parking").error.message
    (tmp_path / "moved").rename(library)
    assert chat.ask("parking").sources


def test_a_slow_file_holds_up_no_other_turn(library, monkeypatch):
    (library / "a.md").write_text(NOTE)
    chat, reading, go_on = Chat(), threading.Event(), threading.Event()

    def slow(_):
        reading.set()
        return "pelican" if go_on.wait(TIMEOUT) else ""

    monkeypatch.setattr(folder, "_text", slow)
    (library / "b.md").touch()
    searching = chat.ask("pelican", wait=False)
    assert reading.wait(TIMEOUT)
    assert Chat().ask("Count to 2").status == "completed"
    go_on.set()
    assert finished(searching).sources


def test_a_comment_in_a_code_cell_is_no_heading(library):
    cells = [{"source": "# Loading"}, {"cell_type": "code", "source": "# slow\nread_parquet()"}]
    (library / "a.ipynb").write_text(json.dumps({"cells": cells}))
    assert Chat().ask("parquet").text == "From **Loading**:\n\n```\n# slow\nread_parquet()\n```"


def test_documents_that_the_library_cannot_read_are_named(tmp_path, caplog):
    for name in ("a.pdf", "b.PDF", "c.csv", "d.md"):
        (tmp_path / name).write_text("Text")
    with caplog.at_level(logging.WARNING), Sandbox(pace=0, library=tmp_path) as sandbox:
        Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Text?")
    assert "2 of the kind .pdf" in caplog.text
