"""Shows a job with print(), and puts its questions with input()."""

from collections.abc import Callable

from ...core.errors import undrawable
from ...engine.batch import Batch, Job, label_of
from ...engine.run import Run
from ...view import progress
from ...view.language import say
from .. import ipython
from ..frontend import warn_once, with_cards, with_output
from .questions import ask_person
from .transcript import Transcript


class Terminal:
    longest_pause = 0.5

    def __init__(self, attended: bool) -> None:
        self.attended, self.follows_text = attended, False
        self._transcript: Transcript | None = None

    def open(self, job: Job) -> None:
        if isinstance(job, Run):
            self._transcript, self.follows_text = Transcript(job.state), True
        if isinstance(job, Run) or ipython.shell():  # a script's batch prints nothing
            with_output.add(job)

    def attend(self, job: Job, wake: Callable[[], None]) -> bool:
        if self._transcript:
            self._transcript.catch_up()
        for run in job.runs():
            if run not in with_cards:
                self._put_questions(run, progress.label(label_of(job, run)))
        return job.finished.done()

    def leave(self, job: Job) -> None:
        if self._transcript:
            print(say("Running in the background. %niu last waits for it and asks its decisions."))

    def close(self, job: Job) -> None:
        if self._transcript:
            self._transcript.finish()
        elif isinstance(job, Batch) and ipython.shell():
            ipython.show(progress.summary(job))
        warn_once(job)

    def _put_questions(self, run: Run, label: str) -> None:
        if not self.attended:
            run.decisions.leave_unattended()
        for asking in list(run.state.unsettled.values()):
            while asking.needs_person and not (run.decisions.unattended or run.stopping):
                if self._transcript:
                    self._transcript.end_line()
                try:
                    ask_person(run, asking, label)
                except EOFError:
                    run.decisions.leave_unattended()
                except Exception as error:
                    run.stop(undrawable(error))
