import os

import pytest
from playwright.sync_api import sync_playwright

from tests.support.lab import Lab, launch_chromium, serve_lab


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        if not (chromium := launch_chromium(playwright)):
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("No Chromium. Install it, or run: .venv/bin/playwright install chromium")
        yield chromium
        chromium.close()


@pytest.fixture(scope="package")
def lab_server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with serve_lab(folder) as (api, token):
        yield folder, api, token


@pytest.fixture(scope="package")
def spare_pages():
    return []


@pytest.fixture
def lab(browser, lab_server, spare_pages, request):
    if spare_pages:
        page = spare_pages.pop()
    else:
        page = browser.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
    page.set_viewport_size({"width": 1100, "height": 900})
    lab, failures = Lab(page, *lab_server), request.session.testsfailed
    yield lab
    # A test that failed may have left a menu or a dialog open.
    if "/lab/" in page.url and request.session.testsfailed == failures:
        lab.close_documents()
        spare_pages.append(page)
    else:
        page.close()
    lab.stop_kernels()
