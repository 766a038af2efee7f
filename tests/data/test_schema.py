"""A schema reads an answer as the user's type means it, and makes columns of it."""

import json
import uuid
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import polars as pl
import pytest
from pydantic import BaseModel, HttpUrl, create_model

from niu_jupyter import UsageError
from niu_jupyter.core.errors import Misfit
from niu_jupyter.data import table
from niu_jupyter.data.schema import Schema


class Parcel(BaseModel):
    title: str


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
    ("kind", "given"),
    [
        (datetime, 2024),
        (datetime, "2024"),
        (datetime, 20240101),
        (date, 0),
        (datetime, 20240101120000),
    ],
)
def test_a_number_is_not_taken_for_a_day_in_1970(kind, given):
    with pytest.raises(Misfit, match="is no date"):
        Schema(list[kind]).read(json.dumps([given]))


def test_unix_time_and_a_day_in_1970_are_still_dates():
    read = Schema(tuple[datetime, date, int]).read('[1700000000, "1970-01-01", 0]')
    assert (read[0].year, read[1]) == (2023, date(1970, 1, 1))


def test_a_decimal_that_polars_cannot_hold_is_kept_as_it_is():
    values = [Decimal("1.5"), Decimal("1e50")]
    assert table.frame({"x": ("", values)}, "polars", None)["x"].to_list() == values
