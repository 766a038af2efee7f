import pytest

from niu_jupyter import TurnError
from niu_jupyter.core.answers.code import code_in, json_in
from niu_jupyter.core.answers.export import inert_markdown


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (
            "Do:\n```sh\npip x\n```\n```Python\na = 1\n```\n1. Then\n   ~~~py\n   b = 2\n   ~~~",
            "a = 1\n\nb = 2",
        ),
        ("```sql\nSELECT 1\n```", "SELECT 1"),
        ("````\ns = '''\n```\n'''\n````", "s = '''\n```\n'''"),
        ("print(1)\n", "print(1)"),
        ("Yes", ""),
        ("There is no code here.", ""),
    ],
)
def test_code(answer, code):
    assert code_in(answer) == code


@pytest.mark.parametrize(
    "answer",
    [
        '{"a": [1]}',
        'So:\n```python\n2\n```\n```json\n{"a": [1]}\n```',
        'It is {"a": [1]}, see [2].',
    ],
)
def test_json(answer):
    assert json_in(answer) == {"a": [1]}


@pytest.mark.parametrize("answer", ["See [1].", '{"a": {"b": 1}, "c": ', "[" * 99_999, ""], ids=len)
def test_a_part_of_something_else_is_not_json(answer):
    with pytest.raises(TurnError, match="no JSON"):
        json_in(answer)


@pytest.mark.parametrize(
    "text", ["<img src=x>", "![a](https://h/)", "[a](javascript:b)", "```\nopen"]
)
def test_an_export_fences_what_a_viewer_would_act_on(text):
    assert inert_markdown(text).endswith(f"```text\n{text}\n```" + "`" * text.startswith("`"))


def test_an_export_leaves_ordinary_markdown_alone():
    text = "**a** < [b](https://h/)\n\n```html\n<img>\n```"
    assert inert_markdown(text) == text


def test_a_list_in_mid_line_stays_a_list():
    assert json_in('Here you go: [{"a": 1}]') == [{"a": 1}]
