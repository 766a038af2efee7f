"""Functions, typed values and expressions mean what the user wrote."""

import asyncio
import json
import uuid
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from pydantic import BaseModel, Field, HttpUrl, create_model

from niu_jupyter import Chat, UsageError
from niu_jupyter.api.options import arguments
from niu_jupyter.core.answers.code import code_in
from niu_jupyter.core.errors import Misfit
from niu_jupyter.data import rows, table
from niu_jupyter.data.schema import Schema
from niu_jupyter.data.values import ValueWriter
from niu_jupyter.journal.opened import forget_journals
from niu_jupyter.notebook.flags import CHAT_FLAGS, parse
from tests.support import agui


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


@pytest.mark.parametrize("kind", [Parcel, list[Parcel], dict[str, Any]])
def test_an_echo_of_the_schema_is_no_answer(kind):
    echo = Schema(kind).json_schema if kind != list[Parcel] else [Schema(Parcel).json_schema]
    with pytest.raises(Misfit, match="repeats the schema"):
        Schema(kind).read(json.dumps(echo))


def test_an_iterable_is_checked_as_a_list():
    assert Schema(Iterable[int]).read("[1]") == [1]
    with pytest.raises(Misfit):
        Schema(Iterable[int]).read('[1, "x"]')
    with pytest.raises(UsageError, match="Make it a list"):
        Schema(dict[str, Iterable[int]])


def test_a_decimal_keeps_its_digits():
    read = Schema(tuple[Decimal, Any]).read("[4.100000000000000275, 0.1000000000000000055511]")
    assert read == (Decimal("4.100000000000000275"), 0.1)


@pytest.mark.parametrize(
    ("kind", "given", "in_pandas"),
    [
        (date, "2026-01-02", "datetime64[us]"),
        (datetime, "2026-01-02T03:04:05", "datetime64[us]"),
        (datetime, "2026-01-02T03:04:05+02:00", "datetime64[us, UTC]"),
        (timedelta, "P1D", "timedelta64[us]"),
        (time, "03:04", "object"),
        (Decimal, "1.10", "object"),
        (uuid.UUID, str(uuid.UUID(int=1)), "string"),
        (HttpUrl, "https://example.com/", "string"),
        (Path, "a/b", "string"),
        (IPv4Address, "10.0.0.1", "string"),
        (set[int], [2, 1], "object"),
        (tuple[int, int], [1, 2], "object"),
    ],
)
def test_each_type_makes_a_usable_column(kind, given, in_pandas):
    schema = Schema(create_model("Row", cell=(kind, ...)))
    cell = schema.cells(schema.read(json.dumps({"cell": given})))["cell"]
    columns = {"cell": (schema.layout.kinds["cell"], [cell, None])}
    assert str(table.frame(columns, "pandas", None)["cell"].dtype) == in_pandas
    assert table.frame(columns, "polars", None)["cell"].dtype != pl.Object


@pytest.mark.parametrize(
    "typed",
    ['df[df.status!="open"]', 'df[["id","name"]]', "df[df.a == 'b ] c']", 'Literal["a", "b"]'],
)
@pytest.mark.parametrize("flag", ["--each", "--schema"])
def test_an_expression_keeps_its_quotes(flag, typed):
    assert parse(f"{flag} {typed} -o x Why?", CHAT_FLAGS) == (
        {flag: typed, "--output": "x"},
        "Why?",
    )


@pytest.mark.parametrize(
    "typed", ["int | None", "df [df.n > 1]", "df [:5]", 'df ["a"]', "df .head(3)", "a & b"]
)
def test_an_expression_with_a_space_is_not_cut_short(typed):
    with pytest.raises(UsageError, match="parentheses"):
        parse(f"--each {typed} Why?", CHAT_FLAGS)
    assert parse(f"--each ({typed}) [Urgent] Why?", CHAT_FLAGS)[1] == "[Urgent] Why?"


@pytest.mark.parametrize("typed", ["2025 - 2024", "-2024", "a-b + 1", "True + a"])
def test_what_could_be_a_column_or_python_is_refused(typed):
    row = {2024: 3, 2025: 10, "a": 1, "b": 1, "a-b": 7, "True": 5}
    with pytest.raises(UsageError, match=r"is also a column.*row\["):
        rows.fill(f"{{{{ {typed} }}}}", [row], 100)
    assert rows.fill('{{ row["2025"] - row["2024"] }} {{ 2024 }}', [row], 100)[0].prompt == "7 3"


def test_the_name_of_the_columns_axis_goes_with_a_frame():
    crossed = pd.crosstab(pd.Series(["n"], name="region"), pd.Series([2024], name="year"))
    assert "values of: year" in ValueWriter(1000).write("table", crossed)


@pytest.mark.parametrize("before", ["", "Try this:\n\n", "Try this:\n"])
@pytest.mark.parametrize("indent", ["    ", "      "])
def test_an_indented_fence_is_code(before, indent):
    lines = ["```python", "if x:", "    y()", "```"]
    assert code_in(before + "\n".join(indent + line for line in lines)) == "if x:\n    y()"


@pytest.mark.parametrize("ending", ["KeyboardInterrupt", "SystemExit"])
def test_explain_is_about_the_last_cell_however_it_ended(kernel, ending):
    kernel.run("1 / 0")
    kernel.run(f"raise {ending}")
    sent = kernel.run("%niu explain --dry-run").printed
    assert (ending in sent, "ZeroDivisionError" in sent) == (True, False)
