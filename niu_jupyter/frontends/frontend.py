"""What a front end must do for a job: a turn, or a batch of them."""

import sys
from collections.abc import Callable
from typing import Protocol
from weakref import WeakSet

from ..core.text import visible
from ..core.turn.record import TurnRecord
from ..engine.batches.batch import Batch, Job
from ..engine.turn.run import Run
from ..view import progress
from ..view.words import notices

# Cells choose their front ends one by one, but a job that one of them shows is shown for all.
with_cards: WeakSet[Run] = WeakSet()  # a person can decide its asks on the page
with_output: WeakSet[TurnRecord | Batch] = WeakSet()  # its notices have been shown


class Frontend(Protocol):
    """Made for one wait. Only `open` gives the job an output of its own."""

    @property
    def attended(self) -> bool:
        """Whether a person is there to decide."""

    @property
    def follows_text(self) -> bool:
        """Whether `attend` wants to be called for every delta."""

    @property
    def longest_pause(self) -> float:
        """The most seconds between two calls of `attend`."""

    def open(self, job: Job) -> None:
        """Called before the job starts."""

    def attend(self, job: Job, wake: Callable[[], None]) -> bool:
        """Show what is new, and put the questions. True once the job and its output are final."""

    def leave(self, job: Job) -> None:
        """Nobody waits any more, and the job goes on."""

    def close(self, job: Job) -> None:
        """The wait is over."""

    def show_ended(self, record: TurnRecord, whole: bool) -> None:
        """For a turn that needs no wait. `whole` gives it an output of its own."""


def subject_of(job: Job) -> TurnRecord | Batch:
    return job if isinstance(job, Batch) else job.record


def warn_once(subject: TurnRecord | Batch) -> None:
    """A turn or batch with no output of its own must still warn of its server, or of cut values."""
    warning = (
        subject.warning if isinstance(subject, Batch) else subject.state.notices.get("unconfirmed")
    )
    sent_nothing = isinstance(subject, TurnRecord) and subject.state.recorded_at
    if warning and not sent_nothing and subject not in with_output:
        print(notices.worded(warning), file=sys.stderr)
    if isinstance(subject, Batch) and subject not in with_output:
        for line in progress.shortened(subject):
            print(visible(line), file=sys.stderr)
    with_output.add(subject)
