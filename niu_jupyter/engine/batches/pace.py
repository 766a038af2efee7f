"""Spreads a batch's requests evenly, so that they keep to limits by the minute."""

import time
from collections import Counter

MINUTE = 60.0
CATCH_UP = 0.02  # seconds; a timer that fires late would otherwise lower the rate
CHARACTERS_PER_TOKEN = 3
USUAL_ANSWER = 200  # tokens, until a row has shown better


class Pace:
    """When the next request may go, at `rpm` requests and `tpm` tokens a minute.

    A row's tokens are known only afterwards. So each request books the mean of those so far, and
    the row settles the difference when it ends. The usual rate limiters cannot be corrected so.
    """

    def __init__(self, rpm: float | None = None, tpm: float | None = None) -> None:
        self.is_limited = bool(rpm or tpm)
        self._per_request = MINUTE / rpm if rpm else 0.0
        self._per_token = MINUTE / tpm if tpm else 0.0
        self._free_of_requests = self._free_of_tokens = 0.0  # times on the monotonic clock
        self._requests: Counter[object] = Counter()  # booked, by turn
        self._tokens: Counter[object] = Counter()
        self._requests_seen = 0
        self._tokens_seen = 0

    @property
    def wait(self) -> float:
        """The seconds until the next request may go."""
        return max(self._free_of_requests, self._free_of_tokens) - time.monotonic()

    def book(self, turn: object, prompt: str) -> None:
        """Count a request of this turn that goes now."""
        tokens = len(prompt) // CHARACTERS_PER_TOKEN + USUAL_ANSWER
        if self._requests_seen:
            tokens = self._tokens_seen // self._requests_seen
        self._requests[turn] += 1
        self._tokens[turn] += tokens
        self._charge(1, tokens)

    def settle(self, turn: object, requests: int, tokens: int | None) -> None:
        """Count what the turn has really used, in place of what it booked."""
        booked_requests, booked_tokens = self._requests.pop(turn, 0), self._tokens.pop(turn, 0)
        if tokens:
            self._requests_seen += max(1, requests)
            self._tokens_seen += tokens
        self._charge(max(0, requests - booked_requests), tokens - booked_tokens if tokens else 0)

    def _charge(self, requests: int, tokens: int) -> None:
        earliest = time.monotonic() - CATCH_UP
        self._free_of_requests = max(self._free_of_requests, earliest)
        self._free_of_requests += requests * self._per_request
        self._free_of_tokens = max(self._free_of_tokens, earliest) + tokens * self._per_token
