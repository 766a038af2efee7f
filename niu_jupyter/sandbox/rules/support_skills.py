"""What the built-in agent can do about the bundled shop's orders."""

import base64
import re
from collections import Counter
from datetime import date
from typing import Any

from ..turn import NOT_ASKED
from .speaker import Skill, Speaker, table

Order = dict[str, str]

_NUMBER = r"\border\s*(?:no\.?|number|#)?\s*(\d{1,12})\b|\b(88\d\d)\b"
_WRITE = r"\b(tell|mail|e-?mail|notify|inform|write to)\b.{0,20}\b(customer|them)\b"
_NOBODY_ASKED = "I could not ask you here"


async def order_status(speaker: Speaker, prompt: str) -> None:
    """Say where an order is, and mail the customer if the prompt asks for that."""
    if not (order := await _find_order(speaker, prompt)):
        return
    await speaker.say(f"Order **{order['id']}** {_whereabouts(order)}.\n\n")
    row = [order["item"], f"${order['total']}", order["carrier"], order["status"]]
    await speaker.say(table(["Item", "Total", "Carrier", "Status"], [row]))
    if re.search(_WRITE, prompt, re.IGNORECASE):
        await speaker.say("\n\n" + await _mail(speaker, [order]))


async def plan(speaker: Speaker, _: str) -> None:
    """Propose a plan to mail the customers of delayed orders, and carry it out if approved."""
    late = await speaker.use("lookup_order", order="delayed")
    steps = [
        f"Mail {o['email']} that order {o['id']} is now due on {_day(o['due'])}." for o in late
    ]
    approved, feedback = await speaker.turn.propose([*steps, "Report what was sent."])
    if approved:
        await speaker.say(await _mail(speaker, late, postscript=feedback))
    else:
        why = "The plan was rejected" if speaker.turn.can_ask else _NOBODY_ASKED
        noted = f" Noted: {feedback}" if feedback else ""
        await speaker.say(f"{why}, so I did nothing.{noted}")


async def refund(speaker: Speaker, prompt: str) -> None:
    """Ask for a refund's details in a form, and show the draft."""
    if not (order := await _find_order(speaker, prompt)):
        return
    total = float(order["total"])
    fields: dict[str, dict[str, Any]] = {
        "reason": {"type": "string", "title": "Reason", "minLength": 3},
        "amount": {"type": "number", "title": "Amount", "minimum": 1, "maximum": total},
        "method": {"type": "string", "title": "Pay back as", "enum": ["card", "voucher"]},
        "received": {"type": "string", "title": "Return received on", "format": "date"},
        "extras": {"type": "array", "title": "Also", "items": {"enum": ["label", "apology"]}},
        "urgent": {"type": "boolean", "title": "Urgent", "default": False},
    }
    fields["amount"]["default"] = total
    fields["method"]["default"] = "card"
    schema = {"type": "object", "properties": fields, "required": ["reason", "amount", "method"]}
    message = f"I need some details to draft the refund for order {order['id']}."
    if (form := await speaker.turn.ask(message, requestedSchema=schema)) is None:
        await speaker.say("Without the details I drafted no refund.")
        return
    rows = [(spec["title"], _shown(form[name])) for name, spec in fields.items() if name in form]
    await speaker.say(f"The refund for order **{order['id']}** is drafted.\n\n")
    await speaker.say(table(["Detail", "Your answer"], rows))


async def payment_link(speaker: Speaker, _: str) -> None:
    """Send the user to a payment page, to show a question that is answered through a link."""
    message = "Card numbers do not belong in a chat. Enter them on this page, then submit."
    done = await speaker.turn.ask(message, url="https://pay.example.com/details?shop=sandbox")
    await speaker.say("Nothing was changed." if done is None else "Thank you. I saw none of it.")


async def calendar(speaker: Speaker, _: str) -> None:
    """Ask the user to connect a calendar, to show a request for a connector."""
    await speaker.turn.require_connector("calendar")
    await speaker.say("The calendar is not connected, so I booked nothing.")


async def outbox(speaker: Speaker, _: str) -> None:
    """List the mails that have been sent."""
    rows = [(mail["to"], mail["subject"]) for mail in speaker.turn.tools.outbox]
    noun = "mail" if len(rows) == 1 else "mails"
    heading = f"The outbox holds {len(rows)} {noun}."
    await speaker.say(f"{heading}\n\n{table(['To', 'Subject'], rows)}" if rows else heading)


