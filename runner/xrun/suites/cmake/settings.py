"""The matrix keys of a CMake suite."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from xrun.matrix import fields as f
from xrun.matrix.model import Override, Section, Suite
from xrun.suites.project.settings import ProjectKeys, ProjectSuite


def _has_cmake_lists(folder: Path) -> Path:
    if not (folder / "CMakeLists.txt").is_file():
        raise ValueError(f"there is no CMakeLists.txt in {folder}")
    return folder


class CMakeOptions(Section):
    options: f.Words = ()
    """Arguments for CMake."""


class BuiltWithCMake(CMakeOptions, Suite):
    """What a CMake suite has in common with a kernel suite that links to a CMake project."""

    cmake: Annotated[f.Folder, AfterValidator(_has_cmake_lists)] | None = None
    """A CMake project."""

    @property
    def tools(self) -> dict[str, str]:
        return dict.fromkeys(("cmake", "ninja"), "for CMake suites") if self.cmake else {}


class CMakeKeys(CMakeOptions, ProjectKeys):
    """The keys that an override may have too."""

    tests: f.Regex | None = None
    """A regular expression that picks CTest tests by name."""


class CMakeOverride(CMakeKeys, Override):
    """Changes to a CMake suite in some cells. Lists and `env` add up; other keys replace."""


class CMakeSuite(CMakeKeys, BuiltWithCMake, ProjectSuite):
    """A CMake project, each of whose CTest tests is a case."""

    kind = marker = "cmake"

    parallel: bool = False
    """Whether a cell's CTest tests may run side by side, as with `ctest -j`."""
    overrides: f.OneOrMany[CMakeOverride] = ()
