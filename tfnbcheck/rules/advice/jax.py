"""Next steps for the parts of JAX, which must be of one release, and for names that it has dropped."""

from __future__ import annotations

from ..base import Evidence, NextStep
from ..neighbours import distribution
from ..typos import release_that_dropped
from ..wording import RESTART, pip
from .tailoring import VERSION, jax_with_cuda


def reinstall(seen: Evidence) -> NextStep:
    steps = (
        "Uninstall jax, jaxlib and every `jax-cuda` package. Then install them together, so that all have the same "
        f"version: {pip(jax_with_cuda(seen.machine), upgrade=True)}. For the CPU, leave out the part in square "
        "brackets."
    )
    return NextStep(steps, "The parts of JAX have different versions", "jax, jaxlib and the plug-in must match.")


def parts(seen: Evidence) -> NextStep | None:
    extra = jax_with_cuda(seen.machine)
    if found := seen.shows(
        rf"plugin \w{{1,30}} version {VERSION}\S{{0,20}} is installed.{{0,70}}?jaxlib version {VERSION}"
    ):
        title = f"JAX's CUDA plug-in is {found[1]}, and jaxlib is {found[2]}"
        steps = (
            f"Run {pip(f'{extra}=={found[2]}')}, which installs the same version of jax, jaxlib and the plug-in. "
            f"{RESTART}"
        )
        return NextStep(steps, title, "JAX does not use a plug-in of another version.")
    if found := seen.says(rf"jaxlib version {VERSION}\S{{0,20}} is newer .{{0,40}}?jax version {VERSION}"):
        steps = f"Run {pip(f'jax=={found[1]}')}, or {pip(f'jaxlib=={found[2]}')} if a package needs that jax."
        return NextStep(steps, f"jaxlib {found[1]} is newer than jax {found[2]}", "The two must have the same version.")
    if found := seen.says(rf"jaxlib is version {VERSION}.{{0,60}}?version >= {VERSION}"):
        steps = f"Run {pip(f'jaxlib=={found[2]}')}, or {pip(f'jax=={found[1]}')} to keep this jaxlib."
        return NextStep(
            steps, f"jax needs jaxlib {found[2]}, and got {found[1]}", "The two must have the same version."
        )
    if found := seen.says(rf"requires ml_dtypes version {VERSION}"):
        steps = (
            f"Run {pip(f'ml-dtypes>={found[1]}')}. TensorFlow 2.18.1 and later accept ml_dtypes 0.5. With an older "
            "TensorFlow, install an older jax. If you do not use JAX, run `%pip uninstall -y jax jaxlib`."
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
        steps = (
            f"Run {pip(known, upgrade=True)}. If you must keep your version of {known}, install an older JAX: {older}."
        )
    elif not asker and seen.says("removed in JAX.{0,20} use "):
        steps = f"Change that line as JAX's message says. To keep the code as it is, install an older JAX: {older}."
    else:
        steps = (
            f"Install an older JAX: {older}. If you use a GPU, keep the `[cuda…]` part after `jax`. Or update the "
            "code that uses this name."
        )
    return NextStep(
        steps,
        f"{asker or 'The program'} uses a name that was removed in JAX {release}",
        "It was made for an older JAX.",
    )
