"""A suite's source tree: which files belong to it, and copies of it on a machine. It is never written to."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xrun.cache import FOLDERS, cache_root, key
from xrun.errors import Mistake
from xrun.globs import matches
from xrun.machines.base import Content, Link, Machine
from xrun.record.folder import MARKER
from xrun.session import Session

MAX_FILES = 200_000
_NEVER = {".git", ".hg", ".svn", "__pycache__"}
_MARKS_OF_OUTPUT = (MARKER, "pyvenv.cfg", "CMakeCache.txt", "meson-private", "CACHEDIR.TAG")


@dataclass(frozen=True)
class Tree:
    root: Path
    parts: tuple[str, ...] = (".",)
    """The folders and files that are taken, relative to the root."""
    globs: tuple[str, ...] = ()
    """If any are given, they pick the files, and git has no say."""

    def relative(self, path: Path) -> str:
        return str(path.relative_to(self.root)) if path.is_relative_to(self.root) else str(path)


def tree_around(base: Path, globs: tuple[str, ...], others: Iterable[Path] = ()) -> Tree:
    """`base` and the `others`, under their common ancestor, so that relative paths between them still hold."""
    paths = list(dict.fromkeys([base, *others]))
    root = Path(os.path.commonpath(paths))
    prefix = "" if root == base else f"{base.relative_to(root)}/"
    parts = tuple(str(path.relative_to(root)) for path in paths)
    picked = (*(prefix + glob.removeprefix("./").rstrip("/") for glob in globs), *(p for p in parts[1:] if p != "."))
    return Tree(root, parts, picked if globs else ())


def files_of(session: Session, tree: Tree) -> dict[str, Content]:
    return session.once(("files", tree), lambda: _list(tree))


def _list(tree: Tree) -> dict[str, Content]:
    files: dict[str, Content] = {}
    globs = (*tree.globs, *(f"{glob}/*" for glob in tree.globs))
    caches = {cache_root() / name for name in FOLDERS}
    for part in tree.parts:
        for path in _files_under(tree.root / part, tree.root, use_git=not globs, skipped=caches):
            name = str(path.relative_to(tree.root))
            if globs and not matches(name, globs):
                continue
            files[name] = (
                Link(os.path.relpath(path.resolve(), path.parent.resolve()))
                if _is_inner_link(path, tree.root)
                else path
            )
            if len(files) > MAX_FILES:
                raise Mistake(f"{tree.root} has over {MAX_FILES:,} files. Narrow the suite with `source` or `files`.")
    # A link to a file that is not taken would dangle.
    for name, content in files.items():
        if isinstance(content, Link) and (target := (tree.root / name).resolve()).is_file():
            files[name] = content if tree.relative(target) in files else target
    return files


def _is_inner_link(path: Path, root: Path) -> bool:
    return path.is_symlink() and path.resolve().is_relative_to(root)


def _files_under(top: Path, root: Path, *, use_git: bool, skipped: set[Path]) -> Iterator[Path]:
    if not top.is_dir():
        yield top
        return
    listed = _git_listing(top) if use_git else []
    is_output: dict[Path, bool] = {top: False}

    def in_output(folder: Path) -> bool:
        if folder not in is_output:
            marked = (
                folder.name in _NEVER or folder in skipped or any(os.path.exists(folder / m) for m in _MARKS_OF_OUTPUT)
            )
            is_output[folder] = marked or in_output(folder.parent)
        return is_output[folder]

    try:
        paths = listed or sorted(top.iterdir())
    except PermissionError:
        return
    for path in paths:
        if path.name in _NEVER or in_output(path.parent) or not os.path.exists(path):
            continue
        if path.is_file() or _is_inner_link(path, root):
            yield path
        elif path.is_dir() and not in_output(path) and not top.resolve().is_relative_to(path.resolve()):
            # Where git lists a folder, it is a submodule, with ignore rules of its own.
            yield from _files_under(path, root, use_git=use_git and (path / ".git").exists(), skipped=skipped)


def _git_listing(folder: Path) -> list[Path]:
    """Empty outside a repository, and in a folder that its repository ignores as a whole."""
    argv = ["git", "-c", "safe.directory=*", "-c", "core.fsmonitor=", "ls-files", "-z", "-co", "--exclude-standard"]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(argv, cwd=folder, capture_output=True, timeout=120, check=True, stdin=subprocess.DEVNULL)
        return [folder / os.fsdecode(name) for name in sorted(set(done.stdout.split(b"\0"))) if name and name != b"./"]
    return []


def contents_of(session: Session, tree: Tree) -> dict[str, str]:
    """A digest of each file."""

    def read() -> dict[str, str]:
        files = files_of(session, tree)
        found = session.local.fingerprints(str(path) for path in files.values() if isinstance(path, Path))
        return {
            name: found.get(str(path), "") if isinstance(path, Path) else repr(path) for name, path in files.items()
        }

    return session.once(("contents", tree), read)


@dataclass(frozen=True)
class Update:
    sent: tuple[str, ...] = ()
    reshaped: bool = False
    """Whether files were added or removed."""


def mirror(session: Session, tree: Tree, machine: Machine, folder: PurePosixPath) -> Update:
    """Bring a lasting copy up to date. Files that are sent get the present time, so that Ninja sees them as new."""
    files, contents = files_of(session, tree), contents_of(session, tree)
    ledger: dict[str, list[str]] = {}
    with suppress(ValueError, TypeError, AttributeError):
        stored = json.loads(machine.read(folder.with_suffix(".json")) or b"{}")
        ledger = {name: [ours, theirs] for name, (ours, theirs) in stored.items()}
    if not ledger:
        machine.remove(folder)
    there = machine.fingerprints(str(folder / name) for name in files if name in ledger)
    stale = [name for name in files if ledger.get(name) != [contents[name], there.get(str(folder / name), "")]]
    gone = [folder / name for name in ledger if name not in files]
    if ledger and not stale and not gone:
        return Update()
    update = Update(tuple(stale), ledger.keys() != files.keys())
    machine.remove(folder.with_suffix(".json"), *gone)
    machine.put(folder, {name: files[name] for name in stale}, touch=True)
    there = machine.fingerprints(str(folder / name) for name in files)
    ledger = {name: [contents[name], there.get(str(folder / name), "")] for name in files}
    machine.put(folder.parent, {folder.with_suffix(".json").name: json.dumps(ledger).encode()})
    return update


def readable_on(session: Session, tree: Tree, machine: Machine) -> PurePosixPath:
    """The tree for a compiler, which only reads it: in place here, and as a mirror elsewhere."""
    if machine.is_local:
        return PurePosixPath(tree.root)
    folder = machine.store / f"tree-{key(tree)[:12]}"

    def update() -> None:
        with session.locked(folder):
            mirror(session, tree, machine, folder)

    session.once((machine, folder), update)
    return folder
