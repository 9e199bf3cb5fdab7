"""The present state of paths on a machine, in a form that can be stored and compared."""

import os
import re
import stat
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from xrun.cache import key
from xrun.machines.base import Machine
from xrun.session import Session

ABSENT = "absent"
FOLDER = "folder"
LISTING = "/."
"""A suffix for a folder's path. The state of such a path is a digest of the names in the folder."""

_SCRIPT = Path(__file__).with_name("survey.sh").read_text()
_COARSEST_FILE_CLOCK = 2.0
_DIGEST = re.compile(r"^[0-9a-f]{20,}")


class _Status(NamedTuple):
    mode: int
    changed: float
    version: str
    """Changes whenever the file does. It includes the ctime, which unlike the modification time cannot be set back."""


class State(NamedTuple):
    text: str
    """Describes the path's type and content. Equal texts mean equal contents, whatever the time stamps."""
    changed: float = 0

    @property
    def kind(self) -> str:
        """The text with "file" in place of a file's digest, for steps that depend only on the type of the path."""
        return _DIGEST.sub("file", self.text)


@dataclass
class _Findings:
    statuses: dict[str, _Status]
    """The status of each path that exists. For a symbolic link, it is the status of the link's target."""
    links: dict[str, str]
    listings: dict[str, str]


class Survey:
    def __init__(self, session: Session, machine: Machine) -> None:
        self._session, self._machine = session, machine
        self.digests = session.once_for(("digests", machine), dict[tuple[str, str], str])
        """File digests by path and version. They are cached so that a compiler of 30 MB is not read in every run."""
        self.versions: dict[str, str] = {}

    def now(self) -> float:
        """The current time by the machine's own clock, which is the one that its files' time stamps use."""
        return time.time() if self._machine.is_local else float(self._machine.run_script("date +%s"))

    def states(self, paths: Collection[str]) -> dict[str, State]:
        found = self._inspect_locally(paths) if self._machine.is_local else self._inspect_by_script(paths)
        files = {path: status for path, status in found.statuses.items() if stat.S_ISREG(status.mode)}
        unknown = [path for path, status in files.items() if (path, status.version) not in self.digests]
        digests = self._machine.fingerprints(unknown)
        store, settled_before = f"{self._machine.store}/", time.time() - _COARSEST_FILE_CLOCK
        # A file that has only just changed could change again and keep its version, so its digest is not cached.
        for path, digest in digests.items():
            if files[path].changed < settled_before or path.startswith(store):
                self.digests[path, files[path].version] = digest
        self.versions |= {path: status.version for path, status in files.items()}
        states = {}
        for path in paths:
            text, changed = ABSENT, 0.0
            if path in found.listings:
                text, changed = found.listings[path], found.statuses[path].changed if path in found.statuses else 0
            elif path in files:
                text = digests.get(path) or self.digests.get((path, files[path].version), "unreadable")
                text, changed = f"{text} executable" if files[path].mode & 0o100 else text, files[path].changed
            elif path in found.statuses:
                text = FOLDER if stat.S_ISDIR(found.statuses[path].mode) else "special"
            if path in found.links:
                text += f" behind a link to {found.links[path]}"
            states[path] = State(text, changed)
        return states

    def _inspect_locally(self, paths: Collection[str]) -> _Findings:
        found = _Findings({}, {}, {})
        for path in paths:
            try:
                status = link = os.lstat(path)
                if stat.S_ISLNK(status.st_mode):
                    found.links[path] = os.readlink(path)
                    status = os.stat(path)
                version = f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
                found.statuses[path] = _Status(status.st_mode, max(status.st_ctime, link.st_ctime), version)
                if path.endswith(LISTING):
                    found.listings[path] = key(sorted(os.listdir(path)))
            except OSError:
                continue
        return found

    def _inspect_by_script(self, paths: Collection[str]) -> _Findings:
        found, name = _Findings({}, {}, {}), self._session.unique("paths")
        if not paths:
            return found
        self._machine.put(self._machine.work, {name: b"\0".join(map(os.fsencode, paths))})
        for line in self._machine.run_script(_SCRIPT, name).split("\n"):
            match line.split("\t"):
                case ["status", mode, changed, version, path]:
                    found.statuses[path] = _Status(int(mode, 16), float(changed), version)
                case ["link", path, target]:
                    found.links[path] = target
                case ["listing", path, digest]:
                    found.listings[path] = digest
        return found
