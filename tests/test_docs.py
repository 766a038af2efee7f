"""The docs name everything that the code lets a user set."""

import re
from pathlib import Path

import pytest

import niu_jupyter
from niu_jupyter.config import choice as config
from niu_jupyter.config import config_file, wire
from niu_jupyter.core import limits
from niu_jupyter.notebook import flags
from niu_jupyter.notebook.extension import Niu

DOCS = Path(__file__).parent.parent / "docs" / "reference"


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


@pytest.mark.parametrize("name", ["configuration", "wire", "sandbox"])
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
    rows = re.findall(r"(?m)^\| `(%niu .*?)` \| (.*) \|$", page("magics").replace("\\|", "|"))
    assert [line.strip() for line in flags.describe_commands().splitlines()] == [
        cell for row in rows for cell in row
    ]


def test_every_default_and_public_name_is_described():
    classes = (niu_jupyter.Chat, niu_jupyter.Turn, niu_jupyter.Action, niu_jupyter.ChatBox)
    names = [*niu_jupyter.__all__, *(n for kind in classes for n in vars(kind) if n[0] != "_")]
    assert [name for name in names if not re.search(rf"`\.?{name}\b", page("api"))] == []
    assert all(f"`Niu.{name}`" in page("magics") for name in Niu.class_own_traits(config=True))
