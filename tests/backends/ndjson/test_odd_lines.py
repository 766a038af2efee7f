"""Lines that are not as documented."""

import pytest

from tests.support.scripted import line

NDJSON = {"protocol": "'ndjson'", "agent": "'a'"}


@pytest.mark.parametrize(
    ("wrong", "setting"),
    [
        (line("delta", content="Hi"), "read.delta"),
        (line("done"), "read.messages"),
        (line("done", messages={}).strip(), "read.messages"),
        (line("done", messages=[{"role": "assistant", "body": "Hi"}]), "read.content"),
        (line("done", messages=[{"role": "assistant", "content": ["Hi"]}]), "read.content"),
    ],
)
def test_a_known_line_of_the_wrong_shape_names_its_setting(server, connect, wrong, setting):
    server.lines(wrong)
    error = connect(**NDJSON).ask("Go").error
    assert (error.code, error.retryable, setting in error.advice) == ("bad_reply", False, True)
