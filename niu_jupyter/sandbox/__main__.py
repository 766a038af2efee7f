"""The command that runs the sandbox as its own process: python -m niu_jupyter.sandbox."""

import argparse
import os
import sys
import threading
from contextlib import suppress

from . import Sandbox
from .failure import SettingError


def main() -> None:
    """Run a sandbox until Ctrl+C, and print the variables that connect to it."""
    parser = argparse.ArgumentParser(
        prog="python -m niu_jupyter.sandbox",
        description="Run the sandbox until Ctrl+C.",
        epilog="It reads NIU_SANDBOX_MODEL_URL, _MODEL, _MODEL_KEY and _LIBRARY.",
    )
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    port = parser.parse_args().port

    def setting(name: str) -> str:
        return os.environ.get(f"NIU_SANDBOX_{name}", "").strip()

    try:
        sandbox = Sandbox(
            port=port,
            model_url=setting("MODEL_URL"),
            model=setting("MODEL"),
            model_key=setting("MODEL_KEY"),
            library=setting("LIBRARY"),
        )
    except SettingError as error:
        sys.exit(str(error))
    with sandbox, suppress(KeyboardInterrupt):
        print("# The sandbox runs until Ctrl+C. Set these where you start Jupyter:")
        print(f"export NIU_BASE_URL={sandbox.url}\nexport NIU_API_KEY={sandbox.token}", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
