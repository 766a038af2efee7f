"""The docs name everything that the code lets a user set."""

import re
from pathlib import Path

import pytest

from niu_jupyter.client import config, config_file, wire
from niu_jupyter.core import limits

DOCS = Path(__file__).parent.parent / "docs"


def page(name):
    return (DOCS / f"{name}.md").read_text(encoding="utf-8")


def test_every_setting_is_described():
    assert [name for name in config_file.SETTINGS if f"`{name}`" not in page("configuration")] == []


def test_the_wire_page_has_exactly_the_overrides_that_exist():
    tables = [table for dialect in wire.DEFAULTS.values() for table in dialect.items()]
    names = {f"{table}.{name}" for table, defaults in tables for name in defaults}
    assert set(re.findall(r"`((?:paths|headers|send|read)\.\w+)`", page("wire"))) == names


def test_the_limits_are_the_stated_ones():
    stated = re.findall(r"\| ([\d,]+)", page("failures").partition("## Limits")[2])
    assert sorted(stated) == sorted(f"{v:,}" for n, v in vars(limits).items() if n.isupper())


@pytest.mark.parametrize("name", ["configuration", "wire"])
def test_the_example_files_load(name, configure, monkeypatch):
    configure(re.search(r"(?s)```toml\n(.*?)```", page(name))[1])
    profiles = config_file.load().profiles
    for profile, settings in profiles.items():
        monkeypatch.setenv(settings.get("key_env", "UNUSED"), "a-key")
        assert config.resolve(profile).base_url == settings["base_url"]
    assert profiles
