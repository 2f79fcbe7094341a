"""JupyterLab and Notebook 7 on loopback, in a real Chromium. The server has the extension's committed build."""

import json
import os
import secrets
import subprocess
import sys
import time

import nbformat
from environments import ROOT, clean_env, need
from playwright.sync_api import expect, sync_playwright

PATIENCE = 120_000  # milliseconds; importing TensorFlow on a busy machine takes a good part of it
expect.set_options(timeout=PATIENCE)


class Jupyter:
    """With Jupyter's default settings, but for those that would ask the internet."""

    def __init__(self, home, base_url="/"):
        self.home, self.root, self._token = home, home / "notebooks", secrets.token_hex(16)
        chromium = need("chromium", "chromium-browser", "google-chrome")
        for folder in ("notebooks", "data/labextensions", "config/labconfig"):
            (home / folder).mkdir(parents=True)
        (home / "data/labextensions/tfnbcheck").symlink_to(ROOT / "labextension" / "prebuilt")
        folders = {f"JUPYTER_{name}_DIR": home / name.lower() for name in ("DATA", "CONFIG", "RUNTIME")}
        options = {
            "ServerApp.ip": "127.0.0.1",
            "ServerApp.port": 0,
            "ServerApp.base_url": base_url,
            "ServerApp.root_dir": self.root,
            "ServerApp.allow_root": True,
            "LabApp.open_browser": False,
            "LabApp.expose_app_in_browser": True,
            "JupyterNotebookApp.expose_app_in_browser": True,
            # These three would ask the internet.
            "LabApp.news_url": None,
            "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
            "LabApp.extension_manager": "readonly",
        }
        self.configure("@jupyterlab/apputils-extension:notification", fetchNews="false")
        self.configure("@jupyterlab/apputils-extension:themes", **{"adaptive-theme": True})
        with (home / "server.log").open("wb") as log:
            self._server = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *(f"--{name}={value}" for name, value in options.items())],
                env=clean_env(home, JUPYTER_TOKEN=self._token, JUPYTER_PREFER_ENV_PATH=0, **folders),
                stdout=log,
                stderr=log,
            )
        self._playwright = sync_playwright().start()
        self._browser = self._playwright.chromium.launch(executable_path=chromium)
        self.url = until(self._address)

    def _address(self):
        assert self._server.poll() is None, (self.home / "server.log").read_text()
        files = list(self.home.glob("runtime/jpserver-*.json"))
        return files and (text := files[0].read_text()).endswith("}") and json.loads(text)["url"]

    def configure(self, plugin, **settings):
        path = self.home / "config/lab/user-settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))

    def open(self, cells, python, env, name="work", extension=True, app="lab", theme="light", spec=(), **view):
        """A new notebook whose kernel has these variables, in a new browser profile that is granted nothing."""
        key = secrets.token_hex(4)
        spec = {"display_name": "Python 3", "language": "python", **dict(spec)}
        argv = [str(python), *spec.pop("arguments", ["-m", "ipykernel_launcher"]), "-f", "{connection_file}"]
        own = {name: value for name, value in env.items() if name == "PATH" or os.environ.get(name) != value}
        (self.home / "data/kernels" / key).mkdir(parents=True)
        (self.home / "data/kernels" / key / "kernel.json").write_text(json.dumps({**spec, "argv": argv, "env": own}))
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in cells])
        notebook.metadata.kernelspec = {**spec, "name": key}
        (self.root / key).mkdir()
        nbformat.write(notebook, self.root / key / f"{name}.ipynb")
        config = {"disabledExtensions": {"tfnbcheck": not extension}}
        (self.home / "config/labconfig/page_config.json").write_text(json.dumps(config))
        view = {"viewport": {"width": 1200, "height": 1000}, "color_scheme": theme, **view}
        place = f"lab/workspaces/{key}/tree" if app == "lab" else "notebooks"
        address = f"{self.url}{place}/{key}/{name}.ipynb?token={self._token}"
        return Notebook(self._browser.new_context(**view).new_page(), address, self.root / key / f"{name}.ipynb")

    def close(self):
        self._browser.close()
        self._playwright.stop()
        self._server.terminate()
        self._server.wait(60)


