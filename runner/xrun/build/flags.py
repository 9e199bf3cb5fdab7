"""Combines flags in this order: target, profile, suite, kernel, source file, and last of all an experiment's."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xrun.matrix.cells import Cell
from xrun.matrix.model import Suite
from xrun.matrix.sections import Flagged
from xrun.platforms.languages import LANGUAGES, Language
from xrun.toolchains.setup import CellSetup


@dataclass(frozen=True)
class Flags:
    """Compiler and linker flags. `flags[language]` gives those for compiling a file of that language."""

    by_language: Mapping[Language, tuple[str, ...]] = field(default_factory=dict, hash=False)
    link: tuple[str, ...] = ()

    def __getitem__(self, language: Language) -> tuple[str, ...]:
        return self.by_language.get(language, ())

    @property
    def of_any_language(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(flag for flags in self.by_language.values() for flag in flags))


def flags_of(cell: Cell, setup: CellSetup, suite: Flagged | None = None) -> Flags:
    """Combine the flags of the target, the profile and the suite. An experiment's flags come from `extra_flags`."""
    levels = [cell.target, cell.profile, *([suite] if suite else [])]
    includes = setup.libraries.compile_flags if setup.libraries else ()
    folders = setup.libraries.link_flags if setup.libraries else ()

    def with_those_of(key: str) -> tuple[str, ...]:
        return tuple(flag for level in levels for flag in level.flags + getattr(level, key))

    compiling = {language: with_those_of(language.flags_variable.lower()) + includes for language in LANGUAGES}
    return Flags(compiling, with_those_of("ldflags") + folders)


def extra_flags(cell: Cell, source: str | None = None) -> tuple[str, ...]:
    """An experiment's flags for one source file, or for the link if `source` is None."""
    return cell.extra_flags if cell.extra_for is None or source in cell.extra_for else ()


def library_flags(suite: Suite) -> tuple[str, ...]:
    return tuple(f"-l{name.removeprefix('-l')}" for name in suite.libs)


def static_flag(setup: CellSetup) -> tuple[str, ...]:
    return ("-static",) if setup.linkage == "static" else ()
