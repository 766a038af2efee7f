"""A turn is its log: stored and read again, it gives the same state."""

import json
import pickle
from dataclasses import is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from niu_jupyter import ServiceError
from niu_jupyter.core.calls import actions
from niu_jupyter.core.turn import codec, events
from tests.support.states import folded

WORDS = st.sampled_from(["", "1", "'a'", "a", "waiting", "é\n", actions.TOOL, actions.AUTH])
LEAVES = st.none() | st.booleans() | st.integers(0, 1) | st.just(0.5) | WORDS
JSON = LEAVES | st.lists(LEAVES, max_size=2) | st.dictionaries(WORDS, LEAVES, max_size=2)


def values(hint):
    """Any value of this type. There are few words, so that events meet the asks that they name."""
    simple = {str: WORDS, Any: JSON, int: st.sampled_from([1, 409]), float: st.just(1.5)}
    origin, inner = get_origin(hint), get_args(hint)
    if hint in simple:
        return simple[hint]
    if is_dataclass(hint) or hint is ServiceError:
        hints = get_type_hints(hint.__init__)
        return st.builds(hint, **{n: values(h) for n, h in hints.items() if n != "return"})
    if origin in (tuple, list):
        return st.lists(values(inner[0]), max_size=2).map(origin)
    if inner and inner[0] is str and isinstance({}, origin if isinstance(origin, type) else ()):
        return st.dictionaries(WORDS, values(inner[1]), max_size=2)
    if inner and not isinstance(inner[0], str):
        return st.one_of(*map(values, inner))
    return st.from_type(hint)


def stored(log):
    return [codec.decode(json.loads(json.dumps(codec.encode(event)))) for event in log]


KEY = st.sampled_from(["1", "'a'"])
DECIDING = st.one_of(
    st.builds(
        events.Asked,
        st.builds(actions.Ask, st.sampled_from([1, "a"]), st.sampled_from(list(actions.NO))),
    ),
    st.builds(events.Decided, KEY, values(actions.Reply)),
    st.builds(events.Delivered, KEY, values(ServiceError | None)),
)
GOING_ON = st.one_of(*(values(kind) for kind in get_args(events.Event) if kind is not events.Ended))


@settings(max_examples=200)
@given(
    st.lists(DECIDING, max_size=8), st.lists(GOING_ON, max_size=5), values(events.Ended), st.data()
)
def test_folding_the_decoded_encoding_of_any_log_gives_the_same_state(deciding, rest, end, data):
    log = data.draw(st.permutations([*deciding, *rest]))
    for each in (log, [*log, end], [end, *log]):
        assert stored(each) == each
        assert folded(stored(each)) == folded(each) == pickle.loads(pickle.dumps(folded(each)))


@pytest.mark.parametrize(
    "prompt",
    [
        "Order 8842: tell the customer.",
        "Refund order 8840.",
        "Simulate a cut: what is the return policy?",
        "Simulate upstream_error after the mail: order 8842, tell the customer.",
        "Book a call in my calendar.",
    ],
)
def test_a_real_turns_state_is_the_fold_of_its_log(chat, prompt):
    turn = chat.ask(prompt, allow="gmail_send")
    for each in (turn, turn.replay()):
        assert folded(stored(each._record.log)) == each._state
    assert folded(list(turn._record.log)[:-1]) != turn._state


@pytest.mark.parametrize(
    "record",
    [
        [],
        {"event": ["delta"]},
        {"event": "delta"},
        {"event": "delta", "text": 5},
        {"event": "end", "status": "fine"},
        {"event": "end", "status": "failed", "error": {"code": "x"}},
        {"event": "steps", "steps": [{"key": "k", "tool_calls": "all"}]},
        {"event": "decided", "key": "1", "reply": {"yes": "no"}},
    ],
)
def test_what_is_no_event_is_refused(record):
    with pytest.raises(ValueError):
        codec.decode(record)
