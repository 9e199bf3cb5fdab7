"""A copy of the sources that is kept from run to run, with the outputs of the build steps that its record lists."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath

from xrun.build.eviction import mark_used
from xrun.build.folders import list_tree, parents_of
from xrun.build.freshness import RECORD, Record
from xrun.build.shared_files import SharedFiles
from xrun.build.tree import Tree, contents_of, snapshot
from xrun.cache import digest, key
from xrun.errors import Unavailable
from xrun.machines.base import Content, Machine
from xrun.session import Session, once_per_session

SETTINGS = "settings"
"""The file in a kept folder that has a digest of the suite's settings for its build."""


class KeptFolder:
    """A folder that lasts from run to run, with a copy of the sources in `source`.

    The caller must hold the folder's lock. A "name" is relative to `root`, and a "path" is absolute.
    """

    def __init__(
        self,
        session: Session,
        machine: Machine,
        root: PurePosixPath,
        tree: Tree,
        sources: Mapping[str, Content] | None = None,
    ) -> None:
        """`sources` is given for a build that runs inside the copy. It has those files of the snapshot to take.

        They keep their time stamps, which make goes by, and what a recorded step did to them is not undone.
        """
        self._builds_in_sources = sources is not None
        self.session, self.machine, self.root = session, machine, root
        mark_used(session, machine, root)
        self.record = Record(session, machine, root)
        taken = snapshot(session, tree) if sources is None else sources
        self.files = {f"source/{name}": content for name, content in taken.items()}
        self.shared = SharedFiles(session, machine, root, self.files)
        self._digests = {f"source/{name}": known for name, known in contents_of(session, tree).items()}
        for name, content in self.files.items():
            if isinstance(content, Path) and content.stat().st_mode & 0o100:
                self._digests[name] += " executable"

    def add(self, files: Mapping[str, Content]) -> None:
        """Add files of xrun's own, which `restore` will copy into the folder beside the sources."""
        self.files |= files
        for name, each in files.items():
            data = each.read_bytes() if isinstance(each, Path) else each
            self._digests[name] = digest(data) if isinstance(data, bytes) else repr(data)

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def paths(self, names: Iterable[str]) -> set[str]:
        return set(map(self.path, names))

    def listing(self) -> dict[str, bool]:
        """Map the name of everything that is in the folder now to whether it is a folder."""
        return list_tree(self.machine, self.root)

    def names(self, paths: Iterable[str]) -> set[str]:
        """The relative names of those paths that lie in the folder. Other paths are left out."""
        prefix = f"{self.root}/"
        return {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}

    def strays(self, spared: Collection[str] = ()) -> set[str]:
        """The names of everything that is not a copied file, a step's output or `spared`.

        A test in an earlier run may have written such files.
        """
        outputs = self.names(path for entry in self.record.entries.values() for path, _ in entry.made)
        wanted = {*outputs, *self.files, *spared, RECORD}
        folders = {parent for name in wanted for parent in parents_of(name)}
        present = self.listing()
        return present.keys() - wanted - {name for name in folders if present.get(name)}

    def remove_strays(self, spared: Collection[str] = ()) -> None:
        strays = self.strays(spared)
        self.machine.remove(*(self.root / name for name in strays if name.rpartition("/")[0] not in strays))

    def clear(self) -> None:
        self.machine.remove(self.root)
        self.record.entries.clear()
        self.record.copies.clear()

    def restore(self, spared: Collection[str] = ()) -> set[str]:
        """Remove the strays and bring the copies up to date. Returns the names that were copied."""
        try:
            return self._restore(spared)
        except Unavailable:  # a test may have left the folder in any state
            self.clear()
            return self._restore(spared)

    def _restore(self, spared: Collection[str]) -> set[str]:
        record = self.record
        self.remove_strays(spared)
        now = self._copies(record.copies.keys() & self.files.keys())
        made = {fact for entry in record.entries.values() for fact in entry.made} if self._builds_in_sources else set()
        intact = {
            name: recorded
            for name, (original, state) in now.items()
            if original == (recorded := record.copies[name])[0]
            and (state == recorded[1] or (self.path(name), state) in made)
            and name not in self.shared.private
        }
        stale = {name: content for name, content in self.files.items() if name not in intact}
        if stale:
            mark_used(self.session, self.machine, self.root, grown=True)
            self.machine.remove(*(self.root / name for name in stale if name in record.copies))
            self.shared.put(stale, touch=not self._builds_in_sources)
        record.copies = intact | self._copies(stale)
        return set(stale)

    def _copies(self, names: Collection[str]) -> dict[str, list[str]]:
        now = self.record.survey.states(self.paths(names))
        return {name: [self._digests[name], now[self.path(name)].text] for name in names}


@once_per_session
def readable_on(session: Session, tree: Tree, machine: Machine) -> PurePosixPath:
    """A folder in which a compiler on `machine` can read the tree.

    A compiler does not write to it, so on this machine it is the tree itself. Any other machine gets a copy.
    """
    if machine.is_local:
        return PurePosixPath(tree.root)
    root = machine.store / f"sources-{key(tree)[:12]}"
    with session.locked(root):
        folder = KeptFolder(session, machine, root, tree)
        if folder.restore():
            folder.record.save()
    return root / "source"
