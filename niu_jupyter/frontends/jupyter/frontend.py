"""Shows a job in a notebook: live for a person, and once at its end for a test runner."""

import os
from collections.abc import Callable

from ...core.phrases import Phrase
from ...core.turn.record import TurnRecord
from ...engine.batches.batch import Batch, Job
from ...engine.turn.run import Run
from ...runtime.interrupts import uninterrupted
from ...view import parts, progress, saved
from ...view.language import translated
from .. import ipython
from ..frontend import subject_of, warn_once, with_cards, with_output
from . import screen
from .kernel import Tap

POLL = 0.02  # for kernels that cannot wake a waiting cell
HEARTBEAT = 0.5
_BEFORE_THE_PAGE = Phrase(
    "Voilà draws its page only after the cells have run, so this cell could not wait for a click. "
    "Use %%niuchat --background, a ChatBox, or a widget's callback."
)


class Jupyter:
    """The notebook front end: live widgets if a person is there, otherwise the final output.

    With no `tap` there is nobody to click. `holds_page` means that Voilà draws its page only after
    this wait has ended, so no card can be seen during it.
    """

    follows_text = False

    def __init__(self, tap: Tap | None, holds_page: bool = False) -> None:
        self._tap = tap
        self._holds_page = holds_page
        self._opened = False
        self.attended = tap is not None
        self.longest_pause = POLL if tap and tap.must_poll else HEARTBEAT

    def open(self, job: Job) -> None:
        self._opened = True
        with_output.add(subject_of(job))
        if self.attended:
            _show_live(job, whole=True)

    def attend(self, job: Job, wake: Callable[[], None]) -> bool:
        """Show cards for the runs that need a person. Return True once the output is final."""
        if self._tap:
            self._tap.poll()
        for run in job.runs():
            if run in with_cards and not self._holds_page:
                continue
            if not self.attended:
                run.decisions.leave_unattended()
            elif screen.page_was_reloaded():
                # The page drops whatever this cell prints about the turn, so show the whole turn.
                _show_live(run, whole=True)
            elif run.needs_person:
                _show_live(run, whole=False)
        if self.attended:
            held_up_by = [run for run in job.runs() if run.needs_person]
            shown = [job, *held_up_by] if held_up_by else []
            screen.remind_queued_cells([view for each in shown for view in screen.views_of(each)])
        if not job.finished.is_set:
            return False
        for view in screen.views_of(job):
            if not view.finished.is_set:
                view.finished.then(wake)
                return False
        return True

    def leave(self, job: Job) -> None:
        for view in screen.views_of(job):
            view.go_to_background()

    def close(self, job: Job) -> None:
        # A test runner ignores updates, so it gets only the finished output.
        whole = self._opened and not self.attended
        if isinstance(job, Run):
            self.show_ended(job.record, whole)
            return
        if whole:
            ipython.show(progress.summary(job))
        self._explain_lack_of_a_person(job.records)
        _tell_nbval_of_played_calls(job.records)
        warn_once(job)

    def show_ended(self, record: TurnRecord, whole: bool) -> None:
        """Show an ended turn: all of it if `whole`, otherwise at most its recorded decisions."""
        if whole:
            with_output.add(record)
            ipython.show(saved.bundle(record.state), record.output_metadata)
        elif (
            record not in with_output and record.state.recorded_at and _decided_by("click", record)
        ):
            ipython.show(saved.decisions(record.state))  # as the cell showed when it was live
        self._explain_lack_of_a_person([record])
        _tell_nbval_of_played_calls([record])
        warn_once(record)

    def _explain_lack_of_a_person(self, records: list[TurnRecord]) -> None:
        if self._holds_page and any(_decided_by("nobody", record) for record in records):
            said = translated(_BEFORE_THE_PAGE)
            ipython.show(saved.page(parts.notice(said), said))


def _tell_nbval_of_played_calls(records: list[TurnRecord]) -> None:
    """Let our plugin know that what a tool printed in this cell is not printed this time."""
    if ".ipynb::" in os.environ.get("PYTEST_CURRENT_TEST", ""):
        played = (each.state for each in records if each.state.recorded_at)
        if any(state.steps.rows for state in played):
            ipython.shell().display_pub.publish({}, {"niu_played_calls": True})


def _decided_by(decider: str, record: TurnRecord) -> bool:
    return any(made.reply.by == decider for made in record.state.decisions)


def _show_live(job: Job, whole: bool) -> None:
    with uninterrupted():  # an interrupted import can keep Python's lock
        from .live.batch import LiveBatch
        from .live.views import LiveDecisions, LiveTurn

    if isinstance(job, Batch):
        job.run_watchers.append(with_cards.add)
        screen.show_live(LiveBatch(job))
    else:
        view = LiveTurn(job, _waiting_ahead(job)) if whole else LiveDecisions(job)
        with_cards.add(job)
        screen.show_live(view)


def _waiting_ahead(run: Run) -> list[Run]:
    """Return the earlier runs of this chat whose cards are shown in other cells.

    Their cards show in this turn's output too, since nothing else says what it waits for.
    """
    in_sight = [view.job for view in screen.views_in_this_cell()]
    earlier = list(run.chat.unfinished)
    return [each for each in earlier if each in with_cards and each not in in_sight]
