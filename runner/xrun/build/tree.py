"""A suite's source tree: which files belong to it, and a snapshot of them. xrun never writes to the tree."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from posixpath import basename

from xrun.build.folders import parents_of
from xrun.cache import FOLDERS, cache_root, file_digest
from xrun.errors import Mistake
from xrun.globs import matches
from xrun.machines.base import Content, Link
from xrun.machines.commandlog import log_comment
from xrun.record.own_files import MARKER
from xrun.session import Session, once_per_session
from xrun.toolchains.git import git_output

MAX_FILES = 200_000
_MOST_SEARCHED = 4 << 20
_NEVER_TAKEN = {".git", ".hg", ".svn", "__pycache__"}
_BACKDATED_SECONDS = 20 * 365 * 86400
_MARKS_OF_OUTPUT = (MARKER, "pyvenv.cfg", "CMakeCache.txt", "meson-private", "CACHEDIR.TAG")
_SOURCE = re.compile(
    r"(?i)(\.([chs]|[ch](c|h|pp|xx|\+\+)|[it]pp|tcc|in[cl]|asm|f(or|\d\d)?|cmake|mk)|(^|/)CMakeLists\.txt)$"
)
_IN_DATA_FOLDER = re.compile(r"(?i).*?(?:data(?:sets?)?|vectors|corpus|fixtures|goldens?|samples)(?=/)")
_MAY_READ_DATA = r"^(?!(.*/)?(\.|README)|.*\.(md|rst)$)"
"""Any file but a document, or a hidden one such as .gitignore."""
_MADE_BY_A_TOOL = re.compile(r"\.(o|lo|obj)$|^(config\.status|conda-meta|node_modules|site-packages)$")


@dataclass(frozen=True)
class Tree:
    root: Path
    parts: tuple[str, ...] = (".",)
    """The folders and files that are taken, relative to the root."""
    globs: tuple[str, ...] = ()
    """If there are any, they alone select the files, and git's ignore rules do not apply."""
    base: str = "."
    """The suite's own folder, relative to the root."""

    def relative(self, path: Path) -> str:
        return str(path.relative_to(self.root)) if path.is_relative_to(self.root) else str(path)


def tree_around(base: Path, globs: tuple[str, ...], others: Iterable[Path] = ()) -> Tree:
    """A tree of `base` and the `others`, rooted at their common ancestor so that relative paths still work."""
    paths = list(dict.fromkeys([base, *others]))
    root = Path(os.path.commonpath(paths))
    prefix = "" if root == base else f"{base.relative_to(root)}/"
    parts = tuple(str(path.relative_to(root)) for path in paths)
    picked = (*(prefix + glob.removeprefix("./").rstrip("/") for glob in globs), *(p for p in parts[1:] if p != "."))
    return Tree(root, parts, picked if globs else (), parts[0])


@once_per_session
def files_of(session: Session, tree: Tree) -> dict[str, Content]:
    """The files that belong to the tree, by their paths relative to its root."""
    files: dict[str, Content] = {}
    globs = (*tree.globs, *(f"{glob}/*" for glob in tree.globs))
    caches = {cache_root() / name for name in FOLDERS}
    for part in tree.parts:
        for path in _files_under(session, tree.root / part, tree.root, use_git=not globs, skipped=caches):
            name = str(path.relative_to(tree.root))
            if globs and not matches(name, globs):
                continue
            files[name] = _relative_link(path) if _is_inner_link(path, tree.root) else path
            if len(files) > MAX_FILES:
                raise Mistake(f"{tree.root} has over {MAX_FILES:,} files. Narrow the suite with `source` or `files`.")
    # A link to a file that is not part of the tree would dangle, so the file itself is copied in its place.
    for name, content in files.items():
        if isinstance(content, Link) and (target := (tree.root / name).resolve()).is_file():
            files[name] = content if tree.relative(target) in files else target
    return files


def _is_inner_link(path: Path, root: Path) -> bool:
    return path.is_symlink() and path.resolve().is_relative_to(root)


def _relative_link(path: Path) -> Link:
    return Link(os.path.relpath(path.resolve(), path.parent.resolve()))


def has_output_mark(folder: Path) -> bool:
    """Whether the folder holds a file that shows it to be a tool's output, such as CMakeCache.txt."""
    return any(os.path.exists(folder / mark) for mark in _MARKS_OF_OUTPUT)


def _files_under(session: Session, top: Path, root: Path, *, use_git: bool, skipped: set[Path]) -> Iterator[Path]:
    if not top.is_dir():
        yield top
        return
    listed = git_listing(session, top, "--cached", "--others") if use_git else []

    @cache
    def in_output(folder: Path) -> bool:
        if folder == top:
            return False
        return folder.name in _NEVER_TAKEN or folder in skipped or has_output_mark(folder) or in_output(folder.parent)

    try:
        paths = listed or sorted(top.iterdir())
    except PermissionError:
        return
    for path in paths:
        if path.name in _NEVER_TAKEN or in_output(path.parent) or not os.path.exists(path):
            continue
        if path.is_file() or _is_inner_link(path, root):
            yield path
        elif path.is_dir() and not in_output(path) and not top.resolve().is_relative_to(path.resolve()):
            # Where git lists a folder, it is a submodule, with ignore rules of its own.
            yield from _files_under(session, path, root, use_git=use_git and (path / ".git").exists(), skipped=skipped)


