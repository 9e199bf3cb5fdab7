"""How flags add up: target, profile, suite, kernel, source file, and last of all an experiment's."""

from dataclasses import dataclass

from xrun.matrix.cells import Cell
from xrun.matrix.model import Flagged, Suite
from xrun.toolchains.sites import CellSetup

CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")


@dataclass(frozen=True)
class Flags:
    c: tuple[str, ...] = ()
    cxx: tuple[str, ...] = ()
    link: tuple[str, ...] = ()

    def compile(self, *, cxx: bool) -> tuple[str, ...]:
        return self.cxx if cxx else self.c


def flags_of(cell: Cell, setup: CellSetup, suite: Flagged | None = None) -> Flags:
    """Without the experiment's flags; see `extra_flags`."""
    levels = [cell.target, cell.profile, *([suite] if suite else [])]
    includes = setup.libraries.compile_flags if setup.libraries else ()
    folders = setup.libraries.link_flags if setup.libraries else ()
    return Flags(
        c=(*(flag for level in levels for flag in level.flags + level.cflags), *includes),
        cxx=(*(flag for level in levels for flag in level.flags + level.cxxflags), *includes),
        link=(*(flag for level in levels for flag in level.flags + level.ldflags), *folders),
    )


def extra_flags(cell: Cell, source: str | None = None) -> tuple[str, ...]:
    """An experiment's flags for one source file, or for the link."""
    return cell.extra_flags if cell.extra_for is None or source in cell.extra_for else ()


def library_flags(suite: Suite) -> tuple[str, ...]:
    return tuple(f"-l{name.removeprefix('-l')}" for name in suite.libs)


def static_flag(setup: CellSetup) -> tuple[str, ...]:
    return ("-static",) if setup.linkage == "static" else ()
