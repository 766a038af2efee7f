"""Tab completion and help for the magics."""

import IPython
import pytest


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("%%niuchat --al", ["--allow", "--allow-unattended"]),
        ("%niuchat --new --dr", ["--dry-run"]),
        ("%niu re", ["replay", "retry", "revoke"]),
        ("%niu retry --f", ["--force"]),
        ("%%niuchat --profile wor", ["work"]),
        ("%niu connect san", ["sandbox"]),
    ],
)
def test_tab_completes(kernel, configure, typed, offered):
    path = configure("[profiles.work]\nbase_url = 'https://a.example.com'")
    kernel.run(f"os.environ['NIU_CONFIG'] = {str(path)!r}")
    matches = sorted(kernel.complete(typed)["matches"])
    # IPython 7 adds Python names of its own.
    assert matches == offered or (IPython.version_info < (8,) and set(offered) <= set(matches))


def test_help(kernel):
    assert "--allow-unattended" in str(kernel.run("%%niuchat?").reply["payload"])
    assert "%niu doctor" in kernel.run("%niu").printed