def git_listing(session: Session, folder: Path, *options: str) -> list[Path]:
    """The paths that `git ls-files` prints with these options.

    The list is empty outside a repository, and in a folder that its repository ignores as a whole.
    """
    listed = git_output(session, folder, "ls-files", "-z", "--exclude-standard", *options) or ""
    return [folder / name for name in sorted(set(listed.split("\0"))) if name and name != "./"]


@once_per_session
def _ignored_files(session: Session, tree: Tree) -> list[str]:
    """The files that the tree lacks because git ignores them, apart from those in a tool's own folder."""
    if tree.globs:
        return []
    taken = files_of(session, tree)
    folders = {tree.root / parent for parent in {parent for name in taken for parent in parents_of(name)}}
    tops = {tree.root / part for part in tree.parts} | {top for top in folders if os.path.exists(top / ".git")}
    ignored = (path for top in tops for path in git_listing(session, top, "--others", "--ignored", "--directory"))
    names = {tree.relative(path) for each in ignored for path in _outside_tools_folders(each, tree.root)}
    return sorted(names - taken.keys())


def ignored_sources(session: Session, tree: Tree, sought: re.Pattern[str] = _SOURCE) -> list[str]:
    return list(filter(sought.search, _ignored_files(session, tree)))


@once_per_session
def ignored_data(session: Session, tree: Tree) -> list[str]:
    """The folders that git ignores as a whole, that are named as test data is, and that the project mentions."""
    matched = map(_IN_DATA_FOLDER.match, _ignored_files(session, tree))
    # A folder that has only a .gitkeep is as good as empty.
    taken = {parent for name in files_of(session, tree) if "/." not in name for parent in parents_of(name)}
    folders = sorted({found[0] for found in matched if found} - taken)
    return [
        f"{folder}/"
        for folder in folders
        if mentions(session, tree, rb"\b%s\b" % re.escape(os.fsencode(basename(folder))), _MAY_READ_DATA)
    ]


def _outside_tools_folders(path: Path, root: Path) -> list[Path]:
    """The files under a path that git ignores, or no files if it is a tool's output, such as an old build folder."""
    above = (folder for folder in path.parents if folder.is_relative_to(root) and folder != root)
    if path.name.startswith(".") or any(map(has_output_mark, above)):
        return []
    found = [path] if path.is_file() else []
    for parent, folders, names in os.walk(path):
        everything = (Path(parent).name, *folders, *names)
        if Path(parent) == cache_root() or any(n in _MARKS_OF_OUTPUT or _MADE_BY_A_TOOL.search(n) for n in everything):
            return []
        folders[:] = [name for name in folders if name not in _NEVER_TAKEN]
        found += [Path(parent, name) for name in names]
    return found


@once_per_session
def snapshot(session: Session, tree: Tree) -> dict[str, Content]:
    """Copy the tree's files when the run first needs them, and return the copies.

    All cells are built from these, so an edit during the run cannot make later cells differ from earlier ones.
    """
    folder, taken = session.local.work / session.unique("snapshot"), dict[str, Content]()
    log_comment(f"copy the sources into {folder}")
    leftovers = _possible_leftovers(session, tree)
    for name, content in files_of(session, tree).items():
        session.check()
        if not isinstance(content, Path):
            taken[name] = content
        # An editor's temporary file may have been removed since the files were listed.
        elif content.exists():
            session.local.put_without_logging(folder, {name: content})
            taken[name] = copy = Path(folder, name)
            if content in leftovers:
                earlier = max(copy.stat().st_mtime - _BACKDATED_SECONDS, 0)
                os.utime(copy, (earlier, earlier))
    return taken


def _possible_leftovers(session: Session, tree: Tree) -> set[Path]:
    """The files that git does not track, other than sources. A native `make check` may have written them.

    Their copies are made older than the sources, so that make runs any rule for them again in each cell.
    """
    tops = [top for part in tree.parts if (top := tree.root / part).is_dir()]
    untracked = ((top, git_listing(session, top, "--others")) for top in tops)
    in_repository = (paths for top, paths in untracked if paths and git_listing(session, top, "--cached"))
    return {path for paths in in_repository for path in paths if not _SOURCE.search(path.name)}


@once_per_session
def mentions(session: Session, tree: Tree, pattern: bytes, names: str = "") -> bool:
    """Whether a regular expression matches in any of the tree's files. Another, `names`, picks the files."""
    sought, picked = re.compile(pattern), re.compile(names)
    for name, content in files_of(session, tree).items():
        with suppress(OSError):
            is_searched = isinstance(content, Path) and picked.search(name) and content.stat().st_size < _MOST_SEARCHED
            if is_searched and isinstance(content, Path) and sought.search(content.read_bytes()):
                return True
    return False


@once_per_session
def contents_of(session: Session, tree: Tree) -> dict[str, str]:
    """A digest of each file of the snapshot."""
    files = snapshot(session, tree)
    return {name: file_digest(each) if isinstance(each, Path) else repr(each) for name, each in files.items()}
