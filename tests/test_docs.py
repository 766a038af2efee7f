"""The docs name everything that the code lets a user set."""

import inspect
import re
from pathlib import Path

import pytest

import niu_jupyter
from niu_jupyter.api.results import Results
from niu_jupyter.config import choice as config
from niu_jupyter.config import config_file, wire
from niu_jupyter.core import limits
from niu_jupyter.journal import audit
from niu_jupyter.notebook import flags
from niu_jupyter.notebook.extension import Niu

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs" / "reference"


def page(name):
    return (DOCS / f"{name}.md").read_text(encoding="utf-8")


def test_every_setting_is_described():
    assert [name for name in config_file.SETTINGS if f"`{name}`" not in page("configuration")] == []


def test_the_wire_page_has_exactly_the_overrides_that_exist():
    tables = [table for dialect in wire.DEFAULTS.values() for table in dialect.items()]
    names = {f"{table}.{name}" for table, defaults in tables for name in defaults}
    assert set(re.findall(r"`((?:paths|headers|send|read|values)\.\w+)`", page("wire"))) == names


def test_the_limits_are_the_stated_ones():
    stated = re.findall(r"\| ([\d,]+)", page("failures").partition("## Limits")[2])
    assert sorted(stated) == sorted(f"{v:,}" for n, v in vars(limits).items() if n.isupper())


@pytest.mark.parametrize("name", ["configuration", "wire", "sandbox", "../connect"])
def test_the_example_files_load(name, configure, monkeypatch):
    configure(re.search(r"(?s)```toml\n(.*?)```", page(name))[1])
    profiles = config_file.load().profiles
    for profile, settings in profiles.items():
        monkeypatch.setenv(settings.get("key_env", "UNUSED"), "a-key")
        assert config.resolve(profile).base_url == settings.get("base_url", "")
    assert profiles


def test_the_flags_are_those_of_the_parser():
    rows = re.findall(r"(?m)^\| `(-.*?)` \| (.*) \|$", page("magics"))
    assert rows == [(flag.usage, flag.help) for flag in flags.CHAT_FLAGS]


def test_the_commands_are_those_of_the_parser():
    server = " ".join(f"[{flag.usage}]" for flag in flags.SERVER)
    text = page("magics").replace("\\|", "|").replace("[SERVER]", server)
    rows = re.findall(r"(?m)^\| `(%niu .*?)` \| (.*) \|$", text)
    assert [line.strip() for line in flags.describe_commands().splitlines()] == [
        cell for row in rows for cell in row
    ]


def test_every_default_and_public_name_is_described():
    classes = (niu_jupyter.Chat, niu_jupyter.Turn, niu_jupyter.Action, niu_jupyter.ChatBox)
    names = [*niu_jupyter.__all__, *(n for kind in classes for n in vars(kind) if n[0] != "_")]
    assert [name for name in names if not re.search(rf"`\.?{name}\b", page("api"))] == []
    assert all(f"`Niu.{name}`" in page("magics") for name in Niu.class_own_traits(config=True))


def keywords(function):
    return set(inspect.signature(function).parameters) - {"self"}


@pytest.mark.parametrize(
    ("start", "function"),
    [
        ("Chat", niu_jupyter.Chat),
        ("ChatBox", niu_jupyter.ChatBox),
        (".approve", niu_jupyter.Action.approve),
        (".retry", niu_jupyter.Turn.retry),
    ],
)
def test_a_stated_signature_is_the_real_one(start, function):
    stated = re.search(rf"`{re.escape(start)}\((.*?)\)`", page("api"))[1]
    assert set(re.findall(r"(?:^|, )(\w+)", stated)) == keywords(function)


def test_every_option_of_a_turn_and_of_a_batch_is_described():
    of_a_turn = keywords(niu_jupyter.Chat.ask) - {"prompt"}
    assert [name for name in of_a_turn if f"`{name}`" not in page("api")] == []
    shared = (keywords(niu_jupyter.Chat) - {"id"}) | (of_a_turn - {"key", "stream"})
    assert shared <= keywords(niu_jupyter.ask_many)
    own = keywords(niu_jupyter.ask_many) - shared - {"prompts"}
    assert [name for name in own if f"`{name}`" not in page("batches")] == []
    assert [n for n in vars(Results) if n[0] != "_" and f"`.{n}" not in page("batches")] == []


@pytest.mark.parametrize(("method", "columns"), [("turns", audit.TURNS), ("calls", audit.CALLS)])
def test_the_journals_columns_are_the_stated_ones(method, columns):
    row = re.search(rf"\| `\.{method}\(\)` \|(.*)", page("journal"))[1]
    assert re.findall(r"\w+", row) == list(columns)


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for source in [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("notebooks/*.ipynb")]:
        links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", source.read_text(encoding="utf-8"))
        for file, heading in links:
            target = source.parent / file if file else source
            if not target.exists() or (heading and heading not in headings(target)):
                broken.append((source.name, file, heading))
    assert broken == []


def headings(file):
    titles = re.findall(r"(?m)^#+ (.*)", file.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
