"""Reads and adds up the usage of turns: their token counts and their cost."""

from collections.abc import Iterable, Mapping
from typing import Any


def summed(usages: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Add up the numbers at any depth. Other values, such as the model's name, are left out."""
    total: dict[str, Any] = {}
    for usage in usages:
        for name, value in usage.items():
            if type(value) in (int, float) and not isinstance(total.get(name), dict):
                total[name] = total.get(name, 0) + value
            elif isinstance(value, dict) and isinstance(total.setdefault(name, {}), dict):
                total[name] = summed([total[name], value])
    return total


def tokens(usage: Mapping[str, Any]) -> int | None:
    """Return the total number of tokens, or None if it was not reported."""
    count = usage.get("total_tokens")
    return count if type(count) is int else None


def cost(usage: Mapping[str, Any]) -> float | None:
    """Return the cost in US dollars, or None if it was not reported."""
    amount = usage.get("cost")
    return amount if type(amount) is float else None


def dollars(amount: float) -> str:
    """Format an amount in dollars, with up to six decimals if it is below one dollar."""
    return f"${amount:,.2f}" if amount >= 1 else "$" + f"{amount:.6f}".rstrip("0").ljust(4, "0")


def priced(usage: dict[str, Any], price: tuple[float, float] | None) -> dict[str, Any]:
    """Return the usage with its cost at this price for a million tokens in, and a million out."""
    read, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if not price or type(read) is not int or type(written) is not int:
        return usage
    return {**usage, "cost": (read * price[0] + written * price[1]) / 1e6}
