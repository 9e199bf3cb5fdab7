"""Tells a fault of a Python suite's set-up from one of its code, and finds the line of the matrix that cures it."""

import re
import sys
from contextlib import suppress

from packaging.specifiers import SpecifierSet

from xrun.build.tree import files_of
from xrun.build.wheels import NoWheel, Platform
from xrun.errors import Unavailable, Unbuilt, XrunError
from xrun.suites.base import JobContext
from xrun.suites.python.project import Project
from xrun.suites.python.settings import PytestSuite
from xrun.suites.python.tools import Tools
from xrun.toolchains.python import in_debian, python_among

_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")


def check_version(context: JobContext[PytestSuite], version: str, project: Project | None) -> None:
    if (wanted := context.suite.python) and wanted != version:
        raise Unavailable(f"the suite asks for Python {wanted}, and the target's own release or image has {version}")
    if project and not SpecifierSet(project.pythons).contains(f"{version}.99"):
        fitting = python_among(context.session, project.pythons)
        cure = f'Give the suite `python: "{fitting}"`.' if fitting else "No release of Debian has such a version."
        raise Unavailable(f"the project requires Python {project.pythons}, and this cell has {version}. {cure}")


def with_cure(context: JobContext[PytestSuite], platform: Platform, error: NoWheel) -> Unavailable:
    """Name the package that can take the place of a wheel, if Debian has one of a fitting version."""
    cure = ""
    with suppress(Unavailable):  # without Debian's lists, nothing can be promised
        found = in_debian(context.session, platform.arch, context.setup.toolchain.release, error.requirement)
        cure = "xrun found no package of Debian's that meets it either."
        if found:
            package, python = found
            lines = [f"`packages: [{package}]`"] * (package not in context.suite.packages)
            lines += [f'`python: "{python}"`'] * (python != platform.python)
            cure = f"Debian has it: add {' and '.join(lines)}." if lines else ""
    return Unavailable(f"{error} {cure}".strip())


def blame_for_build(context: JobContext[PytestSuite], platform: Platform, tools: Tools, failure: Unbuilt) -> XrunError:
    """The error for a failed build, which is the failure itself unless the build lacked something."""
    for name, requirement in tools.lacking.items():
        if re.search(rf"(?i)native-tools/{name}\b", failure.log) or name in str(failure).lower():
            message = f"the build stopped ({failure}), and there is no wheel of {name} for {platform.arch.name}."
            return NoWheel(message, requirement)
    if missing_package(context, str(failure)):
        return Unavailable(
            f"the build stopped: {failure}. As under pip, it sees only the project's build requirements. "
            "Name that module's package under `build_requires`."
        )
    return failure


def missing_package(context: JobContext, message: str) -> bool:
    """Whether an error is for lack of a module that belongs neither to the project nor to the standard library."""
    if not (found := _MISSING_MODULE.search(message)) or found[1] in sys.stdlib_module_names:
        return False
    # An extension module often has the name of its source, such as fast.c, or starts with an underscore.
    names = files_of(context.session, context.job.plan.tree)
    own = re.compile(rf"(^|/){found[1]}(/__init__\.py|\.(pyx?|c|cc|cpp|f90|rs))$")
    return not found[1].startswith("_") and not any(map(own.search, names))
