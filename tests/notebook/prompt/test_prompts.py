import pytest

from tests.support.scripted import START, completed


@pytest.fixture
def sent(kernel, server):
    """Runs a cell, and gives the prompt that reached the server."""
    server.streams(START, completed("```python\nran = True\n```"))
    kernel.use(server.url)

    def run(cell, **options):
        done = kernel.run(cell, **options)
        assert done.status == "ok", done.error
        return server.posts("stream")[-1].json["content"]

    return run


@pytest.mark.parametrize(
    ("cell", "prompt"),
    [
        ("%niuchat what is this?", "what is this?"),
        ("%niuchat what's $price (in {euros}?", "what's $price (in {euros}?"),
        ("if True:\n    %niuchat --new is {{ price }} a lot??", "is 4 a lot??"),
        ("%%niuchat just this line?", "just this line?"),
        (
            "\n%%niuchat\n>>> x = 1\n... y\nIn [1]: !ls\n  why?",
            ">>> x = 1\n... y\nIn [1]: !ls\n  why?",
        ),
        ("%%niuchat --raw\n{{ price }}", "{{ price }}"),
    ],
)
def test_prompts_go_as_typed(kernel, sent, cell, prompt):
    kernel.run("price = 4")
    assert sent(cell) == prompt


def test_a_magic_inside_a_string_is_left_alone(kernel):
    kernel.run("text = '''\n%niuchat why?\n'''")
    assert kernel.value("text") == "\n%niuchat why?\n"


def test_flags_take_values_and_a_value_adds_no_flag(kernel, server, sent):
    kernel.run("saved_id, note = 'c 5', 'a --allow b'")
    sent("%%niuchat --chat {{ saved_id }} --meta n={{ note }}\nHi")
    assert server.requests[-1].path == "/chats/c%205/messages/stream"
    assert server.requests[-1].json["metadata"]["n"] == "a --allow b"


def test_a_failing_expression_and_a_dry_run_send_nothing(kernel, server, sent):
    assert "typo is not defined" in kernel.run("%%niuchat\n{{ typo }}").error
    kernel.run("def double(x):\n    return 2 * x")
    shown = kernel.run("%%niuchat --dry-run --cells 1\nReview {{ double }}").printed
    assert not server.requests
    assert shown.endswith("\n\n" + sent("%%niuchat --cells 1\nReview {{ double }}") + "\n")
    assert shown.count("return 2 * x") == 2


def test_cells_adds_only_what_was_asked_for_even_with_no_history(kernel, sent):
    for cell in ("private = 1", "print('print' + 'ed')", "6 * 7"):
        kernel.run(cell, attended=False, store_history=False)
    prompt = sent("%%niuchat --cells 2\nWhy?")
    assert all(part in prompt for part in ("Why?", "printed\n", "6 * 7", "42"))
    assert "private" not in prompt
    assert sent("%niuchat Why") == "Why"


def test_the_budget_is_a_setting_and_a_cut_is_said(kernel, sent):
    kernel.run("long = 'x' * 500\n%config Niu.value_budget = 100")
    assert "the first 100 of 500 characters" in kernel.run("%niuchat {{ long }}").text
    kernel.run("%config Niu.value_budget = 20000")
    assert sent("%niuchat {{ long }}") == "x" * 500


def test_explain_sends_the_cell_and_its_traceback_intact(kernel, sent):
    source = "def look(d):\n    return d['{{ missing }}']\nlook({})"
    kernel.run(source)
    kernel.run("%niuchat --nope")
    prompt = sent("%niu explain")
    assert source in prompt
    assert "in look\n    return d['{{ missing }}']" in prompt
    assert "KeyError: '{{ missing }}'" in prompt
    assert "interactiveshell" not in prompt
    assert sent("%niu explain why here?").startswith("why here?")


def test_code_goes_into_a_new_cell_and_is_not_run(kernel, sent):
    (payload,) = kernel.run("%%niuchat --code\nWrite it").reply["payload"]
    assert payload == {"source": "set_next_input", "text": "ran = True", "replace": False}
    assert not kernel.value("'ran' in globals()")


def test_a_turn_displays_as_its_output(kernel):
    first = kernel.run("%%niuchat -o turn\nCount to 3")
    assert kernel.run("turn").outputs == first.outputs
    assert kernel.value("str(turn)") == "1, 2, 3."


def test_export_keeps_an_existing_file(kernel, tmp_path):
    file = tmp_path / "my chat.md"
    kernel.run("%niuchat Count to 3")
    kernel.run(f"%niu export '{file}'")
    assert file.read_text().endswith("## You\n\nCount to 3\n\n## Agent\n\n1, 2, 3.\n")
    file.write_text("mine")
    assert "add --force" in kernel.run(f"%niu export '{file}'").error
    assert file.read_text() == "mine"


def test_cells_sends_output_as_it_was_shown(kernel, sent):
    kernel.run("rows = [1]\ndisplay(2 * 21)\nrows")
    kernel.run("rows.append('sec' + 'ret')")
    prompt = sent("%%niuchat --cells 2\nWhy?")
    assert "42\n[1]\n" in prompt
    assert "secret" not in prompt
