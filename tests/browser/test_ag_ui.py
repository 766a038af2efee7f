"""AG-UI servers, from JupyterLab."""

from playwright.sync_api import expect

from tests.support.agui import DONE, pause, say
from tests.support.real_agents import serving


def test_one_call_is_approved_and_another_is_edited_first(lab):
    with serving() as (url, sent):
        lab.create(
            f"import os; os.environ.update(NIU_BASE_URL='{url}/pydantic', NIU_PROTOCOL='ag-ui')",
            '%%niuchat\ncall [["mail", {"to": "ana"}], ["mail", {"to": "bo"}]]',
        )
        lab.run_all()
        expect(lab.button("Approve")).to_have_count(2)
        lab.click(lab.button("Approve").first)
        expect(lab.button("Edit")).to_have_count(1)
        lab.click(lab.button("Edit"))
        lab.click(lab.output(2).get_by_label("to", exact=True))
        lab.page.keyboard.press("Control+a")
        lab.page.keyboard.type("dd")
        lab.screenshot("ag-ui-edit")
        assert sent == []
        lab.click(lab.button("Run edited"))
        expect(lab.output(2).locator(".niu-record")).to_contain_text("The agent had proposed")
        expect(lab.output(2).locator(".niu-record")).to_contain_text("bo")
        lab.screenshot("ag-ui-done")
        assert sorted(sent) == ["ana", "dd"]


def test_a_few_choices_are_buttons_beside_the_draft(lab, server):
    asked = {"id": "i", "reason": "crewai:human_feedback", "message": "Send it?"}
    asked["responseSchema"] = {"type": "string", "enum": ["approved", "rejected", "shorter"]}
    asked["metadata"] = {"crewai": {"flowId": "f", "output": "Dear Ann,\nyour desk has shipped."}}
    server.on("POST /", lambda r: r.stream(pause(asked)), lambda r: r.stream(say("Done"), DONE))
    lab.create(
        f"import os; os.environ.update(NIU_BASE_URL='{server.url}', NIU_PROTOCOL='ag-ui')",
        "%%niuchat\nWrite to Ann",
    )
    lab.run_all()
    expect(lab.output(2).locator(".niu-card")).to_contain_text("your desk has shipped")
    lab.screenshot("ag-ui-choices")
    lab.click(lab.button("shorter"))
    expect(lab.output(2)).to_contain_text("Done")
    assert server.requests[1].json["resume"][0]["payload"] == "shorter"


def test_a_model_in_one_line_asks_before_a_function_runs(lab, server, model):
    lab.create(
        f"import os; os.environ.update(ANTHROPIC_BASE_URL='{server.url}', ANTHROPIC_API_KEY='x')\n"
        "def mail(to: str):\n    return f'sent to {to}'",
        "%niu use anthropic:claude-sonnet-4-6 --tools mail",
        '%%niuchat\ncall [["mail", {"to": "ana"}]]',
    )
    lab.run_all()
    expect(lab.button("Approve")).to_be_visible(timeout=60_000)
    lab.click(lab.button("Approve"))
    expect(lab.output(3)).to_contain_text("Results: sent to ana")
    expect(lab.output(3)).to_contain_text("$0.0")
    lab.screenshot("model-done")
