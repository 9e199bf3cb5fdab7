"""Looks back on a cell's tests, for signs that they did not test what they were meant to."""

import re
from pathlib import PurePosixPath

from xrun.build.folders import parents_of
from xrun.build.tree import ignored_data, ignored_sources
from xrun.errors import Unavailable
from xrun.phrases import some_of
from xrun.suites.base import JobContext
from xrun.suites.python.folder import shadowed_sources
from xrun.suites.python.layout import TEST_FILE
from xrun.suites.python.messages import Message
from xrun.suites.python.packages import Packages
from xrun.warning_kinds import WarningKind

_TEST_FOLDER = re.compile(r"(^|/)((\w+_)?(unit)?test(s|ing)?(_\w+)?)/")


def check_imports(packages: Packages, loaded: set[str]) -> None:
    """`loaded` has the files of the tree that were imported, other than the tests. The wheel should have had them."""
    context, project, built = packages.context, packages.layout.project, packages.built
    if project is None or built is None:
        return
    packages_folders = shadowed_sources(packages)
    own = {*packages.layout.tests} - {".", project.path, context.job.plan.tree.base, *packages_folders}
    own -= {folder for place in packages_folders for folder in parents_of(place)}
    names = sorted(name for name in loaded if not _TEST_FOLDER.search(name) and own.isdisjoint(parents_of(name)))
    if not (names := [name for name in names if not TEST_FILE.search(name)]):
        return
    message = f"the tests import {some_of(names)} from the sources, since the built wheel lacks that"
    if not built.modules():
        raise Unavailable(f"{message}. It has no module at all, so see which packages the project lists.")
    context.warn(WarningKind.OTHER_COPY, message, "Have the project package it, or move it among the tests.", names)


def warn_of_gaps(packages: Packages, reviews: list[Message]) -> None:
    """Warn of what the project asks of pytest, and what did not happen. inside/gaps.py finds most of that."""
    context = packages.context
    for message, remedy in dict.fromkeys(tuple(gap) for each in reviews for gap in each["gaps"]):
        context.warn(WarningKind.UNKNOWN_TEST_PROPERTY, message, remedy)
    for path in dict.fromkeys(path for each in reviews for path in each["without_tests"]):
        context.warn(WarningKind.UNMATCHED_GLOB, f"pytest found no tests in {path}", "Correct or remove that path.")
    if packages.layout.is_configured and not all(each["is_configured"] for each in reviews):
        remedy = "If git ignores that file, or `files` leaves it out, list it under `files`."
        context.warn(WarningKind.UNKNOWN_TEST_PROPERTY, "pytest did not get the project's configuration file", remedy)


def warn_of_host_python(context: JobContext, log: PurePosixPath) -> None:
    if started := (context.setup.runner.read(log) or b"").decode(errors="replace").split("\n")[0]:
        message = f"a test started {started}, which is the host's Python and not the target's"
        context.warn(WarningKind.HOST_INTERPRETER, message, "Start `sys.executable` or `python3`.")


def warn_of_ignored_tests(packages: Packages) -> None:
    context, places = packages.context, {*packages.layout.tests}
    ignored = ignored_sources(context.session, context.job.plan.tree, TEST_FILE)
    in_tests = (name for name in ignored if not places.isdisjoint([name, *parents_of(name), "."]))
    lacking = [*in_tests, *ignored_data(context.session, context.job.plan.tree)]
    if names := [name for name in lacking if "build" not in PurePosixPath(name).parts]:
        message = f"pytest did not get {some_of(names, 3)}, which git ignores"
        context.warn(WarningKind.GIT_IGNORED, message, "List the files that the suite needs under `files`.", names)


def warn_if_no_arrays(context: JobContext) -> None:
    outputs = [output for each in context.observations.values() for output in each.outputs]
    has_passed = any(each.ran for each in context.observations.values())
    if has_passed and all(output.asserted and output.asserted.varies for output in outputs):
        what = "every array varies from run to run" if outputs else "no test passes numbers to numpy.testing"
        context.warn(
            WarningKind.EMPTY_OUTPUT, f"{what}, so only the tests' verdicts count", "Remove `compare: arrays`."
        )
