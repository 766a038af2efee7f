"""A path as a user has typed it."""

import os
from pathlib import Path


def typed_path(given: str | Path) -> Path:
    """`Path.expanduser` raises for a name such as "~$report.xlsx", which this leaves as it is."""
    return Path(os.path.expanduser(given))  # noqa: PTH111
