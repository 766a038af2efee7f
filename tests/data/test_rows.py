"""Every column of a row can be named, and none is lost."""

import json

import pytest

from niu_jupyter import UsageError, ask_many
from niu_jupyter.data.rows import Template


def fill(template, rows, budget):
    return list(Template(template, [], budget, {}).filled_from(rows))


@pytest.mark.parametrize(
    "header",
    ["Unit\nprice", "Unit\u00a0price", "Unit \r\n price", "\ufeffUnit price", "Unit\tprice"],
)
def test_a_column_is_named_as_it_reads(header):
    template = "{{ Unit price }} {{ row['Unit price'] * 2 }}"
    assert fill(template, [{header: 3}], 100)[0].prompt == "3 6"


def test_two_columns_that_read_alike_are_not_guessed_between():
    with pytest.raises(UsageError, match="differ only in their spaces"):
        fill("{{ a b }}", [{"a\nb": 1, "a\u00a0b": 2}], 100)


def test_a_row_over_the_budget_keeps_all_its_columns():
    row = {"body": "x" * 900, "notes": ["y"] * 900, "customer": "Ann", "total": 12.5}
    (filled,) = fill("{{ row }}", [row], 500)
    sent = json.loads(filled.prompt)
    assert (list(sent), sent["customer"], sent["total"]) == (list(row), "Ann", 12.5)
    assert (len(filled.prompt) <= 500, filled.shortened) == (
        True,
        {"row": "only the start of body, notes"},
    )


def test_a_row_whose_columns_cannot_all_fit_is_refused():
    with pytest.raises(UsageError, match="Name those that you need"):
        fill("{{ row }}", [dict.fromkeys(range(200), 1)], 500)


def test_a_script_is_told_of_a_shortened_value(sandbox, capsys):
    rows = [{"body": "x" * 100_000, "total": 1}]
    ask_many("Count to 1 {{ row }}", rows=rows, base_url=sandbox.url, api_key=sandbox.token)
    assert "only the start of body" in capsys.readouterr().err


@pytest.mark.parametrize("typed", ["2025 - 2024", "-2024", "a-b + 1", "True + a"])
def test_what_could_be_a_column_or_python_is_refused(typed):
    row = {2024: 3, 2025: 10, "a": 1, "b": 1, "a-b": 7, "True": 5}
    with pytest.raises(UsageError, match=r"is also a column.*row\["):
        fill(f"{{{{ {typed} }}}}", [row], 100)
    assert fill('{{ row["2025"] - row["2024"] }} {{ 2024 }}', [row], 100)[0].prompt == "7 3"
