import re

import pytest

ORDER = "Where is order 8842? Tell the customer."


def language_of(kernel):
    text = kernel.run("%%niuchat\nHello", attended=False).text
    return "es" if "entorno de pruebas" in text else "en" if "sandbox ·" in text else text


def test_config_wins_over_the_environment_until_it_is_emptied(kernel):
    kernel.run("os.environ['NIU_LANGUAGE'] = 'es_CO.UTF-8'")
    assert language_of(kernel) == "es"
    kernel.run("%config Niu.language = 'en'")
    assert language_of(kernel) == "en"
    kernel.run("%config Niu.language = ''")
    assert language_of(kernel) == "es"


def test_an_unknown_language_is_refused_at_once_and_changes_nothing(kernel):
    kernel.run("%config Niu.language = 'es'")
    refused = kernel.run("%config Niu.language = 'fr'")
    assert "Niu.language is 'fr'. Choose from: en, es." in refused.printed
    assert kernel.value("get_ipython().run_line_magic('config', 'Niu.language')") == "es"
    assert language_of(kernel) == "es"
    assert kernel.run("%reload_ext niu_jupyter").status == "ok"


def test_an_unknown_variable_stops_the_cell_unless_config_overrules_it(kernel, server):
    kernel.use(server.url, NIU_LANGUAGE="fr")
    assert "NIU_LANGUAGE is 'fr'. Choose from: en, es." in kernel.run("%%niuchat\nHello").error
    assert server.requests == []
    kernel.run("%config Niu.language = 'es'")
    assert "no existe en el servidor" in kernel.run("%%niuchat\nHello").text


def test_unloading_forgets_the_choice(kernel):
    kernel.run("%config Niu.language = 'es'\n%unload_ext niu_jupyter")
    asked = kernel.run("from niu_jupyter import Chat; Chat().ask('Hello')")
    assert "sandbox ·" in asked.text
    kernel.run("%load_ext niu_jupyter")
    assert language_of(kernel) == "en"


def test_cards_are_spanish_without_the_extension(kernel, sandbox):
    kernel.run("%unload_ext niu_jupyter\nos.environ['NIU_LANGUAGE'] = 'es'")
    cell = kernel.start(f"from niu_jupyter import Chat; turn = Chat().ask({ORDER!r})")
    kernel.shows("¿Ejecutar esta herramienta?")
    kernel.click("Aprobar")
    assert "se aprobó gmail_send" in kernel.finish(cell).text
    assert len(sandbox.outbox) == 1


@pytest.mark.parametrize(
    ("lines", "mails"), [(["s"], 1), (["Sí"], 1), (["yes"], 1), (["quizá", "no"], 0), ([""], 0)]
)
def test_a_plain_question_takes_spanish_and_english(kernel, sandbox, lines, mails):
    kernel.run("%config Niu.language = 'es'")
    cell = kernel.start(f"%%niuchat --plain\n{ORDER}")
    for line in lines:
        assert re.fullmatch(r"¿Aprobar\?.* \[s/N\] ", kernel.type_in(line)["prompt"])
    assert kernel.finish(cell).status == "ok"
    assert len(sandbox.outbox) == mails
