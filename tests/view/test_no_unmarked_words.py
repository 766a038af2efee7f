"""In a language that has no letters, any Latin word that is still drawn was never marked."""

import re
from html import unescape
from types import SimpleNamespace

import pytest

from niu_jupyter import ask_many
from niu_jupyter.api.batches import asking as batches
from niu_jupyter.core import forms
from niu_jupyter.core.calls.actions import NO, YES, Ask, Reply
from niu_jupyter.core.calls.steps import Step, ToolCall
from niu_jupyter.core.chat.history import Message
from niu_jupyter.core.errors import ServiceError
from niu_jupyter.core.turn.events import Ended, Image, Notice, Opened, Placed, Recorded, Sent, Steps
from niu_jupyter.core.turn.request import Request
from niu_jupyter.core.turn.state import Asking
from niu_jupyter.frontends.jupyter.live import severed
from niu_jupyter.frontends.jupyter.live.asking.card import Card
from niu_jupyter.frontends.jupyter.live.steps import LiveSteps
from niu_jupyter.frontends.jupyter.live.widgets import Widgets
from niu_jupyter.view import conversation, language, plain, progress, saved
from niu_jupyter.view.words import notices
from tests.support.scripted import KEY, START, completed
from tests.support.states import deciding, folded

THEIRS = "я"  # all text that is the server's or the user's
NEVER_TRANSLATED = re.compile(
    r"%niu \w+( --force)?|--allow|--fresh|fresh=True|turn\.chat\.ask\(.*?\"\)|\d s\b|UTC|JSON"
    r"|results\."
)
CALL = ToolCall("1", THEIRS, input={THEIRS: 1}, result=2, withheld=True)
FIELDS = [
    {"type": "integer", "minimum": 9, "default": 1},
    {"type": "number", "multipleOf": 2},
    {"type": "boolean"},
    {"type": "string", "format": "date"},
    {"type": "string", "format": "password", "minLength": 9},
    {"enum": [1, 2]},
    {"type": "array", "items": {"enum": list(range(40))}},
    {"type": "array", "items": {"type": "object"}},
    {"type": "object"},
    {"type": ["integer", "array"]},
]
SCHEMA = {"properties": {str(n): spec for n, spec in enumerate(FIELDS)}, "required": ["1"]}
ASKS = [
    Ask(1, "tool_approval", tools=(CALL,), editable=True, approved_before=True, rest=1),
    Ask(2, "tool_approval", tools=(CALL, CALL), approved_on="?"),
    Ask(3, "tool_approval", person_only=True),
    Ask(4, "plan_approval", plan=THEIRS),
    Ask(5, "elicitation", schema=SCHEMA),
    Ask(6, "elicitation"),
    Ask(7, "yes_or_no"),
    Ask(8, "auth_required"),
    Ask(9, THEIRS),
]
STEPS = (
    *(Step(str(n), status=s) for n, s in enumerate(["", "waiting", "failed", "skipped"])),
    Step("a", "Thinking", "completed", 1, text=THEIRS),
    Step("b", f"Calling {THEIRS}", "completed", 1, (CALL,) * 30),
    Step("c", THEIRS, "completed", 1, (ToolCall("2", THEIRS, result={}),)),
)
ERROR = ServiceError(THEIRS, THEIRS, request_id="1", details={THEIRS: 1})


class NoLetters:
    def gettext(self, message):
        return re.sub(r"(\{.*?\}|<.*?>)|[A-Za-z]", lambda found: found[1] or "§", message)

    def ngettext(self, message, plural, count):
        return self.gettext(message if count == 1 else plural)


@pytest.fixture(autouse=True)
def no_letters(monkeypatch):
    monkeypatch.setenv("NIU_LANGUAGE", "es")
    monkeypatch.setattr(language, "_load", lambda _: NoLetters())


@pytest.fixture
def widgets():
    yield (made := Widgets())
    made.close(at_once=1000)


def unmarked(*outputs):
    html = " ".join(outputs)
    assert "§" in html
    spoken = re.findall(r'(?:alt|aria-label)="(.*?)"', html)
    text = unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", html))
    return set(re.findall("[A-Za-z]+", NEVER_TRANSLATED.sub("", " ".join([text, *spoken]))))


def words_on(widget):
    traits = [getattr(widget, name, "") for name in ("description", "value", "tooltip")]
    yield from (each for each in (*traits, *getattr(widget, "options", ())) if type(each) is str)
    for child in getattr(widget, "children", ()):
        yield from words_on(child)


