"""Tries a suite as a run would, on a copy of the project, and says what came of it."""

import json
import re
import threading
from dataclasses import dataclass
from pathlib import Path

from xrun.build.steps import first_error
from xrun.cli.init.proposal import Keys
from xrun.errors import Cancelled, Unbuilt, XrunError
from xrun.events import Listener
from xrun.jobs.cures import blame_set_up
from xrun.jobs.execution import run_job
from xrun.platforms.arch import host_arch
from xrun.record.model import WHOLE_SUITE, Status
from xrun.session import Session
from xrun.suites.base import Cure, Job, JobResult
from xrun.suites.kinds import load_matrix, plan_class

HOST, FOREIGN = ("aarch64", "x86_64") if (_here := host_arch()) and _here.name == "aarch64" else ("x86_64", "aarch64")
"""The targets that trials use. Both are in the matrix that `init` writes."""
_TARGETS = {"x86_64": {}, "aarch64": {"cpu": "neoverse-n1"}}
_NO_DOWNLOADS = {"GIT_ALLOW_PROTOCOL": "file", "no_proxy": ""} | dict.fromkeys(("http_proxy", "https_proxy"), "none://")
"""With these variables, git and curl refuse at once to fetch anything."""
_ANSWER = "xrun-answer"


@dataclass(frozen=True)
class Outcome:
    tests: dict[str, tuple[str, ...]]
    """Each test, with its program's name and its labels where those are known."""
    error: str = ""
    cure: Cure | None = None
    log: str = ""
    steps: int = 0
    """How many steps the build had, if its tool counts them."""
    declared: tuple[str, ...] = ()
    """See `JobResult.declared`."""


class _Watcher(Listener):
    """Passes on what is being fetched, and keeps the size of the build. The rest of a trial is not shown."""

    def __init__(self, shown: Listener) -> None:
        self._shown, self.steps = shown, 0

    def note(self, text: str) -> None:
        self._shown.note(text)

    def doing(self, task: str, text: str | None) -> None:
        if task.startswith("fetching"):
            self._shown.doing(task, text)
        elif counted := re.match(r"step [\d,]+ of ([\d,]+)", text or ""):
            self.steps = max(self.steps, int(counted[1].replace(",", "")))


class Trials:
    def __init__(self, session: Session, top: Path, shown: Listener) -> None:
        self.session, self.top, self._shown = session, top, shown
        session.listener = _Watcher(shown)

    def say(self, text: str) -> None:
        self._shown.note(text)

    def list(self, keys: Keys, target: str = HOST) -> Outcome:
        """Configure the project and list its tests. Unless the suite has `network`, nothing can be downloaded."""
        if not keys.get("network") and "pytest" not in keys:
            keys = keys | {"env": _NO_DOWNLOADS | keys.get("env", {})}
        return self._try(self.session, keys, target, only_lists=True)

    def ask(self, script: str, keys: Keys | None = None, target: str = HOST) -> str:
        """Return what a shell script prints in a copy of the project, whether or not it succeeds."""
        asking = {"build": f"set +e\necho {_ANSWER}\n{script}\ntrue", "run": ":"}
        return self._try(self.session, (keys or {}) | asking, target).log.rpartition(f"\n{_ANSWER}\n")[2]

    def run(self, keys: Keys, target: str, seconds: float) -> Outcome:
        """Build the project and run its tests, for this long at most. The first real run goes on from that build."""
        watcher = _Watcher(self._shown)
        with Session(listener=watcher) as session:
            timer = threading.Timer(seconds, session.stop.set)
            timer.start()
            try:
                return self._try(session, keys, target, watcher=watcher)
            finally:
                timer.cancel()

    def _try(
        self, session: Session, keys: Keys, target: str, *, only_lists: bool = False, watcher: _Watcher | None = None
    ) -> Outcome:
        document = {"targets": {target: _TARGETS[target]}, "profiles": ["debug"], "suites": {"project": keys}}
        try:
            matrix = load_matrix(self.top / "matrix.yaml", text=json.dumps(document, ensure_ascii=False))
            suite, cell = matrix.suites["project"], next(each for each in matrix.cells if each.target_name == target)
            plan = plan_class(suite).load(session, "project", suite, matrix.path.parent, 0)
            done = run_job(session, job := Job(cell=cell, plan=plan, only_lists=only_lists))
        except XrunError as error:
            return Outcome({}, str(error))
        finally:
            if session.interrupted:
                raise Cancelled("interrupted, so nothing was written")
        if session.stop.is_set():
            self._find_cures(job, done)
        return _outcome(done, watcher.steps if watcher else 0)

    def _find_cures(self, job: Job, done: JobResult) -> None:
        """A job that was cut short has not looked for any. Its build may have gone on after a step that failed."""
        log = "\n".join(done.log)
        done.observations[WHOLE_SUITE] = job.stopped_by(WHOLE_SUITE, Unbuilt(first_error(log), log))
        blame_set_up(self.session, job, done)
        if not done.observations[WHOLE_SUITE].cure:
            del done.observations[WHOLE_SUITE]


def _outcome(done: JobResult, steps: int) -> Outcome:
    """A test that fails by its own verdict is a result. Only what keeps a test from running is an error here."""
    stopped = [each for each in done.observations.values() if each.result.status in (Status.ERROR, Status.UNBUILT)]
    stopped = [each for each in stopped if each.result.message != "interrupted"]
    first = next((each for each in stopped if each.cure), next(iter(stopped), None))
    tests = done.listed or {name: () for name in done.observations if name != WHOLE_SUITE}
    error, cure = (first.result.message, first.cure) if first else ("", None)
    return Outcome(tests, error, cure, "\n".join(done.log), steps, tuple(done.declared))
