import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from niu_jupyter import UsageError
from niu_jupyter.data.values import ValueWriter

libraries = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


def write(value, budget=2000):
    writer = ValueWriter(budget)
    return writer.write("x", value), writer.shortened.get("x")


@libraries
def test_a_small_frame_goes_whole(library):
    text, cut = write(library.DataFrame({"city": ["Oslo, N", None], "sales": [1.25, 1e-9]}))
    assert "DataFrame of 2 rows and 2 columns" in text
    assert "sales float64" in text.lower()
    assert '```csv\ncity,sales\n"Oslo, N",1.25\n,1e-09\n```' in text
    assert cut is None


@libraries
def test_a_big_frame_is_a_marked_sample_from_end_to_end(library):
    text, cut = write(library.DataFrame({"n": np.arange(10_000_000)}))
    assert "10,000,000 rows" in text
    assert cut == f"a sample of {text.count(chr(10)) - 4} rows, evenly spaced"
    assert cut in text
    assert 1900 < len(text) < 2200
    assert "```csv\nn\n0\n" in text
    assert "\n9999999\n```" in text


@libraries
def test_wide_frames_and_long_cells_keep_to_the_budget(library):
    text, cut = write(library.DataFrame({f"c{n}": ["y" * 5000] * 50 for n in range(500)}))
    assert len(text) < 2300
    assert all(part in cut for part in ("sample of", "the first", "long cells"))


@pytest.mark.parametrize(
    ("value", "part"),
    [
        (pd.Series([3, 4], index=pd.Index(["a", "b"], name="k"), name="n"), "k,n\na,3\nb,4"),
        (pd.DataFrame({"a": [1], "b": [2]}).columns, "\na\nb\n"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "a,a\n1,2"),
        (pd.DataFrame({"a": [7, 8, 9]})[1:], "index,a\n1,8\n2,9"),
        (pd.Series([f"u{n}" for n in range(300)]).unique(), "u149\nu150"),
        ({"k": pd.DataFrame({"a": [1]})}, "x['k']"),
        (pd.DataFrame(), "0 rows and 0 columns"),
        (pl.DataFrame(), "0 rows and 0 columns"),
        (pl.Series("n", [3, 4]), "n\n3\n4"),
        (np.arange(4).reshape(2, 2), "shape (2, 2), int64"),
        (np.float64(1.5), "1.5"),
        (write, "def write(value, budget=2000):"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_other_values(value, part):
    text, cut = write(value)
    assert (part in text, cut) == (True, None)


def test_collections_are_json():
    assert json.loads(write({"a": [1, None, "é"], 2: (np.int64(3),)})[0]) == {
        "a": [1, None, "é"],
        "2": [3],
    }


@pytest.mark.parametrize(
    "big",
    ["x" * 9999, list(range(99_999)), dict.fromkeys(range(9999)), np.zeros((999, 999))],
    ids=lambda each: type(each).__name__,
)
def test_nothing_is_cut_silently(big):
    text, cut = write(big)
    assert len(text) < 2200
    assert cut in text


def test_a_list_that_holds_itself_ends():
    loop = []
    loop.append(loop)
    assert "only 20 levels" in write(loop)[0]


@pytest.mark.parametrize(
    "value",
    [pl.LazyFrame({"a": [1]}), pd.DataFrame().head, len, pd.Series([1]).groupby([1])],
    ids=["lazy", "method", "builtin", "groups"],
)
def test_what_has_no_useful_text_is_refused(value):
    with pytest.raises(UsageError):
        write(value)


def test_the_name_of_the_columns_axis_goes_with_a_frame():
    crossed = pd.crosstab(pd.Series(["n"], name="region"), pd.Series([2024], name="year"))
    assert "values of: year" in ValueWriter(1000).write("table", crossed)
