"""Runs the probes for one framework. A probe that fails costs only its own facts."""

from __future__ import annotations

import re
import sys
from contextlib import contextmanager
from dataclasses import replace
from typing import Callable, Iterator, Mapping

from ..model.code import Capability
from ..model.facts import Facts, Install, Package, Process, Stage
from ..model.faults import Fault
from ..model.versions import numbers
from ..probes import cache, conflicts, fatbin, integrity, interpreters, jobs, libraries, process, system, wheels, xla
from ..probes.driver import DriverProbe
from ..probes.libraries import LibraryProbe
from ..probes.loader import LOADER
from ..probes.packages import Installed, keep_requirements, recall_requirements
from .base import Framework
from .keras import back_end


def loaded_libraries(framework: Framework) -> Mapping[str, str]:
    return LOADER.loaded(re.compile(f"{LOADER.cuda_names}|{framework.native_names}"))


def imported_modules(framework: Framework) -> frozenset[str]:
    return frozenset(name for name in framework.followed_modules if name in sys.modules)


def _with_progress(here: Process, framework: Framework, loaded: Mapping[str, str]) -> Process:
    stage, listed, is_sure = framework.progress()
    # Some calls list devices without telling the framework's Python side. They do load the driver.
    if stage == Stage.IMPORTED and LOADER.driver in loaded and not is_sure:
        stage = Stage.LISTED
    return replace(
        here,
        stage=stage,
        listed=listed,
        cudart_missed=framework.missed_cuda_runtime(list(loaded)),
        driver_touched=LOADER.driver in loaded,
        modules=imported_modules(framework),
    )


def _with_code(install: Install, cards: tuple[Capability, ...]) -> Install:
    """The generated kernels take long to find, and can differ from the others only in what they leave to the driver."""
    if not (install.kernels and cards):
        return install
    code = fatbin.compiled(install.kernels, cards)
    served = tuple(card for card in cards if code.runs_on(card))
    if all(code.is_built_for(card) for card in served):
        return replace(install, code=code)
    return replace(install, code=code, generated_code=fatbin.embedded(install.kernels, served))


