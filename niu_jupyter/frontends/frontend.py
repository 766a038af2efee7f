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

# Each cell makes its own front end. They share these sets, so that none shows a job a second time.
with_cards: WeakSet[Run] = WeakSet()  # runs whose cards are on the page
with_output: WeakSet[TurnRecord | Batch] = WeakSet()  # those whose notices have been shown


class Frontend(Protocol):
    """The interface for showing a job and asking a person for its decisions.

    A front end serves one wait for one job. The job gets an output of its own only if `open` is
    called.
    """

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
        """Give the job an output of its own. This is called before the job starts."""

    def attend(self, job: Job, wake: Callable[[], None]) -> bool:
        """Show what is new and ask any open questions.

        Return True once both the job and its output are final. Calling `wake` makes the waiting
        code call this again.
        """

    def leave(self, job: Job) -> None:
        """Let the job go on in the background, with no caller waiting for it."""

    def close(self, job: Job) -> None:
        """Show whatever is still to be shown, now that the wait is over."""

    def show_ended(self, record: TurnRecord, whole: bool) -> None:
        """Show a turn that has already ended. `whole` gives it an output of its own."""


def subject_of(job: Job) -> TurnRecord | Batch:
    """Return what the job's output is drawn from: the batch itself, or the run's record."""
    return job if isinstance(job, Batch) else job.record


def warn_once(subject: TurnRecord | Batch) -> None:
    """Print the warnings of a turn or batch that has no output of its own to show them in.

    They are about an unconfirmed server and, for a batch, about shortened values.
    """
    warning = (
        subject.totals.warning
        if isinstance(subject, Batch)
        else subject.state.notices.get("unconfirmed")
    )
    sent_nothing = isinstance(subject, TurnRecord) and subject.state.recorded_at
    if warning and not sent_nothing and subject not in with_output:
        print(notices.worded(warning), file=sys.stderr)
    if isinstance(subject, Batch) and subject not in with_output:
        for line in progress.shortened(subject):
            print(visible(line), file=sys.stderr)
    with_output.add(subject)