class Notebook:
    def __init__(self, page, address, path):
        self.page, self.path = page, path
        self.errors, self.requests, self.sent = [], [], []
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: self.errors.append(f"{error}\n{error.stack}"))
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("websocket", lambda socket: socket.on("framesent", lambda frame: self.sent.append(str(frame))))
        self.status, self.side = page.locator(".tfnb-status"), page.locator("#tfnbcheck-side")
        page.goto(address)
        self.wait_for_kernel()

    def _session(self, script):
        return f"window.jupyterapp?.shell.currentWidget?.sessionContext{script}"

    def wait_for_kernel(self):
        self.page.wait_for_function(self._session("?.session?.kernel?.status === 'idle'"))
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def command(self, name):
        self.page.evaluate("name => jupyterapp.commands.execute(name).then(() => null)", name)

    def cell(self, index):
        return self.page.locator(f'.jp-Notebook .jp-Cell[data-windowed-list-index="{index}"] .jp-OutputArea')

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def run(self, index, wait=True):
        """Run a cell, and give its outputs."""
        self.page.evaluate(f"jupyterapp.shell.currentWidget.content.activeCellIndex = {index}")
        self.page.evaluate(f"async () => {{ {'await' * wait} jupyterapp.commands.execute('notebook:run-cell') }}")
        return self.cell(index)

    def reload(self, busy=False):
        """A busy kernel tells a new page nothing of its state."""
        self.command("docmanager:save")
        self.page.reload()
        if busy:
            self.page.wait_for_function(self._session("?.session?.kernel?.connectionStatus === 'connected'"))
            expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        else:
            self.wait_for_kernel()

    def second_tab(self):
        """The same notebook and kernel, in another tab of this browser. It is for Notebook 7, which has no workspaces."""
        self.command("docmanager:save")
        return Notebook(self.page.context.new_page(), self.page.url, self.path)

    def paste(self):
        """What Ctrl+V gives, which needs no permission."""
        self.page.evaluate(
            "document.body.appendChild(Object.assign(document.createElement('textarea'), {id: 'paste'}))"
        )
        box = self.page.locator("#paste")
        box.press("Control+V")
        return box.evaluate("box => (box.remove(), box.value)")

    def reopen(self):
        """Close the notebook's tab and open it again. Its kernel lives on."""
        self.command("docmanager:save")
        self.page.evaluate(
            """async () => {
                const notebook = jupyterapp.shell.currentWidget, path = notebook.context.path;
                notebook.dispose();
                await jupyterapp.commands.execute('application:toggle-right-area');
                await jupyterapp.commands.execute('docmanager:open', {path});
            }"""
        )
        self.wait_for_kernel()

    def open_with_no_kernel(self):
        """Save it, shut it down, and use the file browser's "Open With > Notebook (no kernel)"."""
        self.command("docmanager:save")
        self.page.evaluate(
            """async () => {
                const notebook = jupyterapp.shell.currentWidget, path = notebook.context.path;
                await notebook.sessionContext.shutdown();
                notebook.dispose();
                await jupyterapp.commands.execute('docmanager:open', {path, kernelPreference: {shouldStart: false}});
            }"""
        )

    def kernel_state(self):
        """As the server has it, which shuts down idle kernels if it is set up to."""
        return self.page.evaluate(
            f"""async () => {{
                const id = {self._session(".session.kernel.id")}, {{baseUrl}} = jupyterapp.serviceManager.serverSettings;
                return (await (await fetch(`${{baseUrl}}api/kernels/${{id}}`)).json()).execution_state;
            }}"""
        )

    def restart(self):
        self.page.evaluate(self._session(".restartKernel()"))
        self.wait_for_kernel()

    def close(self):
        self.page.evaluate(self._session(".shutdown()"))
        self.page.context.close()


def until(condition, timeout=PATIENCE / 1000):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result
