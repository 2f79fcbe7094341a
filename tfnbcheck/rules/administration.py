"""Steps that need an administrator. None is ever run, and each can be pasted as it stands.

A reboot never shares a block with another command, since it would also run after that one had failed.
"""

from __future__ import annotations

from ..model.facts import Facts
from ..model.fixes import Fix
from . import distributions
from .wording import env, sentences

_TOOLKIT = "https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/sample-workload.html"
_NEEDS_TOOLKIT = f"The host needs the driver and the NVIDIA Container Toolkit: {_TOOLKIT}"
_CONTAINER_STEPS = {
    "docker": f"Add `--gpus all` to `docker run`. {_NEEDS_TOOLKIT}",
    "podman": f"Add `--device nvidia.com/gpu=all` to `podman run`. {_NEEDS_TOOLKIT}",
    "apptainer": "Add `--nv` after `apptainer run`, `exec` or `shell`; Singularity has the same option. The host needs "
    "the driver: https://apptainer.org/docs/user/main/gpu.html",
    "kubernetes": "Add `nvidia.com/gpu: 1` to the container's `resources.limits`, or choose a server with a GPU in "
    "your hub. The host needs the driver and NVIDIA's device plugin: "
    "https://kubernetes.io/docs/tasks/manage-gpus/scheduling-gpus/",
}
_STOPS_WSL = "The second command stops every program in WSL, so save your work first."
_STOPS_ALL = "A reboot stops every program on the machine, including those of other people."


def _an_administrator(facts: Facts) -> str:
    return "On the host, an administrator" if facts.system.container else "An administrator"


def without_root(first: str = "") -> Fix:
    """`first` is what may get the GPU all the same."""
    steps = sentences(
        first,
        "Send the output of `%tfcheck report` to your administrator. Until the GPU works, you can use the CPU: "
        f"restart the kernel, with {env('CUDA_VISIBLE_DEVICES', '-1')} set before the first import.",
    )
    return Fix("without-root", "Without administrator rights", steps=steps)


def give_container_the_gpu(facts: Facts) -> Fix:
    steps = _CONTAINER_STEPS[facts.system.container or "docker"]
    return Fix("give-container-the-gpu", "Start the container with the GPU", steps=steps)


def _windows_driver(facts: Facts, verb: str) -> Fix:
    if facts.system.wsl:
        steps = (
            f"{verb} the driver in Windows, from https://www.nvidia.com/drivers and never inside WSL. Then run these "
            f"commands in PowerShell, and open WSL again. {_STOPS_WSL}"
        )
        commands = ("wsl --update", "wsl --shutdown")
        return Fix("get-driver", f"{verb} the NVIDIA driver in Windows", steps=steps, commands=commands)
    steps = "Download the driver from https://www.nvidia.com/drivers and install it. Then restart Windows."
    return Fix("get-driver", f"{verb} the NVIDIA driver", steps=steps)


def is_windows_driver(facts: Facts) -> bool:
    return facts.system.wsl or facts.system.os == "windows"


def install_driver(facts: Facts) -> Fix:
    if is_windows_driver(facts):
        return _windows_driver(facts, "Install")
    if facts.system.container:
        return give_container_the_gpu(facts)
    if facts.driver.module_version or facts.driver.version:
        return replace_driver(facts, "Reinstall")
    advice = distributions.first_install(facts)
    steps = sentences(
        "This needs an administrator.",
        distributions.what_the_card_needs(facts),
        advice.steps,
        "Then reboot, and check that `nvidia-smi` works.",
        distributions.where_to_read(facts),
    )
    return Fix("get-driver", "Install the NVIDIA driver", steps=steps, commands=advice.commands)


def replace_driver(facts: Facts, verb: str) -> Fix:
    """There is no command: a distribution's package on top of a driver from NVIDIA's installer breaks both."""
    if is_windows_driver(facts):
        return _windows_driver(facts, verb)
    if facts.system.container:  # the image's distribution says nothing of the host's
        where = f"NVIDIA's instructions are at {distributions.NVIDIA_GUIDE}"
    else:
        where = distributions.where_to_read(facts)
    steps = sentences(
        f"{_an_administrator(facts)} must do this, with the same method that installed the current driver, and then "
        "reboot.",
        distributions.what_the_card_needs(facts),
        where,
    )
    return Fix("get-driver", f"{verb} the NVIDIA driver", steps=steps)


def load_module(facts: Facts) -> Fix:
    steps = sentences(
        f'{_an_administrator(facts)} must run the command below. If it says "Key was rejected", Secure Boot does not '
        "accept the module.",
        'If it says "not found", the driver must be installed again for this version of Linux.',
        "" if facts.system.container else distributions.where_to_read(facts),
    )
    return Fix("load-module", "Load the driver's kernel module", steps=steps, commands=("sudo modprobe nvidia",))


def reboot() -> Fix:
    steps = (
        "The driver was upgraded while the old one was running, so an administrator must reboot the machine. "
        f"{_STOPS_ALL}"
    )
    return Fix("reboot", "Reboot", steps=steps, commands=("sudo reboot",))


def reload_uvm(facts: Facts) -> Fix:
    """Unlike `rmmod`, `modprobe -r` succeeds if the module is not loaded. Both refuse while it is in use."""
    steps = (
        f"Close every program that uses the GPU, including this one. {_an_administrator(facts)} must then run the "
        "command below. If it fails, the machine needs a reboot."
    )
    commands = ("sudo modprobe -r nvidia_uvm && sudo modprobe nvidia_uvm",)
    return Fix("reload-uvm", "Reload nvidia_uvm", steps=steps, commands=commands)


def start_fabric_manager(facts: Facts) -> Fix:
    steps = (
        f"A machine with NVSwitch needs this service, in the same version as the driver. {_an_administrator(facts)} "
        "must run the command below. If the service is not installed, see "
        "https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/"
    )
    commands = ("sudo systemctl start nvidia-fabricmanager",)
    return Fix("start-fabric-manager", "Start Fabric Manager", steps=steps, commands=commands)


def keep_driver_awake(facts: Facts) -> Fix:
    steps = (
        f"If the driver is only slow, persistence mode makes it answer sooner. {_an_administrator(facts)} must run "
        "the command below. It lasts until the next reboot. To make it permanent, see "
        "https://docs.nvidia.com/deploy/driver-persistence/"
    )
    return Fix("persistence-mode", "Keep the driver ready", steps=steps, commands=("sudo nvidia-smi -pm 1",))


def allow_computing(facts: Facts) -> Fix:
    """There is no command: the mode is somebody's choice, and a container numbers the cards in its own way."""
    steps = f"{_an_administrator(facts)} can change the card's compute mode, with `nvidia-smi --compute-mode`."
    return Fix("allow-computing", "Ask for computing to be allowed on the card", steps=steps)


def make_mig_instance(facts: Facts) -> Fix:
    steps = (
        f"{_an_administrator(facts)} must create an instance, or turn MIG off. A reboot removes the instance again. "
        "The steps are at https://docs.nvidia.com/datacenter/tesla/mig-user-guide/getting-started-with-mig.html"
    )
    return Fix("make-mig-instance", "Create a MIG instance", steps=steps)
