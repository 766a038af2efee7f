from dataclasses import astuple
from functools import partial

import pytest

from niu_jupyter import UsageError
from niu_jupyter.data.tools import Functions

functions = partial(Functions, picture_of=lambda *_: None)


def test_an_async_function_is_awaited():
    async def double(n: int):
        return n * 2

    assert functions([double], 100).call("double", {"n": 2}, {}).text == "4"


@pytest.mark.parametrize("error", [KeyError("x"), SystemExit(1)])
def test_an_exception_is_the_tools_error(error):
    def fail():
        raise error

    said, failed, *_ = astuple(functions([fail], 100).call("fail", {}, {}))
    assert (type(error).__name__ in said, failed) == (True, True)


def test_a_result_stays_within_the_budget():
    def numbers():
        return list(range(10_000))

    said, _, cut, _ = astuple(functions([numbers], 500).call("numbers", {}, {}))
    assert (len(said.partition("…")[0]) <= 500, list(cut)) == (True, ["numbers()"])


def test_a_generator_is_refused_since_calling_it_runs_nothing():
    def rows():
        yield 1

    with pytest.raises(UsageError, match="it yields"):
        functions([rows], 100)
