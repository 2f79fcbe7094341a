"""Next steps for the parts of JAX, which must be of one release, and for names that it has dropped."""

from __future__ import annotations

from ..base import Evidence, NextStep
from ..neighbours import distribution
from ..typos import release_that_dropped
from ..wording import RESTART, pip
from .tailoring import VERSION, jax_with_cuda


def reinstall(seen: Evidence) -> NextStep:
    steps = (
        "Uninstall jax, jaxlib and every `jax-cuda` package. Then install them together, so that all have one "
        f"version: {pip(jax_with_cuda(seen.machine), upgrade=True)}, or the same without the extra for the CPU."
    )
    return NextStep(steps, "The parts of JAX are of different releases", "jax, jaxlib and the plug-in must match.")


def parts(seen: Evidence) -> NextStep | None:
    extra = jax_with_cuda(seen.machine)
    if found := seen.shows(
        rf"plugin \w{{1,30}} version {VERSION}\S{{0,20}} is installed.{{0,70}}?jaxlib version {VERSION}"
    ):
        title = f"JAX's CUDA plug-in is {found[1]}, and jaxlib is {found[2]}"
        steps = f"Run {pip(f'{extra}=={found[2]}')}, which gives jax, jaxlib and the plug-in one version. {RESTART}"
        return NextStep(steps, title, "JAX does not use a plug-in of another version.")
    if found := seen.says(rf"jaxlib version {VERSION}\S{{0,20}} is newer .{{0,40}}?jax version {VERSION}"):
        steps = f"Run {pip(f'jax=={found[1]}')}, or {pip(f'jaxlib=={found[2]}')} if a package needs that jax."
        return NextStep(steps, f"jaxlib {found[1]} is newer than jax {found[2]}", "The two must be of one release.")
    if found := seen.says(rf"jaxlib is version {VERSION}.{{0,60}}?version >= {VERSION}"):
        steps = f"Run {pip(f'jaxlib=={found[2]}')}, or {pip(f'jax=={found[1]}')} to keep this jaxlib."
        return NextStep(steps, f"jax needs jaxlib {found[2]}, and got {found[1]}", "The two must be of one release.")
    if found := seen.says(rf"requires ml_dtypes version {VERSION}"):
        steps = (
            f"Run {pip(f'ml-dtypes>={found[1]}')}; TensorFlow allows 0.5 from 2.18.1. With an older "
            "TensorFlow, install "
            "an older jax, or run `pip uninstall jax jaxlib` if you do not use it."
        )
        return NextStep(steps, f"JAX needs ml_dtypes {found[1]} or later", "TensorFlow imports JAX if it is installed.")
    if seen.says(r"PJRT|FFI handler|custom call|jaxlib|jax_plugins|jax_cuda"):
        return reinstall(seen)
    return None


def dropped_name(seen: Evidence, name: str, asker: str) -> NextStep | None:
    said = seen.says(rf"removed in JAX v?{VERSION}")
    release = said[1] if said else release_that_dropped(name)
    if not release:
        return None
    older = pip(f"jax<{release}", f"jaxlib<{release}")
    if known := distribution(asker):
        steps = f"Run {pip(known, upgrade=True)}. If you must keep that release, go back with {older}."
    elif not asker and seen.says("removed in JAX.{0,20} use "):
        steps = f"Change that line as JAX's message says. To keep the code as it is, go back with {older}."
    else:
        steps = f"Go back with {older}, and keep any `cuda` extra. Or upgrade the code that uses this name."
    return NextStep(
        steps, f"{asker or 'The program'} uses a name that JAX {release} dropped", "It was made for an older JAX."
    )
