"""nbval as a user runs it: in a process of its own, with none of this project's settings."""

import os
import subprocess
import sys


def check_offline(notebook, *options):
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", notebook.name]
    command += ["-c", os.devnull, "--rootdir=.", "--noconftest", "-p", "no:cacheprovider", *options]
    done = subprocess.run(
        command,
        cwd=notebook.parent,
        env=os.environ | {"NIU_OFFLINE": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr
