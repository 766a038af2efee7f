"""What live output says once its kernel is gone.

Nothing can be sent then, so the words wait on the page, and the style sheet shows them when the
front end marks the widgets as disconnected.
"""

import shlex

from ....engine.batches.batch import Job, first_record_of
from ....engine.turn.run import Run
from ....view.language import say
from ....view.markup import literal, tag


def notice(job: Job | None, has_magics: bool = False) -> str:
    """Return the hidden HTML that says the kernel is gone, and how to recover this job."""
    gone = say(
        "<b>This is no longer live:</b> the kernel was restarted, so nothing can be decided here."
    )
    first = say("A new kernel has no variables, so first run the cells that this one needs.")
    if has_magics:
        first = say(
            "First run {command}, and any other cell that this one needs.",
            command=_code("%load_ext niu_jupyter"),
        )
    if not (job and first_record_of(job).state.opened.journaled):
        first += " " + say(
            "With no journal, an earlier cell that asks the agent does its work again, "
            "mails and all. Skip those, or reject what they repeat."
        )
    what_to_do = _what_to_do(job, has_magics) if job else say("Then run this cell again.")
    return tag("div", "niu-note niu-severed", f"{gone} {first} {what_to_do}")


def _what_to_do(job: Job, has_magics: bool) -> str:
    if first_record_of(job).state.opened.journaled:
        return say(
            "Then run the cells again. "
            "The journal finds what had been sent, and sends none of it twice."
        )
    if not isinstance(job, Run):
        return say("Running the cell again asks every prompt again, also those that had finished.")
    profile = job.chat.connection.profile
    chat_id = job.state.chat_id
    if profile.sandbox or profile.local:
        return say("Then run this cell again.")
    if not chat_id:
        return say("The prompt may have reached the server. Running the cell again sends it again.")
    where = f"--chat {shlex.quote(chat_id)}"
    if profile.name:
        where += f" --profile {shlex.quote(profile.name)}"
    if profile.agent:
        where += f" --protocol {profile.protocol} --agent {shlex.quote(profile.agent)}"
    steps = [say("{command} shows what it had done.", command=_code(f"%niu history {where}"))]
    if "cancel" in job.state.opened.features:
        stop = _code(f"%niu cancel {where}")
        steps.insert(0, say("{command} stops the turn on the server.", command=stop))
    if not has_magics:
        steps.insert(
            0, say("{command} adds these commands.", command=_code("%load_ext niu_jupyter"))
        )
    return " ".join([*steps, say("Then run this cell again if need be.")])


def _code(command: str) -> str:
    return f"<code>{literal(command)}</code>"
