import asyncio
import json
from dataclasses import astuple
from functools import partial, update_wrapper
from typing import Annotated

import pytest
from matplotlib.figure import Figure
from pydantic import BaseModel, Field

from niu_jupyter import Chat, UsageError
from niu_jupyter.api.options import arguments
from niu_jupyter.core.errors import Misfit
from niu_jupyter.data.tools import Functions
from niu_jupyter.journal.opened import forget_journals
from tests.support import agui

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

    said, _, cut, *_ = astuple(called(numbers))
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


class Parcel(BaseModel):
    title: str


def ship(
    parcels: list["Parcel"],
    weight: Annotated[float, "In grams"] = 1,
    boxes: int = Field(2, le=9, description="How many"),
    token: str = Field("hunter2"),
):
    return f"{parcels[0].title} {weight} {boxes}"


def test_a_function_is_called_as_python_would_call_it():
    tools = arguments.tools([ship])
    schema = json.dumps(tools.offered[0].parameters)
    assert [each in schema for each in ("In grams", "How many", "hunter2")] == [True, True, False]
    assert tools.call(tools.check("ship", {"parcels": [{"title": "a"}]}), {}).text == "a 1 2"
    with pytest.raises(Misfit, match="boxes"):
        tools.check("ship", {"parcels": [], "boxes": 500})


def test_no_default_is_sent_from_inside_a_model_and_optional_words_are(server, connect, model):
    class Options(BaseModel):
        token: str = "hunter2"

    def send(options: Options, weight: Annotated[float, "In grams"] | None = None): ...

    server.on("POST /", lambda request: request.stream(agui.DONE))
    for chat in (Chat(model="m", base_url=model.url), connect(protocol="'ag-ui'")):
        chat.ask("Hi", tools=[send])
        sent = json.dumps(server.requests[-1].json)
        assert ("hunter2" in sent, "In grams" in sent) == (False, True)


def test_a_changed_default_factory_is_another_tool():
    def pay(currency: str = Field(default_factory=lambda: "EUR")): ...

    first = arguments.tools([pay]).offered

    def pay(currency: str = Field(default_factory=lambda: "USD")): ...

    assert arguments.tools([pay]).offered != first


def test_async_functions_share_one_loop_and_any_may_return_a_figure():
    async def loop():
        return id(asyncio.get_running_loop()), asyncio.get_running_loop().is_closed()

    def plot():
        return Figure()

    tools = arguments.tools([loop, plot])
    assert len({tools.call(tools.check("loop", {}), {}).text for _ in range(3)}) == 1
    pictures = tools.call(tools.check("plot", {}), {}).pictures
    assert [each.media_type for each in pictures] == ["image/png"]


def test_a_changed_default_is_another_request(model, tmp_path):
    def is_recorded(unit):
        def price(currency: str = unit): ...

        forget_journals()
        chat = Chat(model="m", base_url=model.url, journal=tmp_path / "j.niu.jsonl")
        return chat.ask("Hi", tools=[price]).recorded

    assert list(map(is_recorded, ["EUR", "USD", "EUR"])) == [False, False, True]
