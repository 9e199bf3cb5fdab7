"""Builds a project with Ninja, as CMake and Meson do: all of it or what some tests need, and as much as compiles."""

import os
import re
import shlex
from abc import abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename

from xrun.build.incremental import BuildSystem, IncrementalBuild, Traced
from xrun.build.kept import KeptFolder
from xrun.build.steps import first_error
from xrun.build.workspace import MAX_BUILD_SLOTS, BuildWorkspace
from xrun.errors import Mistake, Unbuilt, XrunError, did_you_mean
from xrun.phrases import some_of
from xrun.record.model import WHOLE_SUITE
from xrun.suites.base import JobContext
from xrun.suites.listed.choosing import is_whole_suite, names_exact_tests, pending
from xrun.suites.listed.ctest import Settings, Test, in_order
from xrun.suites.listed.graph import Graph
from xrun.suites.listed.inference import Inference
from xrun.suites.listed.narrowing import Narrowing
from xrun.suites.listed.plan import BuiltTests
from xrun.suites.listed.settings import ListedSuite
from xrun.suites.project.review import reviewed
from xrun.suites.project.steps import BuildStep, ask, run_step, with_advice
from xrun.suites.sources import note_compiled
from xrun.warning_kinds import WarningKind

_BUILD = """status=0
unset NINJA_STATUS CLICOLOR_FORCE FORCE_COLOR
for targets; do xargs -0 ninja -C build -d keeprsp -k 0 -j "$0" -- <"$targets" || status=1; done
exit $status"""
"""Builds the targets in each file in turn. Response files are kept, since they are inputs of their steps.

xrun reads what Ninja prints, so even the matrix's `env` must not change its form.
"""
_TOOL_ON_ALL = (
    r"""ninja -C build -t targets depth 1 | sed 's/: [^:]*$//' | tr '\n' '\0' | xargs -0 ninja -C build -t "$0" """
)
_COUNT_MATCHES = r"""xargs -0 cat <"$1" 2>/dev/null | tr -d ' \t\r\n"' | grep -aciF "$2"; rm "$1" """
_FAILED_STEP = re.compile(r"(?ms)^FAILED: (?:\[code=\d+\] )?([^\n]*)\n.*?(?=^\[\d+/\d+\] |^FAILED: |^ninja: |\Z)")


class NinjaBuild(BuildSystem):
    own_files = ("build/.ninja_log", "build/.ninja_deps")
    size_command: str
    """How the build system's own language asks for the size of a file, without spaces."""

    def __init__(self, context: JobContext, workspace: BuildWorkspace, project: str) -> None:
        self.context, self.workspace, self.project = context, workspace, project
        self.rounds: list[list[str]] = []
        """The targets to build, in groups that are built one after the other."""
        self.has_run_steps = False

    def update(self, folder: KeptFolder) -> None:
        """Bring the build up to date, and review it."""
        build = IncrementalBuild(folder, self, self.workspace.environment())
        try:
            with reviewed(self.context, self.workspace):
                try:
                    build.run()
                except Unbuilt:
                    self.check_compilers()
                    raise
                self.check_compilers()
        except Unbuilt as failure:
            self.take_failure(failure)
        if build.used_network:
            self.context.notes.append("the steps of the build that use the network are repeated in every run")
        note_compiled(self.context, self.workspace.source, folder.record.entries.values())

    def check_compilers(self) -> None:
        """Raise `Unavailable` if the project has chosen compilers of its own."""

    def take_failure(self, failure: Unbuilt) -> None:
        raise failure

    def asks_for_sizes(self, read: Collection[str]) -> bool:
        scripts = self.put_list(path for path in read if not re.search(r"\.(so(\.\d+)*|pyc?)$", path))
        return self.context.setup.builder.run_script(_COUNT_MATCHES, scripts, self.size_command).strip() != "0"

    def put_list(self, words: Iterable[str]) -> str:
        """Write words to a file on the builder, for `xargs -0`, and return its path."""
        machine, name = self.context.setup.builder, self.context.session.unique("list")
        machine.put(machine.work, {name: b"\0".join(map(os.fsencode, words))})
        return str(machine.work / name)

    def ask_about_all(self, tool: str) -> str:
        return ask(self.context, self.workspace, ["sh", "-c", _TOOL_ON_ALL, tool])

    def commands(self) -> set[str]:
        return set(self.ask_about_all("commands").splitlines())

    def make(self, traced: Traced) -> None:
        context, rounds = self.context, list(filter(None, self.rounds))
        shown = " && ".join(f"ninja -C build -k 0 {shlex.join(targets)}" for targets in rounds)
        with context.setup.builder.slots.share(MAX_BUILD_SLOTS if rounds else 0, context.session.stop) as width:
            argv = ["sh", "-c", _BUILD, str(width), *map(self.put_list, rounds)]
            had_run, self.has_run_steps = self.has_run_steps, True
            step = BuildStep(argv=argv, shown=shown or "true", env=self.workspace.nested_environment(), slots=0)
            printed = run_step(context, self.workspace, step, traced)
            self.has_run_steps = had_run or bool(re.search(r"(?m)^\[\d+/\d+\]", printed))


