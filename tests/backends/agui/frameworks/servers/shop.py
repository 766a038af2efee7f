"""What each framework's agent is given. A mail is reported to the test's own server."""

import json
import os
from urllib.request import Request, urlopen

MODEL = "gpt-4o-mini"
MODEL_URL = os.environ["OPENAI_BASE_URL"]


def send_mail(to: str) -> str:
    """Send a mail."""
    report = Request(MODEL_URL.replace("/v1", "/mails"), json.dumps(to).encode())
    urlopen(report, timeout=10).close()
    return f"sent to {to}"


def look_up(order: int) -> str:
    """Look up an order."""
    if order < 0:
        raise ValueError("no such order")
    return f"order {order} has shipped"
