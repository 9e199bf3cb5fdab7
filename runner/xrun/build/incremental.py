"""Runs a project's own build system in a kept folder, under the rule in `freshness`.

The build system's idea of what is up to date is never relied on. Before it starts, the folder is cut back to the
sources and the outputs of the steps that are done, so it has to run the other steps as it would in an empty folder.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from posixpath import normpath

from xrun.build.activity import Activity, TraceReader
from xrun.build.eviction import mark_used
from xrun.build.folders import everything_in, move, parents_of
from xrun.build.freshness import DOUBTFUL, RECORD, Fact, RecordedStep
from xrun.build.kept import KeptFolder
from xrun.build.tracing import circumstances, read_trace, tracer_on
from xrun.errors import Unbuilt

CONFIGURE = "configure"
"""The name of that step. The other steps are named by their shell commands."""

_ASIDE = "previous"
_LONG_AGO = "200101010000"

Traced = Callable[[Sequence[str]], list[str]]
"""Gives the command line that runs another one under the tracer."""


class BuildSystem(ABC):
    """Its commands run in the root of the kept folder."""

    own_files: tuple[str, ...]
    """The notes that its build tool keeps, which are no step's output."""

    @abstractmethod
    def configure(self, traced: Traced) -> None: ...

    @abstractmethod
    def asks_for_sizes(self, read: Collection[str]) -> bool:
        """Whether configuring, which `read` these paths, may have taken the size of a file that it did not open."""

    @abstractmethod
    def commands(self) -> Collection[str]:
        """All that `make` would run in an empty folder."""

    @abstractmethod
    def make(self, traced: Traced) -> None: ...


