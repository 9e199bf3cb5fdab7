"""The one rule that decides whether something has to be built again.

A step is done only if it ran under the same circumstances, and every path that it looked at or wrote is in the state
that it was in then. That includes the paths that it looked for in vain, the links that it followed, the folders that it
listed and the programs that it ran. A step about which there is any doubt is run again.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from posixpath import normpath

from xrun.build.activity import Activity
from xrun.build.survey import ABSENT, FOLDER, LISTING, State, Survey
from xrun.cache import digest
from xrun.errors import XrunError
from xrun.machines.base import Machine
from xrun.session import Session

RECORD = "record.json"
DOUBTFUL = ""
"""The circumstances of a step that is never taken for done."""

_FORMAT = b"2"

Fact = tuple[str, str]
"""A path and its state."""


@dataclass
class RecordedStep:
    circumstances: str
    saw: list[Fact] = field(default_factory=list)
    """What it looked at or for, without opening it."""
    read: list[Fact] = field(default_factory=list)
    made: list[Fact] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """Whatever the step's owner wants to remember with it."""

    @property
    def facts(self) -> list[Fact]:
        return [*self.saw, *self.read, *self.made]


class Record:
    """The steps that were run in one folder. The caller holds the folder's lock."""

    def __init__(self, session: Session, machine: Machine, folder: PurePosixPath) -> None:
        self._machine, self._folder = machine, folder
        self.survey = Survey(session, machine)
        self.entries: dict[str, RecordedStep] = {}
        self.copies: dict[str, list[str]] = {}
        """By name in the folder, the digest of what was copied there and the state of the copy."""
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
        with suppress(XrunError):  # with its old record, or none, the folder is only built again
            self._machine.put(self._folder, {RECORD: digest(_FORMAT + body).encode() + b"\n" + body})

    def outdated(self, circumstances: Collection[str], names: Iterable[str] | None = None) -> set[str]:
        """The steps that are not done, among `names` or all."""
        entries = self.entries if names is None else {name: self.entries[name] for name in names}
        alike = {name: entry for name, entry in entries.items() if entry.circumstances in circumstances}
        facts: set[Fact] = set().union(*(entry.facts for entry in alike.values()))
        now = self.survey.states({path for path, _ in facts})
        untrue = {(path, state) for path, state in facts if state != now[path].text and state != now[path].kind}
        return {name for name, entry in entries.items() if name not in alike or not untrue.isdisjoint(entry.facts)}

    def note(self, activities: Mapping[str, Activity], circumstances: str, began: float) -> None:
        """Enter steps that have just run. `began` is by the machine's clock."""
        paths: set[str] = set()
        for activity in activities.values():
            paths.update(activity.found, activity.missed, activity.written, (f"{p}{LISTING}" for p in activity.listed))
        now = self.survey.states(paths)
        facts = {path: (path, state.text) for path, state in now.items()}
        plain = {path: normpath(path) for path in paths}
        for name, activity in activities.items():
            # A log outside the folder, such as a compiler's wrapper may keep, matters only to a step that reads it.
            logs = {path for path in activity.appended - activity.read if not path.startswith(f"{self._folder}/")}
            own = activity.written
            found = {path for path in activity.found if plain[path] not in own}
            missed = {path for path in activity.missed if plain[path] not in own}
            listed = {path for path in activity.listed if path not in own or now[path].text != ABSENT}
            listings = {f"{path}{LISTING}" for path in listed}
            changed = {path for path in found | listings if self._has_changed(path, now[path], began, ABSENT)}
            changed |= {path for path in missed if self._has_changed(path, now[path], began, FOLDER)}
            self.changed_meanwhile |= changed
            sound = not (activity.failed or activity.used_network or changed)
            kind_only = set() if activity.sizes_matter else found - activity.read - activity.found_by_children
            saw = (found - activity.read) | missed | listings
            self.entries[name] = RecordedStep(
                circumstances if sound else DOUBTFUL,
                saw=[(path, now[path].kind) if path in kind_only else facts[path] for path in saw],
                read=[facts[path] for path in found & activity.read],
                made=[facts[path] for path in own - logs if now[path].text != ABSENT or self._was_copied(path)],
            )

    def _has_changed(self, path: str, state: State, began: float, contradiction: str) -> bool:
        """Whether someone changed a path while the step ran, so that its state now may not be what the step saw."""
        if path.startswith(f"{self._machine.store}/"):  # only xrun writes there, and under a lock
            return False
        return state.changed >= began or state.text == contradiction

    def _was_copied(self, path: str) -> bool:
        return path.removeprefix(f"{self._folder}/") in self.copies
