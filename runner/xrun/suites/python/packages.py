"""All the Python packages that a cell's tests get: Debian's, wheels, and the project's own."""

import re
from dataclasses import dataclass, field
from importlib.metadata import distributions

from packaging.utils import canonicalize_name
from packaging.version import Version

from xrun.build.tree import snapshot
from xrun.build.wheels import NoWheel, Platform, name_in, resolve
from xrun.errors import Unavailable
from xrun.suites.base import JobContext
from xrun.suites.python.advice import check_version, with_cure
from xrun.suites.python.building import ProjectBuild, for_building
from xrun.suites.python.installing import Installed, install
from xrun.suites.python.layout import Layout
from xrun.suites.python.settings import PytestSuite
from xrun.toolchains.python import describe


@dataclass
class Packages:
    context: JobContext[PytestSuite]
    layout: Layout
    wheels: Installed | None = field(init=False, default=None)
    build: ProjectBuild | None = field(init=False, default=None)
    built: Installed | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        context, setup, arch = self.context, self.context.setup, self.context.job.cell.arch
        assert setup.libraries
        self.python = context.session.once(describe, setup.builder, setup.libraries.root)
        if not (glibc := re.fullmatch(r"glibc 2\.(\d+).*", context.facts.libc)):
            raise Unavailable("Debian's Python needs glibc, and this target's compiler has another C library")
        self.platform = Platform(arch, self.python.version, int(glibc[1]), arch.uname)

    def prepare(self) -> None:
        """Fetch and build them."""
        check_version(self.context, self.python.version, self.layout.project)
        try:
            self._prepare()
        except NoWheel as error:
            raise with_cure(self.context, self.platform, error) from None

    def _prepare(self) -> None:
        context, project = self.context, self.layout.project
        if project is None:
            self.wheels = self._fetch((), {})
            return
        # A wheel may depend on the project itself, whose version is not known yet.
        self.wheels = self._fetch(project.dependencies, {project.name: "9999"} if project.name else {})
        self.build = ProjectBuild(
            context=for_building(context, self.python, project),
            python=self.python,
            platform=self.platform,
            project=project,
            wheels=self.wheels,
        )
        wheel = self.build.run()
        self.built = install(context.session, self.platform, (wheel,))
        assert self.built
        (metadata,) = distributions(path=[str(self.built.folder)])
        context.declared += metadata.requires or ()
        required = tuple(each for each in metadata.requires or () if "extra ==" not in each)
        if set(map(name_in, required)) != set(map(name_in, project.dependencies)):
            self.wheels = self._fetch(required, {wheel.name: wheel.version})

    @property
    def _named(self) -> set[str]:
        """The distributions that the suite names under `wheels`."""
        named = (each if isinstance(each, str) else each.name.partition("-")[0] for each in self.context.suite.wheels)
        return set(map(name_in, named))

    @property
    def _needs_newer_pytest(self) -> bool:
        return Version(self.layout.least_pytest or "0") > Version(self.python.distributions.get("pytest", "0"))

    def _fetch(self, dependencies: tuple[str, ...], own: dict[str, str]) -> Installed | None:
        """What the suite names comes as a wheel, if there is one. What that depends on comes from `packages` first."""
        session, suite, plan = self.context.session, self.context.suite, self.context.job.plan
        named = [
            each if isinstance(each, str) else str(snapshot(session, plan.tree)[self.layout.wheel_files[each]])
            for each in suite.wheels
        ]
        present = {name: each for name, each in self.python.distributions.items() if name not in self._named} | own
        named += [f"pytest>={self.layout.least_pytest}"] if self._needs_newer_pytest else []
        wanted = [*named, *(dependencies if suite.dependencies else ())]
        while True:
            try:
                return install(session, self.platform, resolve(session, self.platform, wanted, present))
            except NoWheel as error:
                name = name_in(error.requirement)
                if not suite.packages or name in present or name not in self.python.distributions:
                    raise
                present[name] = self.python.distributions[name]

    @property
    def folders(self) -> dict[str, Installed]:
        return {name: each for name, each in (("built", self.built), ("wheels", self.wheels)) if each}

    @property
    def versions(self) -> dict[str, str]:
        wheels = (wheel for each in (self.wheels, self.built) if each for wheel in each.wheels)
        return {**self.python.distributions, **{wheel.name: wheel.version for wheel in wheels}}

    @property
    def modules_under_test(self) -> set[str]:
        """The top-level modules of what the suite itself names. Debian names a package after its module."""
        packages = (name.partition("=")[0] for name in self.context.suite.packages if name.startswith("python3-"))
        modules = {canonicalize_name(name.removeprefix("python3-")).replace("-", "_") for name in packages}
        modules |= self.built.modules() if self.built else set()
        modules |= self.wheels.modules(self._named) if self.wheels else set()
        # Wheels often hold these by mistake.
        return modules - {"test", "tests", "conftest", "testing", "examples", "benchmarks", "docs"}
