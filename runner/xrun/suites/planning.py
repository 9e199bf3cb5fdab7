"""From a suite in the matrix to a plan of its kind."""

from pathlib import Path

from xrun.build.tree import tree_around
from xrun.cache import shipped
from xrun.matrix.model import Suite
from xrun.session import Session
from xrun.suites.base import Plan
from xrun.suites.cmake.plan import CMakePlan
from xrun.suites.command import CommandPlan
from xrun.suites.kernels.plan import plan_kernels
from xrun.suites.project.patterns import check_patterns


def plan_suite(session: Session, name: str, suite: Suite, matrix_folder: Path, seed: int) -> Plan:
    main = suite.cmake or suite.kernels or matrix_folder
    base = suite.source or (
        matrix_folder if main.is_relative_to(matrix_folder) and main != shipped("kernels") else main
    )
    if suite.kernels:
        return plan_kernels(session, name, suite, base, seed)
    tree = tree_around(base, suite.files, [] if main.is_relative_to(base) or not suite.cmake else [main])
    if suite.cmake:
        return CMakePlan(name=name, suite=suite, tree=tree, project=tree.relative(main), patterns=check_patterns(suite))
    return CommandPlan(name=name, suite=suite, tree=tree, patterns=check_patterns(suite))
