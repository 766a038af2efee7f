"""What live output says once its kernel is gone.

Nothing can be sent then, so the words wait on the page, and the style sheet shows them when the
front end marks the widgets as disconnected.
"""

import shlex

from ...client.engine.batch import Job
from ...client.engine.run import Run
from ..markup import literal, tag

_GONE = "<b>This is no longer live:</b> the kernel was restarted, so nothing can be decided here."


def notice(job: Job) -> str:
    return tag("div", "niu-note niu-severed", f"{_GONE} {_what_to_do(job)}")


def _what_to_do(job: Job) -> str:
    if (job if isinstance(job, Run) else job.all[0]).state.opened.journaled:
        return (
            "Run the cells again. The journal finds what had been sent, and sends none of it twice."
        )
    if not isinstance(job, Run):
        return "Running the cell again asks every prompt again, also those that had finished."
    profile, chat_id = job.conversation.connection.profile, job.state.chat_id
    if profile.sandbox:
        return "Run the cell again."
    if not chat_id:
        return "The prompt may have reached the server. Running the cell again sends it again."
    where = f"--chat {shlex.quote(chat_id)}"
    if profile.name:
        where += f" --profile {shlex.quote(profile.name)}"
    if profile.agent:
        where += f" --protocol {profile.protocol} --agent {shlex.quote(profile.agent)}"
    read = f"<code>{literal(f'%niu history {where}')}</code> shows what it had done."
    stop = f"<code>{literal(f'%niu cancel {where}')}</code> stops the turn on the server."
    steps = f"{stop} {read}" if "cancel" in job.state.opened.features else read
    return f"After <code>%load_ext niu_jupyter</code>: {steps} Then run the cell again if need be."
