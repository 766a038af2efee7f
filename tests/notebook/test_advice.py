"""Runs exactly what the output advises, and counts the mails."""

import re

import pytest

from niu_jupyter.sandbox import Sandbox

ORDER = "Where is order 8842? Tell the customer."
MIDWAY = ("turn_timeout", "upstream_error", "cut", "failover")
FAULTS = [
    *MIDWAY,
    *(f"{fault} after the mail" for fault in MIDWAY),
    *("persistence_failed", "outcome_unknown", "idempotency_outcome_unknown"),
]
COMMAND = re.compile(r"(?m)^  (%niuchat .* done\.|%niu \w+(?: --force)?)(?: |$)")


def follow(kernel, advice):
    """As someone who approves whatever is asked, so that a repeat would show in the outbox."""
    commands = COMMAND.findall(advice)
    assert commands
    for command in commands:
        cell = kernel.start(command)
        while not cell.reply:
            kernel.until(lambda cell=cell: cell.reply or approvable(kernel))
            if not cell.reply:
                kernel.click("Approve")
        assert kernel.finish(cell).status == "ok", cell.error


def approvable(kernel):
    states = kernel.widgets.values()
    return any(s.get("description") == "Approve" and not s.get("disabled") for s in states)


@pytest.fixture
def impatient(kernel, sandbox, tmp_path):
    """The flag for a profile that is not the default one, and soon gives up on a lost turn."""
    path = tmp_path / "config.toml"
    lines = [f"base_url = '{sandbox.url}'", "key_env = 'NIU_API_KEY'", "recovery_timeout = 0.6"]
    path.write_text("\n".join(["[profiles.quick]", *lines]))
    kernel.run(f"os.environ['NIU_CONFIG'] = {str(path)!r}")
    return "--profile quick"


@pytest.mark.parametrize("source", ["output", "refusal"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_advice_ends_the_job_with_one_mail(kernel, sandbox, chat, impatient, fault, source):
    chat.ask("Count to 1")
    flags = f"-o a {impatient} --chat {chat.id} --key job --allow gmail_send"
    cell = f"%%niuchat {flags}\nSimulate {fault}: {ORDER}"
    first = kernel.run(cell)
    if first.status != "ok":
        advice = first.text if source == "output" else kernel.run("%niu retry").error
        assert "--force" not in advice
        assert bool(re.search("already ran: [^;)]*gmail_send", advice)) == bool(sandbox.outbox)
        kernel.run("%niuchat --new Count to 1" if "%niuchat" in advice and fault != "cut" else "")
        follow(kernel, "\n".join(re.findall(".*%niu.*", advice)))
    assert (kernel.value("a.status"), len(sandbox.outbox)) == ("completed", 1)
    assert (kernel.run(cell).status, len(sandbox.outbox)) == ("ok", 1)


def test_an_empty_answer_needs_no_advice(kernel, sandbox):
    cell = kernel.run(f"%%niuchat --allow gmail_send\nSimulate an empty answer: {ORDER}")
    assert (cell.status, "%niu" in cell.text, sandbox.outbox) == ("ok", False, [])


@pytest.mark.parametrize("mails", [0, 1])
def test_a_stopped_keyed_turn_can_be_finished(kernel, mails):
    with Sandbox(pace=0.05 if mails else 0) as sandbox:
        kernel.use(sandbox.url, sandbox.token)
        cell = f"%%niuchat -o a --key job\n{ORDER}"
        first = kernel.start(cell)
        kernel.find("Approve")
        if mails:
            kernel.click("Approve")
            kernel.until(lambda: sandbox.outbox)
        kernel.interrupt()
        kernel.finish(first)
        kernel.until(lambda: not approvable(kernel))
        assert kernel.run(cell).was_stopped
        if mails:
            advice = kernel.run("%niu retry").error
            assert "--force" not in advice
            follow(kernel, advice)
        else:
            follow(kernel, kernel.run(cell).text)
        assert (kernel.run(cell).status, len(sandbox.outbox)) == ("ok", 1)


@pytest.mark.parametrize("fault", ["turn_timeout", "upstream_error", "cut"])
def test_the_advice_over_ndjson_stays_on_that_protocol(kernel, fault):
    flags = "-o a --protocol ndjson --agent support"
    follow(kernel, kernel.run(f"%%niuchat {flags}\nSimulate {fault}: {ORDER}").text)
    assert kernel.value("a.status, '8842' in a.text, len(a.chat.history())") == (
        "completed",
        True,
        4,
    )
