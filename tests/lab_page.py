"""The lab extension's side of the talk with a kernel, without a browser."""

import re

PROTOCOL = 2


class Page:
    def __init__(self, kernel, *views):
        """It has a place for these views, and they are on screen."""
        self._kernel, self._views = kernel, list(views)
        kernel.wait(lambda: any(one.get("data", {}).get("tfnbcheck") for one in kernel.comms))
        self._start = len(kernel.comms)
        self.send(has_news=False)

    def send(self, **request):
        data = {"tfnbcheck": PROTOCOL, "has_news": True, "shown": self._views, "watched": self._views, **request}
        client = self._kernel.client
        client.control_channel.send(client.session.msg("tfnbcheck_request", {"data": data}))

    def told(self, subject):
        return [one["data"][subject] for one in self._kernel.comms[self._start :] if subject in one.get("data", ())]

    @property
    def status(self):
        return next(reversed(self.told("status")), None) or {}

    @property
    def parts(self):
        latest = {name: markup for parts in self.told("parts") for name, markup in parts.items()}
        return {name: markup for name, markup in latest.items() if markup is not None}

    @property
    def markup(self):
        return "\n".join(self.parts.values())

    def find(self, label):
        button = re.compile(f"<button[^>]*data-click[^>]*>{label}<")
        return next((name for name, markup in self.parts.items() if button.match(markup)), None)

    def click(self, label):
        self._kernel.wait(lambda: self.find(label))
        self.send(click=self.find(label), label=label)


def held_open(gate, then="pass"):
    """A cell that runs until the test makes this file."""
    return (
        f"import os, time\nprint('held', flush=True)\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.05)\n{then}"
    )
