"""Reads the paths that users type."""

import os
from pathlib import Path


def typed_path(given: str | Path) -> Path:
    """Return the path with a leading ~ expanded.

    `Path.expanduser` raises for a name such as "~$report.xlsx", which this leaves unchanged.
    """
    return Path(os.path.expanduser(given))  # noqa: PTH111