@pytest.mark.parametrize("ask", ASKS, ids=lambda ask: ask.key)
def test_a_card_from_open_to_settled(ask, widgets):
    asking = Asking(ask, error=ERROR)
    card = Card(
        widgets,
        SimpleNamespace(can_defer=True, is_a_row=False, request=Request(THEIRS)),
        asking,
        "",
        lambda: None,
        held=False,
    )
    if ask.editable:
        card._begin_editing()
    card.paint(clicks_wait=True, held=True)
    drawn = [*words_on(card.box), plain.ask(ask)]
    asking.stage, asking.reply = "retired", Reply(False) if ask.answerable else None
    card.paint(clicks_wait=False, held=False)
    assert unmarked(*drawn, *words_on(card.box)) == set()


@pytest.mark.parametrize("typed", ["", "3", "[3]", THEIRS])
def test_a_forms_errors(typed):
    answers = dict.fromkeys(SCHEMA["properties"], forms.Typed(typed))
    _, problems = forms.check(forms.fields_of(SCHEMA), answers)
    assert unmarked(*map(language.translated, problems)) == set()


@pytest.mark.parametrize("status", ["running", "completed", "cancelled", "failed"])
@pytest.mark.parametrize("yes", [True, False, None])
@pytest.mark.parametrize("text", ["", "<think>я</think>", "<think>я</think>![](http://1)"])
def test_a_turn(status, yes, text):
    log = [Opened(Request(THEIRS), ("cancel", "keys"), journaled=yes is None), Sent()]
    log += [Recorded("?"), Placed("1", sandbox=True), Steps(STEPS)]
    log += [Image("data:", True), Image("data:", False), Image("1", False)] if text else []
    for ask, by in zip(ASKS, ["on_action", "on_action_failed", "nobody"] * 3, strict=True):
        can = yes is not None and ask.kind in (YES if yes else NO)
        content = {"4": THEIRS} if ask.schema or ask.editable else THEIRS
        log += deciding(ask, can and Reply(yes, THEIRS, content if yes else None, by))
    more = {"sources": [{"file_id": 1}], "usage": {"total_tokens": 5}, "anonymization": True}
    error = ERROR if status == "failed" else None
    log += [Ended(status, text, error, synthetic_ids=True, seconds=1, by_server=False, **more)]
    state = folded(log[:-1] if status == "running" else log)
    drawn = [*saved.bundle(state).values(), *saved.decisions(state).values()]
    assert unmarked(*drawn) <= {"http"}


def test_the_live_steps(widgets):
    steps = LiveSteps(widgets)
    steps.paint(folded([Steps(STEPS)]), [*range(len(STEPS))], set(), is_done=False)
    assert unmarked(*words_on(steps.box)) == set()


@pytest.mark.parametrize("code", [code for code in notices._WORDS if code != "nobody_there"])
def test_a_notice(code):
    names = [
        "cause",
        "detail",
        "reads",
        "seconds",
        "names",
        "protocol",
        "error",
        "problems",
        "event",
        "kind",
    ]
    arguments = {
        "answered_by_server": {"name": THEIRS},
        "quoted": {"count": 2, "is_cut": True},
        "not_again": {"asks": [ASKS[0].about], "at": "?"},
        "repair_refused": {"asks": [ask.about for ask in ASKS]},
        "shortened": {"kept": {THEIRS: THEIRS}},
    }.get(code, dict.fromkeys(names, 1) | {"prompt": THEIRS})
    assert unmarked(notices.worded(Notice("", code, arguments))) == set()


@pytest.mark.parametrize("ask", ASKS[:-1], ids=lambda ask: ask.key)
def test_the_notice_that_nobody_is_there(ask):
    about = {"asks": [ask.about]}
    assert unmarked(notices.worded(Notice("", "nobody_there", about))) == set()


def test_a_history():
    failed = Message(2, "assistant", "", ended=Ended("failed", error=ERROR, steps=STEPS))
    messages = [Message(1, "user", THEIRS), failed, Message(3, "assistant", "", running=True)]
    assert unmarked(*conversation.history("1", messages).values()) == set()


@pytest.mark.parametrize("rows", [None, [{THEIRS: 1}] * 9])
def test_a_batch(rows, server, monkeypatch):
    drawn, run = [], batches.run

    def run_and_draw(batch, plain, waits):
        drawn.extend([progress.standing(batch), severed.notice(batch)])
        run(batch, plain, waits)
        drawn.extend(progress.summary(batch).values())

    monkeypatch.setattr(batches, "run", run_and_draw)
    server.on(
        "POST .*/stream",
        lambda request: request.stream(START, completed(THEIRS)),
        lambda request: request.reply({}, 500),
    )
    prompts = "{{ я }}" if rows else [THEIRS] * 9
    where = {"base_url": server.url, "api_key": KEY}
    results = ask_many(prompts, rows=rows, concurrency=1, max_failures=6, **where)
    assert results.failed
    without_details = [re.sub(r"\(§+: .*?\.\)|The batch had .*?\.", "", each) for each in drawn]
    assert unmarked(*without_details) == {"server", "error"}  # the error's code
