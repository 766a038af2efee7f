import pytest

from niu_jupyter import ServiceError, UsageError
from tests.support.scripted import MAIL, START, action, completed, sse
from tests.support.waiting import finished, next_action, until


@pytest.fixture
def waiting(server, connect):
    """A turn that waits on the given action until so many decisions have been posted."""

    def start(event, posts=1, **options):
        server.streams(START, event, server.awaits("actions", posts), completed("Done"))
        turn = connect().ask("Go", wait=False, **options)
        return turn, next_action(turn)

    return start


def test_a_caller_iterates_over_events_and_answers_actions(chat, sandbox):
    turn, kinds = chat.ask("Where is order 8842? Tell the customer.", wait=False), []
    for event in turn:
        kinds.append(event.type)
        if event.type == "action":
            assert (turn.status, event.tools[0].name) == ("waiting", "gmail_send")
            event.approve()
    assert list(dict.fromkeys(kinds)) == ["start", "steps", "delta", "action", "end"]
    assert [mail["to"] for mail in sandbox.outbox] == ["customer16@example.com"]


@pytest.mark.parametrize(
    ("kind", "decide", "path", "body"),
    [
        ("tool_approval", lambda a: a.approve(), "approve-tool", {"approved": True}),
        ("tool_approval", lambda a: a.reject(), "approve-tool", {"approved": False}),
        (
            "plan_approval",
            lambda a: a.reject("No"),
            "respond-plan",
            {"approved": False, "feedback": "No"},
        ),
        ("elicitation", lambda a: a.reject(), "respond-elicitation", {"action": "decline"}),
        (
            "elicitation",
            lambda a: a.submit("Hi"),
            "respond-elicitation",
            {"action": "accept", "content": {"text": "Hi"}},
        ),
        ("auth_required", lambda a: a.reject(), "cancel-auth", {}),
    ],
)
def test_each_kind_is_answered_once_at_its_own_path(server, waiting, kind, decide, path, body):
    turn, asked = waiting(action(kind, action_id=" act/Ü 1"))
    decide(asked)
    with pytest.raises(UsageError, match="already decided"):
        decide(asked)
    assert finished(turn).status == "completed"
    (post,) = server.posts("actions")
    assert (post.path, post.json) == (
        f"/chats/c1/actions/{path}",
        {"action_id": " act/Ü 1", **body},
    )


def test_a_connector_can_only_be_cancelled(waiting):
    turn, asked = waiting(action("auth_required", {}))
    with pytest.raises(UsageError, match="for tools and plans"):
        asked.approve()
    turn.cancel()


def test_a_refused_post_leaves_both_decisions_open(server, waiting):
    server.on("POST .*/approve-tool", lambda r: r.reply({}, 403), lambda r: r.reply({}))
    turn, asked = waiting(action(), posts=2)
    with pytest.raises(ServiceError, match="forbidden"):
        asked.approve()
    asked.reject()
    assert finished(turn).status == "completed"


def test_a_post_in_doubt_can_only_be_repeated(server, waiting):
    server.on("POST .*/approve-tool", lambda r: r.cut(), lambda r: r.reply({}, 409))
    turn, asked = waiting(action(), posts=2)
    with pytest.raises(ServiceError, match="connection_lost"):
        asked.approve()
    with pytest.raises(UsageError, match="may have arrived"):
        asked.reject()
    asked.approve()
    assert finished(turn).status == "completed"


def test_an_action_sent_twice_is_one_action(server, waiting):
    turn, _ = waiting(action() + action(), allow="gmail_send")
    assert len(finished(turn).actions) == len(server.posts("actions")) == 1


def test_the_end_of_the_turn_retires_open_actions(server, connect):
    server.streams(START, action(), completed("Went on"))
    turn = finished(connect().ask("Go", wait=False))
    with pytest.raises(UsageError, match="turn is over"):
        turn.actions[0].approve()
    assert not server.posts("actions")


@pytest.mark.parametrize(
    ("tools", "approved"),
    [
        ([MAIL, MAIL], True),
        ([MAIL, {**MAIL, "name": "erase"}], False),
        ([MAIL, "erase"], False),
        ([], False),
    ],
)
def test_allow_approves_only_when_every_tool_is_listed(server, waiting, tools, approved):
    waiting(action(payload={"tools": tools}), allow=["gmail_send"])[0].wait(30)
    assert [post.json["approved"] for post in server.posts("actions")] == [approved]


def test_an_unknown_kind_with_nobody_there_cancels_the_turn(server, connect):
    server.streams(START, action("sign", {}), server.awaits("cancel"), sse("cancelled", content=""))
    assert connect().ask("Go").error.code == "unknown_action"


def test_nothing_can_be_approved_after_stop(server, waiting):
    turn, asked = waiting(action())
    turn.cancel()
    with pytest.raises(UsageError):
        asked.approve()
    assert until(lambda: server.posts("cancel"))[0].json == {"message_id": 9}
    assert "may still be running" in turn._repr_mimebundle_()["text/plain"]


def test_a_decision_that_only_ever_met_a_conflict_is_not_recorded(server, waiting):
    server.on("POST .*/approve-tool", lambda request: request.reply({}, 409))
    turn, asked = waiting(action(), posts=3)
    for _ in range(2):
        with pytest.raises(ServiceError, match="conflict"):
            asked.reject()
    assert not turn._state.decisions
    turn.cancel()


def test_a_rate_limited_decision_is_sent_again(server, connect):
    server.on(
        "POST .*/approve-tool", lambda r: r.reply({}, 429, retry_after=0), lambda r: r.reply({})
    )
    server.streams(START, action(), server.awaits("approve-tool", 2), completed("Done"))
    assert connect().ask("Go", allow="gmail_send").status == "completed"
