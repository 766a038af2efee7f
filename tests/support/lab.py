"""Real JupyterLab in real Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import nbformat
from playwright.sync_api import expect

from .waiting import TIMEOUT, until

_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
_QUIET = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]

expect.set_options(timeout=TIMEOUT * 1000)


def launch_chromium(playwright):
    """The system's Chromium, or else Playwright's. None if there is neither."""
    names = ("chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path)
    path = next(filter(None, map(shutil.which, names)), None)
    return path and playwright.chromium.launch(executable_path=path, args=_QUIET)


@contextmanager
def serve_lab(folder):
    for name, settings in _SETTINGS.items():
        file = folder / ".settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    token, runtime = secrets.token_hex(16), folder / ".runtime"
    env = {"JUPYTERLAB_SETTINGS_DIR": str(folder / ".settings"), "JUPYTER_TOKEN": token}
    env |= {"JUPYTER_RUNTIME_DIR": str(runtime), "JUPYTERLAB_WORKSPACES_DIR": str(runtime)}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--LabApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly"]
    with (folder / ".log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | env, stdout=log, stderr=log
        )
    try:
        about = until(
            lambda: [t for f in runtime.glob("jpserver-*.json") if (t := f.read_text())], 90
        )
        address = f"http://127.0.0.1:{json.loads(about[0])['port']}"
        headers = {"Authorization": f"token {token}"}
        with httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=60) as api:
            yield api, token
    finally:
        process.terminate()
        try:
            process.wait(TIMEOUT)
        except subprocess.TimeoutExpired:  # how JupyterLab itself ends is not under test
            process.kill()


class Lab:
    def __init__(self, page, folder, api, token):
        self.page, self._folder, self._api, self._token = page, folder, api, token
        self.path = None

    def create(self, *cells):
        sources = ["%load_ext niu_jupyter", *cells]
        self.open(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources]))

    def open(self, notebook):
        notebook = nbformat.read(notebook, 4) if isinstance(notebook, Path) else notebook
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        self.path = self._folder / f"notebook-{secrets.token_hex(3)}.ipynb"
        nbformat.write(notebook, self.path)
        place = f"/lab/workspaces/{self.path.stem}/tree/{self.path.name}?token={self._token}"
        self.page.goto(str(self._api.base_url) + place)
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def command(self, name, **arguments):
        self.page.evaluate("([n, a]) => void jupyterapp.commands.execute(n, a)", [name, arguments])

    def run_all(self):
        self.page.get_by_role("menuitem", name="Run", exact=True).click()
        self.page.locator(".lm-Menu [data-command='runmenu:run-all']").click()

    def run_cell(self, index):
        self.page.locator(".jp-Notebook .jp-CodeCell .cm-content").nth(index).click()
        self.page.keyboard.press("Control+Enter")

    def output(self, index):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index).locator(".jp-OutputArea")

    def button(self, name):
        return self.page.locator(".niu-live").get_by_role("button", name=name, exact=True)

    def click(self, target):
        """With the mouse, at the middle of the target, on whatever lies on top there."""
        expect(target).to_be_enabled()
        target.scroll_into_view_if_needed()
        target.hover(force=True)
        self.page.mouse.down()
        self.page.mouse.up()

    def reload(self):
        self.page.reload()
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
            "?.connectionStatus == 'connected'"
        )

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.path, 4)

    def screenshot(self, name):
        if folder := os.environ.get("NIU_TEST_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{name}.png"), animations="disabled")

    def stop_kernels(self):
        for session in self._api.get("/api/sessions").json():
            self._api.delete(f"/api/sessions/{session['id']}")
