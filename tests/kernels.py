"""A real kernel, driven as a front end would: outputs belong to cells, displays get updated, buttons get clicked."""

import ast
import contextlib
import os
import queue
import signal
import time

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

WIDGET = "application/vnd.jupyter.widget-view+json"
# After this, a wait for one of our threads that would run to its limit hangs. So no test needs a stopwatch to see one.
WAIT_FOR_EVER = """
from tfnbcheck.workers import Job, Worker
Job.wait = lambda self, _, wait=Job.wait: wait(self, 3600)
Worker.join = lambda self, _, join=Worker.join: join(self, 3600)
"""


def _says_idle(message, request):
    return message["parent_header"].get("msg_id") == request and message["content"].get("execution_state") == "idle"


class Cell:
    def __init__(self):
        self.outputs, self.done = [], False

    def stream(self, name):
        return "".join(one["text"] for one in self.outputs if one["type"] == "stream" and one["name"] == name)

    @property
    def stdout(self):
        return self.stream("stdout")

    @property
    def stderr(self):
        return self.stream("stderr")

    @property
    def displays(self):
        return [one["data"] for one in self.outputs if one["type"] == "display_data" and any(one["data"].values())]

    @property
    def shown(self):
        """The text twins of all displays."""
        return "\n".join(data.get("text/plain", "") for data in self.displays)

    @property
    def html(self):
        return "\n".join(data.get("text/html", "") for data in self.displays)

    @property
    def error(self):
        """A magic that is absent or misused is only a line on stderr."""
        errors = [f"{one['ename']}: {one['evalue']}" for one in self.outputs if one["type"] == "error"]
        errors += [line for line in self.stderr.splitlines() if line.startswith("UsageError: ")]
        return next(iter(errors), None)

    @property
    def value(self):
        assert self.error is None, self.error
        return ast.literal_eval(next(o["data"]["text/plain"] for o in self.outputs if o["type"] == "execute_result"))


class Kernel:
    def __init__(self, python, env, cwd, argv=("-m", "ipykernel_launcher")):
        self.manager = KernelManager(connection_file=str(cwd / f"kernel-{time.time_ns()}.json"), ip="127.0.0.1")
        self.manager._kernel_spec = KernelSpec(argv=[str(python), *argv, "-f", "{connection_file}"], language="python")
        self.server_log = cwd / f"server-{time.time_ns()}.log"
        self._log = self.server_log.open("ab")
        self.manager.start_kernel(env=env, cwd=str(cwd), stderr=self._log, stdout=self._log)
        self._connect()

    def _connect(self):
        self.cells, self.widgets, self.comms = {}, {}, []
        self.client = self.manager.client()
        self.client.start_channels()
        self._wait_until_ready()

    def _wait_until_ready(self):
        """jupyter_client's own way ends with 0.2 s of silence, which adds minutes to a run of all the tests."""
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            assert self.manager.is_alive(), f"the kernel died as it started: {self.server_log.read_text()[-2000:]}"
            request = self.client.kernel_info()
            with contextlib.suppress(queue.Empty):  # its outputs are lost until their socket has connected
                while self.client.get_shell_msg(timeout=1)["parent_header"].get("msg_id") != request:
                    pass
                while not _says_idle(self.client.get_iopub_msg(timeout=0.05), request):
                    pass
                return
        raise TimeoutError("the kernel did not start")

    def restart(self, now=False):
        self.client.stop_channels()
        self.manager.restart_kernel(now=now)
        self._connect()

    def close(self):
        self.client.stop_channels()
        if self.manager.is_alive() and os.name != "nt":  # or jupyter_client sleeps for 0.1 s before it looks again
            self.manager.signal_kernel(signal.SIGKILL)
            self.manager.provisioner.process.wait()
        self.manager.shutdown_kernel(now=True)
        self._log.close()

    def send(self, code, cell_id=None, attended=True, metadata=None, **fields):
        content = {"code": code, "silent": False, "allow_stdin": attended, "stop_on_error": False, **fields}
        return self._request("execute_request", content, {"cellId": cell_id} if cell_id else metadata or {})

    def _request(self, kind, content, metadata):
        message = self.client.session.msg(kind, content, metadata=metadata)
        self.client.shell_channel.send(message)
        return self.cells.setdefault(message["header"]["msg_id"], Cell())

    def run(self, code, timeout=240, **options):
        cell = self.send(code, **options)
        self.wait(lambda: cell.done, timeout)
        self.take_reply(cell, timeout)
        return cell

    def take_reply(self, cell, timeout):
        # ipykernel 7 can say idle before it sends the reply, and sleeps through a request that arrives between the two.
        while self.cells.get(self.client.get_shell_msg(timeout=timeout)["parent_header"]["msg_id"]) is not cell:
            pass

    def load(self):
        """Load the extension, and wait for the forecast."""
        cell = self.run("%load_ext tfnbcheck")
        assert cell.error is None, cell.error
        self.wait(lambda: "is looking" not in cell.shown)
        return cell

    def die(self, code):
        """Run a cell that kills the kernel, and start the next one as Jupyter does."""
        self.send(code)
        self.wait(lambda: not self.manager.is_alive(), 240)
        self.restart(now=True)

    def wait(self, condition, timeout=60):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, f"timed out; last cell: {list(self.cells.values())[-1].outputs}"[:3000]
            try:
                self._take(self.client.get_iopub_msg(timeout=0.05))
            except queue.Empty:
                assert self.manager.is_alive() or condition(), f"the kernel died: {self.server_log.read_text()[-2000:]}"

    def idle(self, seconds):
        end = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() > end, seconds + 10)

    def _take(self, message):
        kind, content = message["msg_type"], message["content"]
        cell = self.cells.get(message["parent_header"].get("msg_id")) or Cell()
        if kind in ("stream", "display_data", "execute_result", "error"):
            cell.outputs.append({"type": kind, "at": time.time(), **content})
        elif kind == "update_display_data":
            for output in (output for other in self.cells.values() for output in other.outputs):
                if output.get("transient") == content["transient"]:
                    output.update(data=content["data"], metadata=content["metadata"])
        elif kind == "status":
            cell.done = cell.done or content["execution_state"] == "idle"
        elif kind == "comm_open" and content["target_name"] == "jupyter.widget":
            self.widgets[content["comm_id"]] = content["data"]["state"]
        elif kind == "comm_msg" and content["comm_id"] in self.widgets:
            self.widgets[content["comm_id"]].update(content["data"].get("state", {}))
        elif kind == "comm_close" and content["comm_id"] in self.widgets:
            del self.widgets[content["comm_id"]]
        elif kind.startswith("comm_"):
            self.comms.append({"type": kind, **content})

    def comm(self, comm_id, data):
        cell = self._request("comm_msg", {"comm_id": comm_id, "data": data}, {})
        self.wait(lambda: cell.done, 240)

    def find(self, label):
        """The newest widget with this description."""
        return next((key for key, state in reversed(self.widgets.items()) if state.get("description") == label), None)

    def click(self, label):
        """Once it is in a box: before that no user could click it, and it may have no handler yet."""
        boxes = self.widgets.values()
        self.wait(lambda: any(f"IPY_MODEL_{self.find(label)}" in box.get("children", ()) for box in boxes))
        self.comm(self.find(label), {"method": "custom", "content": {"event": "click"}})

    def set(self, comm_id, **state):
        self.comm(comm_id, {"method": "update", "state": state, "buffer_paths": []})

    @property
    def widget_text(self):
        return "\n".join(state["value"] for state in self.widgets.values() if isinstance(state.get("value"), str))
