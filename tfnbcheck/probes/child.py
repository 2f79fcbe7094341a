"""Runs in a process of its own, where a sick driver or a bad library can hang or crash at no cost to the user.

Run by path, so it imports nothing of the package. It prints a line of JSON after each step, which shows how far it got.
This is the one door to NVML.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def say(**step: object) -> None:
    if sys.platform != "win32":
        signal.alarm(60)  # if the next step hangs and the kernel has gone, nobody else would end this process
    print("\n" + json.dumps(step), flush=True)


def load(path: str) -> ctypes.CDLL | None:
    say(loading=path)
    try:
        library = ctypes.CDLL(path, winmode=8)  # on Windows, seek its dependencies on PATH, as TensorFlow does
    except OSError as error:
        say(path=path, error=str(error))
        return None
    version = []
    if "cudnn" in os.path.basename(path) and hasattr(library, "cudnnGetProperty"):
        for part in range(3):
            value = ctypes.c_int()
            library.cudnnGetProperty(part, ctypes.byref(value))
            version.append(str(value.value))
    say(path=path, error="", version=".".join(version))
    return library


def number(function: Callable[..., int], *arguments: int) -> int:
    value = ctypes.c_int()
    function(ctypes.byref(value), *arguments)
    return value.value


def try_cuda(cuda: ctypes.CDLL) -> None:
    status = cuda.cuInit(0)
    visible = []
    for index in range(0 if status else number(cuda.cuDeviceGetCount)):
        device, name = number(cuda.cuDeviceGet, index), ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), device)
        capability = [number(cuda.cuDeviceGetAttribute, attribute, device) for attribute in (75, 76)]
        visible.append({"index": index, "name": name.value.decode(errors="replace"), "capability": capability})
    version = number(cuda.cuDriverGetVersion) if hasattr(cuda, "cuDriverGetVersion") else 0
    say(init=status, cuda=version, visible=visible)


def try_nvml(library: ctypes.CDLL, interval: float | None) -> None:
    try:
        import pynvml
    except ImportError:  # that costs the figures, and is no fault of the driver
        say(nvml=library.nvmlInit_v2())
        return
    pynvml.nvmlLib = library  # or it would look for a copy of its own

    def ask(name: str, *arguments: object) -> Any:
        """A figure that the card, the driver or these bindings cannot give costs only that figure."""
        try:
            value = getattr(pynvml, f"nvml{name}")(*arguments)
        except (pynvml.NVMLError, AttributeError, UnicodeError):
            return None
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def describe(index: int) -> dict[str, Any]:
        device = ask("DeviceGetHandleByIndex", index)
        if device is None:
            return {"index": index}
        memory = ask("DeviceGetMemoryInfo", device)
        power, limit = (ask(name, device) for name in ("DeviceGetPowerUsage", "DeviceGetEnforcedPowerLimit"))
        kinds = ("DeviceGetGraphicsRunningProcesses", "DeviceGetComputeRunningProcesses")
        return {
            "index": index,
            "name": ask("DeviceGetName", device) or "NVIDIA GPU",
            "capability": ask("DeviceGetCudaComputeCapability", device),
            "memory_total": getattr(memory, "total", None),
            "memory_used": getattr(memory, "used", None),
            "load": getattr(ask("DeviceGetUtilizationRates", device), "gpu", None),
            "temperature": ask("DeviceGetTemperature", device, 0),
            "power": None if power is None else power / 1000,
            "power_limit": None if limit is None else limit / 1000,
            "holders": {one.pid: one.usedGpuMemory for kind in kinds for one in ask(kind, device) or ()},
        }

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        say(nvml=error.value)
        return
    while True:  # a reader that has gone away ends this with a broken pipe
        gpus = [describe(index) for index in range(ask("DeviceGetCount") or 0)]
        say(nvml=0, driver=ask("SystemGetDriverVersion") or "", gpus=gpus)
        if interval is None:
            return
        time.sleep(interval)


def main(request: dict[str, Any]) -> None:
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(0x8003)  # no dialog about a bad DLL or a crash
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.path += request["path"]
    for path in request.get("load", ()):
        load(path)
    if request.get("nvml") and (nvml := load(request["nvml"])):
        try_nvml(nvml, request.get("interval"))
    if request.get("cuda") and (cuda := load(request["cuda"])):
        try_cuda(cuda)
    say(done=True)
    os._exit(0)  # the libraries' exit handlers are slow, and can hang


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
