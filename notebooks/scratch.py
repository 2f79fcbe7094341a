"""For the tour: an environment in a temporary folder, with a kernel of its own. Both may be broken without harm.

It borrows the packages of the environment that runs the tour, so TensorFlow is not downloaded again. What is installed
in it only covers the borrowed copy: pip never removes a package from outside its own environment.
"""

import atexit
import os
import queue
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from IPython import get_ipython
from IPython.display import display
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

# A button in the other kernel's output would act on the tour's kernel.
_WITHOUT_BUTTONS = '<style>.scratch [data-commandlinker-command]{display:none!important}</style><div class="scratch">'


class Scratch:
    """Once it is made, a cell that starts with `%%scratch` runs there, and shows its output here."""

    def __init__(self):
        self._temporary = tempfile.TemporaryDirectory(prefix="tfnbcheck-tour-")
        self.folder = Path(self._temporary.name)
        self.python = str(self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
        venv.create(self.folder, with_pip=True, symlinks=os.name != "nt")
        self._borrow_packages()
        self._displays = set()  # the keys of the running cell's outputs
        self._start_kernel()
        atexit.register(self.remove)
        get_ipython().register_magic_function(lambda _, cell: self.run(cell), "cell", "scratch")

    def _borrow_packages(self):
        own = sysconfig.get_path("purelib", "nt" if os.name == "nt" else "posix_prefix", {"base": str(self.folder)})
        borrowed = [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
        Path(own, "borrowed.pth").write_text("".join(f"import site; site.addsitedir({one!a})\n" for one in borrowed))

    def _start_kernel(self):
        # Without Jupyter's variables, it is not taken for the kernel of this notebook.
        env = {name: value for name, value in os.environ.items() if not name.startswith("JPY_")}
        env["XDG_STATE_HOME"] = str(self.folder / "state")
        self._manager = KernelManager(connection_file=str(self.folder / "kernel.json"), ip="127.0.0.1")
        self._manager._kernel_spec = KernelSpec(
            argv=[self.python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        )
        self._manager.start_kernel(env=env, cwd=str(self.folder), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._connect()

    def _connect(self):
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(120)

    def install(self, requirement):
        command = [self.python, "-m", "pip", "install", "--no-deps", "--disable-pip-version-check", requirement]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise OSError(f"pip could not install {requirement}. This step needs the network.\n{done.stderr}")
        print(f"Installed {requirement} in the scratch environment.")

    def restart(self):
        self._client.stop_channels()
        self._manager.restart_kernel(now=not self._manager.is_alive())
        self._connect()
        print("The scratch kernel has restarted.")

    def remove(self):
        atexit.unregister(self.remove)
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)
        self._temporary.cleanup()

    def run(self, code):
        # As in a batch run, tfnbcheck then draws no widgets, and finishes its cards before the cell ends.
        request = self._client.execute(code, allow_stdin=False, stop_on_error=False)
        self._displays = set()
        while self._manager.is_alive():
            try:
                if self._take_message(request):
                    self._client.get_shell_msg(timeout=60)
                    return
            except KeyboardInterrupt:
                self._manager.interrupt_kernel()
                raise
        print("The scratch kernel has died.")
        self.restart()

    def _take_message(self, request):
        """Shows the next output, if there is one. True once the cell has ended."""
        try:
            message = self._client.get_iopub_msg(timeout=0.2)
        except queue.Empty:
            return False
        kind, content = message["msg_type"], message["content"]
        if kind == "stream":
            print(content["text"], end="", file=getattr(sys, content["name"]))
        elif kind == "error":
            print(f"\x1b[31m{content['ename']}\x1b[0m: {content['evalue']}")
        elif kind in ("display_data", "update_display_data", "execute_result"):
            self._show(content["data"], content.get("transient", {}).get("display_id"), kind == "update_display_data")
        return content.get("execution_state") == "idle" and message["parent_header"].get("msg_id") == request

    def _show(self, data, key, is_update):
        if is_update and key not in self._displays:
            return  # a repair takes the fault's card away, and the reader may not have seen it yet
        self._displays.add(key)
        if "text/html" in data:
            data = {**data, "text/html": f"{_WITHOUT_BUTTONS}{data['text/html']}</div>"}
        display(data, raw=True, display_id=key, update=is_update)
