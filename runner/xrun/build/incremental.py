"""Runs a project's own build system in a kept folder, under the rule in `freshness`.

xrun never relies on the build system's own idea of what is up to date. Before the build starts, everything is removed
from the folder except the sources and the outputs of up-to-date steps. The build system then has to run the other
steps, just as it would in an empty folder.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from posixpath import normpath

from xrun.build import journal
from xrun.build.activity import Activity
from xrun.build.eviction import mark_used
from xrun.build.folders import move, parents_of
from xrun.build.freshness import ALWAYS_OUTDATED, RECORD, Fact, with_dependents
from xrun.build.kept import SETTINGS, KeptFolder
from xrun.build.tracing import circumstances, read_trace, tracer_on
from xrun.errors import Unbuilt

CONFIGURE = "configure"
"""The name of the configure step in the record. Every other step is named by its shell command."""

_SET_ASIDE = "previous"
_LONG_AGO = "200101010000"

Traced = Callable[[Sequence[str]], list[str]]
"""A function that wraps a command line so that it runs under the tracer."""


class BuildSystem(ABC):
    """What `IncrementalBuild` needs from a build system. Its commands run in the root of the kept folder."""

    own_files: tuple[str, ...]
    """The build tool's own bookkeeping files, which are not the output of any step."""

    @abstractmethod
    def configure(self, traced: Traced) -> None: ...

    @abstractmethod
    def asks_for_sizes(self, read: Collection[str]) -> bool:
        """Whether the configure step, which `read` these paths, may have used the size of a file without opening it."""

    @abstractmethod
    def commands(self) -> Collection[str]:
        """The shell commands of all the steps that the build has, whether or not they are asked for this time."""

    @abstractmethod
    def choose_targets(self) -> None:
        """Work out what `make` is to build. Any file that this writes is removed again."""

    @abstractmethod
    def make(self, traced: Traced) -> None: ...