class _Gathering:
    """One reading of the facts. The children that try the driver and the libraries run while the files are read."""

    def __init__(self, framework: Framework) -> None:
        self._framework = framework
        self._loaded: Mapping[str, str] = {}
        self._imported_with_it: Mapping[str, Package] = {}
        self._installed = Installed(())
        self._leftover = ""
        self._driver: DriverProbe | None = None
        self._libraries: LibraryProbe | None = None
        # Until the stage is read it counts as the last, so that no fix is applied past its deadline.
        self.facts = Facts(framework.name, process=replace(process.read(), stage=Stage.RUNNING))

    @contextmanager
    def _guarded(self, probe: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.facts = replace(self.facts, faults=(*self.facts.faults, Fault.of(f"{probe} probe", error)))

    def read_process(self) -> None:
        with self._guarded("process"):
            self._loaded = loaded_libraries(self._framework)
            self.facts = replace(self.facts, process=_with_progress(self.facts.process, self._framework, self._loaded))

    def start_driver(self, reuse: bool) -> None:
        with self._guarded("driver"):
            self._driver = DriverProbe(self.facts.process, self._loaded, reuse)

    def read_install(self) -> None:
        with self._guarded("system"):
            self.facts = replace(self.facts, system=system.read(), job=jobs.read(self.facts.process.starting_env))
        with self._guarded("packages"):
            self._read_packages()
        with self._guarded("install"):
            install, impostor, self._leftover = self._framework.locate(self.facts.packages)
            runtime = install.runtime if install else ()
            missing = tuple(file for file in runtime if not LOADER.find(file, self.facts.process, None))
            self.facts = replace(self.facts, install=install, impostor=impostor, missing_runtime=missing)
        with self._guarded("settings"):
            self.facts = replace(self.facts, back_end=back_end.read())
            if found := self.facts.install:
                self.facts = replace(self.facts, settings=tuple(self._framework.settings(found, self.facts.process)))

    def _read_packages(self) -> None:
        recall_requirements()
        self._installed = Installed()
        framework, installed, env = self._framework, self._installed, self.facts.process.env
        roots = [*framework.distributions, *framework.own_modules, *framework.repairs.optional_imports]
        self._imported_with_it = installed.with_dependencies(roots)
        related = {name: installed[name] for name in installed if framework.related_packages.match(name)}
        self.facts = replace(
            self.facts,
            packages={**related, **self._imported_with_it},
            versions=installed.versions,
            variables={name: env[name] for name in framework.repairs.variables if name in env},
        )

    def read_conflicts(self) -> None:
        framework, packages = self._framework, self._imported_with_it
        if self.facts.install is None:
            return
        with self._guarded("conflicts"):
            others = [package for package in packages.values() if package.name not in framework.distributions]
            has_imported = bool(self.facts.process.modules)
            self.facts = replace(
                self.facts,
                conflicts=conflicts.read(packages, self.facts.versions, framework.distributions),
                incomplete=integrity.incomplete(others),
                replaced=conflicts.replaced(packages.values()) if has_imported else (),
            )

    def start_libraries(self) -> None:
        install, here, driver = self.facts.install, self.facts.process, self._driver
        if not (install and install.files and driver and (self.facts.system.cards or driver.present)):
            return
        with self._guarded("libraries"):
            self._libraries = LibraryProbe(install, here, self._loaded, driver.path)
            self.facts = replace(self.facts, toolkits=libraries.toolkits(here))
        with self._guarded("wheels"):
            if built_for := numbers(install.cuda):
                self.facts = replace(self.facts, spoilt_wheels=wheels.read(built_for[0], self._installed))
        with self._guarded("XLA"):
            if search := self._framework.xla_search(install, here):
                self.facts = replace(self.facts, xla=xla.read(install, here, search))

    def read_damage(self) -> None:
        facts, framework = self.facts, self._framework
        listed = (facts.packages[name] for name in framework.distributions if name in facts.packages)
        package = facts.install.package if facts.install else next(listed, None)
        if package is None and self._leftover:
            package = Package(framework.module, "", folder=self._leftover)
        if package and not facts.impostor and not facts.faults:
            with self._guarded("integrity"):
                self.facts = replace(facts, damage=integrity.read(package, framework.module, facts.process))

    def await_children(self) -> None:
        with self._guarded("driver"):
            if self._driver:
                install = self.facts.install
                driver, its_libraries = self._driver.result(needs_nvml=bool(install and install.needs_nvml))
                self.facts = replace(self.facts, driver=driver, libraries=its_libraries)
        cards = tuple(gpu.capability for gpu in self.facts.driver.visible if gpu.capability)
        with self._guarded("GPU code"):
            if self.facts.install:
                install = _with_code(self.facts.install, cards)
                self.facts, cards = replace(self.facts, install=install), tuple(filter(install.runs_on, cards))
        with self._guarded("libraries"):
            if self._libraries:
                self.facts = replace(self.facts, libraries=self.facts.libraries + self._libraries.result(cards))
        if not self.facts.has_card:
            self.facts = replace(self.facts, libraries=(), xla=None)

    def look_elsewhere(self) -> None:
        facts = self.facts
        if facts.install is None or any(
            one.needed and one.fails_to_load and not one.spare for one in facts.cuda_libraries
        ):
            with self._guarded("interpreters"):
                self.facts = replace(facts, elsewhere=interpreters.read(facts.process, self._framework.distributions))


def save_answers() -> None:
    """Let later processes have what has been found out about files."""
    keep_requirements()
    cache.save()


def gather(framework: Framework, reuse: bool = False, meanwhile: Callable[[], None] = lambda: None) -> Facts:
    """With `reuse`, the driver is not asked again unless a file or a variable has changed.

    `meanwhile` is other work for this thread, which it does before it waits for the children.
    """
    gathering = _Gathering(framework)
    gathering.read_process()
    gathering.start_driver(reuse)
    gathering.read_install()
    gathering.start_libraries()
    gathering.read_damage()
    gathering.read_conflicts()
    meanwhile()
    gathering.await_children()
    gathering.look_elsewhere()
    return gathering.facts
