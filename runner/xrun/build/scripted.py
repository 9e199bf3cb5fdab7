"""Runs a build that is a shell script, such as `make`, in a kept folder, under the rule in `freshness`.

The trace is split into steps: the configure script, each line of a make recipe, and the *driver*, which is everything
else that the build script does, such as reading the Makefiles. The driver decides which commands there are.

- If nothing has changed, the script is not run at all.
- If only what recipes read has changed, their outputs are removed, and the script runs again. Each of those recipes
  must then run again too. If one does not, make has kept something that it should not have, and all is built again.
- If what the driver read has changed, all is built again.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from posixpath import normpath

from xrun.build import journal
from xrun.build.activity import Activity, TraceReader
from xrun.build.eviction import mark_used
from xrun.build.freshness import ALWAYS_OUTDATED, Fact, RecordedStep, with_dependents
from xrun.build.incremental import CONFIGURE, Traced
from xrun.build.kept import KeptFolder
from xrun.build.survey import ABSENT, FOLDER, LISTING
from xrun.build.tracing import circumstances, read_trace, tracer_on
from xrun.errors import Unbuilt

DRIVER = "driver"
_DEPENDENCY_FILES = (".d", ".Po", ".Plo")
"""Compilers write these for make. They cannot change a command, and the trace knows all that they say."""


@dataclass(frozen=True, kw_only=True)
class Scripts:
    configure: Callable[[Traced], None]
    choose: Callable[[], str]
    """Gives the build script, once the project is configured. It may depend on the tests that were selected."""
    build: Callable[[str, Traced], None]
    lasts: bool = True
    """Whether the build may be updated and kept. Otherwise it is only reused as it is, and only in this run."""


@dataclass
class _Progress:
    """What the record knows about the build as a whole. It is stored in the driver's remarks."""

    done: list[str] = field(default_factory=list)
    """The scripts that have succeeded, and have nothing left to do."""
    owed: list[str] = field(default_factory=list)
    """The recipes whose outputs were removed, and that have not run since."""


