"""Real JupyterLab, and the other front ends, in real Chromium."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import nbformat
from playwright.sync_api import expect

from tests.support.waiting import TIMEOUT, until

_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_IN_LAB = "/lab/workspaces/{0.stem}/tree/{0.name}"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]

expect.set_options(timeout=TIMEOUT * 1000)


def launch_chromium(playwright):
    """The system's Chromium, or else Playwright's. None if there is neither."""
    names = ("chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path)
    path = next(filter(None, map(shutil.which, names)), None)
    return path and playwright.chromium.launch(executable_path=path, args=_QUIET)


def click(target):
    """With the mouse, at the middle of the target, on whatever lies on top there."""
    expect(target).to_be_enabled()
    target.scroll_into_view_if_needed()
    target.hover(force=True)
    target.page.mouse.down()
    target.page.mouse.up()


def screenshot(page, name):
    if folder := os.environ.get("NIU_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), animations="disabled")


def notebook_of(*cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in cells])
    notebook.metadata.kernelspec = KERNEL
    return notebook


@contextmanager
def running(command, folder, env):
    with (folder / ".log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", *command],
            cwd=folder,
            env=os.environ | env,
            stdout=log,
            stderr=log,
        )
    try:
        yield
    finally:
        process.terminate()
        try:
            process.wait(TIMEOUT)
        except subprocess.TimeoutExpired:  # how a server itself ends is not under test
            process.kill()


def free_port():
    """Servers that start side by side would otherwise all choose their usual one."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def serve_voila(folder, *options):
    """Gives the address under which it renders the folder's notebooks."""
    command = ["voila", "--no-browser", "--Voila.ip=127.0.0.1", f"--port={free_port()}", *options]
    with running(command, folder, {}):
        said = until(lambda: re.search(r"http://\S+:\d+", (folder / ".log").read_text()), 90)
        yield f"{said[0]}/voila/render"


@contextmanager
def serve_lab(folder):
    """The same server has Notebook 7 and nbclassic."""
    for name, settings in _SETTINGS.items():
        file = folder / ".settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    token, runtime = secrets.token_hex(16), folder / ".runtime"
    env = {"JUPYTERLAB_SETTINGS_DIR": str(folder / ".settings"), "JUPYTER_TOKEN": token}
    env |= {"JUPYTER_RUNTIME_DIR": str(runtime), "JUPYTERLAB_WORKSPACES_DIR": str(runtime)}
    command = [
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={free_port()}",
    ]
    command += ["--LabApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly"]
    command += ["--JupyterNotebookApp.expose_app_in_browser=True"]
    with running(command, folder, env):
        about = until(
            lambda: [t for f in runtime.glob("jpserver-*.json") if (t := f.read_text())], 90
        )
        address = f"http://127.0.0.1:{json.loads(about[0])['port']}"
        headers = {"Authorization": f"token {token}"}
        with httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=60) as api:
            yield api, token


class Lab:
    def __init__(self, page, folder, api, token):
        self.page, self._folder, self._api, self._token = page, folder, api, token
        self.path = None

    def create(self, *cells):
        self.open(notebook_of("%load_ext niu_jupyter", *cells))

    def visit(self, notebook, place):
        """Stores the notebook, and goes to the place in the server that is given for its name."""
        self._store(notebook)
        self.page.goto(f"{self._api.base_url}{place.format(self.path)}?token={self._token}")

    def open(self, notebook):
        """Loading JupyterLab costs more than most tests do, so a page that has it is used again."""
        notebook = nbformat.read(notebook, 4) if isinstance(notebook, Path) else notebook
        if "/lab/" in self.page.url:
            self.close_documents()
            self._store(notebook)
            self.command("docmanager:open", path=self.path.name)
        else:
            self.visit(notebook, _IN_LAB)
        self.wait_until_ready()
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def wait_until_ready(self):
        self.page.wait_for_function(
            """name => { const session = window.jupyterapp?.shell.currentWidget?.sessionContext;
              return session?.path == name && session.kernelDisplayStatus == 'idle' }""",
            arg=self.path.name,
        )

    def close_documents(self):
        self.page.evaluate(
            """[...window.jupyterapp?.shell.widgets?.('main') ?? []]
              .filter(each => each.context).forEach(each => each.dispose())"""
        )

    def _store(self, notebook):
        notebook.metadata.kernelspec = KERNEL
        self.path = self._folder / f"notebook-{secrets.token_hex(3)}.ipynb"
        nbformat.write(notebook, self.path)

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
        click(target)

    def reload(self):
        # Into the notebook's own workspace, or the page would bring back an earlier test's too.
        self.page.evaluate("at => history.replaceState({}, '', at)", _IN_LAB.format(self.path))
        self.page.reload()
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
            "?.connectionStatus == 'connected'"
        )

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.path, 4)

    def screenshot(self, name):
        screenshot(self.page, name)

    def screenshot_in_both_themes(self, name):
        if os.environ.get("NIU_TEST_SCREENSHOTS"):
            for theme in ("Dark", "Light"):
                self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
                expect(self.page.locator(f"[data-jp-theme-name$={theme}]")).to_be_attached()
                expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
                self.screenshot(f"{name}-{theme.lower()}")

    def stop_kernels(self):
        for session in self._api.get("/api/sessions").json():
            self._api.delete(f"/api/sessions/{session['id']}")
