"""Checks the options that `@kernel` and `@shader` have in common."""

import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from xrun.api import Declaration, Source
from xrun.build.tree import Tree
from xrun.errors import Mistake, near_miss
from xrun.matrix.fields import listed
from xrun.suites.arrays.model import mistake_at, place_of


def paths_named(declaration: Declaration) -> list[Path]:
    """Return the folders that a kernel is built from, except include folders that are given by an absolute path."""
    folder, options = Path(declaration.place[0]).parent, declaration.options
    files = [
        options.get("file"),
        *(each.path if isinstance(each, Source) else each for each in listed(options["sources"])),
    ]
    files += [name for name in listed(options["header"]) if isinstance(name, str) and (folder / name).is_file()]
    found = [(folder / name).resolve().parent for name in files if isinstance(name, str | Path)]
    include_dirs = [name for name in listed(options["include_dirs"]) if isinstance(name, str | Path)]
    found += [(folder / name).resolve() for name in include_dirs if not os.path.isabs(name)]
    return [path for path in (folder, *found) if path.is_dir()]


def texts(value: Any, what: str) -> tuple[str, ...]:
    if not all(isinstance(item, str | Path) for item in listed(value)):
        raise Mistake(f"`{what}` must be a string or a list of strings, not {value!r}")
    return tuple(map(str, listed(value)))


class Options:
    def __init__(self, declaration: Declaration, tree: Tree) -> None:
        self._declaration, self._tree = declaration, tree
        self.name, self.place = declaration.cases.__name__, place_of(*declaration.place)
        self.folder = Path(declaration.place[0]).parent

    def __getitem__(self, name: str) -> Any:
        return self._declaration.options[name]

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Check the decorated function, and report whatever goes wrong in the block at the decorator's line."""
        try:
            try:
                inspect.signature(self._declaration.cases).bind(None)
            except TypeError:
                raise Mistake(f"a kernel takes one argument, the random generator: def {self.name}(rng)") from None
            yield
        except (Mistake, ValueError, TypeError) as error:
            raise mistake_at(self.place, error) from None

    def existing(self, path: str, kind: str) -> str:
        full = (self.folder / path).resolve()
        if not (full.is_dir() if kind == "folder" else full.is_file()):
            hint = near_miss(full.name, os.listdir(full.parent)) if full.parent.is_dir() else ""
            raise Mistake(f"there is no {kind} {path} beside this file. {hint}".rstrip())
        return self._tree.relative(full)

    def defines(self) -> tuple[str, ...]:
        """Each macro as NAME or NAME=VALUE."""
        defines = self["defines"]
        if isinstance(defines, Mapping):
            defines = [
                macro if value is None else f"{macro}={int(value) if isinstance(value, bool) else value}"
                for macro, value in defines.items()
            ]
        return texts(defines, "defines")

    def include_dirs(self) -> tuple[str, ...]:
        """The description's own folder, and then those that it names."""
        named = texts(self["include_dirs"], "include_dirs")
        found = (path if os.path.isabs(path) else self.existing(path, "folder") for path in named)
        return tuple(dict.fromkeys([self._tree.relative(self.folder), *found]))