class ScriptedBuild:
    def __init__(self, folder: KeptFolder, scripts: Scripts, env: Mapping[str, str]) -> None:
        self._folder, self._scripts, self._record, self._machine = folder, scripts, folder.record, folder.machine
        self._entries, session = folder.record.entries, folder.session
        self._circumstances = circumstances(session, folder.machine, env) + ("" if scripts.lasts else session.id)
        self._tracer = tracer_on(session, folder.machine) if session.cache_limit else None
        self.used_network = False

    def run(self) -> None:
        folder = self._folder
        if self._tracer and (found := journal.interrupted(folder)):
            driver, recipes = self._steps_in(found[1])
            journal.check_links(folder, [driver, *recipes.values()])
            if found[0].circumstances != self._circumstances or not self._note(driver, recipes, found[0].began, ""):
                folder.clear()
        # A file that comes or goes can change what any wildcard matches.
        if not self._tracer or folder.files.keys() != self._record.copies.keys():
            folder.clear()
        renewed = folder.paths(folder.restore())
        outdated = self._record.outdated([self._circumstances])
        removed = self._drop(outdated)
        if DRIVER in self._entries and any(normpath(path) in renewed for path, _ in self._entries[DRIVER].saw):
            self._set_progress(_Progress(owed=self._progress().owed))  # make has to look at the new time stamps
        if not self._attempt(removed):
            self._drop(self._entries.keys() - {CONFIGURE} or {CONFIGURE})
            self._attempt({})

    def _traced(self, argv: Sequence[str], *, with_pipes: bool = False) -> list[str]:
        log = self._folder.root / journal.TRACE
        return self._tracer.around(argv, log, with_pipes=with_pipes) if self._tracer else list(argv)

    def _progress(self) -> _Progress:
        remarks = self._entries[DRIVER].remarks if DRIVER in self._entries else []
        return _Progress(**json.loads(remarks[0])) if remarks else _Progress()

    def _set_progress(self, progress: _Progress) -> None:
        self._entries[DRIVER].remarks = [json.dumps(vars(progress))]

    def _drop(self, names: set[str]) -> dict[str, str]:
        """Forget these steps and their dependents, and remove their outputs. Returns the step of each removed path."""
        if not names:
            return {}
        names = with_dependents(self._entries, names)
        if DRIVER in names:
            names = with_dependents(self._entries, names | self._entries.keys() - {CONFIGURE})
        removed = {path: name for name in names for path, _ in self._entries[name].made}
        if CONFIGURE in names:
            self._folder.clear()
        elif DRIVER in self._entries and DRIVER not in names:
            self._set_progress(_Progress(owed=sorted({*self._progress().owed, *names})))
        for name in names:
            self._entries.pop(name, None)
        self._folder.restore()
        return removed

    def _attempt(self, removed: dict[str, str]) -> bool:
        """Bring the build up to date. Returns False if it kept something, and the outcome is therefore in doubt."""
        folder, entries = self._folder, self._entries
        began = self._record.survey.now()
        if CONFIGURE not in entries:
            self._configure(began)
        script, is_warm = self._scripts.choose(), DRIVER in entries
        if script in self._progress().done:
            self._record.save()
            return True
        if is_warm:
            # The script will write its own files again, and must not find them there.
            removed |= {path: DRIVER for path, state in entries[DRIVER].made if state != FOLDER}
            entries[DRIVER].made = [fact for fact in entries[DRIVER].made if fact[1] == FOLDER]
            folder.restore()
        mark_used(folder.session, self._machine, folder.root, grown=True)
        if self._tracer:
            self._record.save()
            journal.begin(folder, journal.Journal(began, self._circumstances))
        failure = None
        try:
            self._scripts.build(script, lambda argv: self._traced(argv, with_pipes=True))
        except Unbuilt as error:
            failure = error
        if self._tracer:
            driver, recipes = self._steps_in(journal.finish(folder))
            is_consistent = self._note(driver, recipes, began, "" if failure else script)
            if is_warm and not (is_consistent and self._is_as_if_cold(recipes, removed, failed=bool(failure))):
                return False
        if failure:
            raise failure
        return True

    def _is_as_if_cold(self, recipes: dict[str, Activity], removed: dict[str, str], *, failed: bool) -> bool:
        made = {path for entry in self._entries.values() for path, _ in entry.made}
        lacking = {path: name for path, name in removed.items() if path not in made}
        if not failed:
            return not self._progress().owed and DRIVER not in lacking.values()
        # A failure counts if it is a recipe's own, and is not for lack of another step's file that xrun has removed.
        failures = {name: each for name, each in recipes.items() if each.ended_badly}
        return bool(failures) and all(
            lacking.get(normpath(path), name) == name for name, each in failures.items() for path in each.missed
        )

    def _configure(self, began: float) -> None:
        folder = self._folder
        mark_used(folder.session, self._machine, folder.root, grown=True)
        self._scripts.configure(self._traced)
        if self._tracer:
            activity = read_trace(self._machine, folder.root / journal.TRACE).whole(str(folder.root / "source"))
            activity.written |= folder.paths(folder.strays())
            self.used_network |= activity.used_network
            self._record.note({CONFIGURE: activity}, self._circumstances, began)
            self._narrow(self._entries[CONFIGURE])

    def _steps_in(self, trace: TraceReader) -> tuple[Activity, dict[str, Activity]]:
        cwd = str(self._folder.root / "source")
        driver, recipes = trace.by_recipe(cwd) if self._scripts.lasts else (trace.whole(cwd), {})
        driver.failed |= not driver.found  # the trace was lost
        driver.sizes_matter = not self._scripts.lasts
        return driver, recipes

    def _note(self, driver: Activity, recipes: dict[str, Activity], began: float, succeeded: str) -> bool:
        """Record what has run. `succeeded` is the script, if it did. Returns False if a kept step is now outdated."""
        folder, record, entries = self._folder, self._record, self._entries
        progress, earlier = self._progress(), entries.pop(DRIVER, None)
        kept = entries.keys() - {CONFIGURE}
        is_consistent = not record.outdated([self._circumstances], kept)
        accounted = driver.written.union(*(each.written for each in recipes.values()))
        if earlier:
            accounted.update(path for path, _ in earlier.made)
        # The trace does not name the files in a renamed folder. Nothing tells whose they are, so nothing is reused.
        driver.failed |= bool(folder.strays(folder.names(accounted)))
        for name, each in recipes.items():
            each.failed |= each.ended_badly and not succeeded
            if name in kept:
                each.written.update(path for path, _ in entries[name].made)
        self.used_network |= any(each.used_network for each in (driver, *recipes.values()))
        record.note({**recipes, DRIVER: driver}, self._circumstances, began)
        self._merge_into_driver(earlier, [entries[name] for name in recipes])
        for name in (DRIVER, *recipes):
            self._narrow(entries[name])
        if CONFIGURE in entries:
            # A later step may change what the configure script made. If that step is dropped, so is the configure step.
            now = dict(fact for name in (DRIVER, *recipes) for fact in entries[name].made)
            entries[CONFIGURE].made = [(path, now.get(path, state)) for path, state in entries[CONFIGURE].made]
        owed = [name for name in progress.owed if name not in recipes]
        self._set_progress(_Progress([*progress.done, succeeded] if succeeded else progress.done, owed))
        record.save()
        return is_consistent

    def _merge_into_driver(self, earlier: RecordedStep | None, recipes: list[RecordedStep]) -> None:
        """Give the driver what it did in earlier runs, and all new folders, so that those outlive any one recipe."""
        driver = self._entries[DRIVER]
        for each in recipes:
            driver.made += [fact for fact in each.made if fact[1] == FOLDER]
            each.made = [fact for fact in each.made if fact[1] != FOLDER]
        if earlier:
            own = dict(driver.made)
            driver.saw = list({*driver.saw, *(fact for fact in earlier.saw if fact[0] not in own)})
            driver.read = list({*driver.read, *(fact for fact in earlier.read if fact[0] not in own)})
            driver.made = list({*driver.made, *earlier.made})
            if earlier.circumstances == ALWAYS_OUTDATED:
                driver.circumstances = ALWAYS_OUTDATED
        # Make asks for the time stamp of every output. That does not make it depend on them.
        sources = self._folder.paths(self._folder.files)
        driver.saw = [fact for fact in driver.saw if not self._is_inside(fact) or normpath(fact[0]) in sources]

    def _narrow(self, step: RecordedStep) -> None:
        """Remove the facts that only say how far the build had got. `run` notices any source that comes or goes."""

        def is_dependency_file(fact: Fact) -> bool:
            return fact[0].endswith(_DEPENDENCY_FILES) and self._folder.names([fact[0]]).isdisjoint(self._folder.files)

        def matters(fact: Fact) -> bool:
            is_progress = fact[0].endswith(LISTING) or fact[1] == ABSENT or is_dependency_file(fact)
            return not (self._is_inside(fact) and is_progress)

        step.saw, step.read = list(filter(matters, step.saw)), list(filter(matters, step.read))

    def _is_inside(self, fact: Fact) -> bool:
        return normpath(fact[0]).startswith(self._folder.path(""))
