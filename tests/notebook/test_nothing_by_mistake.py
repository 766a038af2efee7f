"""A misplaced flag sends nothing, and a stopped batch does not feed the cells below."""

import pytest

from niu_jupyter import UsageError
from niu_jupyter.notebook.flags import CHAT_FLAGS, refuse_flags_in


@pytest.mark.parametrize(
    "body",
    ["--dry-run\nHi", "\n  -o turn --new\r\nHi", "--dry-run Hi", "\u2014new\nHi", "--allow\nHi"],
)
def test_flags_on_the_prompts_first_line_are_refused(body):
    with pytest.raises(UsageError, match="Move it up"):
        refuse_flags_in(body, CHAT_FLAGS)


@pytest.mark.parametrize("body", ["--new is a flag of what?", "--verbose", "- a list", "Hi\n--new"])
def test_words_that_only_look_like_flags_are_sent(body):
    assert refuse_flags_in(body, CHAT_FLAGS) is None


def test_the_advice_for_a_misplaced_flag_works(kernel):
    refused = kernel.run("%%niuchat -o turn\n--dry-run\nCount to 1")
    assert (refused.status, kernel.value("'turn' in globals()")) == ("error", False)
    kernel.run("%%niuchat -o turn --\n--dry-run\nCount to 1")
    assert kernel.value("turn.prompt") == "--dry-run\nCount to 1"


@pytest.mark.parametrize("how", ["Stop", "interrupt"])
def test_a_stopped_batch_returns_its_results_and_stops_run_all(kernel, how):
    kernel.run("from niu_jupyter import ask_many")
    batch = kernel.start('results = ask_many(["Where is order 8842? Tell the customer."])')
    below = kernel.start("report = len(results)")
    kernel.find("Approve")
    if how == "Stop":
        kernel.click("Stop")
    else:
        kernel.interrupt()
    kernel.finish(batch)
    kernel.until(lambda: below.reply)
    assert (below.status, "do not run" in batch.printed) == ("aborted", True)
    assert kernel.value("results[0].status, 'report' in globals()") == ("cancelled", False)
