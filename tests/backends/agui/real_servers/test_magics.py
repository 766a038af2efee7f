"""The magics, in a real kernel, against the real servers."""

import pytest

MAIL = 'call [["mail", {"to": "a"}]]'
STOCK = 'def stock(item: str) -> int:\n    "How many."\n    asked.append(item)\n    return 4'
PLOT = "from matplotlib.figure import Figure\nfig = Figure(); fig.subplots().plot([1, 2]);"


@pytest.fixture
def on(kernel, url):
    return lambda path: kernel.use(f"{url}/{path}", "", NIU_PROTOCOL="ag-ui")


def said(cell):
    return f"{cell.text} {cell.reply.get('evalue', '')}"


def test_a_click_approves_and_a_second_run_under_a_journal_repeats_nothing(
    kernel, on, sent, tmp_path
):
    on("pydantic")
    kernel.run(f"%niu journal {tmp_path / 'j.niu.jsonl'}")
    cell = kernel.start_from_page(f"%%niuchat -o turn\n{MAIL}", "a")
    kernel.click("Approve", times=2)
    assert "Results: sent to a" in kernel.finish(cell).text
    kernel.finish(kernel.start_from_page(f"%%niuchat -o turn\n{MAIL}", "a"))
    assert (kernel.value("turn.recorded"), sent) == (True, ["a"])
    assert kernel.run("%niu history").text.count("Results: sent to a") == 1


def test_langgraphs_question_is_a_card(kernel, on, sent):
    on("langgraph")
    cell = kernel.start("%niuchat book")
    kernel.shows("Which city?")
    kernel.fill("Your answer", value="Lima")
    kernel.click("Submit")
    assert ("Booked Lima" in kernel.finish(cell).text, sent) == (True, ["Lima"])


def test_after_an_interrupt_at_a_card_the_next_cell_is_answered(kernel, on, sent):
    on("pydantic")
    cell = kernel.start(f"%%niuchat\n{MAIL}")
    kernel.find("Approve")
    kernel.interrupt()
    assert "may still be running" not in kernel.finish(cell).text
    assert ("Prompts: 2" in kernel.run("%niuchat Hello").text, sent) == (True, [])


@pytest.mark.parametrize(("flag", "asked"), [("--allow stock", ["desk"]), ("", [])])
def test_a_function_of_the_notebook_runs_only_with_leave(kernel, on, flag, asked):
    on("pydantic")
    kernel.run(f"asked = []\n{STOCK}")
    prompt = 'call [["stock", {"item": "desk"}]]'
    cell = kernel.run(f"%%niuchat --tools stock {flag}\n{prompt}", attended=False)
    assert (cell.status, kernel.value("asked")) == ("ok", asked)


def test_pictures_and_files_are_listed_by_a_dry_run_and_then_sent(kernel, on, tmp_path):
    on("pydantic")
    (file := tmp_path / "my notes.pdf").write_bytes(b"%PDF-")
    kernel.run(f"{PLOT}\nfrom PIL import Image; photo = Image.new('RGB', (2, 2))")
    cell = f"--attach '{file}'\nCompare {{{{ fig }}}}, {{{{ photo }}}} and {{{{ fig }}}}"
    listed = kernel.run(f"%%niuchat --dry-run {cell}").text
    assert "Attached: my notes.pdf (application/pdf, 5 bytes)" in listed
    assert "`photo` (attached picture 2) and `fig` (attached picture 1)" in listed
    assert "I see image/png, image/png, application/pdf" in kernel.run(f"%%niuchat {cell}").text


@pytest.mark.parametrize("protocol", ["sse", "ndjson"])
@pytest.mark.parametrize("line", ["--tools stock Go", "--attach {{ file }} Go", "See {{ fig }}"])
def test_the_other_protocols_say_which_has_tools_and_files(kernel, server, protocol, line):
    kernel.use(server.url, NIU_PROTOCOL=protocol, NIU_AGENT="a")
    kernel.run(f"{STOCK}\n{PLOT}\nfile = os.__file__")
    assert 'protocol = "ag-ui"' in said(kernel.run(f"%niuchat {line}"))
    assert not server.requests


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("--tools stok", "Did you mean stock"),
        ("--tools os", "must be a function"),
        ("--attach nothing.pdf", "Cannot attach"),
        ("--attach .", "is not a file"),
        ("--attach big.bin", "past the limit"),
        ("--attach .env", "holds an API key"),
    ],
)
def test_a_bad_tool_or_file_sends_nothing(kernel, server, line, says):
    kernel.use(server.url, NIU_PROTOCOL="ag-ui")
    kernel.run(f"{STOCK}\nwith open('big.bin', 'w') as big: big.truncate(20_000_001)")
    kernel.run("with open('.env', 'w') as env: env.write(os.environ['NIU_API_KEY'])")
    assert says in said(kernel.run(f"%niuchat {line} Go"))
    assert not server.requests


def test_the_doctor_claims_only_what_the_server_showed(kernel, on, sent):
    on("pydantic")
    report = kernel.run(f"%niu doctor {MAIL}").text
    assert "ok         manual mode asks\nunchecked  Reject rejects" in report
    assert ("It works" in report, sent) == (True, [])
