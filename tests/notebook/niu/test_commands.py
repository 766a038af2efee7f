import pytest

from tests.support.kernel import Kernel, text_of
from tests.support.scripted import KEY, START, answer, completed

ORDER = "Where is order 8842? Tell the customer."


def test_replay_reads_the_stored_answer_into_the_same_variable(kernel, sandbox):
    failed = kernel.run(
        f"%%niuchat -o answer --allow gmail_send\nSimulate persistence_failed: {ORDER}"
    )
    assert "%niu replay" in failed.text
    assert "I have written" in kernel.run("%niu replay").text
    assert (kernel.value("answer.status"), len(sandbox.outbox)) == ("completed", 1)


def test_retry_needs_force_and_never_repeats_a_completed_turn(kernel):
    kernel.run("%%niuchat -o answer\nSimulate upstream_error: count to 6")
    assert "%niu history" in kernel.run("%niu retry").error
    assert "5, 6." in kernel.run("%niu retry answer --force").text
    assert "nothing to retry" in kernel.run("%niu retry --force").printed
    assert kernel.value("len(answer.chat.history())") == 4


def test_key_and_chat_make_restart_and_run_all_safe(kernel, sandbox, chat):
    chat.ask("Count to 1")
    cell = f"%%niuchat -o a --chat {chat.id} --key mail --meta t=8 --allow gmail_send\n{ORDER}"
    kernel.run(cell)
    with Kernel(NIU_BASE_URL=sandbox.url, NIU_API_KEY=sandbox.token) as restarted:
        restarted.run("%load_ext niu_jupyter")
        assert "nothing was sent again" in restarted.run(cell).text
        assert restarted.value("a.text, a.metadata['t']") == (kernel.value("a.text"), "8")
    assert len(sandbox.outbox) == 1
    assert "Add --chat ID" in kernel.run("%%niuchat --key other\nCount to 1").text


def test_history_and_usage(kernel):
    assert "no chat yet" in kernel.run("%niu history").error
    kernel.run("%%niuchat\nCount to 3 <b>")
    kernel.run("%%niuchat\nSimulate turn_timeout")
    page = text_of(kernel.run("%niu history -o rows").outputs[0]["text/html"])
    for part in ("You", "Count to 3 <b>", "1, 2, 3.", "failed (turn_timeout)", "4 messages"):
        assert part in page
    assert kernel.value("[row['role'] for row in rows]") == ["user", "assistant"] * 2
    assert kernel.run("%niu usage").printed.split()[-4:] == ["2", "6", "7", "13"]


def test_connect_asks_for_the_key_and_never_shows_it(kernel, server):
    server.streams(START, completed("Hi"))
    cell = kernel.start(f"%niu connect {server.url}")
    assert kernel.type_in(KEY)["password"]
    printed = kernel.finish(cell).printed + kernel.run("%%niuchat\nHello").text
    printed += kernel.run("%niu status").printed
    assert server.requests[-1].headers["authorization"] == f"Bearer {KEY}"
    assert KEY not in printed
    assert all(part in printed for part in (server.url, "chat         c1", "no; see %niu doctor"))


def test_connect_does_not_hand_one_servers_key_to_another(kernel, server):
    server.streams(START, completed("Hi"))
    kernel.run(f"%niu connect {server.url}", attended=False)
    kernel.run("%%niuchat\nHello")
    assert server.requests[-1].headers["authorization"] is None


def test_cancel_reaches_a_turn_from_before_a_restart(kernel, server):
    server.rows += [answer("Old", id=3), answer("", usage=None)]
    kernel.use(server.url)
    assert "asked to cancel" in kernel.run("%niu cancel --chat c1").printed
    assert [post.json for post in server.posts("cancel")] == [{"message_id": 9}]


def test_doctor_says_what_it_spends(kernel):
    printed = kernel.run(f"%niu doctor {ORDER}").printed
    assert "spends a turn or two" in printed.splitlines()[0]
    assert "confirmed = true is safe" in printed.splitlines()[-1]


def test_ndjson_has_the_same_magic(kernel):
    kernel.run("os.environ.update(NIU_PROTOCOL='ndjson', NIU_AGENT='support')")
    assert "<img" in kernel.run("%%niuchat -o a\nChart the orders.").outputs[0]["text/html"]
    kernel.run("%%niuchat -o b\nCount to 1")
    assert kernel.value("a.chat_id == b.chat_id != None")
    assert "NDJSON has no approvals" in kernel.run("%%niuchat --allow x\nHi").error


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("histroy", "Did you mean history?"),
        ("status now", "Too many words"),
        ("last 99", "has that number"),
        ("connect sk-live-a1b2c3d4", "(not repeated: it may be a key)"),
        ("retry x", "holds a turn"),
    ],
)
def test_mistakes(kernel, line, complaint):
    assert complaint in kernel.run(f"%niu {line}").error