class IncrementalBuild:
    def __init__(self, folder: KeptFolder, system: BuildSystem, env: Mapping[str, str]) -> None:
        self._folder, self._system, self._record, self._machine = folder, system, folder.record, folder.machine
        self._circumstances = circumstances(folder.session, folder.machine, env)
        self._tracer = tracer_on(folder.session, folder.machine) if folder.session.cache_limit else None
        self._log = folder.root / journal.TRACE
        self._own_paths = folder.paths(system.own_files)
        self.used_network = False

    def run(self) -> None:
        """Build the project, in up to three rounds.

        A kept step can turn out to be outdated during the build, as when another step generates a header that hides one
        that it read. A second round runs such steps. If that is not enough, a third starts from an empty folder.
        """
        if self._tracer and (found := journal.interrupted(self._folder)):
            tool, commands = found[1].by_command(str(self._folder.root))
            journal.check_links(self._folder, commands.values())
            if found[0].circumstances == self._circumstances:
                self._record_steps(tool, commands, {}, found[0].began, changed=True)
        for from_scratch in (not self._tracer, False, True):
            if from_scratch:
                self._folder.clear()
            is_consistent, failure = self._round()
            if is_consistent:
                break
        if failure:
            raise failure

    def _traced(self, argv: Sequence[str]) -> list[str]:
        return self._tracer.around(argv, self._log) if self._tracer else list(argv)

    def _round(self) -> tuple[bool, Unbuilt | None]:
        """Build once. Return whether all the kept steps are still valid afterwards, and the build's error, if any."""
        folder, entries = self._folder, self._record.entries
        began, spared = self._record.survey.now(), set(self._system.own_files)
        renewed = folder.restore(spared)
        outdated, new = with_dependents(entries, self._record.outdated([self._circumstances])), {}
        if CONFIGURE in outdated or CONFIGURE not in entries:
            new[CONFIGURE] = self._configure()
            renewed |= folder.names(new[CONFIGURE].written)
            unwanted = entries.keys() - self._system.commands() if entries else set()
            outdated = with_dependents(entries, self._record.outdated([self._circumstances]) | unwanted)
        for name in outdated:
            del entries[name]
        if outdated:
            folder.remove_strays(spared | renewed)
        self._system.choose_targets()
        folder.remove_strays(spared | renewed)
        self._backdate(renewed)
        if self._tracer:
            if renewed or outdated:
                self._record.note(new, self._circumstances, began)
                self._record.save()
            journal.begin(folder, journal.Journal(began, self._circumstances))
        failure = None
        try:
            self._system.make(self._traced)
        except Unbuilt as error:
            failure = error
        if not self._tracer:
            return True, failure
        tool, commands = journal.finish(folder).by_command(str(folder.root))
        return self._record_steps(tool, commands, new, began, changed=bool(renewed or outdated)), failure

    def _configure(self) -> Activity:
        """Run the configure step as if nothing had been built, and return what it did.

        The outputs of the other steps are moved aside while it runs, and are moved back afterwards.
        """
        folder, machine = self._folder, self._machine
        mark_used(folder.session, machine, folder.root, grown=True)
        self._record.entries.pop(CONFIGURE, None)
        folder.remove_strays(self._system.own_files)
        copied = {*folder.files, RECORD, *(parent for name in folder.files for parent in parents_of(name))}
        built = {name: is_folder for name, is_folder in folder.listing().items() if name not in copied}
        topmost = [name for name in built if name.rpartition("/")[0] not in built]
        move(machine, folder.root, {name: f"{_SET_ASIDE}/{name}" for name in topmost})
        try:
            self._system.configure(self._traced)
        finally:  # even if it fails, so that a typo in the project's files does not cost a full rebuild
            activity = read_trace(machine, self._log).whole(str(folder.root))
            made = {name for name in folder.listing().keys() - copied if name.partition("/")[0] != _SET_ASIDE}
            made -= set(self._system.own_files)
            back = (name for name, is_folder in built.items() if not is_folder and name not in made)
            move(machine, folder.root, {f"{_SET_ASIDE}/{name}": name for name in back})
            machine.remove(folder.root / _SET_ASIDE)
        # The step began without a build folder, so the files that it did not find there say nothing about the next run.
        in_sources = {path for path in activity.missed if normpath(path).startswith(folder.path("source/"))}
        activity.missed = in_sources | {path for path in activity.missed if not path.startswith(folder.path(""))}
        activity.failed |= not activity.written  # the trace was lost
        # The step's command is no part of its record. This file changes whenever that command does.
        activity.found.add(folder.path(SETTINGS))
        activity.read.add(folder.path(SETTINGS))
        activity.sizes_matter = self._system.asks_for_sizes(activity.read)
        activity.written = (activity.written | folder.paths(made)) - self._own_paths
        return activity

    def _backdate(self, renewed: set[str]) -> None:
        """Give an old time stamp to the rewritten files that kept steps read.

        Their content is the same as before, so they must not make the build tool repeat those steps.
        """
        facts = set[Fact]().union(*(entry.read for name, entry in self._record.entries.items() if name != CONFIGURE))
        names = sorted(renewed & self._folder.names(normpath(path) for path, _ in facts)) if renewed else []
        self._machine.run_in_batches(f'touch -c -t {_LONG_AGO} -- "$@"', names, cwd=self._folder.root)

    def _record_steps(
        self, tool: Activity, commands: dict[str, Activity], new: dict[str, Activity], began: float, *, changed: bool
    ) -> bool:
        """Record the steps that ran. Return False if a step that was kept turns out to be outdated."""
        folder, record = self._folder, self._record
        kept, outdated = record.entries.keys() - new.keys(), set[str]()
        if commands or new:
            mark_used(folder.session, self._machine, folder.root, grown=True)
            new |= {command: activity for command, activity in commands.items() if command not in kept}
            repeated = {command: activity for command, activity in commands.items() if command in kept}
            outdated = self._assign_outputs(tool, new, repeated) | record.outdated([self._circumstances], kept)
            record.note(new, self._circumstances, began)
            self.used_network = any(activity.used_network for activity in new.values())
            for name in outdated:
                record.entries[name].circumstances = ALWAYS_OUTDATED
        if changed or new or outdated:
            record.save()
        return not outdated

    def _assign_outputs(self, tool: Activity, new: dict[str, Activity], repeated: dict[str, Activity]) -> set[str]:
        """Attribute every file in the folder to a step. Return the repeated steps that made a new file."""
        folder = self._folder
        folders = folder.paths(name for name, is_folder in folder.listing().items() if is_folder)
        # The build tool writes a step's response file. That counts as an output of the step which reads it.
        by_tool = tool.written - folders - self._own_paths
        for activity in new.values():
            activity.written |= by_tool.intersection(map(normpath, activity.read))
        writers: dict[str, list[str]] = {}
        for step, activity in (new | repeated).items():
            for name in folder.names(activity.written):
                writers.setdefault(name, []).append(step)
        accounted = tool.written.union(*(activity.written for activity in new.values()))
        outdated = set()
        for stray in folder.strays({*self._system.own_files, *folder.names(accounted)}):
            # The trace does not name the files in a renamed folder, so a file may be attributed through a parent. If no
            # step accounts for the file even then, none of the new steps is trusted.
            steps = next((writers[name] for name in (stray, *parents_of(stray)) if name in writers), [])
            outdated |= repeated.keys() & steps
            for step in new.keys() & steps:
                new[step].written.add(folder.path(stray))
            if not steps:
                for activity in new.values():
                    activity.failed = True
        return outdated