@dataclass(frozen=True)
class Listing:
    settings: Settings
    tests: list[Test]
    is_complete: bool = True
    """Whether building the project cannot add tests, other than those that some test `stands_for`."""
    scripts: tuple[str, ...] = ()
    """The text of each script that may add tests once something is built."""


class NinjaBuildForTests(NinjaBuild):
    context: JobContext[ListedSuite]
    listing_can_change = True
    """Whether the tests must be listed again after the build."""

    def __init__(self, context: JobContext, workspace: BuildWorkspace, project: str, *, everything: bool) -> None:
        super().__init__(context, workspace, project)
        self._everything = everything
        self._listing: Listing | None = None
        self._failures: dict[str, Unbuilt] = {}
        self._graph = Graph()
        self._passed_over: dict[str, set[str]] = {}
        """The tests that may hold selected cases and that nothing is built for, with their programs."""

    @abstractmethod
    def list_tests(self) -> Listing: ...

    def nodes_of_target(self, name: str) -> list[str]:
        """Ninja's names for one of the build system's own targets."""
        return [name] if name in self._graph.rules else []

    def choose_targets(self) -> None:
        context = self.context
        self._graph = Graph.parse(self.ask_about_all("graph"))
        self._inference = inference = Inference(context, self.workspace, self._graph)
        try:
            self._listing = listing = self.list_tests()
        except XrunError:  # the list of tests may be made from files that the build has yet to write
            context.session.check()
            if not self.listing_can_change:
                raise
            self._listing, self.rounds = None, [] if context.job.only_lists else [["all"], self._stated_targets]
            return
        self._passed_over = self._tests_to_pass_over(listing)
        if context.job.only_lists:
            context.listed |= {test.name: _described(test) for test in listing.tests if not test.left_out}
            return
        needs = [inference.needs(test) for test in self._needed_tests(listing.tests)]
        targets = set(self._stated_targets).union(*filter(None, needs))
        if targets:
            targets |= inference.named_inside(targets, self._commands_for(targets))
        has_commands = bool(listing.settings.pre_test or listing.settings.post_test)
        is_unknown = None in needs or has_commands or not listing.is_complete
        # Generated files come first, since projects often forget to say what is made from them.
        first = ["all"] if self._everything or (is_unknown and not self._stated_targets) else []
        self.rounds = [first or (sorted(inference.for_any_test()) if targets or needs else []), sorted(targets)]

    def _commands_for(self, targets: Iterable[str]) -> str:
        argv = ["sh", "-c", 'xargs -0 ninja -C build -t commands <"$0"', self.put_list(targets)]
        return ask(self.context, self.workspace, argv)

    def _tests_to_pass_over(self, listing: Listing) -> dict[str, set[str]]:
        def commands_of(program: str) -> str:
            scripts = (each for each in listing.scripts if re.search(rf"/{re.escape(basename(program))}\b", each))
            return " ".join([self._commands_for([program]), *scripts])

        job, names = self.context.job, self.context.suite.build_targets
        is_settled = self._everything or names_exact_tests(self.context, listing.tests)
        if is_settled or not listing.is_complete or (job.only_lists and job.globs):
            return {}
        stated = self._graph.closure(node for name in names for node in self.nodes_of_target(name))
        return Narrowing(self._graph, self._inference, commands_of).passed_over(job, listing.tests, stated)

    @cached_property
    def _stated_targets(self) -> list[str]:
        for name in self.context.suite.build_targets:
            if not self.nodes_of_target(name):
                known = [node for node in self._graph.rules if "/" not in node or self._graph.is_linked(node)]
                raise Mistake(
                    f"suite '{self.context.job.plan.name}': `build_targets` names '{name}', which is not a target of "
                    f"the project. {did_you_mean(name, known)}"
                )
        return [node for name in self.context.suite.build_targets for node in self.nodes_of_target(name)]

    def _needed_tests(self, tests: list[Test]) -> list[Test]:
        """The tests to build for: the pending ones, their fixtures, and any that stand for tests of unknown names."""
        kept = [test for test in tests if test.name not in self._passed_over]
        chosen = in_order(tests, pending(self.context, [test for test in kept if not test.stands_for]))
        unknown = [] if names_exact_tests(self.context, tests) else [test for test in kept if test.stands_for]
        return [test for test in chosen if not test.left_out] + unknown

    def take_failure(self, failure: Unbuilt) -> None:
        """Note which steps have failed. Any other kind of failure is one of the whole suite."""
        steps = list(_FAILED_STEP.finditer(failure.log)) if self.rounds else []
        if not steps or "\nninja: error: " in failure.log:
            raise failure
        for step in steps:
            outputs = [step[1].strip(), *step[1].split()]
            error = with_advice(first_error(step[0].split("\n", 2)[-1]) or step[0].strip(), step[0])
            self._failures |= {node: error for node in outputs if node in self._graph.rules}
        if not self._failures:
            raise failure

    def built_tests(self, folder: KeptFolder) -> BuiltTests:
        self.update(folder)
        listing, graph = self._listing, self._graph
        if listing is None or (self.listing_can_change and self.has_run_steps):
            listing = self.list_tests()
        asked = graph.closure(target for targets in self.rounds for target in targets)
        unbuilt = self._unbuilt(listing.tests, asked) if self._failures else {}
        present = folder.listing()
        plain = (node for node in graph.closure(["all"]) if graph.is_linked(node))
        absent = {node for node in plain if f"build/{node}" not in present}
        if absent or self._failures:
            self.context.built[:] = [target for targets in self.rounds for target in targets]
        passed_over = {name: programs - asked for name, programs in self._passed_over.items() if programs - asked}
        tests = [test for test in listing.tests if test.name not in passed_over]
        return BuiltTests(
            workspace=self.workspace,
            settings=listing.settings,
            tests=[test for test in tests if not test.stands_for or self._is_built(test.stands_for, asked)],
            unbuilt=unbuilt,
            absent=absent,
            left_out=absent - asked,
            passed_over=sorted({basename(program) for programs in passed_over.values() for program in programs}),
            list_again=lambda: self.list_tests().tests,
        )

    def _is_built(self, target: str, asked: set[str]) -> bool:
        return target in asked and self._failures.keys().isdisjoint(self._graph.closure([target]))

    def _unbuilt(self, tests: list[Test], asked: set[str]) -> dict[str, Unbuilt]:
        """Match the failed steps to the tests that need them, and raise a gap for those that no test accounts for."""
        unbuilt, unclaimed = {}, set(self._failures)
        for test in self._needed_tests(tests):
            needs = self._inference.needs(test)
            needed = asked if needs is None else self._graph.closure([*needs, *self._stated_targets])
            if failed := sorted(needed & self._failures.keys()):
                unbuilt[WHOLE_SUITE if test.stands_for else test.name] = self._failures[failed[0]]
                unclaimed.difference_update(failed)
        if unclaimed:
            message = f"{some_of(sorted(unclaimed), 3)} did not build ({self._failures[min(unclaimed)]})"
            # After a filter, the rest of the project is only built on the chance that a test needs it.
            if self._everything and not is_whole_suite(self.context):
                self.context.notes.append(f"{message}; no test is known to need that")
            else:
                remedy = "The tests were run without it. To build less, name what they need under `build_targets`."
                self.context.warn(WarningKind.UNBUILT_TARGET, message, remedy, sorted(unclaimed))
        return unbuilt


def _described(test: Test) -> tuple[str, ...]:
    programs = [word.rpartition("/")[2] for word in test.command[:2] if not word.endswith("xrun-emulator")]
    return (*programs[:1], *test.listed("LABELS"))
