"""A real model behind someone else's server. docs/sandbox.md has the command."""

import os

import pytest

from tests.support.kernel import Kernel, text_of

URL, MODEL = os.environ.get("NIU_TEST_MODEL_URL"), os.environ.get("NIU_TEST_MODEL")
PATIENCE = 300


@pytest.mark.skipif(not URL, reason="Opt-in: set NIU_TEST_MODEL_URL and NIU_TEST_MODEL.")
@pytest.mark.timeout(4 * PATIENCE)
def test_a_question_a_follow_up_and_a_stop():
    with Kernel(NIU_SANDBOX_MODEL_URL=URL, NIU_SANDBOX_MODEL=MODEL) as kernel:
        kernel.run("%load_ext niu_jupyter")

        def ask(name, prompt):
            cell = kernel.finish(kernel.start(f"%%niuchat -o {name}\n{prompt}"), PATIENCE)
            print(f"\n> {prompt}\n{cell.text}")
            assert cell.status == "ok"
            assert f"sandbox · {MODEL}" in cell.text

        ask("first", "What is the capital of France? Answer in one sentence.")
        ask("second", "Name one museum in that city.")
        assert "Paris" in kernel.value("first.text")
        before, after = kernel.value("[t.usage['prompt_tokens'] for t in (first, second)]")
        assert after > before > 0
        assert kernel.value("sum(event.type == 'delta' for event in first)") > 1

        def words_shown():
            pages = (str(state.get("value", "")) for state in kernel.widgets.values())
            return max((len(text_of(page).split()) for page in pages), default=0)

        story = "%%niuchat --new -o story\nWrite a long story about a lighthouse keeper."
        cell = kernel.start(story)
        kernel.until(lambda: words_shown() > 15, PATIENCE)
        kernel.click("Stop")
        print(f"\n> A story, stopped\n{kernel.finish(cell).text}")
        assert kernel.value("story.status, len(story.text.split()) > 15") == ("cancelled", True)
        assert "may still be running" not in cell.text
        ask("last", "Say hello in one short sentence.")
