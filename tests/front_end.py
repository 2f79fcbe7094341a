"""What a person at a notebook does and sees: Run All, every display that was ever on screen, and the verdict."""

import json
import re
import uuid

REPORT = "import json, tfnbcheck\njson.dumps(tfnbcheck.check().to_dict())"
NO_CORE = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
_GATE = """
import os, time
print("waiting", flush=True)
while not os.path.exists({path!r}):
    time.sleep(0.002)
"""


def run_all(kernel, codes, timeout=90):
    """Queue the cells, then wait for the last of them.

    ipykernel 7 can sleep through a request that arrives just as a cell ends, so a cell ahead of them waits until all
    have been sent.
    """
    opened = kernel.server_log.with_name(f"gate-{uuid.uuid4().hex}")
    gate = kernel.send(_GATE.format(path=str(opened)))
    cells = [kernel.send(code) for code in codes]
    kernel.wait(lambda: gate.stdout, timeout)
    opened.touch()
    for code, cell in zip(codes, cells):
        try:
            kernel.wait(lambda cell=cell: cell.done, timeout)
        except AssertionError as error:
            raise AssertionError(f"this cell did not end: {code}") from error
    while kernel.cells.get(kernel.client.get_shell_msg(timeout=timeout)["parent_header"]["msg_id"]) is not cells[-1]:
        pass
    return cells


def record_displays(kernel):
    """A list that gets the text of each display and of each update to one, until the kernel is restarted."""
    texts = []
    receive = kernel.client.get_iopub_msg

    def receive_and_record(**options):
        message = receive(**options)
        if message["msg_type"] in ("display_data", "update_display_data"):
            texts.append(message["content"]["data"].get("text/plain", ""))
        return message

    kernel.client.get_iopub_msg = receive_and_record
    return texts


def settle(kernel):
    """Run a clean cell that ends only when all has been shown, as an unattended cell does."""
    kernel.run("pass", attended=False)


def on_screen(kernel):
    return "\n".join(cell.shown for cell in kernel.cells.values())


def all_stderr(kernel):
    return "".join(cell.stderr for cell in kernel.cells.values())


def alarms(text):
    """The lines that are marked red or amber."""
    return [line for line in text.splitlines() if "✖" in line or "▲" in line]


def red_cards(cell):
    """The cause of each."""
    return re.findall(r"(?m)^✖ .*\[([\w-]+)\]$", cell.shown)


def check(kernel):
    """`tfnbcheck.check()` as a dictionary. It takes a cell, which ends cleanly."""
    return json.loads(kernel.run(REPORT).value)


def problems(report):
    return [finding["id"] for finding in report["findings"] if finding["severity"] in ("broken", "degraded")]


def remember_the_fix(kernel):
    """Leaves a new kernel, in which nothing has run."""
    cell = kernel.run("%load_ext tfnbcheck\n%tfcheck fix --remember")
    assert "Remembered" in cell.shown, cell.outputs
    kernel.restart()
