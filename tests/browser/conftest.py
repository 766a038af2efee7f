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


@pytest.fixture
def lab(browser, lab_server):
    page = browser.new_page(viewport={"width": 1100, "height": 900})
    page.on("dialog", lambda dialog: dialog.accept())
    lab = Lab(page, *lab_server)
    yield lab
    page.close()
    lab.stop_kernels()
