"""An answer's way out: into a new cell, the history and an export."""

from niu_jupyter import Chat
from niu_jupyter.view import conversation
from tests.support.scripted import KEY, MAIL, START, answer, completed


def test_two_code_lines_share_a_cell_and_say_what_is_left_out(kernel, server):
    server.streams(START, completed("```python\nx = 1\n```\n```text\nhi\n```"))
    kernel.use(server.url)
    done = kernel.run("%niuchat --code One\n%niuchat --code Two")
    assert done.status == "ok", done.error
    assert [payload["text"] for payload in done.reply["payload"]] == ["x = 1\n\nx = 1"]
    assert "Left out: 1 block (text)." in done.printed
    assert kernel.run("%niuchat --code Three").reply["payload"][0]["text"] == "x = 1"


def test_a_running_answer_a_prompt_and_a_tool_call(server):
    steps = [{"key": "mail", "status": "running", "tool_calls": [MAIL]}]
    server.rows += [
        {"id": 1, "role": "user", "content": "# a\n__init__"},
        answer("Done.", status="completed"),
        answer("Half", status="running", steps=steps),
    ]
    chat = Chat("c1", base_url=server.url, api_key=KEY)
    assert [row["status"] for row in chat.history()] == [None, "completed", "running"]
    for shown in conversation.history("c1", chat._inner.history()).values():
        assert shown.count("not finished") == 1
    document = chat.to_markdown()
    assert "## You\n\n```text\n# a\n__init__\n```\n\n## Agent\n\nDone." in document
    assert (
        "## Agent, not finished\n\nTool call:\n\n```text\ngmail / gmail_send: running" in document
    )
    assert '"to": "a@b.c"' in document