async def chart(speaker: Speaker, _: str) -> None:
    """Show the orders by status: as a bar chart, or as a table if pictures cannot be sent."""
    counts = Counter(order["status"] for order in speaker.turn.tools.library.orders).most_common()
    speaker.turn.think("One bar for each status shows best where the orders stand.")
    if not speaker.turn.pictures:
        await speaker.say(f"The orders by status:\n\n{table(['Status', 'Orders'], counts)}")
        return
    bars = "".join(
        f'<text x="0" y="{row * 26 + 17}">{status}</text>'
        f'<rect x="76" y="{row * 26 + 3}" width="{number * 70}" height="20" fill="#4a90d9"/>'
        f'<text x="{number * 70 + 82}" y="{row * 26 + 17}">{number}</text>'
        for row, (status, number) in enumerate(counts)
    )
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="320" height="{len(counts) * 26}" '
        f'font-family="sans-serif" font-size="13" fill="#888">{bars}</svg>'
    )
    speaker.turn.emit(
        "image", f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    )
    await speaker.say(f"Here are the orders by status. Most are {counts[0][0]}.")


async def _find_order(speaker: Speaker, prompt: str) -> Order | None:
    turn = speaker.turn
    number = _number_in(prompt)
    if not number and not re.search(r"\bmy order\b", prompt, re.IGNORECASE):
        noted = (note["order"] for past in reversed(turn.earlier) for note in past.notes)
        number = next(noted, None)
    if not number:
        answer = await turn.ask("Which order do you mean? They run from 8837 to 8844.")
        number = _number_in(f"order {(answer or {}).get('text', '')}")
    if not number:
        await speaker.say("I need the order's number. Ask again with it, such as *order 8842*.")
        return None
    await speaker.use("search_documents", query=f"order {number}")
    found = await speaker.use("lookup_order", order=number)
    if "error" in found:
        await speaker.say(f"{found['error']} I know 8837 to 8844.")
        return None
    turn.notes.append({"order": number})
    return dict(found[0])


async def _mail(speaker: Speaker, orders: list[Order], postscript: str = "") -> str:
    mails = [
        {
            "to": order["email"],
            "subject": f"Your order {order['id']}",
            "body": f"Hello, your order {_whereabouts(order)}. {postscript}".strip(),
        }
        for order in orders
    ]
    sent = {(mail["to"], mail["subject"]) for mail in speaker.already_sent}
    mails = [mail for mail in mails if (mail["to"], mail["subject"]) not in sent]
    if not mails:
        return "I had already written, so I sent no second mail."
    results = await speaker.use_all(("gmail_send", mail) for mail in mails)
    if refusal := results[0].get("error"):
        return (
            f"{_NOBODY_ASKED if refusal == NOT_ASKED else 'That was rejected'}, so I sent no mail."
        )
    speaker.after_mail()
    return f"I have written to {' and '.join(result['sent_to'] for result in results)}."


def _number_in(text: str) -> str | None:
    match = re.search(_NUMBER, text, re.IGNORECASE)
    return match[1] or match[2] if match else None


def _whereabouts(order: Order) -> str:
    due = _day(order["due"])
    if not order["shipped"]:
        return f"is being packed and is due on {due}"
    outcome = {"delivered": "arrived", "delayed": "is delayed; it is now due"}
    return (
        f"shipped on {_day(order['shipped'])} and {outcome.get(order['status'], 'is due')} on {due}"
    )


def _day(iso: str) -> str:
    day = date.fromisoformat(iso)
    return f"{day.day} {day:%B}"


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


RULES: list[tuple[str, Skill]] = [
    (r"\boutbox\b", outbox),
    (r"\bplan\b", plan),
    (r"^refund\b|\brefund (order|it)\b", refund),
    (r"\bpayment details\b", payment_link),
    (r"\bcalendar\b", calendar),
    (r"\b(chart|plot)\b", chart),
    (rf"{_NUMBER}|{_WRITE}|\b(my|the|that) order\b|\b(is|did|will|has) it\b", order_status),
]
