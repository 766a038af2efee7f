from playwright.sync_api import expect

BOX = "from niu_jupyter import Chat, ChatBox\nbox = ChatBox(Chat())\nbox"
ORDER = "Where is order 8842? Tell the customer."


def test_a_chat_box_by_keys_and_mouse_and_after_a_reload(lab):
    lab.create(BOX, "print([turn.status for turn in box.turns])")
    lab.run_all()
    text = lab.page.get_by_placeholder("Your message")
    send = lab.page.get_by_role("button", name="Send", exact=True)
    lab.click(text)
    for count in (1, 2):  # the same words again are a new message
        lab.page.keyboard.type("Count to 3\n\n")
        expect(lab.output(1).get_by_text("1, 2, 3")).to_have_count(count)
        expect(send).to_be_enabled()
    lab.page.keyboard.type(ORDER)
    send.dblclick()
    expect(lab.button("Approve")).to_be_visible()
    expect(text).to_have_value("")
    lab.click(text)
    lab.page.keyboard.type("Typed ahead\n")
    lab.screenshot("box-light")
    lab.save()
    lab.reload()
    lab.click(lab.button("Approve"))
    expect(lab.output(1)).to_contain_text("approved gmail_send")
    expect(send).to_be_enabled()
    expect(text).to_have_value("Typed ahead")
    expect(lab.output(1).locator(".niu-prompt")).to_have_text(["Count to 3", "Count to 3", ORDER])
    lab.run_cell(2)
    expect(lab.output(2)).to_have_text("['completed', 'completed', 'completed']")
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(lab.page.locator("#jupyterlab-splash")).to_have_count(0)
    lab.screenshot("box-dark")
    lab.command("apputils:change-theme", theme="JupyterLab Light")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "true")


def test_a_box_whose_kernel_is_gone_says_so(lab):
    lab.create('%config Niu.language = "es"', BOX)
    lab.run_all()
    lab.click(text := lab.page.get_by_placeholder("Su mensaje"))
    lab.page.keyboard.type(f"{ORDER}\n")
    expect(lab.button("Aprobar")).to_be_visible()
    lab.screenshot("box-spanish")
    lab.click(lab.button("Detener"))
    expect(lab.output(2)).to_contain_text("cancelado")
    gone = lab.page.get_by_text("Esto ya no está activo")
    expect(gone).to_be_hidden()
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(gone).to_be_visible()
    expect(text).to_be_hidden()
    lab.screenshot("box-severed")
