"""Code and JSON come out of an answer right, or are refused."""

import pytest

from niu_jupyter import TurnError
from niu_jupyter.core.answers import thinking
from niu_jupyter.core.answers.code import cell_code_in, code_in, json_in

DRAFT = '```json\n{"a": "spam"}\n```\nNo.\n'
IN_A_STRING = 'doc = """\n```sh\nls\n```\n"""\nprint(doc)'


@pytest.mark.parametrize(
    "answer",
    [
        f'<think>\n{DRAFT}</think>\n{{"a": 1}}',
        f'\n<thinking>{DRAFT}</thinking>```json\n{{"a": 1}}\n```',
        f'{DRAFT}</think>\n{{"a": 1}}',
        'For {ticket}: {"a":1}',
        'See [1], [2, 3], df["b"] and ["c"](https://h): {"a":1}\n\n[1]: https://h',
        '{"a": 1}, that is:\n```json\n{"a":1}\n```',
        'Try: ```json\n{"a": 1}```\nIt has the form {"a": ...}.',
        '```json\n{"a": 1}',
    ],
)
def test_json(answer):
    assert json_in(answer) == {"a": 1}


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ("I could not tell.\n\n[1] handbook.md", "no JSON"),
        ("Source:\n[1]", "no JSON"),
        ('<think>{"a": 1}', "no JSON"),
        ("{'a': {\"b\": 1}}", "no JSON"),
        ('[1, {"b": 1}, ', "no JSON"),
        ("```json\n12", "no JSON"),
        ('{"a": 1}, no: {"a": 2', "no JSON that is valid"),
        ('{"a": 1} or {"a": true}', "2 different"),
        ('```json\n{"a": 1}\n```\nOr rather {"a": 2}', "2 different"),
        ('{"a": NaN}', "NaN is not a finite"),
        ('{"a": 1e999}', "not a finite"),
        ('{"a": 1, "a": 2}', "'a' has two values"),
    ],
)
def test_json_in_doubt_is_refused(answer, why):
    with pytest.raises(TurnError, match=why):
        json_in(answer)


@pytest.mark.parametrize(
    "text",
    [
        "Use <think>a</think> so.",
        "```\n</think>\n```",
        "It ends at </think>",
        '{"a": "b.</think>"}',
    ],
)
def test_a_tag_in_code_or_in_mid_text_is_no_draft(text):
    assert thinking.split(text) == ("", text, False)


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("Try: ```python\nx = 1\n```\nThat sets x.", "x = 1"),
        ("1. Try: ```python\nif x:\n    y = 1\n```\nDone.", "if x:\n    y = 1"),
        ("```python\nif x:\n    y = 1```\nDone.", "if x:\n    y = 1"),
        (f"```python\n{IN_A_STRING}\n```\nDone.", IN_A_STRING),
        (IN_A_STRING, IN_A_STRING),
        ('```python\nx = "\'\'\'"  # """\n```\nDone.', 'x = "\'\'\'"  # """'),
        ("```python\nx = 1\n```\nThen:\n```\nprint(x)\n```", "x = 1\n\nprint(x)"),
        ("```python\nx = 1\n```\nOutput:\n```\narray([1])\n```", "x = 1"),
        ("<think>\n```python\nx = 0\n```\n</think>\n```python\nx = 1\n```", "x = 1"),
        ("<think>\n```python\nx = 0\n```", ""),
    ],
)
def test_code(answer, code):
    assert code_in(answer) == code


@pytest.mark.parametrize("answer", ["```python\nx = 1\n", '```python\nx = """\n```\nDone.'])
def test_code_that_is_cut_off_is_refused(answer):
    with pytest.raises(TurnError, match="cut short"):
        code_in(answer)


def test_a_cell_gets_only_python():
    assert cell_code_in("```text\nhi\n```") == ("", ["text"])
    assert cell_code_in("```\n%pip list\n```\n```\nIt is so!\n```") == ("%pip list", ["unlabelled"])


@pytest.mark.parametrize("before", ["", "Try this:\n\n", "Try this:\n"])
@pytest.mark.parametrize("indent", ["    ", "      "])
def test_an_indented_fence_is_code(before, indent):
    lines = ["```python", "if x:", "    y()", "```"]
    assert code_in(before + "\n".join(indent + line for line in lines)) == "if x:\n    y()"
