"""What a batch's rows add up to so far."""

from collections import Counter

from ...core.chat import usage
from ...core.turn import effects
from ...core.turn.events import Notice
from ...core.turn.state import TurnState
from .row import Row


class Totals:
    """Counts of rows, tokens and cost. The rows that a journal has played count from the start."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = sum(row.copies for row in rows)
        self.due = [row for row in rows if not row.planned.record.state.ended]
        self.to_ask = sum(row.is_new for row in self.due)
        self.asked = 0
        self.ended = 0
        self.outcomes: Counter[str] = Counter()
        self.recorded = 0
        self.tokens = 0
        self.cost = 0.0
        self.tokens_now = 0  # of the turns that were not recorded
        self.cost_now = 0.0
        self.warning: Notice | None = None
        for row in rows:
            for used in row.earlier:
                self.tokens += usage.tokens(used) or 0
                self.cost += usage.cost(used) or 0
            if row.planned.record.state.ended:
                self.add(row, was_new=False)

    @property
    def expected_cost(self) -> float | None:
        """What the whole batch will cost, going by the rows that have been asked."""
        if not self.cost_now or self.asked in (0, self.to_ask):
            return None
        return self.cost + self.cost_now / self.asked * (self.to_ask - self.asked)

    def add(self, row: Row, was_new: bool) -> None:
        """Count a row whose last try has ended."""
        state = row.planned.record.state
        self.ended += 1
        self.asked = min(self.to_ask, self.asked + was_new)
        self.outcomes[effects.outcome(state)] += row.copies
        self.recorded += row.copies * (state.recorded_at is not None)
        self.add_usage(state)
        if state.recorded_at is None and state.usage:
            paid_earlier = row.planned.usage_before_deferring()
            self.tokens_now -= usage.tokens(paid_earlier) or 0
            self.cost_now -= usage.cost(paid_earlier) or 0
        about_a_call = state.notices.get("deferred") or state.notices.get("result")
        self.warning = about_a_call or self.warning or state.notices.get("unconfirmed")

    def add_usage(self, state: TurnState) -> None:
        tokens, cost = usage.tokens(state.usage) or 0, usage.cost(state.usage) or 0
        self.tokens += tokens
        self.cost += cost
        if state.recorded_at is None:
            self.tokens_now += tokens
            self.cost_now += cost
