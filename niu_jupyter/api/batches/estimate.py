"""What a large batch would take, going by a small one."""

from dataclasses import dataclass
from statistics import fmean, median

from ...core.chat import usage
from ...core.errors import UsageError
from ...core.text import counted
from ...core.turn.state import TurnState
from ...engine.batches.pace import MINUTE
from ...view.progress import roughly
from ..options.checked import Limits

_NO_PRICE = "cost unknown (ask the pilot with price=)"


@dataclass(frozen=True)
class Estimate:
    """The `tokens`, `cost` in US dollars and `seconds` for so many `rows`. None where unknown."""

    rows: int
    tokens: int | None
    cost: float | None
    seconds: float | None

    def __repr__(self) -> str:
        parts = [
            "tokens unknown" if self.tokens is None else counted(self.tokens, "token"),
            _NO_PRICE if self.cost is None else usage.dollars(self.cost),
            "time unknown" if self.seconds is None else roughly(self.seconds),
        ]
        return f"<Estimate for {counted(self.rows, 'row')}: {', '.join(parts)}>"


def estimate(pilot: list[TurnState], rows: int, limits: Limits) -> Estimate:
    """Scale the paid rows of a pilot up, at the concurrency and the pace of `limits`."""
    if not (done := [each for each in pilot if each.status == "completed"]):
        raise UsageError("No row has completed, so there is nothing to go by. See .failed.")
    paid = [each for each in pilot if each.status == "completed" or usage.tokens(each.usage)]
    tokens = _scaled([usage.tokens(each.usage) for each in paid], rows)
    cost = _scaled([usage.cost(each.usage) for each in paid], rows)
    seconds = None
    # The median leaves out the first rows, which wait for libraries to load.
    if times := [each.seconds for each in done if each.seconds is not None]:
        seconds = max(
            median(times) * max(1, rows / limits.concurrency),
            rows / limits.rpm * MINUTE if limits.rpm else 0,
            tokens / limits.tpm * MINUTE if limits.tpm and tokens else 0,
        )
    return Estimate(rows, None if tokens is None else round(tokens), cost, seconds)


def _scaled(amounts: list[float | None], rows: int) -> float | None:
    known = [each for each in amounts if each is not None]
    return fmean(known) * rows if len(known) == len(amounts) else None
