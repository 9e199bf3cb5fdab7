"""Large data files are stored once on a machine, and each build folder gets a hard link to that copy.

A build or a test that writes into such a file changes it for all the cells, and for other runs that use the same
store. So each job checks its links when it ends. If one has changed, the job is run again with a copy of its own.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xrun.build.eviction import mark_used
from xrun.build.survey import ABSENT, Survey
from xrun.errors import Unbuilt, XrunError
from xrun.machines.base import Content, Machine
from xrun.phrases import some_of
from xrun.platforms.languages import HEADER_SUFFIXES, SOURCE_SUFFIXES
from xrun.session import Session

LARGE = 1 << 20
_LINK_PAIRS = """while [ $# != 0 ]; do
    mkdir -p "${2%/*}" && { ln -f "$1" "$2" 2>/dev/null || cp -p "$1" "$2"; } || exit
    shift 2
done"""


class SharedFileChanged(XrunError):
    """The job's results cannot be trusted, and it has to run again."""


@dataclass(frozen=True)
class _Stored:
    digest: str
    path: PurePosixPath
    state: str


class SharedFiles:
    """The large data files among those that go into the folder `root`."""

    def __init__(self, session: Session, machine: Machine, root: PurePosixPath, files: Mapping[str, Content]) -> None:
        self._session, self._machine, self._root = session, machine, root
        self._written = session.once_for("shared files that were written to", set[str])
        large = {name: content for name, content in files.items() if isinstance(content, Path) and _is_data(content)}
        found = session.local.fingerprints(map(str, large.values()))
        digests = {name: found[str(path)] for name, path in large.items()}
        self.private = {name for name, digest in digests.items() if digest in self._written}
        """The large files that must be copies, because something has written to them in this run."""
        self._stored = {
            name: session.once_for((machine, digest), _store, session, machine, large[name], digest)
            for name, digest in digests.items()
            if name not in self.private
        }

    def put(self, files: Mapping[str, Content], *, touch: bool = False) -> None:
        """Like `Machine.put`, with links in place of copies for the large files."""
        linked: Collection[str] = files.keys() & self._stored.keys()
        self._machine.put(self._root, {name: each for name, each in files.items() if name not in linked}, touch=touch)
        pairs = [word for name in linked for word in (str(self._stored[name].path), f"./{name}")]
        self._machine.run_in_batches(_LINK_PAIRS, pairs, cwd=self._root)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Raise `SharedFileChanged` at the end of the block, if a link no longer has the original content."""
        try:
            yield
        except Unbuilt:
            self._check()
            raise
        self._check()

    def _check(self) -> None:
        if not self._stored or self._session.stop.is_set():
            return
        paths = {str(self._root / name): name for name in self._stored}
        states = Survey(self._session, self._machine).states(paths)
        changed = [name for path, name in paths.items() if states[path].text not in (ABSENT, self._stored[name].state)]
        if changed:
            self._written.update(self._stored[name].digest for name in changed)
            names = some_of(name.removeprefix("source/") for name in changed)
            raise SharedFileChanged(
                f"a build or a test wrote to {names}, which is shared with other cells and runs, so this cell was run "
                "again with a copy of its own"
            )


def _is_data(path: Path) -> bool:
    status = path.stat()
    return (
        status.st_size >= LARGE and not status.st_mode & 0o100 and path.suffix not in SOURCE_SUFFIXES + HEADER_SUFFIXES
    )


def _store(session: Session, machine: Machine, original: Path, digest: str) -> _Stored:
    """Put a file into the machine's store, unless an earlier run has left it there unchanged."""
    folder = machine.store / f"data-{digest}"
    path, survey = folder / "file", Survey(session, machine)
    with session.locked(not machine.is_local, folder):
        mark_used(session, machine, folder)
        state = survey.states([str(path)])[str(path)].text
        if state.encode() != machine.read(folder / "state"):
            with suppress(XrunError):
                machine.remove(folder)
            mark_used(session, machine, folder, grown=True)
            machine.put(folder, {"file": original})
            state = survey.states([str(path)])[str(path)].text
            machine.put(folder, {"state": state.encode()})
    return _Stored(digest, path, state)
