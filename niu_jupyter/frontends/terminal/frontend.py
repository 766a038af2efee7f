"""Shows a job with print(), and puts its questions with input()."""

from collections.abc import Callable
from typing import Any

from ...core.errors import undrawable
from ...core.turn.record import TurnRecord
from ...engine.batches.batch import Batch, Job, label_of
from ...engine.turn.run import Run
from ...view import progress
from ...view.language import say
from .. import ipython
from ..frontend import subject_of, warn_once, with_cards, with_output
from .questions import ask_person
from .transcript import Transcript


class Terminal:
    """The text front end, for terminals, scripts and `--plain`."""

    longest_pause = 0.5

    def __init__(self, attended: bool) -> None:
        self.attended = attended
        self.follows_text = False
        self._transcript: Transcript | None = None
        self._bar: Any = None
        self._is_opened = False

    def open(self, job: Job) -> None:
        self._is_opened = True
        if isinstance(job, Run):
            self._transcript = Transcript(job.state)
            self.follows_text = True
        if isinstance(job, Run) or ipython.shell():  # a script's batch prints no summary
            with_output.add(subject_of(job))

    def attend(self, job: Job, wake: Callable[[], None]) -> bool:
        """Print what is new and ask any open questions. Return True once the job has ended."""
        if self._transcript:
            self._transcript.catch_up()
        if isinstance(job, Batch):
            self._draw_the_bar(job)
        for run in job.runs():
            if run not in with_cards:
                self._put_questions(run, progress.label(label_of(job, run)))
        return job.finished.is_set

    def leave(self, job: Job) -> None:
        self._remove_the_bar()
        if self._transcript:
            print(say("Running in the background. %niu last waits for it and asks its decisions."))

    def close(self, job: Job) -> None:
        self._remove_the_bar()
        if self._transcript:
            self._transcript.finish()
        elif isinstance(job, Batch) and self._is_opened and ipython.shell():
            ipython.show(progress.summary(job))
        warn_once(subject_of(job))

    def show_ended(self, record: TurnRecord, whole: bool) -> None:
        if whole:
            with_output.add(record)
            Transcript(record.state).finish()
        warn_once(record)

    def _draw_the_bar(self, batch: Batch) -> None:
        """Draw a bar on stderr, unless that is no terminal, such as a log."""
        if self._bar is None:
            from tqdm import tqdm

            look = "{percentage:3.0f}%|{bar:20}| {desc}"
            self._bar = tqdm(total=batch.totals.rows, bar_format=look, disable=None, leave=False)
        if not self._bar.disable:
            self._bar.n = batch.outcomes.total()
            self._bar.set_description_str(progress.in_a_line(batch))

    def _remove_the_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _put_questions(self, run: Run, label: str) -> None:
        if not self.attended:
            run.decisions.leave_unattended()
        for asking in list(run.state.unsettled.values()):
            while asking.needs_person and not (run.decisions.unattended or run.stopping):
                self._remove_the_bar()
                if self._transcript:
                    self._transcript.end_line()
                try:
                    ask_person(run, asking, label)
                except EOFError:
                    run.decisions.leave_unattended()
                except Exception as error:
                    run.stop(undrawable(error))
