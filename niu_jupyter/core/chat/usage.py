"""Adds up what turns have used."""

from collections.abc import Iterable, Mapping
from typing import Any


def summed(usages: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Numbers at any depth. What is no number, such as the model's name, is left out."""
    total: dict[str, Any] = {}
    for usage in usages:
        for name, value in usage.items():
            if type(value) in (int, float) and not isinstance(total.get(name), dict):
                total[name] = total.get(name, 0) + value
            elif isinstance(value, dict) and isinstance(total.setdefault(name, {}), dict):
                total[name] = summed([total[name], value])
    return total


def tokens(usage: Mapping[str, Any]) -> int | None:
    count = usage.get("total_tokens")
    return count if type(count) is int else None


def cost(usage: Mapping[str, Any]) -> float | None:
    """In US dollars."""
    amount = usage.get("cost")
    return amount if type(amount) is float else None


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else "$" + f"{amount:.6f}".rstrip("0").ljust(4, "0")
