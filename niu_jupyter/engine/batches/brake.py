"""Stops a batch that has failed or cost too much. Turns that a journal answers do not count."""

from dataclasses import dataclass

from ...core.chat import usage
from ...core.errors import ServiceError
from ...core.text import counted
from ...core.turn import effects
from ...core.turn.state import TurnState


@dataclass
class Brake:
    """A batch's limits on failures, tokens and cost, and its totals so far."""

    max_failures: int | None = None
    max_tokens: int | None = None
    failures: int = 0
    tokens: int = 0
    max_cost: float | None = None
    cost: float = 0.0

    def count(self, state: TurnState, is_last_try: bool) -> ServiceError | None:
        """Add a try that was asked to the totals. Only a row's last one can be a failure.

        Once a limit is reached, return the error for the rows that will not be sent.
        """
        if effects.never_left(state):
            return None
        tokens = usage.tokens(state.usage)
        self.failures += is_last_try and state.status == "failed"
        self.tokens += tokens or 0
        if self.max_failures is not None and self.failures > self.max_failures:
            return _not_sent(f"more than {counted(self.max_failures, 'failure')} (max_failures)")
        if self.max_cost is not None:
            self.cost += (cost := usage.cost(state.usage)) or 0
            if self.cost >= self.max_cost:
                return _not_sent(f"spent its ${self.max_cost:g} (max_cost)")
            if (tokens or state.status == "completed") and cost is None:
                return _not_sent(
                    "an answer with no known price, so max_cost could not be kept",
                    "Run it again with price=(input, output), or with no max_cost.",
                )
        if self.max_tokens is None:
            return None
        if self.tokens >= self.max_tokens:
            return _not_sent(f"used its {counted(self.max_tokens, 'token')} (max_tokens)")
        if state.status == "completed" and tokens is None:
            return _not_sent(
                "an answer with no count of tokens, so max_tokens could not be kept",
                "Run it again with no max_tokens.",
            )
        return None


def _not_sent(why: str, advice: str = "") -> ServiceError:
    return ServiceError("not_sent", f"The batch had {why}.", advice).before_any_effect()
