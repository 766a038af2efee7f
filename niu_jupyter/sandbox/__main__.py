"""python -m niu_jupyter.sandbox"""

import argparse
import sys
import threading
from contextlib import suppress

from . import Sandbox


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m niu_jupyter.sandbox", description="Run the sandbox until Ctrl+C."
    )
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    port = parser.parse_args().port
    try:
        sandbox = Sandbox(port=port)
    except (OSError, OverflowError) as error:
        sys.exit(f"Cannot listen on port {port} ({error}). Choose another, or leave --port out.")
    with sandbox, suppress(KeyboardInterrupt):
        print("# The sandbox runs until Ctrl+C. Set these where you start Jupyter:")
        print(f"export NIU_BASE_URL={sandbox.url}\nexport NIU_API_KEY={sandbox.token}", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
