"""The machine to facts. Nothing here changes this process: what has to be tried is tried in a child."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping

from ..model import Facts
from . import driver, install, interpreters, libraries, packages, process, system, xla
from .loader import LOADER


def gather(starting_env: Mapping[str, str], watched: bool = False, reuse: bool = False) -> Facts:
    """With `reuse`, the driver is not asked again unless a file or a variable has changed."""
    loaded = LOADER.loaded()
    here = process.read(loaded, starting_env, watched)
    driver_trial = driver.Probe(here, loaded, reuse)  # runs while the rest is read
    installed = packages.read()
    module = install.locate()
    tensorflow = install.read(module, installed)
    lacking = tuple(file for file in (tensorflow.runtime if tensorflow else ()) if not LOADER.find(file, here, None))
    facts = Facts(
        system.read(), here, installed, tensorflow, impostor="" if tensorflow else module, missing_runtime=lacking
    )
    library_trial = None
    if tensorflow and tensorflow.files and (facts.system.cards or driver_trial.present):
        library_trial = libraries.Probe(tensorflow, here, loaded, driver_trial.path)
        facts = replace(facts, xla=xla.read(tensorflow, here), toolkits=libraries.toolkits(here))
    state, driver_libraries = driver_trial.result(tensorflow)
    facts = replace(facts, driver=state, libraries=driver_libraries + (library_trial.result() if library_trial else ()))
    if not facts.has_card:
        facts = replace(facts, libraries=(), xla=None)
    if tensorflow is None or any(one.needed and not (one.ok or one.spare) for one in facts.libraries[2:]):
        facts = replace(facts, elsewhere=interpreters.read(here))
    return facts
