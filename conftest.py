"""Keeps tests and tutorials away from the developer's own servers, keys and config files."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings


def pytest_configure(config):
    home = tempfile.TemporaryDirectory(prefix="niu-tests-")
    patch = pytest.MonkeyPatch()
    config.add_cleanup(home.cleanup)
    config.add_cleanup(patch.undo)
    for name in list(os.environ):
        if name.startswith("NIU_") and not name.startswith("NIU_TEST_"):
            patch.delenv(name)
    empty = Path(home.name, "config.toml")
    empty.touch()
    patch.setenv("NIU_CONFIG", str(empty))
    for name in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"):
        patch.setenv(name, str(Path(home.name, name.lower())))
    settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
    settings.load_profile("seeded")


def pytest_itemcollected(item):
    if item.path.parent.name == "frameworks" and "langchain" in item.name:  # it starts a server
        item.add_marker("slow")
    if "browser" in getattr(item, "fixturenames", ()) and not item.get_closest_marker("smoke"):
        item.add_marker("slow")
