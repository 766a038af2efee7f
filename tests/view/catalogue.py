"""Finds the marked messages in the source. Run it to bring every catalogue up to date."""

import ast
from pathlib import Path

import polib

from niu_jupyter.view import language

PACKAGE = Path(language.__file__).parent.parent
MARKERS = ("say", "Phrase")


def path_of(code):
    return PACKAGE / "view" / "locale" / f"{code}.po"


def marked_in(source, place=""):
    """Each message with its plural, or with "". A call with anything but literals is an error."""
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    for call in sorted(nodes, key=lambda call: (call.lineno, call.col_offset)):
        if ast.unparse(call.func).rpartition(".")[2] not in MARKERS:
            continue
        texts = [each.value if isinstance(each, ast.Constant) else None for each in call.args]
        if not texts or not all(isinstance(text, str) for text in texts):
            raise ValueError(f"{place}:{call.lineno} needs a literal message.")
        yield texts[0], "".join(texts[1:])


def template():
    entries = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        place = path.relative_to(PACKAGE).as_posix()
        if place.startswith("sandbox/"):  # it stands for a server
            continue
        for message, plural in marked_in(path.read_text(encoding="utf-8"), place):
            forms = {0: "", 1: ""} if plural else {}
            fresh = polib.POEntry(msgid=message, msgid_plural=plural, msgstr_plural=forms)
            entry = entries.setdefault(message, fresh)
            if entry.msgid_plural != plural:
                raise ValueError(f"{place} gives {message!r} another plural.")
            if (place, "") not in entry.occurrences:
                entry.occurrences.append((place, ""))
    found = polib.POFile()
    found.extend(entries.values())
    return found


if __name__ == "__main__":
    for code in language.LANGUAGES[1:]:
        catalogue = polib.pofile(path_of(code), wrapwidth=100)
        catalogue.merge(template())
        catalogue[:] = [entry for entry in catalogue if not entry.obsolete]
        catalogue.save()
        print(f"{code}: {len(catalogue.untranslated_entries())} to translate")
