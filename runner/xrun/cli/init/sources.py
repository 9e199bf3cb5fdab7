"""Works out what a compiler must be given to build one program from sources that have no build system."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from os.path import normpath
from pathlib import Path

from xrun.cli.init.reading import text_of
from xrun.platforms.languages import FORTRAN

_INCLUDE = re.compile(r"""(?im)^[ \t]*#?[ \t]*include[ \t]*(["'<])([^"'>\n]+)""")
_DEFINES_MODULE = re.compile(r"(?im)^[ \t]*module[ \t]+(\w+)[ \t]*(?:!|$)")
_DEFINES_SUBMODULE = re.compile(r"(?im)^[ \t]*submodule[ \t]*\([^)]*\)[ \t]*(\w+)")
_USES_MODULE = re.compile(r"(?im)^[ \t]*use\b[ \t]*(?:,[ \t]*non_intrinsic[ \t]*)?(?:::[ \t]*)?(\w+)")
_EXTENDS_MODULE = re.compile(r"(?im)^[ \t]*submodule[ \t]*\((?:[^:)]*:)?[ \t]*(\w+)")


@dataclass(frozen=True)
class _Include:
    path: Path
    folder: Path = Path()
    """The include folder in which the compiler finds it, if it is not found beside the file that includes it."""


class LooseSources:
    """All paths are relative to the project's top folder."""

    def __init__(self, top: Path, files: list[Path], shared: list[Path]) -> None:
        """`shared` are the sources that have no `main`."""
        self._shared = shared
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            self._by_name[path.name].append(path)
        self._text = cache(lambda path: text_of(top / path))
        self._own_includes = cache(self._read_includes)
        self._modules = {
            name.lower(): path
            for path in shared
            if path.suffix in FORTRAN.suffixes
            for pattern in (_DEFINES_MODULE, _DEFINES_SUBMODULE)
            for name in pattern.findall(self._text(path))
        }

    def arguments(self, main: Path) -> list[str]:
        """The include folders and the sources for the program in `main`.

        A Fortran module comes before the files that use it. A source that another one includes is left out, since it
        would be defined twice, unless a module of its own is used. One that only a header includes stays, since
        headers tend to do that only when a macro asks for it.
        """
        sources = (*self._shared, main)
        included = {each.path for source in sources for each in self._own_includes(source)}
        ordered: list[Path] = []
        seen: set[Path] = set()

        def add(source: Path) -> None:
            if source not in seen:
                seen.add(source)
                for module in self._modules_used(source):
                    add(module)
                ordered.append(source)

        for source in self._shared:
            if source not in included:
                add(source)
        add(main)
        folders = dict.fromkeys([Path(), *(each.folder for source in sources for each in self._includes(source))])
        return [*(f"-I{folder}" for folder in folders), *map(str, ordered)]

    def _modules_used(self, source: Path) -> list[Path]:
        if source.suffix not in FORTRAN.suffixes:
            return []
        text = "\n".join(map(self._text, (source, *(each.path for each in self._includes(source)))))
        names = [name.lower() for pattern in (_USES_MODULE, _EXTENDS_MODULE) for name in pattern.findall(text)]
        return [self._modules[name] for name in names if name in self._modules]

    def _includes(self, source: Path) -> list[_Include]:
        """The project's files that a source includes, also through other files."""
        found: list[_Include] = []
        waiting = [source]
        while waiting:
            for include in self._own_includes(waiting.pop()):
                if include not in found:
                    found.append(include)
                    waiting.append(include.path)
        return found

    def _read_includes(self, includer: Path) -> list[_Include]:
        lines = _INCLUDE.findall(self._text(includer))
        found = (self._find_included(includer.parent, name, bracket == "<") for bracket, name in lines)
        return [each for each in found if each and each.path != includer]

    def _find_included(self, beside: Path, name: str, has_angle_brackets: bool) -> _Include | None:
        candidates = self._by_name[Path(name).name]
        if not has_angle_brackets and (near := Path(normpath(beside / name))) in candidates:
            return _Include(near)
        parts = Path(name).parts
        for path in (path for path in candidates if path.parts[-len(parts) :] == parts):
            folder = Path(*path.parts[: -len(parts)])
            # In any other folder, a file with the name of a system header is likely a stand-in for another platform.
            if not has_angle_brackets or folder.name in ("", "include"):
                return _Include(path, folder)
        return None