class IncrementalBuild:
    def __init__(self, folder: KeptFolder, system: BuildSystem, env: Mapping[str, str]) -> None:
        self._folder, self._system, self._record, self._machine = folder, system, folder.record, folder.machine
        self._circumstances = circumstances(folder.session, folder.machine, env)
        self._tracer = tracer_on(folder.session, folder.machine) if folder.session.cache_limit else None
        self._log = folder.root / "trace.log"
        self.used_network = False

    def run(self) -> None:
        """A kept step can turn out to be outdated, as when another step makes a header that hides one that it read.

        A second round runs such steps, and a third starts from nothing.
        """
        for from_nothing in (not self._tracer, False, True):
            if from_nothing:
                self._folder.clear()
            sound, failure = self._round()
            if sound:
                break
        if failure:
            raise failure

    def _traced(self, argv: Sequence[str]) -> list[str]:
        return self._tracer.around(argv, self._log) if self._tracer else list(argv)

    def _round(self) -> tuple[bool, Unbuilt | None]:
        folder, entries = self._folder, self._record.entries
        began, spared = self._record.survey.now(), set(self._system.own_files)
        renewed = folder.restore(spared)
        outdated, new = _with_dependents(entries, self._record.outdated([self._circumstances])), {}
        if CONFIGURE in outdated or CONFIGURE not in entries:
            new[CONFIGURE] = self._configure()
            renewed |= folder.names(new[CONFIGURE].written)
            unwanted = entries.keys() - self._system.commands() if entries else set()
            outdated = _with_dependents(entries, self._record.outdated([self._circumstances]) | unwanted)
        for name in outdated:
            del entries[name]
        if outdated:
            folder.remove_strays(spared | renewed)
        self._backdate(renewed)
        failure = None
        try:
            self._system.make(self._traced)
        except Unbuilt as error:
            failure = error
        trace = read_trace(self._machine, self._log)
        return not self._tracer or self._take_stock(trace, new, began, changed=bool(renewed or outdated)), failure

    def _configure(self) -> Activity:
        """It runs where nothing has been built. The outputs of the other steps come back afterwards."""
        folder, machine = self._folder, self._machine
        mark_used(folder.session, machine, folder.root, grown=True)
        self._record.entries.pop(CONFIGURE, None)
        folder.remove_strays(self._system.own_files)
        copied = {*folder.files, RECORD, *(parent for name in folder.files for parent in parents_of(name))}
        built = {
            name: is_folder for name, is_folder in everything_in(machine, folder.root).items() if name not in copied
        }
        move(machine, folder.root, {name: f"{_ASIDE}/{name}" for name in built if name.rpartition("/")[0] not in built})
        try:
            self._system.configure(self._traced)
        finally:  # a slip in the project's files need not cost the objects
            activity = read_trace(machine, self._log).whole(str(folder.root))
            present = everything_in(machine, folder.root)
            made = {name for name in present.keys() - copied if name.partition("/")[0] != _ASIDE}
            made -= set(self._system.own_files)
            back = (name for name, is_folder in built.items() if not is_folder and name not in made)
            move(machine, folder.root, {f"{_ASIDE}/{name}": name for name in back})
            machine.remove(folder.root / _ASIDE)
        # It began without a build folder, so what it looked for there says nothing about the next run.
        in_sources = {path for path in activity.missed if normpath(path).startswith(folder.path("source/"))}
        activity.missed = in_sources | {path for path in activity.missed if not path.startswith(folder.path(""))}
        activity.failed |= not activity.written  # the trace was lost
        activity.sizes_matter = self._system.asks_for_sizes(activity.read)
        activity.written = (activity.written | set(map(folder.path, made))) - set(
            map(folder.path, self._system.own_files)
        )
        return activity

    def _backdate(self, renewed: set[str]) -> None:
        """A file that was written again with the same content must not make the build tool repeat a kept step."""
        facts = set[Fact]().union(*(entry.read for name, entry in self._record.entries.items() if name != CONFIGURE))
        names = sorted(renewed & self._folder.names(normpath(path) for path, _ in facts)) if renewed else []
        for start in range(0, len(names), 400):
            self._machine.run_script(
                f'touch -c -t {_LONG_AGO} -- "$@"', *names[start : start + 400], cwd=self._folder.root
            )

    def _take_stock(self, trace: TraceReader, new: dict[str, Activity], began: float, *, changed: bool) -> bool:
        """Record the steps that ran. False if one that was kept turns out to be outdated."""
        folder, record = self._folder, self._record
        tool, commands = trace.by_command(str(folder.root))
        kept, outdated = set(record.entries), set[str]()
        if commands or new:
            mark_used(folder.session, self._machine, folder.root, grown=True)
            new |= {command: activity for command, activity in commands.items() if command not in kept}
            repeated = {command: activity for command, activity in commands.items() if command in kept}
            outdated = self._assign_outputs(tool, new, repeated) | record.outdated([self._circumstances], kept)
            record.note(new, self._circumstances, began)
            self.used_network = any(activity.used_network for activity in new.values())
            for name in outdated:
                record.entries[name].circumstances = DOUBTFUL
        if changed or new or outdated:
            record.save()
        return not outdated

    def _assign_outputs(self, tool: Activity, new: dict[str, Activity], repeated: dict[str, Activity]) -> set[str]:
        """Give every file in the folder to a step. Returns the repeated steps that made something new."""
        folder = self._folder
        folders = {
            folder.path(name) for name, is_folder in everything_in(self._machine, folder.root).items() if is_folder
        }
        # The tool writes a step's response file for it.
        by_tool = tool.written - folders - set(map(folder.path, self._system.own_files))
        for activity in new.values():
            activity.written |= by_tool.intersection(map(normpath, activity.read))
        writers: dict[str, list[str]] = {}
        for step, activity in (new | repeated).items():
            for name in folder.names(activity.written):
                writers.setdefault(name, []).append(step)
        accounted = tool.written.union(*(activity.written for activity in new.values()))
        outdated = set()
        for stray in folder.strays({*self._system.own_files, *folder.names(accounted)}):
            # A folder that was renamed brings its files along. If not even that explains one, nothing is trusted.
            steps = next((writers[name] for name in (stray, *parents_of(stray)) if name in writers), [])
            outdated |= repeated.keys() & steps
            for step in new.keys() & steps:
                new[step].written.add(folder.path(stray))
            for activity in () if steps else new.values():
                activity.failed = True
        return outdated


def _with_dependents(entries: Mapping[str, RecordedStep], outdated: set[str]) -> set[str]:
    """Also the steps that used or changed an outdated step's output, or wrote into a folder that it made."""
    outdated, added = set(outdated), outdated
    while added:
        lost = {path for name in added for path, _ in entries[name].made}
        kept = {name: entry for name, entry in entries.items() if name not in outdated}
        affected = {
            fact for fact in set().union(*(entry.facts for entry in kept.values())) if normpath(fact[0]) in lost
        }
        affected |= {fact for entry in kept.values() for fact in entry.made if not lost.isdisjoint(parents_of(fact[0]))}
        added = {name for name, entry in kept.items() if not affected.isdisjoint(entry.facts)}
        outdated |= added
    return outdated
