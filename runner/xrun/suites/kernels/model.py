"""A kernel once its description is checked, and how it is built."""

from dataclasses import dataclass

from xrun.matrix.cells import Cell
from xrun.platforms.languages import Language
from xrun.suites.arrays.model import Callee


@dataclass(frozen=True)
class SourceFile:
    path: str
    """The path from the tree's root."""
    flags: tuple[str, ...]
    archs: tuple[str, ...]


@dataclass(frozen=True)
class Recipe:
    """How a kernel is built. Kernels with the same recipe share a program."""

    sources: tuple[SourceFile, ...]
    headers: tuple[str, ...]
    include_dirs: tuple[str, ...]
    flags: tuple[str, ...]
    language: Language | None
    """The language of the headers, or None if only a compiler can tell."""

    def sources_for(self, cell: Cell) -> list[SourceFile]:
        return [each for each in self.sources if not each.archs or cell.arch.name in each.archs]


@dataclass(kw_only=True, eq=False)
class Kernel(Callee):
    function: str
    reference: str | None
    path: str | None
    archs: tuple[str, ...]
    needs: tuple[str, ...]
    recipe: Recipe
