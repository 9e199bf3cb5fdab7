"""The matrix keys of every suite whose build system lists its tests."""

from collections.abc import Callable
from pathlib import Path

from xrun.matrix import fields as f
from xrun.matrix.model import Override
from xrun.matrix.sections import Section
from xrun.suites.project.settings import ProjectKeys, ProjectSuite


def has_one_of(*names: str) -> Callable[[Path], Path]:
    def check(folder: Path) -> Path:
        if not any((folder / name).is_file() for name in names):
            raise ValueError(f"there is no {' or '.join(names)} in {folder}")
        return folder

    return check


class Options(Section):
    options: f.Words = ()
    """Arguments for `cmake`, `meson setup` or `configure`."""


class ListedKeys(Options, ProjectKeys):
    """The keys that an override may have too."""

    tests: f.Regex | None = None
    """A regular expression that picks tests by name."""
    build_targets: f.Names = ()
    """What to build beside the programs that xrun can tell the selected tests need."""


class ListedOverride(ListedKeys, Override):
    """Changes to the suite in some cells. Lists and `env` add up; other keys replace."""


class ListedSuite(ListedKeys, ProjectSuite):
    parallel: bool = False
    """Whether a cell's tests may run side by side."""
    overrides: f.OneOrMany[ListedOverride] = ()

    @property
    def folder(self) -> Path:
        """The project's folder."""
        folder: Path = getattr(self, self.marker)
        return folder

    @property
    def wanted_labels(self) -> tuple[str, ...]:
        return ()


class Labels(Section):
    labels: f.Regexes = ()
    """Regular expressions that pick tests by their CTest labels, or their Meson suites. One of them must match."""

    @property
    def wanted_labels(self) -> tuple[str, ...]:
        return self.labels
