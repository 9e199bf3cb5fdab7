"""The one list of suite kinds. The rest of xrun reaches them only through `Suite` and `Plan`.

They are listed by their import paths, so that a run does not spend time on importing the plans that it does not use.
"""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from xrun.matrix.cells import Matrix
from xrun.matrix.load import read_matrix
from xrun.matrix.model import Suite, schema_with

if TYPE_CHECKING:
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


def suite_models() -> list[type[Suite]]:
    return [resolve_name(model) for model, _ in SUITE_KINDS.values()]


def plan_class(suite: Suite) -> type["Plan"]:
    plan: type[Plan] = resolve_name(SUITE_KINDS[suite.kind][1])
    return plan


def load_matrix(path: Path, backend: str = "auto", text: str | None = None) -> Matrix:
    return read_matrix(path, suite_models(), backend, text)


def json_schema() -> dict[str, Any]:
    return schema_with(suite_models())
