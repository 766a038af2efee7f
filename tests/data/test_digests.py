"""A digest changes with a value's content, and with nothing else."""

import subprocess
import sys

import pytest

from niu_jupyter.data.digests import digest
from tests.support.waiting import TIMEOUT

IMPORTS = """
import array, collections, datetime, ipaddress, string, types, zoneinfo
import numpy as np, pandas as pd, polars as pl, pyarrow as pa, PIL.Image
days = pd.DataFrame({"n": [1, 2]}, index=pd.date_range("2024-01-01", periods=2, tz="UTC"))
"""
# Each gives another value for n = 1 than for n = 2.
VALUES = [
    "days.tz_convert(f'Etc/GMT+{n}')",
    "days.rename_axis(columns=str(n))",
    "pd.Series(pd.Categorical(['a'], categories=sorted('ab', reverse=n == 1)))",
    "pd.Series(pd.Categorical(['a'], ordered=n == 1))",
    "pd.DataFrame({'g': ['a'], 'n': [n]}).groupby('g')",
    "days.rolling(n)",
    "pd.Period(f'2024Q{n}')",
    "pd.Series([pd.Period(f'2024Q{n}')])",
    "pd.cut(pd.Series([0.5]), [0, n])",
    "pd.Interval(0, n)",
    "pd.DateOffset(months=n)",
    "pl.LazyFrame({'n': [1]}).filter(pl.col('n') > n)",
    "pl.LazyFrame({'n': [n]})",
    "pl.col('n') * n",
    "pl.DataFrame({'n': [n]}).group_by('n')",
    "pa.table({'n': [n, None], 'text': ['a', None]})",
    "np.poly1d([n, 1])",
    "PIL.Image.new('L', (2, 2), n)",
    "array.array('i', [n])",
    "collections.ChainMap({'n': n})",
    "types.MappingProxyType({'n': n})",
    "datetime.timezone(datetime.timedelta(hours=n))",
    "zoneinfo.ZoneInfo(f'Etc/GMT+{n}')",
    "ipaddress.ip_network(f'10.{n}.0.0/16')",
    "string.Template(f'$x {n}')",
]


def made(source, n):
    names = {"n": n}
    exec(IMPORTS, names)
    return eval(source, names)


@pytest.mark.parametrize("source", VALUES)
def test_another_content_has_another_digest(source):
    assert digest(made(source, 1)) == digest(made(source, 1)) != digest(made(source, 2))


def test_another_process_makes_the_same_digests():
    code = f"{IMPORTS}\nfrom niu_jupyter.data.digests import digest\nn = 1\n"
    code += "".join(f"print(digest({each}))\n" for each in VALUES)
    theirs = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=TIMEOUT * 3)
    assert theirs.split() == [digest(made(each, 1)) for each in VALUES]


@pytest.mark.parametrize("use", ["sum", "size", "describe", "first"])
def test_using_a_grouped_frame_does_not_change_it(use):
    grouped = made("pd.DataFrame({'g': ['a', 'b'], 'n': [n, 3]}).groupby('g')", 1)
    before = digest(grouped)
    getattr(grouped, use)()
    assert digest(grouped) == before
