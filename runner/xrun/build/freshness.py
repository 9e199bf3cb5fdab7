"""The one rule that decides whether something has to be built again.

A step is up to date only if it ran under the same circumstances (environment and CPU), and every path that it looked at
or wrote is still in the same state. That includes the paths that it looked for and did not find, the links that it
followed, the folders that it listed and the programs that it ran. If there is any doubt, the step is run again.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from posixpath import normpath

from xrun.build.activity import Activity
from xrun.build.folders import parents_of
from xrun.build.survey import ABSENT, FOLDER, LISTING, State, Survey
from xrun.cache import digest
from xrun.errors import XrunError
from xrun.machines.base import Machine
from xrun.session import Session

RECORD = "record.json"
ALWAYS_OUTDATED = ""
"""Recorded as the circumstances of a step that must run again. No real circumstances are equal to it."""

_FORMAT = b"2"

Fact = tuple[str, str]
"""A path and its state."""


@dataclass
class RecordedStep:
    circumstances: str
    saw: list[Fact] = field(default_factory=list)
    """The paths that it checked without opening them, whether or not they existed, and the folders that it listed."""
    read: list[Fact] = field(default_factory=list)
    made: list[Fact] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """Any text that the code which ran the step wants to store with it."""

    @property
    def facts(self) -> list[Fact]:
        return [*self.saw, *self.read, *self.made]


class Record:
    """The stored record of the steps that were run in one folder. The caller must hold the folder's lock."""

    def __init__(self, session: Session, machine: Machine, folder: PurePosixPath) -> None:
        self._machine, self._folder = machine, folder
        self.survey = Survey(session, machine)
        self.entries: dict[str, RecordedStep] = {}
        self.copies: dict[str, list[str]] = {}
        """For each file that was copied into the folder, the digest of the original and the state of the copy."""
        self.changed_meanwhile: set[str] = set()
        """Paths that someone changed while a step used them."""
        checksum, _, body = (machine.read(folder / RECORD) or b"").partition(b"\n")
        if checksum.decode(errors="replace") == digest(_FORMAT + body):
            self._load(body)

    def _load(self, body: bytes) -> None:
        stored = json.loads(body)
        facts: list[Fact] = [(path, state) for path, state in stored["facts"]]
        for name, (circumstances, *numbers, remarks) in stored["entries"].items():
            saw, read, made = ([facts[number] for number in each] for each in numbers)
            self.entries[name] = RecordedStep(circumstances, saw, read, made, remarks)
        self.copies = stored["copies"]
        self.survey.digests.update({(path, version): known for path, version, known in stored["digests"]})

    def save(self) -> None:
        numbers: dict[Fact, int] = {}

        def numbered(facts: list[Fact]) -> list[int]:
            return [numbers.setdefault(fact, len(numbers)) for fact in facts]

        entries = {
            name: [entry.circumstances, numbered(entry.saw), numbered(entry.read), numbered(entry.made), entry.remarks]
            for name, entry in self.entries.items()
        }
        known = self.survey.digests
        digests = [[*version, known[version]] for version in self.survey.versions.items() if version in known]
        stored = {"facts": list(numbers), "entries": entries, "copies": self.copies, "digests": digests}
        body = json.dumps(stored, separators=(",", ":")).encode()
        # If the write fails, the folder has an old record or none, and the only cost is that steps run again.
        with suppress(XrunError):
            self._machine.put(self._folder, {RECORD: digest(_FORMAT + body).encode() + b"\n" + body})

    def outdated(self, circumstances: Collection[str], names: Iterable[str] | None = None) -> set[str]:
        """The names of the steps that have to run again. If `names` is given, only those steps are checked."""
        entries = self.entries if names is None else {name: self.entries[name] for name in names}
        comparable = {name: entry for name, entry in entries.items() if entry.circumstances in circumstances}
        facts: set[Fact] = set().union(*(entry.facts for entry in comparable.values()))
        now = self.survey.states({path for path, _ in facts})
        stale = {(path, state) for path, state in facts if state != now[path].text and state != now[path].kind}
        return entries.keys() - {name for name, entry in comparable.items() if stale.isdisjoint(entry.facts)}

    def note(self, activities: Mapping[str, Activity], circumstances: str, began: float) -> None:
        """Record steps that have just run. `began` is the time at which they started, by the machine's clock."""
        paths: set[str] = set()
        for activity in activities.values():
            paths.update(activity.found, activity.missed, activity.written, (f"{p}{LISTING}" for p in activity.listed))
        now = self.survey.states(paths)
        facts = {path: (path, state.text) for path, state in now.items()}
        normalised = {path: normpath(path) for path in paths}
        for name, activity in activities.items():
            # A log outside the folder, such as a compiler's wrapper may keep, matters only to a step that reads it.
            logs = {path for path in activity.appended - activity.read if not path.startswith(f"{self._folder}/")}
            own = activity.written
            found = {path for path in activity.found if normalised[path] not in own}
            missed = {path for path in activity.missed if normalised[path] not in own}
            listed = {path for path in activity.listed if path not in own or now[path].text != ABSENT}
            listings = {f"{path}{LISTING}" for path in listed}
            changed = {path for path in found | listings if self._has_changed(path, now[path], began, ABSENT)}
            changed |= {path for path in missed if self._has_changed(path, now[path], began, FOLDER)}
            self.changed_meanwhile |= changed
            reusable = not (activity.failed or activity.used_network or changed)
            kind_only = set() if activity.sizes_matter else found - activity.read - activity.found_by_children
            saw = (found - activity.read) | missed | listings
            self.entries[name] = RecordedStep(
                circumstances if reusable else ALWAYS_OUTDATED,
                saw=[(path, now[path].kind) if path in kind_only else facts[path] for path in saw],
                read=[facts[path] for path in found & activity.read],
                made=[facts[path] for path in own - logs if now[path].text != ABSENT or self._was_copied(path)],
            )

    def _has_changed(self, path: str, state: State, began: float, contradiction: str) -> bool:
        """Whether someone changed a path while the step ran, so that its state now may not be what the step saw.

        `contradiction` is a state that proves such a change, such as ABSENT for a path that the step found.
        """
        if path.startswith(f"{self._machine.store}/"):  # only xrun writes there, and under a lock
            return False
        return state.changed >= began or state.text == contradiction

    def _was_copied(self, path: str) -> bool:
        return path.removeprefix(f"{self._folder}/") in self.copies


def with_dependents(entries: Mapping[str, RecordedStep], outdated: set[str]) -> set[str]:
    """Extend `outdated` by the steps that used or changed an outdated step's output, or wrote into a folder it made."""
    outdated, added = set(outdated), outdated
    while added:
        lost = {path for name in added for path, _ in entries[name].made}
        kept = {name: entry for name, entry in entries.items() if name not in outdated}
        facts = set[Fact]().union(*(entry.facts for entry in kept.values()))
        affected = {fact for fact in facts if normpath(fact[0]) in lost}
        affected |= {fact for entry in kept.values() for fact in entry.made if not lost.isdisjoint(parents_of(fact[0]))}
        added = {name for name, entry in kept.items() if not affected.isdisjoint(entry.facts)}
        outdated |= added
    return outdated
