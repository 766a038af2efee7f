"""The language changes what is drawn and how typing is read, and nothing else."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

from niu_jupyter import Chat, ConfigError, UsageError, ask_many, nbval_plugin
from niu_jupyter.core import forms
from niu_jupyter.core.calls.actions import Ask, Reply
from niu_jupyter.core.calls.steps import Step, ToolCall
from niu_jupyter.core.errors import ServiceError
from niu_jupyter.core.turn.events import Ended, Notice, Steps
from niu_jupyter.frontends.terminal import typed_form
from niu_jupyter.view import parts, plain, saved
from niu_jupyter.view.language import translated
from niu_jupyter.view.words import failures, notices, wording
from niu_jupyter.view.words.field_hints import hints
from tests.frontends.jupyter.live.test_form import drawn
from tests.support.hostile import EVIL, assert_inert_html, assert_inert_text
from tests.support.kernel import text_of
from tests.support.scripted import CUT, KEY, START, action, answer, completed, shown
from tests.support.states import deciding, folded

NUMBER, INTEGER = {"type": "number"}, {"type": "integer"}
DECIMAL = {"anyOf": [NUMBER, {"type": "string"}]}


@pytest.fixture(autouse=True)
def spanish(monkeypatch):
    monkeypatch.setenv("NIU_LANGUAGE", "es")


def field_of(spec):
    return forms.fields_of({"properties": {"x": spec}})


def submitted(spec, text):
    form = drawn(fields := field_of(spec))
    form.inputs[0].value = text
    content, problems = forms.check(fields, form.values())
    return content["x"] if content else translated(problems[0])


@pytest.mark.parametrize("name", ["es", "ES", " es-MX ", "es_CO.UTF-8"])
def test_what_people_type_for_spanish(name, monkeypatch):
    monkeypatch.setenv("NIU_LANGUAGE", name)
    assert [wording.steps(n) for n in (0, 1, 1200)] == ["0 pasos", "1 paso", "1200 pasos"]


@pytest.mark.parametrize("name", ["", "en", "en_GB", "klingon", "../es"])
def test_all_else_is_drawn_in_english_whatever_the_locale(name, monkeypatch):
    for variable in ("LANG", "LC_ALL", "LC_MESSAGES", "LANGUAGE"):
        monkeypatch.setenv(variable, "es_ES.UTF-8")
    monkeypatch.setenv("NIU_LANGUAGE", name)
    assert [wording.steps(n) for n in (1, 1200)] == ["1 step", "1,200 steps"]


def test_english_loads_no_catalogue(monkeypatch):
    monkeypatch.setenv("NIU_LANGUAGE", "en")
    code = "import sys, niu_jupyter as n; n.Chat().ask('Hi')._repr_mimebundle_()"
    command = [sys.executable, "-c", f"{code}; print('polib' in sys.modules)"]
    assert subprocess.check_output(command, text=True, timeout=60) == "False\n"


def test_an_unknown_language_is_refused_before_anything_is_sent(connect, server, monkeypatch):
    chat = connect()
    monkeypatch.setenv("NIU_LANGUAGE", "spanish")
    for ask in (chat.ask, lambda prompt: ask_many([prompt])):
        with pytest.raises(ConfigError, match=r"NIU_LANGUAGE is 'spanish'\. Choose from: en, es\."):
            ask("Hi")
    assert server.requests == []


@pytest.mark.parametrize(
    ("spec", "text", "sent"),
    [
        (NUMBER, "25,50", 25.5),
        (NUMBER, "25.50", 25.5),
        (NUMBER, " -0,125 ", -0.125),
        (NUMBER, "1,2000", 1.2),
        (NUMBER, "1200,500", 1200.5),
        (INTEGER, "1200", 1200),
        (DECIMAL, "25,50", "25.50"),
        ({"type": ["integer", "string"]}, "25,50", "25,50"),
        ({"type": "string"}, "1.200", "1.200"),
        ({"type": "number", "enum": [1.125, *range(20)]}, "1.125", 1.125),
        ({"enum": ["sí", "yes", *"abcdefghij"]}, "sí", "sí"),
        *(({"type": "boolean"}, word, True) for word in ("sí", " SÍ", "si", "s", "yes", "true")),
        ({"type": "boolean"}, "No", False),
    ],
)
def test_a_form_reads_spanish(spec, text, sent):
    assert repr(submitted(spec, text)) == repr(sent)


@pytest.mark.parametrize("spec", [NUMBER, INTEGER, DECIMAL, {**NUMBER, "default": 1.125}])
@pytest.mark.parametrize("text", ["1,200", "1.000", "-1.125", "1.125", "1.234,56", "1,234.56"])
def test_a_number_with_two_readings_is_refused_by_name(spec, text):
    assert f"«x» no admite separador de miles, y «{text}»" in submitted(spec, text)


def test_no_number_is_shown_with_two_readings():
    spec = {**NUMBER, "default": 1.125, "maximum": 2.375}
    assert drawn(field_of(spec)).inputs[0].value == "1.1250"
    assert submitted(spec, "1.1250") == 1.125
    assert submitted(spec, "3") == "El campo «x» debe ser como máximo 2.3750."


def test_the_record_shows_answers_as_they_can_be_typed():
    ask = Ask(1, "elicitation", schema={"properties": {"a": NUMBER, "b": {"type": "boolean"}}})
    log = [*deciding(ask, Reply(True, content={"a": 1.125, "b": True})), Ended("completed")]
    assert "a: 1.1250\n    b: sí" in plain.turn(folded(log))


def test_a_date_is_never_guessed():
    spec = {"type": "string", "format": "date"}
    [hint] = hints(*field_of(spec))
    assert submitted(spec, "03/09/2026") == f"El campo «x» debe ser {hint}."
    assert submitted(spec, re.search(r"[\d-]{10}", hint)[0]) == "2026-09-01"


def test_a_form_is_read_in_the_language_that_it_was_drawn_in(monkeypatch):
    form = drawn(fields := field_of(INTEGER))
    monkeypatch.delenv("NIU_LANGUAGE")
    form.inputs[0].value = "1.000"
    assert forms.check(fields, form.values())[0] == {}
    assert submitted(INTEGER, "1.000") == 1


@pytest.mark.parametrize(("least", "words"), [(1, "1 opción"), (2, "2 opciones"), (2.5, "2.5 op")])
def test_an_error_has_a_plural(least, words):
    assert words in submitted({"type": "array", "minItems": least}, "[]")


def test_a_form_at_a_prompt(capsys):
    schema = {"properties": {"a": NUMBER, "b": {"type": "boolean", "default": True}}}
    fields, lines, prompts = forms.fields_of(schema), iter(["1.200", "1,5", ""]), []
    answers = typed_form.fill_in(fields, lambda prompt: prompts.append(prompt) or next(lines))
    assert forms.check(fields, answers) == ({"a": 1.5, "b": True}, [])
    assert "separador de miles" in capsys.readouterr().out
    assert "valor predeterminado: sí" in prompts[-1]


def test_other_peoples_text_is_neither_looked_up_nor_formatted():
    call = ToolCall("1", "Approve", input={"result": "Reject", "{0}": "{count}"})
    ask = Ask(1, "tool_approval", tools=(call,), message="Go ahead?")
    assert plain.ask(ask).split("\n") == [
        "¿Ejecutar esta herramienta?",
        *("  Approve", "    result: Reject", "    {0}: {count}", "  Go ahead?"),
    ]
    state = folded([Steps((Step("Stop", status="recorded"),)), *deciding(ask, Reply(True))])
    assert plain.turn(state) == "○ Stop (recorded)\n\ntrabajando… · se aprobó Approve"
    assert submitted({**INTEGER, "title": "{kind}"}, "a").startswith("El campo «{kind}»")


def test_a_detail_stays_inert():
    looking = Notice("", "looking", {"cause": EVIL, "reads": 1})
    bundle = saved.bundle(folded([looking, Ended("failed", error=ServiceError(EVIL, EVIL, EVIL))]))
    assert_inert_html(bundle["text/html"])
    assert_inert_text(bundle["text/plain"])


def test_an_error_opens_in_spanish_and_keeps_its_message():
    error = ServiceError("silence", "The server went silent.", "Wait.")
    said = "El servidor dejó de responder. (Detalle: The server went silent. Wait.)"
    assert text_of(parts.failure(error, [])) == f"✗ silence {said}"
    assert failures.failed_send(error, in_doubt=False) == f"No se envió. {said}"
    assert failures.failed_send(error, in_doubt=True).startswith("El servidor dejó")


@pytest.mark.parametrize("code", ["looking", "looking_after_card", "recovered"])
def test_no_notice_opens_with_an_english_cause(code):
    arguments = {"cause": "new", "detail": "A cause of another release.", "reads": 1}
    assert "(Detalle: A cause of another release.)" in notices.worded(Notice("", code, arguments))


@pytest.mark.parametrize(
    ("end", "cause"),
    [(CUT, "La conexión se cortó."), (b"", "La transmisión terminó antes que el turno.")],
)
def test_a_cut_is_told_in_spanish_but_its_event_is_english(end, cause, connect, server):
    server.streams(START, end)
    server.rows = [answer("Done", status="completed")]
    turn = connect().ask("Hi")
    assert f"{cause} La respuesta se leyó del historial." in shown(turn)
    told = [event.text for event in turn.events() if event.type == "notice"]
    assert told[-1].endswith(" The answer was read from the history.")


def test_what_is_sent_stored_or_raised_is_the_same_in_every_language(connect, server, monkeypatch):
    def facts(name):
        monkeypatch.setenv("NIU_LANGUAGE", name)
        server.requests.clear()
        server.streams(START, action("plan_approval"), server.awaits("respond"), completed("No"))
        turn = connect().ask("Plan", key="k")
        stored = pickle.dumps(turn)
        assert b"Phrase" not in stored
        sent = [request.json for request in server.requests]
        server.on("POST .*/stream", lambda request: request.reply({}, 500))
        with pytest.raises(UsageError) as refusal:
            (failed := connect().ask("Fail")).retry()
        told = [event.text for event in turn.events() if event.type == "notice"]
        monkeypatch.setenv("NIU_LANGUAGE", "en")
        drawn = re.sub(r"[\d.]+ s\b", "", shown(pickle.loads(stored)))
        return sent, told, drawn, repr(turn.actions), str(failed.error), str(refusal.value)

    assert facts("es") == facts("en")


def test_a_program_gets_a_forms_errors_in_english(chat):
    turn = chat.ask("Refund order 8840.", wait=False)
    asked = next(event for event in turn.events(timeout=20) if event.type == "action")
    with pytest.raises(UsageError, match=r"^Reason is required\.$") as refusal:
        asked.submit({})
    assert str(pickle.loads(pickle.dumps(refusal.value))) == "Reason is required."
    turn.cancel()


def test_an_old_english_journal_plays_in_spanish_and_nbval_skips_its_mark(tmp_path, monkeypatch):
    monkeypatch.setenv("NIU_OFFLINE", "1")
    old = Path(__file__).parents[1] / "released" / "format-1.niu.jsonl"
    (path := tmp_path / old.name).write_bytes(old.read_bytes())
    chat = Chat(base_url="https://niu.example.com", api_key=KEY, journal=path)
    html = shown(chat.ask("Mail the report", metadata={"row": 1}), "text/html")
    assert "se aprobó gmail_send" in html
    assert "grabación" in html
    assert "grabación" not in re.sub("|".join(nbval_plugin._NOT_COMPARED), "", html)
    assert "Se rechazó el plan" in shown(chat.ask("Tidy up"))
    assert path.read_bytes() == old.read_bytes()
