"""Next steps for the driver, the card, and a build that cannot use it."""

from __future__ import annotations

from dataclasses import replace

from ...frameworks.names import PYTORCH, TENSORFLOW
from ...model.facts import Facts
from ...model.machine import Driver, Gpu
from .. import administration as admin
from ..base import Evidence, NextStep
from ..releases import (
    BLACKWELL,
    FIRST_CARD_OF_NEW_CUDNN,
    FIRST_DRIVER,
    FIRST_FOR_BLACKWELL,
    LAST_ON_WINDOWS_GPUS,
    NEW_CUDNN,
    OLD_CARDS_CUDNN,
)
from ..stack import choose, known_cards
from ..wording import PYTORCH_BUILDS, dotted, env, pip, sentences
from .tailoring import as_step, cuda_major, is_jax, is_windows, subject, with_cuda

WINDOWS = (
    'Use TensorFlow in WSL2. Run `wsl --install` in PowerShell, and then `pip install "tensorflow[and-cuda]"` in '
    "WSL's terminal. WSL uses the Windows driver, so do not install another. To use the GPU without WSL2, you need "
    f"Python 3.10, `tensorflow=={LAST_ON_WINDOWS_GPUS.version}`, CUDA 11.2 and cuDNN 8.1."
)
_ON_THE_CPU = "On a machine with no NVIDIA card, this is normal."


def missing(seen: Evidence) -> NextStep:
    machine = seen.machine
    if seen.says(r"\(34\)|stub") and not is_windows(machine):
        detail = (
            "The `libcuda` that was loaded is the CUDA toolkit's stub: an empty library that is only for building "
            "programs. So no GPU is used."
        )
        steps = (
            "Remove the `stubs` folder from `LD_LIBRARY_PATH`, so that the driver's own library is loaded. If you use "
            "a container, also start it with the GPU (`--gpus all` in Docker)."
        )
        return NextStep(steps, "The toolkit's stub was loaded in place of the NVIDIA driver", detail)
    file = {"windows": "`nvcuda.dll`", "unknown": "the driver's library"}.get(machine.system.os, "`libcuda.so.1`")
    detail = f"{subject(machine)} could not load {file} or reach the driver, so it runs on the CPU. {_ON_THE_CPU}"
    if machine.system.wsl:
        step = as_step(admin.install_driver(machine), detail=detail)
        return step._replace(steps=f"{step.steps} If the error remains, add `/usr/lib/wsl/lib` to `LD_LIBRARY_PATH`.")
    if is_windows(machine):
        return as_step(admin.install_driver(machine), detail=detail)
    steps = (
        "Run `nvidia-smi` where the program runs. If it fails, install the NVIDIA driver and reboot. In a container, "
        "start it with the GPU instead (`--gpus all` in Docker, `--nv` in Apptainer). On a cluster, ask for a GPU for "
        "the job. In Colab or Kaggle, choose a GPU runtime."
    )
    return NextStep(steps, detail=detail)


def no_device(seen: Evidence) -> NextStep | None:
    if not admin.is_windows_driver(seen.machine):
        return None
    return NextStep(
        "Check that `nvidia-smi` lists the card, and that `CUDA_VISIBLE_DEVICES` does not hide it. If you find "
        "nothing wrong, update the NVIDIA driver in Windows."
    )


def mismatch(seen: Evidence) -> NextStep | None:
    if not is_windows(seen.machine):
        return None
    return as_step(admin.replace_driver(seen.machine, "Reinstall"), detail="Parts of two drivers are installed.")


def failed_start(seen: Evidence) -> NextStep | None:
    machine = seen.machine
    if seen.says(r"busy|UNAVAILABLE"):
        steps = (
            "Another process has reserved the card. Wait until it ends, or choose another card with "
            "`CUDA_VISIBLE_DEVICES`. `nvidia-smi -q` shows the compute mode. In exclusive mode, only one process can "
            "use a card, even if the others are yours."
        )
        return NextStep(steps, "The GPU is busy or unavailable")
    if seen.says(r"\(802\)|NOT_READY|not yet initialized"):
        return as_step(admin.start_fabric_manager(machine))
    if admin.is_windows_driver(machine):
        return as_step(admin.replace_driver(machine, "Update"))
    return as_step(admin.reload_uvm(machine)) if machine.system.os == "linux" else None


def too_old(seen: Evidence) -> NextStep:
    machine = seen.machine
    where = " in Windows" if machine.system.wsl else ""
    if found := seen.says(r"CUDA version is (\d{1,2}\.\d) .{0,40}?version \(?(\d{1,2}\.\d)"):
        title = f"The driver is for CUDA {found[1]}, and the compiler is for CUDA {found[2]}"
        detail = "The results are the same. But XLA compiles one part at a time, so the first step is slower."
        older = pip(f"nvidia-cuda-nvcc-cu{found[1].partition('.')[0]}=={found[1]}.*")
        steps = f"Update the NVIDIA driver{where} to one for CUDA {found[2]} or later. If you cannot, run {older}."
        return NextStep(steps, title, detail)
    major = cuda_major(machine)
    is_shown = bool(machine.install and (machine.install.cuda or machine.install.release)) and major in FIRST_DRIVER
    older = (
        f"`jax[cuda12]`, which runs on driver {FIRST_DRIVER[12]}"
        if is_jax(machine) and major > 12
        else "a build for that CUDA"
    )
    steps = sentences(
        f"Update the NVIDIA driver{where}{f' to {FIRST_DRIVER[major]} or later' if is_shown else ''}.",
        f"If you cannot, run `nvidia-smi` to see the newest CUDA that the driver supports, and install {older}.",
        "" if is_jax(machine) else "`%tfcheck recommend` gives the command.",
    )
    return NextStep(steps, "The NVIDIA driver is older than the CUDA that this build uses")


