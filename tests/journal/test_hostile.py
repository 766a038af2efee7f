"""A journal may come from anyone. Each of these is a real one with some of its values changed."""

import json
import random
from pathlib import Path

import pytest

from niu_jupyter import Chat, ConfigError, ServiceError
from niu_jupyter.core.turn import codec, events
from niu_jupyter.journal import playback
from niu_jupyter.journal.opened import forget_journals
from tests.support.hostile import EVIL, assert_inert_html, assert_inert_text
from tests.support.scripted import KEY, START, Scripted, answer, completed, shown

REAL = (Path(__file__).parents[1] / "released" / "format-1.niu.jsonl").read_text(encoding="utf-8")
ODD = [None, True, False, 0, -1, 10**400, 1e308, float("nan"), "", "..", "\ud800", [], {}, [[]]]
ODD += [EVIL, [EVIL], {EVIL: EVIL}, [{EVIL: None}], "0001-01-01T00:00:00+23:00"]
WORDS = ["running", "waiting", "cancelled", "end", "opened", "delta", "closed", "decided", "image"]
WORDS += [
    "auth_required",
    "tool_approval",
    "elicitation",
    "nobody",
    "resending",
    "be93350a1e34489c",
]


@pytest.fixture
def path(tmp_path, connect):
    connect(recovery_timeout=0.01, cancel_timeout=0.01)
    return tmp_path / "n.niu.jsonl"


@pytest.fixture
def real(server):
    return REAL.replace("https://niu.example.com", server.url)


def places(value):
    for name in value if isinstance(value, dict) else range(len(value)):
        yield value, name
        if isinstance(value[name], dict | list):
            yield from places(value[name])


def mutated(text, chance, elsewhere):
    records = list(map(json.loads, text.splitlines()))
    holder, name = chance.choice(list(places(records)))
    texts = [*WORDS, EVIL, "\ud800", elsewhere, f"![a]({elsewhere}) <img src={elsewhere}>"]
    if chance.random() < 0.1:
        del holder[name]
    elif isinstance(holder[name], str) and chance.random() < 0.7:
        holder[name] = chance.choice(texts)
    else:
        holder[name] = chance.choice(ODD)
    return "".join(json.dumps(record) + "\n" for record in records)


def played(path, server):
    forget_journals()
    first = Chat(journal=path)
    yield first.ask("Mail the report", metadata={"row": 1})
    yield from map(first.ask, ("Tidy up", "Sign in"))
    yield Chat(journal=path).ask("Fail")
    yield Chat(journal=path, protocol="ndjson", agent="desk").ask("Draw")
    yield Chat(journal=path).ask("Wait", allow="gmail_send", allow_unattended="gmail_send")


@pytest.mark.parametrize("seed", range(4))
def test_no_value_crashes_approves_loads_or_picks_the_address(server, path, real, seed):
    chance, shown_turns = random.Random(seed), 0
    server.streams(START, completed("Live"))
    server.on("POST .*/actions/.*", lambda r: (server.rows.insert(0, answer("No")), r.reply({})))
    with Scripted() as elsewhere:
        for _ in range(40):
            path.write_text(mutated(real, chance, elsewhere.url))
            server.rows[:] = [answer("", usage=None)]
            try:
                for turn in played(path, server):
                    text, html = shown(turn), shown(turn, "text/html")
                    assert "client_error" not in text
                    assert "<evil" not in html
                    assert "<img" not in html
                    assert "\x1b" not in text
                    repr([turn, list(turn), turn.tool_calls, text.encode(), html.encode()])
                    repr([(each, each.approved, each.by, each.at) for each in turn.actions])
                    shown_turns += 1
            except ConfigError as error:
                assert ", line " in str(error)
        assert not elsewhere.requests
    assert not any(post.json.get("approved") for post in server.posts("/actions/"))
    assert shown_turns > 50


def test_its_text_is_escaped(path, real):
    evil = json.dumps(EVIL)[1:-1]
    for word in ("Report", "Sending", "gmail_send", "m-1", "a@b.c", "unconfirmed"):
        real = real.replace(word, evil)
    path.write_text(real, encoding="utf-8")
    turn = Chat(journal=path).ask("Mail the report", metadata={"row": 1})
    assert turn.recorded
    assert_inert_html(shown(turn, "text/html"))
    assert_inert_text(shown(turn))


def test_a_turn_of_another_address_sends_no_key_there(server, path):
    server.streams(START, completed("Live"))
    with Scripted() as elsewhere:
        path.write_text(REAL.replace("https://niu.example.com", elsewhere.url), encoding="utf-8")
        assert Chat(journal=path).ask("Wait").text == "Live"
        assert not elsewhere.requests
    assert KEY in server.posts("/stream")[0].headers["authorization"]


@pytest.mark.parametrize(
    "rule", [{"allow": "gmail_send"}, {"allow_unattended": "gmail_send"}, {"on_action": bool}]
)
def test_no_rule_approves_a_card_that_the_file_describes(server, path, real, rule):
    unguarded = real.replace(',"person_only":true', "").replace('"approves"', '"nothing"')
    path.write_text(unguarded, encoding="utf-8")
    turn = Chat(journal=path).ask("Wait", **rule)
    assert [post.json["approved"] for post in server.posts("approve-tool")] == [False]
    assert turn.actions[0].by == "nobody"


@pytest.mark.parametrize("time", ["12.5", "0.09495547400001669"], ids=["step", "turn"])
def test_a_time_too_long_to_show_is_damage(path, real, time):
    path.write_text(real.replace(f":{time}", f":{10**400}"), encoding="utf-8")
    turn = Chat(journal=path).ask("Mail the report", metadata={"row": 1})
    assert "line 7: It is not a whole record" in shown(turn)


def test_an_end_that_ends_nothing_is_damage(path, real):
    path.write_text(real.replace('"failed"', '"running"'), encoding="utf-8")
    with pytest.raises(ConfigError, match="line 25"):
        Chat(journal=path)


def test_a_decision_in_doubt_stays_on_record_when_a_second_try_fails():
    asked, decided = (json.loads(REAL.splitlines()[n])["events"][0] for n in (3, 4))
    refused = events.Delivered("'act_1'", ServiceError("unreachable", "").before_any_effect())
    log = [*map(codec.decode, (asked, decided, decided)), refused, events.Ended("failed")]
    assert [(made.reply.yes, made.confirmed) for made in playback.fold(log).decisions] == [
        (True, False)
    ]
