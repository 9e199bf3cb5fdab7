"""The one list of suite kinds, and the one list of backends.

The rest of xrun reaches them only through `Suite`, `Plan` and `Backend`. They are listed by their import paths and
loaded on first use, because they are built on the modules that look them up here.
"""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xrun.backends.base import Backend
    from xrun.matrix.model import Suite
    from xrun.suites.plan import Plan

SUITE_KINDS = {
    "kernels": ("xrun.suites.kernels.settings:KernelSuite", "xrun.suites.kernels.plan:KernelPlan"),
    "cmake": ("xrun.suites.cmake.settings:CMakeSuite", "xrun.suites.cmake.plan:CMakePlan"),
    "meson": ("xrun.suites.meson.settings:MesonSuite", "xrun.suites.meson.plan:MesonPlan"),
    "autotools": ("xrun.suites.autotools.settings:AutotoolsSuite", "xrun.suites.autotools.plan:AutotoolsPlan"),
    "pytest": ("xrun.suites.python.settings:PytestSuite", "xrun.suites.python.plan:PytestPlan"),
    "command": ("xrun.suites.command.settings:CommandSuite", "xrun.suites.command.plan:CommandPlan"),
}
"""The settings class and the plan class of each kind. A suite is of the first kind whose `marker` key it has."""

BACKENDS = {
    "auto": "xrun.backends.auto:Auto",
    "local": "xrun.backends.local:Local",
    "docker": "xrun.backends.docker:Containers",
    "ssh": "xrun.backends.ssh:Ssh",
    "vm": "xrun.backends.vm:VirtualMachines",
}


def suite_models() -> list[type["Suite"]]:
    return [resolve_name(model) for model, _ in SUITE_KINDS.values()]


def plan_class(suite: "Suite") -> type["Plan"]:
    plan: type[Plan] = resolve_name(SUITE_KINDS[suite.kind][1])
    return plan


@cache
def backend_named(name: str) -> "Backend":
    backend: Backend = resolve_name(BACKENDS[name])()
    return backend
