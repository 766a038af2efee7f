"""A key that the server echoes in any spelling that renders as the key."""

import pickle
from html import unescape
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niu_jupyter import Chat, ConfigError
from niu_jupyter.backends.deltas import TextJoiner
from niu_jupyter.core.secrets import MASK, Secret, masked
from niu_jupyter.core.turn.state import TurnState
from niu_jupyter.view.markdown import renderer as markdown
from tests.support.scripted import (
    KEY,
    START,
    action,
    completed,
    delta,
    shown,
)

ODD_KEY = "niu_Ab+9/xY_7-Qz0="


def spellings(character):
    code = ord(character)
    forms = [character, f"&#{code};", f"&#x{code:04x};", f"%{code:02X}", f"\\{character}"]
    return st.sampled_from([*forms, f"**{character}**", f"`{character}`", f"{character}\u200b"])


@given(st.tuples(*map(spellings, ODD_KEY)).map("".join), st.integers(1, 30))
def test_no_spelling_survives_however_the_stream_is_cut(written, size):
    Secret(ODD_KEY)
    text, joiner, state = f"It is {written}, 100% & more.", TextJoiner(), TurnState()
    for at in range(0, len(text), size):
        state.apply(joiner.delta(text[at : at + size]))
        seen = unquote(unescape(state.text)).removeprefix("It is ").partition("[")[0]
        assert not set("Y7Qz") & set(seen.partition("&")[0].partition("%")[0])
    for result in (state.text, masked(text)):
        assert result.translate(str.maketrans("", "", "*`\\\u200b")) == (
            f"It is {MASK}, 100% & more."
        )


@pytest.mark.parametrize(
    "written",
    [
        KEY.replace("-", "\\-"),
        KEY.replace("-", "&#45;"),
        KEY.replace("scripted", "*scripted*"),
        f"[here](https://h/?k={KEY.replace('-', '%2d')})",
    ],
)
def test_neither_the_text_nor_the_output_holds_it(server, connect, written):
    server.streams(START, *map(delta, written), completed(written))
    turn = connect().ask("Hello")
    for output in (turn.text, shown(turn), shown(turn, "text/html")):
        assert MASK in output
        assert "0123456789" not in output


def test_a_key_that_only_rendering_joins_is_not_rendered():
    Secret(KEY)
    html = markdown.render(f"<b> [{KEY[:5]}](https://h){KEY[5:]}")
    assert html == f"<p>&lt;b&gt; {MASK}</p>\n"


def test_other_text_is_left_as_it_is():
    Secret(KEY)
    text = rf"**a\-b** &amp; &nope; 5%2d `{KEY[:-1]}`"
    assert masked(text) == text


def test_a_key_in_what_the_user_gave_is_not_pickled(server, connect):
    server.streams(START, action("plan_approval", {}), server.awaits("actions"), completed("Hi"))
    options = {"metadata": {"k": [KEY]}, "key": KEY, "on_action": lambda card: card.approve(KEY)}
    assert KEY.encode() not in pickle.dumps(connect().ask("Go", **options))


@pytest.mark.parametrize("key", ["sk-live-abcdefgh", "a1b2c3d4e5", "QwErTyUiOpAsDfGhJkLzXc"])
@pytest.mark.parametrize("place", ["profile", "protocol"])
def test_a_key_in_the_wrong_place_is_not_repeated(key, place):
    with pytest.raises(ConfigError, match="may be a key") as refused:
        Chat(**{place: key})
    assert key.lower() not in str(refused.value).lower()


def test_a_short_key_is_hidden_in_an_error(server):
    server.on("POST .*", lambda request: request.reply({"message": "Bad key k3y9"}, 401))
    assert "k3y9" not in shown(Chat(base_url=server.url, api_key="k3y9").ask("Go"))


def test_a_key_is_hidden_in_a_callbacks_exception(server, connect):
    server.streams(START, action(), server.awaits("actions"), completed("Done"))
    text = shown(connect().ask("Go", on_action=lambda _: {}[KEY]))
    assert ("KeyError" in text, KEY in text) == (True, False)
