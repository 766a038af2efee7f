from dataclasses import astuple
from functools import partial, update_wrapper

import pytest

from niu_jupyter import UsageError
from niu_jupyter.core.errors import Misfit
from niu_jupyter.data.tools import Functions

functions = partial(Functions, picture_of=lambda *_: None)


def called(function, **arguments):
    tools = functions([function], 500)
    return tools.call(tools.check(function.__name__, arguments), {})


def test_an_async_function_is_awaited():
    async def double(n: int):
        return n * 2

    assert called(double, n=2).text == "4"


@pytest.mark.parametrize("error", [KeyError("x"), SystemExit(1)])
def test_an_exception_is_the_tools_error(error):
    def fail():
        raise error

    said, failed, *_ = astuple(called(fail))
    assert (type(error).__name__ in said, failed) == (True, True)


def test_a_result_stays_within_the_budget():
    def numbers():
        return list(range(10_000))

    said, _, cut, _ = astuple(called(numbers))
    assert (len(said.partition("…")[0]) <= 500, list(cut)) == (True, ["numbers()"])


def test_a_generator_is_refused_since_calling_it_runs_nothing():
    def rows():
        yield 1

    with pytest.raises(UsageError, match="it yields"):
        functions([rows], 100)


def pay(account: str, amount: int, currency: str = "EUR"):
    """Pay it."""
    return f"{account} {amount} {currency}"


def named(function):
    function.__name__ = "pay"
    return function


@pytest.mark.parametrize(
    "bound",
    [
        named(partial(pay, account="mine", currency="CHF")),
        named(partial(pay, "mine", currency="CHF")),
        update_wrapper(partial(pay, "mine", currency="CHF"), pay),
        named(partial(named(partial(pay, account="mine")), currency="CHF")),
    ],
)
def test_what_a_partial_has_bound_is_neither_asked_for_nor_taken(bound):
    tools = functions([bound], 100)
    (offered,) = tools.offered
    assert (list(offered.parameters["properties"]), offered.description) == (["amount"], "Pay it.")
    assert called(bound, amount=3).text == "mine 3 CHF"
    with pytest.raises(Misfit, match="account"):
        tools.check("pay", {"amount": 3, "account": "theirs"})


@pytest.mark.parametrize("words", ["the order's number", "in grams", "a-b c", "number"])
def test_words_as_an_annotation_are_refused(words):
    def find(order): ...

    find.__annotations__["order"] = words
    with pytest.raises(UsageError, match="find cannot be a tool"):
        functions([find], 100)
