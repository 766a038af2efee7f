import json
from collections import namedtuple
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import PurePosixPath

import ipywidgets
import numpy as np
import pandas as pd
import polars as pl
import pydantic
import pytest
from IPython import display

from niu_jupyter import UsageError
from tests.data.test_values import libraries, write

MOMENT = np.array(["2026-01-02T03:04:05.000000006"], "datetime64[ns]")
MASKED = np.ma.array([1, 2], mask=[False, True])


@dataclass
class Fit:
    weights: object
    token: str = field(default="secret", repr=False)


@dataclass
class Login:
    token: str = "secret"

    def __repr__(self):
        return "Login(hidden)"


@dataclass
class Customer:
    name: str

    def __str__(self):
        return f"Dear {self.name}"


class Model(pydantic.BaseModel):
    size: int = 1
    token: str = pydantic.Field("secret", repr=False)


class Holder:
    def __repr__(self):
        return f"Holder({np.arange(5000)!r})"


def in_a_cell(value):
    cells = np.empty(1, object)
    cells[0] = value
    return pd.DataFrame({"a": cells})


def test_figures_and_images_are_refused():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    image = pytest.importorskip("PIL.Image").new("L", (1, 1))
    axes = figure.subplots(2)
    for value in (figure, axes, axes[0], axes[0].plot([1]), image, {"plot": figure}):
        with pytest.raises(UsageError, match="is not text"):
            write(value)


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (ipywidgets.IntSlider(), "is a widget"),
        ((n for n in [1]), "used up"),
        (display.Image(b"\x89PNG", format="png"), "is not text"),
        (display.IFrame("page.html", 1, 1), "is not text"),
        (display.Javascript("1"), "has no text"),
        (bytes(range(256)) * 2, "not UTF-8"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_what_is_not_text_is_refused(value, why):
    with pytest.raises(UsageError, match=why):
        write(value)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (display.Markdown("**a**"), "**a**"),
        (display.HTML("<b>a</b>"), "<b>a</b>"),
        (display.JSON({"a": 1}), '{"a": 1}'),
        (display.Pretty("a"), "a"),
        (KeyError("a"), "KeyError('a')"),
        (Login(), "Login(hidden)"),
        (Model(), 'Model {"size": 1}'),
        (Fit(np.arange(2)), 'Fit {"weights": [0, 1]}'),
        (namedtuple("Point", "x y")(1, 2), 'Point {"x": 1, "y": 2}'),
        (b"abc", "b'abc'"),
        (date(2026, 1, 2), "2026-01-02"),
        (PurePosixPath("a/b"), "a/b"),
        (Decimal("1.10"), "1.10"),
        (None, "None"),
        (np.dtype("f4"), "float32"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_an_object_goes_as_it_is_shown(value, text):
    assert write(value) == (text, None)


@pytest.mark.parametrize(
    ("value", "read"),
    [
        ([np.nan, np.inf, np.float32("-inf")], ["NaN", "Infinity", "-Infinity"]),
        ([pd.NaT, pd.NA, np.datetime64("NaT", "ns")], ["NaT", "<NA>", "NaT"]),
        ([Decimal("1.10"), np.float32(0.1), np.True_], ["1.10", 0.1, True]),
        ([MOMENT, *MOMENT], [[str(MOMENT[0])], str(MOMENT[0])]),
        ([np.timedelta64(5, "ns")], ["5 nanoseconds"]),
        ([MASKED, np.array(3), np.str_("a")], [[1, None], 3, "a"]),
        ({1: "a", "1": "b"}, {"1": "a", "1 (str)": "b"}),
    ],
)
def test_json_is_valid_and_loses_nothing(value, read):
    assert json.loads(write(value)[0], parse_constant=pytest.fail) == read


@pytest.mark.parametrize(
    ("value", "part"),
    [
        (MOMENT, "2026-01-02T03:04:05.000000006"),
        (MASKED, "[1, null]"),
        (np.array([5], "timedelta64[s]"), '["5 seconds"]'),
        (np.array([(1, 0.5)], [("n", int), ("p", float)]), '[{"n": 1, "p": 0.5}]'),
        (pl.DataFrame({"at": MOMENT}), "05.000000006"),
        (pl.DataFrame({"p": np.float32([0.1])}), "\n0.1\n"),
        (pl.DataFrame({"a": [[1, 2]]}), '"[1, 2]"'),
        (pd.DataFrame({"p": np.float32([0.1, np.nan]), "n": 1}), "\n0.1,1\n,1\n"),
        (in_a_cell(np.arange(1500)), "749, 750"),
        (in_a_cell(pd.Series(range(100))), "\n49\n50\n"),
        (in_a_cell(pd.DataFrame({"n": range(100)})), "\n49\n50\n"),
        (Fit(np.arange(1500)), "749, 750"),
        (Fit(pd.DataFrame({"n": range(100)})), r"\n49\n50\n"),
        (pd.DataFrame({"a": [0.5], "b": 7}).style.format("{:.0%}").hide(["b"], axis=1), "50%\t\n`"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_data_goes_whole(value, part):
    text, cut = write(value, 20_000)
    assert part in text
    assert cut is None


@pytest.mark.parametrize(
    "value",
    [
        in_a_cell(np.arange(5000)),
        in_a_cell(pd.Series(range(5000))),
        in_a_cell(object()),
        Holder(),
        b"a" * 5000,
        np.ma.arange(5000),
    ],
    ids=lambda each: type(each).__name__,
)
def test_what_is_left_out_is_said(value):
    text, cut = write(value)
    assert cut in text
    assert len(text) < 2200


@libraries
def test_a_frame_just_over_the_budget_keeps_nearly_all(library):
    text, cut = write(library.DataFrame({"n": range(1000, 1410)}))
    assert text.count("\n") > 390
    assert "a sample of" in cut


@libraries
def test_a_few_long_cells_are_cut_before_any_row_is_dropped(library):
    text, cut = write(library.DataFrame({"note": ["y" * 950] * 2 + ["short"] * 50}))
    assert cut == "long cells cut at …"
    assert text.count("short") == 50
    assert text.count("y" * 800) == 2


def test_one_big_item_leaves_room_for_the_next():
    big = pd.DataFrame({"n": range(9999)})
    read = json.loads(write({"train": big, "test": big, "weights": np.zeros(9999)})[0])
    assert "a sample of" in read["test"]
    assert "only the ends" in read["weights"]


def test_an_object_that_writes_its_own_text_goes_as_that():
    assert write(Customer("Ana")) == ("Dear Ana", None)
