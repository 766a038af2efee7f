"""Each catalogue has every marked message, and nothing else."""

import re
from pathlib import Path
from string import Formatter

import polib
import pytest

from niu_jupyter.view import language
from niu_jupyter.view.words import failures
from tests.view.catalogue import marked_in, path_of, template

UPDATE = "Run python -m tests.view.catalogue, and translate what it adds."


@pytest.fixture(scope="module", params=language.LANGUAGES[1:])
def catalogue(request):
    return polib.pofile(path_of(request.param))


def forms_of(entry):
    return list(entry.msgstr_plural.values()) if entry.msgid_plural else [entry.msgstr]


def placeholders(*texts):
    return {name for text in texts for _, name, _, _ in Formatter().parse(text) if name is not None}


def test_it_has_exactly_the_messages_of_the_source(catalogue):
    def messages(entries):
        return sorted((entry.msgid, entry.msgid_plural, bool(entry.obsolete)) for entry in entries)

    assert messages(catalogue) == messages(template()), UPDATE


def test_each_is_translated_in_every_form(catalogue):
    count = int(re.search(r"nplurals=(\d+)", catalogue.metadata["Plural-Forms"])[1])
    for entry in catalogue:
        forms = [form for form in forms_of(entry) if form.strip()]
        assert len(forms) == (count if entry.msgid_plural else 1), entry.msgid
        assert not entry.fuzzy, entry.msgid


def test_each_has_the_placeholders_of_the_english(catalogue):
    for entry in catalogue:
        english = placeholders(entry.msgid, entry.msgid_plural)
        assert all(name.isidentifier() for name in english), entry.msgid
        for form in forms_of(entry):
            assert placeholders(entry.msgid) <= placeholders(form) <= english, form
        assert placeholders(*forms_of(entry)) == english, entry.msgid


def test_none_groups_digits_or_adds_markup(catalogue):
    for entry in catalogue:
        for form in forms_of(entry):
            assert ":,}" not in form
            assert re.findall("<[^ ]*>|[<>&$]", form) == re.findall("<[^ ]*>", entry.msgid), form


def test_every_documented_error_has_a_headline():
    page = (Path(__file__).parents[2] / "docs/reference/failures.md").read_text(encoding="utf-8")
    cells = re.findall(r"(?m)^\| (`[a-z_`, ]+`) \|", page)
    codes = {code for cell in cells for code in re.findall(r"\w+", cell)}
    assert codes == failures.HEADLINES.keys() - {"cancelled"}


@pytest.mark.parametrize(
    "call", ["say(text)", "say(f'{a} b')", "Phrase('a', b)", "language.say('a' + b)", "say(**a)"]
)
def test_a_message_that_cannot_be_extracted_is_an_error(call):
    with pytest.raises(ValueError, match="needs a literal"):
        list(marked_in(call))
