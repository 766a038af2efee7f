from playwright.sync_api import expect


def test_a_failure_a_picture_and_the_history(lab):
    lab.create(
        "%%niuchat --protocol ndjson\nChart the orders.",
        "%%niuchat\nSimulate a cut: what is the return policy?",
        "%%niuchat\nSimulate upstream_error: where is order 8842?",
        "%niu history",
    )
    lab.page.set_viewport_size({"width": 1100, "height": 1500})
    lab.run_all()
    expect(lab.output(1).locator("img")).to_have_js_property("naturalWidth", 320)
    expect(lab.output(1).get_by_text("One bar for each status")).to_be_hidden()
    expect(lab.output(2)).to_contain_text("The answer was read from the history.")
    expect(lab.output(3)).to_contain_text("TurnError: The turn failed (upstream_error).")
    expect(lab.output(4)).to_be_empty()
    lab.run_cell(4)
    expect(lab.output(4)).to_contain_text("4 messages")
    lab.screenshot("failures")
