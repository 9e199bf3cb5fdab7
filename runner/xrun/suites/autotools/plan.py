"""An Autotools suite: builds the project, and runs each of its tests as a case."""

import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from xrun.build.tree import files_of, git_listing, mentions, snapshot
from xrun.cache import file_digest
from xrun.session import Session
from xrun.suites.autotools.building import SAME_TIME_STAMPS, AutotoolsBuild, CannotRegenerate, configure_script
from xrun.suites.autotools.generated import default_bootstrap, is_current, is_shipped, sources_among
from xrun.suites.autotools.listing import LISTER, RULES
from xrun.suites.autotools.settings import AutotoolsSuite
from xrun.suites.base import JobContext
from xrun.suites.listed.plan import BuiltTests, ListedPlan
from xrun.suites.listed.reproducing import run_test_again
from xrun.suites.project.built import without_stale_binaries
from xrun.suites.project.reproducing import add_patterns, add_tree, install_tools
from xrun.suites.project.workspaces import kept_workspace
from xrun.suites.script import ReproScript
from xrun.toolchains import host
from xrun.warning_kinds import WarningKind

_LEFT_BY_A_BUILD = re.compile(r"(^|/)(\.(libs|deps)/|autom4te\.cache/|config\.(cache|status)$)|\.(lo|la|trs)$")
_TOOLS_BY_MACRO = {
    "automake": rb"AM_INIT_AUTOMAKE",
    "libtoolize": rb"LT_INIT|A[CM]_PROG_LIBTOOL",
    "pkg-config": rb"PKG_(CHECK|PROG|INSTALLDIR)",
    "autopoint": rb"AM_GNU_GETTEXT",
}
_USES_SHIPPED_FILES = (
    "the project's configure and Makefile.in files may be out of date, and could not be made again, "
    "so they were used as they are"
)


@dataclass(frozen=True, kw_only=True, eq=False)
class AutotoolsPlan(ListedPlan[AutotoolsSuite]):
    bootstrap: str = ""
    """The command that makes `configure`, if the project's own cannot be used as it is."""
    generators: tuple[str, ...] = ()
    """The programs that this command needs."""
    can_fall_back: bool = False
    """Whether the project's own `configure` is used if that command fails."""
    sources: tuple[str, ...] = ()
    """The digests of the files from which the project's own `configure` and Makefile.in files are made."""

    without_tests = (
        "No Makefile has TESTS or a rule `check-local`. Does it need an option such as --enable-tests under `options`? "
        "To run its programs and compare what they print, use a command suite."
    )

    @classmethod
    def load(cls, session: Session, name: str, suite: Any, matrix_folder: Path, seed: int) -> Self:
        plan = super().load(session, name, suite, matrix_folder, seed)
        folder, inside = suite.folder, "" if plan.project == "." else f"{plan.project}/"
        in_tree = (name.removeprefix(inside) for name in files_of(session, plan.tree) if name.startswith(inside))
        paths = {name: folder / name for name in in_tree if (folder / name).is_file()}
        plan = replace(plan, sources=tuple(file_digest(paths[name]) for name in sorted(sources_among(paths))))
        tracked = {
            str(path.relative_to(folder)) for path in git_listing(session, folder, "--cached", "--recurse-submodules")
        }
        needed = "" if is_current(paths, tracked) else default_bootstrap(paths)
        if not (bootstrap := needed if suite.bootstrap is None else suite.bootstrap):
            return plan
        names = r"(^|/)configure\.(ac|in)$"
        used = (tool for tool, macro in _TOOLS_BY_MACRO.items() if mentions(session, plan.tree, macro, names))
        can_fall_back = suite.bootstrap is None and is_shipped(paths)
        # A tool that this machine neither has nor can fetch must not stop a project that can do without it.
        tools = (tool for tool in ("autoreconf", *used) if not can_fall_back or host.can_fetch() or shutil.which(tool))
        return replace(plan, bootstrap=bootstrap, generators=tuple(tools), can_fall_back=can_fall_back)

    def programs(self) -> tuple[str, ...]:
        return ("make", *self.generators)

    @contextmanager
    def built(self, context: JobContext[AutotoolsSuite], *, everything: bool) -> Iterator[BuiltTests]:
        with ExitStack() as stack:
            try:
                built = stack.enter_context(self._built(context, everything=everything))
            except CannotRegenerate as why:
                shipped = replace(self, bootstrap="", can_fall_back=False)
                built = stack.enter_context(shipped._built(context, everything=everything))
                remedy = f'Name what is missing under `build_packages`, or say `bootstrap: ""`. The error was: {why}'
                context.warn(WarningKind.OTHER_COPY, _USES_SHIPPED_FILES, remedy)
            yield built

    @contextmanager
    def _built(self, context: JobContext[AutotoolsSuite], *, everything: bool) -> Iterator[BuiltTests]:
        files = without_stale_binaries(snapshot(context.session, self.tree), context)
        files = {name: content for name, content in files.items() if not _LEFT_BY_A_BUILD.search(name)}
        # In a kept build, make would run the author's Automake for a source that has changed since it was configured.
        settings = (self.project, context.suite.options, self.bootstrap or self.sources)
        with kept_workspace(context, "autotools", settings, files) as (workspace, folder):
            folder.add({name: Path(__file__).with_name(name).read_bytes() for name in (RULES, LISTER)})
            build = AutotoolsBuild(context, workspace, self.project, self.bootstrap, can_fall_back=self.can_fall_back)
            yield build.built_tests(folder, everything=everything)

    def write_script(self, script: ReproScript[AutotoolsSuite]) -> None:
        add_patterns(script)
        add_tree(script)
        script.files = {name: content for name, content in script.files.items() if not _LEFT_BY_A_BUILD.search(name)}
        script.files[f"tools/{RULES}"] = Path(__file__).with_name(RULES)
        has_fallen_back = any(warning.message == _USES_SHIPPED_FILES for warning in script.context.raised)
        bootstrap = SAME_TIME_STAMPS if has_fallen_back or not self.bootstrap else self.bootstrap
        configure = configure_script(install_tools(script), self.project, script.context.suite, bootstrap)
        script.build.append('export XRUN_SOURCE="$PWD" XRUN_JOBS=2')
        script.build.append(f"sh -ec {shlex.quote(configure)}")
        # Some other part of the project may not build, which matters only if that is what was reported.
        script.build += [
            f"sh -ec {shlex.quote(each)}{' || :' if script.started else ''}" for each in script.context.built
        ]
        run_test_again(script)
