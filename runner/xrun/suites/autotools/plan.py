"""An Autotools suite: builds the project, and runs each of its tests as a case."""

import math
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from xrun.build.tree import files_of, mentions, snapshot
from xrun.machines.base import Content
from xrun.session import Session
from xrun.suites.autotools.building import SAME_TIME_STAMPS, AutotoolsBuild, configure_script
from xrun.suites.autotools.listing import RULES
from xrun.suites.autotools.settings import AutotoolsSuite
from xrun.suites.base import JobContext
from xrun.suites.listed.plan import BuiltTests, ListedPlan
from xrun.suites.listed.reproducing import run_test_again
from xrun.suites.project.built import without_stale_binaries
from xrun.suites.project.reproducing import add_patterns, add_tree, install_tools
from xrun.suites.project.workspaces import kept_workspace
from xrun.suites.script import ReproScript

_LEFT_BY_A_BUILD = re.compile(r"(^|/)(\.(libs|deps)/|autom4te\.cache/|config\.(cache|status)$)|\.(lo|la|trs)$")
_TOOLS_BY_MACRO = {
    "automake": rb"AM_INIT_AUTOMAKE",
    "libtoolize": rb"LT_INIT|A[CM]_PROG_LIBTOOL",
    "pkg-config": rb"PKG_(CHECK|PROG|INSTALLDIR)",
    "autopoint": rb"AM_GNU_GETTEXT",
}
_READ_BY_AUTOTOOLS = re.compile(r"\.(ac|am|m4)$|(^|/)(configure\.in|Makefile\.inc|[^/]*\.mk)$")
_CHECKOUT_SECONDS = 1
"""Files that were checked out or unpacked together may be this far apart in time."""


@dataclass(frozen=True, kw_only=True, eq=False)
class AutotoolsPlan(ListedPlan[AutotoolsSuite]):
    bootstrap: str = ""
    """The command that makes `configure`, if the project's own cannot be used as it is."""
    generators: tuple[str, ...] = ()
    """The programs that this command needs."""

    without_tests = (
        "No Makefile has TESTS or a rule `check-local`. Does it need an option such as --enable-tests under `options`? "
        "To run its programs and compare what they print, use a command suite."
    )

    @classmethod
    def load(cls, session: Session, name: str, suite: Any, matrix_folder: Path, seed: int) -> Self:
        plan = super().load(session, name, suite, matrix_folder, seed)
        needed = "" if _has_current_configure(files_of(session, plan.tree), plan.project) else "autoreconf -fi"
        if not (bootstrap := needed if suite.bootstrap is None else suite.bootstrap):
            return plan
        names = r"(^|/)configure\.(ac|in)$"
        used = (tool for tool, macro in _TOOLS_BY_MACRO.items() if mentions(session, plan.tree, macro, names))
        return replace(plan, bootstrap=bootstrap, generators=("autoreconf", *used))

    def programs(self) -> tuple[str, ...]:
        return ("make", *self.generators)

    @contextmanager
    def built(self, context: JobContext[AutotoolsSuite], *, everything: bool) -> Iterator[BuiltTests]:
        files = without_stale_binaries(snapshot(context.session, self.tree), context)
        files = {name: content for name, content in files.items() if not _LEFT_BY_A_BUILD.search(name)}
        settings = (self.project, context.suite.options, self.bootstrap)
        with kept_workspace(context, "autotools", settings, files) as (workspace, folder):
            folder.add({RULES: Path(__file__).with_name(RULES).read_bytes()})
            yield AutotoolsBuild(context, workspace, self.project, self.bootstrap).built_tests(
                folder, everything=everything
            )

    def write_script(self, script: ReproScript[AutotoolsSuite]) -> None:
        add_patterns(script)
        add_tree(script)
        script.files = {name: content for name, content in script.files.items() if not _LEFT_BY_A_BUILD.search(name)}
        script.files[f"tools/{RULES}"] = Path(__file__).with_name(RULES)
        configure = configure_script(
            install_tools(script), self.project, script.context.suite, self.bootstrap or SAME_TIME_STAMPS
        )
        script.build.append('export XRUN_SOURCE="$PWD" XRUN_JOBS=2')
        script.build.append(f"sh -ec {shlex.quote(configure)}")
        # Some other part of the project may not build, which matters only if that is what was reported.
        script.build += [
            f"sh -ec {shlex.quote(each)}{' || :' if script.started else ''}" for each in script.context.built
        ]
        run_test_again(script)


def _has_current_configure(files: Mapping[str, Content], project: str) -> bool:
    """Whether the tree has a `configure`, and none of the files that it was made from has been edited since."""

    inside = "" if project == "." else f"{project}/"
    modified = {
        name.removeprefix(inside): content.stat().st_mtime
        for name, content in files.items()
        if name.startswith(inside) and isinstance(content, Path)
    }
    # A folder that the project does not build has no Makefile.in, so only the top one must be there.
    if "configure" not in modified or ("Makefile.am" in modified and "Makefile.in" not in modified):
        return False
    if modified.keys().isdisjoint(["configure.ac", "configure.in"]):
        return True

    def newest(suffix: str) -> float:
        return max((time for name, time in modified.items() if name.endswith(suffix)), default=math.inf)

    last_configure = newest("configure")
    last_makefile = newest("Makefile.in") if "Makefile.am" in modified else math.inf

    def made_at(source: str) -> float:
        if source.endswith("Makefile.am"):
            return modified.get(f"{source[:-3]}.in", last_makefile)
        if source.endswith(("configure.ac", "configure.in")):
            return modified.get(source[:-3], math.inf)
        # Any `configure` or Makefile may include one of these.
        return last_configure if source.endswith((".m4", ".ac")) else last_makefile

    sources = (name for name in modified if _READ_BY_AUTOTOOLS.search(name))
    return all(modified[name] <= made_at(name) + _CHECKOUT_SECONDS for name in sources)
