from playwright.sync_api import expect

from tests.browser.test_forms import retype


def cut_buttons(lab):
    return lab.page.locator(".niu-live button").evaluate_all(
        "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.innerText)"
    )


def test_a_form_is_corrected_and_a_mail_approved_in_spanish(lab):
    lab.create(
        "%config Niu.language = 'es'",
        "%%niuchat\nRefund order 8840.",
        "%%niuchat\nWhere is order 8842? Tell the customer.",
    )
    lab.run_all()
    retype(lab, "Amount", "1.200")
    lab.click(lab.button("Enviar"))
    expect(lab.output(2)).to_contain_text("El campo «Reason» es obligatorio.")
    expect(lab.output(2)).to_contain_text("no admite separador de miles, y «1.200»")
    lab.screenshot("spanish-form")
    assert cut_buttons(lab) == []
    retype(lab, "Amount", "25,50")
    retype(lab, "Reason", "Llegó dañado")
    lab.click(lab.button("Enviar"))
    expect(lab.output(2).locator(".niu-record")).to_contain_text("Se respondió a la pregunta")
    expect(lab.output(2).locator(".niu-answer")).to_contain_text("25.5")
    expect(lab.output(3)).to_contain_text("¿Ejecutar esta herramienta?")
    lab.button("Aprobar").scroll_into_view_if_needed()
    lab.screenshot("spanish-approval")
    assert cut_buttons(lab) == []
    lab.click(lab.button("Aprobar"))
    expect(lab.output(3).locator(".niu-decided")).to_contain_text("se aprobó gmail_send")