def cpu_build(seen: Evidence) -> NextStep:
    machine = seen.machine
    if is_jax(machine):
        title, detail = "JAX is installed without GPU support", "It runs on the CPU. Installing CUDA will not help."
        if is_windows(machine):
            return NextStep(f"JAX has no GPU build for Windows. Run {with_cuda(machine)}.", title, detail)
        if machine.system.os == "macos":
            return NextStep(
                f"JAX has no CUDA build for a Mac. Run {env('JAX_PLATFORMS', 'cpu')} before JAX is imported.",
                title,
                detail,
            )
        steps = (
            f"Run {with_cuda(machine)}, which adds the CUDA plug-in. If the plug-in is already installed, check that "
            "`nvidia-smi` works."
        )
        return NextStep(steps, title, detail)
    if machine.framework == PYTORCH:
        steps = f"Install a CUDA build of PyTorch: {PYTORCH_BUILDS}"
        return NextStep(steps, "PyTorch is installed without GPU support", "Installing CUDA will not help.")
    if is_windows(machine) or seen.says("Windows|WSL2"):
        return NextStep(WINDOWS)
    if machine.system.os == "macos":
        return NextStep(
            "A Mac has no CUDA. `%tfcheck recommend` names the TensorFlow that works with tensorflow-metal."
        )
    steps = f"Uninstall `tensorflow-cpu`, and run {with_cuda(replace(machine, framework=TENSORFLOW))}."
    return NextStep(steps if machine.system.os == "linux" else f"On Linux: {steps} On Windows: {WINDOWS}")


def _release_for(card: tuple[int, ...], machine: Facts) -> str:
    """What `recommend` would choose on Linux, as a command."""
    linux = replace(machine.system, os="linux", machine="x86_64", cards=1)
    gpu = Gpu(0, capability=(card[0], card[1]))
    stack = choose(replace(machine, system=linux, driver=Driver(visible=(gpu,))))
    if stack is None or stack.cuda is None:
        return ""
    requirements = [f"tensorflow{stack.cuda.extra}=={stack.release.version}", *stack.cuda.wheels]
    if stack.cuda.picks_cudnn and card < FIRST_CARD_OF_NEW_CUDNN:
        requirements.append(OLD_CARDS_CUDNN)
    return pip(*requirements)


def _new_card(machine: Facts, card: tuple[int, ...]) -> str:
    if is_jax(machine):
        return f"Run {with_cuda(machine)}. This card needs a JAX and a ptxas for CUDA 12.8 or later."
    where = "No release for native Windows supports this card, so use WSL2. " if is_windows(machine) else ""
    first = (
        f"An RTX 50 card or a B200 needs TensorFlow {dotted(FIRST_FOR_BLACKWELL)} or later. "
        if card >= BLACKWELL
        else ""
    )
    return f"{where}{first}Run {_release_for(card, machine)}."


def architecture(seen: Evidence) -> NextStep | None:
    machine = seen.machine
    card = next((capability for capability, _ in known_cards(machine)), ())
    title = f"{subject(machine)} has no code for this GPU"
    if card:
        title += " (compute capability {}.{})".format(*card)
    if seen.says("5003|3007|CUDNN_STATUS|cuDNN heuristics") and (not card or card < FIRST_CARD_OF_NEW_CUDNN):
        steps = (
            f"From version {NEW_CUDNN}, cuDNN no longer supports the GTX 10 cards and the V100. Run "
            f"{pip(OLD_CARDS_CUDNN)}."
        )
        return NextStep(steps, "This cuDNN has no code for this GPU")
    if seen.says("Ampere|Unsupported algorithm"):
        steps = (
            "In the program's settings, choose its plain XLA implementation in place of Triton, and float32 in place "
            "of bfloat16."
        )
        return NextStep(steps, "This program needs a card of compute capability 8.0 or later")
    if machine.framework == PYTORCH:
        return NextStep(f"Install a PyTorch that was built for this card: {PYTORCH_BUILDS}", title)
    if card >= FIRST_CARD_OF_NEW_CUDNN or (not card and seen.says("INVALID_PTX|INVALID_HANDLE|bf16 to f16")):
        return NextStep(_new_card(machine, card or BLACKWELL), title)
    if is_jax(machine):
        steps = (
            f"For a new card, run {with_cuda(machine)}. For a card below compute capability "
            f"{dotted(FIRST_CARD_OF_NEW_CUDNN)}, use `jax[cuda12]` and not `jax[cuda13]`, and also run "
            f"{pip(OLD_CARDS_CUDNN)}."
        )
        return NextStep(steps, title)
    if card and not is_windows(machine) and (command := _release_for(card, machine)):
        return NextStep(f"Use a release that still supports this card: {command}.", title)
    if card:
        return NextStep(
            "No recent release supports this card. Use the CPU or another card, or build from source.", title
        )
    return None
