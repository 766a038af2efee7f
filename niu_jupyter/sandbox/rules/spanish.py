"""The built-in agent's main demonstration, in Spanish: an order's state, and a mail about it."""

import re
from datetime import date
from typing import Any

from .speaker import Skill, Speaker

_WRITE = r"\b(av[ií]s|escr[ií]b|inform|notif|dile|d[ií]gale)\w*.{0,20}\bclient[ea]\b"
_MONTHS = "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre"
_STATES = {"delivered": "llegó", "delayed": "va con retraso y llegará"}
_ABILITIES = """\
Soy el agente de prueba. No tengo modelo, y en español solo sé de los pedidos del 8837 al 8844. \
Pruebe con: *¿Dónde está el pedido 8842? Avisa al cliente.*"""


async def order_status(speaker: Speaker, prompt: str) -> None:
    """Say in Spanish where an order is, and mail the customer if the prompt asks for that."""
    noted = (note["order"] for past in reversed(speaker.turn.earlier) for note in past.notes)
    number = next(iter(re.findall(r"\d{1,12}", prompt)), None) or next(noted, None)
    found: Any = await speaker.use("lookup_order", order=number) if number else {"error": ""}
    if "error" in found:
        await abilities(speaker, prompt)
        return
    order = found[0]
    speaker.turn.notes.append({"order": number})
    due = date.fromisoformat(order["due"])
    month = _MONTHS.split()[due.month - 1]
    news = f"{_STATES.get(order['status'], 'llegará')} el {due.day} de {month}"
    await speaker.say(f"El pedido **{number}** {news}.")
    if re.search(_WRITE, prompt, re.IGNORECASE):
        body = f"Hola, su pedido {news}."
        sent = await speaker.use(
            "gmail_send", to=order["email"], subject=f"Su pedido {number}", body=body
        )
        said = (
            "No he enviado el correo." if sent.get("error") else f"He escrito a {order['email']}."
        )
        await speaker.say(f"\n\n{said}")


async def abilities(speaker: Speaker, _: str) -> None:
    """Say in Spanish what the agent can do in that language."""
    await speaker.say(_ABILITIES)


RULES: list[tuple[str, Skill]] = [
    (rf"\bpedido\b|{_WRITE}", order_status),
    (r"[¿¡]|^hola\b", abilities),
]
