"""A journal that format 1's first release wrote. Never change that file: users have its like."""

from pathlib import Path

from niu_jupyter import Chat
from tests.support.scripted import KEY, USAGE, shown

FILE = Path(__file__).with_name("format-1.niu.jsonl")


def test_it_plays_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("NIU_OFFLINE", "1")
    path = tmp_path / FILE.name
    path.write_bytes(FILE.read_bytes())

    def chat(**more):
        return Chat(base_url="https://niu.example.com", api_key=KEY, journal=path, **more)

    mail = chat().ask("Mail the report", metadata={"row": 1})
    assert (mail.text, mail.usage, mail.chat_id, mail.message_id) == ("Sent ✓", USAGE, "c1", 9)
    assert mail.sources == [{"title": "Report", "url": "https://example.com/r"}]
    assert [(c.name, c.input, c.ran) for c in mail.tool_calls] == [
        ("gmail_send", {"to": "a@b.c"}, True)
    ]
    assert [(a.approved, a.by, a.at.year) for a in mail.actions] == [(True, "allow", 2026)]

    plan = mail.chat.ask("Tidy up")
    assert (plan.text, plan.actions[0].approved) == ("Kept", False)
    assert "1. Delete all" in shown(plan)
    assert "Keep the drafts" in shown(plan)

    form = mail.chat.ask("Sign in")
    assert "user: ann\n    pin: (not saved)" in shown(form)

    failed = chat().ask("Fail")
    assert (failed.status, failed.text, failed.error.code) == ("failed", "Half", "agent_failed")

    superseding = chat().ask("Ask twice")
    assert superseding.text == "New"
    assert chat().ask("Ask twice").error.code == "not_recorded"

    drawn = chat(protocol="ndjson", agent="desk").ask("Draw")
    assert (drawn.text, drawn.images) == ("A chart", ["https://niu.example.com/chart.png"])
    assert "<img" not in shown(drawn, "text/html")

    unfinished = chat().ask("Wait")
    assert (unfinished.error.code, unfinished.chat.id) == ("not_recorded", "c5")

    assert all(turn.recorded for turn in (mail, plan, form, failed, superseding, drawn))
    assert path.read_bytes() == FILE.read_bytes()
