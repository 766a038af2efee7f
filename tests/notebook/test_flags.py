"""How flags are read. A mistyped or misplaced one sends nothing."""

import pytest

from niu_jupyter import UsageError
from niu_jupyter.notebook.flags import CHAT_FLAGS, parse, refuse_flags_in


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--alow x", "Did you mean --allow?"),
        ("\u2014new", "Did you mean --new?"),
        ("--chat --new", "needs a value"),
        ("--allow a, b", "no space"),
        ("Send it --dry-run", "before the question"),
    ],
)
def test_a_mistyped_flag(line, complaint):
    with pytest.raises(UsageError) as caught:
        parse(line, CHAT_FLAGS)
    assert complaint in str(caught.value)


def test_quotes_group_a_value_but_an_apostrophe_swallows_no_flag():
    flags, question = parse("--meta who=O'Brien --meta a='b c' --dry-run What's new?", CHAT_FLAGS)
    assert flags == {"--meta": ["who=O'Brien", "a=b c"], "--dry-run": True}
    assert question == "What's new?"


@pytest.mark.parametrize(
    "body",
    [
        "--dry-run\nHi",
        "\n  -o turn --new\r\nHi",
        "--dry-run Hi",
        "\u2014new\nHi",
        "--allow\nHi",
        "Hi\n--dry-run\n",
    ],
)
def test_flags_on_the_prompts_first_or_last_line_are_refused(body):
    with pytest.raises(UsageError, match="Move it up"):
        refuse_flags_in(body, CHAT_FLAGS)


@pytest.mark.parametrize(
    "body", ["--new is a flag of what?", "--verbose", "- a list", "Hi\n--new\nBye"]
)
def test_words_that_only_look_like_flags_are_sent(body):
    assert refuse_flags_in(body, CHAT_FLAGS) is None


def test_the_advice_for_a_misplaced_flag_works(kernel):
    refused = kernel.run("%%niuchat -o turn\n--dry-run\nCount to 1")
    assert (refused.status, kernel.value("'turn' in globals()")) == ("error", False)
    kernel.run("%%niuchat -o turn --\n--dry-run\nCount to 1")
    assert kernel.value("turn.prompt") == "--dry-run\nCount to 1"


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
