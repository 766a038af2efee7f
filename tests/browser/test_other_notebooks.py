import pytest
from playwright.sync_api import expect

from tests.support.lab import notebook_of

CELLS = (
    "%load_ext niu_jupyter",
    "%%niuchat -o answer\nWhere is order 8842? Tell the customer.",
    "%niuchat What is in the outbox.",
)


def run_all_in_notebook_7(lab):
    lab.visit(notebook_of(*CELLS), "/notebooks/{0.name}")
    expect(lab.page.locator("body")).to_have_attribute("data-notebook", "notebooks")
    lab.wait_until_ready()  # the page shows "idle" before it has a kernel
    lab.run_all()


def run_all_in_nbclassic(lab):
    lab.visit(notebook_of(*CELLS), "/nbclassic/notebooks/{0.name}")
    lab.page.wait_for_function(
        "(kernel => kernel?.widget_manager && kernel.info_reply.status)"
        "(window.Jupyter?.notebook?.kernel)"
    )
    expect(lab.page.locator("#notification_kernel")).to_be_hidden()  # it pushes the menus down
    lab.click(lab.page.locator("#menubar").get_by_text("Cell", exact=True))
    lab.click(lab.page.locator("#run_all_cells a"))


@pytest.mark.parametrize("run_all", [run_all_in_notebook_7, run_all_in_nbclassic])
def test_run_all_waits_for_approve(lab, run_all):
    run_all(lab)
    name = run_all.__name__.removeprefix("run_all_in_")
    expect(lab.page.locator(".niu-card")).to_contain_text("customer16@example.com")
    lab.screenshot(f"{name}-card")
    lab.click(lab.button("Approve"))
    expect(lab.page.get_by_text("The outbox holds 1 mail.")).to_be_visible()
    expect(lab.page.locator(".niu-live")).to_have_count(0)
    expect(lab.page.locator(".niu-decided").first).to_contain_text("approved gmail_send")
    lab.screenshot(f"{name}-finished")
