import subprocess
import sys

import pexpect

from tests.support.waiting import TIMEOUT


def test_terminal_ipython_streams_and_asks():
    arguments = ["-m", "IPython", "--simple-prompt", "--ext=niu_jupyter"]
    with pexpect.spawn(sys.executable, arguments, encoding="utf-8", timeout=TIMEOUT) as terminal:
        for expected, typed in [
            ("In [1]", "%niuchat -o answer Refund order 8840."),
            ("Answer? No declines. [y/N]", "y"),
            ("Reason", "no"),
            ("Reason needs at least 3 characters", "broken"),
            ("default 74.9", ""),
            ("card, voucher", "Voucher"),
            ("Return received on", "09/31/2026"),
            ("Return received on must be a real date", ""),
            ("several, with commas", "label, apology"),
            ("Urgent", "yes"),
            ("| Also | label, apology |", ""),
        ]:
            terminal.expect_exact(expected)
            terminal.sendline(typed)
        assert terminal.expect_exact("answered the question") == 0


def test_a_script_needs_no_ipython_and_never_hangs():
    script = (
        "import sys, niu_jupyter\n"
        "print(niu_jupyter.Chat().ask('Where is order 8842? Tell the customer.'))\n"
        "assert not {'IPython', 'ipywidgets'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, input="y\n", capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stderr) == (0, "")
    assert "I sent no mail" in done.stdout
